//! Looking keys up, one at a time and in batches. The writer uses the same code.

pub mod batch;
pub mod footprint;
pub mod large_batch;
pub mod log_view;
pub mod lookup;
mod overlay;
pub mod partition;
pub mod store_reader;
pub mod sweep;
pub mod walk;
