//! Checkpoints at the worst moment for a lookup, an insert or a recovery. One thread plays every
//! part, so each race always goes the same way.

use std::cell::Cell;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arc_swap::Guard;
use tempfile::TempDir;

use super::promises::keys;
use crate::filter::kernel::with_simd;
use crate::format::names::{self, LOG};
use crate::os::seam::{self, Call};
use crate::store::chain::Chain;
use crate::store::chain::link::Link;
use crate::store::locate;
use crate::store::read::lookup::{self, Handle};
use crate::store::read::store_reader::StoreReader;
use crate::store::read::sweep::SweepPool;
use crate::store::write::log::checkpoint::{self, Queue};
use crate::store::write::log::lifecycle;
use crate::store::write::log::policy::Policy;
use crate::store::write::log::queue::Refusal;
use crate::store::write::tail::Mode;
use crate::{ErrorKind, Options, Result, Writer};

/// Runs `test` on a new store with a log, and with no background thread.
fn with_log(options: Options, test: impl FnOnce(&Writer, &Path)) {
    let store = super::scratch();
    seam::unobserved(|| {
        let writer = Writer::create(&store, &options.seed(1)).unwrap();
        writer.store().start_log().unwrap();
        test(&writer, store.path());
    });
}

fn options(error_rate: f64, capacity: u64) -> Options {
    Options::new().error_rate(error_rate).capacity(capacity)
}

fn insert(writer: &Writer, numbers: Range<u64>) {
    let keys = keys(numbers);
    (writer.insert_batch(&keys, &mut vec![false; keys.len()])).unwrap();
}

fn checkpoint(writer: &Writer, while_unflushed: impl FnOnce()) {
    let mut locked = writer.store().direct.lock().unwrap();
    (writer.store().checkpoint(&mut locked, while_unflushed)).unwrap();
}

fn store_reader(store: &Path) -> Result<StoreReader> {
    let directory = locate::directory(store)?;
    StoreReader::of(&directory, locate::manifest(&directory)?, false)
}

/// The files as a kill would leave them now.
fn copy(store: &Path) -> TempDir {
    let copy = super::scratch();
    for entry in fs::read_dir(store).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    copy
}

fn missing(handle: &impl Handle, numbers: Range<u64>, in_a_batch: bool) -> usize {
    let keys = keys(numbers);
    let mut present = vec![false; keys.len()];
    match in_a_batch {
        true => lookup::contains_batch(handle, &handle.hashed(&keys), &mut present).unwrap(),
        false => (keys.iter().zip(&mut present)).for_each(|(key, present)| {
            *present = lookup::contains(handle, handle.hash(key)).unwrap()
        }),
    }
    present.iter().filter(|&&present| !present).count()
}

/// A handle whose thread is overtaken by `meanwhile` once it has got the log, and before it looks in it.
struct Overtaken<'a, H> {
    handle: &'a H,
    /// How often the log is got before that.
    calls_before: Cell<i32>,
    meanwhile: &'a dyn Fn(),
}

impl<H: Handle> Handle for Overtaken<'_, H> {
    type Log = H::Log;

    fn chain(&self) -> &Chain {
        self.handle.chain()
    }

    fn sweeps(&self) -> &SweepPool {
        self.handle.sweeps()
    }

    fn is_current(&self, last: &Link) -> bool {
        self.handle.is_current(last)
    }

    fn refresh(&self) -> Result<Guard<Option<Arc<H::Log>>>> {
        let log = self.handle.refresh();
        if self.calls_before.replace(self.calls_before.get() - 1) == 0 {
            (self.meanwhile)();
        }
        log
    }

    fn follow_checkpoints(&self) -> Result<()> {
        self.handle.follow_checkpoints()
    }
}

/// Has each kind of lookup ask for the `pending` keys while `meanwhile` overtakes it.
fn assert_found_when_overtaken(
    options: Options,
    prepare: impl Fn(&Writer) -> Range<u64>,
    meanwhile: impl Fn(&Writer),
) {
    fn ask(handle: &impl Handle, numbers: Range<u64>, in_a_batch: bool, meanwhile: &dyn Fn()) {
        let overtaken = Overtaken {
            handle,
            // A batch first asks only whether there is a log.
            calls_before: Cell::new(in_a_batch.into()),
            meanwhile,
        };
        assert_eq!(missing(&overtaken, numbers, in_a_batch), 0);
        assert!(overtaken.calls_before.get() < 0);
    }
    for (by_the_writer, in_a_batch) in [(true, true), (true, false), (false, true), (false, false)]
    {
        with_log(options.clone(), |writer, store| {
            let reader = store_reader(store).unwrap();
            let (numbers, meanwhile) = (prepare(writer), || meanwhile(writer));
            match by_the_writer {
                true => ask(writer.store(), numbers, in_a_batch, &meanwhile),
                false => ask(&reader, numbers, in_a_batch, &meanwhile),
            }
        });
    }
}

#[test]
fn a_lookup_finds_keys_that_move_from_the_log_to_the_chain() {
    // With the smaller capacity they move to a sub-filter that the reader has not mapped.
    for capacity in [1000, 300] {
        let prepare = |writer: &Writer| {
            insert(writer, 0..600);
            400..600
        };
        let options = options(1e-9, capacity);
        assert_found_when_overtaken(options.clone(), prepare, |writer| checkpoint(writer, || ()));
        assert_found_when_overtaken(options, prepare, |writer| {
            writer.set_max_size(Some(1 << 30)).unwrap()
        });
    }
}

