//! Batches of keys.

use super::hash::{Hash, Hashing};
use super::kernel::{Kernel, prefetch, with_simd};

/// How many keys ahead the hashing loop prefetches. A batch's keys may be anywhere in memory.
const KEYS_AHEAD: usize = 128;

/// A batch of keys. Implement it to pass keys from your own layout without copying them.
///
/// Its methods may be called more than once, and must give the same result each time.
pub trait Keys {
    /// The number of keys.
    fn len(&self) -> usize;

    /// The key at `index`, which is below [`len`](Self::len).
    fn key(&self, index: usize) -> &[u8];

    /// Whether there are no keys.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The key at `index`, if it has been hashed already. That lets another thread do the hashing,
    /// or one hashing serve a preview and the insert after it.
    #[inline]
    fn prehashed(&self, _index: usize) -> Option<&Prehashed> {
        None
    }
}

/// A key's hash, for [`Keys::prehashed`]. It records how it was made. A store that has another seed,
/// or differs in whether it ignores case, does not use it, and hashes the key.
#[derive(Clone, Copy, Debug)]
// Padding would make an array of these a quarter larger, which shows in a batch's time.
#[repr(Rust, packed)]
pub struct Prehashed {
    hash: Hash,
    seed: u64,
    ignore_case: bool,
}

impl Prehashed {
    /// Hashes `key` for stores with this [`hashing`](crate::Reader::hashing).
    #[inline]
    pub fn with(key: &[u8], hashing: Hashing) -> Self {
        Self {
            hash: hashing.hash(key),
            seed: hashing.seed,
            ignore_case: hashing.ignore_case,
        }
    }

    /// Hashes `key` for stores that have this [`seed`](crate::Reader::seed), and do not ignore case.
    #[inline]
    pub fn new(key: &[u8], seed: u64) -> Self {
        let ignore_case = false;
        Self::with(key, Hashing { seed, ignore_case })
    }

    #[inline(always)]
    fn hashing(&self) -> Hashing {
        Hashing {
            seed: self.seed,
            ignore_case: self.ignore_case,
        }
    }
}

macro_rules! keys_by_indexing {
    ($collection:ty $(, const $length:ident)?) => {
        impl<K: AsRef<[u8]> $(, const $length: usize)?> Keys for $collection {
            #[inline]
            fn len(&self) -> usize {
                <[K]>::len(self)
            }

            #[inline]
            fn key(&self, index: usize) -> &[u8] {
                self[index].as_ref()
            }
        }
    };
}

keys_by_indexing!([K]);
keys_by_indexing!(Vec<K>);
keys_by_indexing!([K; N], const N);

/// A batch, seen as hashes. Batch code takes a `dyn Source`, so it is compiled once and not for each
/// type of key.
pub trait Source {
    fn len(&self) -> usize;
    /// Hashes the keys from `first` on.
    fn fill(&self, first: usize, hashes: &mut [Hash]);
}

/// A [`Source`] that hashes the caller's keys on demand.
pub struct Hashed<'a, K: ?Sized> {
    keys: &'a K,
    hashing: Hashing,
    kernel: Kernel,
}

impl<'a, K: ?Sized> Hashed<'a, K> {
    pub fn new(keys: &'a K, hashing: Hashing, kernel: Kernel) -> Self {
        Self {
            keys,
            hashing,
            kernel,
        }
    }
}

impl<K: Keys + ?Sized> Hashed<'_, K> {
    #[inline(always)]
    pub fn hash(&self, index: usize) -> Hash {
        hash_at(self.keys, index, self.hashing, None)
    }
}

impl<K: Keys + ?Sized> Source for Hashed<'_, K> {
    fn len(&self) -> usize {
        self.keys.len()
    }

    fn fill(&self, first: usize, hashes: &mut [Hash]) {
        let Hashing { seed, ignore_case } = self.hashing;
        if ignore_case {
            return hash_each(self.keys, self.hashing, first, hashes);
        }
        // The hash uses no SIMD kernel, but is faster when compiled with a kernel's instructions.
        with_simd!(self.kernel, |_simd| {
            // As a constant, it leaves no test in the loop.
            let ignore_case = false;
            hash_each(self.keys, Hashing { seed, ignore_case }, first, hashes)
        });
    }
}

#[inline(always)]
fn hash_each(keys: &(impl Keys + ?Sized), hashing: Hashing, first: usize, hashes: &mut [Hash]) {
    let count = keys.len();
    assert!(first <= count && hashes.len() <= count - first);
    // The last keys have no later key to prefetch. They get their own loop, since testing for that
    // would cost a fifth of a short key's time.
    let prefetching = (count - first).saturating_sub(KEYS_AHEAD).min(hashes.len());
    let (early, late) = hashes.split_at_mut(prefetching);
    for (index, hash) in (first..count).zip(early) {
        *hash = hash_at(keys, index, hashing, Some(index + KEYS_AHEAD));
    }
    for (index, hash) in (first + prefetching..count).zip(late) {
        *hash = hash_at(keys, index, hashing, None);
    }
}

#[inline(always)]
fn hash_at(
    keys: &(impl Keys + ?Sized),
    index: usize,
    hashing: Hashing,
    later: Option<usize>,
) -> Hash {
    match keys.prehashed(index) {
        Some(prehashed) if prehashed.hashing() == hashing => prehashed.hash,
        _ => {
            if let Some(later) = later {
                // Most keys of over 32 bytes straddle two cache lines.
                let bytes = keys.key(later).as_ptr_range();
                prefetch(bytes.start);
                prefetch(bytes.end.wrapping_sub(1));
            }
            hashing.hash(keys.key(index))
        }
    }
}

impl Source for &[Hash] {
    fn len(&self) -> usize {
        <[Hash]>::len(self)
    }

    fn fill(&self, first: usize, hashes: &mut [Hash]) {
        hashes.copy_from_slice(&self[first..][..hashes.len()]);
    }
}
