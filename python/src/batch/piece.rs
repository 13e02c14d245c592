//! The keys that go to the library in one call.

use std::borrow::Cow;

use everbloom::{Keys, Prehashed};

/// As many keys as the library takes through a store at a time.
pub const PIECE_KEYS: usize = 16_384;

pub enum Piece<'a> {
    /// Keys that were hashed as they were read, since their bytes would not have lasted.
    Hashes(Cow<'a, [Prehashed]>),
    /// Keys that stay where their owner has them.
    Slices(Vec<&'a [u8]>),
}

impl Piece<'_> {
    pub fn hash(&self, index: usize, seed: u64) -> Prehashed {
        match self {
            Self::Hashes(hashes) => hashes[index],
            Self::Slices(keys) => Prehashed::new(keys[index], seed),
        }
    }
}

impl Keys for Piece<'_> {
    #[inline(always)]
    fn len(&self) -> usize {
        match self {
            Self::Hashes(hashes) => hashes.len(),
            Self::Slices(keys) => keys.len(),
        }
    }

    #[inline(always)]
    fn key(&self, index: usize) -> &[u8] {
        match self {
            Self::Hashes(_) => unreachable!("the keys were hashed for this store"),
            Self::Slices(keys) => keys[index],
        }
    }

    #[inline(always)]
    fn prehashed(&self, index: usize) -> Option<&Prehashed> {
        match self {
            Self::Hashes(hashes) => Some(&hashes[index]),
            Self::Slices(_) => None,
        }
    }
}
