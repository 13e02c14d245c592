//! Where the command's data goes: reports and lines of the input.

mod lines;
mod pump;
mod regular;
pub mod staged;
mod standard;
mod stream;

pub use lines::Lines;
pub use standard::print;
pub use stream::Stream;
