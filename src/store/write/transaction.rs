//! Recording a [`KeySet`] all at once: directly, or in two phases that survive a crash.
//!
//! In two phases, the keys are first *prepared*: they go into a file in the store, and none is
//! recorded. The caller then makes its own work durable, and commits. A commit durably marks the
//! file as *decided* before it records a key, so whoever finds the file after a crash can either
//! finish the transaction or, if it is undecided, abort it without a trace.

use std::time::SystemTime;

use zerocopy::IntoBytes;

use super::addition::Adder;
use super::bulk;
use super::key_set::{HashList, KeySet};
use super::store_writer::StoreWriter;
use super::tail::Mode;
use crate::filter::hash::Hash;
use crate::format::bookmark::Bookmark;
use crate::format::manifest::{Manifest, Receipt};
use crate::format::names::TRANSACTION;
use crate::format::record::crc;
use crate::format::transaction::{
    DECISION_OFFSET, HASHES_OFFSET, MAX_NOTE_BYTES, TransactionRecord,
};
use crate::os::directory::Directory;
use crate::os::file::StoreFile;
use crate::os::memory::spare_memory;
use crate::store::read::footprint::LEAST_KEYS;
use crate::store::read::lookup::Handle;
use crate::store::read::sweep::SWEEP_KEYS;
use crate::{Error, ErrorKind, Result};

/// The exclusive writer of a store or of a window, as transactions see it.
pub trait Recorder: Sync {
    fn directory(&self) -> &Directory;
    /// Its size cap and optional fields are current. It fails if the writer is poisoned.
    fn manifest(&self) -> Result<Manifest>;
    fn amend_manifest(&self, subject: &str, change: &dyn Fn(&mut Manifest)) -> Result<()>;
    /// Makes sure that this many more keys will fit.
    fn reserve(&self, keys: u64) -> Result<()>;
    /// Adds the keys. Those that are `known_absent` need not be looked for.
    fn record(&self, hashes: &[Hash], known_absent: bool) -> Result<()>;
    fn sync_with(&self, bookmark: Option<&[u8]>) -> Result<()>;
    fn bookmark(&self) -> Result<Bookmark>;

    /// How many keys to [`record`](Self::record) next, in a buffer that has `held` bytes already.
    fn keys_to_record(&self, _known_absent: bool, _held: u64) -> usize {
        SWEEP_KEYS
    }

    /// Whether keys that were added at that time could have expired by now.
    fn would_have_forgotten(&self, _added: SystemTime) -> bool {
        false
    }
}

impl Recorder for StoreWriter {
    fn directory(&self) -> &Directory {
        self.direct.directory()
    }

    fn manifest(&self) -> Result<Manifest> {
        self.direct.manifest()
    }

    fn amend_manifest(&self, subject: &str, change: &dyn Fn(&mut Manifest)) -> Result<()> {
        self.amend_manifest(subject, change)
    }

    fn reserve(&self, keys: u64) -> Result<()> {
        self.reserve(keys)
    }

    fn record(&self, hashes: &[Hash], known_absent: bool) -> Result<()> {
        let mut new = (!known_absent).then(|| vec![false; hashes.len()]);
        Ok(self.add_batch(&hashes, new.as_deref_mut())?)
    }

    fn keys_to_record(&self, known_absent: bool, held: u64) -> usize {
        let mode = if known_absent {
            Mode::Append
        } else {
            Mode::Insert
        };
        let footprint = bulk::footprint(self.chain(), mode);
        // A kill in the middle of a large walk leaves the tail unevenly filled, and recovery then counts
        // more keys than there are. A store that cannot grow freely might never finish the transaction.
        let grows_freely = self.direct.manifest().is_ok_and(|manifest| {
            manifest.max_size.is_none() && !manifest.identity.parameters.no_growth
        });
        let spare = (footprint.is_on_disk && grows_freely).then(|| spare_memory() + held);
        (spare.filter(|&spare| footprint.exceeds(spare)))
            .and_then(|spare| footprint.batch_keys(spare, size_of::<(Hash, bool)>() as u64))
            .unwrap_or(LEAST_KEYS)
    }

