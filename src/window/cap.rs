//! Sharing a window's size cap among its generations, each of which has a cap of its own.
//!
//! A store's last sub-filter takes all that its cap leaves. So a generation gets only half of the free
//! room at a time, or one burst could leave the next generations none.

use super::directories;
use crate::format::manifest::Manifest;
use crate::os::directory::Directory;
use crate::store::plan::simulate;
use crate::store::sizing::{least_bytes, window_bytes};
use crate::{Error, ErrorKind, Parameters, Result};

/// How much room it takes to make a generation.
#[derive(Clone, Copy)]
pub enum Need {
    /// Its first sub-filter may shrink.
    Any,
    Whole,
    /// The active generation may take half of the room meanwhile.
    Double,
}

/// The most bytes that one generation could take.
#[derive(Clone, Copy)]
pub struct Room {
    cap: u64,
    bytes: u64,
    /// In a window of keys, nothing expires while none can be added.
    frees_with_time: bool,
}

impl Room {
    /// `None` if the window has no cap. `growing` is another generation that may still grow, with the
    /// bytes that it may grow to.
    pub fn find(
        window: &Directory,
        manifest: &Manifest,
        number: u64,
        growing: Option<(u64, u64)>,
    ) -> Result<Option<Self>> {
        let Some(cap) = manifest.max_size else {
            return Ok(None);
        };
        let mut taken = window_bytes(manifest);
        for other in directories::numbers(window)?
            .into_iter()
            .filter(|&other| other != number)
        {
            let claimed = growing
                .filter(|growing| growing.0 == other)
                .map_or(0, |growing| growing.1);
            taken = taken.saturating_add(directories::bytes(window, other)?.max(claimed));
        }
        let bytes = cap.saturating_sub(taken);
        let frees_with_time =
            (manifest.identity.parameters.window).is_some_and(|window| !window.counts_keys());
        Ok(Some(Self {
            cap,
            bytes,
            frees_with_time,
        }))
    }

    /// The cap of a new generation.
    pub fn first_cap(self, window: &Directory, parameters: &Parameters, need: Need) -> Result<u64> {
        let planned = simulate(*parameters, None, 0)?.bytes;
        let least = match need {
            Need::Any => least_bytes(),
            Need::Whole => planned,
            Need::Double => 2 * planned,
        };
        (self.require(window, least)).map(|()| planned.clamp(self.bytes / 2, self.bytes))
    }

    pub fn require(self, window: &Directory, bytes: u64) -> Result<()> {
        match bytes <= self.bytes {
            true => Ok(()),
            false => Err(self.full(window)),
        }
    }

    /// The cap for a generation that has this one, which may be from before the window's changed.
    pub fn fitted(self, current: Option<u64>) -> u64 {
        current
            .filter(|&current| current <= self.bytes)
            .unwrap_or(self.bytes / 2)
    }

    /// The next cap for a generation that has filled this one.
    pub fn raised(self, current: u64) -> Option<u64> {
        let free = self.bytes.checked_sub(current).filter(|&free| free > 0)?;
        Some(current + free.min(least_bytes().max(free / 2)))
    }

    pub fn full(self, window: &Directory) -> Error {
        let message = format!(
            "{:?} is full, since its size cap is {} bytes and no key is forgotten early; raise the cap \
             or remove it{}",
            window.path(),
            self.cap,
            if self.frees_with_time {
                ", or wait until keys expire"
            } else {
                ""
            },
        );
        Error::new(ErrorKind::Full, message)
    }
}
