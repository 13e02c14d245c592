//! SIGHUP, SIGINT and SIGTERM, wherever the command is blocked.

use rustix::process::Signal;

use crate::sandbox::{Sandbox, lines, wait_until};

#[test]
fn while_reading_the_store_is_closed_without_the_bookmark() {
    for (command, signal) in [
        ("add s", Signal::INT),
        ("dedupe s", Signal::TERM),
        ("dedupe s >out", Signal::INT),
        ("dedupe s", Signal::HUP),
    ] {
        let sandbox = Sandbox::with_store(0);
        let mut running = sandbox.start(&format!("everbloom {command} --bookmark done 2>message"));
        running.send("a\nb\nunfinished");
        sandbox.wait_for_keys(2);
        running.stop(signal);
        let info = sandbox.info("s");
        assert!(info["keys"] == 2 && info["closed"] == true && info["bookmark"] == "");
    }
}

#[test]
fn input_that_ends_just_after_the_signal_is_not_a_success() {
    let sandbox = Sandbox::with_store(0);
    let before = sandbox.info("s")["id"].clone();
    for command in ["add s", "build s --replace --error-rate 1%"] {
        let mut running = sandbox.start(&format!("everbloom {command} --bookmark done"));
        running.send("a\n".repeat(200_000));
        running.signal(Signal::INT);
        assert!(!running.finish().success());
        let info = sandbox.info("s");
        assert!(info["id"] == before && info["bookmark"] == "");
    }
}

#[test]
fn while_opening_a_fifo() {
    let sandbox = Sandbox::with_store(0);
    sandbox.ok("mkfifo silent.gz; echo a >keys");
    let mut add = sandbox.start("everbloom add s keys silent.gz");
    sandbox.wait_for_keys(1);
    add.stop(Signal::TERM);
    assert_eq!(sandbox.info("s")["closed"], true);
}

#[test]
fn while_writing_only_written_lines_are_recorded() {
    let sandbox = Sandbox::with_store(0);
    // The first file fits in the pipe, and the second does not.
    sandbox.write("first", lines(0..3000));
    sandbox.write("keys", lines(0..300_000));
    let mut dedupe = sandbox.start("everbloom dedupe s first keys 2>message");
    wait_until("it has begun", || sandbox.info("s")["keys"] != 0);
    dedupe.stop(Signal::TERM);
    let info = sandbox.info("s");
    assert_eq!(info["closed"], true);
    let recorded = info["keys"].as_u64().unwrap();
    assert!(sandbox.read("message").contains("append"));
    for line in lines(0..recorded).lines() {
        assert_eq!(dedupe.line().as_deref(), Some(line));
    }
    assert!(sandbox.ok("everbloom dedupe s keys") == lines(recorded..300_000));
}

#[test]
fn a_dry_run_and_a_build_leave_nothing_behind() {
    let sandbox = Sandbox::with_store(0);
    let before = sandbox.listing();
    for command in ["dedupe s --dry-run", "build b --error-rate 1%"] {
        for signal in [Signal::HUP, Signal::INT, Signal::TERM] {
            let mut running = sandbox.start(&format!("everbloom {command}"));
            // More than a pipe holds, so the command is reading by the time this returns.
            running.send("a\n".repeat(200_000));
            running.stop(signal);
            assert_eq!(sandbox.listing(), before);
        }
    }
}

#[test]
fn a_signal_that_was_ignored_at_the_start_stays_ignored() {
    for (launcher, signal) in [
        ("nohup", Signal::HUP),
        (r#"sh -c 'trap "" INT; exec "$@"' sh"#, Signal::INT),
        (
            r#"sh -c 'trap "" HUP INT TERM; exec "$@"' sh"#,
            Signal::TERM,
        ),
    ] {
        let sandbox = Sandbox::with_store(0);
        let mut dedupe = sandbox.start(&format!("{launcher} everbloom dedupe s"));
        for line in ["before", "after"] {
            dedupe.send(format!("{line}\n"));
            assert_eq!(dedupe.line().as_deref(), Some(line));
            dedupe.signal(signal);
        }
        assert!(dedupe.finish().success());
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_cancels_the_long_work_of_a_build_or_a_snapshot() {
    let sandbox = Sandbox::with_store(5000);
    let before = sandbox.ok("touch trace; ls -A . tmp");
    for command in ["build b keys --error-rate 1%", "snapshot s b"] {
        // Both reserve their first sub-filter after they have begun to catch signals.
        let traced = "strace -o trace -e inject=fallocate:signal=TERM";
        let status = sandbox.ok(&format!(
            "({traced} everbloom {command}; echo $?) 2>/dev/null"
        ));
        assert_eq!(status, "143\n", "{command}");
        assert_eq!(sandbox.listing(), before);
    }
}
