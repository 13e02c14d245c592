//! The bookmark file: two slots, written in turn, so that a torn write spares the other.

use std::ops::Range;

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::names::BOOKMARK;
use super::record::{self, Fault, StoreId, take};
use crate::os::directory::Directory;
use crate::os::file::{Inode, StoreFile};
use crate::{Error, Result};

/// The most bytes that a bookmark can have.
pub const MAX_BOOKMARK_BYTES: usize = 4096;

const MAGIC: &[u8; 8] = b"EVBLMARK";
const SLOT_BYTES: usize = 8192;
pub const FILE_BYTES: u64 = 2 * SLOT_BYTES as u64;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct SlotRecord {
    id: [u8; 16],
    sequence: U64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Bookmark {
    pub id: StoreId,
    /// Zero until the first bookmark is given.
    pub sequence: u64,
    pub bytes: Vec<u8>,
}

impl Bookmark {
    pub fn first(id: StoreId, bytes: &[u8]) -> Self {
        Self {
            id,
            sequence: u64::from(!bytes.is_empty()),
            bytes: bytes.to_vec(),
        }
    }

    /// The bookmark that follows this one.
    pub fn next(&self, bytes: &[u8]) -> Self {
        Self {
            id: self.id,
            sequence: self.sequence + 1,
            bytes: bytes.to_vec(),
        }
    }

    pub fn check_length(bytes: &[u8]) -> Result<()> {
        match bytes.len() {
            0..=MAX_BOOKMARK_BYTES => Ok(()),
            length => Err(Error::invalid(format!(
                "a bookmark can have at most {MAX_BOOKMARK_BYTES} bytes, not {length}"
            ))),
        }
    }

    fn encode(&self) -> Vec<u8> {
        let record = SlotRecord {
            id: self.id.0,
            sequence: self.sequence.into(),
        };
        let mut slot = record::wrap(MAGIC, &[record.as_bytes(), &self.bytes]);
        slot.resize(SLOT_BYTES, 0);
        slot
    }

    fn decode(slot: &[u8]) -> Result<Self, Fault> {
        let (mut body, _) = record::unwrap(MAGIC, slot)?;
        let record: &SlotRecord = take(&mut body)?;
        if body.len() > MAX_BOOKMARK_BYTES || record.sequence.get() > i64::MAX as u64 {
            return Err(Fault::damaged("it is out of range"));
        }
        Ok(Self {
            id: StoreId(record.id),
            sequence: record.sequence.get(),
            bytes: body.to_vec(),
        })
    }

    /// Makes a new file with this in both slots.
    #[track_caller]
    pub fn put(&self, directory: &Directory) -> Result<()> {
        self.put_as(directory, BOOKMARK)
    }

    /// The same, for another file that keeps its bytes in this way.
    #[track_caller]
    pub fn put_as(&self, directory: &Directory, name: &str) -> Result<()> {
        self.put_with_length(directory, name, FILE_BYTES).map(drop)
    }

    /// Takes the place of a damaged file. Until its name is durable it is a byte too long, so that
    /// after a failed sync no writer trusts it, and the next repair writes the name again.
    pub fn replace_damaged(&self, directory: &Directory, name: &str) -> Result<()> {
        let file = self.put_with_length(directory, name, FILE_BYTES + 1)?;
        directory.sync()?;
        file.truncate(FILE_BYTES)
    }

    #[track_caller]
    fn put_with_length(&self, directory: &Directory, name: &str, length: u64) -> Result<StoreFile> {
        let fill = |file: &StoreFile| {
            // Only while the file is empty can btrfs be told to overwrite it in place.
            file.allocate(length)?;
            file.write(0, &self.encode().repeat(2))
        };
        directory.put(name, fill)
    }
}

/// One reading of the file.
pub struct Slots {
    bytes: Vec<u8>,
    length: u64,
    pub decoded: [Option<Bookmark>; 2],
}

impl Slots {
    pub fn read(file: &StoreFile) -> Result<Self> {
        let mut earlier = None;
        loop {
            let bytes = file.read_start(FILE_BYTES + 1)?;
            let mut slots = bytes
                .chunks(SLOT_BYTES)
                .map(|slot| Bookmark::decode(slot).ok());
            let decoded = [slots.next().flatten(), slots.next().flatten()];
            // A live writer can tear a slot while we read it, and then the next reading differs.
            if decoded.iter().all(Option::is_some) || earlier.as_ref() == Some(&bytes) {
                return Ok(Self {
                    bytes,
                    length: file.length()?,
                    decoded,
                });
            }
            earlier = Some(bytes);
        }
    }

    /// The store's latest bookmark, and which slot has it.
    pub fn newest(&self, id: StoreId) -> Option<(usize, &Bookmark)> {
        let slots = self.decoded.iter().enumerate();
        slots
            .filter_map(|(slot, bookmark)| Some((slot, bookmark.as_ref()?)))
            .filter(|(_, bookmark)| bookmark.id == id)
            .max_by_key(|(_, bookmark)| bookmark.sequence)
    }

    /// As [`newest`](Self::newest), or why the file cannot be trusted to have it.
    pub fn current(
        &self,
        id: StoreId,
        listed_sequence: u64,
    ) -> Result<(usize, &Bookmark), &'static str> {
        match self.newest(id) {
            _ if self.bytes.len() as u64 != FILE_BYTES => Err("it has the wrong length"),
            None => Err("it has no sound slot of this store"),
            Some((_, bookmark)) if bookmark.sequence < listed_sequence => {
                Err("its latest slot is gone")
            }
            Some(newest) => Ok(newest),
        }
    }

    /// Each damaged range of the file, and its problem. Only a writer that has not closed may leave a
    /// slot torn.
    pub fn faults(
        &self,
        id: StoreId,
        listed_sequence: u64,
        is_closed: bool,
    ) -> Vec<(Range<u64>, &'static str)> {
        match self.current(id, listed_sequence) {
            Err(problem) => vec![(0..FILE_BYTES.max(self.length), problem)],
            Ok(_) if is_closed => self
                .unsound(id)
                .map(|bytes| (bytes, "a slot is corrupt"))
                .collect(),
            Ok(_) => Vec::new(),
        }
    }

    /// The bytes of the slots that are not exactly as a writer of this store leaves them.
    fn unsound(&self, id: StoreId) -> impl Iterator<Item = Range<u64>> {
        let slots = self.bytes.chunks(SLOT_BYTES).zip(&self.decoded).zip(0..);
        slots
            .filter(move |((bytes, decoded), _)| {
                !decoded
                    .as_ref()
                    .is_some_and(|bookmark| bookmark.id == id && bookmark.encode() == *bytes)
            })
            .map(|(_, slot)| slot * SLOT_BYTES as u64..(slot + 1) * SLOT_BYTES as u64)
    }
}

