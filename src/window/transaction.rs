//! Recording a run's keys in a window all at once.

use std::time::SystemTime;

use super::writer::WindowWriter;
use crate::Result;
use crate::filter::hash::Hash;
use crate::format::bookmark::Bookmark;
use crate::format::manifest::Manifest;
use crate::os::clock;
use crate::os::directory::Directory;
use crate::store::write::transaction::Recorder;

impl Recorder for WindowWriter {
    fn directory(&self) -> &Directory {
        self.directory()
    }

    fn manifest(&self) -> Result<Manifest> {
        self.keeper.manifest()
    }

    fn amend_manifest(&self, subject: &str, change: &dyn Fn(&mut Manifest)) -> Result<()> {
        self.amend_manifest(subject, change)
    }

    /// If time makes the window turn before the keys come, the next generation needs room of its own.
    fn reserve(&self, keys: u64) -> Result<()> {
        if keys == 0 {
            return Ok(());
        }
        self.attempting(|sighting, has_turned| {
            self.in_turn(sighting.view, has_turned, |turn, active, most| {
                // Keys that are only refreshed do not move the window on.
                let own = if self.window.refresh {
                    keys
                } else {
                    keys.min(most)
                };
                while let Err(error) = active.writer.exclusive()?.reserve(own) {
                    self.keeper.make_room(turn, active, error)?;
                }
                if keys > most {
                    (self.keeper).require_room_after(sighting.view, active, keys - most)?;
                }
                Ok((0, ()))
            })
        })
    }

    fn record(&self, hashes: &[Hash], known_absent: bool) -> Result<()> {
        let looks = !known_absent || self.window.refresh;
        let mut new = looks.then(|| vec![false; hashes.len()]);
        Ok(self.add_batch(&hashes, new.as_deref_mut())?)
    }

    fn sync_with(&self, bookmark: Option<&[u8]>) -> Result<()> {
        self.sync_with(bookmark)
    }

    fn would_have_forgotten(&self, added: SystemTime) -> bool {
        let age = u128::from(clock::now()).saturating_sub(clock::milliseconds(added));
        self.window.follows_the_clock() && age > self.window.extent().into()
    }

    fn bookmark(&self) -> Result<Bookmark> {
        self.numbered_bookmark()
    }
}
