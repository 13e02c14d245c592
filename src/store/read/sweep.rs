//! Taking thousands of keys through the chain together, so that their cache misses overlap.

use std::ops::Range;
use std::sync::Mutex;

use crate::Result;
use crate::filter::hash::Hash;
use crate::filter::keys::Source;
use crate::filter::places::{Flagged, Listed, Place, list_places};
use crate::filter::probe::{Lines, Probes};
use crate::store::chain::Chain;
use crate::store::chain::sub_filter::SubFilter;

/// Keys in one sweep: enough to meet a page table entry again, few enough to stay in the cache.
pub const SWEEP_KEYS: usize = 16_384;
const _: () = assert!(SWEEP_KEYS < Place::MAX as usize);

/// Where a sweep's absent keys go.
pub trait Setter {
    /// Adds the keys that are not found, in order, until the room runs out, and notes which were
    /// there after all. Returns how many keys it got through. After an error, it has added none.
    fn set_each<P: Probes>(&mut self, probes: P) -> Result<(P, usize)>;
}

/// Some consecutive keys of a batch, on their way through the chain.
#[derive(Default)]
pub struct Sweep {
    hashes: Vec<Hash>,
    /// Once there is a list, only the flags of the keys on it are kept up.
    found: Vec<bool>,
    is_listed: bool,
    /// The list: the keys that are not found, in order.
    absent: Vec<Place>,
    candidates: Candidates,
}

impl Sweep {
    /// Hashes all of the keys first. Hashing between prefetches would leave fewer of them in flight.
    pub fn start(&mut self, source: &dyn Source, keys: Range<usize>) {
        self.hashes.resize(keys.len(), Hash::default());
        self.forget_found();
        source.fill(keys.start, &mut self.hashes);
    }

    pub fn clear(&mut self) {
        self.hashes.clear();
        self.forget_found();
    }

    /// Adds keys to a sweep that has not been searched since it was cleared.
    pub fn extend(&mut self, hashes: &[Hash], found: impl Iterator<Item = bool>) {
        self.hashes.extend_from_slice(hashes);
        self.found.extend(found);
    }

    pub fn forget_found(&mut self) {
        cleared(&mut self.found, self.hashes.len());
        self.is_listed = false;
    }

    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    pub fn hashes(&self) -> &[Hash] {
        &self.hashes
    }

    fn flagged(&mut self) -> Flagged<'_> {
        Flagged {
            hashes: &self.hashes,
            found: &mut self.found,
        }
    }

    fn listed(&mut self) -> Listed<'_> {
        Listed::new(&self.hashes, &mut self.absent)
    }

    /// Probing a few keys again costs less than going by a list.
    fn list_if_many_are_found(&mut self) {
        const SAMPLES: usize = 256;
        let sample = self.found.iter().step_by(self.len() / SAMPLES + 1);
        let few = sample.len() / 16;
        if !self.is_listed && sample.filter(|&&found| found).count() > few {
            list_places(false, &self.found, &mut self.absent);
            self.is_listed = true;
        }
    }

    /// Marks the keys that these sub-filters hold.
    pub fn search(&mut self, chain: &Chain, indexes: Range<usize>) -> Result<()> {
        for sub_filter in chain.newest_first(indexes) {
            match sub_filter.file.header.shape.lines_per_key {
                1 => self.search_first_lines(sub_filter)?,
                _ => self.search_several_lines(sub_filter)?,
            }
        }
        Ok(())
    }

    /// Marks the keys whose first line matches.
    pub fn search_first_lines(&mut self, sub_filter: &SubFilter) -> Result<()> {
        self.list_if_many_are_found();
        if self.is_listed {
            let kept = sub_filter.probe(self.listed())?.kept;
            self.absent.truncate(kept);
        } else {
            sub_filter.probe(self.flagged())?;
        }
        Ok(())
    }

    /// The pages of these lines that the next search or setting will touch, in order.
    pub fn pages(&mut self, lines: Lines) -> Vec<usize> {
        self.list_if_many_are_found();
        match self.is_listed {
            true => lines.pages(&self.listed(), |_| true),
            false => lines.pages(&self.flagged(), |_| true),
        }
    }

    fn search_several_lines(&mut self, sub_filter: &SubFilter) -> Result<()> {
        self.list_if_many_are_found();
        let list = self.is_listed.then_some(&self.absent[..]);
        for &place in self.candidates.held_by(sub_filter, &self.hashes, list)? {
            self.found[usize::from(place)] = true;
        }
        if self.is_listed {
            let mut listed = Listed::new(&self.hashes, &mut self.absent);
            for key in 0..listed.len() {
                listed.note(key, self.found[usize::from(listed.places[key])]);
            }
            let kept = listed.kept;
            self.absent.truncate(kept);
        }
        Ok(())
    }

    /// Hands the keys that were not found to `setter`, in order, for as long as it has room. Returns
    /// how many of the sweep's keys, from the first on, now have their answer.
    pub fn set_absent(&mut self, setter: &mut impl Setter) -> Result<usize> {
        self.list_if_many_are_found();
        if !self.is_listed {
            return Ok(setter.set_each(self.flagged())?.1);
        }
        let (Listed { kept, .. }, through) = setter.set_each(self.listed())?;
        let settled = (self.absent.get(through)).map_or(self.len(), |&place| place.into());
        self.absent.truncate(kept);
        Ok(settled)
    }

    /// Whether each of the sweep's keys was found.
    pub fn found(&mut self) -> &[bool] {
        if self.is_listed {
            self.found.fill(true);
            for &place in &self.absent {
                self.found[usize::from(place)] = false;
            }
        }
        &self.found
    }

    /// The keys, and [`found`](Self::found) to change.
    pub fn hashes_and_found(&mut self) -> (&[Hash], &mut [bool]) {
        self.found();
        self.is_listed = false;
        (&self.hashes, &mut self.found)
    }

    /// The hashes of the keys that were not found, in order.
    pub fn absent(&mut self) -> impl Iterator<Item = Hash> {
        if !self.is_listed {
            list_places(false, &self.found, &mut self.absent);
        }
        hashes_at(&self.absent, &self.hashes)
    }
}

