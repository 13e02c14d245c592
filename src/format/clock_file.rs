//! The page of a window that its handles keep mapped: what changes too often to be read from a file.

use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;

use super::live_words;
use super::names::CLOCK;
use super::record::{self, StoreId};
use crate::filter::page::PAGE_BYTES;
use crate::filter::window::MAX_TIME;
use crate::os::directory::Directory;
use crate::os::file::{Inode, StoreFile};
use crate::os::mapping::Mapping;
use crate::os::overlay::LastLook;
use crate::{Error, Result};

const MAGIC: &[u8; 8] = b"EVBLTIME";
pub const FILE_BYTES: u64 = PAGE_BYTES;

/// Each has a check of its own. They are far apart, so that counting keys does not slow lookups.
#[derive(Clone, Copy)]
pub enum Word {
    /// Twice the sequence number of the durable list of generations, plus one while that is changed.
    Revision = 256,
    /// The event time, or the count of new keys.
    Time = 512,
    /// 1 from when a writer opens the window until the last one closes it.
    IsOpen = 768,
}

const WORDS: [Word; 3] = [Word::Revision, Word::Time, Word::IsOpen];

/// A word has its value in the low 52 bits, and a check of it in the others.
#[inline(always)]
fn with_check(value: u64) -> u64 {
    value | (value + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) & !MAX_TIME
}

/// A word's value, or `None` if it is damaged.
#[inline(always)]
pub fn checked(word: u64) -> Option<u64> {
    Some(word & MAX_TIME).filter(|&value| with_check(value) == word)
}

/// The file of a window that no writer has, and whose list of generations has this sequence number.
pub fn encode(id: StoreId, sequence: u64) -> Vec<u8> {
    let mut page = record::wrap(MAGIC, &[&id.0]);
    page.resize(FILE_BYTES as usize, 0);
    for (word, value) in WORDS.into_iter().zip([2 * sequence, 0, 0]) {
        page[word as usize..][..8].copy_from_slice(&with_check(value).to_le_bytes());
    }
    page
}

#[track_caller]
pub fn put(directory: &Directory, id: StoreId, sequence: u64) -> Result<()> {
    let fill = |file: &StoreFile| {
        file.allocate(FILE_BYTES)?;
        file.write(0, &encode(id, sequence))
    };
    directory.put(CLOCK, fill).map(drop)
}

/// Writes the file afresh, and in place, since readers may have it mapped. The caller syncs it.
pub fn mend(directory: &Directory, id: StoreId, sequence: u64) -> Result<()> {
    let file = match directory.inode_of(CLOCK)? {
        Some(_) => directory.require_unshared(CLOCK)?,
        None => directory.create(CLOCK)?,
    };
    file.allocate(FILE_BYTES)?;
    file.write(0, &encode(id, sequence))?;
    file.truncate(FILE_BYTES)
}

/// Whether the file is this window's, and as a writer leaves it but for its words.
pub fn is_sound(file: &StoreFile, id: StoreId) -> Result<bool> {
    let (mut page, sound) = (file.read_start(FILE_BYTES + 1)?, encode(id, 0));
    for word in WORDS.map(|word| word as usize..word as usize + 8) {
        page.get_mut(word.clone())
            .into_iter()
            .for_each(|bytes| bytes.copy_from_slice(&sound[word.clone()]));
    }
    Ok(page == sound)
}

/// Whether the file starts as any window's does.
pub fn has_magic(file: &StoreFile) -> Result<bool> {
    Ok(file.read_start(MAGIC.len() as u64)? == MAGIC)
}

pub struct ClockFile {
    mapping: Mapping,
    pub inode: Inode,
    path: PathBuf,
    /// On overlayfs, a writer may get its own copy of the file, which descriptors follow and maps do
    /// not.
    overlay: Option<Watch>,
}

struct Watch {
    file: StoreFile,
    /// The words that the map first had.
    first_words: [u64; 3],
    last_look: LastLook,
}

impl ClockFile {
    pub fn open(directory: &Directory, id: StoreId, writable: bool) -> Result<Self> {
        let file = match writable {
            true => directory.require_unshared(CLOCK)?,
            false => directory.require(CLOCK, false)?,
        };
        if !is_sound(&file, id)? {
            return Err(Error::damaged(file.path(), "it is not this window's clock"));
        }
        let (mapping, path) = file.duplicate()?.map(FILE_BYTES, FILE_BYTES, writable)?;
        let first_words = WORDS.map(|word| live_words::load(mapping.word(word as usize)));
        Ok(Self {
            inode: file.inode()?,
            overlay: (!writable && file.is_on_overlay()?).then(|| Watch {
                file,
                first_words,
                last_look: LastLook::never(),
            }),
            mapping,
            path,
        })
    }

    /// A word as it is, for telling whether it has changed.
    #[inline(always)]
    pub fn word(&self, word: Word) -> Result<u64> {
        match &self.overlay {
            None => Ok(self.mapped(word)),
            Some(watch) => self.word_on_overlay(word, watch),
        }
    }

    #[inline(always)]
    fn mapped(&self, word: Word) -> u64 {
        live_words::load(self.mapping.word(word as usize))
    }

    /// Once the map has shown a write, it is known to be of the file that writers use.
    fn word_on_overlay(&self, word: Word, watch: &Watch) -> Result<u64> {
        let read = |word: Word| {
            let mut bytes = [0; 8];
            watch.file.read(word as u64, &mut bytes)?;
            Ok(u64::from_le_bytes(bytes))
        };
        // A writer changes the revision when it opens the window.
        let is_quiet = || Ok(read(Word::Revision)? == self.mapped(Word::Revision));
        let has_shown_a_write = WORDS.map(|word| self.mapped(word)) != watch.first_words;
        match has_shown_a_write || watch.last_look.look(is_quiet)? {
            true => Ok(self.mapped(word)),
            false => read(word),
        }
    }

    /// A word's value, or `None` if it is damaged.
    #[inline(always)]
    pub fn get(&self, word: Word) -> Result<Option<u64>> {
        self.word(word).map(checked)
    }

    pub fn has_sound_words(&self) -> Result<bool> {
        (WORDS.into_iter()).try_fold(true, |sound, word| Ok(sound && self.get(word)?.is_some()))
    }

    #[inline(always)]
    pub fn set(&self, word: Word, value: u64) {
        (self.mapping.word(word as usize)).store(with_check(value), SeqCst);
    }

    /// Makes the next flush write the words, even if another writer's flush of them has failed.
    #[track_caller]
    pub fn mark_dirty(&self) {
        self.mapping.mark_dirty(0..FILE_BYTES as usize);
    }

    #[track_caller]
    pub fn flush(&self) -> Result<()> {
        let flushed = self.mapping.flush(0..FILE_BYTES as usize);
        flushed.map_err(|cause| Error::io("sync", &self.path, cause))
    }
}
