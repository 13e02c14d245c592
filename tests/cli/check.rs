use crate::sandbox::{Sandbox, lines};

#[test]
fn flags_and_exit_codes_are_those_of_grep() {
    let sandbox = Sandbox::with_store(3);
    sandbox.write("mixed", "key-1\nother\nkey-1\nkey-2\n");
    sandbox.write("absent", "other\n");
    sandbox.write("empty", "");
    for flags in ["", "-v", "-c", "-vc", "-q", "-qv", "-qc"] {
        for file in ["mixed", "absent", "keys", "empty"] {
            let grep = sandbox.run(&format!("grep -Fx -f keys {flags} {file}"));
            let script = format!("everbloom check s {flags} {file}");
            let printed = sandbox.exits(grep.status.code().unwrap(), &script);
            assert_eq!(printed.as_bytes(), grep.stdout, "{script}");
        }
    }
}

#[test]
fn an_error_is_never_an_answer() {
    let sandbox = Sandbox::with_store(1000);
    sandbox.fails("everbloom check -q typo keys", &["\"typo\""]);
    sandbox.damage();
    let printed = sandbox.fails("everbloom check -v s keys", &["0000.filter", "repair"]);
    assert_eq!(printed, "");
}

#[test]
fn quiet_stops_at_the_first_match() {
    let sandbox = Sandbox::with_store(1);
    let mut check = sandbox.start("everbloom check -q s");
    check.send("key-0\n");
    assert!(check.wait().success());
}

#[test]
fn follows_growth_and_a_swap() {
    let sandbox = Sandbox::with_store(1);
    let mut check = sandbox.start("everbloom check s");
    let mut first_present = |lines: &str| {
        check.send(lines);
        check.line().unwrap()
    };
    assert_eq!(first_present("key-4999\nkey-0\n"), "key-0");
    sandbox.write("keys", lines(0..5000));
    sandbox.ok("everbloom add s keys");
    assert_eq!(first_present("new\nkey-4999\n"), "key-4999");
    sandbox.ok("echo new | everbloom build s --error-rate 1e-9 --replace");
    assert_eq!(first_present("key-0\nnew\n"), "new");
}
