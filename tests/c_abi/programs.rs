//! Runs the tests that are written in C and C++.

use crate::toolchain::{Build, CLANG, CLANGXX, Compiler, GCC, GXX, source, static_library};
use crate::{Program, SANITIZERS};

fn passes_under_sanitizers(file: &str, compilers: &[Compiler]) {
    for &compiler in compilers {
        let build = Build::new(compiler, source("tests/c_abi").join(file)).flags(SANITIZERS);
        assert_eq!(Program::new(build).run(&[]), "passed\n");
    }
}

#[test]
fn every_c_call_works() {
    passes_under_sanitizers("calls.c", &[GCC, CLANG]);
}

#[test]
fn misuse_gives_a_status_and_never_reads_absent() {
    passes_under_sanitizers("misuse.c", &[GCC, CLANG]);
}

#[test]
fn a_cancelled_call_leaves_nothing_behind() {
    passes_under_sanitizers("cancel.c", &[GCC]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_service_has_its_log_counters_and_preload() {
    passes_under_sanitizers("service.c", &[GCC]);
}

#[test]
#[cfg(target_os = "linux")]
fn shared_writers_work_together_and_wait_as_long_as_they_say() {
    passes_under_sanitizers("shared.c", &[GCC]);
}

#[test]
fn a_store_can_ignore_case() {
    passes_under_sanitizers("case.c", &[GCC]);
}

#[test]
fn a_window_has_its_options_its_time_and_its_statistics() {
    passes_under_sanitizers("window.c", &[GCC]);
}

#[test]
fn the_cpp_header_works_as_cpp17() {
    passes_under_sanitizers("wrapper.cpp", &[CLANGXX]);
}

#[test]
fn the_cpp_header_works_as_cpp20_with_views() {
    passes_under_sanitizers(
        "wrapper.cpp",
        &[Compiler {
            standard: "c++20",
            ..GXX
        }],
    );
}

#[test]
fn a_call_with_one_key_allocates_nothing() {
    let build = Build::new(GCC, source("tests/c_abi/allocations.c"))
        .library(static_library())
        .flags(["-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc"]);
    assert_eq!(Program::new(build).run(&[]), "passed\n");
}

#[test]
fn the_kernel_follows_the_environment() {
    let program = Program::new(Build::new(GCC, source("tests/c_abi/kernel.c")));
    let kernel = |name| crate::run(program.command().env("EVERBLOOM_KERNEL", name));
    assert_eq!(program.run(&[]).trim(), everbloom::kernel().unwrap());
    assert_eq!(kernel("portable"), "portable\n");
    assert_eq!(kernel("abacus"), "invalid argument\n");
}
