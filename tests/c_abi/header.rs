//! The headers match the library, and their snippets work.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::Program;
use crate::toolchain::{Build, Compiler, GCC, GXX, run, shared_library, source};

fn text(path: &str) -> String {
    fs::read_to_string(source(path)).unwrap()
}

fn names(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| word.starts_with("everbloom_"))
        .collect()
}

fn exported_symbols() -> String {
    run(Command::new("nm")
        .args(["--dynamic", "--defined-only", "--format=just-symbols"])
        .arg(shared_library()))
}

#[test]
fn the_library_exports_exactly_the_functions_of_the_header() {
    let header = text("include/everbloom.h");
    let declared: BTreeSet<_> = names(&header)
        .into_iter()
        .filter(|name| header.contains(&format!("{name}(")))
        .collect();
    assert!(declared.contains("everbloom_writer_insert"));
    assert_eq!(
        exported_symbols().lines().collect::<BTreeSet<_>>(),
        declared
    );
}

#[test]
fn the_cpp_header_wraps_every_function() {
    let (exported, header) = (exported_symbols(), text("include/everbloom.hpp"));
    let (exported, wrapped) = (names(&exported), names(&header));
    // An exception's message says more than this one.
    assert!(
        exported
            .difference(&wrapped)
            .eq(&["everbloom_status_message"])
    );
}

/// Runs the indented lines of a header's first example, twice.
fn check_opening_snippet(header: &str, margin: &str, compiler: Compiler, output_header: &str) {
    let snippet = text(&format!("include/{header}"))
        .lines()
        .skip_while(|line| !line.starts_with(&format!("{margin}     ")))
        .map_while(|line| line.strip_prefix(margin))
        .take_while(|line| line.is_empty() || line.starts_with("     "))
        .collect::<Vec<_>>()
        .join("\n");
    let file = tempfile::NamedTempFile::new().unwrap();
    let includes = format!("#include <{header}>\n#include <{output_header}>");
    fs::write(
        &file,
        format!("{includes}\nint main(void) {{\n{snippet}\n}}\n"),
    )
    .unwrap();

    let program = Program::new(Build::new(compiler, file.path()));
    assert_eq!(program.run(&[]), "new\n");
    assert_eq!(program.run(&[]), "seen before\n");
}

#[test]
fn the_c_snippet_works() {
    check_opening_snippet("everbloom.h", " *", GCC, "stdio.h");
}

#[test]
fn the_cpp_snippet_works() {
    check_opening_snippet("everbloom.hpp", "//", GXX, "iostream");
}
