//! Large batches hold the same records as prompt ones. Only a store beyond a real limit on memory would
//! get them from the command, so its footprint is made up here.

use std::fmt::Write;

use clap::Parser;
use everbloom::{Keys, Options, Writer};

use super::{Arguments, Echo, Pacing, Round};

const RECORDS: usize = 400_000;
const SPARE: u64 = 16 << 20;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    input: Arguments,
}

#[derive(Default, PartialEq)]
struct Read {
    header: Vec<u8>,
    keys: Vec<u8>,
    text: Vec<u8>,
    records: u64,
    error: Option<String>,
}

/// Also gives the most keys in a batch, and its memory.
fn read(text: &str, options: &[&str], store_bytes: u64) -> (Read, (usize, usize)) {
    let directory = tempfile::tempdir().unwrap();
    let (store, file) = (directory.path().join("s"), directory.path().join("input"));
    std::fs::write(&file, text).unwrap();
    let writer = Writer::create(store, &Options::new().error_rate(0.01)).unwrap();
    let mut footprint = writer.footprint().unwrap();
    (footprint.bytes, footprint.is_on_disk) = (store_bytes, true);

    let command = Command::parse_from([&["", file.to_str().unwrap()], options].concat());
    let sources = command.input.find(Echo::Nothing).unwrap();
    let mut input = sources.hashed_with(writer.hashing()).read().unwrap();
    let mut pacing = Pacing::new(0).within(SPARE);
    let (mut read, mut largest) = (Read::default(), (0, 0));
    loop {
        let batch = match input.next_paced(&Round::PROMPT, &mut pacing, || Ok(footprint)) {
            Ok(Some(batch)) => batch,
            end => {
                read.error = end.err().map(|error| error.root_cause().to_string());
                read.records = input.finish().records;
                return (read, largest);
            }
        };
        largest = largest.max((batch.len(), batch.memory()));
        read.header.extend(batch.header().unwrap_or_default());
        (0..batch.len()).for_each(|at| read.keys.extend(batch.key(at)));
        let all = batch.select(&vec![true; batch.len()], true);
        let start = read.text.len();
        all.runs().for_each(|run| read.text.extend(run));

        let (mut in_pieces, mut keys) = (Vec::new(), 0);
        for piece in all.pieces(1000) {
            let bytes = piece.runs().collect::<Vec<_>>().concat();
            assert!(bytes.len() < 1100 && bytes.ends_with(b"\n"));
            in_pieces.extend(bytes);
            keys += piece.len();
        }
        assert!(in_pieces == read.text[start..] && keys == batch.len());
    }
}

#[test]
fn a_store_beyond_its_memory_gets_the_same_records_in_large_batches() {
    let mut table = String::from("n,key\n");
    for number in 0..RECORDS {
        match number % 100 {
            0 => writeln!(table, "{number},"),
            _ => writeln!(table, "{number},\"k\"\"{number}\""),
        }
        .unwrap();
    }
    let csv = ["--column", "key", "--missing", "pass"];
    for (text, options, fails) in [
        (table.clone(), &[][..], false),
        (table.clone(), &csv, false),
        (table + "1,2,3\n", &csv, true),
    ] {
        let (prompt, (few, _)) = read(&text, options, 1 << 20);
        let (large, (many, memory)) = read(&text, options, 1 << 30);
        assert!(large == prompt, "{options:?}");
        assert!(large.records >= RECORDS as u64 && large.error.is_some() == fails);
        assert!(few < 40_000 && many > 65_536, "{few} and {many} keys");
        assert!(memory as u64 <= SPARE / 2);
    }
}
