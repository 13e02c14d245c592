//! Checking a store from end to end.

use super::survey::Survey;
use crate::os::directory::Directory;
use crate::store::progress::Report;
use crate::{Damage, Result};

/// What [`verify`](crate::verify) found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verification {
    /// Each damaged file and range.
    pub damage: Vec<Damage>,
    /// How many bytes the files have.
    pub bytes: u64,
}

impl Verification {
    /// Whether nothing is damaged.
    pub fn is_sound(&self) -> bool {
        self.damage.is_empty()
    }
}

/// Checks a store that is no window.
pub fn verify_store(directory: &Directory, report: Report) -> Result<Verification> {
    let Survey { damage, bytes, .. } = Survey::run(directory, report)?;
    Ok(Verification { damage, bytes })
}
