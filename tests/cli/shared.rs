//! `add --shared`.

use rustix::process::Signal;

use crate::sandbox::{Sandbox, lines};

const ADD: &str = "everbloom add s --shared --error-rate 1e-12 --capacity 1k";

#[test]
fn several_runs_make_one_store_and_each_key_is_added_once() {
    let sandbox = Sandbox::new();
    for run in 0..4 {
        sandbox.write(
            &format!("in{run}"),
            lines(run * 20_000..run * 20_000 + 50_000),
        );
    }
    sandbox.ok(&format!(
        "for run in 0 1 2 3; do ({ADD} in$run --summary 2>said$run; echo $? >>codes) & done; wait"
    ));
    assert_eq!(sandbox.read("codes"), "0\n".repeat(4));
    let added = sandbox.ok(r"sed -E 's/.* read, (.*) added.*/\1/; s/,//' said?");
    let added = added.lines().map(|count| count.parse::<u64>().unwrap());
    assert_eq!((added.sum::<u64>(), sandbox.keys()), (110_000, 110_000));
    assert_eq!(sandbox.ok("cat in? | everbloom check s -c"), "200000\n");
    assert_eq!(sandbox.info("s")["closed"], true);
    assert_eq!(
        sandbox.ok("ls -A s | grep -v 'filter$'"),
        "BOOKMARK\nMANIFEST\n"
    );
}

#[test]
fn a_run_goes_on_when_another_is_killed_and_the_last_bookmark_stays() {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!("echo key-0 | {ADD} --bookmark early"));
    let [mut killed, mut survivor] =
        ["killed", "survivor"].map(|name| sandbox.start(&format!("{ADD} --bookmark {name}")));
    killed.send(lines(0..300));
    survivor.send(lines(200..500));
    sandbox.wait_for_keys(500);
    killed.stop(Signal::KILL);
    survivor.send(lines(0..5000));
    assert!(survivor.finish().success());
    let info = sandbox.info("s");
    assert_eq!(info["bookmark"], "survivor");
    assert_eq!(
        (sandbox.keys(), info["closed"].as_bool()),
        (5000, Some(true))
    );
}

#[test]
fn each_kind_of_run_says_that_the_other_is_in_its_way() {
    let sandbox = Sandbox::with_store(10);
    let mut shared = sandbox.start("everbloom add s --shared");
    shared.send("one\n");
    sandbox.wait_for_keys(11);
    for command in ["add s keys", "dedupe s keys", "repair s"] {
        sandbox.fails(&format!("everbloom {command}"), &["has shared writers"]);
    }
    assert!(shared.finish().success());

    let mut exclusive = sandbox.start("everbloom add s");
    exclusive.send("two\n");
    sandbox.wait_for_keys(12);
    sandbox.fails("everbloom add s keys --shared", &["does not share it"]);
    let mut waiting = sandbox.start("everbloom add s keys --shared --wait 2m");
    assert!(exclusive.finish().success() && waiting.finish().success());
}

#[test]
fn of_runs_that_start_on_an_empty_store_the_first_with_a_key_notes_its_options() {
    for window in ["", "--window 1d"] {
        let sandbox = Sandbox::new();
        sandbox.fails(
            &format!("echo a,b | {ADD} {window} --column typo"),
            &["typo"],
        );
        let start = |field| sandbox.start(&format!("{ADD} --field {field} 2> said{field}"));
        let mut runs = [1, 2].map(start);
        // A pipe holds less than this, so both runs have seen the empty store when it has been sent.
        (runs.iter_mut()).for_each(|run| run.send("\n".repeat(2 << 20)));
        assert!(sandbox.info("s")["key_options"].is_null());
        for (mut run, keys) in runs.into_iter().zip([1, 2]) {
            run.send("a\tb\n");
            assert!(run.finish().success());
            assert_eq!(sandbox.keys(), keys);
        }
        assert_eq!(sandbox.info("s")["key_options"], "--field 1");
        assert_eq!(sandbox.read("said1"), "");
        let warning = "made with --field 1, but this run uses --field 2";
        assert_eq!(sandbox.read("said2").matches(warning).count(), 1);
    }
}

/// It prints a line before it records the key, so two runs would both print it.
#[test]
fn dedupe_cannot_be_shared() {
    let sandbox = Sandbox::with_store(10);
    sandbox.fails(
        "everbloom dedupe s keys --shared",
        &["unexpected argument '--shared'"],
    );
}
