//! From Python, beside its other filters and beside Rust.
//!
//! Each program in `native/python` measures one row once, in a process of its own, and prints a figure
//! for each column: 0 where it has no such call.

use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use everbloom::Writer;

use crate::interfaces::Packed;
use crate::measure::{Samples, figure, nanoseconds_each, row, table};
use crate::settings::Settings;
use crate::workload::{absent_numbers, defaults, scratch};

const FILTERS: [&str; 8] = [
    "everbloom, told the size",
    "abloom, savable",
    "rbloom, not savable",
    "fastbloom-rs",
    "pybloomfiltermmap3",
    "everbloom, growing",
    "pybloom-live, growing",
    "set",
];
const FILTER_CALLS: [&str; 6] = [
    "add",
    "absent",
    "present",
    "add a list",
    "look up a list",
    "measured rate, %",
];
/// Ours and a peer, by their places in [`FILTERS`].
const RIVALS: [(usize, usize); 3] = [(0, 1), (5, 6), (5, 4)];

const RUST: &str = "Rust, with bytes and offsets";
const COLUMNS: [&str; 4] = [
    RUST,
    "PyArrow large strings",
    "polars strings",
    "NumPy integers",
];
const COLUMN_CALLS: [&str; 5] = [
    "insert",
    "absent",
    "present",
    "present, two threads",
    "preview",
];

/// URLs, in a file for Python and packed for Rust.
struct Urls {
    file: PathBuf,
    bytes: Vec<u8>,
    offsets: Vec<u64>,
}

impl Urls {
    fn new(file: PathBuf, numbers: Range<u64>) -> Self {
        let (mut lines, mut bytes, mut offsets) = (String::new(), Vec::new(), vec![0]);
        for number in numbers {
            let mixed = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let url = format!(
                "https://site-{}.example/articles/{mixed:016x}.html",
                mixed % 9973
            );
            bytes.extend(url.bytes());
            offsets.push(bytes.len() as u64);
            lines.extend([&url, "\n"]);
        }
        fs::write(&file, lines).unwrap();
        fs::File::open(&file).unwrap().sync_all().unwrap();
        Self {
            file,
            bytes,
            offsets,
        }
    }

    fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Gives `call` these keys as one batch, with new room for the answers, as Python's calls have.
    fn ask<E: std::fmt::Debug>(
        &self,
        keys: Range<usize>,
        call: impl FnOnce(&Packed, &mut [bool]) -> Result<(), E>,
    ) {
        let batch = Packed {
            bytes: &self.bytes,
            offsets: &self.offsets[keys.start..=keys.end],
        };
        call(&batch, &mut vec![false; keys.len()]).unwrap();
    }

    fn time<E: std::fmt::Debug>(
        &self,
        call: impl FnOnce(&Packed, &mut [bool]) -> Result<(), E>,
    ) -> f64 {
        nanoseconds_each(self.len(), || self.ask(0..self.len(), call))
    }
}

fn rust(added: &Urls, absent: &Urls, store: &Path) -> Vec<f64> {
    let count = added.len();
    let options = defaults().capacity(count as u64).no_growth(true);
    let seen = Writer::create(store, &options).unwrap();
    let look_up = |keys: &Packed, answers: &mut [bool]| seen.contains_batch(keys, answers);
    let insert = added.time(|keys, new| seen.insert_batch(keys, new));
    seen.sync().unwrap();
    vec![
        insert,
        absent.time(look_up),
        added.time(look_up),
        nanoseconds_each(count, || {
            std::thread::scope(|scope| {
                for half in [0..count / 2, count / 2..count] {
                    scope.spawn(|| added.ask(half, look_up));
                }
            })
        }),
        absent.time(|keys, new| seen.preview(keys, new)),
    ]
}

