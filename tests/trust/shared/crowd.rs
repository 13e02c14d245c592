//! Eight writers and two readers on one store, with a ledger of what each was told.
//!
//! The keys come in blocks. The writers race through the same few blocks, and move on only when three
//! of them have offered each.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use everbloom::{ErrorKind, Options, Reader, Writer};
use fastrand::Rng;

use super::support::*;
use crate::support::process::{self, Child, SharedNumber, SharedNumbers};
use crate::support::*;

pub const WRITERS: usize = 8;
const OFFERS: u32 = 3;
const BLOCK_KEYS: u64 = 100;
const BLOCKS: u64 = 400;
const OPEN_BLOCKS: u64 = 4;
const KEYS: u64 = BLOCKS * BLOCK_KEYS;

struct Ledger {
    /// The first block that too few writers have offered.
    frontier: SharedNumber,
    is_over: SharedNumber,
    lives: SharedNumber,
    /// Batches in which some keys were new and others were not.
    split_batches: SharedNumber,
    reader_passes: SharedNumbers,
    /// For each block, a bit for each writer that has offered all of it.
    offered_by: SharedNumbers,
    /// For each writer, the first key and the end of the call whose answers it has not recorded.
    unrecorded: SharedNumbers,
    times_new: SharedNumbers,
    /// For each key, how many writers died before they had recorded its answer.
    lost_answers: SharedNumbers,
}

impl Ledger {
    fn at(place: &Path) -> Self {
        let number = |name| SharedNumber::at(&place.join(name));
        let numbers = |name, count| SharedNumbers::at(&place.join(name), count);
        Self {
            frontier: number("frontier"),
            is_over: number("is_over"),
            lives: number("lives"),
            split_batches: number("split_batches"),
            reader_passes: numbers("reader_passes", 2),
            offered_by: numbers("offered_by", BLOCKS),
            unrecorded: numbers("unrecorded", WRITERS as u64),
            times_new: numbers("times_new", KEYS),
            lost_answers: numbers("lost_answers", KEYS),
        }
    }

    fn is_over(&self) -> bool {
        self.is_over.load(SeqCst) != 0
    }

    fn offered_by(&self, block: u64) -> u64 {
        self.offered_by[block as usize].load(SeqCst)
    }

    fn open_blocks(&self) -> Range<u64> {
        let mut first = self.frontier.load(SeqCst);
        while first < BLOCKS && self.offered_by(first).count_ones() >= OFFERS {
            first += 1;
        }
        self.frontier.fetch_max(first, SeqCst);
        first..BLOCKS.min(first + OPEN_BLOCKS)
    }

    fn record(&self, seat: usize, numbers: Range<u64>, insert: impl FnOnce(&mut [bool])) {
        let mut new = vec![false; numbers.clone().count()];
        self.unrecorded[seat].store(numbers.start << 32 | numbers.end, SeqCst);
        insert(&mut new);
        for (number, &is_new) in numbers.zip(&new) {
            self.times_new[number as usize].fetch_add(is_new.into(), SeqCst);
        }
        self.unrecorded[seat].store(0, SeqCst);
        let is_split = new.contains(&true) && new.contains(&false);
        self.split_batches.fetch_add(is_split.into(), SeqCst);
    }

    fn note_lost_answers(&self, seat: usize) {
        let call = self.unrecorded[seat].load(SeqCst);
        for number in call >> 32..call & u64::from(u32::MAX) {
            self.lost_answers[number as usize].fetch_add(1, SeqCst);
        }
        self.unrecorded[seat].store(0, SeqCst);
    }
}

fn keys_of(block: u64) -> Range<u64> {
    block * BLOCK_KEYS..(block + 1) * BLOCK_KEYS
}

/// A child's path is the place, and then its number.
fn place_and_seat(path: &Path) -> (&Path, usize) {
    let seat = path.file_name().unwrap().to_str().unwrap();
    (path.parent().unwrap(), seat.parse().unwrap())
}

fn write(path: &Path, options: &Options) {
    let (place, seat) = place_and_seat(path);
    // In a PID namespace, the last writer in this seat may outlive the process that was waited for.
    let seat_lock = File::create(path).unwrap();
    rustix::fs::flock(&seat_lock, rustix::fs::FlockOperation::LockExclusive).unwrap();
    let ledger = Ledger::at(place);
    ledger.note_lost_answers(seat);
    let mut random = Rng::with_seed(ledger.lives.fetch_add(1, SeqCst));
    let open = || Writer::open_or_create(place.join("store"), options).unwrap();
    let mut writer = open();
    while !ledger.is_over() {
        let is_due = |&block: &u64| ledger.offered_by(block) & 1 << seat == 0;
        let Some(block) = ledger.open_blocks().find(is_due) else {
            std::thread::sleep(Duration::from_micros(500));
            continue;
        };
        let numbers = keys_of(block);
        if random.bool() {
            let batch = keys(numbers.clone());
            ledger.record(seat, numbers, |new| {
                writer.insert_batch(&batch, new).unwrap()
            });
        } else {
            for number in numbers {
                let insert = |new: &mut [bool]| new[0] = writer.insert(key(number)).unwrap();
                ledger.record(seat, number..number + 1, insert);
            }
        }
        ledger.offered_by[block as usize].fetch_or(1 << seat, SeqCst);
        match random.u8(..100) {
            0..10 => writer.sync().unwrap(),
            10..20 => writer.sync_with_bookmark(&key(block)).unwrap(),
            20 => {
                writer.close().unwrap();
                writer = open();
            }
            _ => {}
        }
    }
    writer.close().unwrap();
}

