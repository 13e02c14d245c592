//! A file that is written under a temporary name, so that it appears whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use everbloom::StoreId;
use tempfile::NamedTempFile;
use twox_hash::XxHash3_128;

use super::lines::Lines;
use super::regular::sync_directory;
use crate::signals;

/// A hidden file beside its destination. Dropping it deletes it.
///
/// Its name has the store's id in it, so that the store's next run can find and delete it after a
/// kill. Copies of a store share that id, so a lock on the file shows that it is still in use.
pub struct Staged {
    temporary: NamedTempFile,
    destination: PathBuf,
}

impl Staged {
    /// `destination` must be absolute.
    pub fn new(destination: &Path, store: StoreId) -> Result<Self> {
        let directory = directory_of(destination);
        // Opened now, because one that cannot be read could not be synced after all the work.
        File::open(directory).with_context(|| format!("cannot open {directory:?}"))?;
        let temporary = tempfile::Builder::new()
            .prefix(&prefix(store))
            // Less the umask, this is the mode that a shell's `>` gives.
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(directory)
            .with_context(|| format!("cannot make {destination:?}"))?;
        // Without the lock, the worst case is that this run fails and records nothing.
        let _ = temporary.as_file().try_lock();
        Ok(Self {
            temporary,
            destination: destination.to_owned(),
        })
    }

    /// The way to fill the file.
    pub fn lines(&self) -> Result<Lines> {
        let name = format!("{:?}", self.destination);
        let file = self.temporary.as_file().try_clone();
        let file = file.with_context(|| format!("cannot write to {name}"))?;
        Ok(Lines::in_new_file(file, name))
    }

    /// Durably gives the file its name, which must be free. The contents must have been synced.
    pub fn publish(self) -> Result<()> {
        let path = &self.destination;
        self.temporary
            .persist_noclobber(path)
            .map_err(io::Error::from)
            .with_context(|| format!("cannot make {path:?}"))?;
        sync_name(path).inspect_err(|_| {
            // A second sync could succeed without writing anything, so the file has to be made anew.
            let _ = fs::remove_file(path);
        })
    }
}

/// Makes the name of the file at the absolute `path` survive a power loss.
pub fn sync_name(path: &Path) -> Result<()> {
    let directory = directory_of(path);
    File::open(directory)
        .and_then(|directory| sync_directory(&directory))
        .with_context(|| format!("cannot sync {directory:?}"))
}

/// What [`Lines::digest`] gives for the contents at `path`, or `None` if no regular file is there.
pub fn digest_of(path: &Path) -> Result<Option<u128>> {
    let failed = || format!("cannot read {path:?}");
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => {}
        Err(error) if !matches!(error.kind(), NotFound | NotADirectory) => {
            return Err(error).with_context(failed);
        }
        _ => return Ok(None),
    }
    let mut file = BufReader::with_capacity(256 << 10, File::open(path).with_context(failed)?);
    let mut hasher = XxHash3_128::new();
    while let bytes @ [_, ..] = file.fill_buf().with_context(failed)? {
        hasher.write(bytes);
        let count = bytes.len();
        file.consume(count);
        signals::check()?;
    }
    Ok(Some(hasher.finish_128()))
}

/// Deletes the temporary files that killed runs of `store` left beside `destination`. They only
/// waste space, so one that cannot be deleted does not stop the run.
pub fn remove_leftovers(destination: &Path, store: StoreId) {
    let prefix = prefix(store);
    let entries = fs::read_dir(directory_of(destination));
    for entry in entries.into_iter().flatten().flatten() {
        if entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(prefix.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = File::open(entry.path())
            && !matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock))
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn prefix(store: StoreId) -> String {
    format!(".everbloom-{store}-")
}

fn directory_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
