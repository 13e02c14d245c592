//! Whatever appears whole or not at all: builds, snapshots, merges, exports and imports.

pub mod archive_file;
pub mod builder;
pub mod like;
mod log_copy;
pub mod members;
pub mod merge;
pub mod pack;
mod page_output;
pub mod snapshot;
mod spool;
pub mod staging;
mod union_size;
pub mod unpack;
pub mod workspace;
