//! Another program replaces or deletes a store's files under its writer.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use everbloom::{ErrorKind, Result, ShipOptions, Writer, snapshot};

use crate::support::*;

const FILES: [&str; 4] = ["MANIFEST", "BOOKMARK", "0000.filter", "0001.filter"];

/// Each call that would have to touch the disk.
const CALLS: [fn(Writer) -> Result<()>; 5] = [
    |writer| writer.sync(),
    |writer| writer.sync_with_bookmark(b"late"),
    |writer| writer.set_max_size(Some(1 << 30)),
    |writer| Ok(writer.append_batch(&keys(1000..2000))?),
    Writer::close,
];

fn contents(store: &Path) -> BTreeMap<String, Vec<u8>> {
    let read = |name: String| (name.clone(), fs::read(store.join(name)).unwrap());
    files::names(store).into_iter().map(read).collect()
}

/// As `rsync` does it.
fn rename_copy_over(backup: &Path, store: &Path, name: &str) {
    fs::copy(backup.join(name), store.join("incoming")).unwrap();
    fs::rename(store.join("incoming"), store.join(name)).unwrap();
}

/// Runs each call on a writer of a store that `disturb` has changed, given a backup and the store.
fn assert_each_call_is_refused(disturb: impl Fn(&Path, &Path), afterwards: impl Fn(&Path)) {
    for call in CALLS {
        let (place, store) = scratch();
        let backup = place.path().join("backup");
        let writer = store_with(&store, &options(1e-6, 100), 0..150);
        snapshot(&store, &backup, &ShipOptions::new(), |_, _| ()).unwrap();
        disturb(&backup, &store);
        insert_all(&writer, 150..160);
        assert_fails(call(writer), ErrorKind::Replaced, "replaced or deleted");
        afterwards(&backup);
    }
}

#[test]
fn a_restored_store_is_left_exactly_as_it_came() {
    let rsync = |backup: &Path, store: &Path| {
        FILES
            .iter()
            .for_each(|name| rename_copy_over(backup, store, name));
    };
    let checkout = |backup: &Path, store: &Path| {
        for name in FILES {
            fs::remove_file(store.join(name)).unwrap();
            fs::copy(backup.join(name), store.join(name)).unwrap();
        }
    };
    let recreate = |backup: &Path, store: &Path| {
        fs::remove_dir_all(store).unwrap();
        disk::run("cp", &["-r"], &[backup, store]);
    };
    let untouched =
        |backup: &Path| assert!(contents(backup) == contents(&backup.with_file_name("store")));
    assert_each_call_is_refused(rsync, untouched);
    assert_each_call_is_refused(checkout, untouched);
    assert_each_call_is_refused(recreate, untouched);
}

#[test]
fn the_loss_of_any_one_file_is_noticed() {
    for name in FILES {
        assert_each_call_is_refused(
            |backup, store| rename_copy_over(backup, store, name),
            |_| (),
        );
        assert_each_call_is_refused(
            |_, store| fs::remove_file(store.join(name)).unwrap(),
            |_| (),
        );
    }
    assert_each_call_is_refused(|_, store| fs::remove_dir_all(store).unwrap(), |_| ());
}

/// `rsync --inplace` keeps each file's inode.
#[test]
fn a_tail_that_was_overwritten_in_place_is_noticed_and_the_writer_stays_refused() {
    let (_scratch, store) = scratch();
    drop(store_with(&store, &options(1e-6, 100), 0..10));
    let tail = store.join("0000.filter");
    let backup = fs::read(&tail).unwrap();
    let writer = open_writer(&store);
    insert_all(&writer, 10..20);
    let file = fs::File::options().write(true).open(&tail).unwrap();
    file.write_all_at(&backup, 0).unwrap();
    assert_fails(writer.sync(), ErrorKind::Replaced, "0000.filter");
    assert_fails(writer.insert("key"), ErrorKind::Replaced, "0000.filter");
    assert_fails(writer.contains("key"), ErrorKind::Replaced, "0000.filter");
    drop(writer);
    assert!(fs::read(&tail).unwrap() == backup);
}
