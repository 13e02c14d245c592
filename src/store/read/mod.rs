//! Looking keys up, one at a time and in batches. The writer uses the same code.

pub mod batch;
pub mod log_view;
pub mod lookup;
mod overlay;
pub mod store_reader;
pub mod sweep;
