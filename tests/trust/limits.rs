//! A process's limits give errors that name them, never a signal, and nothing is lost.

use std::fs::File;

use everbloom::{ErrorKind, Reader, Result, ShipOptions, Writer, snapshot, verify};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::support::*;

fn limited<T>(resource: Resource, limit: u64, work: impl FnOnce() -> T) -> T {
    let before = getrlimit(resource);
    let current = Some(limit);
    setrlimit(resource, Rlimit { current, ..before }).unwrap();
    let result = work();
    setrlimit(resource, before).unwrap();
    result
}

/// Runs a store through its life, and keeps `acknowledged` at the number of keys that it has.
fn use_a_store(place: &std::path::Path, acknowledged: &mut u64) -> Result<()> {
    let store = place.join("store");
    let writer = Writer::open_or_create(&store, &options(0.01, 4000))?;
    let reader = Reader::open(&store)?;
    for number in 0..15_000 {
        writer.insert(key(number))?;
        *acknowledged = number + 1;
        assert!(reader.contains(key(number))?);
    }
    writer.sync_with_bookmark(b"done")?;
    assert_eq!(verify(&store, |_, _| ())?.damage, []);
    let replace = ShipOptions::new().replace(true);
    for _ in 0..2 {
        snapshot(&store, place.join("copy"), &replace, |_, _| ())?;
    }
    writer.close()
}

/// Raises a limit step by step until everything works. Returns the failures.
fn raise(
    place: &std::path::Path,
    resource: Resource,
    limits: impl Iterator<Item = u64>,
) -> Vec<everbloom::Error> {
    let mut failures = Vec::new();
    for limit in limits {
        let (place, mut acknowledged) = (place.join(limit.to_string()), 0);
        std::fs::create_dir(&place).unwrap();
        match limited(resource, limit, || use_a_store(&place, &mut acknowledged)) {
            Ok(()) => return failures,
            Err(error) => failures.push(error),
        }
        if acknowledged > 0 {
            assert_whole(&place.join("store"), 0..acknowledged);
        }
        use_a_store(&place, &mut acknowledged).unwrap();
        assert_eq!(files::names(&place), ["copy", "store"]);
    }
    panic!("no limit was enough: {failures:?}");
}

#[test]
fn a_file_size_limit() {
    process::alone(|place| {
        let failures = raise(place, Resource::Fsize, (0..100_000).step_by(4096));
        assert!(failures.len() >= 8);
        for failure in failures {
            assert_fails(Err::<(), _>(failure), ErrorKind::NoSpace, "File too large");
        }

        // Files that are past the limit already can be used, since they do not get longer.
        let store = place.join("large");
        drop(store_with(&store, &options(0.01, 100_000), 0..10));
        limited(Resource::Fsize, 20_000, || {
            let writer = open_writer(&store);
            writer.append_batch(&keys(10..100_000)).unwrap();
            assert_fails(writer.append("more"), ErrorKind::NoSpace, "File too large");
            writer.close().unwrap();
        });
        assert_whole(&store, 0..100_000);
    });
}

#[test]
fn too_few_descriptors() {
    process::alone(|place| {
        let first_free = std::os::fd::AsRawFd::as_raw_fd(&File::open(place).unwrap()) as u64;
        let failures = raise(place, Resource::Nofile, first_free..first_free + 40);
        assert!(failures.len() >= 8);
        for failure in failures {
            let error = assert_fails(Err::<(), _>(failure), ErrorKind::Io, "Too many open files");
            assert_eq!(error.os_error(), Some(libc::EMFILE));
        }

        // The same handles go on once descriptors are free.
        let store = place.join("live");
        let writer = store_with(&store, &options(1e-9, 100), 0..100);
        let reader = Reader::open(&store).unwrap();
        let starved = |work: &dyn Fn() -> Result<bool>| {
            assert_fails(
                limited(Resource::Nofile, 0, work),
                ErrorKind::Io,
                "Too many open files",
            );
            assert!(work().unwrap());
        };
        starved(&|| writer.insert(key(100)));
        starved(&|| reader.contains(key(100)));
    });
}
