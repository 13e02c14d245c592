//! Making an empty store. It exists from the moment that its manifest does.

use std::path::Path;

use crate::format::bookmark::Bookmark;
use crate::format::clock_file;
use crate::format::generations::GenerationList;
use crate::format::header::{Header, State, Status};
use crate::format::manifest::{Listing, Manifest};
use crate::format::names::{self, GENERATIONS, Name};
use crate::format::record::{Identity, StoreId};
use crate::os::directory::Directory;
use crate::store::locate::{self, Contents};
use crate::store::sizing;
use crate::{Error, ErrorKind, Options, Result};

pub fn already_exists(path: &Path) -> Error {
    let message =
        format!("{path:?} already exists and is not an empty directory; choose another path");
    Error::new(ErrorKind::AlreadyExists, message)
}

pub fn require_vacant(path: &Path) -> Result<()> {
    match locate::retry_if_replaced(path, locate::inspect) {
        Ok(Contents::Vacant) => Ok(()),
        Ok(_) => Err(already_exists(path)),
        Err(error) => match error.kind() {
            ErrorKind::NotFound => Ok(()),
            ErrorKind::NotAStore | ErrorKind::TooNew => Err(already_exists(path)),
            _ => Err(error),
        },
    }
}

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::new(ErrorKind::Io, format!("cannot get random bytes: {cause}")))?;
    Ok(bytes)
}

pub fn new_id() -> Result<StoreId> {
    random().map(StoreId)
}

pub fn new_seed() -> Result<u64> {
    random().map(u64::from_le_bytes)
}

/// Writes a store into a locked, vacant directory, or leaves it empty. Opening it makes it durable.
pub fn store(directory: &Directory, options: &Options) -> Result<Manifest> {
    let identity = Identity {
        id: new_id()?,
        parameters: options.parameters(new_seed()?)?,
    };
    store_with(
        directory,
        Manifest::new(identity, options.max_size.flatten()),
    )
}

/// The same, from a manifest that lists nothing yet.
pub fn store_with(directory: &Directory, mut manifest: Manifest) -> Result<Manifest> {
    let identity = manifest.identity;
    let first = match identity.parameters.window {
        Some(_) => sizing::require_room_for_window(&manifest).map(|()| None)?,
        None => Some(Header {
            identity,
            index: 0,
            shape: sizing::first_shape(&manifest)?,
        }),
    };
    let status = Status::unused(State::Closed);
    (manifest.listings).extend(first.map(|header| Listing { header, status }));

    // Shared writers wait for each other through their roster while one of them is here.
    let clear_unfinished =
        || names::remove_all(directory, |name| name.is_ours() && name != Name::Writers);
    let write = || {
        clear_unfinished()?;
        Bookmark::first(identity.id, &[]).put(directory)?;
        if let Some(header) = first {
            directory.put(&header.name(), |file| {
                header.write_empty(file, State::Closed)
            })?;
        } else {
            // A window gets its first generation with its first key.
            put_window_files(directory, &GenerationList::empty(identity), 0)?;
        }
        directory.sync()?;
        manifest.put(directory)
    };
    write().inspect_err(|_| drop(clear_unfinished()))?;
    Ok(manifest)
}

/// Makes the two files that only a window has.
pub fn put_window_files(directory: &Directory, list: &GenerationList, sequence: u64) -> Result<()> {
    list.to_slot(sequence).put_as(directory, GENERATIONS)?;
    clock_file::put(directory, list.identity.id, sequence)
}

/// Removes a store's files, and no others.
pub fn clear(directory: &Directory) -> Result<()> {
    names::remove_unnamed_generations(directory);
    names::remove_all(directory, Name::is_ours)
}
