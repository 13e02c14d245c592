//! `dedupe` under kills, failed system calls and full disks.

use std::process::Output;
use std::thread;
use std::time::Instant;

use rustix::process::Signal;

use crate::sandbox::{Sandbox, lines};

/// The calls that change files. A `?` lets strace accept a name that this processor lacks.
const CHANGES: &str = "openat,write,pwrite64,fallocate,ftruncate,fsync,fdatasync,msync,?mkdir,\
                       mkdirat,?renameat,renameat2,linkat,?unlink,unlinkat";

/// A store with 500 keys, and an input that makes it grow twice, with repeats of its own.
struct Day {
    sandbox: Sandbox,
    /// The output of one clean run.
    expected: String,
    keys: u64,
    /// The calls that get a fault.
    calls: &'static str,
}

impl Day {
    fn new(keys: u64) -> Self {
        Self::after(Sandbox::with_store(500), keys, CHANGES)
    }

    fn after(sandbox: Sandbox, keys: u64, calls: &'static str) -> Self {
        sandbox.write("input", lines(250..keys) + &lines(400..keys / 2));
        sandbox.ok("mv s original");
        let expected = lines(500..keys);
        Self {
            sandbox,
            expected,
            keys,
            calls,
        }
    }

    fn reset(&self) {
        self.sandbox
            .ok("rm -rf s days; cp -r original s; mkdir days");
    }

    /// Runs `command` with `fault` at each call that its main thread makes to change a file, and gives
    /// `check` the strace option and the outcome.
    ///
    /// How the input falls into batches depends on timing, and with it the number of writes. So each
    /// run's own trace says whether it came as far as the call.
    fn with_each_fault(&self, command: &str, fault: &str, mut check: impl FnMut(&str, Output)) {
        let mut faults = 0;
        for call in self.calls.split(',') {
            let start = format!("{}(", call.trim_start_matches('?'));
            for count in 1.. {
                self.reset();
                let injection = format!("-e trace={call} -e inject={call}:{fault}:when={count}");
                let outcome = self.sandbox.run(&traced(command, &injection));
                let trace = self.sandbox.read("trace");
                let mut calls = trace.lines().filter(|line| line.starts_with(&start));
                let Some(line) = calls.nth(count - 1) else {
                    assert!(outcome.status.success(), "{injection}: {trace}");
                    break;
                };
                // The loader opens many libraries before the command begins.
                if !(call == "openat" && line.contains(".so")) {
                    check(&injection, outcome);
                    faults += 1;
                }
            }
        }
        assert!(faults > 30, "{faults}");
    }

    fn has_output(&self) -> bool {
        self.sandbox.path("days/out").exists()
    }

    /// Whatever has happened, the output is whole or missing, and no key is there without it.
    #[track_caller]
    fn assert_all_or_nothing(&self, case: &str) {
        if self.has_output() {
            assert!(self.sandbox.read("days/out") == self.expected, "{case}");
        } else {
            assert_eq!(self.recorded(), 0, "{case}");
        }
    }

    /// How many of the day's new keys the store finds.
    fn recorded(&self) -> usize {
        let found = self
            .sandbox
            .run("sort -u input | everbloom check s -c")
            .stdout;
        let found: usize = String::from_utf8(found).unwrap().trim().parse().unwrap();
        found - 250
    }

    #[track_caller]
    fn assert_done(&self, case: &str) {
        assert!(self.sandbox.read("days/out") == self.expected, "{case}");
        assert_eq!(self.recorded(), self.expected.lines().count(), "{case}");
        let litter = "ls -A days; ls -A s | grep -v 'filter$'; everbloom verify s >/dev/null";
        assert_eq!(
            self.sandbox.ok(litter),
            "out\nBOOKMARK\nMANIFEST\n",
            "{case}"
        );
        let info = self.sandbox.info("s");
        assert_eq!(info["bookmark"], "done", "{case}");
        // After a kill the count is in part measured from the bits.
        let error = info["keys"].as_u64().unwrap().abs_diff(self.keys);
        assert!(error < self.keys / 20, "{case}: {info}");
    }
}

/// Puts `command`, in which `everbloom` comes once, under strace.
fn traced(command: &str, options: &str) -> String {
    command.replace("everbloom", &format!("strace -o trace {options} everbloom"))
}

const FROM_FILE: &str = "everbloom dedupe s input --output days/out --bookmark done";
const FROM_PIPE: &str = "cat input | everbloom dedupe s --output days/out --bookmark done";

