//! A full disk gives an error that names it, never a signal, and nothing is lost.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use everbloom::{
    ErrorKind, Options, Reader, RepairOptions, ShipOptions, Writer, repair, snapshot, verify,
};

use crate::support::disk::{Disk, run};
use crate::support::files::PAGE;
use crate::support::*;

const CAUSE: &str = "No space left on device";
/// Large enough that what a file system keeps in reserve does not hold a sub-filter.
const CAPACITY: u64 = 1_000_000;

/// Returns how many keys fitted.
fn append_until_no_space(writer: &Writer, first: u64) -> usize {
    let failure = writer.append_batch(&keys(first..5000)).unwrap_err();
    let applied = failure.applied;
    let error = assert_fails(Err::<(), _>(failure), ErrorKind::NoSpace, CAUSE);
    assert_eq!(error.os_error(), Some(libc::ENOSPC));
    applied
}

#[test]
fn only_growth_needs_room() {
    Disk::with(use_a_store_on_a_full_disk);
}

/// XFS wants free space to reserve even the blocks that a file has.
#[test]
fn only_growth_needs_room_on_xfs() {
    Disk::with_xfs(use_a_store_on_a_full_disk);
}

fn use_a_store_on_a_full_disk(disk: &Disk) {
    let store = disk.path("store");
    let leave_open = || process::Fork::run(|| std::mem::forget(open_writer(&store))).finish();
    let writer = Writer::create(&store, &options(0.01, CAPACITY)).unwrap();
    // This uses up the count, and leaves all pages but one untouched.
    writer
        .append_batch(&vec![key(0); CAPACITY as usize - 500])
        .unwrap();
    let (reader, names) = (Reader::open(&store).unwrap(), files::names(&store));
    disk.fill();
    assert_eq!(append_until_no_space(&writer, 0), 500);
    assert!(!writer.insert(key(5)).unwrap());
    writer.sync_with_bookmark(b"full").unwrap();
    writer.close().unwrap();
    assert_whole(&store, 0..500);

    leave_open();
    disk.fill();
    let writer = open_writer(&store);
    assert_eq!(writer.bookmark().unwrap(), b"full");
    assert_eq!(append_until_no_space(&writer, 500), 0);
    assert_eq!(files::names(&store), names);

    disk.make_room();
    insert_all(&writer, 500..1000);
    assert_has(&reader, 0..1000);
    writer.close().unwrap();

    // Recovery also writes to the sub-filter before the tail.
    leave_open();
    disk.fill();
    open_writer(&store).close().unwrap();
    assert_whole(&store, 0..1000);
}

#[test]
fn what_cannot_fit_takes_no_space_from_other_programs() {
    Disk::with(|disk| {
        let [store, sparse, new] = ["store", "sparse", "new"].map(|name| disk.path(name));
        let writer = Writer::create(&store, &options(0.01, CAPACITY)).unwrap();
        writer
            .append_batch(&vec![key(0); CAPACITY as usize])
            .unwrap();
        writer.close().unwrap();
        files::write_sparse(&sparse, &files::read(&store));
        disk.fill_but(600_000);
        process::Fork::run(|| {
            let writer = open_writer(&store);
            seccomp::kill_at(libc::SYS_fallocate);
            let words = format!("with only {} free", disk.free_bytes());
            assert_fails(writer.insert(key(1)), ErrorKind::NoSpace, &words);
            writer.close().unwrap();
            let copied = snapshot(&store, &new, &ShipOptions::new(), |_, _| ());
            assert_fails(copied, ErrorKind::NoSpace, "with only");
            let free = disk.free_bytes();
            let opened = Writer::open(&sparse, &Options::new());
            assert_fails(opened, ErrorKind::NoSpace, CAUSE);
            assert!(disk.free_bytes() >= free);
        })
        .finish();
    });
}

#[test]
fn what_cannot_be_made_leaves_nothing_behind() {
    Disk::with(|disk| {
        let (store, served, new) = (disk.path("store"), disk.path("served"), disk.path("new"));
        drop(store_with(&store, &options(0.01, CAPACITY), 0..1000));
        drop(store_with(&served, &options(0.01, 100), 0..100));
        let replace = ShipOptions::new().replace(true);
        disk.fill();
        let names = files::names(&disk.path(""));
        assert_fails(
            Writer::create(&new, &options(0.01, CAPACITY)),
            ErrorKind::NoSpace,
            CAUSE,
        );
        for destination in [&new, &served] {
            let copied = snapshot(&store, destination, &replace, |_, _| ());
            assert_fails(copied, ErrorKind::NoSpace, CAUSE);
            assert_fails(build(destination, 0..CAPACITY), ErrorKind::NoSpace, CAUSE);
        }
        assert_eq!(files::names(&disk.path("")), names);
        assert_whole(&served, 0..100);
    });
}

