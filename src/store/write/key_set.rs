//! A set of keys that are not in the store yet, kept in scratch files.
//!
//! One file lists the keys' hashes in the order that they came. The other is a hash table that
//! finds repeats. Both are files so that the kernel can take the memory back.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use zerocopy::IntoBytes;

use crate::filter::hash::{Hash, Hashing};
use crate::filter::kernel::{Kernel, Line, Simd, prefetch, with_simd};
use crate::filter::keys::{Hashed, Source};
use crate::os::directory::Directory;
use crate::os::file::StoreFile;
use crate::os::mapping::Mapping;
use crate::store::read::sweep::SWEEP_KEYS;
use crate::{Error, Keys, Result};

const HASH_BYTES: u64 = size_of::<Hash>() as u64;

/// The distinct keys of a run, held back until the run is known to succeed.
///
/// A key takes 16 bytes of disk, and 9 to 18 of a mapped table. Two keys are taken for one with a
/// chance of under 1e-17, far below any error rate that a store can have.
pub struct KeySet {
    directory: Directory,
    hashing: Hashing,
    kernel: Kernel,
    list: HashList,
    table: Table,
    buffer: Vec<Hash>,
    distinct: u64,
    /// Whether the list has each key as often as it came, for a store in which its last place matters.
    pub(crate) lists_repeats: bool,
}

impl KeySet {
    /// An empty set for stores with this hashing. Its files are in `directory`, and have no names.
    pub fn new(directory: impl AsRef<Path>, hashing: Hashing) -> Result<Self> {
        Self::within(Directory::open(directory.as_ref())?, hashing)
    }

    pub(crate) fn within(directory: Directory, hashing: Hashing) -> Result<Self> {
        Ok(Self {
            list: HashList::new(directory.scratch_file()?, 0, 0),
            table: Table::new(&directory, Table::FIRST_SLOTS)?,
            kernel: Kernel::select()?,
            buffer: Vec::new(),
            distinct: 0,
            lists_repeats: false,
            directory,
            hashing,
        })
    }

    /// The number of keys.
    pub fn len(&self) -> u64 {
        self.distinct
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds each key that is marked, and unmarks those that the set had already. After an error,
    /// the set must not be used.
    ///
    /// # Panics
    /// If `marks` is not as long as `keys`.
    pub fn keep_firsts(&mut self, keys: &(impl Keys + ?Sized), marks: &mut [bool]) -> Result<()> {
        assert_eq!(keys.len(), marks.len(), "each key needs a mark");
        let (hashing, kernel) = (self.hashing, self.kernel);
        for (marks, first) in marks.chunks_mut(SWEEP_KEYS).zip((0..).step_by(SWEEP_KEYS)) {
            self.make_room(marks.len() as u64)?;
            self.buffer.resize(marks.len(), Hash::default());
            Hashed::new(keys, hashing, kernel).fill(first, &mut self.buffer);
            let marked = keep_marked(&mut self.buffer, marks.iter().copied());
            let mut is_new = vec![false; marked.len()];
            self.table.insert_each(kernel, marked, &mut is_new);
            self.distinct += is_new.iter().filter(|&&is_new| is_new).count() as u64;
            let is_listed = is_new.iter().map(|&is_new| is_new | self.lists_repeats);
            self.list.extend(keep_marked(marked, is_listed))?;
            for (mark, is_new) in marks.iter_mut().filter(|mark| **mark).zip(is_new) {
                *mark = is_new;
            }
        }
        Ok(())
    }

    fn make_room(&mut self, more: u64) -> Result<()> {
        if self.table.holds(self.len() + more) {
            return Ok(());
        }
        // The list has all that the old table has, so the two tables are never in memory together.
        self.table = Table::new(&self.directory, 2 * self.table.slots())?;
        let mut is_new = vec![false; SWEEP_KEYS];
        self.list.each_chunk(|hashes| {
            self.table.insert_each(self.kernel, hashes, &mut is_new);
            Ok(())
        })
    }

    /// The hashes, for the store with this hashing.
    pub(crate) fn into_list(self, hashing: Hashing) -> Result<HashList> {
        match hashing == self.hashing {
            true => Ok(self.list),
            false => Err(Error::invalid("the keys were hashed for another store")),
        }
    }
}

/// Moves the marked hashes to the front, and returns them.
fn keep_marked(hashes: &mut [Hash], marks: impl Iterator<Item = bool>) -> &mut [Hash] {
    let mut kept = 0;
    for (at, mark) in marks.enumerate() {
        hashes[kept] = hashes[at];
        kept += usize::from(mark);
    }
    &mut hashes[..kept]
}

/// Hashes that lie one after another in a file.
pub struct HashList {
    pub file: StoreFile,
    offset: u64,
    pub len: u64,
}

impl HashList {
    pub fn new(file: StoreFile, offset: u64, len: u64) -> Self {
        Self { file, offset, len }
    }

