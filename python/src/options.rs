//! From Python's arguments to the library's.

use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use everbloom::{Options, ShipOptions};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDate, PyDateTime, PyDelta, PyDict};

use crate::errors::{invalid, wrong_type};
use crate::interpreter::{call, lookup};
use crate::key::bytes_like;

/// The keyword arguments that describe a store and its writer.
#[derive(Clone, Default)]
pub struct Settings {
    pub options: Options,
    /// The library is not told, since Ctrl-C could not stop its waiting.
    pub wait: Duration,
    pub is_shared: bool,
    turn_wait: Option<Duration>,
}

impl Settings {
    /// Each option has a row here, and its type in `_native.pyi`.
    fn set(&mut self, name: &str, value: &Bound<'_, PyAny>) -> PyResult<bool> {
        let options = self.options.clone();
        self.options = match name {
            "error_rate" => options.error_rate(value.extract()?),
            "capacity" => options.capacity(value.extract()?),
            "growth" => options.growth(value.extract()?),
            "tightening" => options.tightening(value.extract()?),
            "no_growth" => options.no_growth(value.extract()?),
            "max_size" => options.max_size(Some(value.extract()?)),
            "seed" => options.seed(value.extract()?),
            "ignore_case" => options.ignore_case(value.extract()?),
            "window" => options.window(value.extract::<Span>()?.0),
            "window_keys" => options.window_keys(value.extract()?),
            "generations" => options.generations(value.extract()?),
            "refresh" => options.refresh(value.extract()?),
            "event_time" => options.event_time(value.extract()?),
            "max_log_size" => options.max_log_size(value.extract()?),
            "single_host" => options.single_host(value.extract()?),
            "shared" => {
                self.is_shared = value.extract()?;
                options.shared(self.is_shared)
            }
            "turn_wait" => options.turn_wait(*self.turn_wait.insert(value.extract::<Span>()?.0)),
            "wait" => {
                self.wait = value.extract::<Span>()?.0;
                options
            }
            _ => return Ok(false),
        };
        Ok(true)
    }

    /// An option that is `None` counts as not given.
    pub fn new(keywords: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let mut settings = Self::default();
        for (name, value) in keywords.into_iter().flatten() {
            let (py, name) = (name.py(), name.extract::<&str>()?);
            match settings.set(name, &value) {
                Ok(true) => {}
                Ok(false) => return Err(wrong_type(py, format!("there is no option {name:?}"))),
                Err(_) if value.is_none() => {}
                Err(error) => {
                    let message = format!("{name} cannot be {value:?}: {}", error.value(py));
                    return Err(match error.is_instance_of::<PyTypeError>(py) {
                        true => wrong_type(py, message),
                        false => invalid(py, message),
                    });
                }
            }
        }
        if settings.turn_wait.is_none() && !settings.wait.is_zero() {
            settings.options = settings.options.turn_wait(settings.wait);
        }
        Ok(settings)
    }
}

pub fn ship(replace: bool, single_host: bool) -> ShipOptions {
    ShipOptions::new().replace(replace).single_host(single_host)
}

/// A `timedelta`, or a number of seconds.
#[derive(Clone, Copy, Default)]
pub struct Span(pub Duration);

impl FromPyObject<'_, '_> for Span {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let seconds: f64 = match value.extract() {
            Err(_) if value.is_instance_of::<PyDelta>() => {
                value.call_method0("total_seconds")?.extract()?
            }
            seconds => seconds?,
        };
        if seconds >= 0.0 {
            return Ok(Self(
                Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX),
            ));
        }
        Err(invalid(value.py(), "a length of time must be zero or more"))
    }
}

/// A `datetime` that has a time zone, a `date` in UTC, or seconds since 1970.
pub struct Moment(pub SystemTime);

impl FromPyObject<'_, '_> for Moment {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        const DAYS_BEFORE_1970: f64 = 719_163.0;
        let py = value.py();
        let seconds: f64 = match value.extract() {
            Ok(seconds) if !value.is_instance_of::<PyBool>() => seconds,
            _ if value.is_instance_of::<PyDateTime>() => {
                if value.call_method0("utcoffset")?.is_none() {
                    return Err(invalid(
                        py,
                        "a datetime needs a time zone, such as datetime.UTC",
                    ));
                }
                value.call_method0("timestamp")?.extract()?
            }
            _ if value.is_instance_of::<PyDate>() => {
                (value.call_method0("toordinal")?.extract::<f64>()? - DAYS_BEFORE_1970) * 86_400.0
            }
            _ => {
                let found = value.get_type().name()?;
                let message =
                    format!("a time must be a datetime, a date or Unix seconds, not {found}");
                return Err(wrong_type(py, message));
            }
        };
        if seconds.is_nan() {
            return Err(invalid(py, "a time cannot be NaN"));
        }
        // Whole microseconds, since a float may be a hair short of its millisecond. The cast saturates,
        // and the library refuses a time that is out of range.
        Ok(Self(
            UNIX_EPOCH + Duration::from_micros((seconds * 1e6).round() as u64),
        ))
    }
}

/// A `str`, `bytes` or `PathLike`. It is made absolute, so that it outlasts a change of directory.
pub struct StorePath(pub PathBuf);

impl FromPyObject<'_, '_> for StorePath {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let py = value.py();
        let path: PathBuf = call(&lookup(py, "os", "fsdecode")?, (value,))?.extract()?;
        let absolute = std::path::absolute(&path);
        absolute
            .map(Self)
            .map_err(|cause| invalid(py, format!("cannot use the path {path:?}: {cause}")))
    }
}

/// A copy of a bytes-like bookmark.
pub struct Bookmark(pub Vec<u8>);

impl FromPyObject<'_, '_> for Bookmark {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let Some(bytes) = bytes_like(&value)? else {
            let found = value.get_type().name()?;
            return Err(wrong_type(
                value.py(),
                format!("a bookmark must be bytes, not {found}"),
            ));
        };
        Ok(Self(bytes))
    }
}
