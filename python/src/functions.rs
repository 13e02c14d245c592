//! The calls that plan or check a store, and need no handle.

use everbloom::RepairOptions;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::OrRaise;
use crate::options::{Settings, Span, StorePath};
use crate::patience::{Progress, wait_for_lock, with_progress};
use crate::results::{self, Record};

/// Describes the store that these options would make once it holds `keys` keys, without making it.
#[pyfunction]
#[pyo3(signature = (keys, **options))]
pub fn plan<'py>(py: Python<'py>, keys: u64, options: Option<&Bound<'_, PyDict>>) -> Record<'py> {
    let options = Settings::new(options)?.options;
    results::plan(py, &everbloom::plan(&options, keys).or_raise(py)?)
}

/// Checks every byte of a store, also beside a live writer.
///
/// Damage is part of the result, and not an exception. `progress(done, total)` counts bytes.
#[pyfunction]
#[pyo3(signature = (path, *, progress=None))]
pub fn verify<'py>(
    py: Python<'py>,
    path: StorePath,
    progress: Option<Progress<'_>>,
) -> Record<'py> {
    let outcome = with_progress(py, progress.as_ref(), |report| {
        everbloom::verify(path.0, report)
    })?;
    results::verification(py, &outcome.or_raise(py)?)
}

/// Repairs a store without losing a key: it fills damaged pages with ones, which raises the error rate.
///
/// If the rate would pass the promised one, this raises `RateNotAcceptedError`, unless `accept_rate`
/// is set. A `dry_run` only reports. `progress(done, total)` counts bytes.
#[pyfunction]
#[pyo3(signature = (path, *, dry_run=false, accept_rate=false, wait=None, single_host=false, progress=None))]
pub fn repair<'py>(
    py: Python<'py>,
    path: StorePath,
    dry_run: bool,
    accept_rate: bool,
    wait: Option<Span>,
    single_host: bool,
    progress: Option<Progress<'_>>,
) -> Record<'py> {
    let options = RepairOptions::new()
        .dry_run(dry_run)
        .accept_rate(accept_rate)
        .single_host(single_host);
    let repair = wait_for_lock(py, wait.unwrap_or_default().0, || {
        with_progress(py, progress.as_ref(), |report| {
            everbloom::repair(&path.0, &options, report)
        })
    })?;
    results::repair(py, &repair)
}

/// Names the SIMD kernel that new handles use: "avx512", "avx2", "neon" or "portable".
#[pyfunction]
pub fn kernel(py: Python<'_>) -> PyResult<&'static str> {
    everbloom::kernel().or_raise(py)
}
