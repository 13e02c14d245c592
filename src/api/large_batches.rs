//! A partitioned batch is the same as single calls in order. These tests force it on small stores.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use fastrand::Rng;
use tempfile::tempdir;

use crate::format::header::Header;
use crate::os::directory::Directory;
use crate::store::read::footprint::{FORCED, Plan};
use crate::store::read::partition::MOST_BUCKETS;
use crate::{BatchError, ErrorKind, Options, Reader, Result, Writer};

type Key = [u8; 4];

/// Few kinds make repeats and crowded buckets.
fn keys(random: &mut Rng, count: usize, kinds: u32) -> Vec<Key> {
    (0..count)
        .map(|_| random.u32(..kinds).to_le_bytes())
        .collect()
}

fn any_plan(random: &mut Rng) -> Plan {
    let is_on_disk = random.bool();
    Plan {
        keys: random.choice([300, 5000, 100_000]).unwrap(),
        lines: random.choice([500, 40_000]).unwrap(),
        buckets: random.choice([1, 7, 64, MOST_BUCKETS]).unwrap(),
        is_on_disk,
        exceeds_memory: is_on_disk && random.bool(),
    }
}

/// At the high rates, which key counts as new depends on the order of many.
fn any_options(random: &mut Rng) -> Options {
    let (rate, tightening) = random
        .choice([
            (0.5, 0.5),
            (0.05, 0.85),
            (0.01, 0.85),
            (1e-3, 0.5),
            (1e-9, 0.85),
        ])
        .unwrap();
    let options = Options::new().error_rate(rate).seed(random.u64(..));
    let options = options.capacity(random.choice([20, 1000, 30_000]).unwrap());
    match random.u8(..4) {
        0 => options.no_growth(true),
        _ => options.tightening(tightening),
    }
}

fn forced<T>(plan: Plan, call: impl FnOnce() -> T) -> T {
    FORCED.set(Some(plan));
    let outcome = call();
    FORCED.set(None);
    outcome
}

/// The answers up to the first error, and its kind.
type Outcome = (Vec<bool>, Option<ErrorKind>);

fn singly(keys: &[Key], call: impl Fn(&Key) -> Result<bool>) -> Outcome {
    let mut answers = Vec::new();
    let done = (keys.iter()).try_for_each(|key| call(key).map(|answer| answers.push(answer)));
    (answers, done.err().map(|error| error.kind()))
}

fn batched(
    plan: Plan,
    keys: &[Key],
    call: impl FnOnce(&mut [bool]) -> Result<(), BatchError>,
) -> Outcome {
    let mut answers = vec![true; keys.len()];
    let failure = forced(plan, || call(&mut answers)).err();
    answers.truncate(failure.as_ref().map_or(keys.len(), |it| it.applied));
    (answers, failure.map(|failure| failure.error.kind()))
}

/// Adds the keys to both, and requires the same outcome. Returns the kind of error.
fn add_to_both(
    [single, bulk]: &[Writer; 2],
    keys: &[Key],
    plan: Plan,
    appends: bool,
) -> Option<ErrorKind> {
    let (expected, found) = match appends {
        true => (
            singly(keys, |key| single.append(key).map(|()| true)),
            batched(plan, keys, |_| bulk.append_batch(keys)),
        ),
        false => (
            singly(keys, |key| single.insert(key)),
            batched(plan, keys, |new| bulk.insert_batch(keys, new)),
        ),
    };
    let ends = [&expected, &found].map(|(answers, error)| (answers.len(), *error));
    let differs = (found.0.iter().zip(&expected.0)).position(|(one, other)| one != other);
    assert_eq!((ends[1], differs), (ends[0], None), "{plan:?}, {appends}");
    let tallies = [single, bulk].map(|writer| {
        let counters = writer.counters();
        (counters.keys_offered, counters.keys_new, counters.growths)
    });
    assert_eq!(tallies[0], tallies[1], "{plan:?}");
    expected.1
}

