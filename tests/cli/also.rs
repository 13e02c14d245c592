//! `check --also`.

use crate::sandbox::{Sandbox, lines};

#[test]
fn it_selects_what_grep_does_with_all_of_the_lists() {
    let sandbox = Sandbox::with_store(3000);
    sandbox.write("more", lines(2000..6000));
    sandbox.write("recent", lines(9000..9500));
    sandbox.write("asked", lines(0..60_000) + &lines(5000..9100));
    sandbox.write("absent", "other\n");
    sandbox.ok("everbloom build built more --error-rate 1e-12 --seed 2
        everbloom add window recent --error-rate 1e-10 --window 7d --capacity 1k --seed 1
        everbloom create empty --error-rate 1% --capacity 1 --no-growth");
    for flags in ["", "-v", "-c", "-vc", "-q"] {
        for file in ["asked", "absent", "recent"] {
            let grep = sandbox.run(&format!(
                "grep -Fx -f keys -f more -f recent {flags} {file}"
            ));
            for stores in [
                "s --also built --also window --also empty",
                "--also s empty --also window --also built --also s --preload",
            ] {
                let script = format!("everbloom check {stores} {file} {flags}");
                let printed = sandbox.exits(grep.status.code().unwrap(), &script);
                assert!(printed.as_bytes() == grep.stdout, "{script}");
            }
        }
    }
}

#[test]
fn each_store_treats_case_in_its_own_way_even_with_one_seed() {
    let sandbox = Sandbox::with_store(1);
    sandbox.ok("echo Abc | everbloom build any --error-rate 1e-9 --seed 1 --ignore-case");
    sandbox.ok("echo Key | everbloom add s");
    sandbox.write("asked", "ABC\nKEY\nkey\nKey\nabc\n");
    for stores in ["s --also any", "any --also s"] {
        let printed = sandbox.ok(&format!("everbloom check {stores} asked"));
        assert_eq!(printed, "ABC\nKey\nabc\n");
    }
}

#[test]
fn a_store_that_is_missing_or_damaged_is_an_error_in_any_place() {
    let sandbox = Sandbox::with_store(1000);
    sandbox.ok("echo other | everbloom build other --error-rate 1e-9");
    sandbox.fails("everbloom check s --also typo keys", &["\"typo\""]);
    sandbox.fails("everbloom check s --also - keys", &["./-"]);
    sandbox.damage();
    for stores in ["s --also other", "other --also s"] {
        let printed = sandbox.fails(
            &format!("everbloom check -v {stores} keys"),
            &["0000.filter"],
        );
        assert_eq!(printed, "");
    }
    sandbox.fails(
        "everbloom check other --also s --preload /dev/null",
        &["0000.filter"],
    );
}

#[test]
fn it_follows_each_store_and_forgets_what_none_has_any_more() {
    let sandbox = Sandbox::with_store(1);
    sandbox.ok("everbloom create today --error-rate 1e-9 --capacity 10");
    let mut check = sandbox.start("everbloom check s --also today");
    let mut first_present = |lines: &str| {
        check.send(lines);
        check.line().unwrap()
    };
    assert_eq!(first_present("100\nkey-0\n"), "key-0");
    sandbox.ok("seq 100 | everbloom add today");
    assert_eq!(first_present("101\n100\n"), "100");
    sandbox.ok("echo new | everbloom build today --error-rate 1e-9 --replace");
    assert_eq!(first_present("100\nnew\n"), "new");
    sandbox.ok("echo list | everbloom build s --error-rate 1e-9 --replace");
    assert_eq!(first_present("key-0\nlist\n"), "list");
}

#[test]
fn emptied_additions_are_asked_until_the_list_that_took_them_opens() {
    let sandbox = Sandbox::with_store(1);
    sandbox.ok("printf 'added\\ngone\\n' | everbloom build today --error-rate 1e-9");
    sandbox.ok("printf 'added\\nkey-0\\n' | everbloom build next --error-rate 1e-9");
    let mut check = sandbox.start("everbloom check s --also today");
    let mut present = || {
        check.send("added\ngone\nkey-0\n");
        let printed = std::iter::from_fn(|| check.line().filter(|line| line != "key-0"));
        printed.collect::<Vec<_>>()
    };
    assert_eq!(present(), ["added", "gone"]);
    sandbox.ok("mv next/MANIFEST s
        everbloom build today /dev/null --error-rate 1e-9 --allow-empty --replace");
    for _ in 0..2 {
        assert_eq!(present(), ["added", "gone"]);
    }
    sandbox.ok("mv next/* s");
    assert_eq!(present(), ["added"]);
}

/// With the stores `raw`, whose key has its quotes, `bare`, whose key has not, and `old`, with no note.
fn stores_of_tables() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("table", "\"a\",1\n");
    sandbox.ok(
        "everbloom build raw table -f 1 -d , --no-quotes --error-rate 1e-9
        everbloom build bare table -f 1 -d , --error-rate 1e-9",
    );
    let options = everbloom::Options::new().error_rate(1e-9).capacity(10);
    let old = everbloom::Writer::create(sandbox.path("old"), &options).unwrap();
    old.insert("b").unwrap();
    sandbox
}

#[test]
fn stores_that_disagree_on_quotes_are_refused() {
    let sandbox = stores_of_tables();
    let script = |rest| format!("everbloom check -f 1 -d , {rest}");
    for stores in ["raw --also bare table", "bare --also raw table"] {
        sandbox.fails(&script(stores), &["\"raw\"", "\"bare\"", "--no-quotes"]);
    }
    for stores in ["raw --also raw table", "bare --also raw table --no-quotes"] {
        assert_eq!(sandbox.ok(&script(stores)), "\"a\",1\n");
    }
    // A key in quotes is ambiguous if it is so for any of the stores.
    for stores in ["bare --also old table", "old --also bare table"] {
        sandbox.fails(&script(stores), &["line 1", "quotes"]);
    }
    assert_eq!(
        sandbox.ok("echo a | everbloom check raw --also bare"),
        "a\n"
    );
}

#[test]
fn a_replacement_that_disagrees_on_quotes_ends_the_run() {
    let sandbox = stores_of_tables();
    let mut check = sandbox.start("everbloom check -v -f 1 -d , bare 2> errors");
    check.send("\"a\",1\nb,2\n");
    assert_eq!(check.line().unwrap(), "b,2");
    sandbox.ok("everbloom snapshot raw bare --replace");
    check.send("\"a\",1\n");
    assert_eq!((check.finish().code(), check.line()), (Some(2), None));
    assert!(sandbox.read("errors").contains("needs --no-quotes"));
}
