//! The names in a store's directory.

use std::ffi::{OsStr, OsString};

use crate::Result;
use crate::filter::schedule::MAX_SUB_FILTERS;
use crate::os::directory::{Directory, TEMPORARY_PREFIX};

pub const MANIFEST: &str = "MANIFEST";
pub const BOOKMARK: &str = "BOOKMARK";
pub const LOG: &str = "PENDING";
pub const TRANSACTION: &str = "TRANSACTION";
/// The shared writers' roster. With this prefix, release 0.1 deletes one that they have left.
pub const WRITERS: &str = ".everbloom-tmp-writers";

pub fn sub_filter(index: usize) -> String {
    format!("{index:04}.filter")
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Name {
    Manifest,
    Bookmark,
    Log,
    Transaction,
    Writers,
    SubFilter(usize),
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
            WRITERS => Self::Writers,
            "lost+found" => Self::LostAndFound,
            name if name.starts_with(TEMPORARY_PREFIX) => Self::Temporary,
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

/// Removes the files whose names are `unwanted`.
pub fn remove_all(directory: &Directory, unwanted: impl Fn(Name) -> bool) -> Result<()> {
    let mut names = list(directory)?;
    names.retain(|(kind, _)| unwanted(*kind));
    // The manifest goes first, so that what is left never looks like a whole store.
    names.sort_by_key(|(kind, _)| *kind != Name::Manifest);
    names
        .iter()
        .try_for_each(|(kind, name)| match directory.remove(name) {
            // It may be a directory, and harms nothing.
            Err(_) if *kind == Name::Temporary => Ok(()),
            removed => removed,
        })
}
