//! `dedupe --output`. Its kills and failed system calls are in `faults`.

use rustix::process::Signal;

use crate::sandbox::{Running, Sandbox, lines};

/// With `lines(0..10)` in the store, and `lines(5..20)` in `input`.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with_store(10);
    sandbox.write("input", lines(5..20));
    sandbox
}

/// Starts a run that has read many repeats of `line`, and is waiting for more input.
fn midway(sandbox: &Sandbox, arguments: &str, line: &str) -> Running {
    let mut run = sandbox.start(&format!("everbloom dedupe {arguments}"));
    // More than a pipe holds, so the command is reading by the time this returns.
    run.send(line.repeat(200_000));
    run
}

#[test]
fn the_same_input_and_file_again_succeed_and_change_nothing() {
    let sandbox = sandbox();
    assert_eq!(
        sandbox.ok("everbloom dedupe s input --output out --bookmark monday >&-"),
        ""
    );
    sandbox.ok("echo other | everbloom dedupe s --output later --bookmark tuesday");
    let before = (sandbox.info("s"), sandbox.listing());
    for script in [
        "everbloom dedupe s input --output out --bookmark monday",
        "cat input | everbloom dedupe s -o out",
        "cd tmp; everbloom dedupe ../s ../input -o ../out",
    ] {
        assert_eq!(sandbox.ok(script), "");
        assert_eq!(sandbox.read("out"), lines(10..20));
        assert_eq!((sandbox.info("s"), sandbox.listing()), before);
    }
    assert!(sandbox.keys() == 21 && before.0["bookmark"] == "tuesday");
}

#[test]
fn any_other_existing_file_is_an_error() {
    let sandbox = sandbox();
    sandbox.ok("everbloom dedupe s input -o out; cp out copy; touch empty");
    sandbox.ok("everbloom create other --error-rate 1e-9");
    let state = || {
        (
            sandbox.keys(),
            sandbox.listing(),
            sandbox.ok("cksum out copy empty input"),
        )
    };
    let before = state();
    for script in [
        "everbloom dedupe s input -o copy",
        "everbloom dedupe s input -o empty",
        "everbloom dedupe s input -o input",
        "everbloom dedupe s input out -o out",
        "everbloom dedupe s input -z -o out",
        "echo more | cat input - | everbloom dedupe s -o out",
        "everbloom dedupe other input -o out",
        "everbloom dedupe missing --error-rate 1e-9 input -o out",
    ] {
        sandbox.fails(script, &["exists", "new name"]);
        assert_eq!(state(), before, "{script}");
    }
    sandbox.fails(
        "echo edited >>out; everbloom dedupe s input -o out",
        &["exists"],
    );
}

#[test]
fn a_foreign_or_edited_file_is_refused_without_waiting_for_the_input() {
    let sandbox = sandbox();
    sandbox.ok("everbloom dedupe s input -o out; cp out copy; echo edited >>out");
    // Reading a terabyte to find its digest would take too long.
    sandbox.ok("truncate -s 1T huge");
    for file in ["copy", "out", "huge"] {
        let mut run = sandbox.start(&format!("everbloom dedupe s -o {file} 2>message"));
        assert_eq!(run.wait().code(), Some(2));
        assert!(sandbox.read("message").contains("new name"), "{file}");
    }
}

#[test]
fn a_name_that_cannot_work_is_refused_before_the_store_is_made() {
    let sandbox = sandbox();
    sandbox.ok("mkfifo fifo; ln -s nowhere dangling; ln -s s link");
    let before = sandbox.listing();
    for (arguments, words) in [
        ("new -o -", "leave it out"),
        ("new -o tmp", "regular file"),
        ("new -o absent/", "regular file"),
        ("new -o fifo", "regular file"),
        ("new -o dangling", "regular file"),
        ("new -o absent/out", "No such file"),
        ("new -o out --dry-run", "--dry-run"),
        ("new -o new", "outside"),
        ("s -o s/out", "outside"),
        ("s -o link/out", "outside"),
        ("link -o s/out", "outside"),
    ] {
        let script = format!("everbloom dedupe {arguments} --error-rate 1e-9 <input");
        sandbox.fails(&script, &[words]);
        assert_eq!((sandbox.listing(), sandbox.keys()), (before.clone(), 10));
    }
}

#[test]
fn no_new_lines_make_an_empty_file_with_the_mode_that_a_shell_gives() {
    let sandbox = sandbox();
    for _ in 0..2 {
        sandbox.ok("umask 027; everbloom dedupe s keys -o out");
        assert_eq!(sandbox.read("out"), "");
        assert!(sandbox.ok("ls -l out").starts_with("-rw-r-----"));
    }
}

#[test]
fn a_failed_run_leaves_nothing_even_from_a_pipe() {
    let sandbox = sandbox();
    let before = (sandbox.info("s")["keys"].clone(), sandbox.listing());
    let state = || (sandbox.info("s")["keys"].clone(), sandbox.listing());
    sandbox.fails(
        r"printf '1\ta\nbroken\n' | everbloom dedupe s -f2 -o out",
        &["line 2"],
    );
    assert_eq!(state(), before);
    sandbox.fails(
        "seq 50000 | everbloom dedupe s -o out --max-size 100k",
        &["full"],
    );
    assert_eq!(state(), before);
    for signal in [Signal::HUP, Signal::INT, Signal::TERM] {
        midway(&sandbox, "s -o out", "a\n").stop(signal);
        assert_eq!(state(), before);
    }
}

#[test]
fn the_next_run_clears_away_a_killed_one_even_under_another_name() {
    let sandbox = sandbox();
    midway(&sandbox, "s -o monday", "a\n").stop(Signal::KILL);
    assert!(sandbox.listing().contains(".everbloom-"));
    sandbox.ok("echo a | everbloom dedupe s -o tuesday");
    assert_eq!(sandbox.ok("ls -A"), "input\nkeys\ns\ntmp\ntuesday\n");
    assert_eq!(sandbox.read("tuesday"), "a\n");
}

#[test]
fn of_two_runs_for_one_file_the_later_fails_and_records_nothing() {
    let sandbox = sandbox();
    sandbox.ok("cp -r s copy");
    let mut slow = midway(&sandbox, "s -o out 2>message", "slow\n");
    sandbox.ok("echo quick | everbloom dedupe copy -o out");
    assert_eq!(slow.finish().code(), Some(2));
    assert!(sandbox.read("message").contains("File exists"));
    assert_eq!(sandbox.read("out"), "quick\n");
    assert!(!sandbox.listing().contains(".everbloom-"));
    assert_eq!(sandbox.ok("echo slow | everbloom dedupe s"), "slow\n");
}

#[test]
fn a_copy_of_the_store_leaves_a_live_temporary_file_alone() {
    let sandbox = sandbox();
    sandbox.ok("cp -r s copy");
    let mut slow = midway(&sandbox, "s -o one", "slow\n");
    sandbox.ok("echo quick | everbloom dedupe copy -o two");
    assert!(slow.finish().success());
    assert_eq!(sandbox.ok("cat one two"), "slow\nquick\n");
}
