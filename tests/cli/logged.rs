//! `add` and `dedupe` on a slow pipe, whose syncs start the store's log.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::thread;
use std::time::Duration;

use crate::sandbox::{Running, Sandbox, lines, wait_until};

/// Sends a line at a time until there is a log. Returns the command, and how many lines it has had.
fn trickle(sandbox: &Sandbox, command: &str) -> (Running, u64) {
    let (mut running, mut sent) = (sandbox.start(command), 0);
    wait_until("the log starts", || {
        running.send(lines(sent..sent + 1));
        sent += 1;
        // The command syncs once it has been idle for this long.
        thread::sleep(Duration::from_millis(650));
        sandbox.path("s/PENDING").exists()
    });
    sandbox.wait_for_keys(sent);
    (running, sent)
}

fn keeps_its_log_through_growth(command: &str) -> Sandbox {
    let sandbox = Sandbox::with_store(0);
    let (mut running, sent) = trickle(&sandbox, command);
    let log = File::open(sandbox.path("s/PENDING")).unwrap();
    // One write, so that one batch needs more room than the writer has reserved.
    running.send(lines(sent..5000));
    sandbox.wait_for_keys(5000);
    assert_eq!(log.metadata().unwrap().nlink(), 1, "the log was stopped");
    assert!(running.finish().success());
    assert!(!sandbox.path("s/PENDING").exists());
    assert_eq!(sandbox.keys(), 5000);
    sandbox
}

#[test]
fn add_keeps_its_log_through_growth() {
    keeps_its_log_through_growth("everbloom add s");
}

#[test]
fn dedupe_keeps_its_log_through_growth() {
    let sandbox = keeps_its_log_through_growth("everbloom dedupe s >out");
    assert!(sandbox.read("out") == lines(0..5000));
}

fn is_full_at_the_same_line(command: &str) -> (Sandbox, u64) {
    let (direct, logged) = (Sandbox::with_store(0), Sandbox::with_store(0));
    let command = format!("everbloom {command} s --max-size 200k >out");
    direct.write("keys", lines(0..40_000));
    direct.fails(&format!("cat keys | {command}"), &["full"]);
    let room = direct.keys();

    let (mut running, sent) = trickle(&logged, &format!("{command} 2>message"));
    running.send(lines(sent..room + 1));
    assert_eq!(running.finish().code(), Some(2));
    assert!(logged.read("message").contains("full"));
    assert_eq!(logged.keys(), room);
    (logged, room)
}

#[test]
fn add_is_full_at_the_same_line_with_a_log() {
    is_full_at_the_same_line("add");
}

#[test]
fn dedupe_is_full_at_the_same_line_with_a_log() {
    let (sandbox, room) = is_full_at_the_same_line("dedupe");
    assert!(sandbox.read("out") == lines(0..room));
}
