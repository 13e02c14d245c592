//! The handle that only looks.

use std::ffi::OsStr;

use pyo3::prelude::*;

use crate::batch::Target;
use crate::handle::Handle;
use crate::options::StorePath;
use crate::slot::{Role, Slot, Store};

/// Opens a store for reading. That reads only headers, so it is quick at any size.
///
/// A reader never writes and never waits, and sees a live writer's keys at once. It works in a forked
/// child, and a pickled one opens its path again.
#[pyclass(frozen, extends = Handle, module = "everbloom")]
pub struct Reader;

impl Reader {
    fn of(slot: Slot) -> PyClassInitializer<Self> {
        PyClassInitializer::from(Handle(slot)).add_subclass(Self)
    }
}

#[pymethods]
impl Reader {
    #[new]
    fn new(py: Python<'_>, path: StorePath) -> PyResult<PyClassInitializer<Self>> {
        let slot = Slot::new(path.0, Role::Reader, None);
        slot.pin(py)?;
        Ok(Self::of(slot))
    }

    /// Whether the path now names another store. If so, open it again: this reader keeps the old one.
    fn is_replaced(this: &Bound<'_, Self>) -> PyResult<bool> {
        this.as_super()
            .get()
            .0
            .detached(this.py(), |store| match store {
                Store::Reader(reader) => reader.is_replaced(),
                Store::Writer(_) => unreachable!("only a reader has this method"),
            })
    }

    #[staticmethod]
    fn _unpickle(py: Python<'_>, path: StorePath) -> PyResult<Bound<'_, Self>> {
        Bound::new(py, Self::of(Slot::new(path.0, Role::Reader, None)))
    }

    fn __reduce__<'a, 'py>(
        this: &'a Bound<'py, Self>,
    ) -> PyResult<(Bound<'py, PyAny>, (&'a OsStr,))> {
        let slot = &this.as_super().get().0;
        slot.require_not_closed(this.py())?;
        Ok((
            this.get_type().getattr("_unpickle")?,
            (slot.path.as_os_str(),),
        ))
    }
}
