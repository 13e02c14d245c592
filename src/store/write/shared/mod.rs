//! Several processes that write to one store.
//!
//! A shared writer is a reader that may take a turn at the end of the log. It searches the chain
//! first, and in its turn only asks the pending keys and appends. No key bypasses the log, so the
//! chain changes only in checkpoints, each of which one process runs from start to end.
//!
//! There is one answer to every death that may have left work half done: the board is marked as
//! unsound, and the next writer that needs it recovers the store as after any crash.

mod board;
mod queue;
mod upkeep;
pub mod writer;
