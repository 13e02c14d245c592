//! Exactly what `verify` and `repair` report.

use std::fs;

use everbloom::{Options, Repair, RepairOptions, Writer, repair, verify};
use tempfile::TempDir;

use crate::{closed_store, edit, options, stats};

const FIRST: &str = "0000.filter";
const PAGE: usize = 4096;
const STATE_WORD: usize = 512;

/// Its one sub-filter has a header, a page of entries and five pages of lines.
fn small_store() -> TempDir {
    closed_store(&options(0.01, 10_000), 5000)
}

fn zero_pages(store: &TempDir, pages: &[usize]) {
    edit(store, FIRST, |bytes| {
        for page in pages {
            bytes[(2 + page) * PAGE..][..PAGE].fill(0);
        }
    });
}

fn findings(store: &TempDir) -> Vec<String> {
    let found = verify(store, |_, _| ()).unwrap();
    assert_eq!(found.is_sound(), found.damage.is_empty());
    found.damage.iter().map(ToString::to_string).collect()
}

fn mend(store: &TempDir) -> Repair {
    repair(store, &RepairOptions::new().accept_rate(true), |_, _| ()).unwrap()
}

#[test]
fn only_neighbouring_pages_are_one_finding() {
    let store = small_store();
    zero_pages(&store, &[0, 1, 3]);
    fs::remove_file(store.path().join("BOOKMARK")).unwrap();
    assert_eq!(
        findings(&store),
        [
            "0000.filter, bytes 8192..16384: the pages do not match their checksums",
            "0000.filter, bytes 20480..24576: the pages do not match their checksums",
            "BOOKMARK: it is missing",
        ]
    );
    assert_eq!(mend(&store).filled_pages, 3);
    assert_eq!(findings(&store), [""; 0]);
}

#[test]
fn a_later_repair_counts_the_pages_that_an_earlier_one_filled() {
    let store = small_store();
    zero_pages(&store, &[0]);
    let first = mend(&store);
    assert!(first.exceeds_promised_rate());

    // A rate that was accepted once is not asked about again, unless it rises.
    fs::remove_file(store.path().join("MANIFEST")).unwrap();
    let second = repair(&store, &RepairOptions::new(), |_, _| ()).unwrap();
    assert_eq!(second.compound_error_rate, first.compound_error_rate);

    zero_pages(&store, &[3]);
    let third = mend(&store);
    assert_eq!(third.filled_pages, 1);
    assert_eq!(third.compound_error_rate, stats(&store).compound_error_rate);
}

#[test]
fn a_corrupt_state_that_reads_as_open_excuses_no_page() {
    let store = small_store();
    edit(&store, FIRST, |bytes| {
        // From closed, which is 2, to open, which is 1.
        bytes[STATE_WORD] ^= 3;
        // More bits than before, but not all of the old ones.
        bytes[2 * PAGE..][..PAGE].fill(0xfe);
    });
    assert_eq!(
        findings(&store),
        [
            "0000.filter, bytes 0..4096: the header is corrupt",
            "0000.filter, bytes 8192..12288: the pages do not match their checksums",
        ]
    );
}

#[test]
fn a_sub_filter_that_lost_its_state_and_the_manifest_is_counted_as_full() {
    let store = closed_store(&options(0.01, 100), 150);
    edit(&store, FIRST, |bytes| bytes[STATE_WORD + 4] ^= 1);
    fs::remove_file(store.path().join("MANIFEST")).unwrap();
    mend(&store);
    assert_eq!(stats(&store).keys, 150);
}

#[test]
fn the_bookmark_decides_between_the_manifest_and_a_lone_sub_filter() {
    for foreign in [FIRST, "MANIFEST"] {
        let (store, other) = (small_store(), small_store());
        fs::copy(other.path().join(foreign), store.path().join(foreign)).unwrap();
        let damage = verify(&store, |_, _| ()).unwrap().damage;
        let blamed: Vec<_> = damage.iter().map(|damage| &damage.file).collect();
        assert_eq!(blamed, [foreign]);
    }
}

#[test]
fn a_torn_bookmark_is_damage_only_once_the_store_is_closed() {
    let store = small_store();
    let writer = Writer::open(&store, &Options::new()).unwrap();
    writer.sync_with_bookmark(b"older").unwrap();
    writer.sync_with_bookmark(b"newer").unwrap();
    let tear_the_older_slot = || {
        edit(&store, "BOOKMARK", |bytes| {
            let older = bytes.windows(5).position(|bytes| bytes == b"older");
            bytes[older.unwrap()] = b'x';
        })
    };
    let sound = fs::read(store.path().join("BOOKMARK")).unwrap();
    tear_the_older_slot();
    assert_eq!(findings(&store), [""; 0]);

    edit(&store, "BOOKMARK", |bytes| *bytes = sound);
    writer.close().unwrap();
    tear_the_older_slot();
    let found = findings(&store);
    assert!(
        matches!(&found[..], [one] if one.ends_with("a slot is corrupt")),
        "{found:?}"
    );
}

/// A file with a second name may not be changed, so this shows that it is left alone.
#[test]
fn a_sound_sealed_sub_filter_needs_no_mending() {
    let store = closed_store(&options(0.01, 100), 150);
    let backup = tempfile::tempdir().unwrap();
    fs::hard_link(store.path().join(FIRST), backup.path().join(FIRST)).unwrap();
    fs::remove_file(store.path().join("MANIFEST")).unwrap();
    assert_eq!(mend(&store).damage.len(), 1);
    assert_eq!(findings(&store), [""; 0]);
}
