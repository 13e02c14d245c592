//! An open directory. Files are reached through its descriptor, so neither `chdir` nor a rename
//! can redirect a live handle.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind::AlreadyExists, ErrorKind::NotFound};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::access::Access;
use super::file::{self, Inode, StoreFile};
use super::sys::{self, Open};
use crate::{Error, ErrorKind, Result};

/// Whatever has this prefix is unfinished work, and ours to delete.
pub const TEMPORARY_PREFIX: &str = ".everbloom-tmp-";

#[derive(Clone)]
pub struct Directory {
    file: Arc<File>,
    /// For messages only.
    path: PathBuf,
    new_files: Access,
}

/// A whole file that still has its temporary name.
pub struct Staged {
    pub file: StoreFile,
    temporary: PathBuf,
}

impl Directory {
    pub fn open(path: &Path) -> Result<Self> {
        Self::opened(sys::open(sys::CWD, path, Open::Directory), path.to_owned())
    }

    pub fn open_child(&self, name: impl AsRef<Path>) -> Result<Self> {
        Self::opened(
            sys::open(self.fd(), name.as_ref(), Open::Subdirectory),
            self.path_of(&name),
        )
    }

    fn opened(file: io::Result<File>, path: PathBuf) -> Result<Self> {
        match file {
            Ok(file) => Ok(Self {
                file: Arc::new(file),
                path,
                new_files: Access::DEFAULT,
            }),
            Err(cause) if cause.kind() == io::ErrorKind::NotADirectory => Err(Error::new(
                ErrorKind::NotAStore,
                format!("{path:?} is not a store, because it is not a directory"),
            )),
            Err(cause) => Err(Error::io("open", &path, cause)),
        }
    }

    /// Makes a directory at `path`, unless something is there. Says whether it did.
    pub fn make(path: &Path) -> Result<bool> {
        match sys::make_directory(sys::CWD, path, Access::DEFAULT.first_mode()) {
            Err(cause) if cause.kind() == AlreadyExists => Ok(false),
            result => result
                .map(|()| true)
                .map_err(|cause| Error::io("create", path, cause)),
        }
    }

    /// Removes the directory at `path` if it is empty.
    pub fn unmake(path: &Path) {
        let _ = sys::remove_directory(sys::CWD, path);
    }

    pub fn with_new_files(self, new_files: Access) -> Self {
        Self { new_files, ..self }
    }

    /// New files will have the owner and permissions of the file with this name.
    pub fn with_new_files_like(self, name: &str) -> Result<Self> {
        let access = self.require(name, false)?.access()?;
        Ok(self.with_new_files(access))
    }

    /// The same directory, under the name that messages should give it.
    pub fn known_as(self, path: &Path) -> Self {
        let path = path.to_owned();
        Self { path, ..self }
    }

    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn path_of(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }

