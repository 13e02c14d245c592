//! everbloom's Python extension. It converts arguments and results, and has no filter logic.

mod batch;
mod builder;
mod errors;
mod functions;
mod handle;
mod interpreter;
mod key;
mod options;
mod patience;
mod reader;
mod results;
mod ship;
mod slot;
mod stream;
mod writer;

// A handle's state is guarded by the GIL.
#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::builder::Builder;
    #[pymodule_export]
    use crate::functions::{kernel, plan, repair, verify};
    #[pymodule_export]
    use crate::handle::Handle;
    #[pymodule_export]
    use crate::reader::Reader;
    #[pymodule_export]
    use crate::ship::{create_like, export_store, import_store, merge, snapshot};
    #[pymodule_export]
    use crate::writer::Writer;

    #[pymodule_export]
    const MAX_BOOKMARK_BYTES: usize = everbloom::MAX_BOOKMARK_BYTES;
    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
