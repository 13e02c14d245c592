use std::collections::HashSet;

use crate::sandbox::{Sandbox, lines};

/// Several batches of lines with repeats near and far, and the first of each.
fn repetitive(sandbox: &Sandbox) -> String {
    let mut random = fastrand::Rng::with_seed(7);
    let mut line = || format!("key-{}\n", random.u32(..150_000));
    let input: Vec<_> = (0..300_000).map(|_| line()).collect();
    sandbox.write("input", input.concat());
    let mut seen = HashSet::new();
    let firsts = input.iter().filter(|line| seen.insert(*line));
    firsts.map(String::as_str).collect()
}

#[test]
fn prints_the_first_of_each_line_and_remembers() {
    let sandbox = Sandbox::new();
    let firsts = repetitive(&sandbox);
    for plumbing in [
        "$run input",
        "cat input | $run",
        "$run <input >out; cat out",
        "cat input | $run >out; cat out",
        "$run input --output new; cat new; rm new",
    ] {
        let run = "run='everbloom dedupe s --error-rate 1e-12 --capacity 100'";
        assert!(sandbox.ok(&format!("rm -rf s; {run}; {plumbing}")) == firsts);
        assert_eq!(sandbox.info("s")["keys"], firsts.lines().count());
        assert_eq!(sandbox.ok(&format!("{run}; {plumbing}")), "");
    }
}

#[test]
fn a_dry_run_prints_the_same_and_changes_nothing() {
    let sandbox = Sandbox::with_store(20_000);
    repetitive(&sandbox);
    let state = || sandbox.listing() + &sandbox.ok("cksum s/*");
    for store in ["s", "fresh --error-rate 5% --capacity 1k --seed 1"] {
        let before = state();
        let dry = sandbox.ok(&format!("everbloom dedupe {store} input -n --bookmark b"));
        assert_eq!(state(), before);
        assert!(dry == sandbox.ok(&format!("everbloom dedupe {store} input >out; cat out")));
        assert!(dry.lines().count() > 100_000);
    }
}

#[test]
fn a_full_store_prints_exactly_what_it_took() {
    for limit in ["--no-growth", "--max-size 100k"] {
        let sandbox = Sandbox::new();
        sandbox.write("keys", lines(0..50_000));
        sandbox.ok(&format!(
            "everbloom create s --error-rate 1e-9 --capacity 999 --seed 1 {limit}"
        ));
        let dry = sandbox.fails("everbloom dedupe s keys -n", &["\"s\" is full"]);
        let printed = sandbox.fails("everbloom dedupe s keys", &["\"s\" is full", "append"]);
        let taken = sandbox.keys();
        assert!(taken >= 999 && printed == lines(0..taken) && dry == printed);
        assert_eq!(sandbox.fails("everbloom dedupe s keys", &["full"]), "");
        assert_eq!(sandbox.ok("head -n 9 keys | everbloom dedupe s"), "");
    }
}

#[test]
fn a_line_that_could_not_be_written_is_not_recorded() {
    let sandbox = Sandbox::with_store(0);
    sandbox.write("keys", lines(0..900));
    sandbox.fails("everbloom dedupe s keys 1</dev/null", &["standard output"]);
    sandbox.write("out", vec![b'\n'; 4 << 20]);
    let past_the_limit = "ulimit -f 2048; everbloom dedupe s keys >>out";
    sandbox.fails(past_the_limit, &["standard output", "too large"]);
    assert_eq!(sandbox.ok("everbloom dedupe s keys"), lines(0..900));
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let sandbox = Sandbox::with_store(0);
    sandbox.write("keys", lines(0..300_000));
    let script = "(everbloom dedupe s keys --bookmark b; echo $? >status) | head -n 1";
    assert_eq!(sandbox.ok(script), "key-0\n");
    assert_eq!(sandbox.read("status"), "141\n");
    let info = sandbox.info("s");
    assert!(info["closed"] == true && info["bookmark"] == "");
    let recorded = info["keys"].as_u64().unwrap();
    assert!(recorded < 150_000);
    assert!(sandbox.ok("everbloom dedupe s keys") == lines(recorded..300_000));
}

