//! Making a store that appears whole or not at all: builds and snapshots.

pub mod builder;
mod log_copy;
pub mod snapshot;
mod spool;
pub mod staging;
