//! Statistics and plans. To add a field, put it last and leave no padding after it, since
//! `EVERBLOOM_HAS` goes by the size. Then `scripts/generate` gives it to C++ and Go.

use std::mem::MaybeUninit;
use std::ptr::null_mut;

use super::error::{everbloom_error, guard};
use super::options::{EVERBLOOM_NO_MAX_SIZE, everbloom_options, store_options};
use super::owned::{allocate, free};
use super::pointer::{preset, required};
use super::status::everbloom_status;
use crate::{GenerationStats, Stats, SubFilterStats};

/// One sub-filter of a store. It belongs to the everbloom_stats that points to it.
#[repr(C)]
pub struct everbloom_sub_filter_stats {
    /// The size of this struct in the library.
    pub size: usize,
    /// How many keys it holds when full.
    pub capacity: u64,
    /// Its error rate when full.
    pub target: f64,
    /// How many keys it holds now.
    pub keys: u64,
    /// How many bits it has.
    pub bits: u64,
    /// How many of them a key sets.
    pub bits_set_per_key: u64,
    /// The length of its file.
    pub bytes: u64,
    /// How many of its pages a repair has filled with ones.
    pub filled_pages: u64,
}

/// One generation of a window. It belongs to the everbloom_stats that points to it. Its times are of
/// the same kind as `time` there.
#[repr(C)]
pub struct everbloom_generation_stats {
    /// The size of this struct in the library.
    pub size: usize,
    /// The number in its directory's name.
    pub number: u64,
    /// When it began to take keys.
    pub start: u64,
    /// When it stops taking keys.
    pub end: u64,
    /// When its keys are forgotten.
    pub expiry: u64,
    /// How many keys it holds.
    pub keys: u64,
    /// The total length of its files.
    pub bytes: u64,
    /// How many of the window's sub-filters are its own.
    pub chain_length: u64,
}

/// A description of a store at one moment. You own it, and free it with everbloom_stats_free(). It
/// may outlive the handle that it came from, and threads may share it.
#[repr(C)]
pub struct everbloom_stats {
    /// The size of this struct in the library.
    pub size: usize,
    /// Tells this store from any other, its snapshots included.
    pub id: [u8; 16],
    /// The promised error rate.
    pub error_rate: f64,
    /// The capacity that the store was made with. See everbloom_options for the parameters.
    pub capacity: u64,
    /// The growth of capacity from one sub-filter to the next.
    pub growth: f64,
    /// The tightening of the error rate from one sub-filter to the next.
    pub tightening: f64,
    /// The hash seed.
    pub seed: u64,
    /// The size cap, or EVERBLOOM_NO_MAX_SIZE.
    pub max_size: u64,
    /// 1 if the store keeps to one sub-filter, otherwise 0.
    pub no_growth: u32,
    /// 1 if the store was closed; 0 if a writer has it, or died with it.
    pub closed: u32,
    /// How many keys it holds: inserts that said new, and appends. After a crash it is an estimate.
    pub keys: u64,
    /// The total length of its files.
    pub bytes: u64,
    /// The error rate once the present sub-filters are full, repairs included.
    pub compound_error_rate: f64,
    /// An estimate of the error rate now.
    pub current_error_rate: f64,
    /// How many sub-filters there are.
    pub sub_filter_count: usize,
    /// The sub-filters, oldest first. For a window, those of each generation in turn.
    pub sub_filters: *const *const everbloom_sub_filter_stats,
    /// The sub-filter that the next growth adds, or NULL if the store cannot grow.
    pub next: *const everbloom_sub_filter_stats,
    /// How many of `keys` are in the log, and not yet in a sub-filter.
    /// Added after 0.1.
    pub pending_keys: u64,
    /// The length of the log, which counts in `bytes`. It is 0 when there is no log.
    /// Added after 0.1.
    pub log_bytes: u64,
    /// How long a window keeps a key. It is 0 unless the store is a window of time.
    /// Added after 0.1.
    pub window_ms: u64,
    /// How many of the latest new keys a window keeps. It is 0 unless the store is a window of keys.
    /// Added after 0.1.
    pub window_keys: u64,
    /// The parameter of a window. It is 0 for any other store.
    /// Added after 0.1.
    pub generations: u64,
    /// 1 if the store is a window that refreshes its keys, otherwise 0.
    /// Added after 0.1.
    pub refresh: u32,
    /// 1 if the store is a window with event time, otherwise 0.
    /// Added after 0.1.
    pub event_time: u32,
    /// A window's time now: milliseconds since 1970 or, for a window of keys, how many new keys it has
    /// had. It is 0 for any other store, and until the first event time is given.
    /// Added after 0.1.
    pub time: u64,
    /// How many of a window's generations have not expired.
    /// Added after 0.1.
    pub live_generation_count: usize,
    /// Those generations, oldest first.
    /// Added after 0.1.
    pub live_generations: *const *const everbloom_generation_stats,
    /// 1 if the store ignores the case of ASCII letters, otherwise 0.
    /// Added after 0.1.
    pub ignore_case: u64,
}

