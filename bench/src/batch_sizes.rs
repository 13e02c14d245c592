//! The largest and the smallest batches, each beside the other ways to do the same.

use everbloom::{Reader, Writer};

use crate::contenders::floor::Floor;
use crate::contenders::{self, BATCHED, Contender, PREFETCHED};
use crate::measure::{Samples, figure, nanoseconds_each, row, seconds, table};
use crate::settings::Settings;
use crate::system;
use crate::workload::{self, BATCH, count_true, defaults, scratch};

pub fn run(settings: &Settings) {
    let keys = settings.keys;
    if settings.includes("large") {
        large(keys, keys as usize / 25, settings.rounds);
    }
    if settings.includes("huge") {
        large(10 * keys, keys as usize / 25 * 8, 1);
    }
    if settings.includes("tiny") {
        tiny(keys, settings.rounds);
    }
}

struct Entry {
    name: &'static str,
    size: usize,
    filled: Option<Box<dyn Contender>>,
    /// Of inserts, absent keys and present keys.
    times: [Samples; 3],
}

impl Entry {
    /// The keys are made `batch` at a time, outside the timing.
    fn fill(&mut self, count: u64, batch: usize) {
        self.filled = None;
        let _warm = system::warm_free_memory((4 * count as usize).max(1 << 30));
        let (_, start) = (contenders::ALL
            .into_iter()
            .find(|(name, _)| *name == self.name))
        .unwrap();
        let contender = self.filled.insert(start(count as usize));
        let (mut keys, mut new, mut time) = (Vec::new(), vec![true; self.size], 0.0);
        for first in (0..count).step_by(batch) {
            keys.clear();
            keys.extend((first..count.min(first + batch as u64)).map(workload::key));
            time += seconds(|| {
                (keys.chunks(self.size))
                    .for_each(|keys| contender.insert(keys, &mut new[..keys.len()]))
            });
        }
        contender.finish();
        self.times[0].push(time * 1e9 / count as f64);
    }
}

fn large(count: u64, batch: usize, rounds: usize) {
    // The prefetched chain gains nothing from a batch that outgrows the processor's cache.
    let entries = [(BATCHED, batch), (BATCHED, BATCH), (PREFETCHED, BATCH)];
    let mut entries = entries.map(|(name, size)| Entry {
        name,
        size,
        filled: None,
        times: Default::default(),
    });
    for _ in 0..rounds {
        (entries.iter_mut()).for_each(|entry| entry.fill(count, batch));
    }
    let lookups = [workload::absent(batch), workload::present(batch, count)];
    let (floor, mut floor_times) = (Floor::new(count as usize), Samples::default());
    let mut found = vec![true; batch];
    // Round 0 maps and verifies the pages, so it is left out.
    for round in 0..=2 * rounds + 1 {
        for entry in &mut entries {
            let contender = entry.filled.as_deref().unwrap();
            for (keys, times) in lookups.iter().zip(&mut entry.times[1..]) {
                let parts = keys.chunks(entry.size).zip(found.chunks_mut(entry.size));
                let time = nanoseconds_each(batch, || {
                    parts.for_each(|(keys, found)| contender.contains(keys, found))
                });
                if round > 0 {
                    times.push(time);
                }
            }
            assert!(
                !found.contains(&false),
                "{} has false negatives",
                entry.name
            );
        }
        let time = nanoseconds_each(batch, || {
            lookups[0].chunks(BATCH).for_each(|keys| floor.fetch(keys))
        });
        if round > 0 {
            floor_times.push(time);
        }
    }

    table(
        &format!("{count} keys of 16 bytes at 1%, in ns a key, and times the first row"),
        &[
            "", "batch", "insert", "times", "absent", "times", "present", "times",
        ],
    );
    let both = |times: &Samples, column: usize| {
        let ratio = times.median() / entries[0].times[column].median();
        format!("{times} | {}", figure(ratio))
    };
    for Entry {
        name, size, times, ..
    } in &entries
    {
        row!(
            name,
            size,
            both(&times[0], 0),
            both(&times[1], 1),
            both(&times[2], 2)
        );
    }
    row!("floor", BATCH, "|", both(&floor_times, 1), "|");
}

/// A size of 1 is a batch too. Single calls are size 0.
fn tiny(most_keys: u64, rounds: usize) {
    const CALLS: usize = 1_200_000;
    const SIZES: [usize; 5] = [0, 1, 2, 3, 4];
    table(
        "Batches of a few keys, in ns a key",
        &["keys stored", "", "single calls", "1", "2", "3", "4"],
    );
    for count in [most_keys / 1000, most_keys] {
        let store = workload::filled(&defaults(), count);
        let reader = Reader::open(&store).unwrap();
        reader.preload(|_, _| ()).unwrap();
        for (name, keys) in [
            ("absent", workload::absent(CALLS)),
            ("present", workload::present(CALLS, count)),
        ] {
            let times = Samples::interleaved(2 * rounds + 1, || {
                SIZES.map(|size| {
                    answer_each(
                        &keys,
                        size,
                        |key| reader.contains(key).unwrap(),
                        |keys, found| reader.contains_batch(keys, found).unwrap(),
                    )
                })
            });
            row!(count, name, times.map(|it| it.to_string()).join(" | "));
        }
    }
    let keys = workload::keys(0..CALLS as u64);
    let times = Samples::interleaved(2 * rounds + 1, || {
        SIZES.map(|size| {
            let store = scratch();
            let writer = Writer::create(&store, &defaults().capacity(CALLS as u64)).unwrap();
            answer_each(
                &keys,
                size,
                |key| writer.insert(key).unwrap(),
                |keys, new| writer.insert_batch(keys, new).unwrap(),
            )
        })
    });
    row!(0, "insert", times.map(|it| it.to_string()).join(" | "));
}

fn answer_each<K>(
    keys: &[K],
    size: usize,
    single: impl Fn(&K) -> bool,
    batch: impl Fn(&[K], &mut [bool]),
) -> f64 {
    nanoseconds_each(keys.len(), || {
        std::hint::black_box(count_true(keys, 12_000, |keys, answers| match size {
            0 => (keys.iter().zip(answers)).for_each(|(key, answer)| *answer = single(key)),
            _ => (keys.chunks(size).zip(answers.chunks_mut(size)))
                .for_each(|(keys, answers)| batch(keys, answers)),
        }));
    })
}
