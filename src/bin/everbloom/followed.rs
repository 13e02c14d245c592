//! The stores that a run looks keys up in, any of which may be replaced while it runs.

use std::mem;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use everbloom::{Error, ErrorKind, Footprint, Hashing, Keys, Reader};

use crate::input::{Batch, Quoting};
use crate::progress::{Progress, Unit};
use crate::warning;

/// How long a new store may fail to open before that is worth a warning.
const PATIENCE: Duration = Duration::from_secs(10);

/// The newest store at a path that could be opened.
struct Store<'a> {
    path: &'a Path,
    reader: Reader,
    /// Since when the path has named something that does not open.
    stale_since: Option<Instant>,
    has_warned: bool,
}

impl Store<'_> {
    /// `rsync` replaces a store file by file, and halfway through it looks damaged, while the old one's
    /// maps still give sound answers.
    fn note_failure(&mut self, error: &Error) {
        let since = self.stale_since.get_or_insert_with(Instant::now);
        if since.elapsed() >= PATIENCE && !mem::replace(&mut self.has_warned, true) {
            warning::print(&format!(
                "still answering from the old store, since the new one does not open: {error}"
            ));
        }
    }
}

/// A key is present if any of them has it.
pub struct Followed<'a> {
    stores: Vec<Store<'a>>,
    /// Keys move between stores, as when a list is built again and its additions are then emptied. So a
    /// replaced store is still asked until all of `stores` have been seen to be current together.
    replaced: Vec<Reader>,
    preloads: bool,
    pub quoting: Quoting,
}

impl<'a> Followed<'a> {
    /// There must be at least one path.
    pub fn open(
        paths: impl Iterator<Item = &'a Path>,
        preloads: bool,
        quoting: Quoting,
    ) -> Result<Self> {
        let mut followed = Self {
            stores: Vec::new(),
            replaced: Vec::new(),
            preloads,
            quoting,
        };
        for path in paths {
            let store = followed.take_on(path, Reader::open(path)?)?;
            followed.stores.push(store);
        }
        Ok(followed)
    }

    /// That of the store which is asked for every key.
    pub fn hashing(&self) -> Hashing {
        self.stores[0].reader.hashing()
    }

    /// The key options that each store has noted.
    pub fn notes(&self) -> Result<Vec<Option<String>>, Error> {
        (self.stores.iter().map(|store| store.reader.key_options())).collect()
    }

    /// What a batch of lookups goes through.
    pub fn footprint(&self) -> everbloom::Result<Footprint> {
        let (first, mut others) = (&self.stores[0], self.stores[1..].iter());
        others.try_fold(first.reader.footprint()?, |all, store| {
            Ok(all.and(store.reader.footprint()?))
        })
    }

    /// Says of each key whether it is probably present.
    pub fn look_up(&mut self, batch: &Batch) -> Result<Vec<bool>> {
        loop {
            if self.move_on()? {
                // This lets go of the old stores, unless there has been another change meanwhile.
                self.move_on()?;
            }
            match self.ask_each(batch) {
                Ok(answers) => return Ok(answers),
                // The old store cannot answer any more, so the new one has to.
                Err((at, error))
                    if error.kind() == ErrorKind::Replaced && at < self.stores.len() =>
                {
                    let path = self.stores[at].path;
                    self.stores[at] = self.take_on(path, Reader::open(path)?)?;
                }
                Err((_, error)) => return Err(error.into()),
            }
        }
    }

    /// An error comes with the place of the store that gave it.
    fn ask_each(&self, batch: &Batch) -> Result<Vec<bool>, (usize, Error)> {
        let mut answers = ask(&self.stores[0].reader, batch).map_err(|error| (0, error))?;
        let readers = self.stores.iter().map(|store| &store.reader);
        for (at, reader) in readers.chain(&self.replaced).enumerate().skip(1) {
            let absent = batch.select(&answers, false);
            let found = ask(reader, &absent).map_err(|error| (at, error))?;
            (absent.places().zip(found)).for_each(|(place, is_found)| answers[place] = is_found);
        }
        Ok(answers)
    }

    /// Changes to each new store that opens, and says whether there was any.
    fn move_on(&mut self) -> Result<bool> {
        let mut has_moved = false;
        for at in 0..self.stores.len() {
            let store = &mut self.stores[at];
            if let Ok(false) = store.reader.is_replaced() {
                store.stale_since = None;
                continue;
            }
            match (store.path, Reader::open(store.path)) {
                (path, Ok(reader)) => {
                    let new = self.take_on(path, reader)?;
                    (self.replaced).push(mem::replace(&mut self.stores[at], new).reader);
                    has_moved = true;
                }
                (_, Err(error)) => store.note_failure(&error),
            }
        }
        if !has_moved && self.stores.iter().all(|store| store.stale_since.is_none()) {
            self.replaced.clear();
        }
        Ok(has_moved)
    }

    fn take_on(&mut self, path: &'a Path, reader: Reader) -> Result<Store<'a>> {
        self.quoting.agree_with(path, &reader)?;
        if self.preloads {
            reader.preload(Progress::callback("preloading", Unit::Bytes))?;
        }
        Ok(Store {
            path,
            reader,
            stale_since: None,
            has_warned: false,
        })
    }
}

fn ask(reader: &Reader, keys: &impl Keys) -> Result<Vec<bool>, Error> {
    let mut answers = vec![true; keys.len()];
    reader.contains_batch(keys, &mut answers)?;
    Ok(answers)
}
