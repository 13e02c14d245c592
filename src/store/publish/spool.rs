//! Hashes kept on disk until it is known how many distinct ones there are.
//!
//! They are grouped by their top bits. Repeats are then dropped one group at a time, with memory
//! for a small share of the hashes, and the filter is filled from one end to the other.

use zerocopy::IntoBytes;

use crate::Result;
use crate::filter::hash::{Hash, scale};
use crate::filter::repeats::firsts;
use crate::os::file::StoreFile;

const GROUPS: usize = 256;
/// How many hashes a group writes at once. Blocks grow with the file, since a file that is too large
/// for the page cache costs one disk read for each block.
const BLOCK_HASHES: std::ops::RangeInclusive<usize> = 1024..=32_768;
/// Blocks grow only while the file stays this many times larger than all of the groups' buffers.
const FILE_TO_BUFFERS_RATIO: usize = 64;

#[derive(Clone, Default)]
struct Group {
    unwritten: Vec<Hash>,
    blocks: Vec<Block>,
}

#[derive(Clone)]
struct Block {
    offset: u64,
    hashes: usize,
}

impl Block {
    fn append_to(&self, buffer: &mut Vec<Hash>, file: &StoreFile) -> Result<()> {
        let start = buffer.len();
        buffer.resize(start + self.hashes, Hash::default());
        file.read(self.offset, buffer[start..].as_mut_bytes())
    }
}

/// What is known of a set of hashes, whatever order they came in.
#[derive(Default)]
pub struct Distinct {
    pub count: u64,
    /// Their sum as 128-bit numbers, which tells one set from another.
    pub sum: u128,
}

pub struct Spool {
    file: StoreFile,
    written: usize,
    block_hashes: usize,
    groups: Vec<Group>,
}

impl Spool {
    pub fn new(file: StoreFile) -> Self {
        Self {
            file,
            written: 0,
            block_hashes: *BLOCK_HASHES.start(),
            groups: vec![Group::default(); GROUPS],
        }
    }

    /// After an error, the hash was not added and the others are kept.
    #[inline]
    pub fn push(&mut self, hash: Hash) -> Result<()> {
        let index = hash.index(GROUPS);
        if self.groups[index].unwritten.len() == self.block_hashes {
            self.write_block(index)?;
        }
        self.groups[index].unwritten.push(hash);
        Ok(())
    }

    #[cold]
    fn write_block(&mut self, index: usize) -> Result<()> {
        let group = &mut self.groups[index];
        let block = Block {
            offset: (self.written * size_of::<Hash>()) as u64,
            hashes: group.unwritten.len(),
        };
        self.file.write(block.offset, group.unwritten.as_bytes())?;
        self.written += block.hashes;
        group.blocks.push(block);
        group.unwritten.clear();
        if self.written / FILE_TO_BUFFERS_RATIO >= 2 * self.block_hashes * GROUPS {
            self.block_hashes = (2 * self.block_hashes).min(*BLOCK_HASHES.end());
        }
        Ok(())
    }

    fn read_ahead(&self, group: usize) {
        for block in self
            .groups
            .get(group)
            .iter()
            .flat_map(|group| &group.blocks)
        {
            self.file
                .read_ahead(block.offset, block.hashes * size_of::<Hash>());
        }
    }

    /// Describes the distinct hashes. About once in a million hashes, it calls `report`
    /// with the number that were pushed, and stops if that fails.
    pub fn drop_repeats(&mut self, mut report: impl FnMut(u64) -> Result<()>) -> Result<Distinct> {
        let unwritten = self.groups.iter().map(|group| group.unwritten.len());
        let (added, mut read) = ((self.written + unwritten.sum::<usize>()) as u64, 0);
        // Distinct hashes spread evenly, so only a group with many repeats is larger than this. Such
        // a group drops its repeats while it is read, to bound the memory.
        let usual = (self.written / GROUPS + self.block_hashes) * 5 / 4;
        let mut hashes = Vec::with_capacity(usual + 2 * self.block_hashes);
        let (mut sorted, mut distinct) = (Vec::new(), Distinct::default());
        // This goes backwards, so that `drain` starts with the groups that the page cache still has.
        for index in (0..GROUPS).rev() {
            self.read_ahead(index.wrapping_sub(1));
            let group = &mut self.groups[index];
            hashes.clear();
            let (mut limit, mut dropped) = (usual, false);
            for block in &group.blocks {
                block.append_to(&mut hashes, &self.file)?;
                read += block.hashes;
                if read >= 1 << 20 {
                    report(added)?;
                    read = 0;
                }
                if hashes.len() > limit {
                    dropped |= keep_firsts(&mut hashes, &mut sorted);
                    limit = limit.max(2 * hashes.len());
                }
            }
            hashes.extend_from_slice(&group.unwritten);
            if keep_firsts(&mut hashes, &mut sorted) || dropped {
                group.replace(&hashes, &self.file)?;
            }
            distinct.count += hashes.len() as u64;
            for hash in &hashes {
                let whole = u128::from(hash.line) << 64 | u128::from(hash.lanes);
                distinct.sum = distinct.sum.wrapping_add(whole);
            }
        }
        Ok(distinct)
    }

