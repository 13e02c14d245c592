//! Windows beside an exact model, on a clock that the tests set. No background thread runs, and no
//! flush waits for the disk.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime};

use fastrand::Rng;

use super::directories;
use super::reader::{Stores, WindowReader};
use crate::os::clock;
use crate::os::directory::Directory;
use crate::os::seam::{self, Call, Kind};
use crate::store::locate;
use crate::{ErrorKind, Options, Reader, RepairOptions, Writer};

const DAY: u64 = 86_400_000;
const YEAR: u64 = 365 * DAY;
const TODAY: u64 = 57 * YEAR;

fn set_clock(milliseconds: u64) {
    clock::FAKE.set(Some(milliseconds));
}

fn with_scratch(test: impl FnOnce(&Path)) {
    let scratch = tempfile::tempdir().unwrap();
    set_clock(TODAY);
    seam::unobserved(|| test(scratch.path()));
}

fn week() -> Options {
    let options = Options::new().error_rate(1e-12).capacity(2000).seed(1);
    options.window(Duration::from_millis(7 * DAY))
}

fn keys(numbers: Range<u64>) -> Vec<[u8; 8]> {
    numbers.map(u64::to_le_bytes).collect()
}

fn insert(writer: &Writer, numbers: Range<u64>) {
    let keys = keys(numbers);
    (writer.insert_batch(&keys, &mut vec![false; keys.len()])).unwrap();
}

