//! Reading every byte of a window that may be damaged. `verify` reports what this finds, and `repair`
//! acts on it.

use std::ops::Range;

use super::directories::{self, MISSING, OLDER_COPY, STALE_LIST, WRONG_STORE};
use crate::format::bookmark::{self, Bookmark, Slots};
use crate::format::clock_file::{self, ClockFile, Word};
use crate::format::generations::{Generation, GenerationList, MAX_SEQUENCE, slot_id};
use crate::format::manifest::Manifest;
use crate::format::names::{self, BOOKMARK, CLOCK, GENERATIONS, MANIFEST};
use crate::os::clock;
use crate::os::directory::Directory;
use crate::store::check::verify::verify_store;
use crate::store::locate::{self, Contents};
use crate::store::progress::Report;
use crate::store::sizing::window_bytes;
use crate::{Damage, ErrorKind, Result, StoreId, Verification};

/// Whether the directory holds a window, even one that has lost its manifest.
pub fn is_window(directory: &Directory) -> Result<bool> {
    Ok(match Manifest::read(directory)? {
        Some(Ok(manifest)) => manifest.identity.parameters.window.is_some(),
        _ => directory.inode_of(GENERATIONS)?.is_some() || directory.inode_of(CLOCK)?.is_some(),
    })
}

/// What the window's own files hold, or what they should hold where they are damaged.
pub struct OwnFiles {
    pub manifest: Manifest,
    /// It has only the generations that are alive, and the latest time that is known.
    pub list: GenerationList,
    pub sequence: u64,
    pub bookmark: Bookmark,
}

pub struct WindowSurvey<'a> {
    directory: &'a Directory,
    pub damage: Vec<Damage>,
    /// The damage that no repair can make good.
    pub losses: Vec<Damage>,
}

impl<'a> WindowSurvey<'a> {
    pub fn new(directory: &'a Directory) -> Self {
        Self {
            directory,
            damage: Vec::new(),
            losses: Vec::new(),
        }
    }

    pub fn verify(directory: &'a Directory, report: Report) -> Result<Verification> {
        let (mut survey, mut bytes) = (Self::new(directory), 0);
        if let Some(own) = survey.read_own_files()? {
            bytes = window_bytes(&own.manifest);
            survey.each_generation(&own, report, |directory, report| {
                let found = verify_store(directory, report)?;
                bytes += found.bytes;
                Ok(found.damage)
            })?;
        }
        let damage = survey.damage;
        Ok(Verification { damage, bytes })
    }

    fn note(&mut self, file: &str, bytes: Range<u64>, problem: impl Into<String>) {
        self.damage.push(Damage {
            file: file.into(),
            bytes,
            problem: problem.into(),
        });
    }

    fn lose(&mut self, file: &str, problem: impl Into<String>) {
        self.note(file, 0..0, problem);
        self.losses.extend(self.damage.last().cloned());
    }

    pub fn has_damage_in(&self, file: &str) -> bool {
        self.damage.iter().any(|damage| damage.file == file)
    }

    fn slots(&self, name: &str) -> Result<Option<Slots>> {
        let file = self.directory.find(name, false)?;
        file.as_ref().map(Slots::read).transpose()
    }

    /// `None` if nothing says what the window's parameters are.
    pub fn read_own_files(&mut self) -> Result<Option<OwnFiles>> {
        let Some(manifest) = self.read_manifest()? else {
            return Ok(None);
        };
        let clock = match ClockFile::open(self.directory, manifest.identity.id, false) {
            Err(error) if error.kind() == ErrorKind::Damaged => None,
            clock => Some(clock?),
        };
        let words = || -> Result<_> {
            let get = |word| clock.as_ref().map_or(Ok(None), |clock| clock.get(word));
            Ok((get(Word::Revision)?, get(Word::IsOpen)?))
        };
        if !clock
            .as_ref()
            .map_or(Ok(false), ClockFile::has_sound_words)?
        {
            self.note(CLOCK, 0..clock_file::FILE_BYTES, "it is missing or corrupt");
        }
        let time = clock
            .as_ref()
            .map_or(Ok(None), |clock| clock.get(Word::Time))?;
        // A live writer changes the revision before it changes anything that is read here.
        let noted = self.damage.len();
        loop {
            let before @ (revision, is_open) = words()?;
            let own = self.read_slots(
                &manifest,
                revision.unwrap_or(0) / 2,
                time,
                is_open == Some(0),
            )?;
            if words()? == before {
                return Ok(Some(own));
            }
            self.damage.truncate(noted);
        }
    }