    fn extend(&mut self, hashes: &[Hash]) -> Result<()> {
        let end = self.offset + self.len * HASH_BYTES;
        self.file.write(end, hashes.as_bytes())?;
        self.len += hashes.len() as u64;
        Ok(())
    }

    /// Visits the hashes in order, up to [`SWEEP_KEYS`] at a time.
    pub fn each_chunk(&self, visit: impl FnMut(&[Hash]) -> Result<()>) -> Result<()> {
        self.each_chunk_of(|_| SWEEP_KEYS, visit)
    }

    /// The same, where `size` gives the most for each chunk. It is told the size of the buffer so far.
    pub fn each_chunk_of(
        &self,
        mut size: impl FnMut(u64) -> usize,
        mut visit: impl FnMut(&[Hash]) -> Result<()>,
    ) -> Result<()> {
        let (mut chunk, mut first) = (Vec::new(), 0);
        while first < self.len {
            let most = size(chunk.capacity() as u64 * HASH_BYTES);
            let length = most.min((self.len - first) as usize);
            chunk.reserve_exact(length.saturating_sub(chunk.len()));
            chunk.resize(length, Hash::default());
            (self.file).read(self.offset + first * HASH_BYTES, chunk.as_mut_bytes())?;
            visit(&chunk)?;
            first += length as u64;
        }
        Ok(())
    }
}

/// A hash table whose buckets are cache lines of eight slots, filled from the front. One half of a
/// hash picks the bucket, and a slot holds the other half, or zero if it is free. What does not fit
/// goes on to the next bucket.
struct Table(Mapping);

impl Table {
    /// Enough that one doubling always makes room for another chunk of keys.
    const FIRST_SLOTS: u64 = 2 * SWEEP_KEYS as u64;

    fn new(directory: &Directory, slots: u64) -> Result<Self> {
        let (file, bytes) = (directory.scratch_file()?, 8 * slots);
        file.allocate(bytes)?;
        Ok(Self(file.map(bytes, 0, true)?.0))
    }

    fn slots(&self) -> u64 {
        self.0.words().len() as u64
    }

    fn holds(&self, keys: u64) -> bool {
        keys <= self.slots() / 8 * 7
    }

    fn insert_each(&self, kernel: Kernel, hashes: &[Hash], is_new: &mut [bool]) {
        const LOOKAHEAD: usize = 96;
        let buckets = self.0.lines();
        with_simd!(kernel, |simd| {
            for (at, (&hash, is_new)) in hashes.iter().zip(&mut *is_new).enumerate() {
                if let Some(later) = hashes.get(at + LOOKAHEAD) {
                    let bucket = buckets.as_ptr().wrapping_add(later.index(buckets.len()));
                    prefetch(bucket);
                    prefetch(bucket.wrapping_add(1));
                }
                *is_new = insert(simd, buckets, hash);
            }
        });
    }
}

/// Returns whether the hash was new. It tests a whole bucket at once, because a branch for each slot
/// is mispredicted about once a key.
#[inline(always)]
fn insert(simd: impl Simd, buckets: &[Line], hash: Hash) -> bool {
    let (mut index, fingerprint) = (hash.index(buckets.len()), hash.lanes.max(1));
    loop {
        let bucket = &buckets[index];
        let slots = simd.lanes(simd.load(bucket));
        let is_new = places_of(fingerprint, slots) == 0;
        let first_free = places_of(0, slots).trailing_zeros() as usize;
        if let Some(free) = bucket.0.get(first_free) {
            free.store(if is_new { fingerprint } else { 0 }, Relaxed);
            return is_new;
        }
        if !is_new {
            return false;
        }
        index = (index + 1) & (buckets.len() - 1);
    }
}

/// A bit for each slot that has this value. It compiles to one vector comparison.
#[inline(always)]
fn places_of(value: u64, slots: [u64; 8]) -> u8 {
    (0..8).fold(0, |places, at| places | u8::from(slots[at] == value) << at)
}
