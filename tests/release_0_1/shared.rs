//! Release 0.1 keeps out of a store that has shared writers, and can use it afterwards.

use std::fs;
use std::path::Path;

use everbloom::{ErrorKind, Options, Writer};

use crate::flushes::alone;
use crate::old::Old;
use crate::stores::{assert_has, files, insert, open, scratch, store_of};

const ROSTER: &str = ".everbloom-tmp-writers";

fn join(path: &Path) -> everbloom::Result<Writer> {
    Writer::open(path, &Options::new().shared(true))
}

#[test]
fn it_is_refused_beside_them_and_works_after_them() {
    let (_alone, (_directory, path)) = (alone(), scratch());
    let mut old = Old::start();
    assert_eq!(old.call("write", 10, &path), "ok");
    assert_eq!(old.call("hold", 0, &path), "ok");
    let writers = [join(&path).unwrap(), join(&path).unwrap()];
    insert(&writers[0], 0..300);
    insert(&writers[1], 200..1000);
    for (command, refusal) in [
        ("ask-held", "error Damaged"),
        ("ask", "error TooNew"),
        ("snapshot", "error TooNew"),
        ("write", "error Locked"),
        ("repair", "error Locked"),
        ("replace", "error Locked"),
    ] {
        assert_eq!(old.call(command, 1000, &path), refusal, "{command}");
    }
    drop(writers);
    for command in ["ask-held", "ask", "verify"] {
        assert_eq!(old.call(command, 1000, &path), "ok 0", "{command}");
    }
    assert_eq!(old.call("write", 2000, &path), "ok");
    assert_has(&path, 2000);
}

#[test]
fn its_writer_keeps_them_out_and_they_recover_after_it() {
    let (_alone, (_directory, path)) = (alone(), scratch());
    let mut old = Old::start();
    assert_eq!(old.call("write-and-stay", 500, &path), "ok");
    assert_eq!(join(&path).unwrap_err().kind(), ErrorKind::Locked);
    drop(old);
    insert(&join(&path).unwrap(), 500..600);
    assert_has(&path, 600);
}

#[test]
fn it_leaves_their_log_alone_after_a_kill_and_removes_a_roster_without_one() {
    let (_alone, (_directory, path)) = (alone(), scratch());
    drop(open(&path));
    let writer = join(&path).unwrap();
    insert(&writer, 0..50);
    let (_directory, killed) = store_of(&files(&path));
    let leave_roster = || fs::copy(path.join(ROSTER), killed.join(ROSTER)).unwrap();
    leave_roster();
    let mut old = Old::start();
    for command in ["write", "repair", "ask"] {
        assert_eq!(old.call(command, 50, &killed), "error TooNew", "{command}");
    }
    join(&killed).unwrap().close().unwrap();

    // The last writer out deletes the roster last.
    leave_roster();
    assert_eq!(old.call("ask", 50, &killed), "ok 0");
    assert_eq!(old.call("write", 60, &killed), "ok");
    assert!(!killed.join(ROSTER).exists());
    assert_has(&killed, 60);
}
