//! A shared writer that is stopped or killed at each of its steps, beside one that has been open all
//! along. The victim is a thread that waits at that step, and to be killed gives up its file locks.

use std::io;
use std::ops::Range;
use std::panic::Location;
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

use super::promises::keys;
use crate::format::names::WRITERS;
use crate::os::seam::{self, Call, Kind};
use crate::store::write::any_writer::AnyWriter;
use crate::store::write::shared::writer::SharedWriter;
use crate::{ErrorKind, Options, Reader, Result, Writer};

/// Strict, so that every key is new once. The second sub-filter needs a larger log.
fn open(store: &Path) -> Writer {
    let options = Options::new().error_rate(1e-15).capacity(1000).growth(8.0);
    let options = options.seed(1).shared(true).turn_wait(Duration::ZERO);
    Writer::open_or_create(store, &options).unwrap()
}

fn shared(writer: &Writer) -> &SharedWriter {
    match writer.any_store() {
        AnyWriter::Shared(writer) => writer,
        AnyWriter::Exclusive(_) => unreachable!("it was opened as shared"),
    }
}

fn count_new(writer: &Writer, numbers: Range<u64>) -> Result<usize> {
    let mut new = vec![false; numbers.clone().count()];
    writer.insert_batch(&keys(numbers), &mut new)?;
    Ok(new.into_iter().filter(|&new| new).count())
}

fn assert_has(reader: &Reader, numbers: Range<u64>) {
    let mut present = vec![false; numbers.clone().count()];
    reader.contains_batch(&keys(numbers), &mut present).unwrap();
    assert!(!present.contains(&false));
}

fn fail_flushes(call: Call, _: &'static Location<'static>) -> io::Result<bool> {
    match call.is_flush() {
        true => Err(io::Error::from_raw_os_error(libc::EIO)),
        false => Ok(false),
    }
}

/// A sync, a checkpoint, a growth, a new log and a new size cap.
fn work(writer: &Writer, acknowledged: &AtomicU64) -> Result<()> {
    for end in [300, 900, 1400] {
        count_new(writer, acknowledged.load(SeqCst)..end)?;
        acknowledged.store(end, SeqCst);
        writer.sync_with_bookmark(b"the victim's")?;
        shared(writer).checkpoint_now(|| ())?;
    }
    writer.set_max_size(Some(1 << 30))
}

/// Stops a victim at each step in turn. `test` gets the survivor, a reader, the victim and how many keys
/// that has been told of, and says whether the victim may go on.
fn at_each_step(test: impl Fn(&Writer, &Reader, &Writer, u64) -> bool) {
    for step in 0.. {
        let store = super::scratch();
        let [survivor, victim] = seam::unobserved(|| [(); 2].map(|()| open(store.path())));
        let (reader, acknowledged) = (Reader::open(&store).unwrap(), Arc::new(AtomicU64::new(100)));
        assert_eq!(
            seam::unobserved(|| count_new(&survivor, 0..100)).unwrap(),
            100
        );
        assert_has(&reader, 0..100);

        let was_stopped = std::thread::scope(|scope| {
            let ((stop, stopped), (resume, resumed)) = (mpsc::channel(), mpsc::channel());
            let (mut steps, mut is_alive) = (0, true);
            let hook = move |call: Call, _| {
                let kind = Kind::of(&call);
                if !kind.changes_nothing() && kind != Kind::Redirty {
                    if steps == step {
                        stop.send(()).unwrap();
                        is_alive = resumed.recv().unwrap_or(false);
                    }
                    steps += 1;
                }
                match is_alive || kind == Kind::Redirty {
                    true => Ok(call.is_flush()),
                    false => Err(io::Error::from_raw_os_error(libc::EIO)),
                }
            };
            let working =
                scope.spawn(|| seam::with_hook(Box::new(hook), || work(&victim, &acknowledged)));
            let was_stopped = stopped.recv().is_ok();
            let told = acknowledged.load(SeqCst);
            if !was_stopped || seam::unobserved(|| test(&survivor, &reader, &victim, told)) {
                let _ = resume.send(true);
                working.join().unwrap().unwrap();
                seam::unobserved(|| victim.sync()).unwrap();
                assert_has(&reader, 0..1400);
                shared(&victim).feign_death();
            }
            seam::unobserved(|| survivor.close()).unwrap();
            assert!(reader.stats().unwrap().closed && !store.path().join(WRITERS).exists());
            assert_eq!(crate::verify(&store, |_, _| ()).unwrap().damage, []);
            was_stopped
        });
        seam::unobserved(|| drop(victim));
        if !was_stopped {
            return assert!(step > 80, "{step}");
        }
    }
}

