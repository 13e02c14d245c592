//! Standard streams that are closed, and files that have lines already.

use crate::sandbox::{Sandbox, lines};

#[test]
fn a_closed_standard_output_is_an_error() {
    let sandbox = Sandbox::with_store(3);
    sandbox.write("new", lines(3..9));
    for command in [
        "dedupe s new",
        "dedupe s new --dry-run",
        "check s keys",
        "check s keys --count",
        "info s",
        "info s --json",
        "plan --error-rate 1% --keys 1M",
        "verify s",
        "repair s",
        "--help",
        "--version",
    ] {
        for closing in [">&-", "<&- >&-"] {
            let script = format!("everbloom {command} {closing}");
            sandbox.fails(&script, &["standard output", "closed"]);
        }
    }
    assert_eq!(sandbox.info("s")["keys"], 3);
}

#[test]
fn a_closed_standard_input_is_not_empty_input() {
    let sandbox = Sandbox::with_store(3);
    let before = sandbox.info("s");
    for command in [
        "add s --bookmark done",
        "dedupe s --bookmark done",
        "check s",
        "build s --error-rate 1% --replace --allow-empty",
    ] {
        for input in ["<&-", "/dev/stdin <&-", "/dev/fd/0 <&-"] {
            let script = format!("everbloom {command} {input}");
            sandbox.fails(&script, &["standard input", "closed"]);
        }
    }
    assert_eq!(sandbox.info("s"), before);
}

#[test]
fn dev_null_and_closed_streams_that_are_not_used_are_fine() {
    let sandbox = Sandbox::with_store(0);
    sandbox.write("keys", lines(0..5));
    sandbox.ok("everbloom dedupe s </dev/null");
    sandbox.ok("everbloom dedupe s /dev/null <&-");
    sandbox.ok("true | everbloom dedupe s /dev/stdin");
    sandbox.ok("head -n 2 keys | everbloom dedupe s >/dev/null");
    // Python's subprocess.DEVNULL, like Rust's runtime, opens it in both directions.
    sandbox.ok("head -n 3 keys | everbloom dedupe s 1<>/dev/null");
    assert_eq!(sandbox.ok("everbloom dedupe s keys <&- 2>&-"), lines(3..5));
    sandbox.ok("everbloom add s keys --summary <&- >&- 2>&-");
    sandbox.ok("everbloom check -q s keys <&- >&- && everbloom verify s");
}

#[test]
fn appended_lines_start_on_a_line_of_their_own() {
    for (old, input, option, expected) in [
        ("", "a\n", "", "a\n"),
        ("old\n", "a\n", "", "old\na\n"),
        ("old", "a\nb", "", "old\na\nb\n"),
        ("old", "", "", "old"),
        ("old", "a\r\n", "", "old\r\na\r\n"),
        ("old\r", "a\r\n", "", "old\r\na\r\n"),
        ("old\n", "a\r\n", "", "old\na\r\n"),
        ("old\n", "a\0", "-z", "old\n\0a\0"),
        ("old\0", "a\0", "-z", "old\0a\0"),
    ] {
        let sandbox = Sandbox::with_store(0);
        sandbox.write("old", old);
        sandbox.write("input", input);
        for script in [
            "cp old out; everbloom check -v s input $option >>out || test $? = 1",
            "{ cat old; everbloom dedupe s -n input $option; } >out",
            "cp old out; everbloom dedupe s input $option >>out",
        ] {
            sandbox.ok(&format!("option={option}; {script}"));
            assert_eq!(sandbox.read("out"), expected, "{script}");
        }
    }
}
