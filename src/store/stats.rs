//! A store's figures.

use super::chain::Chain;
use super::plan;
use crate::disk::header::{State, file_bytes};
use crate::disk::manifest::Manifest;
use crate::filter::kernel::LANES;
use crate::filter::page::PAGE_BITS;
use crate::filter::schedule::{Shape, Usage, current_rate, rate_when_full};
use crate::{Parameters, Result, StoreId};

/// The figures of a store.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// The store's random name.
    pub id: StoreId,
    /// What it was created with, including the promised error rate.
    pub parameters: Parameters,
    /// The size cap in bytes.
    pub max_size: Option<u64>,
    /// Inserts that were new, and appends. After a crash, this is in part measured from the bits.
    pub keys: u64,
    /// The sum of the files' lengths.
    pub bytes: u64,
    /// The error rate once today's sub-filters are full, including what repairs have added.
    pub compound_error_rate: f64,
    /// The estimated error rate now.
    pub current_error_rate: f64,
    /// False while a writer has the store, and after one died with it.
    pub closed: bool,
    /// The chain, oldest first.
    pub sub_filters: Vec<SubFilterStats>,
    /// What the next growth will add, or `None` if the store cannot grow.
    pub next: Option<SubFilterStats>,
    /// How the `everbloom` command took this store's keys from its input, if it noted that.
    pub key_options: Option<String>,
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

    pub(super) fn usage(&self) -> Usage {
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
    pub(super) fn new(manifest: &Manifest, chain: &[Usage], closed: bool) -> Self {
        Self {
            id: manifest.identity.id,
            parameters: manifest.identity.parameters,
            max_size: manifest.max_size,
            keys: chain.iter().map(|usage| usage.keys).sum(),
            bytes: plan::capped_bytes(chain, chain.len()) + manifest.optional_bytes(),
            compound_error_rate: rate_when_full(chain),
            current_error_rate: current_rate(chain),
            closed,
            key_options: manifest.key_options(),
            sub_filters: chain.iter().map(SubFilterStats::new).collect(),
            next: plan::next_shape(manifest, chain)
                .map(|shape| SubFilterStats::new(&Usage::empty(shape))),
        }
    }
}

impl Chain {
    pub fn stats(&self, manifest: &Manifest) -> Result<Stats> {
        let usage = self
            .iter()
            .map(|sub_filter| sub_filter.usage(sub_filter.file.filled_pages()));
        let closed = self.tail().file.status()?.state == State::Closed;
        Ok(Stats::new(
            manifest,
            &usage.collect::<Result<Vec<_>>>()?,
            closed,
        ))
    }
}
