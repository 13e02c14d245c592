//! A run of everbloom's writers, each in a process of its own.

use everbloom::{Options, Writer};

use super::work::Work;
use crate::measure::nanoseconds_each;
use crate::system::Written;
use crate::team::Team;
use crate::workload::filled;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Exclusive,
    Shared,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Exclusive => "exclusive",
            Self::Shared => "shared",
        }
    }
}

#[derive(Clone)]
pub struct Outcome {
    /// In ns a key, until the last insert has returned.
    pub inserting: f64,
    pub closing: f64,
    /// In bytes, after the last insert.
    pub memory: f64,
    pub page_tables: f64,
    /// For each key, with the close.
    pub written: Written,
}

/// Each run has a new store, so that all find the same tail.
pub fn insert(kind: Kind, work: &Work, syncs: bool) -> Outcome {
    let first_capacity = work.numbers.start.min(100_000_000) / 100;
    let options = Options::new().error_rate(1e-6).capacity(first_capacity);
    let store = filled(&options, work.numbers.start);
    let options = options.shared(kind == Kind::Shared);
    let mut team = Team::fork(work.processes, |process, steps| {
        let writer = Writer::open(&store, &options).unwrap();
        steps.take(|| writer.preload(|_, _| ()).map(|()| 0).unwrap());
        let before = Written::so_far();
        let mut new = vec![false; work.call_keys as usize];
        steps.take(|| {
            work.calls(process, |keys| {
                match keys {
                    [key] => new[0] = writer.insert(key).unwrap(),
                    _ => writer.insert_batch(keys, &mut new[..keys.len()]).unwrap(),
                }
                if syncs {
                    writer.sync_with_bookmark(&[0; 64]).unwrap();
                }
                new[..keys.len()].iter().map(|&new| u64::from(new)).sum()
            })
        });
        steps.take(|| {
            writer.close().unwrap();
            Written::so_far().minus(before).process as u64
        });
    });
    team.step();
    let (keys, before) = (work.keys() as usize, Written::settled());
    let inserting = nanoseconds_each(keys, || assert!(team.step() > work.keys() / 1000 * 999));
    let [memory, page_tables] = team.memory();
    let mut process = 0.0;
    let closing = nanoseconds_each(keys, || process = team.step() as f64);
    team.wait();
    let written = Written {
        process,
        ..Written::settled().minus(before)
    };
    Outcome {
        inserting,
        closing,
        memory,
        page_tables,
        written: written.per(work.keys()),
    }
}
