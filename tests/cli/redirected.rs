//! `dedupe` from regular files to a regular file, where a run that fails records nothing.

use rustix::process::Signal;

use crate::sandbox::{Running, Sandbox, lines, wait_until};

/// With 1,000 keys in the store, and 100,000 in `whole.gz`, half of which is in `input.gz`.
fn with_input_cut_short() -> Sandbox {
    let sandbox = Sandbox::with_store(1000);
    sandbox.write("whole", lines(0..100_000));
    sandbox.ok("gzip whole; head -c $(($(wc -c <whole.gz) / 2)) whole.gz >input.gz");
    sandbox
}

#[test]
fn the_same_command_gives_every_line_once_the_input_is_mended() {
    for (redirection, kept) in [(">out", ""), (">>out", "earlier\n")] {
        let sandbox = with_input_cut_short();
        let before = sandbox.info("s");
        sandbox.write("out", "earlier");
        let script = format!("everbloom dedupe s input.gz --bookmark done {redirection}");
        sandbox.fails(&script, &["input.gz", "nothing was recorded", "cut back"]);
        assert_eq!(sandbox.info("s"), before);
        assert_eq!(sandbox.read("out"), kept.trim_end());

        sandbox.ok(&format!("mv whole.gz input.gz; {script}"));
        assert!(sandbox.read("out") == kept.to_owned() + &lines(1000..100_000));
        assert!(sandbox.keys() == 100_000 && sandbox.info("s")["bookmark"] == "done");
    }
}

#[test]
fn a_redirected_standard_input_is_a_regular_file_too() {
    let sandbox = Sandbox::new();
    sandbox.write("input", "1\ta\n2\tb\nbroken\n");
    let script = "everbloom dedupe s --error-rate 1e-9 -f2 <input >out";
    sandbox.fails(script, &["line 3", "nothing was recorded"]);
    assert_eq!((sandbox.read("out").as_str(), sandbox.keys()), ("", 0));
}

#[test]
fn what_the_shell_writes_next_follows_the_cut_without_a_hole() {
    let sandbox = with_input_cut_short();
    sandbox.ok("{ echo first; everbloom dedupe s input.gz 2>/dev/null; echo last; } >out");
    assert_eq!(sandbox.read("out"), "first\nlast\n");
}

#[test]
fn a_full_store_takes_nothing_and_a_larger_cap_cures_it() {
    let sandbox = Sandbox::with_store(1000);
    sandbox.write("keys", lines(0..50_000));
    let script = "everbloom dedupe s keys >out --max-size";
    sandbox.fails(&format!("{script} 100k"), &["full", "nothing was recorded"]);
    assert_eq!((sandbox.read("out").as_str(), sandbox.keys()), ("", 1000));
    sandbox.ok(&format!("{script} none"));
    assert!(sandbox.read("out") == lines(1000..50_000));
}

#[test]
fn repeats_within_the_run_are_found_exactly() {
    let sandbox = Sandbox::new();
    sandbox.write("keys", lines(0..100_000).repeat(2));
    sandbox.ok("everbloom dedupe s keys --error-rate 10% --capacity 1k >out");
    assert!(sandbox.read("out") == lines(0..100_000));
}

/// Starts a run that appends `lines(0..100)` to `out`, and then stalls: its second file was a
/// regular one when the run began, and is a FIFO by the time it is opened.
fn stalled_run(sandbox: &Sandbox) -> Running {
    sandbox.write("keys", lines(0..100));
    sandbox.ok("echo earlier >out; touch second");
    // The run waits for this writer's lock after it has looked at its files.
    let mut holder = sandbox.start("everbloom dedupe s");
    holder.send("held\n");
    assert_eq!(holder.line().as_deref(), Some("held"));
    let traced = "strace -D -o trace -e trace=flock,fcntl everbloom";
    let run = sandbox.start(&format!(
        "{traced} dedupe s keys second --wait 5m >>out 2>message"
    ));
    wait_until("it waits for the lock", || {
        std::fs::read_to_string(sandbox.path("trace")).is_ok_and(|trace| trace.contains("EAGAIN"))
    });
    sandbox.ok("rm second; mkfifo second");
    assert!(holder.finish().success());
    wait_until("it has written", || {
        sandbox.read("out").ends_with("key-99\n")
    });
    run
}

#[test]
fn a_signal_records_nothing_and_cuts_the_output_back() {
    let sandbox = Sandbox::with_store(0);
    stalled_run(&sandbox).stop(Signal::TERM);
    assert_eq!(
        (sandbox.read("out").as_str(), sandbox.keys()),
        ("earlier\n", 1)
    );
    assert!(sandbox.read("message").contains("nothing was recorded"));
}

#[test]
fn an_output_that_another_program_added_to_is_left_alone() {
    let sandbox = Sandbox::with_store(0);
    let mut run = stalled_run(&sandbox);
    sandbox.ok("echo theirs >>out");
    run.stop(Signal::TERM);
    assert_eq!(
        sandbox.read("out"),
        format!("earlier\n{}theirs\n", lines(0..100))
    );
    assert_eq!(sandbox.keys(), 1);
    assert!(sandbox.read("message").contains("was not cut back"));
}
