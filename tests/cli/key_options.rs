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
fn forgotten_options_stop_a_run_before_it_misses_a_key() {
    let sandbox = Sandbox::new();
    for (options, rows, bare_key) in [
        ("--column id", "n,id\n2,7\n", "7"),
        ("--column id", "\u{feff}\"id\",n\r\n\"a,b\",2\r\n", "a,b"),
        ("--column id,n", "id,n\n7,2\n", "1:7,1:2,"),
        ("--header -f2", "n\tid\n2\t7\n", "7"),
        ("-f2", "2\t7\n", "7"),
        ("-f1 -d,", "7,2\n", "7"),
        ("-f2,1 -d,", "2,7\n", "1:7,1:2,"),
        ("--json-field a.b", "{\"a\": {\"b\": 7}}\n", "7"),
    ] {
        sandbox.write("rows", rows);
        sandbox.write("key", format!("{bare_key}\n"));
        sandbox.ok(&format!("rm -rf s; {DEDUPE} rows {options}"));
        let note = sandbox.info("s")["key_options"].clone();
        let advice = format!("give {}", note.as_str().unwrap());
        for command in [
            "add",
            "add --shared",
            "dedupe",
            "dedupe -n",
            "dedupe -o new",
            "check -v",
        ] {
            let script = format!("everbloom {command} s key rows");
            assert_eq!(sandbox.fails(&script, &["\"rows\"", "line 1", &advice]), "");
        }
        assert_eq!(sandbox.keys(), 1, "{options}");
        assert_eq!(sandbox.ok("everbloom check -c s key"), "1\n", "{options}");
    }
}

#[test]
fn a_key_that_looks_like_a_record_can_still_be_given() {
    let sandbox = Sandbox::new();
    sandbox.write("rows", "1,\"Austin, TX\"\n");
    sandbox.write("key", "Austin, TX\n");
    sandbox.ok(&format!("{DEDUPE} rows -f2 -d,"));
    sandbox.fails("everbloom check s key", &["--field 1"]);
    assert_eq!(sandbox.ok("everbloom check -c s key --field 1"), "1\n");

    // Whole lines are what this other store has.
    sandbox.ok("everbloom build lines rows --error-rate 1e-9");
    assert_eq!(
        sandbox.ok("everbloom check -c s --also lines key rows"),
        "2\n"
    );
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
