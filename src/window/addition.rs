//! Adding a batch of keys to a window.

use super::keeper::Keeper;
use super::open_generations::OpenGeneration;
use super::writer::{Sighting, WindowWriter};
use crate::filter::hash::Hash;
use crate::filter::keys::Source;
use crate::store::read::batch::{self, Call};
use crate::store::read::lookup::Finder;
use crate::store::read::sweep::Sweep;
use crate::store::write::addition::Adder;
use crate::store::write::any_writer::with_writer;
use crate::{BatchError, Result};

impl WindowWriter {
    /// Inserts the keys and says which were `new` or, with no room for answers, appends them.
    pub fn add_batch(
        &self,
        source: &dyn Source,
        new: Option<&mut [bool]>,
    ) -> Result<(), BatchError> {
        (self.keeper.health.require_good()).map_err(|error| error.after(0))?;
        let mut addition = Addition {
            writer: self,
            new,
            offered: Offered::default(),
        };
        batch::run(
            &self.reader().sweeps,
            source,
            0..source.len(),
            &mut addition,
        )
    }
}

/// The keys of a sweep that go on to the newest generation.
#[derive(Default)]
struct Offered {
    hashes: Vec<Hash>,
    /// Where each is in the sweep.
    places: Vec<u16>,
    counted: Vec<bool>,
}

impl Offered {
    fn gather(&mut self, hashes: &[Hash], found: &[bool], takes_found: bool) {
        self.hashes.resize(hashes.len(), Hash::default());
        self.places.resize(hashes.len(), 0);
        let mut kept = 0;
        for ((&hash, &found), place) in hashes.iter().zip(found).zip(0..) {
            (self.hashes[kept], self.places[kept]) = (hash, place);
            kept += usize::from(takes_found | !found);
        }
        self.hashes.truncate(kept);
        self.places.truncate(kept);
        self.counted.resize(kept, false);
    }

    /// Adds them in order until `most` were new, and gives how many it added and how many were new.
    /// `found` and `new` are the whole sweep's, and without `new` the keys are appended.
    fn add_to(
        &mut self,
        keeper: &Keeper,
        active: &OpenGeneration,
        most: u64,
        found: &[bool],
        mut new: Option<&mut [bool]>,
    ) -> Result<(usize, u64)> {
        let (mut done, mut new_keys, total) = (0, 0, self.hashes.len());
        while done < total && new_keys < most {
            let count = (most - new_keys).min((total - done) as u64) as usize;
            let part = &self.hashes[done..][..count];
            let answers = new.is_some().then(|| &mut self.counted[done..][..count]);
            let added = with_writer!(&active.writer, |inner| inner.add_batch(&part, answers));
            let applied = (added.as_ref()).map_or_else(|failure| failure.applied, |()| count);
            let answered = self.places[done..][..applied]
                .iter()
                .zip(&self.counted[done..]);
            new_keys += match &mut new {
                Some(new) => answered.fold(0, |sum, (&place, &counted)| {
                    new[usize::from(place)] = counted & !found[usize::from(place)];
                    sum + u64::from(new[usize::from(place)])
                }),
                None => applied as u64,
            };
            done += applied;
            if let Err(failure) = added {
                let error = keeper.noting_poison(active, failure.error);
                if done == 0 && !error.is_lack_of_room() {
                    return Err(error);
                }
                // Single keys make room, or meet the error again.
                break;
            }
        }
        Ok((done, new_keys))
    }
}

struct Addition<'a> {
    writer: &'a WindowWriter,
    /// `None` for appends.
    new: Option<&'a mut [bool]>,
    offered: Offered,
}

impl Call for Addition<'_> {
    fn prefetch(&self, hashes: &[Hash]) {
        if self.new.is_some() {
            self.writer.reader().prefetch(hashes);
        }
    }

    fn sweep(&mut self, first: usize, sweep: &mut Sweep) -> Result<usize> {
        let (writer, offered) = (self.writer, &mut self.offered);
        let mut new = self
            .new
            .as_deref_mut()
            .map(|new| &mut new[first..][..sweep.len()]);
        let (new_keys, settled) =
            writer.attempting(|Sighting { view, finished }, has_turned| {
                // What an expired generation held is no longer known.
                sweep.forget_found();
                if new.is_some() && writer.searched(view, finished.search(sweep))?.is_none() {
                    return Ok(None);
                }
                let (hashes, found) = sweep.hashes_and_found();
                offered.gather(hashes, found, writer.window.refresh);
                new.iter_mut().for_each(|new| new.fill(false));
                if offered.hashes.is_empty() {
                    return Ok(Some((0, hashes.len())));
                }
                writer.in_turn(view, has_turned, |_, active, most| {
                    let (done, new_keys) =
                        offered.add_to(&writer.keeper, active, most, found, new.as_deref_mut())?;
                    // Where the window moves, the keys after the last new one must be looked for again.
                    let settled = match offered.places[..done].last() {
                        Some(&last) if new_keys == most => usize::from(last) + 1,
                        _ => (offered.places.get(done)).map_or(found.len(), |&place| place.into()),
                    };
                    Ok((new_keys, (new_keys, settled)))
                })
            })?;
        writer.meters.repeats.add(settled as u64 - new_keys);
        Ok(settled)
    }

    fn single(&mut self, position: usize, hash: Hash) -> Result<()> {
        match &mut self.new {
            Some(new) => new[position] = self.writer.add::<false>(hash)?,
            None => _ = self.writer.add::<true>(hash)?,
        }
        Ok(())
    }
}
