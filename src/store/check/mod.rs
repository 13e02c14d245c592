//! One scan of every byte of a store, which `verify` reports and `repair` acts on.

pub mod damage;
mod findings;
pub mod repair;
pub mod survey;
pub mod verify;
