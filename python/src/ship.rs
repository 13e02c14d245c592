//! The calls that make a store or an archive appear whole.

use everbloom::{ShipOptions, Stats};
use pyo3::prelude::*;

use crate::errors::wrong_type;
use crate::interpreter::next;
use crate::options::{Span, StorePath, ship};
use crate::patience::{Progress, Report, wait_for_lock, with_progress};
use crate::results::{self, Record};
use crate::stream::Stream;

/// Runs `make` without the GIL, and again for up to `wait` while the destination has a writer.
fn shipping<'py>(
    py: Python<'py>,
    wait: Option<Span>,
    progress: Option<Progress<'_>>,
    mut make: impl FnMut(Report<'_>) -> everbloom::Result<Stats> + Send,
) -> Record<'py> {
    let stats = wait_for_lock(py, wait.unwrap_or_default().0, || {
        with_progress(py, progress.as_ref(), &mut make)
    })?;
    results::stats(py, &stats)
}

/// Makes a closed, verified copy of a store, also beside a live writer, and describes the copy.
///
/// It appears whole or not at all. With `replace`, it swaps out a store at the destination.
/// `progress(done, total)` counts bytes.
#[pyfunction]
#[pyo3(signature = (path, destination, *, replace=false, wait=None, single_host=false, progress=None))]
pub fn snapshot<'py>(
    py: Python<'py>,
    path: StorePath,
    destination: StorePath,
    replace: bool,
    wait: Option<Span>,
    single_host: bool,
    progress: Option<Progress<'_>>,
) -> Record<'py> {
    let options = ship(replace, single_host);
    shipping(py, wait, progress, |report| {
        everbloom::snapshot(&path.0, &destination.0, &options, report)
    })
}

/// Writes a verified snapshot of a store as a plain tar, also beside a live writer, and describes it.
///
/// `file` is a path, or a binary file object. A path appears whole or not at all. It replaces an
/// earlier export, and any other file only with `replace`. A file object gets nothing until a whole copy
/// is in `TMPDIR`, and is neither flushed nor closed. `progress(done, total)` counts bytes.
#[pyfunction]
#[pyo3(signature = (path, file, *, replace=false, progress=None))]
pub fn export_store<'py>(
    py: Python<'py>,
    path: StorePath,
    file: &Bound<'_, PyAny>,
    replace: bool,
    progress: Option<Progress<'_>>,
) -> Record<'py> {
    let Some(mut stream) = Stream::of(file, "write")? else {
        let (StorePath(file), options) = (file.extract()?, ShipOptions::new().replace(replace));
        return shipping(py, None, progress, |report| {
            everbloom::export(&path.0, &file, &options, report)
        });
    };
    let outcome = shipping(py, None, progress, |report| {
        everbloom::export_to(&path.0, &mut stream, report)
    });
    stream.unless_raised(outcome)
}

/// Makes a store from what `export_store` wrote, and describes it.
///
/// `file` is a path, or a binary file object such as a response or `gzip.open(...)`. Every byte is
/// checked, and the store appears whole or not at all. With `replace`, it swaps out a store at the
/// destination. `progress(done, total)` counts bytes.
#[pyfunction]
#[pyo3(signature = (file, destination, *, replace=false, wait=None, single_host=false, progress=None))]
pub fn import_store<'py>(
    py: Python<'py>,
    file: &Bound<'_, PyAny>,
    destination: StorePath,
    replace: bool,
    wait: Option<Span>,
    single_host: bool,
    progress: Option<Progress<'_>>,
) -> Record<'py> {
    let options = ship(replace, single_host);
    let Some(mut stream) = Stream::of(file, "read")? else {
        let StorePath(file) = file.extract()?;
        return shipping(py, wait, progress, |report| {
            everbloom::import(&file, &destination.0, &options, report)
        });
    };
    let outcome = shipping(py, wait, progress, |report| {
        everbloom::import_from(&mut stream, &destination.0, &options, report)
    });
    stream.unless_raised(outcome)
}

/// Makes an empty store that can be merged with the one at `model`, and describes it.
///
/// It has the model's parameters, seed and size cap. With `replace`, it swaps out a store at the
/// destination.
#[pyfunction]
#[pyo3(signature = (model, destination, *, replace=false, wait=None, single_host=false))]
pub fn create_like<'py>(
    py: Python<'py>,
    model: StorePath,
    destination: StorePath,
    replace: bool,
    wait: Option<Span>,
    single_host: bool,
) -> Record<'py> {
    let options = ship(replace, single_host);
    shipping(py, wait, None, |_| {
        everbloom::create_like(&model.0, &destination.0, &options)
    })
}

/// Makes a store that has every key of the stores at `parts`, and describes it.
///
/// The parts must have one sub-filter each, with the same seed and size, as `create_like` gives them.
/// If their union does not fit that capacity, this raises `FullError`. The store appears whole or not
/// at all. With `replace`, the destination may be one of the parts. `progress(done, total)` counts bytes.
#[pyfunction]
#[pyo3(signature = (parts, destination, *, replace=false, wait=None, single_host=false, progress=None))]
pub fn merge<'py>(
    py: Python<'py>,
    parts: &Bound<'_, PyAny>,
    destination: StorePath,
    replace: bool,
    wait: Option<Span>,
    single_host: bool,
    progress: Option<Progress<'_>>,
) -> Record<'py> {
    if parts.extract::<StorePath>().is_ok() {
        return Err(wrong_type(
            py,
            "parts must be a list of paths, not one path",
        ));
    }
    let (parts, mut paths) = (parts.try_iter()?, Vec::new());
    while let Some(part) = next(&parts)? {
        paths.push(part.extract::<StorePath>()?.0);
    }
    let options = ship(replace, single_host);
    shipping(py, wait, progress, |report| {
        everbloom::merge(&paths, &destination.0, &options, report)
    })
}
