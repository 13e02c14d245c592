//! What this release makes of files from later ones, and of files that are not ours.

use std::fs;
use std::path::Path;

use everbloom::{
    ErrorKind, Options, Reader, RepairOptions, ShipOptions, Writer, repair, snapshot, verify,
};

use crate::envelope::reseal;
use crate::{copy_of, golden};

fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

fn assert_refused(path: &Path, kind: ErrorKind, words: &str) {
    let mut errors = vec![
        Reader::open(path).unwrap_err(),
        Writer::open(path, &Options::new()).unwrap_err(),
        Writer::open_or_create(path, &Options::new().error_rate(1e-9)).unwrap_err(),
    ];
    if kind != ErrorKind::Damaged {
        errors.push(verify(path, |_, _| ()).unwrap_err());
        errors.push(repair(path, &RepairOptions::new(), |_, _| ()).unwrap_err());
    }
    for error in errors {
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn foreign_damaged_and_too_new_are_three_errors() {
    let foreign = tempfile::tempdir().unwrap();
    fs::write(foreign.path().join("MANIFEST"), "include README\n").unwrap();
    assert_refused(foreign.path(), ErrorKind::NotAStore, "not a store");

    for (name, end) in [("MANIFEST", 256), ("0001.filter", 120)] {
        for (offset, value, need) in [(8, 2, "format version 2"), (12, 128, "features 0x80")] {
            let store = copy_of(&golden("closed"));
            let file = store.path().join(name);
            edit(&file, |bytes| bytes[offset] = value);
            assert_refused(store.path(), ErrorKind::Damaged, name);
            edit(&file, |bytes| reseal(bytes, end));
            assert_refused(store.path(), ErrorKind::TooNew, need);
        }
    }
}

#[test]
fn unknown_optional_fields_are_kept() {
    let fields = b"\x07\0\0\0\x05\0\0\0hello\xff\xff\xff\xff\0\0\0\0";
    let has_fields = |store: &Path| fs::read(store.join("MANIFEST")).unwrap().ends_with(fields);
    let store = copy_of(&golden("closed"));
    edit(&store.path().join("MANIFEST"), |bytes| {
        bytes.extend(fields);
        reseal(bytes, 256 + fields.len());
    });

    let writer = Writer::open(&store, &Options::new().max_size(Some(1 << 30))).unwrap();
    writer.append_batch(&[b"key"; 1000]).unwrap();
    assert_eq!(writer.stats().unwrap().sub_filters.len(), 4);
    writer.close().unwrap();
    assert!(has_fields(store.path()));

    edit(&store.path().join("0000.filter"), |bytes| bytes[30] ^= 1);
    repair(&store, &RepairOptions::new(), |_, _| ()).unwrap();
    assert!(has_fields(store.path()));

    let copy = tempfile::tempdir().unwrap();
    snapshot(&store, &copy, &ShipOptions::new(), |_, _| ()).unwrap();
    assert!(has_fields(copy.path()));
}

#[test]
fn the_flag_and_the_required_feature_for_ignoring_case_must_agree() {
    for name in ["closed", "ignoring-case"] {
        for (file, end) in [("MANIFEST", 256), ("0001.filter", 120)] {
            for (offset, bit) in [(12, 4), (24 + 56, 2)] {
                let store = copy_of(&golden(name));
                edit(&store.path().join(file), |bytes| {
                    bytes[offset] ^= bit;
                    reseal(bytes, end);
                });
                assert_refused(store.path(), ErrorKind::Damaged, "whether case is ignored");
            }
        }
    }
}
