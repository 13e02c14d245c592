//! Making a window, and seeing what it is.

use serde_json::{Value, json};

use super::{NEW_YEAR, TWO_DAYS, with_window};
use crate::sandbox::{Sandbox, lines};

const DAY: u64 = 86_400_000;

#[test]
fn each_option_is_stored() {
    for (options, field, value) in [
        ("--window 1500ms", "milliseconds", json!(1500)),
        ("--window 45s", "milliseconds", json!(45_000)),
        ("--window 90m", "milliseconds", json!(5_400_000)),
        ("--window 1.5h", "milliseconds", json!(5_400_000)),
        ("--window 7d", "milliseconds", json!(7 * DAY)),
        ("--window 2w", "milliseconds", json!(14 * DAY)),
        ("--window-keys 100M", "keys", json!(100_000_000)),
        ("--window 1d", "generations", json!(4)),
        ("--window 1d --generations 32", "generations", json!(32)),
        ("--window 1d", "refresh", json!(false)),
        ("--window-keys 5 --refresh", "refresh", json!(true)),
        ("--window 1d", "event_time", json!(false)),
        ("--window 1d --event-time", "event_time", json!(true)),
    ] {
        let window = &with_window(options).info("s")["window"];
        assert_eq!(window[field], value, "{options}");
    }
    assert_eq!(Sandbox::with_store(1).info("s")["window"], Value::Null);
}

#[test]
fn what_cannot_work_is_refused_before_anything_is_made() {
    let sandbox = Sandbox::new();
    let before = sandbox.listing();
    for (options, words) in [
        ("--window 7", "with a unit"),
        ("--window 100M", "--window-keys"),
        ("--window 1y", "with a unit"),
        ("--window 0s", "from 1 ms"),
        ("--window 6000w", "100 years"),
        ("--window-keys 0", "from 1 to"),
        ("--window 1d --window-keys 5", "cannot be used with"),
        ("--window 1d --generations 0", "1 to 32"),
        ("--window 1d --generations 33", "1 to 32"),
        ("--window 1d --no-growth", "size cap"),
        ("--window 1d --max-size 10k", "size cap"),
        ("--window-keys 5 --event-time", "counts keys"),
        ("--window-keys 5 --capacity 5", "capacity"),
        ("--generations 4", "need a window"),
        ("--refresh", "need a window"),
        ("--event-time", "need a window"),
        ("--at 2020-01-01", "--event-time"),
        ("--window 1d --at 2020-01-01", "--event-time"),
        ("--window 1d --event-time --confirm-time", "--at"),
        ("--window 1d --event-time --at 4000-01-01", "confirm"),
    ] {
        for command in ["create", "add", "dedupe"] {
            let script = format!("echo a | everbloom {command} s --error-rate 1% {options}");
            assert_eq!(sandbox.fails(&script, &[words]), "");
            assert_eq!(sandbox.listing(), before, "{script}");
        }
    }
    sandbox.fails(
        "echo a | everbloom build s --error-rate 1% --window 1d",
        &["unexpected argument '--window'"],
    );
}

#[test]
fn a_later_run_may_repeat_the_options_and_may_not_contradict_them() {
    let sandbox = with_window(TWO_DAYS);
    sandbox.ok(&format!("echo a | everbloom add s {TWO_DAYS}"));
    sandbox.ok("echo b | everbloom add s --window 48h && everbloom create plain --error-rate 1%");
    for (arguments, words) in [
        ("s --window 3d", "a window of 2d, not 3d"),
        ("s --window-keys 9", "a window of 2d, not 9 keys"),
        ("s --generations 4", "generations 2"),
        ("s --refresh", "refresh"),
        ("plain --window 2d", "no window"),
        ("plain --refresh", "no window"),
        ("plain --at 2020-01-01", "event time"),
    ] {
        for command in ["add", "dedupe", "dedupe --dry-run"] {
            let script = format!("echo c | everbloom {command} {arguments}");
            assert_eq!(sandbox.fails(&script, &[words]), "");
        }
    }
    assert_eq!(sandbox.keys(), 2);
}

