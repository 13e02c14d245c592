//! Changing a store.
//!
//! `any_writer` is an exclusive writer or a `shared` one. In the first, `store_writer` sends each key to
//! the `log` or straight to the chain. There `tail` sets the bits, and `flusher` decides the order in
//! which they reach the disk.

pub mod addition;
pub mod any_writer;
pub mod bulk;
mod chain_writer;
pub mod counters;
pub mod create;
mod dirty_pages;
pub mod flusher;
pub mod health;
mod insert;
pub mod key_set;
pub mod log;
mod next_files;
pub mod open;
pub mod own_files;
pub mod recovery;
pub mod shared;
pub mod sole_writer;
pub mod store_writer;
pub mod tail;
pub mod transaction;
