//! A full disk gives an error that names it, never a signal, and nothing is lost.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use everbloom::{
    Builder, ErrorKind, Options, Reader, RepairOptions, ShipOptions, Writer, repair, snapshot,
    verify,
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
    Disk::with(|disk| {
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
    });
}

#[test]
fn what_cannot_be_made_leaves_nothing_behind() {
    Disk::with(|disk| {
        let (store, served, new) = (disk.path("store"), disk.path("served"), disk.path("new"));
        drop(store_with(&store, &options(0.01, CAPACITY), 0..1000));
        drop(store_with(&served, &options(0.01, 100), 0..100));
        let replace = ShipOptions::new().replace(true);
        let build = |destination| {
            let mut builder =
                Builder::new(destination, &Options::new().error_rate(0.01), &replace)?;
            builder.add_batch(&keys(0..CAPACITY))?;
            builder.finish(|_, _| ())
        };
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
            assert_fails(build(destination), ErrorKind::NoSpace, CAUSE);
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
fn use_a_copy_on_a_full_disk(copy_with: impl FnOnce(&Path, &Path)) {
    Disk::with(|disk| {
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
    });
}

#[test]
fn a_sparse_copy_raises_no_signal() {
    use_a_copy_on_a_full_disk(|store, copy| {
        fs::create_dir(copy).unwrap();
        for (name, bytes) in files::read(store) {
            let file = File::create(copy.join(name)).unwrap();
            file.set_len(bytes.len() as u64).unwrap();
            for (page, at) in bytes.chunks(PAGE).zip((0..).step_by(PAGE)) {
                if page.iter().any(|&byte| byte != 0) {
                    file.write_all_at(page, at).unwrap();
                }
            }
        }
        let sparse = fs::metadata(copy.join("0000.filter")).unwrap();
        assert!(sparse.blocks() * 512 < sparse.len() / 2);
    });
}

/// The blocks are shared only on a file system that can do so, such as XFS. On btrfs this fails:
/// a copy is not overwritten in place, so no room can be reserved for it.
#[test]
fn a_reflinked_copy_raises_no_signal() {
    use_a_copy_on_a_full_disk(|store, copy| {
        // Only blocks that were written can be shared.
        let file = File::options()
            .write(true)
            .open(store.join("0000.filter"))
            .unwrap();
        file.write_all_at(&files::read(store)["0000.filter"], 0)
            .unwrap();
        run("cp", &["-r", "--reflink=auto"], &[store, copy]);
    });
}
