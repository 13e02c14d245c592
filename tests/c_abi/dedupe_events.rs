//! The event deduplicator, killed at random.

use std::collections::HashSet;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::thread::sleep;
use std::time::Duration;

use everbloom::Reader;

use crate::toolchain::{Build, GXX, source};
use crate::{Program, SANITIZERS};

const ARGUMENTS: [&str; 3] = ["seen", "input", "output"];
const BATCH_EVENTS: usize = 4096;

fn first_of_each_id(log: &str) -> Vec<&str> {
    let mut seen = HashSet::new();
    log.lines()
        .filter(|event| seen.insert(event.split('\t').next()))
        .collect()
}

fn append(program: &Program, file: &str, text: &str) {
    let old = fs::read_to_string(program.path(file)).unwrap();
    fs::write(program.path(file), old + text).unwrap();
}

/// Runs the program and kills it soon after it has written something. False if it finished first.
fn run_and_kill(program: &Program, random: &mut fastrand::Rng) -> bool {
    let written = || fs::metadata(program.path("output")).map_or(0, |file| file.len());
    let before = written();
    let mut child = program.command().args(ARGUMENTS).spawn().unwrap();
    while written() <= before && child.try_wait().unwrap().is_none() {
        sleep(Duration::from_micros(200));
    }
    sleep(Duration::from_micros(random.u64(0..20_000)));
    child.kill().unwrap();
    let status = child.wait().unwrap();
    assert!(
        status.success() || status.signal() == Some(libc::SIGKILL),
        "{status}"
    );
    !status.success()
}

#[test]
fn kills_lose_no_event() {
    let build = Build::new(GXX, source("examples-c/dedupe_events.cpp"));
    let program = Program::new(build.flags(SANITIZERS));
    let mut random = fastrand::Rng::with_seed(1);
    let input: String = (0..300_000)
        .map(|n| format!("{}\tpayload {n}\n", random.u32(0..300_000)))
        .collect();
    fs::write(program.path("input"), &input).unwrap();

    let kills = (0..30)
        .take_while(|_| run_and_kill(&program, &mut random))
        .count();
    assert!(kills > 0);
    program.run(&ARGUMENTS);

    let output = fs::read_to_string(program.path("output")).unwrap();
    let expected = first_of_each_id(&input);
    assert!(
        first_of_each_id(&output) == expected,
        "events were lost or changed"
    );
    let repeats = output.lines().count() - expected.len();
    println!("{kills} kills repeated {repeats} events");
    assert!(repeats <= kills * BATCH_EVENTS);
    let bookmark = Reader::open(program.path("seen"))
        .unwrap()
        .bookmark()
        .unwrap();
    assert_eq!(bookmark, input.len().to_string().as_bytes());

    // Half a line of output is dropped, and half a line of input waits for its end.
    append(&program, "output", "torn\tpay");
    append(
        &program,
        "input",
        &format!("{}\nnew\tevent\nunfini", expected[0]),
    );
    let report = program.run(&ARGUMENTS);
    assert!(
        report.starts_with("events=2 new=1 pending=0 syncs=1 "),
        "{report}"
    );
    append(&program, "input", "shed\n");
    program.run(&ARGUMENTS);
    let latest = fs::read_to_string(program.path("output")).unwrap();
    assert_eq!(
        latest.strip_prefix(&output),
        Some("new\tevent\nunfinished\n")
    );
}
