//! `dedupe` on a window that moves during the run, or between a run and its retry.

use crate::sandbox::{Sandbox, lines};

const SMALL: &str = "--error-rate 1e-12 --window-keys 1001 --generations 3 --seed 1";

#[test]
fn through_a_pipe_it_prints_what_single_inserts_call_new() {
    let mut random = fastrand::Rng::with_seed(1);
    let input: Vec<_> = (0..30_000)
        .map(|_| format!("{}\n", random.u32(..2500)))
        .collect();
    for refresh in [false, true] {
        let sandbox = Sandbox::new();
        let options = everbloom::Options::new().error_rate(1e-12).seed(1);
        let options = options.window_keys(1001).generations(3).refresh(refresh);
        let model = everbloom::Writer::create(sandbox.path("model"), &options).unwrap();
        let is_new = |line: &&String| model.insert(line.trim_end()).unwrap();
        let expected: String = input.iter().filter(is_new).cloned().collect();
        sandbox.write("input", input.concat());
        let flag = if refresh { "--refresh" } else { "" };
        assert!(sandbox.ok(&format!("cat input | everbloom dedupe s {SMALL} {flag}")) == expected);
    }
}

#[test]
fn a_file_run_refreshes_a_key_at_its_last_line() {
    let sandbox = Sandbox::new();
    sandbox.write("input", format!("again\n{}again\n", lines(0..5000)));
    sandbox.ok(&format!(
        "everbloom dedupe s {SMALL} --refresh input -o out"
    ));
    assert_eq!(sandbox.ok("echo again | everbloom check s"), "again\n");
}

#[test]
fn a_file_run_that_will_not_fit_records_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("input", lines(0..100_000));
    let command = "everbloom dedupe s --error-rate 1e-9 --window-keys 40k input";
    for (options, words) in [
        ("--max-size 300k", "must be at least"),
        ("--max-size 700k --refresh", "is full"),
    ] {
        let failed = sandbox.run(&format!("{command} {options} > out"));
        let message = String::from_utf8(failed.stderr).unwrap();
        assert!(
            !failed.status.success() && message.contains(words),
            "{message}"
        );
    }
    assert_eq!(sandbox.info("s")["keys"], 0);
    assert!(sandbox.ok(&format!("{command} --max-size 10M > out; cat out")) == lines(0..100_000));
}

#[test]
fn a_run_that_was_killed_over_a_window_ago_holds_no_line_back() {
    for (age, expected) in [("2 days", 0), ("8 days", 10)] {
        let sandbox = Sandbox::new();
        sandbox.write("input", lines(0..10));
        sandbox.ok("everbloom create s --error-rate 1e-9 --window 7d");
        // Its file has appeared, and it is about to record its keys.
        let kill = "strace -o trace -P \"$PWD/s/TRANSACTION\" -e inject=pwrite64:signal=KILL";
        assert!(
            !sandbox
                .run(&format!("{kill} everbloom dedupe s input -o first"))
                .status
                .success()
        );
        assert_eq!(sandbox.read("first"), lines(0..10));
        sandbox.ok(&format!(
            "touch -c -d '{age} ago' s/TRANSACTION; everbloom dedupe s input -o second"
        ));
        assert_eq!(sandbox.read("second"), lines(0..expected));
    }
}
