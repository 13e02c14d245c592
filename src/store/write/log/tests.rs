//! Cases of the log that need a hand inside the writer.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::format::log_file::Live;
use crate::format::names::LOG;
use crate::os::seam::{self, Call, Kind};
use crate::store::chain::pending::remove_shared_index;
use crate::store::read::lookup::Handle;
use crate::{ErrorKind, Options, Reader, ShipOptions, Writer, snapshot};

fn logging(store: &Path, options: &Options) -> Writer {
    let writer = Writer::create(store, &options.clone().seed(1)).unwrap();
    writer.store().start_log().unwrap();
    writer
}

fn strict() -> Options {
    Options::new().error_rate(1e-9).capacity(1_000_000)
}

fn requires_a_feature(store: &Path) -> bool {
    fs::read(store.join("MANIFEST")).unwrap()[12..16] != [0; 4]
}

#[test]
fn a_reader_with_its_own_index_shows_no_bookmark_whose_flush_failed() {
    let store = tempfile::tempdir().unwrap();
    let writer = logging(store.path(), &strict());
    writer.sync_with_bookmark(b"durable").unwrap();
    remove_shared_index(&writer.store().refresh().unwrap().as_ref().unwrap().log);
    let fail_flushes = |call: Call, _| match call.is_flush() {
        true => Err(io::Error::from_raw_os_error(libc::EIO)),
        false => Ok(false),
    };
    seam::with_hook(Box::new(fail_flushes), || {
        writer.sync_with_bookmark(b"in doubt")
    })
    .unwrap_err();
    assert_eq!(
        Reader::open(&store).unwrap().bookmark().unwrap(),
        b"durable"
    );
}

#[test]
fn a_damaged_end_does_not_bring_back_the_rings_last_lap() {
    let (store, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let writer = seam::unobserved(|| {
        let writer = logging(store.path(), &strict().max_log_size(2 << 20));
        let keys: Vec<_> = (0..140_000_u64).map(u64::to_le_bytes).collect();
        writer.append_batch(&keys).unwrap();
        writer
    });
    for entry in fs::read_dir(&store).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    assert_eq!(writer.counters().checkpoints, 1);
    let log = File::options()
        .write(true)
        .open(copy.path().join(LOG))
        .unwrap();
    log.write_all_at(b"damage", Live::End as u64).unwrap();
    let recovered = Writer::open(&copy, &Options::new()).unwrap();
    assert!(recovered.contains(139_999_u64.to_le_bytes()).unwrap());
    let keys = recovered.stats().unwrap().keys;
    assert!((140_000..157_000).contains(&keys), "{keys}");
}

/// The last keys are new to the log, but match bits that the checkpoint sets as it fills the tail.
#[test]
fn a_checkpoint_grows_the_chain_only_for_a_key_that_the_full_tail_lacks() {
    let options = Options::new()
        .error_rate(0.5)
        .capacity(6000)
        .tightening(0.5)
        .seed(1);
    let (direct, logged) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let writer = Writer::create(&direct, &options).unwrap();
    let (mut numbers, mut keys) = ((0_u64..).map(u64::to_le_bytes), Vec::new());
    while writer.counters().keys_new < 6000 {
        keys.extend(numbers.next());
        writer.insert(keys.last().unwrap()).unwrap();
    }
    keys.extend(
        numbers
            .filter(|key| writer.contains(key).unwrap())
            .take(200),
    );
    seam::unobserved(|| {
        let writer = logging(logged.path(), &options);
        writer
            .insert_batch(&keys, &mut vec![false; keys.len()])
            .unwrap();
        writer.close().unwrap();
    });
    let stats = Reader::open(&logged).unwrap().stats().unwrap();
    assert_eq!(stats.sub_filters, writer.stats().unwrap().sub_filters);
}

#[test]
fn a_start_that_failed_leaves_no_trace_in_the_closed_store_or_in_a_snapshot() {
    let place = tempfile::tempdir().unwrap();
    let (store, copy) = (place.path().join("store"), place.path().join("copy"));
    let writer = Writer::create(&store, &strict().capacity(10)).unwrap();
    let mut syncs = 0;
    let fail_the_logs_name = move |call: Call, _| {
        syncs += u32::from(Kind::of(&call) == Kind::FlushDirectory);
        match Kind::of(&call) == Kind::FlushDirectory && syncs == 2 {
            true => Err(io::Error::from_raw_os_error(libc::EIO)),
            false => Ok(false),
        }
    };
    seam::with_hook(Box::new(fail_the_logs_name), || writer.store().start_log()).unwrap();
    assert!(requires_a_feature(&store));
    snapshot(&store, &copy, &ShipOptions::new(), |_, _| ()).unwrap();
    writer.close().unwrap();
    for store in [store, copy] {
        assert!(!requires_a_feature(&store) && !store.join(LOG).exists());
    }
}

#[test]
fn a_sync_of_the_log_notices_a_tail_that_was_overwritten_in_place() {
    let store = tempfile::tempdir().unwrap();
    drop(Writer::create(&store, &strict().capacity(10)).unwrap());
    let tail = store.path().join("0000.filter");
    let (backup, writer) = (
        fs::read(&tail).unwrap(),
        Writer::open(&store, &Options::new()).unwrap(),
    );
    writer.store().start_log().unwrap();
    File::options()
        .write(true)
        .open(&tail)
        .unwrap()
        .write_all_at(&backup, 0)
        .unwrap();
    writer.insert("key").unwrap();
    assert_eq!(writer.sync().unwrap_err().kind(), ErrorKind::Replaced);
}
