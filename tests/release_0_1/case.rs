//! Release 0.1 would miss keys in a store that ignores case, so it must leave that alone.

use everbloom::{Options, Writer};

use crate::flushes::alone;
use crate::old::Old;
use crate::stores::{CAPACITY, Files, files, insert, scratch, store_of};

/// Of a closed store with two sub-filters, or with no keys.
fn files_with(keys: u32) -> Files {
    let (_directory, path) = scratch();
    let options = Options::new().error_rate(1e-9).capacity(CAPACITY.into());
    let writer = Writer::create(&path, &options.ignore_case(true)).unwrap();
    insert(&writer, 0..keys);
    writer.close().unwrap();
    files(&path)
}

#[test]
fn it_refuses_the_store_as_too_new_even_without_the_manifest() {
    let (_alone, mut old) = (alone(), Old::start());
    for (keys, has_manifest) in [(0, true), (300, true), (0, false), (300, false)] {
        let mut before = files_with(keys);
        before.retain(|name, _| has_manifest || name != "MANIFEST");
        let (_directory, path) = store_of(&before);
        for command in [
            "ask", "bookmark", "verify", "write", "repair", "replace", "snapshot",
        ] {
            assert_eq!(old.call(command, 1, &path), "error TooNew", "{command}");
            assert!(files(&path) == before, "{command}");
        }
    }
}

#[test]
fn its_repair_does_not_make_a_manifest_in_place_of_a_damaged_one() {
    let (_alone, mut old) = (alone(), Old::start());
    for (damaged, refusal) in [(0, "error TooNew"), (30, "error KeysLost")] {
        let mut before = files_with(300);
        before.get_mut(std::ffi::OsStr::new("MANIFEST")).unwrap()[damaged] ^= 1;
        let (_directory, path) = store_of(&before);
        assert_eq!(old.call("repair", 0, &path), refusal);
        assert!(files(&path) == before);
    }
}
