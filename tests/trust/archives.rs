//! An export has every key inserted before it began, and an import appears whole or not at all.

use std::fs;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use everbloom::{
    ErrorKind, Options, Reader, Result, ShipOptions, Stats, Writer, export, export_to, import,
    import_from,
};

use crate::support::disk::Disk;
use crate::support::*;

fn replacing() -> ShipOptions {
    ShipOptions::new().replace(true)
}

/// Exports `store` by a file or by a stream, and imports that beside it. Returns the copy's path.
fn round_trip(store: &Path, by_file: bool, progress: impl FnMut(u64, u64)) -> std::path::PathBuf {
    let [file, copy] = ["file", "copy"].map(|name| store.with_file_name(name));
    let exported = match by_file {
        true => export(store, &file, &ShipOptions::new(), progress),
        false => export_to(store, fs::File::create(&file).unwrap(), progress),
    };
    let imported = import(&file, &copy, &replacing(), |_, _| ()).unwrap();
    assert_eq!(exported.unwrap(), imported);
    assert!(imported.closed);
    assert_eq!(
        files::names(store.parent().unwrap()),
        ["copy", "file", "store"]
    );
    copy
}

#[test]
fn beside_a_writer_that_grows_logs_or_forgets() {
    let window = Options::new().error_rate(1e-6).window_keys(40_000);
    for options in [options(1e-6, 3000), window] {
        let (_place, store) = scratch();
        let writer = log::logging_store(&store, &options);
        let (acknowledged, mut by_file) = (AtomicU64::new(0), false);
        let mut take = || {
            let before = acknowledged.load(SeqCst);
            by_file = !by_file;
            assert_whole(&round_trip(&store, by_file, |_, _| ()), 0..before);
        };
        beside(&mut [&mut take], || {
            for end in (1..=quick_or_long(15, 35)).map(|step| step * 1000) {
                log::stream(&writer, end - 1000..end);
                acknowledged.store(end, SeqCst);
            }
        });
        take();
    }
}

#[test]
fn a_closed_store_can_get_a_writer_or_be_replaced_at_any_report() {
    for (by_file, is_replaced) in [(true, false), (false, false), (true, true)] {
        for chosen in 0.. {
            let (_place, store) = scratch();
            drop(store_with(&store, &options(1e-9, 400_000), 0..1000));
            let (mut reports, mut last) = (0, 0);
            let copy = round_trip(&store, by_file, |done, total| {
                assert!((last..=total).contains(&done));
                match (reports == chosen, is_replaced) {
                    (true, true) => drop(build(&store, 0..2000).unwrap()),
                    (true, false) => _ = insert_all(&open_writer(&store), 1000..9000),
                    (false, _) => {}
                }
                (reports, last) = (reports + 1, done);
            });
            assert_whole(&copy, 0..1000);
            if reports <= chosen {
                assert!(chosen > 5);
                assert_eq!(files::read(&copy), files::read(&store));
                break;
            }
        }
    }
}

#[test]
fn a_damaged_store_is_not_exported() {
    let (place, store) = scratch();
    let file = place.path().join("file");
    drop(store_with(&store, &options(0.01, 3000), 0..2500));
    export(&store, &file, &ShipOptions::new(), |_, _| ()).unwrap();
    let earlier = fs::read(&file).unwrap();
    for is_open in [true, false] {
        let whole = files::read(&store);
        let writer = is_open.then(|| open_writer(&store));
        files::zero_end(&store.join("0000.filter"), 1);
        let mut sent = Vec::new();
        assert_fails(
            export_to(&store, &mut sent, |_, _| ()),
            ErrorKind::Damaged,
            "0000.filter",
        );
        assert_fails(
            export(&store, &file, &replacing(), |_, _| ()),
            ErrorKind::Damaged,
            "0000.filter",
        );
        assert!(sent.is_empty() && fs::read(&file).unwrap() == earlier);
        assert_eq!(files::names(place.path()), ["file", "store"]);
        drop(writer);
        files::write(&store, &whole);
    }
}

