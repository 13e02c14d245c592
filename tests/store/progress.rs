//! Long work reports its start, its end, and each mebibyte between. Any report can cancel it.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use everbloom::{
    Builder, ErrorKind, Options, RepairOptions, Result, ShipOptions, Writer, repair, snapshot,
    verify,
};
use tempfile::tempdir;

use crate::{bytes_on_disk, closed_store, edit, numbered, options, stats};

const MIB: u64 = 1 << 20;

#[track_caller]
fn assert_reports_each_mebibyte(reports: &[(u64, u64)], total: u64) {
    let (last, before) = reports.split_last().unwrap();
    assert_eq!((before[0], *last), ((0, total), (total, total)));
    let mebibytes = before.iter().map(|&(done, total)| (done / MIB, total));
    let expected = (0..=total / MIB).map(|done| (done, total));
    assert!(mebibytes.eq(expected), "{reports:?}");
}

#[test]
fn verify_counts_each_byte_once_and_a_snapshot_twice() {
    let (store, copy) = (tempdir().unwrap(), tempdir().unwrap());
    let writer = Writer::create(&store, &options(0.01, 2_000_000)).unwrap();
    let sub_filter_bytes = writer.stats().unwrap().sub_filters[0].bytes;
    assert!(sub_filter_bytes > 3 * MIB);
    writer.close().unwrap();

    let mut reports = Vec::new();
    let found = verify(&store, |done, total| reports.push((done, total))).unwrap();
    assert_eq!(found.bytes, bytes_on_disk(store.path()));
    assert_reports_each_mebibyte(&reports, found.bytes);

    reports.clear();
    let report = |done, total| reports.push((done, total));
    snapshot(&store, &copy, &ShipOptions::new(), report).unwrap();
    assert_reports_each_mebibyte(&reports, 2 * sub_filter_bytes);
}

type Callback<'a> = &'a mut dyn FnMut(u64, u64) -> ControlFlow<()>;

/// Cancels `call` at each of its reports in turn, and then lets it finish. Returns how many it made.
fn cancel_at_each_report(
    call: impl Fn(Callback) -> Result<()>,
    assert_unchanged: impl Fn(),
) -> u32 {
    for chosen in 1.. {
        let mut reports = 0;
        let outcome = call(&mut |_, _| {
            reports += 1;
            match reports == chosen {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        });
        if reports < chosen {
            outcome.unwrap();
            return reports;
        }
        assert_eq!(
            (outcome.unwrap_err().kind(), reports),
            (ErrorKind::Cancelled, chosen)
        );
        assert_unchanged();
    }
    unreachable!()
}

#[test]
fn a_cancelled_verify_or_repair_changes_nothing() {
    let store = closed_store(&options(0.01, 2_000_000), 1000);
    edit(&store, "0000.filter", |bytes| bytes[100_000] ^= 1);
    let contents =
        || ["MANIFEST", "0000.filter"].map(|name| fs::read(store.path().join(name)).unwrap());
    let before = contents();
    let unchanged = || assert!(contents() == before);
    let options = RepairOptions::new().accept_rate(true);
    assert_eq!(
        cancel_at_each_report(|report| verify(&store, report).map(drop), unchanged),
        5
    );
    assert_eq!(
        cancel_at_each_report(
            |report| repair(&store, &options, report).map(drop),
            unchanged
        ),
        5
    );
}

#[test]
fn a_cancelled_snapshot_or_build_leaves_the_old_store_and_nothing_else() {
    let (source, place) = (
        closed_store(&options(0.01, 2_000_000), 1000),
        tempdir().unwrap(),
    );
    let (destination, replace) = (place.path().join("store"), ShipOptions::new().replace(true));
    let keys = numbered(0..1_500_000);
    let copy = |report: Callback| snapshot(&source, &destination, &replace, report).map(drop);
    let build = |report: Callback| {
        let mut builder = Builder::new(&destination, &Options::new().error_rate(0.1), &replace)?;
        builder.add_batch(&keys)?;
        builder.finish(report).map(drop)
    };
    let only_has = |place: &Path, id| {
        assert_eq!(fs::read_dir(place).unwrap().count(), 1);
        assert_eq!(stats(&destination).id, id);
    };
    copy(&mut |_, _| ControlFlow::Continue(())).unwrap();
    let id = stats(&destination).id;
    assert_eq!(
        cancel_at_each_report(copy, || only_has(place.path(), id)),
        8
    );
    let id = stats(&destination).id;
    // One report comes while the repeats are dropped, before the store is begun.
    assert_eq!(
        cancel_at_each_report(build, || only_has(place.path(), id)),
        4
    );
}
