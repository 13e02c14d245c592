//! A program that is compiled against release 0.1, and is not a module of these tests.
//!
//! Each line of its input is a command, a number and a store's path. It prints one line for each:
//! `ok` and a value, or `error` and the error's kind. Key `n` is `n` in four little-endian bytes.

use std::io::stdin;

use everbloom::{Builder, Options, Reader, RepairOptions, Result, ShipOptions, Writer};

fn keys(count: u32) -> Vec<[u8; 4]> {
    (0..count).map(u32::to_le_bytes).collect()
}

/// How many keys some kind of lookup calls absent. It is an error only if none is called absent,
/// so that an error cannot hide a wrong answer.
fn absent(reader: &Reader, count: u32) -> Result<usize> {
    let keys = keys(count);
    let mut answers: Vec<_> = keys.iter().map(|key| reader.contains(key)).collect();
    let mut present = vec![false; keys.len()];
    match reader.contains_batch(&keys, &mut present) {
        Ok(()) => answers.extend(present.into_iter().map(Ok)),
        Err(error) => answers.push(Err(error.into())),
    }
    let is_absent = |answer: &&Result<bool>| matches!(answer, Ok(false));
    match answers.iter().filter(is_absent).count() {
        0 => answers.into_iter().try_fold(0, |_, one| one.map(|_| 0)),
        wrong => Ok(wrong),
    }
}

fn run(readers: &mut Vec<Reader>, command: &str, number: u32, path: &str) -> Result<String> {
    let options = Options::new().error_rate(1e-9);
    let mut value = String::new();
    match command {
        "hold" => readers.push(Reader::open(path)?),
        "ask-held" => value = absent(readers.last().unwrap(), number)?.to_string(),
        "ask" => value = absent(&Reader::open(path)?, number)?.to_string(),
        "bookmark" => value = String::from_utf8(Reader::open(path)?.bookmark()?).unwrap(),
        "verify" => value = everbloom::verify(path, |_, _| ())?.damage.len().to_string(),
        "write" | "write-and-stay" => {
            let writer = Writer::open_or_create(path, &options.capacity(200))?;
            for key in keys(number) {
                writer.insert(key)?;
            }
            writer.sync_with_bookmark(b"old")?;
            match command {
                "write" => writer.close()?,
                _ => std::mem::forget(writer),
            }
        }
        "repair" => {
            everbloom::repair(path, &RepairOptions::new().accept_rate(true), |_, _| ())?;
        }
        "replace" => {
            let mut builder = Builder::new(path, &options, &ShipOptions::new().replace(true))?;
            builder.add_batch(&keys(number))?;
            builder.finish(|_, _| ())?;
        }
        "snapshot" => {
            everbloom::snapshot(path, format!("{path}.copy"), &ShipOptions::new(), |_, _| ())?;
        }
        _ => panic!("there is no command {command:?}"),
    }
    Ok(value)
}

fn main() {
    let mut readers = Vec::new();
    for line in stdin().lines().map(|line| line.unwrap()) {
        let (command, rest) = line.split_once(' ').unwrap();
        let (number, path) = rest.split_once(' ').unwrap();
        match run(&mut readers, command, number.parse().unwrap(), path) {
            Ok(value) => println!("ok {value}"),
            Err(error) => println!("error {:?}", error.kind()),
        }
    }
}