/// Reader 0 keeps its handle. Reader 1 opens a new one for each pass, and verifies the store.
fn read(path: &Path) {
    let (place, seat) = place_and_seat(path);
    let (ledger, store) = (Ledger::at(place), place.join("store"));
    wait_until(|| ledger.offered_by(0) != 0);
    let (mut reader, mut random) = (Reader::open(&store).unwrap(), Rng::with_seed(1));
    loop {
        let (is_last, open) = (ledger.is_over(), ledger.open_blocks());
        // Newest first, since that is the one that a race would lose.
        let recent = (open.start.saturating_sub(20)..open.end).rev();
        for block in recent.chain([random.u64(..BLOCKS)]) {
            if ledger.offered_by(block) != 0 {
                assert!(reader.contains(key(keys_of(block).end - 1)).unwrap());
                assert_has(&reader, keys_of(block));
            }
        }
        if let Ok(bookmark) = reader.bookmark().unwrap().try_into() {
            assert_has(&reader, keys_of(u64::from_le_bytes(bookmark)));
        }
        ledger.reader_passes[seat].fetch_add(1, SeqCst);
        if is_last {
            return assert_has(&reader, 0..KEYS);
        }
        if seat == 1 {
            assert_sound(&store);
            reader = Reader::open(&store).unwrap();
        }
        std::thread::sleep(Duration::from_millis(1 + 4 * seat as u64));
    }
}

#[derive(Debug, Default)]
pub struct Counts {
    pub stores: u64,
    pub keys: u64,
    /// Their inserter died before it had recorded the answer.
    pub keys_whose_answer_was_lost: u64,
    pub false_positives: u64,
    pub split_batches: u64,
    pub growths: u64,
    pub reader_passes: u64,
}

/// The command that the writer or reader with this number runs behind.
pub type Wrapper = fn(usize) -> &'static [&'static str];

pub struct Crowd {
    pub writers: Vec<Child>,
    readers: [Child; 2],
    pub store: PathBuf,
    ledger: Ledger,
    wrapper: Wrapper,
}

impl Crowd {
    /// A test that starts a crowd calls this first.
    pub fn play(error_rate: f64) {
        let options = shared(options(error_rate, 500).growth(1.5).tightening(0.5));
        process::play("writer", |path| write(path, &options));
        process::play("reader", read);
    }

    /// They start together, on a store that does not exist yet.
    pub fn start(place: &Path, wrapper: Wrapper) -> Self {
        let start = |role, seat| Self::seat(place, wrapper, role, seat);
        Self {
            ledger: Ledger::at(place),
            writers: (0..WRITERS).map(|seat| start("writer", seat)).collect(),
            readers: [0, 1].map(|seat| start("reader", seat)),
            store: place.join("store"),
            wrapper,
        }
    }

    fn seat(place: &Path, wrapper: Wrapper, role: &str, seat: usize) -> Child {
        Child::start(wrapper(seat), role, &place.join(seat.to_string()))
    }

    /// How many blocks are done, or `None` once all are.
    pub fn progress(&mut self) -> Option<u64> {
        for child in self.writers.iter_mut().chain(&mut self.readers) {
            assert_eq!(child.0.try_wait().unwrap(), None, "a child ended");
        }
        Some(self.ledger.open_blocks().start).filter(|&done| done < BLOCKS)
    }

    /// Returns false if there are none left.
    pub fn wait_for_blocks(&mut self, count: u64) -> bool {
        let due = self.progress().unwrap_or(BLOCKS) + count;
        wait_until(|| self.progress().is_none_or(|done| done >= due));
        self.progress().is_some()
    }

    /// Kills these writers, and starts others in their seats.
    pub fn kill(&mut self, seats: Range<usize>) {
        self.writers[seats.clone()].iter_mut().for_each(Child::kill);
        for seat in seats {
            let place = self.store.parent().unwrap();
            self.writers[seat] = Self::seat(place, self.wrapper, "writer", seat);
        }
    }

    /// Whether a growth has put the next sub-filter in place, and has not sealed the last one yet.
    pub fn is_growing(&self) -> bool {
        let has_file = |index: usize| self.store.join(format!("{index:04}.filter")).exists();
        match Reader::open(&self.store).and_then(|reader| reader.stats()) {
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            stats => has_file(stats.unwrap().sub_filters.len()),
        }
    }

    /// Lets them finish, and checks the ledger and the store.
    pub fn finish(mut self, counts: &mut Counts) {
        while self.wait_for_blocks(1) {}
        let (ledger, store) = (&self.ledger, &self.store);
        ledger.is_over.store(1, SeqCst);
        self.writers.drain(..).for_each(Child::finish);
        self.readers.into_iter().for_each(Child::finish);
        assert_closed(store);
        assert_whole(store, 0..KEYS);

        for (number, times) in ledger.times_new.iter().enumerate() {
            match (times.load(SeqCst), ledger.lost_answers[number].load(SeqCst)) {
                (0, 0) => counts.false_positives += 1,
                (0, _) => counts.keys_whose_answer_was_lost += 1,
                (times, _) => assert_eq!(times, 1, "key {number} was new more than once"),
            }
        }
        let stats = Reader::open(store).unwrap().stats().unwrap();
        assert!(measured_rate(store, 50_000) <= stats.parameters.error_rate);
        counts.stores += 1;
        counts.keys += KEYS;
        counts.growths += stats.sub_filters.len() as u64 - 1;
        counts.split_batches += ledger.split_batches.load(SeqCst);
        counts.reader_passes += ledger
            .reader_passes
            .iter()
            .map(|passes| passes.load(SeqCst))
            .sum::<u64>();
    }
}
