//! Working out what a store will take, without making it.

use super::sizing::{first_shape, full, next_shape};
use super::stats::Stats;
use crate::Result;
use crate::filter::schedule::{Parameters, Usage};
use crate::format::manifest::Manifest;
use crate::format::record::{Identity, StoreId};

/// What a store would look like with some number of keys.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// The figures that the store would give, with zero for its id and, unless given, its seed.
    pub stats: Stats,
    /// The bytes of a store without growth that was told the number of keys.
    pub single_filter_bytes: u64,
}

/// The bytes of a store without growth that was told the number of keys.
pub fn single_filter_bytes(parameters: Parameters, keys: u64) -> Result<u64> {
    let single = Parameters {
        capacity: keys.max(1),
        no_growth: true,
        window: None,
        ..parameters
    };
    Ok(simulate(single, None, keys)?.bytes)
}

/// The statistics of an imaginary store, grown until it holds `keys` keys.
pub fn simulate(parameters: Parameters, max_size: Option<u64>, mut keys: u64) -> Result<Stats> {
    let manifest = Manifest::new(
        Identity {
            id: StoreId::default(),
            parameters,
        },
        max_size,
    );
    let mut shape = first_shape(&manifest)?;
    let mut chain = Vec::new();
    loop {
        let taken = keys.min(shape.capacity);
        chain.push(Usage {
            keys: taken,
            ..Usage::empty(shape)
        });
        keys -= taken;
        if keys == 0 {
            return Ok(Stats::new(&manifest, &chain, true));
        }
        shape =
            next_shape(&manifest, &chain).ok_or_else(|| full("the store", &manifest, &chain, 1))?;
    }
}
