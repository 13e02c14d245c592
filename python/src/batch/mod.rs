//! Batch calls: reading the keys a piece at a time, and giving back the answers.

mod array;
mod arrow;
mod layouts;
mod mask;
mod objects;
mod piece;
mod run;
mod source;

pub(crate) use piece::{Hashes, Piece, with_keys};
pub use run::{Batch, Target, Work};
