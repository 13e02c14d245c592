use std::thread;
use std::time::Duration;

use crate::sandbox::{Sandbox, lines, wait_until};

#[test]
fn only_assume_new_counts_repeats() {
    let sandbox = Sandbox::with_store(5000);
    assert_eq!(sandbox.ok("everbloom add s keys"), "");
    assert_eq!(sandbox.info("s")["keys"], 5000);
    sandbox.ok("everbloom add s keys --assume-new");
    assert_eq!(sandbox.info("s")["keys"], 10_000);
}

#[test]
fn a_mistyped_path_makes_nothing() {
    let sandbox = Sandbox::with_store(1);
    for command in ["add", "dedupe", "dedupe --dry-run"] {
        let words = ["\"typo\"", "--error-rate"];
        sandbox.fails(&format!("everbloom {command} typo keys"), &words);
        let script = format!("everbloom {command} typo --error-rate 1% keys gone");
        assert_eq!(sandbox.fails(&script, &["\"gone\""]), "");
        assert!(!sandbox.path("typo").exists());
    }
}

#[test]
fn a_contradicting_parameter_is_named_beside_the_stored_one() {
    let sandbox = Sandbox::with_store(1);
    for command in ["add", "dedupe", "dedupe --dry-run"] {
        let script = format!("everbloom {command} s --capacity 777");
        sandbox.fails(&script, &["capacity", "777", "1000"]);
    }
}

#[test]
fn the_cap_can_be_raised_and_removed() {
    let sandbox = Sandbox::with_store(0);
    sandbox.write("keys", lines(0..50_000));
    sandbox.fails("everbloom add s keys --max-size 100k", &["--max-size"]);
    let at_first = sandbox.info("s")["keys"].as_u64();
    sandbox.fails("everbloom add s keys --max-size 200k", &["--max-size"]);
    assert!(sandbox.info("s")["keys"].as_u64() > at_first);
    sandbox.ok("everbloom add s keys --max-size none");
    assert!(sandbox.info("s")["max_size"].is_null());
    assert_eq!(sandbox.ok("everbloom check -c s keys"), "50000\n");
}

#[test]
fn the_bookmark_is_stored_only_on_success() {
    let sandbox = Sandbox::with_store(1);
    sandbox.write("broken.gz", "not gzip at all");
    for command in ["add", "dedupe"] {
        sandbox.ok(&format!("everbloom {command} s keys --bookmark {command}"));
        let script = format!("everbloom {command} s keys broken.gz --bookmark no");
        sandbox.fails(&script, &["broken.gz"]);
        sandbox.ok(&format!("everbloom {command} s keys"));
        assert_eq!(sandbox.info("s")["bookmark"], command);
    }
    let too_long = format!("everbloom add s --bookmark {}", "x".repeat(4097));
    sandbox.fails(&too_long, &["4096"]);
}

#[test]
fn a_second_writer_is_refused_or_waits() {
    let sandbox = Sandbox::with_store(0);
    let mut first = sandbox.start("everbloom add s");
    first.send("a\n");
    sandbox.wait_for_keys(1);
    let mut patient = sandbox.start("everbloom add s --wait 5m");
    patient.send("b\n");
    sandbox.fails("everbloom add s", &["\"s\"", "--wait"]);
    sandbox.fails("everbloom add s --wait 200ms", &["\"s\""]);
    assert!(patient.is_alive());
    assert!(first.finish().success());
    assert!(patient.finish().success());
    assert_eq!(sandbox.info("s")["keys"], 2);
}

#[test]
fn a_slow_stream_starts_a_log_within_its_limit() {
    let sandbox = Sandbox::new();
    let runs = [
        ("add", "small", "64KiB"),
        ("dedupe", "deduped", "32KiB"),
        ("add", "off", "0"),
    ];
    let mut running = runs.map(|(command, store, limit)| {
        sandbox.ok(&format!("everbloom create {store} --error-rate 1e-9"));
        sandbox.start(&format!(
            "everbloom {command} {store} --max-log-size {limit}"
        ))
    });
    let mut keys = 0;
    let mut send_a_key = || {
        running
            .iter_mut()
            .for_each(|run| run.send(lines(keys..keys + 1)));
        keys += 1;
        // The pause lets each command go idle, and so sync.
        thread::sleep(Duration::from_millis(700));
    };
    let log_bytes = || runs.map(|(_, store, _)| sandbox.info(store)["log_bytes"].clone());
    wait_until("two logs have started", || {
        send_a_key();
        log_bytes()[..2].iter().all(|bytes| bytes != 0)
    });
    send_a_key();
    assert_eq!(log_bytes(), [64 << 10, 32 << 10, 0]);
    assert!(running.iter_mut().all(|run| run.finish().success()));
    assert_eq!(log_bytes(), [0, 0, 0]);
    assert!(runs.iter().all(|run| sandbox.info(run.1)["keys"] == keys));
}

#[test]
fn a_log_size_that_makes_no_sense_is_refused() {
    let sandbox = Sandbox::with_store(1);
    for command in ["add", "dedupe"] {
        let script = format!("everbloom {command} s keys --max-log-size");
        sandbox.fails(&format!("{script} 1k"), &["32768", "0 for no log"]);
        sandbox.fails(&format!("{script} none"), &["64MiB", "0 for no log"]);
    }
}
