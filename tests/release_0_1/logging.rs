//! Release 0.1 never calls a logged key absent, and never spoils a log.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use everbloom::{ErrorKind, Options, Reader, Writer};

use crate::flushes::{alone, observe};
use crate::old::Old;
use crate::stores::{
    CAPACITY, Files, assert_has, files, insert, open, scratch, start_log, store_of, wait_for_growth,
};

/// An old process whose reader has answered for the first `keys` keys.
fn holding(path: &Path, keys: u32) -> Old {
    let mut old = Old::start();
    assert_eq!(old.call("hold", 0, path), "ok");
    assert_eq!(old.call("ask-held", keys, path), "ok 0");
    old
}

#[test]
fn its_readers_fail_while_there_is_a_log_and_answer_afterwards() {
    let (_alone, (_directory, path)) = (alone(), scratch());
    assert_eq!(Old::start().call("write", 10, &path), "ok");
    let before_the_writer = holding(&path, 10);
    let writer = open(&path);
    insert(&writer, 10..20);
    let mut readers = [before_the_writer, holding(&path, 20)];
    start_log(&writer, 20);
    insert(&writer, 28..50);
    for old in &mut readers {
        assert_eq!(old.call("ask-held", 50, &path), "error Damaged");
        assert_eq!(old.call("ask", 50, &path), "error TooNew");
    }
    writer.close().unwrap();
    for old in &mut readers {
        assert_eq!(old.call("ask-held", 50, &path), "ok 0");
    }
}

#[test]
fn its_reader_fails_when_the_chain_has_grown_since_its_last_lookup() {
    let (_alone, (_directory, path)) = (alone(), scratch());
    let writer = open(&path);
    let mut old = holding(&path, 0);
    start_log(&writer, 0);
    insert(&writer, 8..250);
    wait_for_growth(&writer);
    insert(&writer, 250..300);
    assert_eq!(old.call("ask-held", 300, &path), "error Damaged");
    writer.close().unwrap();
    assert_eq!(old.call("ask-held", 300, &path), "ok 0");
}

#[test]
fn its_writer_repair_replace_and_snapshot_leave_a_log_alone() {
    let (_alone, (_directory, path)) = (alone(), scratch());
    let writer = open(&path);
    start_log(&writer, 0);
    insert(&writer, 8..50);
    let before = files(&path);
    let (_directory, killed) = store_of(&before);
    let mut old = Old::start();
    for (store, refusal) in [(&killed, "error TooNew"), (&path, "error Locked")] {
        for command in ["repair", "write", "replace"] {
            assert_eq!(old.call(command, 1, store), refusal, "{command}");
        }
        assert_eq!(old.call("snapshot", 0, store), "error TooNew");
        assert!(files(store) == before);
        assert_has(store, 50);
    }
}

/// Without the manifest, nothing tells it that the store is too new.
#[test]
fn its_repair_leaves_a_log_alone_when_the_manifest_is_lost() {
    let (_alone, (_directory, path)) = (alone(), scratch());
    let writer = open(&path);
    start_log(&writer, 0);
    insert(&writer, 8..50);
    let before_growth = files(&path);
    insert(&writer, 50..250);
    wait_for_growth(&writer);
    insert(&writer, 250..300);
    for mut left in [before_growth, files(&path)] {
        left.remove(OsStr::new("MANIFEST"));
        let (_directory, killed) = store_of(&left);
        assert_eq!(Old::start().call("repair", 0, &killed), "error KeysLost");
        assert!(files(&killed) == left);
    }
}

/// What a kill would have left at some moment, and what an old reader said then.
struct Step {
    files: Files,
    keys: u32,
    answer: String,
}

/// Every step of starting a log, growing under it, and stopping it.
fn steps_of_a_log() -> Vec<Step> {
    let (_directory, path) = scratch();
    let writer = open(&path);
    let (inserted, (sender, steps)) = (Arc::new(AtomicU32::new(0)), mpsc::channel());
    let (mut old, seen) = (holding(&path, 0), inserted.clone());
    observe(Some(Box::new(move || {
        let keys = seen.load(SeqCst);
        let step = Step {
            files: files(&path),
            keys,
            answer: old.call("ask-held", keys, &path),
        };
        sender.send(step).unwrap();
    })));
    let add = |keys: std::ops::Range<u32>| {
        for key in keys {
            insert(&writer, key..key + 1);
            inserted.store(key + 1, SeqCst);
        }
    };
    start_log(&writer, 0);
    // The last of these starts the checkpoint, and is still only in the log when the tail is sealed.
    add(8..CAPACITY + 1);
    wait_for_growth(&writer);
    add(CAPACITY + 1..250);
    writer.close().unwrap();
    observe(None);
    steps.iter().collect()
}

#[test]
fn no_step_of_a_log_lets_it_lose_a_key() {
    let _alone = alone();
    let steps = steps_of_a_log();
    let mut answers: Vec<_> = steps.iter().map(|step| step.answer.as_str()).collect();
    answers.dedup();
    assert_eq!(answers, ["ok 0", "error Damaged", "ok 0"]);

    let mut old = Old::start();
    for (number, step) in steps.iter().enumerate() {
        for command in ["repair", "write"] {
            let (_directory, path) = store_of(&step.files);
            match old.call(command, 0, &path).as_str() {
                "error TooNew" => assert!(files(&path) == step.files, "step {number}"),
                reply => {
                    assert_eq!(reply, "ok", "{command} at step {number}");
                    let has_log = step.files.contains_key(OsStr::new("PENDING"));
                    assert!(!has_log, "{command} ran beside a log at step {number}");
                }
            }
            open(&path).close().unwrap();
            assert_has(&path, step.keys);
            assert_eq!(old.call("ask", step.keys, &path), "ok 0", "step {number}");
        }
    }
}

/// Only the epoch tells two logs of one writer and one tail apart.
#[test]
fn a_log_from_before_the_last_switch_is_refused() {
    let (_alone, (_directory, path)) = (alone(), scratch());
    let writer = open(&path);
    start_log(&writer, 0);
    let earlier_log = fs::read(path.join("PENDING")).unwrap();
    // A new size cap stops the log.
    writer.set_max_size(Some(1 << 30)).unwrap();
    start_log(&writer, 8);
    insert(&writer, 16..50);

    let (_directory, killed) = store_of(&files(&path));
    fs::write(killed.join("PENDING"), earlier_log).unwrap();
    for error in [
        Reader::open(&killed)
            .unwrap()
            .contains(20_u32.to_le_bytes())
            .unwrap_err(),
        Writer::open(&killed, &Options::new()).unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Damaged, "{error}");
    }
}
