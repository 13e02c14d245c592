//! From the library's results to the classes of `everbloom/results.py`.
//!
//! Each field has a row here, and a line in its class.

use everbloom::{
    Counters, Damage, GenerationStats, Plan, Repair, Stats, SubFilterStats, Verification,
    WindowLength,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::interpreter::lookup;

pub type Record<'py> = PyResult<Bound<'py, PyAny>>;

macro_rules! record {
    ($py:ident, $class:ident { $($field:ident: $value:expr,)+ }) => {{
        let fields = PyDict::new($py);
        $(fields.set_item(stringify!($field), $value)?;)+
        lookup($py, "everbloom.results", stringify!($class))?.call((), Some(&fields))
    }};
}

fn each<'py, T>(
    py: Python<'py>,
    items: &[T],
    convert: fn(Python<'py>, &T) -> Record<'py>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    items.iter().map(|item| convert(py, item)).collect()
}

pub fn stats<'py>(py: Python<'py>, stats: &Stats) -> Record<'py> {
    let window = stats.parameters.window;
    let (length, keys) = match window.map(|window| window.length) {
        Some(WindowLength::Time(length)) => (Some(length), None),
        Some(WindowLength::Keys(keys)) => (None, Some(keys)),
        None => (None, None),
    };
    record!(
        py,
        Stats {
            id: stats.id.to_string(),
            error_rate: stats.parameters.error_rate,
            capacity: stats.parameters.capacity,
            growth: stats.parameters.growth,
            tightening: stats.parameters.tightening,
            no_growth: stats.parameters.no_growth,
            seed: stats.parameters.seed,
            ignore_case: stats.parameters.ignore_case,
            max_size: stats.max_size,
            closed: stats.closed,
            keys: stats.keys,
            pending_keys: stats.pending_keys,
            bytes: stats.bytes,
            log_bytes: stats.log_bytes,
            compound_error_rate: stats.compound_error_rate,
            current_error_rate: stats.current_error_rate,
            sub_filters: each(py, &stats.sub_filters, sub_filter)?,
            next: stats.next.map(|next| sub_filter(py, &next)).transpose()?,
            window: length,
            window_keys: keys,
            generations: window.map(|window| window.generations),
            refresh: window.is_some_and(|window| window.refresh),
            event_time: window.is_some_and(|window| window.event_time),
            time: stats.time,
            live_generations: each(py, &stats.generations, generation)?,
        }
    )
}

fn generation<'py>(py: Python<'py>, stats: &GenerationStats) -> Record<'py> {
    record!(
        py,
        GenerationStats {
            number: stats.number,
            start: stats.start,
            end: stats.end,
            expiry: stats.expiry,
            keys: stats.keys,
            bytes: stats.bytes,
            chain_length: stats.sub_filters,
        }
    )
}

fn sub_filter<'py>(py: Python<'py>, stats: &SubFilterStats) -> Record<'py> {
    record!(
        py,
        SubFilterStats {
            capacity: stats.capacity,
            target: stats.target,
            keys: stats.keys,
            bits: stats.bits,
            bits_set_per_key: stats.bits_set_per_key,
            bytes: stats.bytes,
            filled_pages: stats.filled_pages,
        }
    )
}

pub fn counters<'py>(py: Python<'py>, counters: &Counters) -> Record<'py> {
    record!(
        py,
        Counters {
            keys_offered: counters.keys_offered,
            keys_new: counters.keys_new,
            keys_unsynced: counters.keys_unsynced,
            keys_pending: counters.keys_pending,
            syncs: counters.syncs,
            sync_time: counters.sync_time,
            checkpoints: counters.checkpoints,
            growths: counters.growths,
            bytes_flushed: counters.bytes_flushed,
        }
    )
}

pub fn plan<'py>(py: Python<'py>, plan: &Plan) -> Record<'py> {
    record!(
        py,
        Plan {
            stats: stats(py, &plan.stats)?,
            single_filter_bytes: plan.single_filter_bytes,
        }
    )
}

fn damage<'py>(py: Python<'py>, damage: &Damage) -> Record<'py> {
    record!(
        py,
        Damage {
            file: &damage.file,
            start: damage.bytes.start,
            end: damage.bytes.end,
            problem: &damage.problem,
        }
    )
}

pub fn verification<'py>(py: Python<'py>, verification: &Verification) -> Record<'py> {
    record!(
        py,
        Verification {
            is_sound: verification.is_sound(),
            damage: each(py, &verification.damage, damage)?,
            bytes: verification.bytes,
        }
    )
}

pub fn repair<'py>(py: Python<'py>, repair: &Repair) -> Record<'py> {
    record!(
        py,
        RepairReport {
            damage: each(py, &repair.damage, damage)?,
            filled_pages: repair.filled_pages,
            promised_error_rate: repair.promised_error_rate,
            compound_error_rate: repair.compound_error_rate,
            exceeds_promised_rate: repair.exceeds_promised_rate(),
        }
    )
}
