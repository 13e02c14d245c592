//! From a path to a store: telling what a directory holds, and locking it.

use std::path::Path;
use std::time::Instant;

use super::options::Locking;
use crate::filter::page::PAGE_BYTES;
use crate::format::bookmark::Slots;
use crate::format::clock_file;
use crate::format::header::{Header, State, Status};
use crate::format::manifest::Manifest;
use crate::format::names::{self, MANIFEST, Name, WRITERS};
use crate::format::record::{Fault, StoreId};
use crate::os::Hold;
use crate::os::directory::Directory;
use crate::os::file::StoreFile;
use crate::os::lock::{Lock, poll};
use crate::{Error, ErrorKind, Result};

/// What a directory holds.
pub enum Contents {
    Store(Manifest),
    /// A store whose manifest has this problem.
    BadManifest(String),
    /// Nothing, or only what an interrupted creation left.
    Vacant,
}

impl Contents {
    pub fn into_manifest(self, directory: &Directory) -> Result<Manifest> {
        match self {
            Self::Store(manifest) => Ok(manifest),
            Self::BadManifest(problem) => {
                Err(Error::damaged(&directory.path_of(MANIFEST), problem))
            }
            Self::Vacant => Err(no_store(directory.path())),
        }
    }
}

pub fn no_store(path: &Path) -> Error {
    Error::new(
        ErrorKind::NotFound,
        format!("there is no store at {path:?}"),
    )
}

pub fn manifest(directory: &Directory) -> Result<Manifest> {
    inspect(directory)?.into_manifest(directory)
}

/// Finds out what a directory holds. It is an error if that is neither a store nor vacant.
pub fn inspect(directory: &Directory) -> Result<Contents> {
    let manifest_path = directory.path_of(MANIFEST);
    let mut evidence = None;
    loop {
        let fault = match Manifest::read(directory)? {
            Some(Ok(manifest)) => return Ok(Contents::Store(manifest)),
            Some(Err(Fault::Foreign)) => Some(Fault::Foreign),
            Some(Err(fault)) => return fault.problem(&manifest_path).map(Contents::BadManifest),
            None => None,
        };
        // There is no sound manifest, so look at the other files. Then read the manifest again, since
        // another process may finish creating the store meanwhile.
        let Some(evidence) = &evidence else {
            evidence = Some(Evidence::of_each_file(directory)?);
            continue;
        };
        let ours = evidence.contains(&Evidence::Used) || evidence.contains(&Evidence::Unused);
        return match fault {
            Some(fault) if ours => fault.problem(&manifest_path).map(Contents::BadManifest),
            None if evidence.contains(&Evidence::Used) => {
                Ok(Contents::BadManifest("it is missing".into()))
            }
            None if !evidence.contains(&Evidence::Foreign) => Ok(Contents::Vacant),
            _ => Err(Error::new(
                ErrorKind::NotAStore,
                format!(
                    "{:?} is not a store: it holds other files",
                    directory.path()
                ),
            )),
        };
    }
}

/// What one file suggests about a directory that has no sound manifest.
#[derive(PartialEq)]
enum Evidence {
    /// A store's file that a writer has changed, so the directory is a damaged store.
    Used,
    /// A store's file exactly as creation writes it, so a creation may have been interrupted.
    Unused,
    /// A file that is no evidence of a store.
    Foreign,
}

impl Evidence {
    fn of_each_file(directory: &Directory) -> Result<Vec<Self>> {
        let mut evidence = Vec::new();
        for (kind, name) in names::list(directory)? {
            let read = match kind {
                Name::SubFilter(_) => Self::of_sub_filter,
                Name::Bookmark | Name::Generations => Self::of_bookmark,
                Name::Clock => Self::of_clock,
                Name::Generation(_) => {
                    evidence.push(Self::Used);
                    continue;
                }
                Name::Temporary | Name::Writers | Name::LostAndFound => continue,
                Name::Manifest | Name::Log | Name::Transaction | Name::Foreign => {
                    evidence.push(Self::Foreign);
                    continue;
                }
            };
            evidence.extend(
                directory
                    .find(name, false)?
                    .as_ref()
                    .map(read)
                    .transpose()?,
            );
        }
        Ok(evidence)
    }

    fn of_sub_filter(file: &StoreFile) -> Result<Self> {
        let page = file.read_start(PAGE_BYTES)?;
        match Header::decode(&page) {
            Ok(header) if page == header.encode(Status::unused(State::Closed)) => Ok(Self::Unused),
            Ok(_) => Ok(Self::Used),
            Err(Fault::Foreign) => Ok(Self::Foreign),
            Err(fault) => fault.problem(file.path()).map(|_| Self::Used),
        }
    }

    fn of_clock(file: &StoreFile) -> Result<Self> {
        Ok(match clock_file::has_magic(file)? {
            true => Self::Unused,
            false => Self::Foreign,
        })
    }

    fn of_bookmark(file: &StoreFile) -> Result<Self> {
        let slots = Slots::read(file)?.decoded.into_iter().flatten();
        Ok(match slots.map(|bookmark| bookmark.sequence).max() {
            None => Self::Foreign,
            Some(0) => Self::Unused,
            Some(_) => Self::Used,
        })
    }
}

pub fn directory(path: &Path) -> Result<Directory> {
    Directory::open(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => no_store(path),
        _ => error,
    })
}

/// Runs `read` on the directory at `path`. If it fails, and `path` now names another directory, as
/// after a build replaced the store, it runs again on that one.
pub fn retry_if_replaced<T>(
    path: &Path,
    mut read: impl FnMut(&Directory) -> Result<T>,
) -> Result<T> {
    loop {
        let directory = directory(path)?;
        match read(&directory) {
            Err(_) if !directory.is_at(path)? => {}
            result => return result,
        }
    }
}

