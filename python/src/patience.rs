//! Long calls: they run without the GIL, and Ctrl-C stops them.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use everbloom::ErrorKind;
use pyo3::prelude::*;

use crate::errors::{OrRaise, wrong_type};
use crate::interpreter::call;

/// How long work goes on between looks for a signal. A look needs the GIL, which a busy thread hands
/// over only after 5 ms.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// Repeats `attempt` for up to `wait`, while the store has another writer.
pub fn wait_for_lock<T>(
    py: Python<'_>,
    wait: Duration,
    mut attempt: impl FnMut() -> PyResult<everbloom::Result<T>>,
) -> PyResult<T> {
    const POLL: Duration = Duration::from_millis(5);
    let start = Instant::now();
    loop {
        let outcome = attempt()?;
        if !matches!(&outcome, Err(error) if error.kind() == ErrorKind::Locked) {
            return outcome.or_raise(py);
        }
        let left = wait.saturating_sub(start.elapsed());
        if left.is_zero() {
            return outcome.or_raise(py);
        }
        py.detach(|| std::thread::sleep(left.min(POLL)));
        py.check_signals()?;
    }
}

/// The caller's function that hears the work done and the total.
pub struct Progress<'py>(Bound<'py, PyAny>);

impl<'py> FromPyObject<'_, 'py> for Progress<'py> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        match value.is_callable() {
            true => Ok(Self(value.to_owned())),
            false => Err(wrong_type(
                value.py(),
                "progress must be a function, or None",
            )),
        }
    }
}

/// What the library calls with the work done and the total.
pub type Report<'a> = &'a mut dyn FnMut(u64, u64) -> ControlFlow<()>;

/// Runs `work` without the GIL. An exception from `progress` or from a signal's handler cancels it,
/// and is the outer error.
pub fn with_progress<T: Send>(
    py: Python<'_>,
    progress: Option<&Progress<'_>>,
    work: impl FnOnce(Report<'_>) -> everbloom::Result<T> + Send,
) -> PyResult<everbloom::Result<T>> {
    let progress = progress.map(|progress| progress.0.as_unbound());
    let (mut raised, mut last_report) = (None, None::<Instant>);
    let outcome = py.detach(|| {
        work(&mut |done, total| {
            // The last report is the last chance to cancel.
            if done < total && last_report.is_some_and(|last| last.elapsed() < SIGNAL_INTERVAL) {
                return ControlFlow::Continue(());
            }
            // During shutdown only daemon threads run, and nobody waits for their work.
            let reply = Python::try_attach(|py| {
                py.check_signals()?;
                progress.map_or(Ok(()), |it| call(it.bind(py), (done, total)).map(drop))
            });
            last_report = Some(Instant::now());
            match reply {
                Some(Ok(())) => ControlFlow::Continue(()),
                stopped => {
                    raised = stopped.and_then(Result::err);
                    ControlFlow::Break(())
                }
            }
        })
    });
    raised.map_or(Ok(outcome), Err)
}