    fn read_manifest(&mut self) -> Result<Option<Manifest>> {
        let manifest = match locate::inspect(self.directory)? {
            Contents::BadManifest(problem) => Err(problem),
            contents => Ok(contents.into_manifest(self.directory)?),
        };
        let slots = self
            .slots(GENERATIONS)?
            .into_iter()
            .flat_map(|slots| slots.decoded)
            .flatten();
        let list = slots
            .filter_map(|slot| GenerationList::from_slot(&slot).ok())
            .next();
        let problem = match (manifest, &list) {
            (Ok(manifest), Some(list)) if self.outvotes(list, &manifest)? => {
                "it is another window's".into()
            }
            (Ok(manifest), _) => return Ok(Some(manifest)),
            (Err(problem), _) => problem,
        };
        match &list {
            Some(_) => self.note(MANIFEST, 0..0, problem),
            None => self.lose(
                MANIFEST,
                format!("{problem}, and no other file has the parameters"),
            ),
        }
        Ok(list.map(|list| Manifest::new(list.identity, None)))
    }

    /// Whether the list and the clock file agree on another id than the manifest's.
    fn outvotes(&self, list: &GenerationList, manifest: &Manifest) -> Result<bool> {
        let id = list.identity.id;
        match self.directory.find(CLOCK, false)? {
            Some(clock) if id != manifest.identity.id => clock_file::is_sound(&clock, id),
            _ => Ok(false),
        }
    }

    /// Checks a file that has two slots, and gives the latest that is sound.
    fn check_slots(
        &mut self,
        name: &str,
        wanted: (StoreId, u64),
        is_closed: bool,
    ) -> Result<Option<Bookmark>> {
        let Some(slots) = self.slots(name)? else {
            self.note(name, 0..0, MISSING);
            return Ok(None);
        };
        for (bytes, problem) in slots.faults(wanted.0, wanted.1, is_closed) {
            self.note(name, bytes, problem);
        }
        Ok(slots.newest(wanted.0).map(|(_, slot)| slot.clone()))
    }

