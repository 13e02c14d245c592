//! Programs and libraries of different versions work together.
//!
//! The later version is made from today's source: each struct that can grow gains a field, and two
//! bugs are planted, so that real panics can be tested with no hook in the real library. Keys of
//! a few other lengths make it use the parts of Rust's standard library that keep state in a thread.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::toolchain::{Build, GCC, GXX, run, shared_library, source};
use crate::{Program, SANITIZERS};

const OPTIONS: [&str; 3] = ["options", "ship_options", "repair_options"];
const RESULTS: [(&str, &str); 6] = [
    ("stats", "stats.rs"),
    ("sub_filter_stats", "stats.rs"),
    ("damage", "damage.rs"),
    ("verification", "damage.rs"),
    ("repair_report", "damage.rs"),
    ("counters", "counters.rs"),
];

/// Inserts `text` before the first `before` that follows `landmark`.
fn patch(file: &Path, landmark: &str, before: &str, text: &str) {
    let mut contents = fs::read_to_string(file).unwrap();
    let place = (contents.find(landmark))
        .and_then(|start| Some(start + contents[start..].find(before)?))
        .unwrap_or_else(|| panic!("{file:?} no longer has {landmark:?} and then {before:?}"));
    contents.insert_str(place, text);
    fs::write(file, contents).unwrap();
}

fn write_later_source(package: &Path) {
    fs::create_dir(package).unwrap();
    for entry in fs::read_dir(source("")).unwrap() {
        let entry = entry.unwrap();
        match entry.file_name().to_str() {
            Some("src" | "Cargo.toml" | "Cargo.lock") => {
                run(Command::new("cp").arg("-R").arg(entry.path()).arg(package));
            }
            Some("target" | ".git" | "build.rs") => {}
            _ => symlink(entry.path(), package.join(entry.file_name())).unwrap(),
        }
    }
    // Another name lets it share the target directory, and so the compiled dependencies.
    patch(
        &package.join("Cargo.toml"),
        "[lib]",
        "\n",
        "\nname = \"everbloom_later\"",
    );

    let ffi = |file| package.join("src/ffi").join(file);
    let add_field = |name, file| {
        patch(
            &ffi(file),
            &format!("pub struct everbloom_{name} {{"),
            "\n}",
            "\npub later: [u32; 2],",
        );
    };
    for name in OPTIONS {
        add_field(name, "options.rs");
        let conversion = format!("options: *const everbloom_{name}");
        patch(
            &ffi("options.rs"),
            &conversion,
            "?;",
            ".inspect(|c| assert_eq!(c.later, [0; 2]))",
        );
    }
    for (name, file) in RESULTS {
        add_field(name, file);
        let size = format!("size: size_of::<everbloom_{name}>()");
        patch(&ffi(file), &size, "size", "later: [7; 2], ");
    }
    patch(
        &ffi("pointer.rs"),
        "unsafe fn bytes",
        "// SAFETY",
        "assert!(length != 666, \"a cursed key\");
         match length {
             667 => drop(std::thread::current()),
             668 => std::thread::scope(|scope| drop(scope.spawn(|| ()))),
             669 => drop(std::collections::HashSet::from([length])),
             _ => {}
         }\n",
    );
    patch(
        &ffi("batch.rs"),
        "fn key(",
        "\n",
        "assert!(index != 9999, \"key {index}\");\n",
    );
}

fn build_later_library() -> PathBuf {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let package = scratch.join("later-version");
    if package.exists() {
        fs::remove_dir_all(&package).unwrap();
    }
    write_later_source(&package);
    let target = scratch.parent().unwrap();
    run(Command::new(env!("CARGO"))
        .current_dir(&package)
        .env("CARGO_TARGET_DIR", target)
        .args([
            "rustc",
            "--offline",
            "--lib",
            "--crate-type=cdylib,staticlib",
        ])
        .args(["--no-default-features", "--features=ffi"])
        .args(["--", "-Copt-level=0", "--cap-lints=allow"]));
    target.join(format!(
        "debug/libeverbloom_later{}",
        std::env::consts::DLL_SUFFIX
    ))
}

fn size_report(difference: i32) -> String {
    format!(
        "the library's results are larger by {}bytes\n",
        format!("{difference} ").repeat(RESULTS.len())
    )
}

