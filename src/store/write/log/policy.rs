//! When a log is worth having, and how large it should be.
//!
//! Without a log, each flush writes up to the whole tail. A flush comes at each sync, or else when
//! the kernel writes back, every 30 s. With a log, a key costs 60 to 90 bytes at any rate. So a
//! writer starts without one, and starts it once several flushes in a row have cost more than that.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::format::log_file::slots_within;
use crate::store::options::MIN_LOG_BYTES;

const WRITEBACK_SECONDS: f64 = 30.0;
/// The cost of a key, in bytes written, above which the log is cheaper.
const BREAK_EVEN: f64 = 96.0;
/// A sync without a log also writes checksums and a bookmark.
const SYNC_OVERHEAD_BYTES: u64 = 16 << 10;
/// Below this many keys a second, the log is used even where it writes more. It keeps growth from
/// stopping the inserts, and a bulk load is much faster than this.
const SLOW_KEYS_A_SECOND: f64 = 250_000.0;

/// A short run, with fewer costly syncs than this, never has a log.
const COSTLY_SYNCS: u32 = 8;
/// Without syncs, the rate is measured over this long, and two slow periods start the log.
const PERIOD: Duration = Duration::from_secs(5);

/// Small, in test builds, so that the crash simulator's stores outgrow their logs.
const LEAST_DEFAULT_BYTES: u64 = if cfg!(test) { MIN_LOG_BYTES } else { 8 << 20 };

pub struct Policy {
    /// Zero turns the log off.
    max_bytes: u64,
    traffic: Mutex<Traffic>,
}

struct Traffic {
    /// When the last sync or period ended, and the writer's count of new keys then.
    since: Instant,
    keys: u64,
    /// Rises with each costly flush in a row.
    score: u32,
}

/// The rate below which keys that are not synced should go to the log.
fn slow_rate(tail_bytes: u64) -> f64 {
    SLOW_KEYS_A_SECOND.max(tail_bytes as f64 / BREAK_EVEN / WRITEBACK_SECONDS)
}

/// Whether a log that took these keys with no sync is in the way of a bulk load.
pub fn is_bulk_load(keys: u64, elapsed: Duration, tail_bytes: u64) -> bool {
    keys as f64 > 2.0 * slow_rate(tail_bytes) * elapsed.as_secs_f64()
}

impl Policy {
    pub fn new(max_bytes: Option<u64>) -> Self {
        Self {
            max_bytes: max_bytes.unwrap_or(u64::MAX),
            traffic: Mutex::new(Traffic {
                since: Instant::now(),
                keys: 0,
                score: 0,
            }),
        }
    }

    /// The slots for a log beside this tail, in at most `room` bytes. `None` if it is too little.
    ///
    /// A checkpoint writes the whole tail, so the log's share of the tail fixes the cost of a key:
    /// 39 bytes at this share.
    pub fn slots(&self, tail_bytes: u64, room: u64) -> Option<u64> {
        let bytes = (tail_bytes / 100 * 49)
            .max(LEAST_DEFAULT_BYTES)
            .min(self.max_bytes)
            .min(room);
        (bytes >= MIN_LOG_BYTES).then(|| slots_within(bytes))
    }

    /// Notes a sync without a log, after which the writer has `keys` new keys. Says whether to
    /// start the log.
    pub fn after_sync(&self, keys: u64, tail_bytes: u64) -> bool {
        self.judge(keys, Duration::ZERO, 1, |keys, _| {
            (tail_bytes + SYNC_OVERHEAD_BYTES) as f64 > BREAK_EVEN * keys
        })
    }

    /// The same, for a call that has added keys without a log.
    pub fn after_keys(&self, keys: u64, tail_bytes: u64) -> bool {
        self.judge(keys, PERIOD, COSTLY_SYNCS / 2, |keys, seconds| {
            keys < slow_rate(tail_bytes) * seconds
        })
    }

    fn judge(
        &self,
        keys: u64,
        period: Duration,
        weight: u32,
        is_costly: impl FnOnce(f64, f64) -> bool,
    ) -> bool {
        let Ok(mut traffic) = self.traffic.try_lock() else {
            return false;
        };
        // The clock is not read for a handful of keys, since each call on the slow path comes here.
        let (added, least) = (
            keys.saturating_sub(traffic.keys),
            if period.is_zero() { 1 } else { 64 },
        );
        if self.max_bytes == 0 || added < least {
            return false;
        }
        let elapsed = traffic.since.elapsed();
        if elapsed < period {
            return false;
        }
        let is_costly = is_costly(added as f64, elapsed.as_secs_f64());
        let score = if is_costly { traffic.score + weight } else { 0 };
        *traffic = Traffic {
            since: Instant::now(),
            keys,
            score: score % COSTLY_SYNCS,
        };
        score >= COSTLY_SYNCS
    }

    /// Forgets the traffic so far, when the log stops.
    pub fn restart(&self, keys: u64) {
        if let Ok(mut traffic) = self.traffic.lock() {
            *traffic = Traffic {
                since: Instant::now(),
                keys,
                score: 0,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TAIL: u64 = 140 << 20;

    #[test]
    fn eight_costly_syncs_in_a_row_start_the_log() {
        let syncs_until_start = |policy: Policy, keys_a_sync: &[u64]| {
            let mut keys = 0;
            (keys_a_sync.iter().cycle().take(100)).position(|added| {
                keys += added;
                policy.after_sync(keys, TAIL)
            })
        };
        assert_eq!(syncs_until_start(Policy::new(None), &[200]), Some(7));
        assert_eq!(syncs_until_start(Policy::new(None), &[200, 0]), Some(14));
        assert_eq!(syncs_until_start(Policy::new(None), &[TAIL / 90]), None);
        assert_eq!(
            syncs_until_start(Policy::new(None), &[200, 200, TAIL]),
            None
        );
        assert_eq!(syncs_until_start(Policy::new(Some(0)), &[200]), None);
    }

    #[test]
    fn two_slow_periods_start_the_log_and_a_bulk_load_stops_it() {
        for (keys_a_period, starts) in [(10_000, true), (50_000_000, false)] {
            let policy = Policy::new(None);
            let verdicts = [1, 2].map(|periods| {
                policy.traffic.lock().unwrap().since -= PERIOD;
                policy.after_keys(periods * keys_a_period, TAIL)
            });
            assert_eq!(verdicts, [false, starts]);
            assert_eq!(is_bulk_load(keys_a_period, PERIOD, TAIL), !starts);
        }
    }
}