#[test]
fn a_kill_at_any_call_and_the_same_command_give_one_clean_run() {
    let day = Day::new(5000);
    let mut outcomes = [0, 0];
    day.with_each_fault(FROM_FILE, "signal=KILL", |injection, killed| {
        assert!(!killed.status.success(), "{injection}");
        day.assert_all_or_nothing(injection);
        outcomes[usize::from(day.has_output())] += 1;
        day.sandbox.ok(FROM_PIPE);
        day.assert_done(injection);
    });
    assert!(outcomes.iter().all(|&count| count > 5), "{outcomes:?}");
}

/// The run turns the window, and drops the generation that has the line `old`.
fn kill_at_each_flush_of_a_window(window: &str, times: [&str; 3], then: impl Fn(&Sandbox, &str)) {
    let ([first, second, today], sandbox) = (times, Sandbox::new());
    sandbox.write("keys", lines(0..500));
    sandbox.ok(&format!(
        "(echo old; seq 1499) | everbloom add s --error-rate 1e-12 --seed 1 {window} {first} &&
         everbloom add s keys {second}"
    ));
    let day = Day::after(sandbox, 1700, "fsync,fdatasync,msync");
    day.with_each_fault(&format!("{FROM_FILE} {today}"), "signal=KILL", |case, _| {
        day.assert_all_or_nothing(case);
        day.sandbox.ok(&format!("{FROM_PIPE} {today}"));
        assert!(day.sandbox.read("days/out") == day.expected, "{case}");
        assert_eq!(day.recorded(), 1200, "{case}");
        let rest = "everbloom verify s >/dev/null && echo old | everbloom dedupe s --dry-run";
        assert_eq!(day.sandbox.ok(rest), "old\n", "{case}");
        then(&day.sandbox, case);
    });
}

#[test]
fn a_killed_run_on_a_window_is_finished_with_its_refreshes() {
    let window = "--window 2d --generations 2 --event-time --refresh --capacity 4k";
    let days = ["--at 2020-01-01", "--at 2020-01-02", "--at 2020-01-04"];
    kill_at_each_flush_of_a_window(window, days, |sandbox, case| {
        let forgotten = sandbox.ok("everbloom dedupe s keys --dry-run --at 2020-01-05");
        assert!(forgotten == lines(0..250), "{case}");
    });
}

#[test]
fn a_killed_run_on_a_window_of_keys_is_finished_across_turns() {
    kill_at_each_flush_of_a_window("--window-keys 2000", [""; 3], |sandbox, case| {
        // Only the keys that were in flight at the kill may have gone uncounted, and none counts twice.
        let time = sandbox.info("s")["window"]["time"].as_u64().unwrap();
        assert!((2700..=3200).contains(&time), "{case}: {time}");
    });
}

#[test]
fn a_kill_while_making_the_store_is_survived_too() {
    let day = Day::new(600);
    let command = "everbloom dedupe days/s input --error-rate 1e-9 --capacity 1k -o days/out";
    day.with_each_fault(command, "signal=KILL", |injection, killed| {
        assert!(!killed.status.success(), "{injection}");
        day.sandbox.ok(command);
        assert!(
            day.sandbox.read("days/out") == lines(250..600),
            "{injection}"
        );
        let rest = day.sandbox.ok("everbloom dedupe days/s input; ls -A days");
        assert_eq!(rest, "out\ns\n", "{injection}");
    });
}

#[test]
fn kills_at_random_and_the_same_command_give_one_clean_run() {
    let day = Day::new(150_000);
    day.reset();
    let start = Instant::now();
    day.sandbox.ok(FROM_FILE);
    let duration = start.elapsed();
    let input = day.sandbox.read("input");
    let mut random = fastrand::Rng::with_seed(10);
    let rounds = std::env::var_os("EVERBLOOM_LONG").map_or(6, |_| 300);
    for round in 0..rounds {
        day.reset();
        let is_piped = round % 2 == 1;
        // Later kills also land in the runs that are finishing an earlier one.
        for _ in 0..3 {
            let file = if is_piped { "-" } else { "input" };
            let mut run = day.sandbox.start(&FROM_FILE.replace("input", file));
            if is_piped {
                run.send(&input);
                run.end_input();
            }
            thread::sleep(duration.mul_f64(random.f64()));
            run.signal(Signal::KILL);
            run.wait();
            day.assert_all_or_nothing(&format!("round {round}"));
        }
        day.sandbox.ok(if is_piped { FROM_PIPE } else { FROM_FILE });
        day.assert_done(&format!("round {round}"));
    }
}