#[test]
fn a_cancelled_call_leaves_nothing() {
    let (place, store) = scratch();
    let [file, made] = ["file", "made"].map(|name| place.path().join(name));
    drop(store_with(&store, &options(1e-9, 400_000), 0..1000));
    export(&store, &file, &ShipOptions::new(), |_, _| ()).unwrap();
    type Progress<'a> = &'a mut dyn FnMut(u64, u64) -> ControlFlow<()>;
    type Call<'a> = &'a dyn Fn(Progress) -> Result<Stats>;
    let calls: [Call; 3] = [
        &|progress| export(&store, &made, &replacing(), progress),
        &|progress| import(&file, &made, &replacing(), progress),
        &|progress| everbloom::merge(&[&store], &made, &replacing(), progress),
    ];
    for call in calls {
        let cancelled = (0..).take_while(|&chosen| {
            let mut reports = 0..;
            let outcome = call(&mut |_, _| match reports.next() == Some(chosen) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            });
            if outcome.is_ok() {
                return false;
            }
            assert_fails(outcome, ErrorKind::Cancelled, "cancelled");
            assert_eq!(files::names(place.path()), ["file", "store"]);
            true
        });
        assert!(cancelled.count() > 2);
        (fs::remove_file(&made).or_else(|_| fs::remove_dir_all(&made))).unwrap();
    }
}

#[test]
fn a_new_file_is_no_more_open_than_the_store_and_an_old_one_keeps_its_mode() {
    let (place, store) = scratch();
    let file = place.path().join("file");
    drop(store_with(&store, &options(0.01, 100), 0..10));
    let mode_of_export = || {
        export(&store, &file, &ShipOptions::new(), |_, _| ()).unwrap();
        fs::metadata(&file).unwrap().mode() & 0o777
    };
    files::set_modes(&store, 0o700, 0o600);
    assert_eq!(mode_of_export(), 0o600);
    files::set_modes(&store, 0o755, 0o644);
    assert_eq!(mode_of_export(), 0o600);
    files::set_mode(&file, 0o666);
    assert_eq!(mode_of_export(), 0o666);
    // Whoever can enter no further than the directory must not get the files either.
    fs::remove_file(&file).unwrap();
    files::set_modes(&store, 0o700, 0o644);
    assert_eq!(mode_of_export(), 0o600);
}

#[test]
fn readers_answer_throughout_imports_of_the_same_store() {
    let (place, store) = scratch();
    let served = place.path().join("served");
    let writer = store_with(&store, &options(1e-6, 1000), 0..3000);
    writer.close().unwrap();
    let update = || {
        let mut archive = Vec::new();
        export_to(&store, &mut archive, |_, _| ()).unwrap();
        import_from(&archive[..], &served, &replacing(), |_, _| ()).unwrap()
    };
    let (id, old) = (update().id, Reader::open(&served).unwrap());
    beside(
        &mut [&mut || assert_has(&Reader::open(&served).unwrap(), 0..3000)],
        || {
            for round in 3..13 {
                insert_all(&open_writer(&store), round * 1000..(round + 1) * 1000);
                assert_eq!(update().id, id);
            }
        },
    );
    assert!(old.is_replaced().unwrap());
    assert_has(&old, 0..3000);
    assert_whole(&served, 0..13_000);
}

#[test]
fn an_import_needs_room_for_one_copy_and_says_so_before_it_reads_one() {
    Disk::with(|disk| {
        let (_place, store) = scratch();
        let writer = Writer::create(&store, &options(0.01, 300_000)).unwrap();
        writer.append_batch(&keys(0..1_000_000)).unwrap();
        writer.close().unwrap();
        let mut archive = Vec::new();
        let bytes = export_to(&store, &mut archive, |_, _| ()).unwrap().bytes;
        let copy = disk.path("copy");

        disk.fill_but(bytes * 9 / 10);
        let mut input = io::Cursor::new(&archive);
        let refused = import_from(input.by_ref(), &copy, &replacing(), |_, _| ());
        assert_fails(refused, ErrorKind::NoSpace, "free");
        assert!(input.position() < 4096 && !copy.exists());

        disk.make_room();
        disk.fill_but(bytes * 11 / 10);
        import_from(&archive[..], &copy, &replacing(), |_, _| ()).unwrap();
        assert_whole(&copy, 0..1_000_000);
    });
}
