//! `--at`, and the clock.

use super::{NEW_YEAR, TWO_DAYS, with_window};
use crate::sandbox::{Sandbox, wait_until};

fn milliseconds(sandbox: &Sandbox) -> u64 {
    sandbox.info("s")["window"]["time"].as_u64().unwrap() - NEW_YEAR * 1000
}

#[test]
fn each_form_moves_the_time_and_an_earlier_one_changes_nothing() {
    let sandbox = with_window(&format!("{TWO_DAYS} --at 2020-01-01"));
    assert_eq!(milliseconds(&sandbox), 0);
    for (at, expected) in [
        ("1577836801", 1000),
        ("1577836801.5", 1500),
        ("2020-01-01T00:00:02Z", 2000),
        ("2020-01-01T00:00:02.25Z", 2250),
        ("2020-01-01T02:00:03+02:00", 3000),
        ("2019-12-31 19:00:04-05:00", 4000),
        ("2020-01-02", 86_400_000),
        ("2020-01-01", 86_400_000),
        ("0", 86_400_000),
    ] {
        // A date is in UTC wherever the command runs.
        sandbox.ok(&format!("TZ=EST5 everbloom add s /dev/null --at '{at}'"));
        assert_eq!(milliseconds(&sandbox), expected, "{at}");
    }
}

#[test]
fn an_unclear_or_distant_time_is_refused_and_nothing_is_forgotten() {
    let sandbox = with_window(TWO_DAYS);
    sandbox.ok("echo a | everbloom add s --at 2020-01-01");
    for (at, words) in [
        ("2020-01-02T10:00:00", "with its offset"),
        ("2020-02-30", "a date"),
        ("yesterday", "a date"),
        ("''", "a date"),
        ("20200102", "a date or seconds"),
        ("2021-01-03", "368 days ahead"),
        ("1577836800000", "check its unit"),
        ("1577836800000", "give --confirm-time"),
        ("1577836800000000 --confirm-time", "out of range"),
    ] {
        for command in ["add s", "dedupe s", "dedupe s --dry-run", "dedupe s -o out"] {
            let script = format!("echo b | everbloom {command} --at {at}");
            assert_eq!(sandbox.fails(&script, &[words]), "");
        }
    }
    assert_eq!((milliseconds(&sandbox), sandbox.keys()), (0, 1));
    assert!(!sandbox.path("out").exists());
    for dry_run in ["--dry-run", ""] {
        let script =
            format!("echo a | everbloom dedupe s --at 2021-01-03 --confirm-time {dry_run}");
        assert_eq!(sandbox.ok(&script), "a\n");
    }
    assert_eq!(milliseconds(&sandbox), 368 * 86_400_000);
}

#[test]
fn a_run_that_is_all_or_nothing_moves_the_time_only_if_it_reads_its_input() {
    for output in ["--output out", "> out"] {
        let sandbox = with_window(TWO_DAYS);
        sandbox.write("good", "id\nold\nrecent\n");
        sandbox.write("bad", "id\nold\n\"never closed\n");
        sandbox.ok(r"printf 'id\nold\n' | everbloom add s --column id --at 2020-01-01");
        sandbox.ok(r"printf 'id\nrecent\n' | everbloom add s --column id --at 2020-01-03");
        let script =
            |input| format!("everbloom dedupe s --column id --at 2020-01-05 {input} {output}");

        sandbox.fails(&script("bad"), &["never closed"]);
        assert_eq!(
            (milliseconds(&sandbox), sandbox.keys()),
            (2 * 86_400_000, 2)
        );
        sandbox.ok(&script("good"));
        assert_eq!(sandbox.read("out"), "id\nold\n");
        assert_eq!(
            (milliseconds(&sandbox), sandbox.keys()),
            (4 * 86_400_000, 2)
        );

        // Nor does one that is refused because its file exists.
        sandbox.fails(
            "everbloom dedupe s --column id --at 2020-02-01 bad -o out",
            &[],
        );
        assert_eq!(milliseconds(&sandbox), 4 * 86_400_000);
    }
}

#[test]
fn by_the_clock_a_key_goes_with_no_writer_and_a_waiting_run_deletes_its_files() {
    let sandbox = with_window("--window 200ms --capacity 1k");
    sandbox.ok("echo a | everbloom add s");
    sandbox.fails("everbloom add s /dev/null --at 2020-01-01", &["event time"]);
    let is_gone = || sandbox.run("echo a | everbloom check s").status.code() == Some(1);
    wait_until("the key is forgotten", is_gone);

    let mut run = sandbox.start("everbloom dedupe s");
    for _ in 0..2 {
        run.send("a\n");
        assert_eq!(run.line().as_deref(), Some("a"));
        wait_until("the files are deleted", || {
            !sandbox.ok("ls s").contains(".generation")
        });
    }
    assert!(run.finish().success());
}
