//! `dedupe` gives the same lines through a pipe, redirected, with `--output` and in a dry run.

use super::{TWO_DAYS, with_window};
use crate::sandbox::{Sandbox, lines};

/// Each reads the file `in` and writes `out`.
const WAYS: [&str; 3] = [
    "cat in | everbloom dedupe s >out",
    "everbloom dedupe s in >out",
    "everbloom dedupe s in --output out",
];

#[track_caller]
fn assert_prints(sandbox: &Sandbox, way: &str, options: &str, input: &str, expected: &str) {
    sandbox.write("in", input);
    let before = sandbox.info("s");
    let rehearsed = sandbox.ok(&format!("everbloom dedupe s in --dry-run {options}"));
    assert!(rehearsed == expected, "{way} {options}: {rehearsed}");
    assert_eq!(sandbox.info("s"), before);
    sandbox.ok(&format!("rm -f out; {way} {options}"));
    assert!(sandbox.read("out") == expected, "{way} {options}");
}

/// Each day has its number, its lines, and those that are printed. A line is one letter.
fn assert_days(options: &str, days: &[(u32, &str, &str)]) {
    let one_a_line = |letters: &str| letters.chars().flat_map(|c| [c, '\n']).collect::<String>();
    for way in WAYS {
        let sandbox = with_window(&format!("{TWO_DAYS} {options}"));
        for &(day, input, expected) in days {
            let (input, expected) = (one_a_line(input), one_a_line(expected));
            let at = format!("--at 2020-01-{day:02}");
            assert_prints(&sandbox, way, &at, &input, &expected);
        }
    }
}

#[test]
fn a_line_comes_again_a_window_after_it_was_printed() {
    let days = [
        (1, "aba", "ab"),
        (2, "ac", "c"),
        (3, "a", ""),
        (4, "abca", "ab"),
        (2, "acd", "d"),
        (20, "dcba", "dcba"),
    ];
    assert_days("", &days);
}

#[test]
fn with_refresh_a_line_comes_again_a_window_after_it_was_last_seen() {
    let days = [
        (1, "aba", "ab"),
        (2, "ac", "c"),
        // This run has nothing to print, and must still be recorded.
        (3, "a", ""),
        (5, "abca", "bc"),
        (8, "aa", "a"),
    ];
    assert_days("--refresh", &days);
}

#[test]
fn a_window_of_keys_holds_back_the_latest_even_of_a_run_that_is_longer() {
    for (way, refresh) in WAYS
        .into_iter()
        .flat_map(|way| [(way, ""), (way, "--refresh")])
    {
        let sandbox = with_window(&format!("--window-keys 400 {refresh}"));
        assert_prints(&sandbox, way, "", &lines(0..1000), &lines(0..1000));
        let input = lines(600..650) + &lines(450..500);
        assert_prints(&sandbox, way, "", &input, &lines(450..500));
        assert_prints(&sandbox, way, "", &lines(2000..2100), &lines(2000..2100));
        // Their first generation has gone by now.
        let expected = lines(if refresh.is_empty() { 600..650 } else { 0..0 });
        assert_prints(&sandbox, way, "", &lines(600..650), &expected);
    }
}

#[test]
fn an_output_is_still_known_when_its_keys_have_expired() {
    let sandbox = with_window(TWO_DAYS);
    let first = "seq 5 | everbloom dedupe s -o first --at 2020-01-01";
    sandbox.ok(&format!("{first} && {first}"));
    sandbox.ok("seq 2 | everbloom dedupe s -o later --at 2020-01-09");
    let before = sandbox.info("s");
    sandbox.ok(first);
    assert_eq!(sandbox.info("s"), before);
    assert_eq!(sandbox.ok("cat first later"), "1\n2\n3\n4\n5\n1\n2\n");
}

#[test]
fn a_full_window_forgets_nothing_early_and_takes_lines_again_once_keys_expire() {
    for way in WAYS {
        let sandbox = with_window(&format!("{TWO_DAYS} --max-size 200k"));
        let (first, second) = (lines(0..7000), lines(7000..14_000));
        assert_prints(&sandbox, way, "--at 2020-01-01", &first, &first);
        sandbox.write("in", &second);
        let script = format!("rm out; {way} --at 2020-01-02");
        sandbox.fails(&script, &["full", "cap"]);
        // No line is printed without its key, and no key is recorded without its line.
        let printed = sandbox.ok("touch out; wc -l <out");
        assert_eq!(
            sandbox.keys(),
            7000 + printed.trim().parse::<u64>().unwrap()
        );
        assert!(sandbox.info("s")["bytes"].as_u64() <= Some(200_000));
        assert_prints(&sandbox, way, "--at 2020-01-03", &first, "");
        assert_prints(&sandbox, way, "--at 2020-01-05", &second, &second);
    }
}