    /// Gives all of the hashes to `take`, a group at a time.
    pub fn drain(self, mut take: impl FnMut(&[Hash]) -> Result<()>) -> Result<()> {
        let mut buffer = Vec::new();
        for (index, group) in self.groups.iter().enumerate() {
            self.read_ahead(index + 1);
            for block in &group.blocks {
                buffer.clear();
                block.append_to(&mut buffer, &self.file)?;
                take(&buffer)?;
            }
            take(&group.unwritten)?;
        }
        Ok(())
    }
}

impl Group {
    /// Overwrites the group's blocks in place. There must be no more `hashes` than the group had.
    fn replace(&mut self, mut hashes: &[Hash], file: &StoreFile) -> Result<()> {
        for block in &mut self.blocks {
            block.hashes = block.hashes.min(hashes.len());
            let own;
            (own, hashes) = hashes.split_at(block.hashes);
            file.write(block.offset, own.as_bytes())?;
        }
        self.blocks.retain(|block| block.hashes > 0);
        hashes.clone_into(&mut self.unwritten);
        Ok(())
    }
}

/// Drops the repeats from one group's hashes, and says whether there were any. `sorted` is a buffer.
///
/// The group is first split by its next bits, into buckets whose hash tables fit in the processor's
/// cache. One table for a large group would miss the cache at every hash.
fn keep_firsts(hashes: &mut Vec<Hash>, sorted: &mut Vec<Hash>) -> bool {
    const BUCKET_HASHES: usize = 8192;
    const MOST_BUCKETS: usize = 1024;
    let count = hashes.len();
    let buckets = count.div_ceil(BUCKET_HASHES).clamp(1, MOST_BUCKETS);
    let bucket = |hash: &Hash| scale(hash.line << GROUPS.ilog2(), buckets) % MOST_BUCKETS;
    let mut next = [0; MOST_BUCKETS];
    hashes.iter().for_each(|hash| next[bucket(hash)] += 1);
    let mut end = 0;
    for next in &mut next {
        (*next, end) = (end, end + *next);
    }
    sorted.resize(count, Hash::default());
    for hash in hashes.drain(..) {
        let next = &mut next[bucket(&hash)];
        sorted[*next] = hash;
        *next += 1;
    }
    let mut start = 0;
    for &end in &next[..buckets] {
        let own = &sorted[std::mem::replace(&mut start, end)..end];
        let firsts = firsts(own);
        match firsts.contains(&false) {
            true => hashes.extend(
                own.iter()
                    .zip(firsts)
                    .filter_map(|(hash, is)| is.then_some(hash)),
            ),
            false => hashes.extend_from_slice(own),
        }
    }
    hashes.len() < count
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::os::directory::Directory;

    #[test]
    fn a_group_of_many_buckets_keeps_each_hash_once() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut hashes: Vec<_> = (0..100_000)
            .map(|_| Hash::of(&random.u16(..).to_le_bytes(), 0))
            .collect();
        let pair = |hash: &Hash| (hash.line, hash.lanes);
        let expected: BTreeSet<_> = hashes.iter().map(pair).collect();
        assert!(keep_firsts(&mut hashes, &mut Vec::new()));
        assert!(!keep_firsts(&mut hashes, &mut Vec::new()));
        assert_eq!(hashes.len(), expected.len());
        assert_eq!(BTreeSet::from_iter(hashes.iter().map(pair)), expected);
    }

    /// Blocks start tiny here, so that they grow several times.
    #[test]
    fn each_distinct_hash_comes_back_once() {
        for (kinds, hot_share) in [(1, 0), (1000, 0), (300_000, 0), (300_000, 2), (u32::MAX, 0)] {
            let scratch = tempfile::tempdir().unwrap();
            let directory = Directory::open(scratch.path()).unwrap();
            let mut spool = Spool::new(directory.scratch_file().unwrap());
            spool.block_hashes = 1;
            let mut random = fastrand::Rng::with_seed(1);
            let mut expected = BTreeSet::new();
            for _ in 0..200_000 {
                let is_hot = random.u32(..4) < hot_share;
                let key = if is_hot { 0 } else { random.u32(..kinds) };
                let hash = Hash::of(&key.to_le_bytes(), 0);
                spool.push(hash).unwrap();
                expected.insert((hash.line, hash.lanes));
            }
            assert_eq!(spool.block_hashes, 8);
            assert_eq!(
                spool.drop_repeats(|_| Ok(())).unwrap().count,
                expected.len() as u64
            );
            let mut drained = Vec::new();
            let collect = |hashes: &[Hash]| {
                drained.extend(hashes.iter().map(|hash| (hash.line, hash.lanes)));
                Ok(())
            };
            spool.drain(collect).unwrap();
            drained.sort_unstable();
            assert!(drained.into_iter().eq(expected), "{kinds} kinds");
        }
    }
}
