//! Deduplicating CSV and JSON Lines into a file, beside DuckDB and Miller.

use std::collections::HashSet;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use serde_json::{Value, json};

use crate::command::measure;
use crate::installed::Installed;
use crate::measure::{Samples, figure, row, table};
use crate::settings::Settings;
use crate::workload::scratch;

const ROWS: usize = 3_000_000;
const COLUMNS: [&str; 4] = ["id", "path", "note", "size"];
/// Half of them need quotes in CSV, and a quarter need escapes in JSON.
const NOTES: [&str; 8] = [
    "unchanged",
    "new in this release",
    "déplacé",
    "moved to another package",
    "Austin, TX",
    "renamed, then restored",
    "the \"stable\" suite",
    "two\nlines",
];

type Row = [String; 4];

struct Format {
    name: &'static str,
    /// Each runs in a shell, reads `$1` and writes `out`. The first is everbloom.
    commands: [&'static str; 4],
    write: fn(&Path, &mut dyn Iterator<Item = Row>),
    read: fn(&Path) -> Box<dyn Iterator<Item = Row>>,
}

const NAMES: [&str; 4] = [
    "everbloom, `> FILE`",
    "everbloom, `--output FILE`",
    "DuckDB",
    "Miller",
];

/// DuckDB is asked for any row of each key in any order, which is less than the others deliver.
const FORMATS: [Format; 2] = [
    Format {
        name: "CSV",
        commands: [
            r#"everbloom dedupe seen --error-rate 1e-9 --column path "$1" > out"#,
            r#"everbloom dedupe seen --error-rate 1e-9 --column path "$1" --output out"#,
            r#"python3 -c "import duckdb; duckdb.sql('''COPY (SELECT DISTINCT ON (path) * FROM read_csv('$1')) TO 'out' (FORMAT csv)''')""#,
            r#"mlr --csv head -n 1 -g path "$1" > out"#,
        ],
        write: write_csv,
        read: read_csv,
    },
    Format {
        name: "JSON Lines",
        commands: [
            r#"everbloom dedupe seen --error-rate 1e-9 --json-field path "$1" > out"#,
            r#"everbloom dedupe seen --error-rate 1e-9 --json-field path "$1" --output out"#,
            r#"python3 -c "import duckdb; duckdb.sql('''COPY (SELECT DISTINCT ON (path) * FROM read_ndjson('$1')) TO 'out' (FORMAT json)''')""#,
            r#"mlr --jsonl head -n 1 -g path "$1" > out"#,
        ],
        write: write_json,
        read: read_json,
    },
];

pub fn run(settings: &Settings) {
    let lines = fs::read(settings.lines()).unwrap();
    let mut seen = HashSet::new();
    let paths = lines
        .split(|&byte| byte == b'\n')
        .filter_map(|path| str::from_utf8(path).ok());
    let paths: Vec<_> = paths
        .filter(|path| !path.is_empty() && seen.insert(*path))
        .take(ROWS)
        .collect();
    drop(seen);
    let (order, distinct) = row_order(paths.len());
    let row = |number: usize| {
        let note = NOTES[number % NOTES.len()];
        [
            number.to_string(),
            paths[number].into(),
            note.into(),
            (number * 7919 % 100_000).to_string(),
        ]
    };
    let hasher = RandomState::new();
    let fingerprint = |rows: &mut dyn Iterator<Item = Row>| {
        let mut hashes: Vec<_> = rows.map(|row| hasher.hash_one(row)).collect();
        hashes.sort_unstable();
        hashes
    };
    let expected = fingerprint(&mut (0..distinct).map(row));
    let installed = Installed::new();
    for format in FORMATS {
        let home = scratch();
        let input = home.path().join("rows");
        (format.write)(&input, &mut order.iter().copied().map(row));
        File::open(&input).unwrap().sync_all().unwrap();
        let mut results = NAMES.map(|_| (Samples::default(), Samples::default()));
        for round in 0..settings.rounds {
            for ((name, script), (times, sizes)) in
                NAMES.iter().zip(format.commands).zip(&mut results)
            {
                let directory = scratch();
                let (time, size) = measure(&installed, script, &input, directory.path());
                times.push(time);
                sizes.push(size);
                if round == 0 {
                    let written = fingerprint(&mut (format.read)(&directory.path().join("out")));
                    assert!(
                        written == expected,
                        "{name} wrote other rows of {}",
                        format.name
                    );
                }
            }
        }
        let (name, bytes) = (format.name, input.metadata().unwrap().len());
        table(
            &format!(
                "{name}: {} rows in {bytes} bytes, {distinct} of them distinct",
                order.len()
            ),
            &["", "seconds", "times the first", "peak MiB"],
        );
        for (name, (times, sizes)) in NAMES.iter().zip(&results) {
            let ratio = times.median() / results[0].0.median();
            row!(name, times, figure(ratio), figure(sizes.median()));
        }
    }
}

/// The number of each row, and how many there are. A fifth of the rows repeat an earlier one.
fn row_order(paths: usize) -> (Vec<usize>, usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut distinct = 0;
    let mut next = |_| {
        if distinct > 0 && random.u8(..5) == 0 {
            return random.usize(..distinct);
        }
        distinct += 1;
        distinct - 1
    };
    ((0..paths).map(&mut next).collect(), distinct)
}

fn write_csv(path: &Path, rows: &mut dyn Iterator<Item = Row>) {
    let mut writer = csv::Writer::from_path(path).unwrap();
    writer.write_record(COLUMNS).unwrap();
    rows.for_each(|row| writer.write_record(row).unwrap());
    writer.flush().unwrap();
}

fn read_csv(path: &Path) -> Box<dyn Iterator<Item = Row>> {
    let mut reader = csv::Reader::from_path(path).unwrap();
    assert_eq!(reader.headers().unwrap(), &COLUMNS[..]);
    Box::new(reader.into_deserialize().map(Result::unwrap))
}

fn write_json(path: &Path, rows: &mut dyn Iterator<Item = Row>) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    for [id, path, note, size] in rows {
        let (path, note) = (json!(path), json!(note));
        writeln!(
            file,
            r#"{{"id":{id},"path":{path},"note":{note},"size":{size}}}"#
        )
        .unwrap();
    }
    file.flush().unwrap();
}

fn read_json(path: &Path) -> Box<dyn Iterator<Item = Row>> {
    Box::new(
        BufReader::new(File::open(path).unwrap())
            .lines()
            .map(|line| {
                let mut object: Value = serde_json::from_str(&line.unwrap()).unwrap();
                COLUMNS.map(|name| match object[name].take() {
                    Value::String(text) => text,
                    other => other.to_string(),
                })
            }),
    )
}