/// Each sub-filter's lines.
fn bits(store: &Path) -> Vec<Vec<u8>> {
    let directory = Directory::open(store).unwrap();
    let names = (0..).map(|index| format!("{index:04}.filter"));
    let lines = names.map_while(|name| {
        let mut bytes = fs::read(store.join(&name)).ok()?;
        let header = Header::read(&directory.require(&name, false).unwrap());
        Some(bytes.split_off(header.unwrap().ok()?.page_offset(0) as usize))
    });
    lines.collect()
}

fn close_as_equals(writers: [Writer; 2], stores: [&Path; 2]) {
    (writers.into_iter()).for_each(|writer| writer.close().unwrap());
    let stats = stores.map(|store| Reader::open(store).unwrap().stats().unwrap());
    assert_eq!(stats[0].sub_filters, stats[1].sub_filters);
    assert!(!bits(stores[0]).is_empty() && bits(stores[0]) == bits(stores[1]));
}

fn start_log(writer: &Writer) {
    for key in 0..10 {
        writer.append([key]).unwrap();
        writer.sync().unwrap();
    }
    assert!(writer.stats().unwrap().log_bytes > 0);
}

/// Returns the kind of error.
fn look_up_both_ways(store: &Path, keys: &[Key], plan: Plan) -> Option<ErrorKind> {
    let [single, bulk] = [(); 2].map(|()| Reader::open(store).unwrap());
    let expected = singly(keys, |key| single.contains(key));
    let found = batched(plan, keys, |present| bulk.contains_batch(keys, present));
    assert!(found == expected, "{plan:?}");
    let mut seen = std::collections::HashSet::new();
    let is_new = |(key, present): (&Key, &bool)| seen.insert(*key) && !present;
    let firsts = keys.iter().zip(&expected.0).map(is_new).collect();
    let previewed = batched(plan, keys, |new| bulk.preview(keys, new));
    assert!(previewed == (firsts, expected.1), "{plan:?}");
    expected.1
}

#[test]
fn answers_bits_counts_and_fullness_are_those_of_single_calls() {
    let mut full = 0;
    for seed in 0..100 {
        let random = &mut Rng::with_seed(seed);
        let options = any_options(random);
        let (count, kinds) = match seed % 10 {
            0 => (70_000, 100_000),
            _ => (
                random.usize(1..8000),
                random.choice([30, 4000, 1 << 20]).unwrap(),
            ),
        };
        let directories = [(); 2].map(|()| tempdir().unwrap());
        let stores = directories.each_ref().map(|store| store.path());
        // The second writers start with pages that they have not verified.
        for _ in 0..2 {
            let writers = stores.map(|store| Writer::open_or_create(store, &options).unwrap());
            for _ in 0..2 {
                let (keys, plan) = (keys(random, count, kinds), any_plan(random));
                let error = add_to_both(&writers, &keys, plan, random.u8(..4) == 0);
                full += usize::from(error == Some(ErrorKind::Full));
            }
            close_as_equals(writers, stores);
        }
        let keys = keys(random, count, 2 * kinds);
        assert_eq!(look_up_both_ways(stores[1], &keys, any_plan(random)), None);
    }
    assert!(full > 10);
}

/// Such keys are rare at the rates that have several lines, so the store is filled to its last key.
#[test]
fn of_keys_that_cover_each_others_several_lines_the_later_is_not_new() {
    let random = &mut Rng::with_seed(1);
    let options = Options::new().error_rate(3e-4).capacity(100_000);
    let directories = [(); 2].map(|()| tempdir().unwrap());
    let stores = directories.each_ref().map(|store| store.path());
    let options = options.seed(1).no_growth(true);
    let writers = stores.map(|store| Writer::create(store, &options).unwrap());
    let keys: Vec<_> = (0..100_000_u32).map(u32::to_le_bytes).collect();
    let plan = Plan {
        keys: keys.len(),
        lines: 4 * keys.len(),
        ..any_plan(random)
    };
    assert_eq!(add_to_both(&writers, &keys, plan, false), None);
    let stats = writers[1].stats().unwrap();
    assert!(stats.sub_filters[0].bits_set_per_key > 8 && stats.keys < 100_000);
    close_as_equals(writers, stores);
}

