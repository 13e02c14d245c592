//! Batch calls: reading the keys a piece at a time, and giving back the answers.

mod array;
mod arrow;
mod objects;
mod piece;
mod run;
mod source;

pub use piece::Piece;
pub use run::{Batch, Target};
