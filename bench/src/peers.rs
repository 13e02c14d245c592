//! everbloom beside its peers, in one run.

use crate::contenders::floor::Floor;
use crate::contenders::{self, Contender};
use crate::measure::{Samples, figure, nanoseconds_each, row, table};
use crate::settings::Settings;
use crate::workload::{self, BATCH, Key, count_true};
use crate::{chart, system};

const LOOKUPS: usize = 5_000_000;
const FLOOR: &str = "floor";

#[derive(Default)]
struct Outcome {
    name: &'static str,
    insert: Samples,
    absent: Samples,
    present: Samples,
    bytes: u64,
    false_positives: usize,
}

impl Outcome {
    fn chart_row(&self) -> (&str, [f64; 3]) {
        let times = [&self.insert, &self.absent, &self.present];
        (self.name, times.map(Samples::median))
    }
}

pub fn run(settings: &Settings) {
    let count = settings.keys as usize;
    let inserted = workload::keys(0..settings.keys);
    let (absent, present) = (
        workload::absent(LOOKUPS),
        workload::present(LOOKUPS, settings.keys),
    );
    let mut entries: Vec<_> = (contenders::ALL.into_iter())
        .filter(|(name, _)| settings.includes(name))
        .map(|(name, start)| {
            (
                start,
                None,
                Outcome {
                    name,
                    ..Outcome::default()
                },
            )
        })
        .collect();

    for _ in 0..settings.rounds {
        for (start, filled, outcome) in &mut entries {
            *filled = None;
            let _warm = system::warm_free_memory(count * 8);
            outcome.insert.push(nanoseconds_each(count, || {
                let contender = filled.insert(start(count));
                count_true(&inserted, BATCH, |keys, answers| {
                    contender.insert(keys, answers)
                });
            }));
            filled.as_mut().unwrap().finish();
        }
    }

    let floor = Floor::new(count);
    let mut floor_outcome = Outcome {
        name: FLOOR,
        ..Outcome::default()
    };
    // Round 0 maps and verifies the pages, so it is left out. The shapes suite times such first passes.
    for round in 0..=2 * settings.rounds + 1 {
        for (_, contender, outcome) in &mut entries {
            let contender = contender.as_deref().unwrap();
            let (absent_time, false_positives) = look_up(contender, &absent);
            let (present_time, found) = look_up(contender, &present);
            assert_eq!(found, LOOKUPS, "{} has false negatives", outcome.name);
            (outcome.bytes, outcome.false_positives) = (contender.bytes(), false_positives);
            if round > 0 {
                outcome.absent.push(absent_time);
                outcome.present.push(present_time);
            }
        }
        let time = nanoseconds_each(LOOKUPS, || {
            absent.chunks(BATCH).for_each(|keys| floor.fetch(keys))
        });
        if round > 0 {
            floor_outcome.absent.push(time);
        }
    }

    let mut outcomes: Vec<_> = entries.into_iter().map(|(_, _, outcome)| outcome).collect();
    let title = format!("{count} keys of 16 bytes at 1%, in ns a key");
    table(
        &title,
        &[
            "",
            "insert",
            "absent",
            "present",
            "bits a key",
            "measured rate",
        ],
    );
    for Outcome {
        name,
        insert,
        absent,
        present,
        bytes,
        false_positives,
    } in &outcomes
    {
        let rate = format!("{:.2}%", 100.0 * *false_positives as f64 / LOOKUPS as f64);
        row!(
            name,
            insert,
            absent,
            present,
            figure(8.0 * *bytes as f64 / count as f64),
            rate
        );
    }
    row!(FLOOR, "", floor_outcome.absent, "", "", "");
    if let Some(path) = &settings.chart {
        let rows: Vec<_> = outcomes.iter().map(Outcome::chart_row).collect();
        std::fs::write(path, chart::draw(&rows, settings.keys)).unwrap();
    }
    outcomes.push(floor_outcome);
    print_ratios(&outcomes);
}

fn look_up(contender: &dyn Contender, keys: &[Key]) -> (f64, usize) {
    let mut found = 0;
    let time = nanoseconds_each(keys.len(), || {
        found = count_true(keys, BATCH, |keys, present| {
            contender.contains(keys, present)
        });
    });
    (time, found)
}

fn print_ratios(outcomes: &[Outcome]) {
    use contenders::*;
    table(
        "How many times faster",
        &["", "than", "insert", "absent", "present"],
    );
    let find = |name| outcomes.iter().find(|outcome| outcome.name == name);
    for (ours, theirs) in [
        (BATCHED, SPLIT_BLOCK),
        (BATCHED, PREFETCHED),
        (BATCHED, GROWABLE),
        (BATCHED, QFILTER),
        (BATCHED, FASTBLOOM),
        (BATCHED, FLOOR),
        (SINGLE, SPLIT_BLOCK),
        (SINGLE, GROWABLE),
        (SINGLE, QFILTER),
        (FIXED, BOOST),
    ] {
        if let (Some(ours), Some(theirs)) = (find(ours), find(theirs)) {
            let ratio = |ours: &Samples, theirs: &Samples| match theirs.is_empty() {
                true => String::new(),
                false => figure(theirs.median() / ours.median()),
            };
            let (insert, absent) = (
                ratio(&ours.insert, &theirs.insert),
                ratio(&ours.absent, &theirs.absent),
            );
            row!(
                ours.name,
                theirs.name,
                insert,
                absent,
                ratio(&ours.present, &theirs.present)
            );
        }
    }
}
