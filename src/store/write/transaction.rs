//! Recording a [`KeySet`] all at once: directly, or in two phases that survive a crash.
//!
//! In two phases, the keys are first *prepared*: they go into a file in the store, and none is
//! recorded. The caller then makes its own work durable, and commits. A commit durably marks the
//! file as *decided* before it records a key, so whoever finds the file after a crash can either
//! finish the transaction or, if it is undecided, abort it without a trace.

use zerocopy::IntoBytes;

use super::addition::Adder;
use super::key_set::{HashList, KeySet};
use super::store_writer::StoreWriter;
use crate::filter::hash::Hash;
use crate::format::bookmark::Bookmark;
use crate::format::manifest::{Manifest, Receipt};
use crate::format::names::TRANSACTION;
use crate::format::record::crc;
use crate::format::transaction::{
    DECISION_OFFSET, HASHES_OFFSET, MAX_NOTE_BYTES, TransactionRecord,
};
use crate::os::file::StoreFile;
use crate::store::read::lookup::Handle;
use crate::store::read::sweep::SWEEP_KEYS;
use crate::{Error, ErrorKind, Result};

/// Records the keys directly.
pub fn commit(writer: &StoreWriter, keys: KeySet, bookmark: Option<&[u8]>) -> Result<()> {
    Bookmark::check_length(bookmark.unwrap_or_default())?;
    let hashes = keys.into_list(writer.chain().identity.parameters.seed)?;
    writer.reserve(hashes.len)?;
    record(writer, &hashes, false, bookmark)
}

/// A transaction that is noted in the store. Dropping it leaves it for the next writer to find.
pub struct Prepared<'a> {
    writer: &'a StoreWriter,
    record: TransactionRecord,
    hashes: HashList,
    is_decided: bool,
}

impl<'a> Prepared<'a> {
    pub(super) fn create(
        writer: &'a StoreWriter,
        keys: KeySet,
        receipt: Receipt,
        note: &[u8],
        bookmark: Option<&[u8]>,
    ) -> Result<Self> {
        Bookmark::check_length(bookmark.unwrap_or_default())?;
        if note.len() > MAX_NOTE_BYTES {
            return Err(Error::invalid("a transaction's note is over 16 KiB"));
        }
        if Self::find(writer)?.is_some() {
            return Err(Error::invalid("the store has an unfinished transaction"));
        }
        let hashes = keys.into_list(writer.chain().identity.parameters.seed)?;
        writer.reserve(hashes.len)?;
        let mut record = TransactionRecord {
            id: writer.chain().identity.id,
            receipt,
            keys: hashes.len,
            hashes_crc: 0,
            bookmark_sequence: writer.bookmark()?.sequence,
            bookmark: bookmark.map(<[u8]>::to_vec),
            note: note.to_vec(),
        };
        let directory = writer.direct.directory();
        let file = directory.put(TRANSACTION, |file| fill(file, &mut record, &hashes))?;
        (directory.sync()).inspect_err(|_| drop(directory.remove(TRANSACTION)))?;
        Ok(Self::new(writer, file, record, false))
    }

    pub(super) fn find(writer: &'a StoreWriter) -> Result<Option<Self>> {
        writer.refresh()?;
        let Some(file) = writer.direct.directory().find(TRANSACTION, true)? else {
            return Ok(None);
        };
        let head = file.read_start(HASHES_OFFSET)?;
        let record = match TransactionRecord::decode(&head) {
            Ok(record) => record,
            Err(fault) => return Err(damaged(&file, &fault.problem(file.path())?)),
        };
        // Restoring another store's files into this directory leaves the old transaction behind.
        if record.id != writer.chain().identity.id {
            return Ok(None);
        }
        if Some(file.length()?) != file_bytes(record.keys) {
            return Err(damaged(&file, "it has the wrong length"));
        }
        let is_decided = head[DECISION_OFFSET as usize..][..8] != [0; 8];
        let prepared = Self::new(writer, file, record, is_decided);
        let mut sum = 0;
        prepared.hashes.each_chunk(|hashes| {
            sum = crc(sum, &[hashes.as_bytes()]);
            Ok(())
        })?;
        match sum == prepared.record.hashes_crc {
            true => Ok(Some(prepared)),
            false => Err(damaged(&prepared.hashes.file, "its checksum is wrong")),
        }
    }

