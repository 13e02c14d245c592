//! The visited set, the forked readers and the shared workers, built in each way that a user might.

use std::fs::{self, File};
use std::ops::Range;
use std::process::Command;

use everbloom::{Options, Reader, Writer};

use crate::toolchain::{Build, CLANG, CLANGXX, GCC, GXX, run, source, static_library};
use crate::{Program, SANITIZERS};

/// Both languages, both compilers and both libraries.
pub fn each_build(example: &str) -> impl Iterator<Item = Program> {
    let build = |compiler| Build::new(compiler, source("examples-c").join(example));
    [
        build(GCC).flags(["-O2"]).library(static_library()),
        build(CLANG).flags(SANITIZERS),
        build(GXX).flags(SANITIZERS),
        build(CLANGXX).library(static_library()),
    ]
    .into_iter()
    .map(Program::new)
}

fn feed(program: &Program, command: &mut Command, input: &str) -> String {
    fs::write(program.path("input"), input).unwrap();
    run(command.stdin(File::open(program.path("input")).unwrap()))
}

fn check_visited(program: &Program, command: impl Fn() -> Command) {
    let visit = |input| feed(program, command().arg("seen"), input);
    assert_eq!(visit("a\nb\r\n\na\nb"), "a\nb\n");
    assert_eq!(visit("b\nc\0d\nc\0e\na\n"), "c\0d\nc\0e\n");
    let count = feed(program, command().args(["--count", "seen"]), "a\n\nz\r\nb");
    assert_eq!(count, "found 2 of 3 lines\n");
    assert!(
        Reader::open(program.path("seen"))
            .unwrap()
            .contains("c\0e")
            .unwrap()
    );
}

#[test]
fn the_visited_set_survives_restarts() {
    for program in each_build("visited.c") {
        check_visited(&program, || program.command());
    }
}

#[test]
fn the_visited_set_is_clean_under_valgrind() {
    let program = Program::new(Build::new(GCC, source("examples-c/visited.c")));
    check_visited(&program, || {
        let mut valgrind = Command::new("valgrind");
        valgrind
            .current_dir(&program.directory)
            .args(["--error-exitcode=99", "--leak-check=full"])
            // Rust's handle for the main thread, 48 bytes, counts as "possibly lost".
            .arg("--errors-for-leak-kinds=definite,indirect")
            .arg(&program.executable);
        valgrind
    });
}

#[test]
fn the_visited_set_counts_lines_in_a_store_made_elsewhere() {
    let program = Program::new(Build::new(GCC, source("examples-c/visited.c")).flags(SANITIZERS));
    let lines: Vec<_> = (0..3 * 4096).map(|n| format!("/usr/share/{n}")).collect();
    let options = Options::new().error_rate(1e-12).capacity(1000);
    let writer = Writer::create(program.path("paths"), &options).unwrap();
    writer.append_batch(&lines[..10_000]).unwrap();

    let count = feed(
        &program,
        program.command().args(["--count", "paths"]),
        &lines.join("\n"),
    );
    assert_eq!(count, "found 10000 of 12288 lines\n");
}

#[test]
fn forked_readers_follow_the_writer() {
    for program in each_build("forked_readers.c") {
        let output = program.run(&["orders"]);
        let mut lines: Vec<_> = output.lines().collect();
        lines.sort_unstable();
        assert_eq!(lines[..3], ["a reader found 20000 of 20000 keys"; 3]);
        assert_eq!(lines[3..], ["the store grew to 5 sub-filters"]);
    }
}

#[test]
fn shared_workers_print_each_line_once() {
    let lines = |numbers: Range<u32>| numbers.map(|n| format!("{n:05}\n")).collect::<String>();
    for program in each_build("shared_workers.c") {
        let print_sorted = |files: &[&str]| {
            let output = program.run(&[&["seen"], files].concat());
            let mut lines: Vec<_> = output.split_inclusive('\n').collect();
            lines.sort_unstable();
            lines.concat()
        };
        for (name, numbers) in [
            ("a", 0..9000),
            ("b", 0..9000),
            ("c", 5000..12_000),
            ("d", 0..12_500),
        ] {
            fs::write(program.path(name), lines(numbers).trim_end()).unwrap();
        }
        assert!(print_sorted(&["a", "b", "c"]) == lines(0..12_000));
        assert!(print_sorted(&["d", "d", "a"]) == lines(12_000..12_500));
        let stats = Reader::open(program.path("seen")).unwrap().stats().unwrap();
        assert_eq!((stats.keys, stats.closed), (12_500, true));
    }
}