#[test]
fn a_damaged_page_stops_a_batch_at_the_key_that_needs_it() {
    let mut failures = 0;
    for seed in 0..16 {
        let random = &mut Rng::with_seed(seed);
        let rate = random.choice([0.01, 1e-9]).unwrap();
        let options = Options::new().error_rate(rate).capacity(400_000).seed(seed);
        let directories = [(); 2].map(|()| tempdir().unwrap());
        let stores = directories.each_ref().map(|store| store.path());
        let (old, offset) = (keys(random, 1000, 3000), random.u64(100_000..700_000));
        for store in stores {
            let writer = Writer::create(store, &options).unwrap();
            writer.append_batch(&old).unwrap();
            writer.close().unwrap();
            let mut open = fs::File::options();
            let file = open.write(true).open(store.join("0000.filter")).unwrap();
            file.write_all_at(b"damage", offset).unwrap();
        }
        let keys = keys(random, 2000, 3000);
        let plan = Plan {
            lines: 32,
            ..any_plan(random)
        };
        let looked_up = look_up_both_ways(stores[0], &keys, plan);
        let writers = stores.map(|store| Writer::open(store, &options).unwrap());
        let added = add_to_both(&writers, &keys, plan, random.bool());
        failures += usize::from([looked_up, added] == [Some(ErrorKind::Damaged); 2]);
        close_as_equals(writers, stores);
    }
    assert!(failures > 10);
}

#[test]
fn lookups_find_the_keys_of_a_log_and_of_each_generation() {
    for seed in 0..8 {
        let random = &mut Rng::with_seed(seed);
        let rate = random.choice([0.05, 1e-9]).unwrap();
        let options = Options::new().error_rate(rate).seed(seed);
        let options = match seed % 2 {
            0 => options.capacity(500),
            _ => options.window_keys(4000),
        };
        let store = tempdir().unwrap();
        let writer = Writer::create(&store, &options).unwrap();
        writer.append_batch(&keys(random, 5500, 20_000)).unwrap();
        start_log(&writer);
        writer.append_batch(&keys(random, 100, 20_000)).unwrap();
        assert!(writer.stats().unwrap().pending_keys > 0);
        for is_on_disk in [false, true] {
            let plan = Plan {
                is_on_disk,
                ..any_plan(random)
            };
            let keys = keys(random, 30_000, 20_000);
            assert_eq!(look_up_both_ways(store.path(), &keys, plan), None);
        }
    }
}

#[test]
fn only_a_store_that_exceeds_its_memory_gives_up_its_log() {
    for exceeds_memory in [false, true] {
        let random = &mut Rng::with_seed(1);
        let options = Options::new().error_rate(0.05).capacity(10_000).seed(1);
        let directories = [(); 2].map(|()| tempdir().unwrap());
        let stores = directories.each_ref().map(|store| store.path());
        let writers = stores.map(|store| Writer::create(store, &options).unwrap());
        writers.iter().for_each(start_log);
        let plan = Plan {
            is_on_disk: true,
            exceeds_memory: false,
            ..any_plan(random)
        };
        add_to_both(&writers, &keys(random, 200, 500), plan, false);
        let plan = Plan {
            exceeds_memory,
            ..plan
        };
        add_to_both(&writers, &keys(random, 200, 500), plan, false);
        assert_eq!(writers[1].stats().unwrap().log_bytes == 0, exceeds_memory);
        close_as_equals(writers, stores);
    }
}

#[test]
fn of_threads_that_race_with_the_same_keys_one_is_told_that_each_is_new() {
    let store = tempdir().unwrap();
    let options = Options::new().error_rate(1e-12).capacity(3000);
    let writer = &Writer::create(&store, &options).unwrap();
    let keys = &(0..40_000_u32).map(u32::to_le_bytes).collect::<Vec<_>>();
    let answers = std::thread::scope(|scope| {
        let threads = [1, 2, 3].map(|seed| {
            let plan = any_plan(&mut Rng::with_seed(seed));
            scope.spawn(move || batched(plan, keys, |new| writer.insert_batch(keys, new)).0)
        });
        threads.map(|thread| thread.join().unwrap())
    });
    assert!((0..keys.len()).all(|at| answers.iter().filter(|new| new[at]).count() == 1));
    assert_eq!(writer.stats().unwrap().keys, 40_000);
}