#[test]
fn a_failure_of_any_call_and_the_same_command_give_one_clean_run() {
    let day = Day::new(5000);
    day.with_each_fault(FROM_FILE, "error=EIO", |injection, failed| {
        let case = format!("{injection}: {}", String::from_utf8_lossy(&failed.stderr));
        day.assert_all_or_nothing(&case);
        match failed.status.code() {
            Some(2) => assert_eq!(day.has_output(), case.contains("is complete"), "{case}"),
            code => assert!(code == Some(0) && day.has_output(), "{case}"),
        }
        day.sandbox.ok(FROM_FILE);
        day.assert_done(&case);
    });
}

#[test]
fn a_redirected_run_that_fails_keeps_either_nothing_or_its_whole_output() {
    let day = Day::new(5000);
    let command = "everbloom dedupe s input >days/out";
    let mut outcomes = [0, 0];
    day.with_each_fault(command, "error=EIO", |injection, failed| {
        let case = format!("{injection}: {}", String::from_utf8_lossy(&failed.stderr));
        let is_complete = failed.status.success() || case.contains("output is complete");
        let output = day.sandbox.read("days/out");
        if is_complete {
            assert!(output == day.expected, "{case}");
        } else {
            assert!(output.is_empty() && day.recorded() == 0, "{case}");
        }
        outcomes[usize::from(is_complete)] += 1;
    });
    assert!(outcomes.iter().all(|&count| count > 5), "{outcomes:?}");
}

#[test]
fn any_dedupe_finishes_a_killed_run_whose_file_appeared() {
    let day = Day::new(5000);
    // The first sync of the output's directory comes just after the file gets its name.
    let kill = traced(FROM_FILE, r#"-P "$PWD/days" -e inject=fsync:signal=KILL"#);
    let elsewhere = "cd tmp; everbloom dedupe ../s ../input";
    for (meanwhile, printed) in [
        ("true", ""),
        ("rm days/out", &day.expected),
        ("rm -r days", &day.expected),
        ("echo key-500 >days/out", &day.expected),
    ] {
        day.reset();
        day.sandbox.run(&kill);
        assert!(day.has_output() && day.recorded() == 0);
        assert!(
            day.sandbox.ok(&format!("{meanwhile}; {elsewhere}")) == printed,
            "{meanwhile}"
        );
        assert_eq!(day.sandbox.keys(), 5000);
    }
}

#[test]
fn a_full_disk_neither_loses_nor_repeats_a_line() {
    let unshare = match rustix::process::geteuid().is_root() {
        true => "unshare --mount",
        false => "unshare --mount --map-root-user",
    };
    for (store, output) in [("small/s", "out"), ("s", "small/out")] {
        for (command, is_all_or_nothing) in [
            (format!("cat input | $run >>{output}"), false),
            (format!("$run input >>{output}"), true),
            (format!("cat input | $run --output {output}"), true),
        ] {
            let sandbox = Sandbox::new();
            sandbox.write("input", lines(0..300_000));
            let script = format!(
                "mkdir small && mount -t tmpfs -o size=1500k none small || exit
                run='everbloom dedupe {store} --error-rate 1e-12 --capacity 1k'
                {command} 2>message
                echo $?
                everbloom check {store} input >recorded
                cat {output} 2>/dev/null | cmp - recorded
                mount -o remount,size=64m none small
                {command} && cmp {output} input"
            );
            sandbox.write("script", script);
            assert_eq!(
                sandbox.ok(&format!("{unshare} sh script")),
                "2\n",
                "{command}"
            );
            assert!(sandbox.read("message").contains("make room"), "{command}");
            assert!(
                !is_all_or_nothing || sandbox.read("recorded").is_empty(),
                "{command}"
            );
        }
    }
}

#[test]
fn a_thread_that_cannot_start_is_an_error() {
    let sandbox = Sandbox::with_store(10);
    let before = sandbox.ok("touch trace; ls -A . tmp");
    for (command, threads) in [
        ("dedupe s keys", 4),
        ("dedupe s keys -n", 3),
        ("dedupe s keys -o out", 3),
        ("add s keys", 3),
        ("check s keys", 2),
        ("build b keys --error-rate 1%", 2),
        ("snapshot s b", 1),
    ] {
        for thread in 1..=threads {
            let failing = format!("-e inject=clone,clone3:error=EAGAIN:when={thread}");
            let script = traced(&format!("everbloom {command}"), &failing);
            sandbox.fails(&script, &["cannot start a thread"]);
            assert_eq!(sandbox.listing(), before);
            assert_eq!(sandbox.info("s")["closed"], true);
        }
    }
}
