//! What a store will take: the schedule, fitted to the size cap. Growth and `plan` share it.

use crate::disk::manifest::Manifest;
use crate::disk::record::{Identity, StoreId};
use crate::disk::{bookmark, header};
use crate::filter::schedule::{Shape, Usage};
use crate::{Error, ErrorKind, Options, Parameters, Result, Stats};

/// What a store would look like with some number of keys.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// The figures that the store would give, with zero for its id and, unless given, its seed.
    pub stats: Stats,
    /// The bytes of a store without growth that was told the number of keys.
    pub single_filter_bytes: u64,
}

/// Works out the store that `keys` distinct keys would make, without making it.
///
/// If they would not fit, the error is `Full`.
pub fn plan(options: &Options, keys: u64) -> Result<Plan> {
    let parameters = options.parameters(0)?;
    let single = Parameters {
        capacity: keys.max(1),
        no_growth: true,
        ..parameters
    };
    Ok(Plan {
        stats: fill(parameters, options.max_size.flatten(), keys)?,
        single_filter_bytes: fill(single, None, keys)?.bytes,
    })
}

fn fill(parameters: Parameters, max_size: Option<u64>, mut keys: u64) -> Result<Stats> {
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
            next_shape(&manifest, &chain).ok_or_else(|| full("the store", &manifest, &chain))?;
    }
}

/// The sum of the files' lengths, with a manifest that lists `listed` sub-filters.
pub(super) fn store_bytes(manifest: &Manifest, chain: &[Usage], listed: usize) -> u64 {
    let sub_filters: u64 = chain
        .iter()
        .map(|usage| header::file_bytes(usage.shape.pages))
        .sum();
    manifest.bytes_with(listed) + bookmark::FILE_BYTES + sub_filters
}

/// The most pages that the cap leaves for one more sub-filter.
pub(super) fn max_pages(manifest: &Manifest, chain: &[Usage]) -> u64 {
    let used = store_bytes(manifest, chain, chain.len() + 1);
    header::pages_within(manifest.max_size.unwrap_or(u64::MAX).saturating_sub(used))
}

pub(super) fn next_shape(manifest: &Manifest, chain: &[Usage]) -> Option<Shape> {
    manifest
        .identity
        .parameters
        .next_shape(chain, max_pages(manifest, chain))
}

pub(super) fn first_shape(manifest: &Manifest) -> Result<Shape> {
    next_shape(manifest, &[]).ok_or_else(|| match manifest.max_size {
        Some(cap) if max_pages(manifest, &[]) == 0 => {
            let least = store_bytes(manifest, &[], 1) + header::file_bytes(1);
            Error::invalid(format!(
                "the size cap must be at least {least} bytes, not {cap}"
            ))
        }
        _ => Error::invalid(format!(
            "a capacity of {} keys needs more than the 64 TiB that a sub-filter can have",
            manifest.identity.parameters.capacity
        )),
    })
}

pub(super) fn full(subject: &str, manifest: &Manifest, chain: &[Usage]) -> Error {
    let keys: u64 = chain.iter().map(|usage| usage.shape.capacity).sum();
    let parameters = manifest.identity.parameters;
    let (no_growth, capacity) = (parameters.no_growth, parameters.capacity);
    let reason = match manifest.max_size {
        _ if no_growth && keys < capacity => format!(
            "it does not grow, and a size cap left no room for all {capacity}; make a store with a \
             larger cap"
        ),
        _ if no_growth => "it does not grow; use a larger capacity".into(),
        Some(cap) => format!("its size cap is {cap} bytes; raise the cap"),
        None => "the next sub-filter would pass 64 TiB".into(),
    };
    Error::new(
        ErrorKind::Full,
        format!("{subject} is full at {keys} keys, since {reason}"),
    )
}
