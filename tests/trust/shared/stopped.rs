//! A stopped writer holds up the other writers for as long as they allow, and never a reader.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use everbloom::{Error, ErrorKind, Reader, ShipOptions, Writer, snapshot};

use super::support::*;
use crate::support::process::{self, Child, SharedNumber};
use crate::support::*;

const OWN_KEYS: u64 = 1 << 40;

fn acknowledged(store: &Path) -> SharedNumber {
    SharedNumber::at(&store.with_file_name("acknowledged"))
}

fn write_for_ever(store: &Path) {
    let (writer, acknowledged) = (join(store), acknowledged(store));
    for end in (500..).step_by(500) {
        insert_all(&writer, end - 500..end);
        acknowledged.store(end, SeqCst);
        writer.sync().unwrap();
    }
}

/// Inserts and syncs from `next` on, until a call fails.
fn write_until_refused(writer: &Writer, next: &mut u64) -> Error {
    loop {
        match writer.insert(key(*next)) {
            Ok(is_new) => assert!(is_new),
            Err(error) => return error,
        }
        *next += 1;
        if let Some(Err(error)) = next.is_multiple_of(100).then(|| writer.sync()) {
            return error;
        }
    }
}

fn assert_readers_go_on(store: &Path, follower: &Reader, own_end: u64) {
    let (end, copy) = (
        acknowledged(store).load(SeqCst),
        store.with_file_name("copy"),
    );
    snapshot(store, &copy, &ShipOptions::new().replace(true), |_, _| ()).unwrap();
    for reader in [
        follower,
        &Reader::open(store).unwrap(),
        &Reader::open(&copy).unwrap(),
    ] {
        assert_has(reader, 0..end);
        assert_has(reader, OWN_KEYS..own_end);
        assert!(!reader.contains(key(own_end)).unwrap());
        assert_eq!(reader.bookmark().unwrap(), b"");
        reader.stats().unwrap();
    }
    assert_sound(store);
}

#[test]
fn with_any_turn_in_hand() {
    process::play("writer", write_for_ever);
    for turn in [Turn::Append, Turn::Flush, Turn::Chain] {
        for is_killed in [false, true] {
            let (_scratch, store) = scratch();
            let impatient = shared(exact()).turn_wait(Duration::from_millis(30));
            let writer = Writer::create(&store, &impatient).unwrap();
            let follower = Reader::open(&store).unwrap();
            let mut other = Child::start(&[], "writer", &store);
            turn.stop_while_held_by(&other, &store);

            let mut next = OWN_KEYS;
            let refusal = Err::<(), _>(write_until_refused(&writer, &mut next));
            let words = format!("(process {} in its own PID namespace)", other.0.id());
            let error = assert_fails(refusal, ErrorKind::Locked, &words);
            assert!(error.to_string().contains("up for 30ms"), "{error}");
            assert!(!writer.contains(key(next)).unwrap());
            assert_readers_go_on(&store, &follower, next);

            match is_killed {
                true => other.kill(),
                false => other.resume(),
            }
            // A running writer can be slower than 30 ms too. A refused insert has changed nothing.
            wait_until(|| match writer.insert(key(next)) {
                Err(error) if error.kind() == ErrorKind::Locked => false,
                is_new => is_new.unwrap() || panic!("the key was old"),
            });
            drop(other);
            writer.close().unwrap();
            assert_closed(&store);
            assert_readers_go_on(&store, &follower, next + 1);
        }
    }
}

#[test]
fn with_no_turn_in_hand_it_holds_up_nobody() {
    process::play("writer", |store| {
        let writer = join(store);
        be_ready(store);
        assert_eq!(insert_all(&writer, 0..20_100), 100);
        writer.close().unwrap();
    });
    let (_scratch, store) = scratch();
    let other = start_until_ready("writer", &store);
    other.stop();
    let writer = Writer::open(&store, &shared(exact()).turn_wait(Duration::ZERO)).unwrap();
    assert_eq!(insert_all(&writer, 0..20_000), 20_000);
    writer.close().unwrap();
    other.resume();
    other.dismiss();
    assert_closed(&store);
    assert_whole(&store, 0..20_100);
}