    fn new(
        writer: &'a StoreWriter,
        file: StoreFile,
        record: TransactionRecord,
        is_decided: bool,
    ) -> Self {
        Self {
            writer,
            hashes: HashList::new(file, HASHES_OFFSET, record.keys),
            record,
            is_decided,
        }
    }

    /// The caller's bytes.
    pub fn note(&self) -> &[u8] {
        &self.record.note
    }

    /// Whether a commit has begun, so that some of the keys may be recorded.
    pub fn is_decided(&self) -> bool {
        self.is_decided
    }

    /// Records and syncs the keys, then stores the bookmark and the receipt. After an error or a
    /// crash, [`Writer::prepared`](crate::Writer::prepared) gives the transaction again.
    pub fn commit(self) -> Result<()> {
        let (writer, file) = (self.writer, &self.hashes.file);
        // Even if the word reads as decided already: a failed sync may have kept it from the disk.
        file.write(DECISION_OFFSET, &[u8::MAX; 8])?;
        file.sync()?;

        // A bookmark that was stored since the preparation is newer than this one.
        let sequence = writer.bookmark()?.sequence;
        let bookmark = self.record.bookmark.as_deref();
        let bookmark = bookmark.filter(|_| sequence == self.record.bookmark_sequence);
        record(writer, &self.hashes, self.is_decided, bookmark)?;

        let change = |manifest: &mut Manifest| manifest.add_receipt(self.record.receipt);
        writer.amend_manifest("list of receipts", change)?;
        // If a power loss brings the file back, committing it again changes nothing.
        writer.direct.directory().remove(TRANSACTION)
    }

    /// Forgets a transaction that is not decided.
    pub fn abort(self) -> Result<()> {
        if self.is_decided {
            return Err(Error::invalid("a decided transaction cannot be aborted"));
        }
        self.writer.direct.directory().remove(TRANSACTION)
    }
}

fn file_bytes(keys: u64) -> Option<u64> {
    (keys.checked_mul(size_of::<Hash>() as u64)?).checked_add(HASHES_OFFSET)
}

fn fill(file: &StoreFile, record: &mut TransactionRecord, hashes: &HashList) -> Result<()> {
    file.allocate(file_bytes(hashes.len).expect("the hashes are in a file already"))?;
    let mut offset = HASHES_OFFSET;
    hashes.each_chunk(|hashes| {
        record.hashes_crc = crc(record.hashes_crc, &[hashes.as_bytes()]);
        file.write(offset, hashes.as_bytes())?;
        offset += size_of_val(hashes) as u64;
        Ok(())
    })?;
    file.write(0, &record.encode())
}

/// If some of the keys may be recorded already, they are inserted, so that none counts twice.
fn record(
    writer: &StoreWriter,
    hashes: &HashList,
    resumes: bool,
    bookmark: Option<&[u8]>,
) -> Result<()> {
    let mut new = [false; SWEEP_KEYS];
    hashes.each_chunk(|hashes| {
        let new = resumes.then_some(&mut new[..hashes.len()]);
        Ok(writer.add_batch(&hashes, new)?)
    })?;
    writer.sync_with(bookmark)
}

fn damaged(file: &StoreFile, problem: &str) -> Error {
    let message = format!(
        "{:?} is damaged: {problem}; delete it, and the keys of that unfinished run may be taken \
         for new ones again",
        file.path()
    );
    Error::new(ErrorKind::Damaged, message)
}