#[test]
fn info_shows_each_generation_and_when_it_goes() {
    let sandbox = with_window(&format!("{TWO_DAYS} --refresh"));
    let text = || {
        let text = sandbox.ok("everbloom info s");
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert!(text().contains("time not given yet"), "{}", text());
    sandbox.ok("seq 3 | everbloom add s --at 2020-01-01");
    sandbox.ok("seq 4 8 | everbloom add s --at 2020-01-02T12:00:00Z");
    for words in [
        "window 2d in 2 generations, refreshing, by event time",
        "time 2020-01-02T12:00:00Z keys 8",
        "0 2020-01-01T00:00:00Z 2020-01-02T00:00:00Z 2020-01-04T00:00:00Z 3 1",
        "1 2020-01-02T12:00:00Z 2020-01-03T12:00:00Z 2020-01-05T12:00:00Z 5 1",
    ] {
        assert!(text().contains(words), "{}", text());
    }

    let bytes = |path: &str| -> u64 {
        let count = sandbox.ok(&format!("find {path} -type f | xargs cat | wc -c"));
        count.trim().parse().unwrap()
    };
    let (info, start) = (sandbox.info("s"), NEW_YEAR * 1000 + DAY * 3 / 2);
    assert_eq!(info["bytes"], bytes("s"));
    assert_eq!(info["window"]["time"], start);
    let expected = json!({
        "number": 1, "start": start, "end": start + DAY, "expiry": start + 3 * DAY,
        "keys": 5, "bytes": bytes("s/00000001.generation"), "chain_length": 1,
    });
    assert_eq!(info["window"]["live_generations"][1], expected);
}

#[test]
fn plan_gives_the_size_of_a_real_window() {
    let sandbox = with_window("--window-keys 20k");
    sandbox.ok("seq 64999 | everbloom add s");
    let plan = |options: &str| -> Value {
        let script = format!("everbloom plan --json --error-rate 1e-12 {options}");
        serde_json::from_str(&sandbox.ok(&script)).unwrap()
    };
    let (by_keys, info) = (plan("--window-keys 20k"), sandbox.info("s"));
    let note = 8 + info["key_options"].as_str().unwrap().len() as u64;
    assert_eq!(info["bytes"], by_keys["bytes"].as_u64().unwrap() + note);
    // A window of time does not know its traffic, and so keeps some room to spare.
    let by_time = plan("--window 7d --keys 20k");
    assert!(by_time["keys"] == 20_000 && by_keys["keys"] == 20_000);
    assert!(by_time["bytes"].as_u64() > by_keys["bytes"].as_u64());
    let table = sandbox.ok("everbloom plan --error-rate 1% --window 7d --keys 20k");
    assert!(table.contains("20,000"), "{table}");
    sandbox.fails("everbloom plan --error-rate 1% --window 7d", &["--keys"]);
}

#[test]
fn shared_runs_make_one_window_and_turn_it_together() {
    let sandbox = Sandbox::new();
    sandbox.write("keys", lines(0..8000));
    sandbox.ok("for run in 0 1 2; do
            (everbloom add s keys --shared --error-rate 1e-12 --window-keys 8k; echo $? >>codes) &
        done; wait");
    assert_eq!(sandbox.read("codes"), "0\n".repeat(3));
    let info = sandbox.info("s");
    assert!(info["window"]["time"] == 8000 && info["closed"] == true);
    assert_eq!(info["window"]["live_generations"][3]["keys"], 2000);
    assert_eq!(sandbox.ok("everbloom check s keys -c"), "8000\n");
}

#[test]
fn verify_repair_and_snapshot_take_a_window() {
    let sandbox = with_window("--window-keys 100");
    sandbox.ok("seq 200 | everbloom add s --bookmark here && rm s/GENERATIONS");
    sandbox.fails("seq 200 | everbloom check s", &["GENERATIONS", "repair"]);
    let found = sandbox.run("everbloom verify s");
    assert!(!found.status.success() && found.stdout.starts_with(b"GENERATIONS"));
    assert!(sandbox.run("everbloom repair s").status.success());
    sandbox.ok("everbloom snapshot s copy && everbloom verify copy");
    assert_eq!(sandbox.ok("seq 200 | everbloom check copy -c"), "100\n");
    assert_eq!(sandbox.info("copy")["bookmark"], "here");
}
