//! A parser for each format of input.

mod csv;
mod header;
mod json_lines;
mod plain;
mod table;

pub use json_lines::JsonLines;
pub use plain::Plain;
pub use table::Table;