/// One test, since two would race to build the library.
#[test]
fn a_later_library_runs_todays_programs_contains_its_panics_and_can_be_unloaded() {
    let later = build_later_library();
    check_upgrade(&later);
    let build = Build::new(GCC, source("tests/c_abi/panic.c")).flags(SANITIZERS);
    assert_eq!(Program::new(build.library(&later)).run(&[]), "passed\n");

    let scratch = TempDir::new().unwrap();
    let archive = scratch.path().join("libeverbloom.a");
    run(Command::new(source("packaging/hide-symbols")).args([&later.with_extension("a"), &archive]));
    check_panics_beside_other_rust(&archive);
    check_unloading(&later, &archive);
}

/// Each of two static Rust libraries catches its own panics, whichever is linked first.
fn check_panics_beside_other_rust(archive: &Path) {
    let other = archive.with_file_name("libother.a");
    run(Command::new("rustc")
        .args(["--edition=2024", "--crate-type=staticlib", "-o"])
        .args([&other, &source("tests/c_abi/other_library/lib.rs")]));
    for [first, second] in [[archive, &other], [&other, archive]] {
        let build = Build::new(GCC, source("tests/c_abi/panic.c"))
            .flags(["-DBESIDE_OTHER_RUST"])
            .library(first)
            .also_link(second);
        assert_eq!(Program::new(build).run(&[]), "passed\n");
    }
}

fn check_unloading(shared: &Path, archive: &Path) {
    let plugin = archive.with_file_name("plugin.so");
    run(Command::new("gcc")
        .args([
            "-shared",
            "-Wl,--gc-sections,-u,everbloom_writer_open",
            "-o",
        ])
        .args([&plugin, archive]));
    // The host takes nothing from the archive, so only the loaded library can answer it.
    let host = Program::new(Build::new(GCC, source("tests/c_abi/unloading.c")).library(archive));
    for library in [shared, &plugin] {
        // One process for each, since some make glibc put off the unloading, which hides the others.
        for length in ["1", "666", "667", "668", "669"] {
            assert_eq!(host.run(&[library.to_str().unwrap(), length]), "passed\n");
        }
    }
}

/// Swaps the library under a program that is not rebuilt.
fn check_upgrade(later: &Path) {
    let installed = TempDir::new().unwrap();
    let library = installed.path().join("libeverbloom.so");
    fs::copy(shared_library(), &library).unwrap();
    let build = Build::new(GCC, source("tests/c_abi/any_version.c"));
    let program = Program::new(build.flags(SANITIZERS).library(&library));
    assert_eq!(
        run(program.command().current_dir(&installed)),
        size_report(0)
    );

    fs::copy(later, &library).unwrap();
    assert_eq!(program.run(&[]), size_report(8));
}

/// A directory with a C header in which each struct that can grow has gained a field.
fn later_header() -> TempDir {
    let include = TempDir::new().unwrap();
    let header = include.path().join("everbloom.h");
    fs::copy(source("include/everbloom.h"), &header).unwrap();
    for name in OPTIONS.into_iter().chain(RESULTS.map(|(name, _)| name)) {
        patch(
            &header,
            &format!("}} everbloom_{name};"),
            "}",
            "uint32_t later[2];\n",
        );
    }
    include
}

#[test]
fn the_cpp_header_reads_only_the_fields_that_the_library_has() {
    let include = later_header();
    // It looks for the C header in its own directory first.
    let header = include.path().join("everbloom.hpp");
    fs::copy(source("include/everbloom.hpp"), header).unwrap();
    let build = Build::new(GXX, source("tests/c_abi/later_header.cpp"))
        .flags(SANITIZERS)
        .flags(["-DLATER_HEADER", "-Wno-missing-field-initializers", "-I"])
        .flags([include.path()]);
    assert_eq!(Program::new(build).run(&[]), "passed\n");
}

#[test]
fn a_program_built_later_works_until_it_sets_a_new_option() {
    let include = later_header();
    let build = Build::new(GCC, source("tests/c_abi/any_version.c"))
        .flags(SANITIZERS)
        .flags(["-DLATER_HEADER", "-Wno-missing-field-initializers", "-I"])
        .flags([include.path()]);
    assert_eq!(Program::new(build).run(&[]), size_report(-8));
}