fn python(arguments: &[&OsStr]) -> Vec<f64> {
    let mut python = Command::new("python3");
    python.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/native/python"));
    let output = python.args(arguments).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let printed = String::from_utf8(output.stdout).unwrap();
    printed
        .split_whitespace()
        .map(|figure| figure.parse().unwrap())
        .collect()
}

/// Measures the rows in turn, round after round, and prints them. A row that is left out has no samples.
fn compare<const N: usize>(
    title: &str,
    (names, calls): (&[&str], [&str; N]),
    rounds: usize,
    mut measure: impl FnMut(&str) -> Vec<f64>,
) -> Vec<[Samples; N]> {
    let mut rows = vec![calls.map(|_| Samples::default()); names.len()];
    for _ in 0..rounds {
        for (name, cells) in names.iter().zip(&mut rows) {
            let figures = cells.iter_mut().zip(measure(name));
            figures
                .filter(|(_, figure)| *figure > 0.0)
                .for_each(|(cell, figure)| cell.push(figure));
        }
    }
    table(title, &[&[""], &calls[..]].concat());
    for (name, cells) in names
        .iter()
        .zip(&rows)
        .filter(|(_, cells)| !cells[0].is_empty())
    {
        row!(name, cells.each_ref().map(Samples::to_string).join(" | "));
    }
    rows
}

fn ratio(over: &Samples, under: &Samples) -> String {
    match over.is_empty() || under.is_empty() {
        true => String::new(),
        false => figure(over.median() / under.median()),
    }
}

fn ratios(over: &[Samples], under: &[Samples]) -> String {
    let ratios = over
        .iter()
        .zip(under)
        .map(|(over, under)| ratio(over, under));
    ratios.collect::<Vec<_>>().join(" | ")
}

pub fn run(settings: &Settings) {
    let (count, home) = (settings.keys / 10, scratch());
    let added = Urls::new(home.path().join("added"), 0..count);
    let absent = Urls::new(
        home.path().join("absent"),
        absent_numbers(count as usize / 5),
    );
    let measure = |program: &str, name: &str| {
        let store = scratch();
        let [added_file, absent_file] = [&added, &absent].map(|urls| urls.file.as_os_str());
        match name {
            RUST => rust(&added, &absent, store.path()),
            _ => python(&[
                program.as_ref(),
                name.as_ref(),
                added_file,
                absent_file,
                store.path().as_ref(),
            ]),
        }
    };

    if FILTERS.iter().any(|name| settings.includes(name)) {
        let title = format!("Python's filters with {count} URLs, in ns a key");
        let rows = compare(
            &title,
            (&FILTERS, FILTER_CALLS),
            settings.rounds,
            |name| match settings.includes(name) {
                true => measure("filters.py", name),
                false => Vec::new(),
            },
        );
        table(
            "How many times faster",
            &[&["", "than"], &FILTER_CALLS[..4]].concat(),
        );
        for (ours, peer) in RIVALS {
            row!(
                FILTERS[ours],
                FILTERS[peer],
                ratios(&rows[peer][..4], &rows[ours])
            );
        }
    }

    if settings.includes("columns") {
        let title = format!("Columns of {count} keys, told the size, in ns a key");
        let rounds = 2 * settings.rounds + 1;
        let rows = compare(&title, (&COLUMNS, COLUMN_CALLS), rounds, |name| {
            measure("columns.py", name)
        });
        table(
            "Times Rust's time",
            &[&[""], &COLUMN_CALLS[..], &["two threads' speed over one's"]].concat(),
        );
        for (name, cells) in COLUMNS.iter().zip(&rows) {
            row!(name, ratios(cells, &rows[0]), ratio(&cells[2], &cells[3]));
        }
    }

    if settings.includes("import") {
        let program = "import time; t = time.perf_counter(); import everbloom; print(1e3 * (time.perf_counter() - t))";
        compare("Importing", (&["`import everbloom`"], ["ms"]), 21, |_| {
            python(&["-c".as_ref(), program.as_ref()])
        });
    }
}
