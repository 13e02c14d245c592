//! Readers follow a window's turns after `fork`, on overlayfs and as another user.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::SeqCst;

use everbloom::{ErrorKind, Reader};
use rustix::fs::Mode;

use super::support::*;
use crate::support::disk::Disk;
use crate::support::process::{self, Fork, SharedNumber};
use crate::support::*;

#[test]
fn a_fork_among_busy_threads_follows_the_turns_and_cannot_write() {
    process::alone(|place| {
        let (store, done) = (place.join("store"), SharedNumber::at(&place.join("done")));
        let writer = window_with(&store, 0..1);
        let reader = Reader::open(&store).unwrap();
        done.store(1, SeqCst);
        let mut turn = || {
            let second = done.load(SeqCst);
            live_through(&writer, second..second + 1);
            done.store(second + 1, SeqCst);
        };
        let mut ask = || assert!(!reader.contains("absent").unwrap());
        beside(&mut [&mut turn, &mut ask], || {
            for _ in 0..quick_or_long(8, 200) {
                let fork = Fork::run(|| {
                    let inherited = done.load(SeqCst) - 1;
                    wait_until(|| {
                        let newest = done.load(SeqCst) - 1;
                        let is_found = reader.contains(key(newest * KEYS_A_SECOND)).unwrap();
                        assert!(is_found || done.load(SeqCst) >= newest + ALIVE);
                        is_found && newest >= inherited + ALIVE
                    });
                    assert_eq!(count_present(&reader, keys_of(0..inherited + 1)), 0);
                    for call in [
                        writer.insert("key").map(drop),
                        writer.advance_time(at(1_000_000)),
                        writer.sync(),
                    ] {
                        assert_fails(call, ErrorKind::Forked, "parent process");
                    }
                });
                fork.finish();
            }
        });
        let mut writer = Some(writer);
        Fork::run(|| drop(writer.take())).finish();
        assert!(!reader.stats().unwrap().closed);
        writer.unwrap().close().unwrap();
        assert_has_only_alive(&reader, done.load(SeqCst));
        assert_tidy(&store);
    });
}

#[test]
fn in_a_lower_layer_its_readers_and_its_writer_follow_the_copies() {
    Disk::with(|disk| {
        let lower = disk.path("lower");
        fs::create_dir(&lower).unwrap();
        for name in ["asked", "turned"] {
            drop(window_with(&lower.join(name), 0..3));
        }
        let merged = disk.overlay(&lower);
        for name in ["asked", "turned"] {
            let store = merged.join(name);
            let early = Reader::open(&store).unwrap();
            assert_has_only_alive(&early, 3);
            let writer = open_writer(&store);
            let late = Reader::open(&store).unwrap();
            // This goes into a generation that the early reader and the writer mapped from below.
            assert!(writer.insert("new").unwrap());
            assert!(early.contains("new").unwrap() && late.contains("new").unwrap());
            if name == "asked" {
                assert!(writer.contains("new").unwrap());
            }
            for second in 3..15 {
                live_through(&writer, second..second + 1);
                for reader in [&early, &late] {
                    assert_has_only_alive(reader, second + 1);
                    assert!(!reader.is_replaced().unwrap());
                }
            }
            writer.close().unwrap();
            assert_tidy(&store);
        }
    });
}

#[test]
fn new_generations_get_the_modes_of_the_window_whatever_the_umask() {
    Disk::with(|disk| {
        let (store, view) = (disk.path("store"), disk.read_only_view().join("store"));
        rustix::process::umask(Mode::from_raw_mode(0o002));
        drop(window_with(&store, 0..1));
        rustix::process::umask(Mode::from_raw_mode(0o077));
        let writer = open_writer(&store);
        live_through(&writer, 1..10);
        // It grows, too.
        insert_all(&writer, 1 << 20..(1 << 20) + 2000);
        process::unprivileged(|| assert_whole(&view, alive_before(10)));
        writer.close().unwrap();

        let mode = |name: &str| fs::metadata(store.join(name)).unwrap().mode() & 0o7777;
        assert_eq!(mode(&format!("{}/0001.filter", generation(9))), 0o664);
        for name in files::read(&store).keys() {
            let directory = name.rsplit_once('/').map_or("", |(directory, _)| directory);
            assert_eq!((mode(directory), mode(name)), (0o775, 0o664), "{name}");
        }
    });
}
