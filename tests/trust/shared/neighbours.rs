//! Shared writers that are other users, have other shared memory, or have forked.

use std::os::unix::fs::{MetadataExt, chown};
use std::sync::atomic::Ordering::SeqCst;

use everbloom::{ErrorKind, Options, Reader};
use rustix::fs::Mode;

use super::support::*;
use crate::support::disk::{Disk, is_root};
use crate::support::log::*;
use crate::support::process::{self, Fork, SharedNumber};
use crate::support::*;

#[test]
fn users_of_one_group_write_recover_and_close_for_each_other() {
    const GROUP: u32 = 4000;
    if !is_root() {
        process::note("has only one user; run it as root to test several");
    }
    Disk::with(|disk| {
        disk.new_shared_memory("size=16m");
        let (home, store) = (disk.path("home"), disk.path("home/store"));
        std::fs::create_dir(&home).unwrap();
        // Only the real root can give a file away.
        let has_users = chown(&home, None, Some(GROUP)).is_ok();
        files::set_mode(&home, 0o2770);
        let [joined, new] = ["joined", "new"].map(|name| SharedNumber::at(&disk.path(name)));
        let as_user = |user, umask, act: &dyn Fn()| {
            Fork::run(|| {
                if has_users {
                    process::become_user(user, GROUP);
                }
                rustix::process::umask(Mode::from_raw_mode(umask));
                act();
            })
        };

        // The first one's umask decides for all, and it dies.
        as_user(4001, 0o007, &|| {
            let writer = join(&store);
            insert_all(&writer, 0..500);
            std::mem::forget(writer);
        })
        .finish();
        let write = || {
            let writer = join(&store);
            let reader = Reader::open(&store).unwrap();
            assert_has(&reader, 0..500);
            assert!(is_shared_with_a_reader(&index_of(&store).unwrap()));
            joined.fetch_add(1, SeqCst);
            wait_until(|| joined.load(SeqCst) == 3);
            for first in (0..30_000).step_by(100) {
                new.fetch_add(insert_all(&writer, first..first + 100), SeqCst);
            }
            writer.sync_with_bookmark(b"done").unwrap();
            writer.close().unwrap();
        };
        let users = [4002, 4003, 4004].map(|user| as_user(user, 0o077, &write));
        users.into_iter().for_each(Fork::finish);

        assert_eq!(new.load(SeqCst), 29_500);
        assert_closed(&store);
        assert_whole(&store, 0..30_000);
        let group = home.metadata().unwrap().gid();
        for file in files::paths(&store).map(|path| path.metadata().unwrap()) {
            assert_eq!((file.mode() & 0o777, file.gid()), (0o660, group));
        }
    });
}

#[test]
fn one_that_cannot_reach_the_index_makes_everyone_build_their_own_until_the_next_log() {
    Disk::with(|disk| {
        disk.new_shared_memory("size=16m");
        let store = disk.path("store");
        let (near, reader) = (join(&store), Reader::open(&store).unwrap());
        let index = index_of(&store).unwrap();
        insert_all(&near, 0..100);
        assert_has(&reader, 0..100);
        assert!(is_shared_with_a_reader(&index));

        disk.new_shared_memory("size=16m");
        let far = join(&store);
        disk::run("umount", &["--lazy"], &[SHARED_MEMORY.as_ref()]);
        for end in (200..=5000).step_by(100) {
            let [first, second] = if end % 200 == 0 {
                [&far, &near]
            } else {
                [&near, &far]
            };
            assert_eq!(insert_all(first, 0..end), 100);
            assert_has(&reader, 0..end);
            assert_eq!(insert_all(second, 0..end), 0);
            assert!(!is_shared_with_a_reader(&index));
        }

        far.close().unwrap();
        // A new size cap starts a new log.
        near.set_max_size(Some(1 << 30)).unwrap();
        assert_has(&reader, 0..5000);
        assert!(is_shared_with_a_reader(&index_of(&store).unwrap()));
        near.close().unwrap();
        assert_eq!(files::names(SHARED_MEMORY.as_ref()), [""; 0]);
    });
}

#[test]
fn a_forked_child_keeps_neither_its_killed_parents_turn_nor_its_place() {
    process::play("parent", |store| {
        let writer = join(store);
        let _child = Fork::run(|| {
            assert_fails(
                writer.insert(key(0)),
                ErrorKind::Forked,
                "a shared writer of its own",
            );
            be_ready(store);
            let own = join(store);
            assert_eq!(insert_all(&own, 1 << 40..(1 << 40) + 100), 100);
            own.sync_with_bookmark(b"child").unwrap();
        });
        for first in (0..).step_by(500) {
            insert_all(&writer, first..first + 500);
        }
    });
    let (_scratch, store) = scratch();
    let writer = join(&store);
    let mut parent = start_until_ready("parent", &store);
    Turn::Append.stop_while_held_by(&parent, &store);
    parent.kill();

    // The child lives on, with copies of all its parent's maps.
    assert!(writer.insert("after the kill").unwrap());
    writer.close().unwrap();
    assert_closed(&store);
    everbloom::Writer::open(&store, &Options::new())
        .unwrap()
        .close()
        .unwrap();

    drop(parent);
    let reader = Reader::open(&store).unwrap();
    wait_until(|| reader.bookmark().unwrap() == b"child" && !store.join(ROSTER).exists());
    assert_closed(&store);
}