    fn read_slots(
        &mut self,
        manifest: &Manifest,
        least: u64,
        live_time: Option<u64>,
        is_closed: bool,
    ) -> Result<OwnFiles> {
        let (identity, id) = (manifest.identity, manifest.identity.id);
        let bookmark = self.check_slots(BOOKMARK, (id, manifest.bookmark_sequence), is_closed)?;
        let slot = self.check_slots(GENERATIONS, (slot_id(id), least), is_closed)?;
        let mut list = GenerationList::empty(identity);
        let whole = 0..bookmark::FILE_BYTES;
        match slot.as_ref().map(GenerationList::from_slot) {
            Some(Ok(stored)) if stored.identity == identity => list = stored,
            Some(Ok(_)) => self.note(
                GENERATIONS,
                whole.clone(),
                "it does not go with the manifest",
            ),
            Some(Err(fault)) => {
                let problem = fault.problem(&self.directory.path_of(GENERATIONS))?;
                self.note(GENERATIONS, whole.clone(), problem);
            }
            None => {}
        }
        let unlisted =
            directories::used_after(self.directory, &list, self.has_damage_in(GENERATIONS))?;
        if !unlisted.is_empty() && !self.has_damage_in(GENERATIONS) {
            self.note(GENERATIONS, whole, STALE_LIST);
        }

        let live_time = live_time.filter(|&time| time > 0);
        list.time = list
            .time
            .max(live_time)
            .filter(|_| !list.window().follows_the_clock());
        let time = match list.window().follows_the_clock() {
            true => list.time_by_clock(clock::now()),
            false => list.time.unwrap_or(0),
        };
        list.drop_expired(time);
        // Each gets the latest start that it can have had, so that no key is forgotten early.
        for (&(number, id), later) in unlisted.iter().zip((0..unlisted.len() as u64).rev()) {
            list.push(
                number,
                id,
                time.saturating_sub(later * list.window().span()),
            );
            list.time = list
                .time
                .and(list.time.max(list.newest().map(|newest| newest.start)));
        }
        // If the clock file is as stale as the list, nothing says how far the event time had come. The
        // next one would make these generations expire at once, so it must count as the first.
        let is_clock_stale = slot.as_ref().is_some_and(|slot| slot.sequence >= least);
        if list.window().event_time && !unlisted.is_empty() && is_clock_stale {
            list.time = None;
        }
        Ok(OwnFiles {
            manifest: manifest.clone(),
            list,
            sequence: [slot.map_or(0, |slot| slot.sequence), least]
                .into_iter()
                .filter(|&sequence| sequence < MAX_SEQUENCE)
                .fold(0, u64::max),
            bookmark: bookmark.unwrap_or(Bookmark::first(id, &[])),
        })
    }

    /// Has `check` look at each generation that is the store which the window lists.
    pub fn each_generation(
        &mut self,
        own: &OwnFiles,
        report: Report,
        mut check: impl FnMut(&Directory, Report) -> Result<Vec<Damage>>,
    ) -> Result<()> {
        let generations = &own.list.generations;
        let sizes = generations
            .iter()
            .map(|each| directories::bytes(self.directory, each.number));
        let sizes = sizes.collect::<Result<Vec<_>>>()?;
        let (mut before, total) = (0, sizes.iter().sum());
        report(0, total)?;
        for (generation, size) in generations.iter().zip(sizes) {
            let name = names::generation(generation.number);
            let found = self.directory.open_child(&name).and_then(|directory| {
                let manifest = Manifest::read(&directory)?.and_then(Result::ok);
                // A list that was made again has the id of whatever store was there.
                let wanted = (generation.id, own.list.identity.parameters.hashing());
                let identity = manifest.as_ref().map(|manifest| manifest.identity);
                if identity.is_some_and(|found| (found.id, found.parameters.hashing()) != wanted) {
                    return Ok(Err(WRONG_STORE));
                }
                if directories::is_older_copy(&directory, manifest.as_ref(), generation)? {
                    return Ok(Err(OLDER_COPY));
                }
                check(&directory, &mut |done, _| {
                    report(before + done.min(size), total)
                })
                .map(Ok)
            });
            before += size;
            match found {
                Ok(Ok(damage)) if damage.is_empty() => {}
                Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
                _ if self.was_dropped(own, generation) => {}
                Ok(Ok(damage)) => self.damage.extend(damage.into_iter().map(|damage| Damage {
                    file: format!("{name}/{}", damage.file),
                    ..damage
                })),
                Ok(Err(problem)) => self.lose(&name, problem),
                Err(error) if directories::is_absence(&error) => self.lose(&name, MISSING),
                Err(error) => return Err(error),
            }
        }
        report(total, total)
    }

    /// Whether a live writer has dropped the generation since the list was read.
    fn was_dropped(&self, own: &OwnFiles, generation: &Generation) -> bool {
        let latest =
            GenerationList::read(self.directory, &own.list.identity, own.sequence + 1, false);
        latest.is_ok_and(|(latest, _)| !latest.has(generation.number))
    }
}