/// Where a key has several lines: the keys whose lines have matched so far.
#[derive(Default)]
struct Candidates {
    places: Vec<Place>,
    /// The next line of each.
    lines: Vec<Hash>,
    matched: Vec<bool>,
    /// Which of them matched.
    survivors: Vec<Place>,
}

impl Candidates {
    /// The keys that the sub-filter holds, of those on the list or else of all.
    fn held_by(
        &mut self,
        sub_filter: &SubFilter,
        hashes: &[Hash],
        list: Option<&[Place]>,
    ) -> Result<&[Place]> {
        let mut lines_left = sub_filter.file.header.shape.lines_per_key;
        self.lines.clear();
        if let Some(list) = list {
            list.clone_into(&mut self.places);
            self.lines.extend(hashes_at(list, hashes));
        } else {
            list_matching(sub_filter, hashes, &mut self.matched, &mut self.places)?;
            self.lines
                .extend(hashes_at(&self.places, hashes).map(Hash::next));
            lines_left -= 1;
        }
        while lines_left > 0 && !self.places.is_empty() {
            list_matching(
                sub_filter,
                &self.lines,
                &mut self.matched,
                &mut self.survivors,
            )?;
            lines_left -= 1;
            for (kept, &survivor) in self.survivors.iter().enumerate() {
                self.places[kept] = self.places[usize::from(survivor)];
                if lines_left > 0 {
                    self.lines[kept] = self.lines[usize::from(survivor)].next();
                }
            }
            self.places.truncate(self.survivors.len());
            self.lines.truncate(self.survivors.len());
        }
        Ok(&self.places)
    }
}

fn list_matching(
    sub_filter: &SubFilter,
    hashes: &[Hash],
    matched: &mut Vec<bool>,
    places: &mut Vec<Place>,
) -> Result<()> {
    let found = cleared(matched, hashes.len());
    list_places(
        true,
        sub_filter.probe(Flagged { hashes, found })?.found,
        places,
    );
    Ok(())
}

fn hashes_at(places: &[Place], hashes: &[Hash]) -> impl Iterator<Item = Hash> {
    places.iter().map(|&place| hashes[usize::from(place)])
}

/// Sweeps that calls are done with. New buffers would cost each call their page faults.
#[derive(Default)]
pub struct SweepPool(Mutex<Vec<Sweep>>);

/// These never wait, so lookups do not, nor does a child that was forked while the lock was held.
impl SweepPool {
    pub fn take(&self) -> Sweep {
        let spare = self.0.try_lock().ok().and_then(|mut spares| spares.pop());
        spare.unwrap_or_default()
    }

    pub fn give_back(&self, sweep: Sweep) {
        const MOST: usize = 4;
        if let Ok(mut spares) = self.0.try_lock()
            && spares.len() < MOST
        {
            spares.push(sweep);
        }
    }
}

fn cleared(flags: &mut Vec<bool>, count: usize) -> &mut [bool] {
    flags.clear();
    flags.resize(count, false);
    flags
}
