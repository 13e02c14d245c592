//! The names in a store's directory.

use std::ffi::{OsStr, OsString};

use crate::Result;
use crate::filter::schedule::MAX_SUB_FILTERS;
use crate::os::directory::{Directory, TEMPORARY_PREFIX};
use crate::os::file::StoreFile;

pub const MANIFEST: &str = "MANIFEST";
pub const BOOKMARK: &str = "BOOKMARK";
pub const LOG: &str = "PENDING";
pub const TRANSACTION: &str = "TRANSACTION";
pub const GENERATIONS: &str = "GENERATIONS";
pub const CLOCK: &str = "CLOCK";
/// The shared writers' roster. With this prefix, release 0.1 deletes one that they have left.
pub const WRITERS: &str = ".everbloom-tmp-writers";

pub fn sub_filter(index: usize) -> String {
    format!("{index:04}.filter")
}

/// The directory of one of a window's generations.
pub fn generation(number: u64) -> String {
    format!("{number:08}.generation")
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Name {
    Manifest,
    Bookmark,
    Log,
    Transaction,
    Writers,
    SubFilter(usize),
    Generations,
    Clock,
    Generation(u64),
    Temporary,
    /// Found at the root of a file system, which may be a store's directory.
    LostAndFound,
    Foreign,
}

impl Name {
    pub fn is_ours(self) -> bool {
        !matches!(self, Self::Foreign | Self::LostAndFound)
    }

    pub fn of(name: &OsStr) -> Self {
        match name.to_str().unwrap_or_default() {
            MANIFEST => Self::Manifest,
            BOOKMARK => Self::Bookmark,
            LOG => Self::Log,
            TRANSACTION => Self::Transaction,
            GENERATIONS => Self::Generations,
            CLOCK => Self::Clock,
            WRITERS => Self::Writers,
            "lost+found" => Self::LostAndFound,
            name if name.starts_with(TEMPORARY_PREFIX) => Self::Temporary,
            name if name.ends_with(".generation") => (name.split('.').next())
                .and_then(|digits| digits.parse().ok())
                .filter(|&number| name == generation(number))
                .map_or(Self::Foreign, Self::Generation),
            name => (0..MAX_SUB_FILTERS)
                .find(|&index| name.ends_with(".filter") && name == sub_filter(index))
                .map_or(Self::Foreign, Self::SubFilter),
        }
    }
}

/// The names in a directory, in order, each with what it is to a store.
pub fn list(directory: &Directory) -> Result<Vec<(Name, OsString)>> {
    let names = directory.list()?.into_iter();
    Ok(names.map(|name| (Name::of(&name), name)).collect())
}

/// The file whose owner and permissions the store's new files get, if there is a store.
pub fn find_model(directory: &Directory) -> Result<Option<StoreFile>> {
    match directory.find(sub_filter(0), false)? {
        None => directory.find(CLOCK, false),
        first => Ok(first),
    }
}

/// Removes the files and generations whose names are `unwanted`.
pub fn remove_all(directory: &Directory, unwanted: impl Fn(Name) -> bool) -> Result<()> {
    remove_each(directory, &unwanted)
}

fn remove_each(directory: &Directory, unwanted: &dyn Fn(Name) -> bool) -> Result<()> {
    let mut names = list(directory)?;
    names.retain(|(kind, _)| unwanted(*kind));
    // The manifest goes first, so that what is left never looks like a whole store.
    names.sort_by_key(|(kind, _)| *kind != Name::Manifest);
    names.iter().try_for_each(|(kind, name)| match kind {
        Name::Generation(_) => remove_tree(directory, name),
        // It may be a directory, and harms nothing.
        Name::Temporary => directory.remove(name).or(Ok(())),
        _ => directory.remove(name),
    })
}

fn remove_tree(parent: &Directory, name: &OsStr) -> Result<()> {
    remove_each(&parent.open_child(name)?, &Name::is_ours)?;
    parent.remove_child(name.as_ref())
}

/// Removes, if it can, the directories that were to become generations of a window.
pub fn remove_unnamed_generations(directory: &Directory) {
    for (kind, name) in list(directory).unwrap_or_default() {
        if kind == Name::Temporary {
            let _ = remove_tree(directory, &name);
        }
    }
}
