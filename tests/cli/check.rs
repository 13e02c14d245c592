use crate::sandbox::{Sandbox, lines, wait_until};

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
fn preload_checks_every_page_of_each_store_before_it_answers() {
    let sandbox = Sandbox::with_store(1000);
    assert_eq!(sandbox.ok("everbloom check -c --preload s keys"), "1000\n");
    sandbox.ok("cp -r s sound; ln -s sound current");
    sandbox.damage();
    sandbox.exits(1, "everbloom check s /dev/null");
    sandbox.fails("everbloom check --preload s /dev/null", &["0000.filter"]);

    // Only a preload of the new store can see the damage, since this key is on another page.
    let is_answered = |key: &String| {
        sandbox
            .run(&format!("echo {key} | everbloom check s"))
            .status
            .success()
    };
    sandbox
        .ok("everbloom add big keys --error-rate 1% --capacity 100k --seed 1; rm -r s; mv big s");
    sandbox.ok("printf oops | dd of=s/0000.filter bs=1 seek=100000 conv=notrunc 2> /dev/null");
    let key = (0..1000)
        .map(|n| format!("key-{n}"))
        .find(is_answered)
        .unwrap();
    let mut check = sandbox.start("everbloom check --preload current 2> /dev/null");
    check.send(format!("{key}\n"));
    assert_eq!(check.line(), Some(key.clone()));
    sandbox.ok("ln -sfn s current");
    check.send(format!("{key}\n"));
    assert_eq!(check.finish().code(), Some(2));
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

#[test]
fn answers_from_the_old_store_until_a_copy_is_whole() {
    let sandbox = Sandbox::with_store(1);
    sandbox.write("keys", lines(1..5000));
    sandbox.ok("everbloom add new keys --error-rate 1e-9 --capacity 1000 && cp -r s old");
    let files = ["0000.filter", "0001.filter", "0002.filter", "MANIFEST"];
    for first in 0..files.len() {
        sandbox.ok("rm -r s; cp -r old s");
        let mut check = sandbox.start("everbloom check s");
        let mut first_present = |lines: &str| {
            check.send(lines);
            check.line().expect("check goes on")
        };
        for file in files.iter().cycle().skip(first).take(files.len()) {
            assert_eq!(first_present("key-4999\nkey-0\n"), "key-0", "before {file}");
            // This is how rsync puts a file in place.
            sandbox.ok(&format!("cp new/{file} s/.part && mv s/.part s/{file}"));
        }
        assert_eq!(first_present("key-0\nkey-4999\n"), "key-4999");
        assert!(check.finish().success());
    }
}

#[test]
fn a_damaged_page_in_the_new_store_is_an_error() {
    let sandbox = Sandbox::with_store(1000);
    sandbox.ok("cp -r s live");
    sandbox.damage();
    let mut check = sandbox.start("everbloom check live 2>errors");
    check.send("key-0\n");
    assert_eq!(check.line().unwrap(), "key-0");
    sandbox.ok("mv live old; mv s live");
    check.send(lines(0..1000));
    assert_eq!(check.finish().code(), Some(2));
    assert!(sandbox.read("errors").contains("0000.filter"));
}

#[test]
fn a_new_store_that_never_opens_is_reported() {
    let sandbox = Sandbox::with_store(1);
    let mut check = sandbox.start("everbloom check s 2>errors");
    let mut ask = || {
        check.send("key-0\n");
        assert_eq!(check.line().unwrap(), "key-0");
    };
    ask();
    sandbox.ok("echo rubbish >part; mv part s/MANIFEST");
    wait_until("there is a warning", || {
        ask();
        sandbox
            .read("errors")
            .contains("still answering from the old store")
    });
    sandbox.fails("everbloom check s keys", &["MANIFEST"]);
}

#[test]
fn a_header_is_printed_but_is_no_match() {
    let sandbox = Sandbox::new();
    sandbox.ok(r"printf 'id\na\n' | everbloom build s --error-rate 1e-9");
    sandbox.write("some", "id,n\na,1\nb,2\n");
    sandbox.write("none", "id,n\nb,2\n");
    let check = |code, rest| sandbox.exits(code, &format!("everbloom check s --column id {rest}"));
    assert_eq!(check(0, "some some"), "id,n\na,1\na,1\n");
    assert_eq!(check(0, "some -v"), "id,n\nb,2\n");
    assert_eq!(check(0, "some -c"), "1\n");
    assert_eq!(check(1, "none"), "id,n\n");
    assert_eq!(check(1, "none -q"), "");
    check(0, "some >>none");
    assert_eq!(sandbox.read("none"), "id,n\nb,2\na,1\n");
}
