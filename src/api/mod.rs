//! The public handles and functions. Each finds out whether it has a window, and passes the call on.

pub mod export;
pub mod import;
#[cfg(test)]
mod large_batches;
pub mod reader;
pub mod tools;
pub mod writer;
