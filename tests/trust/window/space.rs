//! A window takes no more as it goes on, and lives on a full disk.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use everbloom::{ErrorKind, Options, Reader, Writer};

use super::support::*;
use crate::support::disk::Disk;
use crate::support::*;

#[test]
fn on_a_full_disk_each_generation_takes_the_room_of_one_that_has_expired() {
    Disk::with(|disk| {
        // The second has no background thread.
        let ways = [Options::new(), Options::new().max_log_size(0)];
        for (name, options) in ["threaded", "alone"].into_iter().zip(ways) {
            let store = disk.path(name);
            disk.make_room();
            window_with(&store, 0..ALIVE).close().unwrap();
            for seconds in [ALIVE..20, 20..21, 21..40] {
                disk.fill();
                let writer = Writer::open(&store, &options).unwrap();
                live_through(&writer, seconds.clone());
                writer.sync_with_bookmark(&key(seconds.end)).unwrap();
                writer.close().unwrap();
                let reader = Reader::open(&store).unwrap();
                assert_has_only_alive(&reader, seconds.end);
                assert_eq!(reader.bookmark().unwrap(), key(seconds.end));
                assert_tidy(&store);
            }
        }
    });
}

#[test]
fn with_nothing_to_drop_only_a_new_key_needs_room() {
    Disk::with(|disk| {
        let store = disk.path("store");
        let mut writer = window_with(&store, 0..2);
        disk.fill();
        for second in 2..ALIVE {
            writer.advance_time(at(second)).unwrap();
            let cause = "No space left on device";
            assert_fails(writer.insert("new"), ErrorKind::NoSpace, cause);
            let failure = writer.append_batch(&["new"]).unwrap_err();
            assert_eq!(failure.applied, 0);
            assert_fails(Err::<(), _>(failure), ErrorKind::NoSpace, cause);
            assert_eq!(insert_all(&writer, keys_of(0..2)), 0);
            assert!(!writer.insert(key(0)).unwrap() && !writer.contains("new").unwrap());
            writer.sync_with_bookmark(&key(second)).unwrap();
            writer.close().unwrap();
            assert_whole(&store, keys_of(0..2));
            assert_tidy(&store);

            disk.fill();
            writer = open_writer(&store);
            assert_eq!(writer.bookmark().unwrap(), key(second));
        }
        // The first generation expires, and nobody has made room.
        live_through(&writer, ALIVE..ALIVE + 1);
        assert_whole(&store, keys_of(1..2));
        disk.make_room();
        live_through(&writer, ALIVE + 1..20);
        assert_has_only_alive(&Reader::open(&store).unwrap(), 20);
    });
}

#[test]
fn an_idle_reader_keeps_no_room_of_an_expired_generation_and_a_link_keeps_its_bytes() {
    Disk::with_xfs(|disk| {
        let store = disk.path("store");
        window_with(&store, 0..ALIVE).close().unwrap();
        let reader = Reader::open(&store).unwrap();
        assert_has_only_alive(&reader, ALIVE);
        let [first, second] =
            [0, 1].map(|number| store.join(generation(number)).join("0000.filter"));
        let (expired, linked) = (fs::File::open(first).unwrap(), fs::read(&second).unwrap());
        fs::hard_link(second, disk.path("link")).unwrap();
        let blocks = || expired.metadata().unwrap().blocks();
        let before = blocks();

        let writer = open_writer(&store);
        live_through(&writer, ALIVE..ALIVE + 2);
        writer.close().unwrap();
        let is_tmpfs = rustix::fs::fstatfs(&expired).unwrap().f_type == libc::TMPFS_MAGIC;
        assert_eq!(
            (before > 0, blocks()),
            (true, if is_tmpfs { before } else { 0 })
        );
        assert!(fs::read(disk.path("link")).unwrap() == linked);
        assert_has_only_alive(&reader, ALIVE + 2);
    });
}

/// The process's maps of the store, and of files that are deleted, and its descriptors.
fn held(store: &Path) -> [usize; 3] {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let own = || (maps.lines()).filter(|map| map.contains(store.to_str().unwrap()));
    let deleted = own().filter(|map| map.ends_with("(deleted)")).count();
    let descriptors = fs::read_dir("/proc/self/fd").unwrap().count();
    [own().count(), deleted, descriptors]
}

#[test]
fn disk_maps_and_descriptors_stay_flat_under_live_readers() {
    const ROUNDS: u64 = 4;
    Disk::with(|disk| {
        let (store, turns) = (disk.path("store"), quick_or_long(400, 100_000));
        let (writer, done) = (window_with(&store, 0..ALIVE), &AtomicU64::new(ALIVE));
        let readers = [(); 2].map(|()| Reader::open(&store).unwrap());
        let [mut first, mut second] = readers.each_ref().map(|reader| {
            move || {
                let newest = done.load(SeqCst) - 1;
                let found = count_present(reader, keys_of(newest..newest + 1));
                assert!(found == KEYS_A_SECOND || done.load(SeqCst) >= newest + ALIVE);
            }
        });
        // Nothing has expired yet, so nothing can have leaked.
        let ([maps, _, descriptors], free) = (held(&store), disk.free_bytes());
        assert!(maps > 0);
        for _ in 0..ROUNDS {
            beside(&mut [&mut first, &mut second], || {
                for _ in 0..turns / ROUNDS {
                    let second = done.load(SeqCst);
                    live_through(&writer, second..second + 1);
                    done.store(second + 1, SeqCst);
                }
            });
            for reader in &readers {
                assert_has_only_alive(reader, done.load(SeqCst));
            }
            // The background thread may still be deleting the last generation.
            wait_until(|| {
                let now = held(&store);
                now[0] <= maps && now[1] == 0 && now[2] <= descriptors && disk.free_bytes() >= free
            });
        }
        writer.close().unwrap();
        assert_tidy(&store);
    });
}
