//! Windows: stores that forget.
//!
//! A window is a directory of whole stores, its *generations*, which share a seed. New keys go into
//! the newest for one *span*, and then the window *turns* to another. A generation is dropped one window
//! length after its span ends. Every generation but the newest is durable, and never gets another key.

mod addition;
mod cap;
pub mod check;
mod directories;
mod keeper;
mod open_generations;
pub mod reader;
pub mod repair;
pub mod sizing;
pub mod snapshot;
#[cfg(test)]
mod tests;
pub mod timeline;
mod transaction;
mod turning;
mod turns;
mod upkeep;
pub mod writer;
