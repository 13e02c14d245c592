//! File systems that lack a call, are shared between hosts, or lease files to other programs.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use everbloom::{Builder, ErrorKind, Options, Reader, ShipOptions, Writer, snapshot};
use libc::{EINTR, EINVAL, EOPNOTSUPP, SYS_fallocate, SYS_fsync, SYS_renameat2};

use crate::support::disk::{Disk, run};
use crate::support::process::{Child, Fork, alone, play};
use crate::support::*;

/// Makes a store and a sparse copy of it, and checks that their writers reserve every block.
fn assert_reserves_blocks(place: &Path) {
    let [store, copy] = ["store", "copy"].map(|name| place.join(name));
    drop(store_with(&store, &options(0.01, 3_000_000), 0..100));
    files::write_sparse(&copy, &files::read(&store));
    drop(open_writer(&copy));
    for path in [store, copy] {
        let file = fs::metadata(path.join("0000.filter")).unwrap();
        assert!(file.blocks() * 512 >= file.len(), "{path:?}");
        assert_whole(&path, 0..100);
    }
}

/// As on tmpfs before Linux 6.12, under a timer signal.
#[test]
fn reserving_finishes_where_long_calls_are_always_interrupted() {
    Disk::with(|disk| {
        Fork::run(|| {
            seccomp::fail_above(SYS_fallocate, 3, 100_000, EINTR);
            assert_reserves_blocks(&disk.path(""));
        })
        .finish();
    });
}

#[test]
fn reserving_works_without_fallocate() {
    Disk::with(|disk| {
        Fork::run(|| {
            seccomp::fail(&[SYS_fallocate], EOPNOTSUPP);
            assert_reserves_blocks(&disk.path(""));
        })
        .finish();
    });
}

/// ramfs has no `fallocate` either.
#[test]
fn a_file_system_that_reports_no_size_is_not_taken_for_full() {
    Disk::with(|disk| {
        let place = disk.path("");
        run("mount", &["-t", "ramfs", "none"], &[&place]);
        assert_eq!(rustix::fs::statvfs(&place).unwrap().f_bavail, 0);
        drop(store_with(
            &disk.path("store"),
            &options(0.01, 100),
            0..1000,
        ));
        assert_whole(&disk.path("store"), 0..1000);
    });
}

#[test]
fn a_file_system_that_cannot_flush_is_named_as_the_cause() {
    alone(|place| {
        Fork::run(|| {
            seccomp::fail(&[SYS_fsync], EOPNOTSUPP);
            let created = Writer::create(place.join("store"), &options(0.01, 100));
            assert_fails(created, ErrorKind::Io, "cannot flush to its disk");
        })
        .finish();
    });
}

/// A build must be refused before it gets a key, and a snapshot before it copies a byte.
fn assert_refuses_to_replace(source: &Path, destination: &Path, words: &str) {
    let (replace, kind) = (ShipOptions::new().replace(true), ErrorKind::InvalidArgument);
    let list = || files::names(destination.parent().unwrap());
    let before = list();
    let builder = Builder::new(destination, &Options::new().error_rate(0.01), &replace);
    assert_fails(builder, kind, words);
    let mut reports = 0;
    let copied = snapshot(source, destination, &replace, |_, _| reports += 1);
    assert_fails(copied, kind, words);
    assert_eq!((reports, list()), (0, before));
}

#[test]
fn replacing_is_refused_at_once_without_an_atomic_swap() {
    alone(|place| {
        let [store, served] = ["store", "served"].map(|name| place.join(name));
        drop(store_with(&store, &options(0.01, 100), 0..10));
        Fork::run(|| {
            seccomp::fail_above(SYS_renameat2, 4, 0, EINVAL);
            build(&served, 10..20).unwrap();
            assert_refuses_to_replace(&store, &served, "point a symbolic link at it");
        })
        .finish();
        assert_whole(&served, 10..20);
    });
}

#[test]
fn replacing_is_refused_at_once_on_a_bind_mount() {
    Disk::with(|disk| {
        let [store, empty, served] = ["store", "empty", "served"].map(|name| disk.path(name));
        drop(store_with(&store, &options(0.01, 100), 0..10));
        fs::create_dir(&empty).unwrap();
        fs::create_dir(&served).unwrap();
        for mounted in [&empty, &store] {
            run("mount", &["--bind"], &[mounted, &served]);
            assert_refuses_to_replace(&store, &served, "mount its parent instead");
        }
        assert_whole(&served, 0..10);
    });
}

/// Plays `role` in a process that is told that every file system has this magic number.
fn play_on(magic: u32, role: &str, place: &Path) {
    let bytes = magic.swap_bytes();
    let inject = format!("--inject=fstatfs:poke_exit=@arg2={bytes:08x}");
    let strace = ["strace", "-f", "-o/dev/null", "--trace=fstatfs", &inject];
    Child::start(&strace, role, place).finish();
}

#[test]
fn a_writer_refuses_cluster_file_systems_and_shared_folders() {
    play("writer", |store| {
        let refused = Writer::open(store, &Options::new());
        assert_fails(refused, ErrorKind::NetworkFileSystem, "a single host");
        Writer::open(store, &Options::new().single_host(true)).unwrap();
    });
    let (_scratch, store) = scratch();
    drop(store_with(&store, &options(0.01, 100), 0..10));
    // BeeGFS, PanFS, StorNext, VirtualBox, Parallels and VMware, as GNU `stat -f` knows them.
    #[rustfmt::skip]
    let magics = [0x19830326, 0xAAD7AAEA, 0xBEEFDEAD, 0x786F4256, 0x7C7C6673, 0xBACBACBC];
    for magic in magics {
        play_on(magic, "writer", &store);
    }
}

#[test]
fn zfs_says_how_much_room_opening_needs() {
    const ZFS: u32 = 0x2fc12fc1;
    play("writer", |store| {
        let length = fs::metadata(store.join("0000.filter")).unwrap().len();
        let words = format!("reserve {} bytes, with only", length + length / 10);
        let opened = Writer::open(store, &Options::new());
        assert_fails(opened, ErrorKind::NoSpace, &words);
    });
    Disk::with(|disk| {
        let store = disk.path("store");
        drop(store_with(&store, &options(0.01, 1_000_000), 0..10));
        disk.fill();
        play_on(ZFS, "writer", &store);
    });
}

#[test]
fn opening_waits_for_a_lease_to_be_given_up() {
    alone(|place| {
        let store = place.join("store");
        drop(store_with(&store, &options(0.01, 100), 0..10));
        for name in ["MANIFEST", "0000.filter"] {
            let holder = File::open(store.join(name)).unwrap();
            process::while_leased(holder, || assert_whole(&store, 0..10));
        }
    });
}

#[test]
fn a_fifo_in_a_files_place_is_damage_and_no_hang() {
    alone(|place| {
        let store = place.join("store");
        drop(store_with(&store, &options(0.01, 100), 0..10));
        let file = store.join("0000.filter");
        fs::remove_file(&file).unwrap();
        run("mkfifo", &[], &[&file]);
        assert_fails(Reader::open(&store), ErrorKind::Damaged, "0000.filter");
    });
}
