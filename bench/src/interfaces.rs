//! The same calls from Rust, C, C++ and Go.
//!
//! Each program in `native` takes a filled store, a number of keys and two paths for new stores,
//! and reads that many absent keys from its standard input. It prints the nanoseconds a key of a
//! warming pass, and then of each of [`COLUMNS`].

use std::fs::File;
use std::hint::black_box;
use std::path::Path;

use everbloom::{Reader, Writer};

use crate::Settings;
use crate::installed::Installed;
use crate::measure::{Samples, nanoseconds_each, table};
use crate::workload::{self, BATCH, Key, count_true, defaults, filled, scratch};

const KEYS: usize = 256 * BATCH;
const COLUMNS: [&str; 6] = [
    "absent, packed",
    "absent, list",
    "absent, single",
    "insert, packed",
    "insert, single",
    "an empty call",
];

fn rust(store: &Path, keys: &[Key], new_stores: [&Path; 2]) -> Vec<f64> {
    let slices: Vec<&[u8]> = keys.iter().map(|key| &key[..]).collect();
    let time = |work: &dyn Fn() -> usize| nanoseconds_each(KEYS, || _ = black_box(work()));
    let each = |call: &dyn Fn(&[u8]) -> bool| keys.iter().filter(|key| call(&key[..])).count();
    let reader = Reader::open(store).unwrap();
    let packed = || {
        count_true(keys, BATCH, |keys, present| {
            reader.contains_batch(keys, present).unwrap()
        })
    };
    let [batched, single] = new_stores.map(|store| Writer::create(store, &defaults()).unwrap());
    vec![
        time(&packed),
        time(&packed),
        time(&|| {
            count_true(&slices, BATCH, |keys, present| {
                reader.contains_batch(keys, present).unwrap()
            })
        }),
        time(&|| each(&|key| reader.contains(key).unwrap())),
        time(&|| {
            count_true(keys, BATCH, |keys, new| {
                batched.insert_batch(keys, new).unwrap()
            })
        }),
        time(&|| each(&|key| single.insert(key).unwrap())),
        time(&|| each(black_box(&|_| false))),
    ]
}

pub fn run(settings: &Settings) {
    let installed = Installed::new();
    installed.build(
        r#"flags=$(pkg-config --cflags --libs everbloom)
           cc -O2 -std=c99 native/calls.c -o "$PREFIX/C" $flags
           c++ -O2 -std=c++17 native/calls.cpp -o "$PREFIX/C++" $flags
           go build -C native/go -buildvcs=false -o "$PREFIX/Go""#,
    );
    let store = filled(&defaults(), settings.keys);
    let keys = workload::absent(KEYS);
    let key_file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&key_file, keys.as_flattened()).unwrap();

    let mut languages =
        ["Rust", "C", "C++", "Go"].map(|name| (name, COLUMNS.map(|_| Samples::default())));
    for _ in 0..2 * settings.rounds + 1 {
        for (name, columns) in &mut languages {
            let scratches = [scratch(), scratch()];
            let new_stores = scratches.each_ref().map(|store| store.path());
            let figures = if *name == "Rust" {
                rust(store.path(), &keys, new_stores)
            } else {
                let mut program = installed.command(installed.prefix.join(*name));
                program
                    .arg(store.path())
                    .arg(KEYS.to_string())
                    .args(new_stores);
                let output = program
                    .stdin(File::open(&key_file).unwrap())
                    .output()
                    .unwrap();
                assert!(output.status.success(), "{output:?}");
                let printed = String::from_utf8(output.stdout).unwrap();
                printed
                    .split_whitespace()
                    .map(|figure| figure.parse().unwrap())
                    .collect()
            };
            columns
                .iter_mut()
                .zip(&figures[1..])
                .for_each(|(samples, &figure)| samples.push(figure));
        }
    }
    let title = format!(
        "Lookups in {} keys, and inserts of {KEYS} into a new store, in ns a key",
        settings.keys
    );
    table(&title, &[&[""], &COLUMNS[..]].concat());
    for (name, columns) in languages {
        println!(
            "| {name} | {} |",
            columns.map(|samples| samples.to_string()).join(" | ")
        );
    }
}
