//! A user who follows a script, notes what each call promises, and carries on after an error.

use std::cell::{RefCell, RefMut};
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::Verdict;
use super::action::{Action, Harm};
use super::machine::has_temporaries;
use super::promises::{Mark, Promise, Promises, RECEIPT, Size, TRANSACTION_KEYS, keys};
use super::world::{Life, Meanwhile, Plan, World};
use crate::format::names::WRITERS;
use crate::os::directory::Directory;
use crate::os::file::StoreFile;
use crate::os::seam::{self, Call};
use crate::store::write::any_writer::{AnyWriter, with_writer};
use crate::{
    BatchError, Builder, Error, ErrorKind, Options, Reader, RepairOptions, Result, ShipOptions,
    Writer,
};

const FIRST_SEED: u64 = 1;

impl Plan {
    /// Runs the script in a world of its own.
    pub fn live(&self) -> Verdict<Life> {
        let world = Rc::new(RefCell::new(World::new(self.clone())));
        let shared = world.clone();
        let hook = move |call: Call, caller| shared.borrow_mut().intercept(call, caller);
        let outcome = seam::with_hook(Box::new(hook), || {
            User::new(&world, self.size).follow(self.script)
        });
        let mut world = world.borrow_mut();
        outcome.map_err(|objection| format!("{objection}\n  after {}", world.story()))?;
        Ok(std::mem::take(&mut world.life))
    }
}

pub struct User<'a> {
    world: &'a RefCell<World>,
    path: PathBuf,
    size: Size,
    writer: Option<Rc<Writer>>,
    is_sharing: bool,
    /// The shared writer that will take the next action.
    peer: Option<Rc<Writer>>,
    /// The roster, locked as an idle member has it.
    survivor: Option<StoreFile>,
}

impl<'a> User<'a> {
    pub fn new(world: &'a RefCell<World>, size: Size) -> Self {
        Self {
            path: world.borrow().machine.store(),
            world,
            size,
            writer: None,
            is_sharing: false,
            peer: None,
            survivor: None,
        }
    }

    pub fn follow(mut self, script: &[Action]) -> Verdict {
        let outcome = script.iter().try_for_each(|&action| {
            self.take_turns();
            self.persist(action)
        });
        // The last moment is recorded, so what dropping does is not seen.
        seam::unobserved(|| (self.writer, self.peer) = (None, None));
        outcome
    }

    fn take_turns(&mut self) {
        if self.is_sharing {
            std::mem::swap(&mut self.writer, &mut self.peer);
        }
    }

    /// If shared writers were killed, another stays in their roster. Then the next is not the first to
    /// come, and must go on from the board as they left it.
    fn share(&mut self) {
        self.is_sharing = true;
        let roster = fs::read(self.path.join(WRITERS)).unwrap_or_default();
        if self.world.borrow().plan.start.may_have_survivor && roster.starts_with(b"EVBL") {
            let open = || Directory::open(&self.path)?.require(WRITERS, true);
            self.survivor = Some(seam::unobserved(open).unwrap());
            self.survivor.iter().for_each(StoreFile::feign_member);
        }
    }

    /// One failed call may cost an error, a poisoned writer, and damage found once more.
    fn persist(&mut self, action: Action) -> Verdict {
        let mut needs_repair = false;
        for _ in 0..4 {
            let result = match needs_repair {
                true => self.perform(Action::Repair),
                false => Ok(()),
            };
            let result = result.and_then(|()| self.perform(action));
            let mut world = self.world.borrow_mut();
            world.meanwhile = None;
            let Err(error) = result else {
                world.pause();
                return Ok(());
            };
            let kind = error.kind();
            needs_repair = kind == ErrorKind::Damaged && world.promises.damaged;
            let is_injected = error.os_error().is_some() || kind == ErrorKind::Poisoned;
            if !(needs_repair || is_injected && world.has_failed()) {
                return Err(format!("{action:?} failed: {error}"));
            }
            world.life.errors.push(error);
            world.pause();
            drop(world);
            if kind == ErrorKind::Poisoned {
                self.writer = None;
            }
        }
        let errors = &self.world.borrow().life.errors;
        Err(format!("{action:?} keeps failing: {errors:?}"))
    }

