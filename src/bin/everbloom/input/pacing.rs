//! How much of a plentiful input to gather, so that a store beyond its memory is read in sequence.

use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use everbloom::{Footprint, spare_memory};

use crate::{text, warning};

/// A store can grow, or lose its pages, at any time. A look at it takes some microseconds.
const REVIEW_PERIOD: Duration = Duration::from_millis(50);
/// Gathering takes about 10 MB of memory in this time.
const CROWDING_PERIOD: Duration = Duration::from_millis(10);
/// A run that is over sooner has not lost enough time to be worth a warning.
const PATIENCE: Duration = Duration::from_secs(1);
/// The most memory for lines. A batch has offsets of 32 bits.
const MOST_BYTES: u64 = 2 << 30;

/// A run's choice between prompt batches and large ones.
pub struct Pacing<'a> {
    /// What the caller needs for each key of a batch.
    bytes_a_key: u64,
    /// Measured once, before the batches take their part.
    spare: Option<u64>,
    crowding_checked: Instant,
    footprint: Option<(Footprint, Instant)>,
    should_warn: bool,
    exceeded_since: Option<Instant>,
    is_amid_batch: Option<&'a AtomicBool>,
}

impl<'a> Pacing<'a> {
    pub fn new(bytes_a_key: u64) -> Self {
        Self {
            bytes_a_key,
            spare: None,
            crowding_checked: Instant::now(),
            footprint: None,
            should_warn: false,
            exceeded_since: None,
            is_amid_batch: None,
        }
    }

    /// For a run that adds keys, which is slow in too little memory however it is paced.
    pub fn with_warning(mut self) -> Self {
        self.should_warn = true;
        self
    }

    /// Has `flag` say whether a large batch is being gathered or worked on.
    pub fn telling(mut self, flag: &'a AtomicBool) -> Self {
        self.is_amid_batch = Some(flag);
        self
    }

    pub(super) fn tell(&self, is_amid_batch: bool) {
        (self.is_amid_batch.iter()).for_each(|flag| flag.store(is_amid_batch, Relaxed));
    }

    /// Whether others, such as a second run in the same container, have taken so much of the memory
    /// since it was measured that a batch must stop at this many keys.
    pub(super) fn is_crowded(&mut self, keys: usize) -> bool {
        /// What the library takes for each key of a walk, at the least.
        const WALK_BYTES_A_KEY: u64 = 20;
        if self.crowding_checked.elapsed() < CROWDING_PERIOD {
            return false;
        }
        self.crowding_checked = Instant::now();
        let still_needed = keys as u64 * (self.bytes_a_key + WALK_BYTES_A_KEY);
        spare_memory() < still_needed + self.spare.unwrap_or(0) / 8
    }

    /// How many keys to gather, if each takes `line_bytes` in a batch. `None` for a prompt batch.
    pub(super) fn keys(
        &mut self,
        line_bytes: u64,
        look: impl FnOnce() -> everbloom::Result<Footprint>,
    ) -> Option<usize> {
        let recent = (self.footprint).filter(|(_, at)| at.elapsed() < REVIEW_PERIOD);
        // The batch's own call meets an error again, and knows what to do about it.
        let footprint = recent.or_else(|| Some((look().ok()?, Instant::now())))?;
        let footprint = self.footprint.insert(footprint).0;
        let spare = *self.spare.get_or_insert_with(spare_memory);
        // Gathering copies each line, and the reading thread stands still during the lookups. For a store
        // in memory, that costs as much as address order saves.
        if !footprint.exceeds(spare) {
            return None;
        }
        let since = self.exceeded_since.get_or_insert_with(Instant::now);
        if since.elapsed() >= PATIENCE && mem::take(&mut self.should_warn) {
            warning::print(&shortage(&footprint, spare));
        }
        let own_bytes = line_bytes + self.bytes_a_key;
        let keys = footprint.batch_keys(spare, own_bytes)?;
        Some(keys.min((MOST_BYTES / own_bytes) as usize))
    }
}

fn shortage(footprint: &Footprint, spare: u64) -> String {
    format!(
        "the store does not fit in the {} of memory that this process can use, so it is read from \
         the disk again and again; with {} of memory, and more as it grows, this would be many times \
         faster",
        text::size(spare),
        text::size(footprint.memory_needed()),
    )
}

#[cfg(test)]
impl Pacing<'_> {
    pub(super) fn within(mut self, spare: u64) -> Self {
        self.spare = Some(spare);
        self
    }
}
