//! The files of a store, and the one seam to the operating system (`sys`).

pub mod access;
pub mod bookmark;
pub mod directory;
pub mod file;
pub mod filter_file;
pub mod header;
pub mod lock;
pub mod manifest;
#[allow(unsafe_code)]
pub mod mapping;
pub mod names;
pub mod paging;
pub mod record;
#[allow(unsafe_code)]
mod sys;
pub mod transaction;
