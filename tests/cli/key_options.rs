//! The key options that a store notes.

use everbloom::{Options, Writer};

use crate::input::DEDUPE;
use crate::sandbox::Sandbox;

/// With a store `s` that has this key and no note, as release 0.1 leaves it.
fn with_unnoted_store(key: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let options = Options::new().error_rate(1e-9).capacity(100);
    let writer = Writer::create(sandbox.path("s"), &options).unwrap();
    writer.insert(key).unwrap();
    writer.close().unwrap();
    sandbox
}

#[test]
fn each_command_that_fills_a_store_notes_its_options() {
    let sandbox = Sandbox::new();
    for (flags, note) in [
        ("", "whole lines"),
        ("-z --missing drop", "whole lines"),
        (
            r"--trim -f3,1 -d'\t' --header",
            r#"--field '3,1' --delimiter "\\t" --header --trim"#,
        ),
        (
            "--column 'first name' --no-quotes",
            "--column 'first name' --no-quotes",
        ),
        ("--json-field=-id", "--json-field=-id"),
    ] {
        for command in ["add", "dedupe", "build --allow-empty"] {
            sandbox.ok(&format!(
                "rm -rf s; everbloom {command} s --error-rate 1% {flags}"
            ));
            assert_eq!(sandbox.info("s")["key_options"], note);
        }
        assert!(
            sandbox
                .ok("everbloom info s")
                .contains(&format!("key options  {note}\n"))
        );
    }
}

#[test]
fn other_options_get_a_warning_if_they_change_the_keys() {
    let sandbox = Sandbox::new();
    sandbox.write("rows", "id,n\n1,2\n");
    sandbox.write("empty", "");
    for (first, later, warns) in [
        ("-f1 -d,", "", true),
        ("--column id", "", true),
        ("--header", "", true),
        ("", "--column id", true),
        ("", "--trim", true),
        ("-f1 -d,", "-f2 -d,", true),
        ("-f1 -d,", "-f1 -d, --no-quotes", true),
        ("--column id,n", "--column n,id", true),
        ("--column id,n", "--json-field id", true),
        ("--column id,n", "--column id,n", false),
        ("--column id", "--column id -d';' --missing drop", false),
        ("--column id", "--json-field user.id", false),
        ("-f1 -d,", "-f1 -d, --quotes", false),
        ("-f1 -d, --no-quotes", "-f1 -d,", false),
        ("", "--header", false),
    ] {
        sandbox.ok(&format!("{DEDUPE} rows {first}"));
        let note = sandbox.info("s")["key_options"].clone();
        for command in ["add", "dedupe", "dedupe -n"] {
            let said = sandbox.ok(&format!("everbloom {command} s empty {later} 2>&1"));
            assert_eq!(
                said.starts_with("warning:"),
                warns,
                "{first}; {command} {later}"
            );
            assert_eq!(said.contains(note.as_str().unwrap()), warns);
        }
        sandbox.exits(1, &format!("everbloom check s empty {later}"));
        assert_eq!(sandbox.info("s")["key_options"], note);
    }
}

#[test]
fn a_mistyped_first_run_leaves_no_trace() {
    let sandbox = Sandbox::new();
    sandbox.write("rows", "id\n1\n");
    sandbox.fails(&format!("{DEDUPE} rows --column ID"), &["no column"]);
    sandbox.ok("everbloom add s rows --column id");
    assert_eq!(sandbox.info("s")["key_options"], "--column id");
}

#[test]
fn a_quoted_key_is_ambiguous_in_a_store_without_a_note() {
    for (flag, key) in [("--no-quotes", "\"a\""), ("--quotes", "a")] {
        let sandbox = with_unnoted_store(key);
        sandbox.write("plain", "\"1\",b\n");
        sandbox.write("quoted", "1,b\n2,\"a\"\n");
        assert_eq!(sandbox.ok("everbloom dedupe s plain -f2 -d,"), "\"1\",b\n");
        for command in ["add", "dedupe", "dedupe -n", "check"] {
            let words = ["line 2", "--quotes", "--no-quotes"];
            sandbox.fails(&format!("everbloom {command} s quoted -f2 -d,"), &words);
        }
        assert_eq!(
            sandbox.ok(&format!("everbloom check -c s quoted -f2 -d, {flag}")),
            "2\n"
        );
        assert_eq!(
            sandbox.ok(&format!("everbloom dedupe -n s quoted -f2 -d, {flag}")),
            ""
        );
        assert!(sandbox.info("s")["key_options"].is_null());

        assert_eq!(
            sandbox.ok(&format!("everbloom dedupe s quoted -f2 -d, {flag}")),
            ""
        );
        assert_eq!(sandbox.ok("everbloom dedupe s quoted -f2 -d,"), "");
        assert_eq!(sandbox.ok("everbloom check -c s quoted -f2 -d,"), "2\n");
    }
}

#[test]
fn a_foreign_note_stays_text() {
    let sandbox = with_unnoted_store("a");
    let writer = Writer::open(sandbox.path("s"), &Options::new()).unwrap();
    writer.set_key_options("--later \x1b[2J\n").unwrap();
    writer.close().unwrap();
    for script in ["everbloom info s", "everbloom add s 2>&1"] {
        assert!(
            sandbox.ok(script).contains(r"--later \u{1b}[2J\n"),
            "{script}"
        );
    }
    sandbox.ok("everbloom add s -f1");
}