fn count_present(reader: &Reader, numbers: Range<u64>) -> usize {
    let keys = keys(numbers);
    let mut present = vec![false; keys.len()];
    reader.contains_batch(&keys, &mut present).unwrap();
    present.into_iter().filter(|&present| present).count()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Driver {
    Clock,
    Events,
    Keys,
}

/// When each key's time last started, and what follows from that.
struct Model {
    driver: Driver,
    length: u64,
    generations: u64,
    refresh: bool,
    now: u64,
    started: HashMap<u64, u64>,
}

impl Model {
    fn options(&self) -> Options {
        let options = Options::new()
            .error_rate(1e-12)
            .seed(1)
            .refresh(self.refresh);
        let options = options.generations(self.generations as u32);
        match self.driver {
            Driver::Keys => options.window_keys(self.length),
            _ => (options
                .window(Duration::from_millis(self.length))
                .capacity(2000))
            .event_time(self.driver == Driver::Events),
        }
    }

    #[track_caller]
    fn check(&self, key: u64, is_present: bool) {
        let age = self
            .started
            .get(&key)
            .map_or(u64::MAX, |start| self.now - start);
        assert!(
            is_present || age >= self.length,
            "{key} is gone at the age of {age}"
        );
        let latest = self.length + self.length.div_ceil(self.generations);
        assert!(
            !is_present || age < latest,
            "{key} is there at the age of {age}"
        );
    }

    #[track_caller]
    fn inserted(&mut self, key: u64, is_new: bool) {
        self.check(key, !is_new);
        if is_new {
            self.appended(key);
        } else if self.refresh {
            self.started.insert(key, self.now);
        }
    }

    fn appended(&mut self, key: u64) {
        self.now += u64::from(self.driver == Driver::Keys);
        self.started.insert(key, self.now);
    }

    fn pass(&mut self, time: u64, writer: &Writer) {
        self.now += if self.driver == Driver::Keys { 0 } else { time };
        match self.driver {
            Driver::Clock => set_clock(self.now),
            Driver::Events => (writer
                .advance_time_confirmed(SystemTime::UNIX_EPOCH + Duration::from_millis(self.now)))
            .unwrap(),
            Driver::Keys => {}
        }
    }
}

fn follow_model(store: &Path, mut model: Model, writer_count: usize, random: &mut Rng) {
    let options = model
        .options()
        .shared(writer_count > 1)
        .max_log_size(1 << 16);
    let open = || Writer::open_or_create(store, &options).unwrap();
    let mut writers: Vec<_> = (0..writer_count).map(|_| open()).collect();
    let reader = Reader::open(store).unwrap();
    model.pass(0, &writers[0]);
    for _ in 0..120 {
        let at = random.usize(..writer_count);
        let (writer, count) = (&writers[at], [1, 20, 300][random.usize(..3)]);
        let numbers: Vec<_> = (0..count).map(|_| random.u64(..3000)).collect();
        let keys: Vec<_> = numbers.iter().map(|number| number.to_le_bytes()).collect();
        let mut answers = vec![false; count];
        match random.u8(..20) {
            0..8 => {
                writer.insert_batch(&keys, &mut answers).unwrap();
                (numbers.iter().zip(&answers)).for_each(|(&key, &new)| model.inserted(key, new));
            }
            8 => model.inserted(numbers[0], writer.insert(keys[0]).unwrap()),
            9 => {
                writer.append_batch(&keys).unwrap();
                numbers.iter().for_each(|&key| model.appended(key));
            }
            10..16 => model.pass(random.u64(..=model.length / 3), writer),
            16 if random.u8(..4) == 0 => model.pass(3 * model.length, writer),
            17 => {
                writers.remove(at).close().unwrap();
                writers.push(open());
            }
            _ => writer.sync().unwrap(),
        }
        reader.contains_batch(&keys, &mut answers).unwrap();
        (numbers.iter().zip(&answers)).for_each(|(&key, &present)| model.check(key, present));
        model.check(numbers[0], writers[0].contains(keys[0]).unwrap());
        assert!(reader.stats().unwrap().generations.len() as u64 <= model.generations + 1);
    }
    writers
        .into_iter()
        .for_each(|writer| writer.close().unwrap());
    let (reader, stats) = (Reader::open(store).unwrap(), reader.stats().unwrap());
    (0..3000_u64).for_each(|key| model.check(key, reader.contains(key.to_le_bytes()).unwrap()));
    assert!(stats.closed);
    assert_eq!(
        store.read_dir().unwrap().count(),
        4 + stats.generations.len()
    );
    assert_eq!(crate::verify(store, |_, _| ()).unwrap().damage, []);
}

#[test]
fn every_kind_of_window_keeps_and_forgets_as_an_exact_model_does() {
    let mut random = Rng::with_seed(1);
    for driver in [Driver::Clock, Driver::Events, Driver::Keys] {
        for (generations, refresh, writers) in [
            (1, false, 1),
            (3, true, 1),
            (4, false, 2),
            (7, true, 2),
            (32, false, 1),
        ] {
            let model = Model {
                driver,
                length: if driver == Driver::Keys {
                    1001
                } else {
                    7 * DAY + 1
                },
                generations,
                refresh,
                now: if driver == Driver::Keys { 0 } else { TODAY },
                started: HashMap::new(),
            };
            with_scratch(|store| follow_model(store, model, writers, &mut random));
        }
    }
}

#[test]
fn a_batch_gives_the_answers_of_single_inserts_across_turns() {
    let mut random = Rng::with_seed(2);
    let keys: Vec<_> = (0..20_000)
        .map(|_| random.u64(..4000).to_le_bytes())
        .collect();
    for refresh in [false, true] {
        with_scratch(|place| {
            let options = Options::new().error_rate(0.1).seed(1).refresh(refresh);
            let options = options.window_keys(2002).generations(3).max_log_size(0);
            let [batched, single] = ["batched", "single"]
                .map(|name| Writer::create(place.join(name), &options).unwrap());
            let mut new = vec![false; keys.len()];
            batched.insert_batch(&keys, &mut new).unwrap();
            let one_by_one = keys.iter().map(|key| single.insert(key).unwrap());
            assert!(one_by_one.eq(new));
            assert_eq!(
                batched.stats().unwrap().sub_filters,
                single.stats().unwrap().sub_filters
            );
            assert_eq!(batched.counters().keys_offered, 20_000);
        });
    }
}

#[test]
fn a_reader_forgets_with_no_writer_and_lets_go_of_the_files() {
    with_scratch(|store| {
        insert(&Writer::create(store, &week()).unwrap(), 0..100);
        let reader = Reader::open(store).unwrap();
        let is_mapped = || {
            (std::fs::read_to_string("/proc/self/maps").unwrap_or_default())
                .contains(store.join("00000000.generation").to_str().unwrap())
        };
        set_clock(TODAY + 7 * DAY + 7 * DAY / 4 - 1);
        assert_eq!(count_present(&reader, 0..100), 100);
        assert_eq!(is_mapped(), cfg!(target_os = "linux"));
        set_clock(TODAY + 7 * DAY + 7 * DAY / 4);
        assert_eq!(count_present(&reader, 0..100), 0);
        assert!(!is_mapped());
        // No writer has acted on that reading, so it can still be taken back.
        set_clock(TODAY + DAY);
        assert_eq!(count_present(&reader, 0..100), 100);
    });
}

#[test]
fn a_clock_that_is_set_back_shortens_no_life_whether_or_not_it_is_set_right_again() {
    for set_back in [1, DAY, 30 * DAY, TODAY - DAY] {
        for comes_back_after in [0, 3, 100] {
            with_scratch(|store| {
                let writer = Writer::create(store, &week()).unwrap();
                let reader = Reader::open(store).unwrap();
                insert(&writer, 0..100);
                for day in 0..7 {
                    let error = if day <= comes_back_after { set_back } else { 0 };
                    set_clock(TODAY + day * DAY - error);
                    insert(&writer, (day + 1) * 100..(day + 2) * 100);
                    let inserted = (day + 2) * 100;
                    assert_eq!(count_present(&reader, 0..inserted), inserted as usize);
                }
            });
        }
    }
}

#[test]
fn a_wrong_date_far_ahead_does_not_stop_the_window_once_it_is_corrected() {
    with_scratch(|store| {
        let writer = Writer::create(store, &week()).unwrap();
        let reader = Reader::open(store).unwrap();
        set_clock(TODAY + 70 * YEAR);
        insert(&writer, 0..100);
        for day in 0..30 {
            set_clock(TODAY + day * DAY);
            insert(&writer, (day + 1) * 100..(day + 2) * 100);
            let kept = day.saturating_sub(5) * 100..(day + 2) * 100;
            assert_eq!(count_present(&reader, kept.clone()), kept.count());
            assert_eq!(count_present(&reader, 0..day.saturating_sub(8) * 100), 0);
        }
        let stats = reader.stats().unwrap();
        assert_eq!(stats.time, Some(TODAY + 29 * DAY));
        assert_eq!(stats.generations.last().unwrap().start, TODAY + 28 * DAY);
        writer.close().unwrap();
        set_clock(TODAY + 38 * DAY);
        assert_eq!(count_present(&reader, 0..3100), 0);
    });
}

#[test]
fn the_rate_holds_and_chains_stay_short_through_a_burst_and_a_quiet_spell() {
    with_scratch(|store| {
        let options = week().error_rate(0.01).capacity(8000);
        let writer = Writer::create(store, &options).unwrap();
        let (reader, mut next) = (Reader::open(store).unwrap(), 0);
        let traffic = [
            (2000, 12),
            (200_000, 6),
            (5, 18),
            (200_000, 1),
            (0, 18),
            (200_000, 1),
        ];
        let spans = traffic
            .into_iter()
            .enumerate()
            .flat_map(|(phase, (keys, spans))| vec![(phase, keys); spans]);
        for ((phase, keys), span) in spans.zip(0..) {
            set_clock(TODAY + span * 7 * DAY / 4);
            insert(&writer, next..next + keys);
            next += keys;
            assert!(
                count_present(&reader, 1 << 60..(1 << 60) + 50_000) < 500,
                "in span {span}"
            );
            let stats = reader.stats().unwrap();
            assert!(stats.compound_error_rate <= 0.01);
            let chain = stats
                .generations
                .last()
                .map_or(0, |newest| newest.sub_filters);
            let longest = [1, 7, 1, 3, 3, 1][phase];
            assert!(chain <= longest, "{chain} sub-filters in span {span}");
        }
    });
}

#[test]
fn a_full_window_says_so_forgets_nothing_and_takes_keys_again_as_they_expire() {
    for is_shared in [false, true] {
        with_scratch(|store| {
            const CAP: u64 = 1_000_000;
            let options = week().max_size(Some(CAP)).shared(is_shared);
            let writer = Writer::create(store, &options).unwrap();
            let (reader, mut next) = (Reader::open(store).unwrap(), 0);
            let mut fill = |span: u64, most: u64| {
                set_clock(TODAY + span * 7 * DAY / 4);
                let keys = keys(next..next + most);
                let outcome = writer.insert_batch(&keys, &mut vec![false; keys.len()]);
                next += outcome.map_or_else(
                    |failure| {
                        assert_eq!(failure.error.kind(), ErrorKind::Full);
                        assert!(failure.error.to_string().contains("1000000 bytes"));
                        failure.applied as u64
                    },
                    |()| most,
                );
                let stats = reader.stats().unwrap();
                assert!(stats.bytes - if is_shared { stats.log_bytes } else { 0 } <= CAP);
                next
            };
            // A burst leaves room for the next generation.
            assert_eq!([fill(0, 30_000), fill(1, 5000)], [30_000, 35_000]);
            let full = fill(1, 200_000);
            assert!((70_000..110_000).contains(&full), "{full}");
            assert_eq!(fill(4, 10), full);
            assert!(!writer.insert(7_u64.to_le_bytes()).unwrap());
            assert_eq!(count_present(&reader, 0..full), full as usize);
            assert_eq!(fill(5, 10_000), full + 10_000);
        });
    }
}

#[test]
fn a_prepared_generation_whose_deletion_was_cut_short_is_not_listed() {
    with_scratch(|store| {
        let options = Options::new()
            .error_rate(1e-9)
            .window_keys(800)
            .generations(1);
        let writer = Writer::create(store, &options).unwrap();
        insert(&writer, 0..750);
        assert!(store.join("00000001.generation/MANIFEST").exists());
        let mut removals = 0;
        let fail_after_one = move |call: Call, _| {
            removals += u32::from(Kind::of(&call) == Kind::Remove);
            match removals > 1 {
                true => Err(std::io::Error::from_raw_os_error(libc::EIO)),
                false => Ok(false),
            }
        };
        let directory = writer.window().directory();
        seam::with_hook(Box::new(fail_after_one), || {
            directories::delete_unlisted(directory, 1)
        });
        insert(&writer, 750..900);
        assert_eq!(count_present(&Reader::open(store).unwrap(), 0..900), 900);
    });
}

#[test]
fn a_repair_without_the_list_keeps_a_generation_that_is_damaged_too() {
    with_scratch(|store| {
        let writer = Writer::create(store, &week()).unwrap();
        insert(&writer, 0..100);
        set_clock(TODAY + 2 * DAY);
        insert(&writer, 100..200);
        writer.close().unwrap();
        std::fs::remove_file(store.join("GENERATIONS")).unwrap();
        std::fs::write(store.join("00000000.generation/MANIFEST"), "litter").unwrap();
        crate::repair(store, &RepairOptions::new(), |_, _| ()).unwrap();
        assert_eq!(count_present(&Reader::open(store).unwrap(), 0..200), 200);
    });
}

#[test]
fn a_key_that_is_refreshed_during_a_search_is_found_though_its_generation_is_erased() {
    let store = tempfile::tempdir().unwrap();
    let options = Options::new()
        .error_rate(1e-9)
        .window_keys(100)
        .refresh(true);
    let writer = Writer::create(&store, &options).unwrap();
    writer.insert("kept").unwrap();
    let directory = Directory::open(store.path()).unwrap();
    let manifest = locate::manifest(&directory).unwrap();
    let reader = WindowReader::open(&directory, manifest, false).unwrap();
    reader.preload(&mut |_, _| Ok(())).unwrap();

    let mut searches = 0;
    let found = reader.searching(|view| {
        searches += 1;
        for other in (0..300_u32).filter(|_| searches == 1) {
            writer.insert(other.to_le_bytes())?;
            writer.insert("kept")?;
        }
        Stores(&view.stores).contain(reader.hash(b"kept"))
    });
    assert!(found.unwrap() && searches > 1);
}
