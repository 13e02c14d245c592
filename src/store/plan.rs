//! What a store will take: the schedule, fitted to the size cap. Growth and `plan` share it.

use std::path::Path;

use crate::disk::manifest::Manifest;
use crate::disk::record::{Identity, StoreId};
use crate::disk::{bookmark, header};
use crate::filter::schedule::{MAX_SUB_FILTERS, Shape, Usage};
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
            next_shape(&manifest, &chain).ok_or_else(|| full("the store", &manifest, &chain, 1))?;
    }
}

/// What counts toward the size cap: the files' lengths, with a manifest that lists `listed`
/// sub-filters. Its optional fields are left out, so that they never change a sub-filter's size.
pub(super) fn capped_bytes(chain: &[Usage], listed: usize) -> u64 {
    let sub_filters: u64 = chain
        .iter()
        .map(|usage| header::file_bytes(usage.shape.pages))
        .sum();
    Manifest::required_bytes(listed) + bookmark::FILE_BYTES + sub_filters
}

/// The least size cap that leaves room for one more sub-filter with this many pages.
fn cap_for(chain: &[Usage], pages: u64) -> u64 {
    capped_bytes(chain, chain.len() + 1) + header::file_bytes(pages)
}

/// The most pages that the cap leaves for one more sub-filter.
pub(super) fn max_pages(manifest: &Manifest, chain: &[Usage]) -> u64 {
    let used = capped_bytes(chain, chain.len() + 1);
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
            let least = cap_for(&[], 1);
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

/// The error for a chain that cannot grow by a sub-filter of at least `pages` pages.
pub(super) fn full(subject: &str, manifest: &Manifest, chain: &[Usage], pages: u64) -> Error {
    let keys: u64 = chain.iter().map(|usage| usage.shape.capacity).sum();
    let parameters = manifest.identity.parameters;
    let (no_growth, capacity) = (parameters.no_growth, parameters.capacity);
    let reason = match manifest.max_size {
        _ if no_growth && keys < capacity => format!(
            "it does not grow, and a size cap left no room for all {capacity}; make a store with a \
             larger cap"
        ),
        _ if no_growth => {
            "it was made with no growth; make a store that grows, or one with a larger capacity"
                .into()
        }
        _ if chain.len() >= MAX_SUB_FILTERS => format!(
            "it has {MAX_SUB_FILTERS} sub-filters, the most that a store can; make a new store, \
             and raise its size cap in larger steps"
        ),
        Some(cap) if max_pages(manifest, chain) < pages => format!(
            "its size cap is {cap} bytes; raise the cap (to {} at the very least) or remove it",
            cap_for(chain, pages)
        ),
        _ => "the next sub-filter would pass 64 TiB; spread the keys over several stores".into(),
    };
    Error::new(
        ErrorKind::Full,
        format!("{subject} is full at {keys} keys, since {reason}"),
    )
}

impl Stats {
    /// How many more keys the store could ever take under this size cap.
    pub fn room(&self, max_size: Option<u64>) -> u64 {
        let (_, chain) = self.grown_to_the_end(max_size);
        let capacity: u64 = chain.iter().map(|usage| usage.shape.capacity).sum();
        capacity - self.keys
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
