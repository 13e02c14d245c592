//! The files that make up a closed store, in the order that an archive has them.

use crate::Result;
use crate::format::generations::GenerationList;
use crate::format::names::{self, BOOKMARK, CLOCK, GENERATIONS, MANIFEST};
use crate::os::directory::Directory;
use crate::store::chain::Chain;
use crate::store::locate;

/// The files of one directory of a store.
pub struct Folder {
    pub directory: Directory,
    /// Its number, if it is a window's generation.
    pub generation: Option<u64>,
    pub names: Vec<String>,
}

/// A file's path in an archive.
pub fn member_path(generation: Option<u64>, name: &str) -> String {
    match generation {
        Some(number) => format!("{}/{name}", names::generation(number)),
        None => name.to_owned(),
    }
}

/// The store's own directory, and then those of a window's generations. The manifest comes first, so
/// that whoever reads the archive learns at once what is coming.
pub fn folders(store: &Directory) -> Result<Vec<Folder>> {
    let manifest = locate::manifest(store)?;
    if manifest.identity.parameters.window.is_none() {
        return Ok(vec![plain_folder(store.clone(), None)?]);
    }
    let mut folders = vec![Folder {
        directory: store.clone(),
        generation: None,
        names: [MANIFEST, BOOKMARK, GENERATIONS, CLOCK]
            .map(String::from)
            .into(),
    }];
    let (list, _) = GenerationList::read(store, &manifest.identity, 0, false)?;
    for number in list.generations.iter().map(|each| each.number) {
        let directory = store.open_child(names::generation(number))?;
        folders.push(plain_folder(directory, Some(number))?);
    }
    Ok(folders)
}

fn plain_folder(directory: Directory, generation: Option<u64>) -> Result<Folder> {
    let chain = Chain::open(&directory, &locate::manifest(&directory)?)?;
    let mut names = vec![MANIFEST.to_owned(), BOOKMARK.to_owned()];
    names.extend(chain.files().map(|file| file.header.name()));
    Ok(Folder {
        directory,
        generation,
        names,
    })
}
