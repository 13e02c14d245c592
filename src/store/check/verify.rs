//! Checking a store from end to end.

use std::path::Path;

use super::survey::Survey;
use crate::store::locate;
use crate::store::progress::{ProgressReply, cancellable};
use crate::{Damage, Result};

/// What [`verify`] found.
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

/// Checks every byte of the store at `path`. It only reads, and works beside a live writer.
///
/// Damage is part of the result; an error means that the store could not be looked at. `progress`
/// gets the bytes done and the total, and may [cancel](ProgressReply).
pub fn verify<R: ProgressReply>(
    path: impl AsRef<Path>,
    progress: impl FnMut(u64, u64) -> R,
) -> Result<Verification> {
    let (path, mut progress) = (path.as_ref(), cancellable(progress));
    loop {
        let (verification, swapped_out) = locate::retry_if_replaced(path, |directory| {
            let Survey { damage, bytes, .. } = Survey::run(directory, &mut progress)?;
            Ok((Verification { damage, bytes }, !directory.is_at(path)?))
        })?;
        // A store that was replaced meanwhile has lost its files, which is not damage.
        if verification.is_sound() || !swapped_out {
            return Ok(verification);
        }
    }
}
