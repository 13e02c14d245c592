//! The bytes of each of a store's files, as `docs/format.md` describes them.

pub mod archive;
pub mod bookmark;
pub mod clock_file;
pub mod filter_file;
pub mod generations;
pub mod header;
pub mod live_words;
pub mod log_file;
pub mod log_records;
pub mod manifest;
pub mod names;
pub mod record;
pub mod transaction;