/// Whether `path` has come to name another store than the one with this id in `directory`.
pub fn names_another(path: &Path, directory: &Directory, id: StoreId) -> Result<bool> {
    retry_if_replaced(path, |named| {
        Ok(manifest(named)?.identity.id != id || !directory.is_at(path)?)
    })
}

/// A path with no store has nothing to open in the old one's place.
pub fn is_replaced(names_another: Result<bool>) -> Result<bool> {
    match names_another {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        other => other,
    }
}

/// Files that seem to be missing or wrong may belong to a store that has been replaced.
pub fn unless_replaced(
    error: Error,
    path: &Path,
    names_another: impl FnOnce() -> Result<bool>,
) -> Error {
    if error.kind() != ErrorKind::Damaged {
        return error;
    }
    match names_another() {
        Ok(true) => Error::new(
            ErrorKind::Replaced,
            format!("{path:?} was replaced by another store; open it again"),
        ),
        Err(gone) if gone.kind() == ErrorKind::NotFound => no_store(path),
        _ => error,
    }
}

/// Takes the writer's lock. If the store is replaced during the wait, this locks the new one instead.
pub fn lock(path: &Path, locking: Locking) -> Result<(Directory, Lock)> {
    let start = Instant::now();
    loop {
        let directory = directory(path)?;
        require_one_host(&directory, locking)?;
        let lock = lock_directory(&directory, locking, start)?;
        if directory.is_at(path)? {
            return Ok((directory, lock));
        }
    }
}

/// Waits for the lock until `locking.wait` after `start`.
pub fn lock_directory(directory: &Directory, locking: Locking, start: Instant) -> Result<Lock> {
    let attempt = || Lock::try_acquire(directory, locking.hold);
    poll(start, locking.wait, attempt)?.ok_or_else(|| locked(directory, locking))
}

/// The error that says who is in the way.
fn locked(directory: &Directory, locking: Locking) -> Error {
    let has_shared_writers =
        || matches!(directory.find(WRITERS, false), Ok(Some(file)) if file.is_in_use());
    let obstacle = match locking.hold {
        Hold::Shared => "another writer that does not share it; stop that one, or wait for it",
        Hold::Exclusive if has_shared_writers() => {
            "shared writers, and this needs it alone; stop them, or wait for them"
        }
        Hold::Exclusive => "another writer; stop it, or wait for it",
    };
    Error::new(
        ErrorKind::Locked,
        format!("{:?} has {obstacle}", directory.path()),
    )
}

/// Refuses a network file system, unless the caller has said that only this host uses the store.
pub fn require_one_host(directory: &Directory, locking: Locking) -> Result<()> {
    if locking.single_host || !directory.is_on_network()? {
        return Ok(());
    }
    let message = format!(
        "{:?} is on a network or FUSE file system, and any other host that shares it would see \
         neither the lock nor new keys; use a local disk, or state that a single host uses the store",
        directory.path()
    );
    Err(Error::new(ErrorKind::NetworkFileSystem, message))
}

/// Refuses to make a store at any depth inside another, which could then no longer be replaced,
/// and whose deletion would take the new one with it.
pub fn require_outside_stores(path: &Path) -> Result<()> {
    // Links are followed. If neither the path nor its parent exists, nothing can be made there.
    let parent = match path.canonicalize() {
        Ok(resolved) => resolved.parent().map(Path::to_owned),
        Err(_) => (Path::new(".").join(path).parent()).and_then(|up| up.canonicalize().ok()),
    };
    // A store is recognised by its files' names alone, so that a damaged or unreadable one counts too.
    let is_store = |directory: &&Path| {
        let has = |name: &str| directory.join(name).exists();
        (has(&names::sub_filter(0)) || has(names::GENERATIONS))
            && (has(names::MANIFEST) || has(names::BOOKMARK))
    };
    match parent.iter().flat_map(|up| up.ancestors()).find(is_store) {
        Some(store) => Err(Error::invalid(format!(
            "{path:?} is inside the store {store:?}; choose a path outside it"
        ))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use crate::os::seam::{Call, with_hook};
    use crate::{ErrorKind, Options, Reader, RepairOptions, ShipOptions, Writer, repair, snapshot};

    #[test]
    fn writing_on_a_network_needs_the_word_that_one_host_does() {
        let scratch = tempfile::tempdir().unwrap();
        let [store, new, copy] = ["store", "new", "copy"].map(|name| scratch.path().join(name));
        let options = Options::new().error_rate(0.01).capacity(10);
        Writer::create(&store, &options).unwrap();

        with_hook(
            Box::new(|call, _| Ok(matches!(call, Call::IsOnNetwork))),
            || {
                for single_host in [false, true] {
                    let options = options.clone().single_host(single_host);
                    let outcomes = [
                        Writer::open(&store, &options).err(),
                        Writer::create(&new, &options).err(),
                        repair(
                            &store,
                            &RepairOptions::new().single_host(single_host),
                            |_, _| (),
                        )
                        .err(),
                        snapshot(
                            &store,
                            &copy,
                            &ShipOptions::new().single_host(single_host),
                            |_, _| (),
                        )
                        .err(),
                    ];
                    let refusal = (!single_host).then_some(ErrorKind::NetworkFileSystem);
                    assert_eq!(outcomes.map(|error| Some(error?.kind())), [refusal; 4]);
                    assert_eq!([new.exists(), copy.exists()], [single_host; 2]);
                    Reader::open(&store).unwrap();
                }
            },
        );
    }
}