    fn named<T>(&self, action: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| Error::io(action, &self.path, cause))
    }

    fn child_named<T>(&self, action: &str, name: &Path, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| Error::io(action, &self.path_of(name), cause))
    }

    pub fn metadata(&self) -> Result<Metadata> {
        self.named("examine", sys::metadata(&self.file))
    }

    pub fn access(&self) -> Result<Access> {
        self.named("examine", Access::same_as(&self.file))
    }

    /// Whether `path` still leads here.
    pub fn is_at(&self, path: &Path) -> Result<bool> {
        self.named("examine", sys::names(sys::CWD, path, &self.file))
    }

    pub fn is_child_of(&self, parent: &Self, name: impl AsRef<Path>) -> Result<bool> {
        self.named(
            "examine",
            sys::names(parent.fd(), name.as_ref(), &self.file),
        )
    }

    /// See [`sys::has_free_holes`].
    pub fn has_free_holes(&self) -> bool {
        sys::has_free_holes(&self.file)
    }

    pub fn is_on_network(&self) -> Result<bool> {
        self.named("examine", sys::is_on_network(&self.file))
    }

    pub fn is_on_overlay(&self) -> Result<bool> {
        self.named("examine", sys::is_on_overlay(&self.file))
    }

    pub fn is_mount_point(&self, parent: &Self) -> Result<bool> {
        self.named("examine", sys::is_mount_point(&self.file, &parent.file))
    }

    /// Fails with `NoSpace` unless the file system has `bytes` free, or cannot say.
    pub fn require_free_space(&self, bytes: u64) -> Result<()> {
        file::require_free_space(&self.file, &self.path, bytes)
    }

    pub fn list(&self) -> Result<Vec<OsString>> {
        let mut names = self.named("list", sys::list(self.fd()))?;
        names.sort();
        Ok(names)
    }

    /// The inode that a name leads to, or `None` if there is no such file.
    pub fn inode_of(&self, name: &str) -> Result<Option<Inode>> {
        self.child_named(
            "examine",
            name.as_ref(),
            sys::inode(self.fd(), name.as_ref()),
        )
    }

    /// Opens a file, or gives `None` if there is none.
    pub fn find(&self, name: impl AsRef<Path>, writable: bool) -> Result<Option<StoreFile>> {
        let name = name.as_ref();
        let (how, action) = match writable {
            true => (Open::Write, "open for writing"),
            false => (Open::Read, "open"),
        };
        match sys::open(self.fd(), name, how) {
            Err(cause) if cause.kind() == NotFound => Ok(None),
            result => {
                let file = self.child_named(action, name, result)?;
                Ok(Some(StoreFile::new(file, self.path_of(name))))
            }
        }
    }

    /// Opens a file that the store must have.
    pub fn require(&self, name: &str, writable: bool) -> Result<StoreFile> {
        self.find(name, writable)?
            .ok_or_else(|| Error::damaged(&self.path_of(name), "it is missing"))
    }

    /// Whether a file that exists may have a name elsewhere too.
    pub fn is_link(&self, name: &str) -> Result<bool> {
        self.child_named(
            "examine",
            name.as_ref(),
            sys::is_link(self.fd(), name.as_ref()),
        )
    }

    /// Opens a file that the store must have, to change it in place. The lock covers only this
    /// directory, so another store that had the file too would change with it, or write over it.
    pub fn require_unshared(&self, name: &str) -> Result<StoreFile> {
        // First, since on overlayfs that parts the file from its links in a lower layer.
        let file = self.require(name, true)?;
        match self.is_link(name)? {
            false => Ok(file),
            true => Err(Error::invalid(format!(
                "{:?} is a hard or symbolic link, so writing to it could change another store; \
                 copy the file, and rename the copy over it",
                file.path()
            ))),
        }
    }

    /// Makes a file appear whole under `name`, in place of any that is there. The name is durable
    /// only after [`sync`](Self::sync).
    #[track_caller]
    pub fn put(
        &self,
        name: &str,
        fill: impl FnOnce(&StoreFile) -> Result<()>,
    ) -> Result<StoreFile> {
        let staged = self.stage(name, fill)?;
        self.place(staged, name)
    }

    /// The first half of [`put`](Self::put): makes a durable file under a temporary name.
    #[track_caller]
    pub fn stage(&self, name: &str, fill: impl FnOnce(&StoreFile) -> Result<()>) -> Result<Staged> {
        let (file, temporary) = self.create_temporary(name)?;
        // The sync is not in a closure, which would hide the caller from the simulator.
        let synced = match fill(&file) {
            Ok(()) => file.sync(),
            failed => failed,
        };
        synced.inspect_err(|_| drop(self.remove(&temporary)))?;
        Ok(Staged { file, temporary })
    }

    /// An empty file under a temporary name, which the caller fills and flushes.
    pub fn stage_empty(&self, name: &str) -> Result<Staged> {
        let (file, temporary) = self.create_temporary(name)?;
        Ok(Staged { file, temporary })
    }

    /// Makes an empty file, unless the name is taken.
    pub fn create(&self, name: &str) -> Result<StoreFile> {
        let file = self.child_named("create", name.as_ref(), self.create_named(name.as_ref()))?;
        Ok(StoreFile::new(file, self.path_of(name)))
    }

    /// The second half of [`put`](Self::put): renames the file, or removes it if that fails.
    pub fn place(&self, staged: Staged, name: &str) -> Result<StoreFile> {
        match self.rename(&staged.temporary, name) {
            Ok(()) => Ok(staged.file),
            Err(error) => {
                self.discard(staged);
                Err(error)
            }
        }
    }

    /// Makes an empty file appear with its permissions already set, unless the name is taken.
    pub fn make_unless_taken(&self, name: &str) -> Result<()> {
        let (_, temporary) = self.create_temporary(name)?;
        let renamed = sys::rename_unless_taken(self.fd(), &temporary, name.as_ref());
        match renamed.inspect_err(|_| drop(self.remove(&temporary))) {
            // Whoever was first may have deleted our temporary file too.
            Err(cause) if matches!(cause.kind(), AlreadyExists | NotFound) => Ok(()),
            renamed => self.child_named("create", name.as_ref(), renamed),
        }
    }

    /// Leaves a staged file where another process can [`take_over`](Self::take_over) by its name.
    pub fn hand_over(&self, staged: Staged, name: &str) -> Result<()> {
        self.rename(staged.temporary, handed_over(name))
    }

    pub fn take_over(&self, name: &str) -> Result<Option<Staged>> {
        let temporary = handed_over(name);
        let file = self.find(&temporary, true)?;
        Ok(file.map(|file| Staged {
            file: file.known_as(self.path_of(name)),
            temporary,
        }))
    }

    /// If the file cannot be removed now, the next writer removes it.
    pub fn discard(&self, staged: Staged) {
        let _ = self.remove(staged.temporary);
    }

    /// A file without a name, which is freed when it is closed.
    pub fn scratch_file(&self) -> Result<StoreFile> {
        let (file, temporary) = self.create_temporary("")?;
        self.remove(temporary)?;
        Ok(file)
    }

    fn create_named(&self, name: &Path) -> io::Result<File> {
        let access = self.new_files.for_file();
        let file = sys::open(self.fd(), name, Open::Create(access.first_mode()))?;
        access
            .apply(&file)
            .inspect_err(|_| drop(self.remove(name)))?;
        Ok(file)
    }

    fn create_temporary(&self, known_as: &str) -> Result<(StoreFile, PathBuf)> {
        let made = with_unused_name(|name| self.create_named(name));
        let (file, name) = self.child_named("create", known_as.as_ref(), made)?;
        Ok((StoreFile::new(file, self.path_of(known_as)), name))
    }

    /// Makes a subdirectory with a temporary name, and returns that.
    pub fn make_temporary_child(&self, access: &Access) -> Result<PathBuf> {
        let made =
            with_unused_name(|name| sys::make_directory(self.fd(), name, access.first_mode()));
        Ok(self.named("create a directory in", made)?.1)
    }

    /// Opens a subdirectory whose new files are like this one's. If there is none, one appears with
    /// this directory's owner and permissions.
    pub fn open_or_make_child(&self, name: &str) -> Result<Self> {
        if self.inode_of(name)?.is_none() {
            let access = self.access()?;
            let temporary = self.make_temporary_child(&access)?;
            let placed = (self.open_child(&temporary))
                .and_then(|child| child.set_access(&access))
                .and_then(|()| self.rename(&temporary, name));
            match placed.inspect_err(|_| drop(self.remove_child(&temporary))) {
                // Another process was first.
                Err(error) if matches!(error.os_error(), Some(libc::ENOTEMPTY | libc::EEXIST)) => {}
                placed => placed?,
            }
        }
        Ok(self
            .open_child(name)?
            .with_new_files(self.new_files.clone()))
    }

    pub fn set_access(&self, access: &Access) -> Result<()> {
        self.named("set the permissions of", access.apply(&self.file))
    }

    pub fn rename(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<()> {
        let renamed = sys::rename(self.fd(), from.as_ref(), to.as_ref());
        self.child_named("create", to.as_ref(), renamed)
    }

    /// Renames a file that was staged in the subdirectory `child` into this directory.
    pub fn place_from(&self, child: &Path, staged: Staged, name: &Path) -> Result<()> {
        self.rename(child.join(staged.temporary), name)
    }

    /// Gives a file or a directory a temporary name.
    pub fn hide(&self, name: &str) -> Result<()> {
        let renamed = with_unused_name(|unused| sys::rename(self.fd(), name.as_ref(), unused));
        self.child_named("remove", name.as_ref(), renamed).map(drop)
    }

    /// Renames a file away and back. After a failed sync, only a new change makes the next one
    /// write the name.
    #[track_caller]
    pub fn rewrite_name(&self, name: &str) -> Result<()> {
        let renamed = sys::rewrite_name(self.fd(), name.as_ref(), &away(name));
        self.child_named("rename", name.as_ref(), renamed)
    }

    /// Finishes a [`rewrite_name`](Self::rewrite_name) that stopped halfway, if one did.
    pub fn restore_name(&self, name: &str) -> Result<()> {
        if self.find(away(name), false)?.is_some() && self.find(name, false)?.is_none() {
            self.rename(away(name), name)?;
        }
        Ok(())
    }

    pub fn exchange(&self, one: &Path, other: &Path) -> Result<()> {
        self.child_named("replace", other, sys::exchange(self.fd(), one, other))
    }

    /// Whether the file system has [`exchange`](Self::exchange). Only trying it tells, so this
    /// makes two temporary files, which a failure may leave behind.
    pub fn can_exchange(&self) -> Result<bool> {
        let (one, other) = (self.create_temporary("")?.1, self.create_temporary("")?.1);
        let exchanged = sys::exchange(self.fd(), &one, &other);
        self.remove(one)?;
        self.remove(other)?;
        match exchanged {
            Err(cause) if sys::is_unsupported(&cause) => Ok(false),
            result => self.named("replace", result.map(|()| true)),
        }
    }

    pub fn remove(&self, name: impl AsRef<Path>) -> Result<()> {
        self.child_named(
            "remove",
            name.as_ref(),
            sys::remove_file(self.fd(), name.as_ref()),
        )
    }

    pub fn remove_child(&self, name: &Path) -> Result<()> {
        self.child_named("remove", name, sys::remove_directory(self.fd(), name))
    }

    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.named("sync", sys::sync(&self.file))
    }

    #[track_caller]
    pub fn sync_parent(&self) -> Result<()> {
        self.named("sync the parent of", sys::sync_parent(&self.file))
    }
}

fn away(name: &str) -> PathBuf {
    format!("{TEMPORARY_PREFIX}{name}").into()
}

fn handed_over(name: &str) -> PathBuf {
    format!("{TEMPORARY_PREFIX}reserved-{name}").into()
}

/// Calls `make` with a temporary name, which is too random to be in use.
fn with_unused_name<T>(make: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<(T, PathBuf)> {
    // The tempfile crate's generator has a thread-local destructor, which would crash a thread
    // that exits after this library was unloaded.
    let random = getrandom::u64().map_err(|cause| io::Error::other(cause.to_string()))?;
    let name = PathBuf::from(format!("{TEMPORARY_PREFIX}{random:016x}"));
    Ok((make(&name)?, name))
}
