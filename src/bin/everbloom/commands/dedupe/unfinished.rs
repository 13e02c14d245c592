//! The note that a run with `--output` leaves in the store, and how the next run finishes it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use everbloom::Writer;

use crate::output::staged;

/// Which file has a run's lines.
pub struct Note<'a> {
    /// An absolute path, because the next run may start in another directory.
    pub path: &'a Path,
    /// The digest of the file's contents.
    pub digest: u128,
}

impl<'a> Note<'a> {
    /// The digest in 16 little-endian bytes, and then the path.
    pub fn encode(&self) -> Vec<u8> {
        [&self.digest.to_le_bytes(), self.path.as_os_str().as_bytes()].concat()
    }

    fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (digest, path) = bytes.split_first_chunk()?;
        Some(Self {
            path: Path::new(OsStr::from_bytes(path)),
            digest: u128::from_le_bytes(*digest),
        })
    }
}

/// Records the keys of an unfinished run if its file has appeared, and otherwise forgets the run.
///
/// A file that appeared and was moved away since looks like one that never appeared. Its lines
/// are then printed again, which is better than the chance of losing them.
pub fn finish(writer: &Writer) -> Result<()> {
    let Some(prepared) = writer.prepared()? else {
        return Ok(());
    };
    let bytes = prepared.note().to_vec();
    let note = Note::decode(&bytes).context("the store's unfinished run names no output file")?;
    staged::remove_leftovers(note.path, writer.stats()?.id);
    let finish = || {
        // A decided run saw its file appear durably, and the file is now the user's to move.
        if !prepared.is_decided() {
            if staged::digest_of(note.path)? != Some(note.digest) {
                return Ok(prepared.abort()?);
            }
            staged::sync_name(note.path)?;
        }
        anyhow::Ok(prepared.commit()?)
    };
    finish().with_context(|| format!("cannot finish the earlier run that wrote {:?}", note.path))
}