#[test]
fn a_repair_can_be_run_again_once_there_is_room() {
    Disk::with(|disk| {
        let store = disk.path("store");
        drop(store_with(&store, &options(0.01, CAPACITY), 0..1000));
        let file = File::options().write(true).open(store.join("0000.filter"));
        file.unwrap().set_len(20 * PAGE as u64).unwrap();
        let repair = || repair(&store, &RepairOptions::new().accept_rate(true), |_, _| ());
        disk.fill();
        assert_fails(repair(), ErrorKind::NoSpace, CAUSE);
        assert_fails(Reader::open(&store), ErrorKind::Damaged, "0000.filter");
        disk.make_room();
        repair().unwrap();
        assert_whole(&store, 0..1000);
    });
}

/// A copy has the store's bytes, but not the blocks that were reserved for them.
fn use_a_copy_on_a_full_disk(disk: &Disk, copy_with: impl FnOnce(&Path, &Path)) {
    let (store, copy) = (disk.path("store"), disk.path("copy"));
    drop(store_with(&store, &options(0.01, CAPACITY), 0..10));
    copy_with(&store, &copy);
    disk.fill();

    // Whether each needs room depends on the file system. None may raise SIGBUS.
    let read = || {
        let mut present = vec![false; 10_000];
        Reader::open(&copy)?.contains_batch(&keys(0..10_000), &mut present)?;
        assert!(!present[..10].contains(&false));
        Ok(())
    };
    let check = || verify(&copy, |_, _| ()).map(|found| assert_eq!(found.damage, []));
    let write = || {
        let writer = Writer::open(&copy, &Options::new())?;
        writer.append_batch(&keys(10..10_000))?;
        writer.close()
    };
    for result in [read(), check(), write()]
        .into_iter()
        .filter(Result::is_err)
    {
        assert_fails(result, ErrorKind::NoSpace, CAUSE);
    }

    disk.make_room();
    write().unwrap();
    assert_whole(&copy, 0..10_000);
}

#[test]
fn a_sparse_copy_raises_no_signal() {
    let copy_with = |store: &Path, copy: &Path| files::write_sparse(copy, &files::read(store));
    Disk::with(|disk| use_a_copy_on_a_full_disk(disk, copy_with));
}

fn reflink(disk: &Disk, store: &Path, copy: &Path) {
    // Only blocks that were written can be shared.
    let file = File::options().write(true).open(store.join("0000.filter"));
    let bytes = &files::read(store)["0000.filter"];
    file.unwrap().write_all_at(bytes, 0).unwrap();
    let when = if disk.is_xfs() { "always" } else { "never" };
    run("cp", &["-r", &format!("--reflink={when}")], &[store, copy]);
}

#[test]
fn a_reflinked_copy_raises_no_signal() {
    Disk::with_xfs(|disk| {
        use_a_copy_on_a_full_disk(disk, |store, copy| reflink(disk, store, copy))
    });
}

#[test]
fn a_writer_takes_back_its_blocks_from_a_copy_when_it_opens_or_syncs() {
    Disk::with_xfs(|disk| {
        for is_live in [false, true] {
            let [store, copy] =
                ["store", "copy"].map(|name| disk.path(&format!("{name}-{is_live}")));
            let writer = store_with(&store, &options(0.01, CAPACITY), 0..10);
            let live = is_live.then_some(writer);
            reflink(disk, &store, &copy);
            let writer = live.unwrap_or_else(|| open_writer(&store));
            if is_live {
                writer.sync().unwrap();
            }
            disk.fill();
            insert_all(&writer, 10..10_000);
            writer.close().unwrap();
            assert_whole(&store, 0..10_000);
            disk.make_room();
        }
    });
}

#[test]
fn a_sync_fails_if_there_is_no_room_to_take_them_back() {
    Disk::with_xfs(|disk| {
        let (store, copy) = (disk.path("store"), disk.path("copy"));
        let writer = store_with(&store, &options(0.01, CAPACITY), 0..10);
        reflink(disk, &store, &copy);
        disk.fill();
        let synced = writer.sync();
        if disk.is_xfs() {
            assert_fails(synced, ErrorKind::NoSpace, "delete the copy");
            assert_fails(writer.insert(key(10)), ErrorKind::Poisoned, "store");
        } else {
            synced.unwrap();
        }
        drop(writer);
        disk.make_room();
        insert_all(&open_writer(&store), 10..10_000);
        assert_whole(&store, 0..10_000);
    });
}
