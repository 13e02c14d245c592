//! Noticing that another program has replaced or deleted the writer's files, as `rsync`,
//! `git checkout` and `rm -rf` do. A flush into an unlinked file succeeds, and keeps nothing.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::format::names::MANIFEST;
use crate::os::directory::{Directory, Staged};
use crate::os::file::{Inode, StoreFile};
use crate::{Error, ErrorKind, Result};

/// The file that each of the store's names led to when the writer opened or wrote it.
pub struct OwnFiles {
    pub directory: Directory,
    known: Mutex<Known>,
}

struct Known {
    /// `None` for a name with no file, such as the manifest that a repair will rebuild.
    inodes: BTreeMap<String, Option<Inode>>,
    /// Held open so that no new file gets its inode number. The other files are open or mapped.
    _manifest: Option<StoreFile>,
}

impl OwnFiles {
    pub fn new(directory: Directory, files: impl IntoIterator<Item = (String, Inode)>) -> Self {
        let files = files.into_iter().map(|(name, inode)| (name, Some(inode)));
        let known = Mutex::new(Known {
            inodes: files.collect(),
            _manifest: None,
        });
        Self { directory, known }
    }

    /// Adds the manifest that the directory has now.
    pub fn with_manifest(self) -> Result<Self> {
        let manifest = self.directory.find(MANIFEST, false)?;
        let inode = manifest.as_ref().map(StoreFile::inode).transpose()?;
        self.known().inodes.insert(MANIFEST.into(), inode);
        self.known()._manifest = manifest;
        Ok(self)
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails with `Replaced` unless each name still leads to its file.
    pub fn require_unchanged(&self) -> Result<()> {
        self.compare(&self.known())
    }

    fn compare(&self, known: &Known) -> Result<()> {
        for (name, inode) in &known.inodes {
            if self.directory.inode_of(name)? != *inode {
                return Err(self.replaced(name));
            }
        }
        Ok(())
    }

    pub fn replaced(&self, name: &str) -> Error {
        replaced(&self.directory, name)
    }

    /// Adds a file that has its name already.
    pub fn adopt(&self, name: &str, inode: Inode) {
        self.known().inodes.insert(name.into(), Some(inode));
    }

    /// Removes a file, unless the store has been replaced.
    pub fn remove(&self, name: &str) -> Result<()> {
        let mut known = self.known();
        self.compare(&known)?;
        self.directory.remove(name)?;
        known.inodes.remove(name);
        Ok(())
    }

    /// Gives a staged file its name, unless the store has been replaced.
    pub fn place(&self, staged: Staged, name: &str) -> Result<StoreFile> {
        // Held across the rename, so that a check on another thread sees the old pair or the new.
        let mut known = self.known();
        let inode = match self.compare(&known).and_then(|()| staged.file.inode()) {
            Ok(inode) => inode,
            Err(error) => {
                self.directory.discard(staged);
                return Err(error);
            }
        };
        let file = self.directory.place(staged, name)?;
        known.inodes.insert(name.into(), Some(inode));
        Ok(file)
    }

    pub fn place_manifest(&self, staged: Staged) -> Result<()> {
        let file = self.place(staged, MANIFEST)?;
        self.known()._manifest = Some(file);
        Ok(())
    }
}

pub fn replaced(directory: &Directory, name: &str) -> Error {
    let message = format!(
        "another program replaced or deleted {:?}, so this writer's keys may be lost; open the store \
         again, and stop writers before restoring a store",
        directory.path_of(name)
    );
    Error::new(ErrorKind::Replaced, message)
}
