//! Each route from a clone to a running program, as the manual gives it.

use std::sync::Mutex;

use crate::project::{MANUAL, Project, prefix};

const CMAKE: &str = "cmake -B build && cmake --build build";

/// Cargo's own lock ends with its run, and these tests use its output afterwards.
static TARGET_DIR: Mutex<()> = Mutex::new(());

pub fn with_cargo(test: impl FnOnce(Project)) {
    let _turn = TARGET_DIR.lock();
    test(Project::new());
}

#[test]
fn every_snippet_of_the_manual_has_a_test() {
    let tests = [include_str!("routes.rs"), include_str!("layout.rs")].concat();
    for section in MANUAL.split("\n##").filter(|text| text.contains("```")) {
        let heading = section.lines().next().unwrap().trim_matches(['#', ' ']);
        assert!(tests.contains(&format!("{heading:?}")), "{heading}");
    }
}

#[test]
fn pkg_config_shared() {
    let project = Project::with_pkg_config();
    project.follow_manual(&["C", "With the shared library", "C++"]);
    project.expect_it_remembers("./seen");
    assert!(project.needs_everbloom("seen"));

    project.shell("c++ -std=c++17 main.cpp -o seen $(pkg-config --cflags --libs everbloom)");
    project.expect_it_remembers("./seen");
}

#[test]
fn pkg_config_static() {
    let project = Project::with_pkg_config();
    project.follow_manual(&["C", "As a static program"]);
    project.expect_it_remembers("./seen");
    assert_eq!(project.needs("seen"), [""; 0]);

    // glibc warns about functions that a static program cannot rely on.
    project.shell(
        "cc -static -Wl,--fatal-warnings main.c $(pkg-config --static --cflags --libs everbloom)
         cc main.c -o seen -I$PREFIX/include $PREFIX/lib/libeverbloom.a -lpthread -ldl -lm",
    );
    project.expect_it_remembers("./seen");
    assert!(!project.needs_everbloom("seen"));
}

#[test]
fn the_static_library_leaves_the_hosts_maths_alone() {
    let project = Project::new();
    project.append(
        "main.c",
        "#include <errno.h>
         #include <everbloom.h>
         #include <math.h>
         int main(int count, char **arguments) {
             return !(*everbloom_version() && isnan(sqrt(-count)) && errno == EDOM);
         }",
    );
    project.shell("cc main.c -I$PREFIX/include $PREFIX/lib/libeverbloom.a -lm && ./a.out");
}

#[test]
fn beside_another_static_rust_library() {
    let project = Project::new();
    project.follow_manual(&["C"]);
    project.append(
        "other.rs",
        "#[no_mangle] pub extern fn other() { println!(\"{:?}\", std::env::args()) }",
    );
    project.shell("rustc --crate-type staticlib other.rs");
    let ours = "$PREFIX/lib/libeverbloom.a";
    for libraries in [format!("{ours} libother.a"), format!("libother.a {ours}")] {
        project.shell(&format!(
            "cc main.c -o seen -I$PREFIX/include -u other {libraries} -lpthread -ldl -lm"
        ));
        project.expect_it_remembers("./seen");
    }
}

#[test]
fn find_package_after_the_installation_has_moved() {
    let project = Project::new();
    project.shell(
        "make -C $EVERBLOOM install PREFIX=$PWD/first LDCONFIG=true && mv first 'moved here'",
    );
    project.follow_manual(&["C", "C++", "CMake", "Installed"]);
    project.append(
        "CMakeLists.txt",
        "find_package(everbloom REQUIRED)
         enable_language(C)
         add_executable(static main.c)
         target_link_libraries(static PRIVATE everbloom::static)\n",
    );
    project.shell(&format!(
        "export CMAKE_PREFIX_PATH=$PWD/moved\\ here; {CMAKE}"
    ));
    project.expect_it_remembers("build/seen");
    project.expect_it_remembers("build/static");
    assert!(project.needs_everbloom("build/seen"));
    assert!(!project.needs_everbloom("build/static"));
}

#[test]
fn find_package_checks_the_version() {
    let exact = concat!(env!("CARGO_PKG_VERSION"), " EXACT");
    for (wanted, found) in [
        ("", true),
        (exact, true),
        ("0.0.1", true),
        ("0.999", false),
        ("999", false),
        ("0.0.1...<0.1", false),
    ] {
        let project = Project::new().set("CMAKE_PREFIX_PATH", prefix());
        project.append(
            "CMakeLists.txt",
            &format!(
                "cmake_minimum_required(VERSION 3.19)
                 project(probe NONE)
                 find_package(everbloom {wanted} QUIET)
                 message(STATUS found=${{everbloom_FOUND}})\n"
            ),
        );
        let expected = format!("found={}", u8::from(found));
        assert!(project.shell("cmake .").contains(&expected), "{wanted}");
    }
}

#[test]
fn add_subdirectory() {
    with_cargo(|project| {
        project.follow_manual(&["C++", "CMake", "From a directory"]);
        project.shell("cmake -B build -DBUILD_SHARED_LIBS=ON && cmake --build build");
        project.expect_it_remembers("build/seen");
        assert!(project.needs_everbloom("build/seen"));
        assert_eq!(project.shell("git -C $EVERBLOOM status --porcelain"), "");
    });
}

#[test]
fn fetch_content() {
    with_cargo(|project| {
        project.follow_manual(&["C++", "CMake", "From a git repository"]);
        project.shell(CMAKE);
        project.expect_it_remembers("build/seen");
        assert!(!project.needs_everbloom("build/seen"));
    });
}

#[test]
fn go_module() {
    let project = Project::with_pkg_config();
    project.follow_manual(&["Go"]);
    project.expect_it_remembers("./seen");
    assert!(project.needs_everbloom("seen"));

    project.follow_manual(&["As one static binary"]);
    project.expect_it_remembers("./seen");
    assert_eq!(project.needs("seen"), [""; 0]);
}

/// Unpacks the archive as `crate`, with new timestamps so that cargo really builds it.
fn unpack_archive(project: &Project) {
    project.shell(
        "cargo package --locked --no-verify --manifest-path $EVERBLOOM/Cargo.toml --target-dir .
         mkdir crate && tar -x -m -C crate --strip-components 1 -f package/everbloom-*.crate",
    );
}

#[test]
fn cargo_install_from_the_archive() {
    with_cargo(|project| {
        unpack_archive(&project);
        let (unpacked, root) = (project.path("crate"), project.path("root"));
        let project = project.set("EVERBLOOM", unpacked);
        let project = project.set("CARGO_INSTALL_ROOT", root);
        project.follow_manual(&["The command alone"]);
        let dedupe = "printf 'a\\nb\\na\\n' | root/bin/everbloom dedupe seen --error-rate 1e-9";
        assert_eq!(project.shell(dedupe), "a\nb\n");
        assert_eq!(project.shell(dedupe), "");
    });
}

#[test]
fn cargo_dependency_from_the_archive() {
    with_cargo(|project| {
        unpack_archive(&project);
        project.copy_from_manual(&["Rust"]);
        project.shell(
            "cargo init --name seen && cargo add everbloom --no-default-features --path crate",
        );
        project.expect_it_remembers("cargo run");
    });
}

#[test]
fn cargo_dependency_from_git() {
    with_cargo(|project| {
        project.follow_manual(&["Rust"]);
        project.expect_it_remembers("cargo run");
        let tree = project.shell("cargo tree");
        assert!(
            !tree.contains("clap") && !tree.contains("cbindgen"),
            "{tree}"
        );
    });
}
