//! Long work reports its start, its end, and each mebibyte between.

use everbloom::{ShipOptions, Writer, snapshot, verify};
use tempfile::tempdir;

use crate::{bytes_on_disk, options};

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
