//! The growth schedule, fitted to the size cap. Real growth and `plan` share it.

use crate::filter::schedule::{MAX_SUB_FILTERS, Shape, Usage};
use crate::format::manifest::Manifest;
use crate::format::{bookmark, clock_file, header};
use crate::{Error, ErrorKind, Parameters, Result};

/// What counts toward the size cap: the files' lengths, with a manifest that lists `listed`
/// sub-filters. Its optional fields are left out, so that they never change a sub-filter's size.
pub fn capped_bytes(chain: &[Usage], listed: usize) -> u64 {
    let sub_filters: u64 = chain
        .iter()
        .map(|usage| header::file_bytes(usage.shape.pages))
        .sum();
    Manifest::required_bytes(listed) + bookmark::FILE_BYTES + sub_filters
}

/// The smallest size cap that leaves room for one more sub-filter with this many pages.
fn cap_for(chain: &[Usage], pages: u64) -> u64 {
    capped_bytes(chain, chain.len() + 1) + header::file_bytes(pages)
}

/// The most pages that the cap leaves for one more sub-filter.
pub fn max_pages(manifest: &Manifest, chain: &[Usage]) -> u64 {
    let used = capped_bytes(chain, chain.len() + 1);
    header::pages_within(manifest.max_size.unwrap_or(u64::MAX).saturating_sub(used))
}

/// The sub-filter that comes after `chain`, shrunk to fit the cap. `None` if the store is full.
pub fn next_shape(manifest: &Manifest, chain: &[Usage]) -> Option<Shape> {
    manifest
        .identity
        .parameters
        .next_shape(chain, max_pages(manifest, chain))
}

pub fn first_shape(manifest: &Manifest) -> Result<Shape> {
    next_shape(manifest, &[]).ok_or_else(|| match manifest.max_size {
        Some(cap) if max_pages(manifest, &[]) == 0 => cap_too_small(least_bytes(), cap),
        _ => Error::invalid(format!(
            "a capacity of {} keys needs more than the 64 TiB that a sub-filter can have",
            manifest.identity.parameters.capacity
        )),
    })
}

/// The least that a store can take.
pub fn least_bytes() -> u64 {
    cap_for(&[], 1)
}

/// The bytes of a window without its generations.
pub fn window_bytes(manifest: &Manifest) -> u64 {
    manifest.bytes() + 2 * bookmark::FILE_BYTES + clock_file::FILE_BYTES
}

/// Refuses a size cap that is too small for a window to have all of its generations. A window of keys
/// needs them whole, or it would be full before any key could expire.
pub fn require_room_for_window(manifest: &Manifest) -> Result<()> {
    let own = manifest.identity.parameters;
    let Some(window) = own.window else {
        return Ok(());
    };
    let mut each = least_bytes();
    if window.counts_keys() {
        let generation = Parameters {
            error_rate: window.share_of(own.error_rate),
            capacity: window.span(),
            ..own
        };
        // What the least store takes is then left for the keys that a recovery miscounts.
        let shape = generation.next_shape(&[], u64::MAX);
        each += shape.map_or(0, |shape| header::file_bytes(shape.pages));
    }
    let least = window_bytes(manifest) + u64::from(window.generations + 1) * each;
    match manifest.max_size {
        Some(cap) if cap < least => Err(cap_too_small(least, cap)),
        _ => Ok(()),
    }
}

fn cap_too_small(least: u64, cap: u64) -> Error {
    Error::invalid(format!(
        "the size cap must be at least {least} bytes, not {cap}"
    ))
}

/// The error for a chain that cannot grow by a sub-filter of at least `pages` pages.
pub fn full(subject: &str, manifest: &Manifest, chain: &[Usage], pages: u64) -> Error {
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
