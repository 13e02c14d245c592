//! Stores: reading, writing, growing, recovering, checking and shipping them.

mod batch;
pub mod builder;
mod chain;
mod create;
pub mod damage;
mod durability;
mod findings;
mod growth;
mod insert;
mod locate;
mod lookup;
pub mod options;
pub mod plan;
mod progress;
pub mod reader;
mod recovery;
pub mod repair;
pub mod snapshot;
mod spool;
mod staging;
pub mod stats;
mod sub_filter;
mod survey;
mod sweep;
pub mod verify;
pub mod writer;