    fn sync_with(&self, bookmark: Option<&[u8]>) -> Result<()> {
        self.sync_with(bookmark)
    }

    fn bookmark(&self) -> Result<Bookmark> {
        self.bookmark()
    }
}

/// Records the keys directly.
pub fn commit(writer: &dyn Recorder, keys: KeySet, bookmark: Option<&[u8]>) -> Result<()> {
    Bookmark::check_length(bookmark.unwrap_or_default())?;
    let hashes = reserve_for(writer, keys)?;
    record(writer, &hashes, false, bookmark)
}

/// A transaction that is noted in the store. Dropping it leaves it for the next writer to find.
pub struct Prepared<'a> {
    writer: &'a dyn Recorder,
    record: TransactionRecord,
    hashes: HashList,
    is_decided: bool,
}

impl<'a> Prepared<'a> {
    pub(crate) fn create(
        writer: &'a dyn Recorder,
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
        let hashes = reserve_for(writer, keys)?;
        let mut record = TransactionRecord {
            id: writer.manifest()?.identity.id,
            receipt,
            keys: hashes.len,
            hashes_crc: 0,
            bookmark_sequence: writer.bookmark()?.sequence,
            bookmark: bookmark.map(<[u8]>::to_vec),
            note: note.to_vec(),
        };
        let directory = writer.directory();
        let file = directory.put(TRANSACTION, |file| fill(file, &mut record, &hashes))?;
        (directory.sync()).inspect_err(|_| drop(directory.remove(TRANSACTION)))?;
        Ok(Self::new(writer, file, record, false))
    }

    pub(crate) fn find(writer: &'a dyn Recorder) -> Result<Option<Self>> {
        let id = writer.manifest()?.identity.id;
        let Some(file) = writer.directory().find(TRANSACTION, true)? else {
            return Ok(None);
        };
        let head = file.read_start(HASHES_OFFSET)?;
        let record = match TransactionRecord::decode(&head) {
            Ok(record) => record,
            Err(fault) => return Err(damaged(&file, &fault.problem(file.path())?)),
        };
        // Restoring another store's files into this directory leaves the old transaction behind.
        if record.id != id {
            return Ok(None);
        }
        if Some(file.length()?) != file_bytes(record.keys) {
            return Err(damaged(&file, "it has the wrong length"));
        }
        let is_decided = head[DECISION_OFFSET as usize..][..8] != [0; 8];
        let written = file.metadata()?.modified();
        let mut prepared = Self::new(writer, file, record, is_decided);
        let mut sum = 0;
        prepared.hashes.each_chunk(|hashes| {
            sum = crc(sum, &[hashes.as_bytes()]);
            Ok(())
        })?;
        // Recording them now would hold back their lines for a second window.
        if written.is_ok_and(|written| writer.would_have_forgotten(written)) {
            prepared.hashes.len = 0;
        }
        match sum == prepared.record.hashes_crc {
            true => Ok(Some(prepared)),
            false => Err(damaged(&prepared.hashes.file, "its checksum is wrong")),
        }
    }

    fn new(
        writer: &'a dyn Recorder,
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
        writer.amend_manifest("list of receipts", &change)?;
        // If a power loss brings the file back, committing it again changes nothing.
        writer.directory().remove(TRANSACTION)
    }

    /// Forgets a transaction that is not decided.
    pub fn abort(self) -> Result<()> {
        if self.is_decided {
            return Err(Error::invalid("a decided transaction cannot be aborted"));
        }
        self.writer.directory().remove(TRANSACTION)
    }
}

fn reserve_for(writer: &dyn Recorder, keys: KeySet) -> Result<HashList> {
    let distinct = keys.len();
    let hashes = keys.into_list(writer.manifest()?.identity.parameters.hashing())?;
    writer.reserve(distinct).map(|()| hashes)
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
    writer: &dyn Recorder,
    hashes: &HashList,
    resumes: bool,
    bookmark: Option<&[u8]>,
) -> Result<()> {
    let size = |held| writer.keys_to_record(!resumes, held);
    hashes.each_chunk_of(size, |hashes| writer.record(hashes, !resumes))?;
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
