//! The names in a store's directory.

use std::ffi::OsStr;

use crate::filter::schedule::MAX_SUB_FILTERS;

pub const MANIFEST: &str = "MANIFEST";
pub const BOOKMARK: &str = "BOOKMARK";
pub const TRANSACTION: &str = "TRANSACTION";

/// Whatever has this prefix is ours to delete.
pub const TEMPORARY_PREFIX: &str = ".everbloom-tmp-";

pub fn sub_filter(index: usize) -> String {
    format!("{index:04}.filter")
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Name {
    Manifest,
    Bookmark,
    Transaction,
    SubFilter(usize),
    Temporary,
    /// Found at the root of a file system, which may be a store's directory.
    LostAndFound,
    Foreign,
}

impl Name {
    pub fn of(name: &OsStr) -> Self {
        match name.to_str().unwrap_or_default() {
            MANIFEST => Self::Manifest,
            BOOKMARK => Self::Bookmark,
            TRANSACTION => Self::Transaction,
            "lost+found" => Self::LostAndFound,
            name if name.starts_with(TEMPORARY_PREFIX) => Self::Temporary,
            name => (0..MAX_SUB_FILTERS)
                .find(|&index| name.ends_with(".filter") && name == sub_filter(index))
                .map_or(Self::Foreign, Self::SubFilter),
        }
    }
}
