//! An open file that names itself in its errors.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::access::Access;
use super::mapping::Mapping;
use super::sys::{self, Hold};
use crate::{Error, Result};

/// The device and inode numbers, which no other file has while this one is open or mapped.
pub type Inode = (u64, u64);

pub struct StoreFile {
    file: File,
    path: PathBuf,
}

impl StoreFile {
    pub(super) fn new(file: File, path: PathBuf) -> Self {
        Self { file, path }
    }

    pub(super) fn known_as(self, path: PathBuf) -> Self {
        Self { path, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn named<T>(&self, action: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| Error::io(action, &self.path, cause))
    }

    pub fn metadata(&self) -> Result<std::fs::Metadata> {
        self.named("examine", sys::metadata(&self.file))
    }

    pub fn inode(&self) -> Result<Inode> {
        self.metadata().map(|own| (own.dev(), own.ino()))
    }

    pub fn access(&self) -> Result<Access> {
        self.named("examine", Access::same_as(&self.file))
    }

    /// Whether the two files are known to belong to one user.
    pub fn has_owner_of(&self, other: &Self) -> Result<bool> {
        let user = self.metadata()?.uid();
        Ok(user == other.metadata()?.uid() && sys::is_true_user(user))
    }

    /// Another descriptor of the same open file.
    pub fn duplicate(&self) -> Result<Self> {
        let file = self.named("open", self.file.try_clone())?;
        Ok(Self::new(file, self.path.clone()))
    }

    /// Takes the file's `flock`, unless someone else is in the way. Closing the file releases it.
    pub fn try_lock(&self, hold: Hold) -> Result<bool> {
        self.named("lock", sys::try_lock(&self.file, hold))
    }

    /// Lets any process that opens the file see that this one still has it.
    pub fn mark_in_use(&self) {
        let _ = sys::try_lock_bytes(&self.file, sys::ALL_BYTES, Hold::Shared);
    }

    /// Makes it look as if this roster had a member.
    #[cfg(test)]
    pub fn feign_member(&self) {
        assert!(sys::try_lock_bytes(&self.file, 1 << 30..1 << 31, Hold::Exclusive).unwrap());
    }

    /// Whether anyone else has locked any of the file's bytes.
    pub fn is_in_use(&self) -> bool {
        sys::has_locked_bytes(&self.file, sys::ALL_BYTES).unwrap_or(false)
    }

    pub fn is_on_overlay(&self) -> Result<bool> {
        self.named("examine", sys::is_on_overlay(&self.file))
    }

    /// Zero for whatever is not a regular file, which then reads as empty.
    pub fn length(&self) -> Result<u64> {
        let metadata = self.metadata()?;
        Ok(if metadata.is_file() {
            metadata.len()
        } else {
            0
        })
    }

    /// The first `limit` bytes, or all of a shorter file.
    pub fn read_start(&self, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.length()?.min(limit) as usize];
        self.read(0, &mut bytes)?;
        Ok(bytes)
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.named("read", sys::read(&self.file, offset, buffer))
    }

    pub fn read_ahead(&self, offset: u64, length: usize) {
        sys::read_file_ahead(&self.file, offset as usize..offset as usize + length);
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.named("write", sys::write(&self.file, offset, bytes))
    }

    /// Writes a piece of a large file, and has the disk start on it, so that the sync at the end has
    /// little left to wait for.
    pub fn write_through(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.write(offset, bytes)?;
        let range = offset as usize..offset as usize + bytes.len();
        self.named("write", sys::write_out(&self.file, range, false))
    }

    /// Writes bytes that the cache may have already, since the disk may not.
    #[track_caller]
    pub fn rewrite(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.named("write", sys::rewrite(&self.file, offset, bytes))
    }

    /// Makes the file at least `length` bytes long, all in blocks of its own.
    pub fn allocate(&self, length: u64) -> Result<()> {
        let needed = self.named("examine", sys::bytes_to_allocate(&self.file, length))?;
        // XFS would want free space even for a range that has all of its blocks.
        if needed == 0 && self.length()? >= length {
            return Ok(());
        }
        // A reservation that cannot fit takes all of the free space before it fails, and other
        // programs' writes fail meanwhile.
        require_free_space(&self.file, &self.path, needed)?;
        let action = format!("reserve {length} bytes for");
        self.named(&action, sys::allocate(&self.file, length))
    }

    /// Gives back the disk space of a file that has no name left, even while others have it mapped. They
    /// read zeros afterwards.
    pub fn release_if_deleted(&self) {
        if let Ok(own) = self.metadata()
            && own.is_file()
            && own.nlink() == 0
        {
            sys::punch_hole(&self.file, 0..own.len() as usize);
        }
    }

    pub fn truncate(&self, length: u64) -> Result<()> {
        self.named("truncate", sys::truncate(&self.file, length))
    }

    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.named("sync", sys::sync(&self.file))
    }

    pub fn drop_cache(&self) {
        sys::drop_cache(&self.file);
    }

    pub fn map(self, length: u64, head_bytes: u64, writable: bool) -> Result<(Mapping, PathBuf)> {
        match Mapping::new(self.file, length as usize, head_bytes as usize, writable) {
            Ok(mapping) => Ok((mapping, self.path)),
            Err(cause) => Err(Error::io("map", &self.path, cause)),
        }
    }
}

/// Fails as a full disk does, unless the file system of `file` has `bytes` free or cannot say.
pub(super) fn require_free_space(file: &File, path: &Path, bytes: u64) -> Result<()> {
    match sys::free_space(file).map_err(|cause| Error::io("examine", path, cause))? {
        Some(free) if free < bytes => Err(Error::io(
            &format!("reserve {bytes} bytes, with only {free} free, for"),
            path,
            io::Error::from_raw_os_error(libc::ENOSPC),
        )),
        _ => Ok(()),
    }
}
