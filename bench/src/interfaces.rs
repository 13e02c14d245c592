//! The same calls from Rust, C, C++ and Go.
//!
//! Each program in `native` takes a filled store, a number of keys and two paths for new stores,
//! and reads that many absent keys from its standard input. It prints the nanoseconds a key of a
//! warming pass, and then of each of [`COLUMNS`].

use std::fs::File;
use std::hint::black_box;
use std::path::Path;

use everbloom::{Keys, Reader, Writer};

use crate::installed::Installed;
use crate::measure::{Samples, nanoseconds_each, table};
use crate::settings::Settings;
use crate::workload::{self, BATCH, Key, defaults, filled, scratch};

const RUST: &str = "Rust";
const RUST_ARRAYS: &str = "Rust, with `[u8; 16]` keys";
const KEYS: usize = 256 * BATCH;
/// So few keys that their lines stay in the processor's cache, and a call's own cost shows.
const CACHED_KEYS: usize = 256;
const COLUMNS: [&str; 7] = [
    "absent, packed",
    "absent, list",
    "absent, single",
    "cached, single",
    "insert, packed",
    "insert, single",
    "an empty call",
];

/// The layout that the other languages pass, in which keys may have any length.
pub struct Packed<'a> {
    pub bytes: &'a [u8],
    pub offsets: &'a [u64],
}

impl Keys for Packed<'_> {
    fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    fn key(&self, index: usize) -> &[u8] {
        &self.bytes[self.offsets[index] as usize..self.offsets[index + 1] as usize]
    }
}

/// `key` gives the key at an index, and `batch` the batch that starts there.
fn rust<K: AsRef<[u8]>, B: Keys>(
    store: &Path,
    new_stores: [&Path; 2],
    key: impl Fn(usize) -> K,
    batch: impl Fn(usize) -> B,
) -> Vec<f64> {
    fn time<T>(step: usize, mut call: impl FnMut(usize) -> T) -> f64 {
        nanoseconds_each(KEYS, || {
            for at in (0..KEYS).step_by(step) {
                black_box(call(at));
            }
        })
    }
    let list: Vec<_> = (0..KEYS).map(&key).collect();
    let answers = &mut [false; BATCH];
    let reader = Reader::open(store).unwrap();
    let [batched, single] = new_stores.map(|store| Writer::create(store, &defaults()).unwrap());
    let mut packed = || {
        time(BATCH, |at| {
            reader.contains_batch(&batch(at), answers).unwrap()
        })
    };
    vec![
        packed(),
        packed(),
        time(BATCH, |at| {
            reader
                .contains_batch(&list[at..][..BATCH], answers)
                .unwrap()
        }),
        time(1, |at| reader.contains(key(at)).unwrap()),
        time(1, |at| reader.contains(key(at % CACHED_KEYS)).unwrap()),
        time(BATCH, |at| {
            batched.insert_batch(&batch(at), answers).unwrap()
        }),
        time(1, |at| single.insert(key(at)).unwrap()),
        time(1, black_box::<fn(usize) -> usize>(|at| at)),
    ]
}

/// Keys whose length the compiler knows.
struct Arrays<'a>(&'a [Key]);

impl Keys for Arrays<'_> {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn key(&self, index: usize) -> &[u8] {
        &self.0[index]
    }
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
    let (bytes, key_bytes) = (keys.as_flattened(), black_box(size_of::<Key>()));
    let offsets: Vec<_> = (0..=bytes.len() as u64).step_by(key_bytes).collect();
    let key_file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&key_file, bytes).unwrap();

    let mut languages = [RUST_ARRAYS, RUST, "C", "C++", "Go"]
        .map(|name| (name, COLUMNS.map(|_| Samples::default())));
    for _ in 0..2 * settings.rounds + 1 {
        for (name, columns) in &mut languages {
            let scratches = [scratch(), scratch()];
            let new_stores = scratches.each_ref().map(|store| store.path());
            let figures = if *name == RUST_ARRAYS {
                let batch = |at| Arrays(&keys[at..][..BATCH]);
                rust(store.path(), new_stores, |at| &keys[at], batch)
            } else if *name == RUST {
                let batch = |at| Packed {
                    bytes,
                    offsets: &offsets[at..][..=BATCH],
                };
                let key = |at| &bytes[at * key_bytes..][..key_bytes];
                rust(store.path(), new_stores, key, batch)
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
