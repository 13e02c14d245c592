//! How large a generation starts out.

use libm::sqrt;

use crate::filter::model::compound;
use crate::filter::window::MAX_TIME;
use crate::format::generations::GenerationList;
use crate::format::manifest::Manifest;
use crate::format::record::{Identity, StoreId};
use crate::store::plan::simulate;
use crate::store::sizing::window_bytes;
use crate::{Error, ErrorKind, GenerationStats, Parameters, Result, Stats};

/// Fewer would not make a generation's files smaller.
pub const LEAST_CAPACITY: u64 = 500;

impl GenerationList {
    /// Takes note of how many keys the newest generation ended up with.
    pub fn finish_newest(&mut self, keys: u64) {
        if let Some(newest) = self.generations.last_mut() {
            (newest.keys, self.last_keys) = (keys, keys);
            self.peak_keys = keys.max(self.peak_keys - self.peak_keys / 128);
        }
    }

    /// The parameters of the next generation, if the newest ends up with this many keys.
    ///
    /// They seldom depend on that number, and then only roughly. So a generation that was prepared from
    /// a guess at it is nearly always the one that the true number asks for.
    pub fn next_parameters(&self, newest_keys: u64) -> Parameters {
        let (own, window) = (self.identity.parameters, self.window());
        // Enough to spare that steady traffic seldom needs a second sub-filter.
        let with_spare = |keys: u64| keys + keys / 12 + 4 * keys.isqrt();
        let finished = self.generations.iter().rev().skip(1);
        let recent = match self.generations.is_empty() {
            // After a stop of a whole window, the traffic is most likely to come back as it was.
            true => self.peak_keys,
            false => (finished.take(window.generations as usize - 1))
                .fold(self.last_keys, |most, each| most.max(each.keys)),
        };
        let usual = with_spare(recent)
            .max(self.peak_keys / 128)
            .max(LEAST_CAPACITY);
        let capacity = match window.counts_keys() && !window.refresh {
            true => window.span().max(LEAST_CAPACITY),
            false if newest_keys <= usual => usual,
            false => {
                let wanted = with_spare(newest_keys);
                wanted.next_multiple_of(1 << (wanted.ilog2() - 2))
            }
        };
        Parameters {
            error_rate: window.share_of(own.error_rate),
            capacity,
            // After a quiet spell, two growths are enough for the busiest traffic that there has been.
            growth: sqrt(2.0 * self.peak_keys as f64 / capacity as f64).clamp(own.growth, 16.0),
            window: None,
            ..own
        }
    }
}

/// The figures of a window, from those of the generations that are alive at `time`.
pub fn combine(manifest: &Manifest, list: &GenerationList, time: u64, parts: Vec<Stats>) -> Stats {
    let sum = |field: fn(&Stats) -> u64| parts.iter().map(field).sum::<u64>();
    let describe = |(generation, part): (_, &Stats)| GenerationStats {
        end: list.end(generation),
        expiry: list.expiry(generation),
        number: generation.number,
        start: generation.start,
        keys: part.keys,
        bytes: part.bytes,
        sub_filters: part.sub_filters.len(),
    };
    Stats {
        id: manifest.identity.id,
        parameters: manifest.identity.parameters,
        max_size: manifest.max_size,
        key_options: manifest.key_options(),
        keys: sum(|part| part.keys),
        pending_keys: sum(|part| part.pending_keys),
        log_bytes: sum(|part| part.log_bytes),
        bytes: sum(|part| part.bytes) + window_bytes(manifest),
        compound_error_rate: compound(parts.iter().map(|part| part.compound_error_rate)),
        current_error_rate: compound(parts.iter().map(|part| part.current_error_rate)),
        closed: parts.iter().all(|part| part.closed),
        sub_filters: parts
            .iter()
            .flat_map(|part| part.sub_filters.clone())
            .collect(),
        next: parts.last().and_then(|newest| newest.next),
        time: Some(time),
        generations: list.alive(time).iter().zip(&parts).map(describe).collect(),
    }
}

/// An imaginary window at its largest, with this many new keys in each window length.
pub fn simulate_window(parameters: Parameters, max_size: Option<u64>, keys: u64) -> Result<Stats> {
    let id = StoreId::default();
    let identity = Identity { id, parameters };
    let mut list = GenerationList::empty(identity);
    let window = list.window();
    list.peak_keys = 0;
    let keys = match (window.counts_keys(), window.refresh) {
        (true, false) => window.extent(),
        (true, true) => keys.max(window.extent()),
        (false, _) => keys,
    };
    let each = keys.div_ceil(window.generations.into());
    for number in 0..=window.generations {
        list.push(number.into(), id, 0);
        list.finish_newest(each.min(MAX_TIME));
    }
    let part = simulate(list.next_parameters(0), None, each)?;
    let time = list.newest().map_or(0, |newest| newest.start);
    let parts = vec![part; list.generations.len()];
    let stats = combine(&Manifest::new(identity, max_size), &list, time, parts);
    match max_size {
        Some(cap) if stats.bytes > cap => {
            let message = format!(
                "a window of {keys} keys takes {} bytes, and its size cap is {cap}",
                stats.bytes
            );
            Err(Error::new(ErrorKind::Full, message))
        }
        _ => Ok(Stats {
            keys,
            time: None,
            ..stats
        }),
    }
}
