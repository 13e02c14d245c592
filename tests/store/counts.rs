//! The number of keys, where it has to be measured from the bits and where it must not be.

use everbloom::{Options, ShipOptions, Writer, snapshot};
use tempfile::tempdir;

use crate::{closed_store, edit, numbered, options};

#[test]
fn recovery_measures_a_count_that_was_lost() {
    for error_rate in [0.01, 1e-9] {
        let store = tempdir().unwrap();
        let writer = Writer::create(&store, &options(error_rate, 100_000)).unwrap();
        writer.append_batch(&numbered(0..50_000)).unwrap();
        let open = std::fs::read(store.path().join("0000.filter")).unwrap();
        let manifest = std::fs::read(store.path().join("MANIFEST")).unwrap();
        writer.close().unwrap();
        edit(&store, "MANIFEST", |bytes| *bytes = manifest);
        edit(&store, "0000.filter", |bytes| {
            *bytes = open;
            bytes[256..264].fill(0);
        });
        let recovered = Writer::open(&store, &Options::new()).unwrap();
        let keys = recovered.stats().unwrap().keys;
        assert!(keys.abs_diff(50_000) < 1500, "{keys} at {error_rate}");
    }
}

/// A measurement would be above the count for about half of the seeds.
#[test]
fn a_snapshot_of_a_closed_store_has_its_exact_count() {
    for seed in 0..8 {
        let store = closed_store(&options(0.01, 10_000).seed(seed), 5000);
        let copy = tempdir().unwrap();
        let copied = snapshot(&store, &copy, &ShipOptions::new(), |_, _| ()).unwrap();
        assert_eq!(copied.keys, 5000);
    }
}
