//! The fast path of single lookups: a sub-filter, with a flat list of its lines and all older ones.
//!
//! A single call mostly waits for memory, and the processor fills the wait by running ahead into the
//! next calls until it has no free registers. So each instruction counts, and the fast path has none
//! for verifying pages: it is used only once all of them are verified.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::sub_filter::SubFilter;
use crate::filter::hash::Hash;
use crate::filter::kernel::{Simd, Span, UNROLLED, any_unrolled};
use crate::os::mapping::Spans;

pub struct Link {
    pub sub_filter: SubFilter,
    /// From this sub-filter back to the first.
    spans: Spans,
    /// Whether a key has only one line in each of them, so that a match is the whole answer.
    one_line_a_key: bool,
    all_verified: AtomicBool,
}

impl Link {
    pub fn new(sub_filter: SubFilter, previous: Option<&Self>) -> Self {
        let older = previous.map(|previous| previous.spans.clone());
        Self {
            spans: sub_filter.file.lines_before(older.unwrap_or_default()),
            one_line_a_key: sub_filter.file.header.shape.lines_per_key == 1
                && previous.is_none_or(|previous| previous.one_line_a_key),
            sub_filter,
            all_verified: false.into(),
        }
    }

    #[inline(always)]
    pub fn is_all_verified(&self) -> bool {
        self.all_verified.load(Acquire)
    }

    pub fn mark_all_verified(&self) {
        self.all_verified.store(true, Release);
    }

    /// Whether this sub-filter or an older one holds the key. `None` if that needs the slow path.
    #[inline(always)]
    pub fn holds(&self, simd: impl Simd, hash: Hash) -> Option<bool> {
        self.any_holds(simd, 0, hash)
    }

    /// As [`holds`](Self::holds), without this sub-filter.
    #[inline(always)]
    pub fn older_holds(&self, simd: impl Simd, hash: Hash) -> Option<bool> {
        self.any_holds(simd, 1, hash)
    }

    #[inline(always)]
    fn any_holds(&self, simd: impl Simd, skipped: usize, hash: Hash) -> Option<bool> {
        if !self.is_all_verified() {
            return None;
        }
        let spans = self.spans.as_slice().get(skipped..)?;
        match self.one_line_a_key {
            true => Some(simd.any_matches(spans, hash) || oldest_match(simd, spans, hash)),
            // A match needs the key's further lines, which the slow path reads. So this stops at the
            // first match, instead of waiting for the other sub-filters' lines.
            false => {
                let matches = any_unrolled(
                    spans,
                    #[inline(always)]
                    |span| simd.matches(span, hash),
                );
                (!matches && !oldest_match(simd, spans, hash)).then_some(false)
            }
        }
    }
}

/// Whether any span after the unrolled ones matches.
#[inline(always)]
fn oldest_match(simd: impl Simd, spans: &[Span], hash: Hash) -> bool {
    if spans.len() > UNROLLED {
        for &span in &spans[UNROLLED..] {
            if simd.matches(span, hash) {
                return true;
            }
        }
    }
    false
}