#[test]
fn a_writer_goes_on_whenever_another_is_killed() {
    at_each_step(|survivor, reader, victim, told| {
        shared(victim).feign_death();
        assert_has(reader, 0..told);
        assert_eq!(count_new(survivor, 0..told).unwrap(), 0);
        assert_eq!(count_new(survivor, 10_000..20_000).unwrap(), 10_000);
        survivor.sync_with_bookmark(b"the survivor's").unwrap();
        assert_has(reader, 0..told);
        assert_has(reader, 10_000..20_000);
        assert_eq!(reader.bookmark().unwrap(), b"the survivor's");
        let keys = reader.stats().unwrap().keys;
        assert!((10_000 + told..=11_400).contains(&keys), "{keys}");
        false
    });
}

#[test]
fn a_stopped_writer_gives_the_others_an_error_at_worst_and_never_holds_up_a_lookup() {
    let refusals = AtomicU64::new(0);
    at_each_step(|survivor, reader, _, told| {
        assert_has(reader, 0..told);
        assert!(survivor.contains((told - 1).to_le_bytes()).unwrap());
        let outcomes = [
            count_new(survivor, 10_000..10_050).map(drop),
            survivor.sync(),
        ];
        for error in outcomes.into_iter().filter_map(Result::err) {
            assert_eq!(error.kind(), ErrorKind::Locked, "{error}");
            let holder = format!("process {}", std::process::id());
            assert!(error.to_string().contains(&holder), "{error}");
            refusals.fetch_add(1, SeqCst);
        }
        true
    });
    assert!(refusals.into_inner() > 20);
}

#[test]
fn a_failed_flush_poisons_every_writer_that_was_there_and_no_later_one() {
    let store = super::scratch();
    seam::unobserved(|| {
        let [one, other] = [(); 2].map(|()| open(store.path()));
        assert!(other.insert("the other's").unwrap());
        let failure = seam::with_hook(Box::new(fail_flushes), || one.sync());
        assert_eq!(failure.unwrap_err().os_error(), Some(libc::EIO));

        let later = open(store.path());
        later.sync().unwrap();
        assert_eq!(other.sync().unwrap_err().kind(), ErrorKind::Poisoned);
        assert!(!later.insert("the other's").unwrap());
        drop((one, other));
        later.close().unwrap();
    });
    assert!(Reader::open(&store).unwrap().stats().unwrap().closed);
}

#[test]
fn a_writer_that_is_dropped_in_a_panic_closes_the_store() {
    let store = super::scratch();
    let panicked = std::panic::catch_unwind(|| {
        let writer = open(store.path());
        assert!(!writer.insert("key").unwrap(), "it is new, so this panics");
    });
    let stats = Reader::open(&store).unwrap().stats().unwrap();
    assert!(panicked.is_err() && stats.closed && stats.keys == 1);
}

#[test]
fn a_flush_that_fails_as_the_log_is_replaced_poisons_the_others_too() {
    let store = super::scratch();
    seam::unobserved(|| {
        let [one, other] = [(); 2].map(|()| open(store.path()));
        assert!(other.insert("the other's").unwrap());
        seam::with_hook(Box::new(fail_flushes), || one.set_max_size(Some(1 << 30))).unwrap_err();
        assert_eq!(other.sync().unwrap_err().kind(), ErrorKind::Poisoned);
        assert!(!open(store.path()).insert("the other's").unwrap());
    });
}

#[test]
fn a_checkpoint_that_times_out_before_it_sets_a_bit_holds_up_no_insert() {
    let store = super::scratch();
    let [syncing, other] = seam::unobserved(|| [(); 2].map(|()| Rc::new(open(store.path()))));
    count_new(&syncing, 0..10).unwrap();
    let meanwhile = other.clone();
    let in_the_flush = move |call: Call, _| {
        if call.is_flush() {
            let refusal = shared(&meanwhile).checkpoint_now(|| ()).unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::Locked);
            count_new(&meanwhile, 10..20).unwrap();
        }
        Ok(call.is_flush())
    };
    seam::with_hook(Box::new(in_the_flush), || syncing.sync()).unwrap();
    assert_eq!(other.counters().keys_new, 10);
}

#[test]
fn writers_that_close_together_leave_the_store_closed() {
    for _ in 0..200 {
        let (store, barrier) = (super::scratch(), Barrier::new(2));
        let writers = seam::unobserved(|| [(); 2].map(|()| open(store.path())));
        std::thread::scope(|scope| {
            for writer in writers {
                // Neither waits at all for the roster's door.
                scope.spawn(|| seam::unobserved(|| (barrier.wait(), drop(writer))));
            }
        });
        assert!(Reader::open(&store).unwrap().stats().unwrap().closed);
    }
}
