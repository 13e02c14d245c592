//! The log: a queue in front of the chain, for keys that come slowly or are synced often.
//!
//! A key changes a whole page of the tail for each of its lines, and the disk gets every changed
//! page at each sync. So new keys are appended to the log instead, 16 bytes each, and a sync flushes
//! only those. A *checkpoint* later sets the bits of millions of keys at once.

pub mod appender;
pub mod checkpoint;
mod flush_turns;
pub mod lifecycle;
pub mod policy;
pub mod queue;
pub mod signals;
#[cfg(test)]
mod tests;
pub mod worker;
