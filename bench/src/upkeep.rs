//! Opening, closing, growing, recovering, checking and repairing, at two sizes.

use std::os::unix::fs::FileExt;

use everbloom::{Options, Reader, RepairOptions, Writer};

use crate::contenders::floor::map_sub_filters;
use crate::measure::{Samples, milliseconds, row, table};
use crate::settings::Settings;
use crate::system;
use crate::workload::{defaults, key, scratch, stream};

pub fn run(settings: &Settings) {
    let sizes = [settings.keys, 10 * settings.keys];
    let [small, large] = sizes.map(|keys| measure(keys, settings.rounds));
    table(
        "Upkeep, in ms",
        &[
            "",
            &format!("{} keys", sizes[0]),
            &format!("{} keys", sizes[1]),
        ],
    );
    for ((name, small), (_, large)) in small.into_iter().zip(large) {
        row!(name, small, large);
    }
}

fn measure(keys: u64, rounds: usize) -> Vec<(&'static str, Samples)> {
    let once = |time| Samples::of(1, || time);
    let open = |store| Writer::open(store, &Options::new()).unwrap();
    let store = scratch();
    let writer = Writer::create(&store, &defaults()).unwrap();
    let mut slowest: f64 = 0.0;
    stream(0..keys, |keys| {
        slowest = slowest.max(milliseconds(|| writer.append_batch(keys).unwrap()))
    });
    let close = milliseconds(|| writer.close().unwrap());

    let first_lookup = Samples::of(101, || {
        let mut reader = None;
        milliseconds(|| {
            assert!(
                reader
                    .insert(Reader::open(&store).unwrap())
                    .contains(key(0))
                    .unwrap()
            )
        })
    });
    let reopen = Samples::of(11, || milliseconds(|| open(&store).close().unwrap()));
    let reader = Reader::open(&store).unwrap();
    let stats = Samples::of(11, || {
        milliseconds(|| assert_eq!(reader.stats().unwrap().keys, keys))
    });
    let [verify, crc] = Samples::interleaved(rounds, || {
        [
            milliseconds(|| assert!(everbloom::verify(&store, |_, _| ()).unwrap().is_sound())),
            milliseconds(|| {
                std::hint::black_box(
                    map_sub_filters(&store)
                        .iter()
                        .fold(0, |sum, map| sum ^ crc32fast::hash(map)),
                );
            }),
        ]
    });

    let mut next_key = keys;
    let recovery = Samples::of(rounds, || {
        next_key += keys / 1000;
        system::fork(|| {
            let writer = open(&store);
            stream(next_key - keys / 1000..next_key, |keys| {
                writer.append_batch(keys).unwrap()
            });
            std::mem::forget(writer);
        })
        .wait();
        let mut writer = None;
        milliseconds(|| writer = Some(open(&store)))
    });

    let tail = format!(
        "{:04}.filter",
        reader.stats().unwrap().sub_filters.len() - 1
    );
    let tail = std::fs::File::options()
        .write(true)
        .open(store.path().join(tail))
        .unwrap();
    let repair = Samples::of(rounds, || {
        tail.write_all_at(b"damage", tail.metadata().unwrap().len() - 100)
            .unwrap();
        let options = RepairOptions::new().accept_rate(true);
        milliseconds(|| {
            assert_eq!(
                everbloom::repair(&store, &options, |_, _| ())
                    .unwrap()
                    .filled_pages,
                1
            )
        })
    });

    vec![
        ("open a reader and look up one key", first_lookup),
        ("open a writer and close it", reopen),
        ("`stats`", stats),
        ("the slowest call while filling (growth)", once(slowest)),
        ("close after filling", once(close)),
        ("recover after a kill", recovery),
        ("`verify`", verify),
        ("crc32fast alone over fresh maps of the same files", crc),
        ("`repair` of one page", repair),
    ]
}
