//! Noticing that overlayfs has left a map behind.
//!
//! The first writer of a file in a lower layer gets a copy of it. Descriptors follow the copy, but
//! maps stay on the original, which never gets another key.

use std::sync::atomic::Ordering::Relaxed;

use crate::format::filter_file::FilterFile;
use crate::format::header::{STATE_OFFSET, State, claimed_state};
use crate::os::directory::Directory;
use crate::os::file::StoreFile;
use crate::os::overlay::LastLook;
use crate::{Error, ErrorKind, Result};

/// A tail that may have been mapped from a lower layer.
pub struct Watch {
    pub index: usize,
    file: StoreFile,
    /// The state word that the map first had. A writer changes it before it adds a key.
    state_word: u64,
    /// The count that the map first had. A writer that opened before the reader changes only this.
    keys: u64,
    last_look: LastLook,
}

impl Watch {
    /// `None` on any other file system.
    pub fn start(directory: &Directory, tail: &FilterFile) -> Result<Option<Self>> {
        let status = tail.status()?;
        let file = directory.require(&tail.header.name(), false)?;
        // A tail that has been sealed since it was mapped has shown a write through the map.
        let may_be_left_behind = status.state != State::Sealed && file.is_on_overlay()?;
        Ok(may_be_left_behind.then(|| Self {
            index: tail.header.index,
            file,
            state_word: tail.header.state_word(status),
            keys: status.keys,
            last_look: LastLook::never(),
        }))
    }

    /// A quick test that the tail is as it was, with no log, and that no writer has added a key elsewhere.
    #[inline(always)]
    pub fn is_current(&self, tail: &FilterFile) -> bool {
        tail.state_word() == self.state_word && self.last_look.still_holds()
    }

    /// Whether no writer has come yet. Once the map has shown one, it is known to be of the file
    /// that writers use. If only the descriptor shows one, the error is `Replaced`.
    pub fn is_quiet(&self, mapped: &FilterFile) -> Result<bool> {
        let map_has_changed =
            || mapped.state_word() != self.state_word || mapped.count().load(Relaxed) != self.keys;
        if map_has_changed() {
            return Ok(false);
        }
        let look = || {
            let mut word = [0; 8];
            self.file.read(STATE_OFFSET as u64, &mut word)?;
            Ok(u64::from_le_bytes(word) == self.state_word)
        };
        // A writer that takes over a log changes the state word later, and does not wait after that.
        let is_quiet = match claimed_state(self.state_word) {
            State::Logging => look()?,
            _ => self.last_look.look(look)?,
        };
        if is_quiet {
            return Ok(true);
        }
        // The writer may have come between the two readings.
        if map_has_changed() {
            return Ok(false);
        }
        let path = self.file.path();
        let message =
            format!("overlayfs replaced {path:?} with a copy for a writer; open the store again");
        Err(Error::new(ErrorKind::Replaced, message))
    }
}
