//! Several processes that write to one store.

mod beside;
mod crowd;
mod kills;
mod limits;
mod neighbours;
mod opening;
mod replacing;
mod stopped;
mod support;