fn export_sub_filter(stats: &SubFilterStats) -> everbloom_sub_filter_stats {
    everbloom_sub_filter_stats {
        size: size_of::<everbloom_sub_filter_stats>(),
        capacity: stats.capacity,
        target: stats.target,
        keys: stats.keys,
        bits: stats.bits,
        bits_set_per_key: stats.bits_set_per_key.into(),
        bytes: stats.bytes,
        filled_pages: stats.filled_pages,
    }
}

fn export_generation(stats: &GenerationStats) -> everbloom_generation_stats {
    everbloom_generation_stats {
        size: size_of::<everbloom_generation_stats>(),
        number: stats.number,
        start: stats.start,
        end: stats.end,
        expiry: stats.expiry,
        keys: stats.keys,
        bytes: stats.bytes,
        chain_length: stats.sub_filters as u64,
    }
}

pub(super) fn export_stats(stats: &Stats) -> *mut everbloom_stats {
    let (parameters, window) = (&stats.parameters, stats.parameters.window);
    let extent = |counts_keys| {
        window
            .filter(|window| window.counts_keys() == counts_keys)
            .map_or(0, |window| window.extent())
    };
    allocate(|arena| everbloom_stats {
        size: size_of::<everbloom_stats>(),
        id: stats.id.0,
        error_rate: parameters.error_rate,
        capacity: parameters.capacity,
        growth: parameters.growth,
        tightening: parameters.tightening,
        seed: parameters.seed,
        max_size: stats.max_size.unwrap_or(EVERBLOOM_NO_MAX_SIZE),
        no_growth: parameters.no_growth.into(),
        closed: stats.closed.into(),
        keys: stats.keys,
        bytes: stats.bytes,
        compound_error_rate: stats.compound_error_rate,
        current_error_rate: stats.current_error_rate,
        sub_filter_count: stats.sub_filters.len(),
        sub_filters: arena.list(stats.sub_filters.iter().map(export_sub_filter).collect()),
        next: arena.array(stats.next.iter().map(export_sub_filter).collect()),
        pending_keys: stats.pending_keys,
        log_bytes: stats.log_bytes,
        window_ms: extent(false),
        window_keys: extent(true),
        generations: window.map_or(0, |window| window.generations.into()),
        refresh: window.is_some_and(|window| window.refresh).into(),
        event_time: window.is_some_and(|window| window.event_time).into(),
        time: stats.time.unwrap_or(0),
        live_generation_count: stats.generations.len(),
        live_generations: arena.list(stats.generations.iter().map(export_generation).collect()),
        ignore_case: parameters.ignore_case.into(),
    })
}

/// Describes the store that these options would make once it holds `keys` keys, without making it.
/// Its id and seed are 0. Free the result with everbloom_stats_free(). `single_filter_bytes` may be
/// NULL, or receives the size of one filter that was told the number in advance. Gives EVERBLOOM_FULL
/// if the keys do not fit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_plan(
    options: *const everbloom_options,
    keys: u64,
    stats: Option<&mut MaybeUninit<*mut everbloom_stats>>,
    single_filter_bytes: Option<&mut MaybeUninit<u64>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        let single_filter_bytes = preset(single_filter_bytes, 0);
        let stats = required(preset(stats, null_mut()), "stats")?;
        // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
        let plan = crate::plan(&unsafe { store_options(options) }?, keys)?;
        *stats = export_stats(&plan.stats);
        if let Some(bytes) = single_filter_bytes {
            *bytes = plan.single_filter_bytes;
        }
        Ok(())
    })
}

/// Frees statistics, and all that they point to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_stats_free(stats: *mut everbloom_stats) {
    // SAFETY: everbloom.h allows only a result of this library here, and each comes from `allocate`.
    unsafe { free(stats) }
}
