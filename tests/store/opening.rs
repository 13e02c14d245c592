//! Creating, opening, and what may be at the path.

use std::fs;

use everbloom::{ErrorKind, Options, Reader, Writer};
use tempfile::tempdir;

use crate::{closed_store, edit, numbered, options, stats};

#[test]
fn a_contradicting_parameter_is_named_with_the_stored_one() {
    let store = tempdir().unwrap();
    let stored = options(0.001, 500).growth(3.0).tightening(0.9);
    Writer::create(&store, &stored).unwrap();
    for (given, both) in [
        (
            Options::new().error_rate(0.01),
            "error rate 0.001, not 0.01",
        ),
        (Options::new().capacity(501), "capacity 500, not 501"),
        (Options::new().growth(2.0), "growth 3.0, not 2.0"),
        (Options::new().tightening(0.85), "tightening 0.9, not 0.85"),
        (Options::new().seed(0), "seed 7, not 0"),
        (Options::new().no_growth(true), "false, not true"),
    ] {
        let error = Writer::open_or_create(&store, &given).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch);
        assert!(error.to_string().contains(both), "{error}");
    }
    Writer::open_or_create(&store, &stored.error_rate(0.001 * (1.0 + f64::EPSILON))).unwrap();
}

#[test]
fn only_an_error_rate_creates_a_missing_store() {
    let scratch = tempdir().unwrap();
    let store = scratch.path().join("store");
    let missing = [
        Writer::open_or_create(&store, &Options::new()).unwrap_err(),
        Writer::open(&store, &options(0.01, 10)).unwrap_err(),
        Reader::open(&store).unwrap_err(),
        Reader::open(&scratch).unwrap_err(),
    ];
    assert!(
        missing
            .iter()
            .all(|error| error.kind() == ErrorKind::NotFound)
    );
    assert!(!store.exists());
    assert!(
        Writer::open_or_create(&store, &options(0.01, 10))
            .unwrap()
            .insert("")
            .unwrap()
    );
    assert!(
        !Writer::open_or_create(&store, &options(0.01, 10))
            .unwrap()
            .insert("")
            .unwrap()
    );
}

#[test]
fn creation_replaces_nothing() {
    let options = options(0.01, 10);
    for name in ["notes.txt", "MANIFEST", "BOOKMARK", "0000.filter"] {
        let directory = tempdir().unwrap();
        let file = directory.path().join(name);
        fs::write(&file, "mine").unwrap();
        for path in [directory.path(), &file] {
            assert_eq!(
                Writer::create(path, &options).unwrap_err().kind(),
                ErrorKind::AlreadyExists
            );
            assert_eq!(
                Writer::open_or_create(path, &options).unwrap_err().kind(),
                ErrorKind::NotAStore
            );
            assert_eq!(Reader::open(path).unwrap_err().kind(), ErrorKind::NotAStore);
        }
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
        assert_eq!(fs::read(&file).unwrap(), b"mine");
    }

    let mount_point = tempdir().unwrap();
    fs::create_dir(mount_point.path().join("lost+found")).unwrap();
    let _writer = Writer::create(&mount_point, &options).unwrap();
    assert_eq!(
        Writer::create(&mount_point, &options).unwrap_err().kind(),
        ErrorKind::AlreadyExists
    );
}

#[test]
fn a_store_without_its_manifest_is_not_started_afresh() {
    let store = tempdir().unwrap();
    Writer::create(&store, &options(0.01, 10))
        .unwrap()
        .insert("key")
        .unwrap();
    fs::remove_file(store.path().join("MANIFEST")).unwrap();
    let error = Writer::open_or_create(&store, &options(0.01, 10)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Damaged);
}

#[test]
fn seeds_and_ids_are_random() {
    let stats = [tempdir().unwrap(), tempdir().unwrap()].map(|store| {
        Writer::create(&store, &Options::new().error_rate(0.1))
            .unwrap()
            .stats()
            .unwrap()
    });
    assert_ne!(stats[0].id, stats[1].id);
    assert_ne!(stats[0].parameters.seed, stats[1].parameters.seed);
}

#[test]
fn handles_follow_a_renamed_directory() {
    let scratch = tempdir().unwrap();
    let (before, after) = (scratch.path().join("before"), scratch.path().join("after"));
    let writer = Writer::create(&before, &options(0.01, 10)).unwrap();
    let reader = Reader::open(&before).unwrap();
    fs::rename(&before, &after).unwrap();
    fs::create_dir(&before).unwrap();
    writer.append_batch(&numbered(0..100)).unwrap();
    writer.close().unwrap();
    assert_eq!(reader.stats().unwrap().keys, 100);
    assert_eq!(Reader::open(&after).unwrap().stats().unwrap().keys, 100);
    assert_eq!(fs::read_dir(&before).unwrap().count(), 0);
}

#[test]
fn a_parameter_out_of_range_is_invalid_even_for_an_existing_store() {
    let store = closed_store(&options(0.01, 10), 0);
    let error = Writer::open(&store, &Options::new().growth(1.0)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
}

#[test]
fn an_empty_directory_outlasts_each_failure_to_open_it() {
    let empty = tempdir().unwrap();
    let error = Writer::open(&empty, &options(0.01, 10)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    let error = Writer::create(&empty, &options(0.01, 10).max_size(Some(1))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    assert_eq!(fs::read_dir(&empty).unwrap().count(), 0);
}

#[test]
fn a_missing_store_is_named() {
    let scratch = tempdir().unwrap();
    let store = scratch.path().join("store");
    let error = Reader::open(&store).unwrap_err();
    assert_eq!(error.to_string(), format!("there is no store at {store:?}"));
}

#[test]
fn an_overwritten_manifest_beside_a_used_sub_filter_is_damage() {
    let store = closed_store(&options(0.01, 10), 5);
    edit(&store, "MANIFEST", |bytes| bytes.fill(b'x'));
    fs::remove_file(store.path().join("BOOKMARK")).unwrap();
    assert_eq!(Reader::open(&store).unwrap_err().kind(), ErrorKind::Damaged);
}

#[test]
fn dropping_a_writer_closes_the_store() {
    let store = tempdir().unwrap();
    let writer = Writer::create(&store, &options(0.01, 10)).unwrap();
    assert!(!stats(&store).closed);
    drop(writer);
    assert!(stats(&store).closed);
}