    fn promises(&self) -> RefMut<'_, Promises> {
        RefMut::map(self.world.borrow_mut(), |world| &mut world.promises)
    }

    /// For the store that the writer has.
    fn promise(&self) -> RefMut<'_, Promise> {
        RefMut::map(self.promises(), |promises| &mut promises.stores[0])
    }

    fn perform(&mut self, action: Action) -> Result<()> {
        self.world.borrow_mut().action = action;
        (self.promises().stores.iter_mut()).for_each(|store| store.is_closed = false);
        match action {
            Action::Open => self.writer().map(drop),
            Action::Share => {
                self.share();
                Ok(())
            }
            Action::OpenCopy => self.open_copy(),
            Action::Insert(percent) => self.insert(self.size.capacity * percent / 100),
            Action::Sync => self.sync(|writer| writer.sync()),
            Action::Bookmark => self.bookmark(),
            Action::BusySync => {
                let writer = self.writer()?;
                self.world.borrow_mut().meanwhile = Some(inserting(writer)?);
                self.bookmark()
            }
            Action::Advance => {
                let writer = self.writer()?;
                let acknowledged = self.promise().acknowledged;
                self.promise().spans.push(acknowledged);
                let time = self.promise().time();
                writer.advance_time(time)
            }
            Action::StartLog if self.size.is_window => self.writer()?.window().start_log(),
            Action::StartLog => self.writer()?.store().start_log(),
            Action::Chores => with_writer!(self.writer()?.any_store(), |writer| writer.do_chores()),
            Action::BusyCheckpoint => self.busy_checkpoint(),
            Action::SetCap => {
                let cap = Some(1 << 40);
                self.writer()?.set_max_size(cap)?;
                self.promise().max_size = cap;
                Ok(())
            }
            Action::Transaction => self.transaction(),
            Action::Close => {
                self.writer()?;
                let writer = Rc::into_inner(self.writer.take().unwrap()).unwrap();
                let acknowledged = self.promise().acknowledged;
                writer.close()?;
                self.promise_synced(acknowledged);
                let peer = self.peer.take().and_then(Rc::into_inner);
                peer.map_or(Ok(()), Writer::close)?;
                let is_clean = !self.is_sharing && !self.world.borrow().has_failed();
                self.promise().is_closed = self.size.is_window && is_clean;
                Ok(())
            }
            Action::Snapshot => self.snapshot(false),
            Action::SnapshotOfLog => self.snapshot(true),
            Action::Build => self.build(),
            Action::Import | Action::Merge | Action::CreateLike => self.ship_closed(action),
            Action::Harm(harm) => {
                self.harm(harm);
                Ok(())
            }
            Action::Repair => self.repair(),
        }
    }

    fn writer(&mut self) -> Result<Rc<Writer>> {
        if let Some(writer) = &self.writer {
            return Ok(writer.clone());
        }
        let action = std::mem::replace(&mut self.world.borrow_mut().action, Action::Open);
        let stats = seam::unobserved(|| Reader::open(&self.path)?.stats());
        if stats.is_ok_and(|stats| !stats.closed && stats.log_bytes == 0) {
            (self.promises().stores.iter_mut()).for_each(|store| store.count_is_estimate = true);
        }
        let writer = match Writer::open(&self.path, &Options::new().shared(self.is_sharing)) {
            Err(error) if error.kind() == ErrorKind::NotFound && !self.promises().exists => {
                self.promises().allow(Promise {
                    seed: FIRST_SEED,
                    ..Promise::default()
                });
                let options = self.size.options(FIRST_SEED).capacity(self.size.capacity);
                Writer::open_or_create(&self.path, &options.shared(self.is_sharing))?
            }
            opened => opened?,
        };
        if self.size.is_window && self.is_sharing {
            // Reading a bookmark that is in doubt writes it again, and the disk must see that.
            writer.bookmark()?;
        }
        let (seed, next) = seam::unobserved(|| -> Result<_> {
            Ok((writer.stats()?.parameters.seed, Mark::after(&writer, 0)?))
        })?;
        if !self
            .promises()
            .stores
            .iter()
            .any(|store| store.seed == seed)
        {
            let message = format!("the store with seed {seed} is back");
            return Err(Error::invalid(message));
        }
        self.promises().settle_on(seed);
        // The user will act on the bookmark that opening gave.
        self.promise_bookmark(next.serial - 1);
        if self.size.is_window {
            let time = self.promise().time();
            writer.advance_time(time)?;
        }
        self.world.borrow_mut().action = action;
        Ok(self.writer.insert(Rc::new(writer)).clone())
    }

    /// Nothing is promised of a copy until it has been opened. If that fails, it is made again.
    fn open_copy(&mut self) -> Result<()> {
        seam::unobserved(|| self.writer = None);
        self.world.borrow_mut().promises_nothing = true;
        let original = self.path.with_file_name("original");
        fs::rename(&self.path, &original).unwrap();
        copy_tree(&original, &self.path);
        fs::remove_dir_all(original).unwrap();
        self.writer()?;
        self.world.borrow_mut().promises_nothing = false;
        Ok(())
    }

    fn promise_bookmark(&self, serial: u64) {
        let mut promise = self.promise();
        promise.bookmark = promise.bookmark.max(serial);
    }

    fn insert(&mut self, count: u64) -> Result<()> {
        let writer = self.writer()?;
        let first = self.promise().acknowledged;
        let result = insert(&writer, first..first + count);
        let failure = result.as_ref().err();
        self.promise().acknowledged += failure.map_or(count, |failure| failure.applied as u64);
        Ok(result?)
    }

    fn sync(&mut self, sync: impl FnOnce(&Writer) -> Result<()>) -> Result<()> {
        let writer = self.writer()?;
        let acknowledged = self.promise().acknowledged;
        sync(&writer)?;
        self.promise_synced(acknowledged);
        Ok(())
    }

    fn promise_synced(&self, keys: u64) {
        let mut promise = self.promise();
        (promise.synced, promise.synced_spans) = (keys, promise.spans.len() as u64);
    }

    fn bookmark(&mut self) -> Result<()> {
        let writer = self.writer()?;
        let acknowledged = self.promise().acknowledged;
        let mark = Mark::after(&writer, acknowledged)?;
        self.sync(|writer| writer.sync_with_bookmark(&mark.encode()))?;
        self.promise_bookmark(mark.serial);
        Ok(())
    }

    fn busy_checkpoint(&mut self) -> Result<()> {
        let writer = self.writer()?;
        let mut meanwhile = Ok(());
        // More keys than the log and the reserved files have room for would wait for the checkpoint.
        let mut insert_and_sync = |room: u64| {
            meanwhile = (self.insert(room.min(self.size.capacity / 25 + 2)))
                .and_then(|()| self.sync(Writer::sync));
        };
        let outcome = match writer.any_store() {
            AnyWriter::Exclusive(writer) if !writer.direct.is_logging() => Ok(()),
            AnyWriter::Exclusive(writer) => {
                let room = writer.log().with_log(|log| log.appender.room())?;
                writer.checkpoint(&mut writer.direct.lock()?, || insert_and_sync(room))
            }
            AnyWriter::Shared(writer) => {
                writer.checkpoint_now(|| insert_and_sync(writer.room_in_log()))
            }
        };
        meanwhile.and(outcome)
    }

    fn transaction(&mut self) -> Result<()> {
        let writer = self.writer()?;
        match writer.prepared()? {
            Some(prepared) if self.promise().is_prepared => return prepared.commit(),
            Some(prepared) => prepared.abort()?,
            None if self.promise().is_prepared => return Ok(()),
            None => {}
        }
        let (mut set, keys) = (writer.key_set()?, keys(TRANSACTION_KEYS));
        set.keep_firsts(&keys, &mut vec![true; keys.len()])?;
        let prepared = writer.prepare(set, RECEIPT, b"a note", None)?;
        self.promise().is_prepared = true;
        prepared.commit()
    }

    /// Announces a store that is about to take the path.
    fn expect_shipment(&self, keys: u64) -> Promise {
        let mut promises = self.promises();
        let seeds = promises.stores.iter().map(|store| store.seed);
        let promise = Promise {
            seed: seeds.max().unwrap_or(FIRST_SEED) + 1,
            acknowledged: keys,
            synced: keys,
            bookmark: keys.min(1),
            count_is_estimate: true,
            ..Promise::default()
        };
        promises.allow(promise.clone());
        promise
    }

    fn snapshot(&mut self, has_log: bool) -> Result<()> {
        let Promise { seed, synced, .. } = self.expect_shipment(self.size.capacity);
        let outside = super::scratch();
        let source = outside.path().join("source");
        // It has just grown, and grows again while it is copied.
        let options = self.size.options(seed).capacity(synced / 2);
        let (mut count, mut steps) = (synced, 0);
        let writer = seam::unobserved(|| -> Result<_> {
            let writer = Writer::create(&source, &options)?;
            insert(&writer, 0..count / 2)?;
            writer.sync_with_bookmark(&Mark::after(&writer, count / 2)?.encode())?;
            if has_log {
                writer.store().start_log()?;
            }
            insert(&writer, count / 2..count)?;
            Ok(writer)
        })?;
        self.world.borrow_mut().meanwhile = Some(Box::new(move |_| {
            steps += 1;
            if steps <= 12 {
                insert(&writer, count..count + synced / 16 + 1).unwrap();
                count += synced / 16 + 1;
                let mark = Mark::after(&writer, count).unwrap();
                writer.sync_with_bookmark(&mark.encode()).unwrap();
            }
        }));
        let options = ShipOptions::new().replace(true);
        let result = crate::snapshot(&source, &self.path, &options, |_, _| ());
        let source_writer = self.world.borrow_mut().meanwhile.take();
        seam::unobserved(|| drop(source_writer));
        result?;
        self.shipped(seed)
    }

    /// Makes a store at the path from closed stores elsewhere.
    fn ship_closed(&mut self, action: Action) -> Result<()> {
        let count = self.size.capacity * u64::from(action != Action::CreateLike);
        let Promise { seed, .. } = self.expect_shipment(count);
        let outside = super::scratch();
        let [whole, half] = ["whole", "half"].map(|name| outside.path().join(name));
        let archive = seam::unobserved(|| -> Result<_> {
            for (path, count) in [(&whole, count), (&half, count / 2)] {
                let options = self.size.options(seed).capacity(2 * self.size.capacity);
                let writer = Writer::create(path, &options)?;
                insert(&writer, 0..count)?;
                writer.sync_with_bookmark(&Mark::after(&writer, count)?.encode())?;
                writer.close()?;
            }
            let mut archive = Vec::new();
            crate::export_to(&whole, &mut archive, |_, _| ()).map(|_| archive)
        })?;
        let (path, options) = (&self.path, &ShipOptions::new().replace(true));
        match action {
            Action::Import => crate::import_from(&archive[..], path, options, |_, _| ()),
            Action::Merge => crate::merge(&[whole, half], path, options, |_, _| ()),
            _ => crate::create_like(whole, path, options),
        }?;
        self.shipped(seed)
    }

    fn build(&mut self) -> Result<()> {
        let Promise { seed, synced, .. } = self.expect_shipment(self.size.capacity);
        let ship = ShipOptions::new().replace(true);
        let mut builder = Builder::new(&self.path, &self.size.options(seed), &ship)?;
        builder.add_batch(&keys(0..synced))?;
        let mark = Mark {
            serial: 1,
            keys: synced,
        };
        builder.set_bookmark(&mark.encode())?;
        builder.finish(|_, _| ())?;
        self.shipped(seed)
    }

    fn shipped(&self, seed: u64) -> Result<()> {
        self.promises().settle_on(seed);
        match self.world.borrow().has_failed() || !has_temporaries(self.path.parent().unwrap()) {
            true => Ok(()),
            false => Err(Error::invalid("an old or unfinished store is left")),
        }
    }

    /// Only a store that was promised is harmed, only once, and not on top of a failed flush.
    fn harm(&self, harm: Harm) {
        let mut world = self.world.borrow_mut();
        if world.promises.exists && !world.promises.damaged && !world.machine.disk.has_forgotten() {
            world.pause();
            let disk = &mut world.machine.disk;
            disk.shelter(0..disk.nodes.len(), false);
            harm.apply(&self.path).unwrap();
            world.machine.observe(true);
            world.promises.damaged = true;
            if let Harm::NoList | Harm::NoClock = harm {
                world.promises.stores[0].synced_spans = 0;
            }
            if harm == Harm::NoBookmark {
                world.promises.stores[0].bookmark = 0;
            }
        }
    }

    fn repair(&mut self) -> Result<()> {
        if let Some(writer) = self.writer.take().and_then(Rc::into_inner) {
            let failure = writer.close().err();
            self.world.borrow_mut().life.errors.extend(failure);
        }
        if self.promises().exists {
            let options = RepairOptions::new().accept_rate(true);
            crate::repair(&self.path, &options, |_, _| ())?;
            let mut promises = self.promises();
            promises.damaged = promises.relapses;
        }
        Ok(())
    }
}

fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let copy = to.join(entry.file_name());
        match entry.file_type().unwrap().is_dir() {
            true => copy_tree(&entry.path(), &copy),
            false => drop(fs::copy(entry.path(), copy).unwrap()),
        }
    }
}

fn insert(writer: &Writer, numbers: Range<u64>) -> Result<(), BatchError> {
    let keys = keys(numbers);
    writer.insert_batch(&keys, &mut vec![false; keys.len()])
}

/// A thread that inserts a few keys at each chance. It stops short of growth, which would wait.
fn inserting(writer: Rc<Writer>) -> Result<Meanwhile> {
    let tail = *writer.stats()?.sub_filters.last().unwrap();
    let mut room = tail.capacity - tail.keys;
    Ok(Box::new(move |promises| {
        let acknowledged = &mut promises.stores[0].acknowledged;
        for _ in 0..room.min(3) {
            room -= 1;
            *acknowledged += u64::from(writer.insert(acknowledged.to_le_bytes()).is_ok());
        }
    }))
}
