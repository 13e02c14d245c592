//! Stores with a log, read by the library and by the independent reader.

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

use everbloom::{ErrorKind, Options, Reader, Writer};

use crate::golden::{assert_whole, keys};
use crate::independent_reader::Store;
use crate::{copy_of, golden};

const END: usize = 256;
const DURABLE: usize = 512;

fn numbers(count: u32) -> Vec<[u8; 4]> {
    (0..count).map(u32::to_le_bytes).collect()
}

#[test]
fn the_golden_log_opens_whole_and_is_recovered() {
    let path = golden("logging");
    assert_whole(&path);
    let log = Store::read(&path).log.unwrap();
    assert!(0 < log.start && log.start < log.slots && log.slots < log.committed);
    assert_eq!(log.end - log.committed, 100);
    let appended = log.keys.values().filter(|&&kind| kind == 2).count();
    assert_eq!((log.keys.len(), appended), (1000, 500));
    let stats = Reader::open(&path).unwrap().stats().unwrap();
    assert_eq!((stats.keys, stats.pending_keys), (2600, 1000));

    let copy = copy_of(&path);
    let writer = Writer::open(&copy, &Options::new()).unwrap();
    assert_eq!(writer.stats().unwrap().keys, 2600);
    writer.close().unwrap();
    assert_whole(copy.path());
    assert!(!copy.path().join("PENDING").exists());
    for store in [&path, copy.path()].map(Store::read) {
        assert!(numbers(1600).iter().all(|key| store.contains(key)));
    }
}

#[test]
fn the_independent_reader_follows_a_log_that_is_written_today() {
    let store = tempfile::tempdir().unwrap();
    let options = Options::new().error_rate(0.1).capacity(100_000).seed(3);
    let (writer, asked) = (Writer::create(&store, &options).unwrap(), numbers(80_000));
    for keys in asked[..8000].chunks(1000) {
        writer.append_batch(keys).unwrap();
        writer.sync().unwrap();
    }
    let bookmark = [0xab; 4096];
    writer.sync_with_bookmark(&bookmark).unwrap();
    // This is more than a span holds, so the writer commits by itself.
    writer.append_batch(&asked[8000..40_000]).unwrap();

    let independent = Store::read(store.path());
    let log = independent.log.as_ref().unwrap();
    assert!(log.keys.len() == 32_000 && log.committed - log.start > 16_384);
    assert_eq!(independent.bookmark, bookmark);
    for key in asked {
        assert_eq!(independent.contains(&key), writer.contains(key).unwrap());
    }
}

/// How many of the golden keys are present, and the bookmark. `None` if the store is damaged. The
/// two readers must agree.
fn verdict(path: &Path, keys: &[String]) -> Option<(usize, Vec<u8>)> {
    let reader = Reader::open(path).unwrap();
    // The first lookup reads the log.
    let library = (reader.contains(""))
        .inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Damaged))
        .ok()
        .map(|_| {
            let present = keys.iter().filter(|key| reader.contains(key).unwrap());
            (present.count(), reader.bookmark().unwrap())
        });
    let independent = catch_unwind(|| Store::read(path)).ok().map(|store| {
        let present = keys.iter().filter(|key| store.contains(key.as_bytes()));
        (present.count(), store.bookmark)
    });
    assert_eq!(library, independent);
    library
}

#[test]
fn both_readers_tell_a_torn_end_from_damage() {
    let (store, keys) = (copy_of(&golden("logging")), keys());
    let log = Store::read(store.path()).log.unwrap();
    let file = store.path().join("PENDING");
    let sound = fs::read(&file).unwrap();
    let slot = |position: u64| 4096 + 16 * (position % log.slots) as usize;
    let found = |keys, bookmark: &str| Some((keys, bookmark.as_bytes().to_vec()));
    let (first_span, last_span) = (slot(log.start + 5), slot(log.committed - 10));
    for (flipped, expected) in [
        (&[30][..], None),
        (&[1024, 2048], None),
        (&[first_span], None),
        (&[last_span], None),
        // The later commit says that the first span was flushed. Nothing says so of the last.
        (&[first_span, DURABLE], None),
        (&[last_span, DURABLE], found(999, "numbers")),
        (&[slot(log.committed + 5)], found(999, "line 900")),
        (&[slot(log.end + 5)], found(1000, "line 900")),
        (&[END], found(1000, "line 900")),
        (&[DURABLE], found(1000, "line 900")),
    ] {
        let mut bytes = sound.clone();
        for offset in flipped {
            // The library finds a key by either half of its hash.
            bytes[*offset] ^= 1;
            bytes[offset + 8] ^= 1;
        }
        fs::write(&file, bytes).unwrap();
        assert_eq!(verdict(store.path(), &keys), expected, "{flipped:?}");
    }
    fs::remove_file(file).unwrap();
    assert_eq!(verdict(store.path(), &keys), None);
}