#[test]
fn the_summary_estimates_the_dropped_lines() {
    let sandbox = Sandbox::new();
    sandbox.write("keys", lines(0..400_000));
    let summary = |store: &str| {
        sandbox.ok(&format!(
            "everbloom dedupe {store} --seed 1 keys --summary 2>&1 >/dev/null"
        ))
    };
    let strict = summary("strict --error-rate 1e-12");
    assert!(strict.starts_with("400,000 lines read, 400,000 new, probably none dropped"));

    let loose = summary("loose --error-rate 10% --capacity 10k");
    let estimate = loose
        .split_once("about ")
        .unwrap()
        .1
        .split(' ')
        .next()
        .unwrap();
    let estimate: f64 = estimate.replace(',', "").parse().unwrap();
    let dropped = 400_000.0 - sandbox.info("loose")["keys"].as_f64().unwrap();
    assert!((estimate / dropped - 1.0).abs() < 0.1, "{dropped}: {loose}");
}

#[test]
fn a_failed_write_leaves_no_half_line_in_the_file() {
    let sandbox = Sandbox::with_store(0);
    let long = "x".repeat(4 << 20) + "\n";
    sandbox.write("keys", &long);
    sandbox.write("out", "earlier\n");
    sandbox.fails(
        "ulimit -f 2048; everbloom dedupe s keys >>out",
        &["too large"],
    );
    sandbox.ok("everbloom dedupe s keys >>out");
    assert!(sandbox.read("out") == format!("earlier\n{long}"));
}

#[test]
fn each_full_store_names_its_own_cause_and_cure() {
    for (limit, cause, cure, not_a_cure) in [
        (
            "--max-size 100k",
            "size cap is 100000",
            "--max-size none",
            "--capacity",
        ),
        (
            "--no-growth",
            "no growth",
            "without --no-growth",
            "--max-size",
        ),
        (
            "--no-growth --max-size 9M",
            "no growth",
            "larger --capacity",
            "--max-size",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("keys", lines(0..50_000));
        sandbox.ok(&format!(
            "everbloom create s --error-rate 1e-9 --capacity 1k {limit}"
        ));
        for command in [
            "dedupe s keys >out",
            "dedupe s keys -o new",
            "dedupe s keys -n",
            "dedupe s keys",
            "add s keys",
        ] {
            let output = sandbox.run(&format!("everbloom {command}"));
            let message = String::from_utf8(output.stderr).unwrap();
            assert!(
                message.contains(cause) && message.contains(cure),
                "{message}"
            );
            assert!(!message.contains(not_a_cure), "{message}");
        }
    }
    let sandbox = Sandbox::new();
    sandbox.fails(
        "seq 50000 | everbloom add s --error-rate 1e-9 --no-growth --max-size 100k",
        &["left no room", "new store with a larger --max-size"],
    );
}

#[test]
fn a_store_with_the_most_sub_filters_does_not_blame_its_cap() {
    let sandbox = Sandbox::new();
    sandbox.write("keys", lines(0..400_000));
    let raising = "for size in $(seq 40 12 2000); do
        everbloom add s keys --error-rate 1e-9 --capacity 1 --growth 1.5 --max-size ${size}KiB 2>message
        grep -q sub-filters message && break
    done";
    sandbox.ok(raising);
    sandbox.fails(
        "everbloom dedupe s keys --max-size none",
        &["sub-filters", "new store with a larger --capacity"],
    );
}

#[test]
fn an_error_in_a_pipe_says_how_many_lines_were_recorded() {
    for plumbing in [
        "cat input | $run >>out",
        "{ $run input; echo $? >status; } | cat >>out; exit $(cat status)",
    ] {
        let sandbox = Sandbox::with_store(0);
        let good: String = (0..1500).map(|number| format!("row\t{number}\n")).collect();
        let script = format!("run='everbloom dedupe s -f2'; {plumbing}");
        sandbox.write("input", format!("{good}broken\nrow\tlast\n"));
        sandbox.fails(&script, &["line 1501", "recorded 1,500 lines", "append"]);
        assert_eq!(sandbox.keys(), 1500);
        sandbox.write("input", format!("{good}row\tmended\nrow\tlast\n"));
        sandbox.ok(&script);
        assert_eq!(sandbox.read("out"), sandbox.read("input"));
    }
}