pub struct BookmarkFile {
    file: StoreFile,
    slot: usize,
    pub current: Bookmark,
}

impl BookmarkFile {
    pub fn open(
        directory: &Directory,
        id: StoreId,
        listed_sequence: u64,
        writable: bool,
    ) -> Result<Self> {
        Self::open_as(directory, BOOKMARK, id, listed_sequence, writable)
    }

    /// The same, for another file that keeps its bytes in this way.
    pub fn open_as(
        directory: &Directory,
        name: &str,
        id: StoreId,
        listed_sequence: u64,
        writable: bool,
    ) -> Result<Self> {
        let file = match writable {
            true => directory.require_unshared(name)?,
            false => directory.require(name, false)?,
        };
        let slots = Slots::read(&file)?;
        let (slot, current) = (slots.current(id, listed_sequence))
            .map_err(|problem| Error::damaged(file.path(), problem))?;
        if writable {
            file.allocate(FILE_BYTES)?;
        }
        let current = current.clone();
        Ok(Self {
            file,
            slot,
            current,
        })
    }

    pub fn inode(&self) -> Result<Inode> {
        self.file.inode()
    }

    /// Durably replaces the bookmark.
    pub fn advance(&mut self, next: Bookmark) -> Result<()> {
        self.file.write(offset_of(1 - self.slot), &next.encode())?;
        self.file.sync()?;
        (self.slot, self.current) = (1 - self.slot, next);
        Ok(())
    }

    /// Writes the bookmark to both slots, since either may be torn or only in the cache. Its own
    /// slot goes first: until that is durable, the other may be the only one on the disk.
    pub fn recover(&self) -> Result<()> {
        self.file
            .rewrite(offset_of(self.slot), &self.current.encode())?;
        self.file.sync()?;
        self.fill_other_slot()
    }

    /// Durably copies the bookmark, so that damage to one slot cannot bring back an older one.
    pub fn fill_other_slot(&self) -> Result<()> {
        self.file
            .write(offset_of(1 - self.slot), &self.current.encode())?;
        self.file.sync()
    }
}

fn offset_of(slot: usize) -> u64 {
    (slot * SLOT_BYTES) as u64
}
