//! A store that is made under a temporary name beside its destination, and appears whole.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::format::names::{self, Name};
use crate::os::Hold;
use crate::os::access::Access;
use crate::os::directory::Directory;
use crate::os::lock::Lock;
use crate::store::locate;
use crate::store::write::create;
use crate::{Error, ErrorKind, Result, ShipOptions};

pub struct Staging {
    /// Where to write the new store.
    pub directory: Directory,
    /// The new store's writer lock. It also keeps other processes from deleting the temporary
    /// directory as abandoned.
    pub lock: Arc<Lock>,
    parent: Directory,
    name: PathBuf,
    /// The new store's temporary name, until `commit` moves it.
    temporary: Option<PathBuf>,
    /// The store at the destination. It is locked from the start, so that no writer adds keys that
    /// the swap would lose.
    replaced: Option<(Directory, Lock)>,
}

impl Staging {
    /// Makes and locks the temporary directory. It and its files get the given access, unless the
    /// destination exists, in which case they get the access that it and its files have.
    pub fn begin(
        destination: &Path,
        options: &ShipOptions,
        mut directory_access: Access,
        mut file_access: Access,
    ) -> Result<Self> {
        // If the destination is a symbolic link, the store that it points to is replaced, not the link.
        let resolved = destination
            .canonicalize()
            .unwrap_or_else(|_| destination.to_owned());
        let (Some(parent), Some(name)) = (resolved.parent(), resolved.file_name()) else {
            return Err(Error::invalid(format!(
                "{destination:?} cannot be the name of a store"
            )));
        };
        let parent = Directory::open(if parent == "" { ".".as_ref() } else { parent })?;
        locate::require_outside_stores(destination)?;
        locate::require_one_host(&parent, options.locking)?;

        let mut replaced = None;
        match Directory::open(destination) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) if error.kind() == ErrorKind::NotAStore && !options.replace => {
                return Err(create::already_exists(destination));
            }
            existing => {
                let existing = existing?;
                replaced = lock_destination(&existing, &parent, options)?;
                directory_access = existing.access()?;
                if let Some(first_file) = names::find_model(&existing)? {
                    file_access = first_file.access()?;
                }
            }
        }

        remove_abandoned(&parent)?;
        loop {
            let temporary = parent.make_temporary_child(&directory_access)?;
            // Until the directory is locked, another process may delete it as abandoned.
            let locked = lock_child(&parent, &temporary)
                .inspect_err(|_| drop(parent.remove_child(&temporary)));
            let Some((directory, lock)) = locked? else {
                continue;
            };
            let staging = Self {
                directory: directory.known_as(destination).with_new_files(file_access),
                lock: Arc::new(lock),
                parent,
                name: name.into(),
                temporary: Some(temporary),
                replaced,
            };
            staging.directory.set_access(&directory_access)?;
            if staging.replaced.is_some() && !staging.directory.can_exchange()? {
                return Err(Error::invalid(format!(
                    "{destination:?} is on a file system that cannot swap two directories in one \
                     step; make the new store under another name, and point a symbolic link at it"
                )));
            }
            return Ok(staging);
        }
    }

    /// Gives the finished store its name.
    pub fn commit(mut self) -> Result<()> {
        let temporary = self
            .temporary
            .clone()
            .expect("only a commit takes the name");
        let swaps = match &self.replaced {
            Some((old, _)) => old.is_child_of(&self.parent, &self.name)?,
            None => false,
        };
        if swaps && let Some((old, _)) = &self.replaced {
            // The lock does not keep other programs from adding files.
            require_no_foreign_file(old)?;
        }
        let move_directory = |from: &Path, to: &Path| match swaps {
            true => self.parent.exchange(from, to),
            // A directory can be renamed only over an empty one, so this destroys nothing.
            false => self.parent.rename(from, to),
        };
        move_directory(&temporary, &self.name).map_err(|error| match error.os_error() {
            Some(libc::ENOTEMPTY | libc::EEXIST | libc::ENOTDIR) => {
                create::already_exists(self.directory.path())
            }
            Some(libc::EXDEV) => Error::invalid(format!(
                "{:?} is in a lower layer of overlayfs, such as a container's image, and cannot be \
                 swapped; keep the store on a volume, or delete it and make it again",
                self.directory.path()
            )),
            _ => error,
        })?;
        // From here on, a power loss may leave either store at the destination, so `drop` must not
        // delete what is under the temporary name.
        self.temporary = None;
        // If the sync fails, a power loss could undo the move at any later time, and lose the keys
        // added to the new store since. So the move is undone now.
        (self.parent.sync()).inspect_err(|_| drop(move_directory(&self.name, &temporary)))?;
        if let Some((old, _)) = &self.replaced
            && old.is_child_of(&self.parent, &temporary).unwrap_or(false)
        {
            discard(&self.parent, &temporary, old);
        }
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary
            && !self.lock.owner.is_inherited()
        {
            discard(&self.parent, temporary, &self.directory);
        }
    }
}

/// Locks the store at the destination. `None` if that is only an empty directory.
fn lock_destination(
    existing: &Directory,
    parent: &Directory,
    options: &ShipOptions,
) -> Result<Option<(Directory, Lock)>> {
    let path = existing.path();
    if existing.is_mount_point(parent)? {
        return Err(Error::invalid(format!(
            "{path:?} is a mount point, which cannot be swapped; mount its parent instead, or \
             keep the store in a directory inside it"
        )));
    }
    if existing.list()?.is_empty() {
        return Ok(None);
    }
    if !options.replace {
        return Err(create::already_exists(path));
    }
    let (directory, lock) = locate::lock(path, options.locking)?;
    locate::inspect(&directory)?;
    require_no_foreign_file(&directory)?;
    Ok(Some((directory, lock)))
}

fn require_no_foreign_file(directory: &Directory) -> Result<()> {
    let path = directory.path();
    if let Some((_, name)) = names::list(directory)?
        .iter()
        .find(|(kind, _)| *kind == Name::Foreign)
    {
        let message =
            format!("{path:?} holds {name:?}, which is not part of a store; move that away first");
        return Err(Error::new(ErrorKind::NotAStore, message));
    }
    Ok(())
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

/// Deletes a temporary directory. If that fails, the next build or snapshot in `parent` tries again.
fn discard(parent: &Directory, name: &Path, child: &Directory) {
    // A store that was served read-only may not let even its owner remove files.
    let _ = child.access().and_then(|own| child.set_access(&own));
    let _ = create::clear(child).and_then(|()| parent.remove_child(name));
}
