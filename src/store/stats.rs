//! A store's figures.

use std::path::Path;

use super::sizing::{capped_bytes, full, next_shape};
use crate::filter::kernel::LANES;
use crate::filter::page::PAGE_BITS;
use crate::filter::schedule::{Shape, Usage, current_rate, rate_when_full};
use crate::format::header::file_bytes;
use crate::format::manifest::Manifest;
use crate::format::record::Identity;
use crate::{Parameters, Result, StoreId};

/// The figures of a store.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// The store's name: random or, if it was built, derived from what it was built of.
    pub id: StoreId,
    /// What it was created with, including the promised error rate.
    pub parameters: Parameters,
    /// The size cap in bytes.
    pub max_size: Option<u64>,
    /// Inserts that were new, and appends. After a crash, this is in part measured from the bits.
    pub keys: u64,
    /// Those of the keys that are in the log, and not yet in any sub-filter.
    pub pending_keys: u64,
    /// The length of the log, which counts in `bytes`, or zero if there is none.
    pub log_bytes: u64,
    /// The sum of the files' lengths.
    pub bytes: u64,
    /// The error rate once today's sub-filters are full, including what repairs have added.
    pub compound_error_rate: f64,
    /// The estimated error rate now.
    pub current_error_rate: f64,
    /// False while a writer has the store, and after one died with it.
    pub closed: bool,
    /// The chain, oldest first. For a window, the chain of each generation in turn.
    pub sub_filters: Vec<SubFilterStats>,
    /// What the next growth will add, or `None` if the store cannot grow.
    pub next: Option<SubFilterStats>,
    /// How the `everbloom` command took this store's keys from its input, if it noted that.
    pub key_options: Option<String>,
    /// A window's time now: milliseconds since 1970 or, if it counts keys, how many new keys it has
    /// had. `None` for any other store, and until the first event time is given.
    pub time: Option<u64>,
    /// A window's generations that have not expired, oldest first.
    pub generations: Vec<GenerationStats>,
}

/// The figures of one generation of a window. Its times are of the same kind as [`Stats::time`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GenerationStats {
    /// The number in its directory's name.
    pub number: u64,
    /// When it began to take keys.
    pub start: u64,
    /// When it stops taking keys.
    pub end: u64,
    /// When its keys are forgotten.
    pub expiry: u64,
    /// How many keys it has.
    pub keys: u64,
    /// The sum of its files' lengths.
    pub bytes: u64,
    /// How many of the window's sub-filters are its own.
    pub sub_filters: usize,
}

/// The figures of one sub-filter.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct SubFilterStats {
    /// How many keys it takes.
    pub capacity: u64,
    /// Its share of the error rate.
    pub target: f64,
    /// How many keys it has.
    pub keys: u64,
    /// The size of its bit array.
    pub bits: u64,
    /// How many bits stand for one key.
    pub bits_set_per_key: u32,
    /// The length of its file.
    pub bytes: u64,
    /// How many 4 KiB pages a repair has filled with ones.
    pub filled_pages: u64,
}

impl SubFilterStats {
    fn new(
        &Usage {
            shape,
            keys,
            filled_pages,
        }: &Usage,
    ) -> Self {
        Self {
            capacity: shape.capacity,
            target: shape.target,
            keys,
            bits: shape.pages * u64::from(PAGE_BITS),
            bits_set_per_key: shape.lines_per_key * LANES as u32,
            bytes: file_bytes(shape.pages),
            filled_pages,
        }
    }

    fn usage(&self) -> Usage {
        let shape = Shape {
            capacity: self.capacity,
            target: self.target,
            pages: self.bits / u64::from(PAGE_BITS),
            lines_per_key: self.bits_set_per_key / LANES as u32,
        };
        Usage {
            shape,
            keys: self.keys,
            filled_pages: self.filled_pages,
        }
    }
}

impl Stats {
    pub(crate) fn new(manifest: &Manifest, chain: &[Usage], closed: bool) -> Self {
        Self {
            id: manifest.identity.id,
            parameters: manifest.identity.parameters,
            max_size: manifest.max_size,
            keys: chain.iter().map(|usage| usage.keys).sum(),
            bytes: capped_bytes(chain, chain.len()) + manifest.optional_bytes(),
            compound_error_rate: rate_when_full(chain),
            current_error_rate: current_rate(chain),
            closed,
            pending_keys: 0,
            log_bytes: 0,
            time: None,
            generations: Vec::new(),
            key_options: manifest.key_options(),
            sub_filters: chain.iter().map(SubFilterStats::new).collect(),
            next: next_shape(manifest, chain)
                .map(|shape| SubFilterStats::new(&Usage::empty(shape))),
        }
    }

    /// How many more keys the store could ever take under this size cap. A window makes room as
    /// keys expire, and so has no such limit.
    pub fn room(&self, max_size: Option<u64>) -> u64 {
        if self.parameters.window.is_some() {
            return u64::MAX;
        }
        let (_, chain) = self.grown_to_the_end(max_size);
        let capacity: u64 = chain.iter().map(|usage| usage.shape.capacity).sum();
        capacity.saturating_sub(self.keys)
    }

    /// Gives the `Full` error that the store at `path` would, unless it has [`room`](Self::room)
    /// for `keys` more.
    pub fn require_room(&self, max_size: Option<u64>, keys: u64, path: &Path) -> Result<()> {
        if keys <= self.room(max_size) {
            return Ok(());
        }
        let (manifest, chain) = self.grown_to_the_end(max_size);
        Err(full(&format!("{path:?}"), &manifest, &chain, 1))
    }

    fn grown_to_the_end(&self, max_size: Option<u64>) -> (Manifest, Vec<Usage>) {
        let (id, parameters) = (self.id, self.parameters);
        let manifest = Manifest::new(Identity { id, parameters }, max_size);
        let mut chain: Vec<_> = self.sub_filters.iter().map(|sub| sub.usage()).collect();
        while let Some(shape) = next_shape(&manifest, &chain) {
            chain.push(Usage::empty(shape));
        }
        (manifest, chain)
    }
}
