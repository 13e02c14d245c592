//! POSIX shared memory, which on Linux is the files in `/dev/shm`. Whatever is kept there is only a
//! cache, so no failure here is an error: the caller does without.

use std::path::Path;

use super::directory::Directory;
use super::file::StoreFile;
use super::mapping::Mapping;
use super::sys::Hold;
use crate::{Error, Result};

const DIRECTORY: &str = "/dev/shm";
const PREFIX: &str = "everbloom-index-";

fn attempt<T>(work: impl FnOnce(&Directory) -> Result<T>) -> Option<T> {
    let work = || work(&Directory::open(Path::new(DIRECTORY))?);
    // The crash simulator models the disk, which this memory never reaches.
    #[cfg(test)]
    let work = || super::seam::unobserved(work);
    work().ok()
}

/// Makes zeroed memory that whoever may read `model` may read. It is locked while it is mapped.
pub fn create(name: &str, length: u64, head_bytes: u64, model: &StoreFile) -> Option<Mapping> {
    attempt(|directory| {
        // Other programs need this memory too, and containers have little of it.
        directory.require_free_space(2 * length)?;
        let (directory, name) = (
            directory
                .clone()
                .with_new_files(model.access()?.outside_the_store()),
            format!("{PREFIX}{name}"),
        );
        let file = directory.create(&name)?;
        let mapped = (file.try_lock(Hold::Shared))
            .and_then(|_| file.allocate(length))
            .and_then(|()| file.map(length, head_bytes, true));
        Ok(mapped.inspect_err(|_| drop(directory.remove(&name)))?.0)
    })
}

/// Maps existing memory, if it has this length and the same owner as `model`. A writable map locks it.
pub fn open(
    name: &str,
    length: u64,
    head_bytes: u64,
    model: &StoreFile,
    writable: bool,
) -> Option<Mapping> {
    attempt(|directory| {
        let file = directory.require(&format!("{PREFIX}{name}"), writable)?;
        if file.length()? != length || !file.has_owner_of(model)? {
            return Err(Error::invalid("it is someone else's"));
        }
        if writable {
            file.try_lock(Hold::Shared)?;
        }
        Ok(file.map(length, head_bytes, writable)?.0)
    })
}

pub fn remove(name: &str) {
    attempt(|directory| directory.remove(format!("{PREFIX}{name}")));
}

/// Removes the memory that killed writers have left. Their stores may never be opened again.
pub fn remove_abandoned() {
    attempt(|directory| {
        let names = directory.list()?;
        for name in names.iter().filter_map(|name| name.to_str()) {
            // Memory is locked before it gets its length.
            let is_abandoned =
                |file: StoreFile| Ok(file.length()? > 0 && file.try_lock(Hold::Exclusive)?);
            if name.starts_with(PREFIX)
                && directory
                    .require(name, false)
                    .and_then(is_abandoned)
                    .unwrap_or(false)
            {
                let _ = directory.remove(name);
            }
        }
        Ok(())
    });
}