#[test]
fn a_lookup_finds_keys_that_move_to_a_larger_log() {
    let prepare = |writer: &Writer| {
        insert(writer, 0..1100);
        // This checkpoint grows the chain, and the log would move at its end.
        let mut locked = writer.store().direct.lock().unwrap();
        let meanwhile = || insert(writer, 1100..1400);
        checkpoint::run(&mut locked, writer.store().log(), meanwhile).unwrap();
        1100..1400
    };
    let options = options(1e-15, 1000).growth(16.0);
    assert_found_when_overtaken(options, prepare, |writer| {
        let log_bytes = || writer.stats().unwrap().log_bytes;
        let (before, mut locked) = (log_bytes(), writer.store().direct.lock().unwrap());
        lifecycle::enlarge(&mut locked, writer.store().log(), &Policy::new(None)).unwrap();
        assert!(log_bytes() > before);
    });
}

#[test]
fn an_insert_that_searched_the_chain_before_a_checkpoint_searches_again() {
    with_log(options(1e-9, 1000), |writer, _| {
        let (inner, log) = (writer.store(), writer.store().log());
        assert!(writer.insert("key").unwrap());
        let (hash, round) = (inner.hash(b"key"), log.signals().round());
        let mut found = [inner.chain().contains(hash).unwrap()];
        assert_eq!(found, [false]);
        checkpoint(writer, || ());
        let outcome = with_simd!(inner.chain().kernel, |simd| {
            log.add(simd, (&[hash], &mut found), Mode::Insert, round)
        });
        assert_eq!(outcome.unwrap(), (0, Some(Refusal::Stale)));
    });
}

#[test]
fn a_key_that_matched_unflushed_bits_outlasts_them() {
    with_log(options(0.5, 20_000).no_growth(true), |writer, store| {
        for first in (0..15_000).step_by(1000) {
            checkpoint(writer, || ());
            insert(writer, first..first + 1000);
        }
        let flushed = copy(store);
        checkpoint(writer, || {
            let before = writer.counters().keys_new;
            insert(writer, 15_000..15_500);
            assert!(writer.counters().keys_new - before < 500);
            writer.sync().unwrap();
            // A power loss keeps the log, and takes the checkpoint's bits.
            fs::copy(store.join(LOG), flushed.path().join(LOG)).unwrap();
        });
        assert_eq!(
            missing(&store_reader(flushed.path()).unwrap(), 0..15_500, true),
            0
        );
        let recovered = Writer::open(&flushed, &Options::new()).unwrap();
        assert_eq!(missing(recovered.store(), 0..15_500, true), 0);
    });
}

#[test]
fn recovery_counts_each_key_of_an_interrupted_checkpoint_once() {
    with_log(options(1e-12, 1000).no_growth(true), |writer, store| {
        insert(writer, 0..200);
        checkpoint(writer, || ());
        insert(writer, 200..500);
        writer.append_batch(&keys(400..800)).unwrap();
        let mut killed = None;
        checkpoint(writer, || killed = Some(copy(store)));
        let killed = killed.unwrap();
        let recovered = Writer::open(&killed, &Options::new()).unwrap();
        assert_eq!(recovered.stats().unwrap().keys, 900);
        let lines = |store: &Path| {
            fs::read(store.join(names::sub_filter(0)))
                .unwrap()
                .split_off(4096)
        };
        assert!(lines(killed.path()) == lines(store));
    });
}

/// The ring's earlier laps have commits with good checksums, and must not be read as new ones.
#[test]
fn records_from_an_earlier_lap_are_not_revived() {
    with_log(options(1e-12, 5000), |writer, store| {
        // Each lap has its commits in the same slots: 61 keys, and three slots of commit.
        for lap in 0..2 {
            for first in (0..28).map(|span| (lap * 28 + span) * 61) {
                insert(writer, first..first + 61);
                writer.sync_with_bookmark(&first.to_le_bytes()).unwrap();
                if first % (7 * 61) == 0 {
                    checkpoint(writer, || ());
                }
                let killed = copy(store);
                let recovered = Writer::open(&killed, &Options::new()).unwrap();
                assert_eq!(recovered.bookmark().unwrap(), first.to_le_bytes());
                assert_eq!(recovered.stats().unwrap().keys, first + 61);
            }
        }
    });
}

#[test]
fn recovery_gives_the_next_sub_filter_only_the_keys_that_the_full_one_lacks() {
    with_log(options(1e-12, 300), |writer, store| {
        writer.append_batch(&keys(0..500)).unwrap();
        let mut killed = None;
        checkpoint(writer, || killed = Some(copy(store)));
        let killed = killed.unwrap();
        let recovered = Writer::open(&killed, &Options::new()).unwrap();
        let sub_filters = recovered.stats().unwrap().sub_filters;
        assert_eq!(sub_filters, writer.stats().unwrap().sub_filters);
        assert_eq!((sub_filters[0].keys, sub_filters[1].keys), (300, 200));
        assert_eq!(missing(recovered.store(), 0..500, true), 0);
    });
}

/// Linux reports a failed write once, so the flush that follows would succeed.
#[test]
fn a_write_that_fails_before_a_checkpoints_flush_disables_the_writer() {
    with_log(options(1e-12, 1000), |writer, store| {
        insert(writer, 0..500);
        let fail = |call: Call, _| match call {
            Call::WriteOut(..) => Err(std::io::Error::from_raw_os_error(libc::EIO)),
            call => Ok(call.is_flush()),
        };
        let outcome = seam::with_hook(Box::new(fail), || {
            let mut locked = writer.store().direct.lock().unwrap();
            writer.store().checkpoint(&mut locked, || ())
        });
        assert_eq!(outcome.unwrap_err().os_error(), Some(libc::EIO));
        assert_eq!(writer.sync().unwrap_err().kind(), ErrorKind::Poisoned);
        let killed = copy(store);
        let recovered = Writer::open(&killed, &Options::new()).unwrap();
        assert_eq!(missing(recovered.store(), 0..500, true), 0);
    });
}
