//! A locked temporary directory beside a destination. If its process is killed, the next one to work
//! in that place deletes it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::format::names::{self, Name};
use crate::os::Hold;
use crate::os::access::Access;
use crate::os::directory::Directory;
use crate::os::lock::Lock;
use crate::store::locate;
use crate::store::write::create;
use crate::{Error, ErrorKind, Result};

/// Dropping it deletes it, unless its name has been taken.
pub struct Workspace {
    pub directory: Directory,
    /// The writer's lock of a store that is made here. It also keeps other processes from deleting
    /// the directory as abandoned.
    pub lock: Arc<Lock>,
    pub parent: Directory,
    /// The directory's name in `parent`.
    pub temporary: Option<PathBuf>,
}

impl Workspace {
    /// Messages call the directory `known_as`.
    pub fn begin(
        parent: Directory,
        known_as: &Path,
        directory_access: &Access,
        file_access: Access,
    ) -> Result<Self> {
        remove_abandoned(&parent)?;
        loop {
            let temporary = parent.make_temporary_child(directory_access)?;
            // Until the directory is locked, another process may delete it as abandoned.
            let locked = lock_child(&parent, &temporary)
                .inspect_err(|_| drop(parent.remove_child(&temporary)));
            let Some((directory, lock)) = locked? else {
                continue;
            };
            let workspace = Self {
                directory: directory.known_as(known_as).with_new_files(file_access),
                lock: Arc::new(lock),
                parent,
                temporary: Some(temporary),
            };
            workspace.directory.set_access(directory_access)?;
            return Ok(workspace);
        }
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary
            && !self.lock.owner.is_inherited()
        {
            discard(&self.parent, temporary, &self.directory);
        }
    }
}

/// The directory that a destination is in, and its name there. If it is a symbolic link, what it
/// points to is meant, and not the link.
pub fn place_of(destination: &Path, what: &str) -> Result<(Directory, PathBuf)> {
    let resolved = destination
        .canonicalize()
        .unwrap_or_else(|_| destination.to_owned());
    let (Some(parent), Some(name)) = (resolved.parent(), resolved.file_name()) else {
        return Err(Error::invalid(format!(
            "{destination:?} cannot be the name of {what}"
        )));
    };
    let parent = Directory::open(if parent == "" { ".".as_ref() } else { parent })?;
    locate::require_outside_stores(destination)?;
    Ok((parent, name.into()))
}

/// Opens and locks a subdirectory. `None` if it is gone, or someone else has locked it.
fn lock_child(parent: &Directory, name: &Path) -> Result<Option<(Directory, Lock)>> {
    let child = match parent.open_child(name) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        child => child?,
    };
    match Lock::try_acquire(&child, Hold::Exclusive)? {
        Some(lock) if child.is_child_of(parent, name)? => Ok(Some((child, lock))),
        _ => Ok(None),
    }
}

/// Deletes the temporary directories that killed processes left beside the destination.
fn remove_abandoned(parent: &Directory) -> Result<()> {
    for (kind, name) in names::list(parent)? {
        if kind == Name::Temporary
            && let Ok(Some((child, _lock))) = lock_child(parent, name.as_ref())
        {
            // It may be an old store whose swap was never synced. Without this sync, a power loss could
            // put it back at the destination with its files deleted.
            parent.sync()?;
            discard(parent, name.as_ref(), &child);
        }
    }
    Ok(())
}

/// Deletes a temporary directory. If that fails, the next workspace in `parent` tries again.
pub fn discard(parent: &Directory, name: &Path, child: &Directory) {
    // A store that was served read-only may not let even its owner remove files.
    let _ = child.access().and_then(|own| child.set_access(&own));
    let _ = create::clear(child).and_then(|()| parent.remove_child(name));
}
