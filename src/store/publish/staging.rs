//! A store that is made under a temporary name beside its destination, and appears whole.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use super::workspace::{Workspace, discard, place_of};
use crate::format::names::{self, Name};
use crate::os::access::Access;
use crate::os::directory::Directory;
use crate::os::lock::Lock;
use crate::store::locate;
use crate::store::write::create;
use crate::{Error, ErrorKind, Result, ShipOptions};

pub struct Staging {
    /// Where to write the new store.
    workspace: Workspace,
    name: PathBuf,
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
        let (parent, name) = place_of(destination, "a store")?;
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

        let workspace = Workspace::begin(parent, destination, &directory_access, file_access)?;
        if replaced.is_some() && !workspace.directory.can_exchange()? {
            return Err(Error::invalid(format!(
                "{destination:?} is on a file system that cannot swap two directories in one \
                 step; make the new store under another name, and point a symbolic link at it"
            )));
        }
        Ok(Self {
            workspace,
            name,
            replaced,
        })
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
        let parent = &self.workspace.parent;
        let move_directory = |from: &Path, to: &Path| match swaps {
            true => parent.exchange(from, to),
            // A directory can be renamed only over an empty one, so this destroys nothing.
            false => parent.rename(from, to),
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
        self.workspace.temporary = None;
        // If the sync fails, a power loss could undo the move at any later time, and lose the keys
        // added to the new store since. So the move is undone now.
        (parent.sync()).inspect_err(|_| drop(move_directory(&self.name, &temporary)))?;
        if let Some((old, _)) = &self.replaced
            && old.is_child_of(&self.parent, &temporary).unwrap_or(false)
        {
            discard(&self.parent, &temporary, old);
        }
        Ok(())
    }
}

impl Deref for Staging {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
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
