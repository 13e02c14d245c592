//! A run with `--output`, whose file and keys appear together or not at all.
//!
//! 1. The lines are written to a temporary file, and synced.
//! 2. The keys are prepared: the store has them on disk with a [`Note`], but has recorded none.
//! 3. The file gets its name. From here on, the next run would finish this one.
//! 4. The keys are recorded, with a receipt by which the store knows the same command again.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use everbloom::{ErrorKind, Options, Writer};
use twox_hash::XxHash3_128;

use super::aftermath::Aftermath;
use super::destination::Destination;
use super::gather;
use super::unfinished::Note;
use crate::input::{Round, Sources, Totals};
use crate::output::staged::{self, Staged};
use crate::text;

/// The file that `--output` names.
pub struct OutputFile<'a> {
    /// Absolute, and without links in its directory's part.
    path: PathBuf,
    store: &'a Path,
}

impl<'a> OutputFile<'a> {
    /// Refuses what cannot work, before anything is made.
    pub fn new(given: &Path, store: &'a Path) -> Result<Self> {
        ensure!(
            given != "-",
            "--output needs a file's name; leave it out to print to standard output"
        );
        let is_special = fs::metadata(given).is_ok_and(|found| !found.is_file())
            || fs::symlink_metadata(given).is_ok_and(|found| found.is_symlink());
        ensure!(
            !is_special && !given.as_os_str().as_bytes().ends_with(b"/"),
            "cannot make {given:?}: --output needs the name of a new regular file, not of a \
             directory, a link, a device or a pipe"
        );
        let path = resolve(given).with_context(|| format!("cannot make {given:?}"))?;
        let resolved_store = fs::canonicalize(store).or_else(|_| resolve(store));
        ensure!(
            !resolved_store.is_ok_and(|store| path.starts_with(store)),
            "cannot make {given:?} in the store {store:?}; give --output a file outside it"
        );
        Ok(Self { path, store })
    }

    /// Opens the store, or makes it unless the file exists: a new store cannot have written that.
    pub fn open_store(&self, options: &Options) -> Result<Writer> {
        if !self.exists()? {
            return Ok(Writer::open_or_create(self.store, options)?);
        }
        Writer::open(self.store, options).map_err(|error| match error.kind() {
            ErrorKind::NotFound => self.refusal(&format!("there is no store at {:?}", self.store)),
            _ => error.into(),
        })
    }

    /// Writes the file and records its keys, unless that was done before. Gives the summary.
    pub fn write(
        &self,
        sources: Sources,
        mut store: Destination,
        bookmark: Option<&[u8]>,
        aftermath: &mut Aftermath,
    ) -> Result<String> {
        let writer = store.writer;
        let (sources, id) = (sources.with_digest(), writer.stats()?.id);
        staged::remove_leftovers(&self.path, id);
        if self.exists()? {
            let summary = self.confirm(sources, writer)?;
            store.advance_time()?;
            return Ok(summary);
        }
        let staged = Staged::new(&self.path, id)?;
        let mut output = staged.lines()?;
        let (keys, tally) = gather::for_writer(sources, &mut output, &mut store)?;
        let note = self.note(output.digest().expect("a staged file keeps a digest"));
        let receipt = self.receipt(&note, &tally.read);
        let prepared = writer.prepare(keys, receipt, &note, bookmark)?;
        if let Err(error) = staged.publish() {
            // If this fails too, the next run finds the file missing and aborts then.
            let _ = prepared.abort();
            return Err(error);
        }
        *aftermath = Aftermath::Published(self.path.clone());
        prepared.commit()?;
        Ok(tally.to_string())
    }

    /// Succeeds if the existing file was written from this same input. It reads the file only if
    /// the store knows its path, and the input only if the store knows the file.
    fn confirm(&self, sources: Sources, writer: &Writer) -> Result<String> {
        let require = |prefix: &[u8], reason: &str| {
            ensure!(
                writer.has_receipt(prefix)?,
                self.refusal(&format!("{:?} {reason}", self.store))
            );
            Ok(())
        };
        require(&self.path_tag(), "has no record of writing it")?;
        let digest = staged::digest_of(&self.path)?;
        let note = self.note(digest.with_context(|| format!("{:?} has just gone", self.path))?);
        require(&self.file_tag(&note), "wrote other contents there")?;
        let mut input = sources.read()?;
        while input.next(&Round::PROMPT)?.is_some() {}
        let read = input.finish();
        let receipt = self.receipt(&note, &read);
        require(&receipt, "wrote it from other input or other options")?;
        Ok(format!(
            "{} read, and {:?} has the new ones from an earlier run",
            text::counted(read.records, "line"),
            self.path
        ))
    }

    fn exists(&self) -> Result<bool> {
        fs::exists(&self.path).with_context(|| format!("cannot make {:?}", self.path))
    }

    fn note(&self, digest: u128) -> Vec<u8> {
        let path = &self.path;
        Note { path, digest }.encode()
    }

    /// How a receipt for this path starts.
    fn path_tag(&self) -> [u8; 4] {
        tag(self.path.as_os_str().as_bytes())
    }

    /// How a receipt for this path and the contents in `note` starts.
    fn file_tag(&self, note: &[u8]) -> Vec<u8> {
        [self.path_tag(), tag(note)].concat()
    }

    /// Stands for this path, the contents written there, and one input with its options. The second
    /// half covers them all, and the first lets a wrong file be refused early.
    fn receipt(&self, note: &[u8], read: &Totals) -> [u8; 16] {
        let input = (read.digest).expect("all of the input was read with a digest");
        let mut receipt = tag(&[&input.to_le_bytes(), note].concat());
        receipt[..8].copy_from_slice(&self.file_tag(note));
        receipt
    }

    fn refusal(&self, reason: &str) -> anyhow::Error {
        anyhow!(
            "{:?} exists, and {reason}; give --output a new name, or move that file away",
            self.path
        )
    }
}

/// The first `N` bytes of a digest.
fn tag<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let digest = XxHash3_128::oneshot(bytes).to_le_bytes();
    std::array::from_fn(|at| digest[at])
}

/// The absolute form of a path whose last part need not exist.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let (directory, name) = (path.parent().zip(path.file_name())).ok_or(io::ErrorKind::NotFound)?;
    Ok(fs::canonicalize(directory)?.join(name))
}
