//! When data reaches the disk, as seen by strace.

use std::fs;

use crate::sandbox::{Sandbox, lines, wait_until};

const TRACED: &str = "strace -f -o trace -e trace=read,msync everbloom";

fn synced_since_reading(sandbox: &Sandbox, key: &str) -> bool {
    let trace = fs::read_to_string(sandbox.path("trace")).unwrap_or_default();
    let after = trace.split_once(key).map(|(_, after)| after);
    after.is_some_and(|after| after.contains("msync("))
}

#[test]
fn an_idle_stream_is_synced() {
    for command in ["add", "dedupe"] {
        let sandbox = Sandbox::with_store(0);
        let mut running = sandbox.start(&format!("{TRACED} {command} s"));
        for key in ["first-key", "second-key"] {
            running.send(format!("\n{key}\n"));
            wait_until("it syncs", || synced_since_reading(&sandbox, key));
        }
        assert!(running.finish().success());
    }
}

#[test]
fn a_stream_that_never_rests_is_synced() {
    let sandbox = Sandbox::new();
    let mut add = sandbox.start(&format!("{TRACED} add s --error-rate 1e-9"));
    let mut keys = 0..;
    wait_until("it syncs", || {
        add.send(format!("\nkey-{}\n", keys.next().unwrap()));
        synced_since_reading(&sandbox, "key-0")
    });
    assert!(add.finish().success());
}

#[test]
fn lines_are_recorded_only_after_the_output_file_is_synced() {
    let sandbox = Sandbox::with_store(0);
    sandbox.write("keys", lines(0..100));
    let failing = "strace -f -o trace -P \"$PWD/out\" -e inject=fdatasync:error=EIO";
    for source in ["<keys", "cat keys |"] {
        let script = format!("{source} {failing} everbloom dedupe s >out");
        sandbox.fails(&script, &["standard output", "Input/output error"]);
        assert_eq!((sandbox.read("out").as_str(), sandbox.keys()), ("", 0));
    }
}

#[test]
fn an_output_file_is_durable_before_its_name_and_its_name_before_its_keys() {
    let sandbox = Sandbox::with_store(0);
    sandbox.write("keys", lines(0..100));
    sandbox.ok("mkdir days; strace -y -o trace everbloom dedupe s keys --output days/out");
    let trace = sandbox.read("trace");
    let mut calls = trace.lines();
    for (call, argument) in [
        ("fdatasync(", "/days/.everbloom-"),
        ("rename", "TRANSACTION\""),
        ("fsync(", "/s>"),
        ("rename", "/days/out\""),
        ("fsync(", "/days>"),
        ("pwrite", "TRANSACTION>"),
    ] {
        let found = calls.any(|line| line.starts_with(call) && line.contains(argument));
        assert!(found, "no {call} {argument} in its place in {trace}");
    }
}
