//! The examples in the manual and in `--help`, and the files for packagers.

use std::fs;
use std::path::Path;

use crate::sandbox::Sandbox;

const SUBCOMMANDS: [&str; 13] = [
    "create", "add", "dedupe", "check", "info", "plan", "build", "snapshot", "export", "import",
    "merge", "verify", "repair",
];

/// `...` in a line of the manual stands for text that differs from run to run.
fn matches(shown: &str, printed: &str) -> bool {
    match shown.split_once("...") {
        Some((start, end)) => printed.starts_with(start) && printed.ends_with(end),
        None => shown == printed,
    }
}

#[test]
fn the_manual_shows_what_its_examples_print() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let pages = fs::read_dir(docs)
        .unwrap()
        .map(|page| fs::read_to_string(page.unwrap().path()).unwrap());
    let pages: Vec<_> = pages.filter(|page| page.contains("```console")).collect();
    assert!(!pages.is_empty());
    pages.iter().for_each(|page| run_examples(page));
}

fn run_examples(manual: &str) {
    let sandbox = Sandbox::new();
    let blocks = manual.split("```").skip(1).step_by(2);
    // The blocks in Rust run as doctests, and those in Python with the package's tests.
    for block in blocks.filter(|block| !block.starts_with("rust") && !block.starts_with("python")) {
        let block = block.strip_prefix("console").expect("every block is run");
        for example in block.split("\n$ ").skip(1) {
            let mut shown = example.lines();
            let command = shown.next().unwrap();
            let output = sandbox.run(&format!("exec 2>&1; {command}"));
            let printed = String::from_utf8(output.stdout).unwrap();
            let same = shown.clone().count() == printed.lines().count()
                && shown
                    .zip(printed.lines())
                    .all(|(shown, printed)| matches(shown, printed));
            assert!(same, "$ {command}\n{printed}");
            assert_eq!(
                output.status.success(),
                !printed.starts_with("error:"),
                "{command}"
            );
        }
    }
}

#[test]
fn each_help_ends_with_an_example_that_works() {
    let sandbox = Sandbox::new();
    for file in ["yesterday.log", "today.log", "hosts.txt"] {
        sandbox.write(file, "a\n");
    }
    for subcommand in SUBCOMMANDS.into_iter().chain(["", "generate"]) {
        let help = sandbox.ok(&format!("everbloom {subcommand} --help"));
        let (_, example) = help.split_once("\nExample:\n").expect(subcommand);
        assert!(example.starts_with(&format!("  everbloom {subcommand}")));
        sandbox.ok(example);
    }
}

#[test]
fn generate_writes_man_pages_and_completions() {
    let sandbox = Sandbox::new();
    sandbox.ok("everbloom generate out");
    assert!(sandbox.read("out/man1/everbloom.1").contains("dedupe"));
    for subcommand in SUBCOMMANDS {
        let page = sandbox.read(&format!("out/man1/everbloom-{subcommand}.1"));
        assert!(page.contains("Example:"), "{subcommand}");
    }
    for file in ["everbloom.bash", "_everbloom", "everbloom.fish"] {
        assert!(
            sandbox
                .read(&format!("out/completions/{file}"))
                .contains("assume-new")
        );
    }
}
