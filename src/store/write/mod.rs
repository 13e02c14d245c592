//! Changing a store. `writer` is the public handle, `tail` sets the bits, and `flusher` decides the
//! order in which they reach the disk.

mod chain_writer;
pub mod create;
mod dirty_pages;
pub mod flusher;
mod health;
mod insert;
pub mod key_set;
mod next_files;
pub mod open;
mod own_files;
pub mod recovery;
mod tail;
pub mod transaction;
pub mod writer;
