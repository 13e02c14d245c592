//! Hashes kept on disk until it is known how many distinct ones there are.
//!
//! They are grouped by their top bits. Repeats are then dropped one group at a time, in less
//! memory than the filter will take, and the filter is filled from one end to the other.

use zerocopy::IntoBytes;

use crate::Result;
use crate::disk::file::StoreFile;
use crate::filter::hash::Hash;
use crate::filter::repeats::Hashes;

const GROUPS: usize = 256;
const BLOCK_HASHES: usize = 1024;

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
    fn read(&self, file: &StoreFile, buffer: &mut Vec<Hash>) -> Result<()> {
        buffer.resize(self.hashes, Hash::default());
        file.read(self.offset, buffer.as_mut_bytes())
    }
}

pub struct Spool {
    file: StoreFile,
    length: u64,
    groups: Vec<Group>,
}

impl Spool {
    pub fn new(file: StoreFile) -> Self {
        Self {
            file,
            length: 0,
            groups: vec![Group::default(); GROUPS],
        }
    }

    /// After an error, the hash was not added and the others are kept.
    #[inline]
    pub fn push(&mut self, hash: Hash) -> Result<()> {
        let group = &mut self.groups[hash.index(GROUPS)];
        if group.unwritten.len() == BLOCK_HASHES {
            self.file.write(self.length, group.unwritten.as_bytes())?;
            group.blocks.push(Block {
                offset: self.length,
                hashes: BLOCK_HASHES,
            });
            self.length += group.unwritten.as_bytes().len() as u64;
            group.unwritten.clear();
        }
        group.unwritten.push(hash);
        Ok(())
    }

    /// Returns how many hashes are left.
    pub fn drop_repeats(&mut self) -> Result<u64> {
        let (mut seen, mut buffer, mut distinct) = (Hashes::default(), Vec::new(), 0);
        for group in &mut self.groups {
            seen.clear();
            for block in &mut group.blocks {
                block.read(&self.file, &mut buffer)?;
                buffer.retain(|&hash| seen.insert(hash));
                if buffer.len() < block.hashes {
                    self.file.write(block.offset, buffer.as_bytes())?;
                    block.hashes = buffer.len();
                }
            }
            group.unwritten.retain(|&hash| seen.insert(hash));
            distinct += seen.len() as u64;
        }
        Ok(distinct)
    }

    pub fn drain(self, mut take: impl FnMut(&[Hash]) -> Result<()>) -> Result<()> {
        let mut buffer = Vec::new();
        for group in &self.groups {
            for block in &group.blocks {
                block.read(&self.file, &mut buffer)?;
                take(&buffer)?;
            }
            take(&group.unwritten)?;
        }
        Ok(())
    }
}
