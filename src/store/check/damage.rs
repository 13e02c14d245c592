//! How damage is reported.

use std::fmt;
use std::ops::Range;

/// One damaged part of a store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The file's name in the store's directory.
    pub file: String,
    /// The bytes in it. Empty if the file is missing or empty.
    pub bytes: Range<u64>,
    /// What is wrong.
    pub problem: String,
}

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            file,
            bytes,
            problem,
        } = self;
        match bytes.is_empty() {
            true => write!(formatter, "{file}: {problem}"),
            false => write!(
                formatter,
                "{file}, bytes {}..{}: {problem}",
                bytes.start, bytes.end
            ),
        }
    }
}
