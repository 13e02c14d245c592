//! What `make install` puts where, and that `make uninstall` takes it away.

use std::collections::BTreeSet;

use crate::project::{Project, clone};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn root_installs_without_cargo_and_leaves_the_clone_alone() {
    let project = Project::new();
    let commands = project.copy_from_manual(&["Install"]);
    // This sudo drops the environment, as the real one does, and breaks cargo.
    project.shell(&format!(
        r#"root=$PWD
        sudo() {{ umask 077; env -i PATH="$PATH" "$@" CARGO=false DESTDIR="$root/staged root"; }}
        touch before
        {commands}"#
    ));
    assert_eq!(project.shell("find $EVERBLOOM/target -newer before"), "");

    let list = r"cd 'staged root/usr/local' && find . ! -type d -printf '%m %P %l\n'";
    let listing = project.shell(list);
    let installed: BTreeSet<_> = (listing.lines().map(str::trim))
        .filter(|line| !line.starts_with("644 share/man/man1/everbloom-"))
        .collect();
    let expected = format!(
        "755 bin/everbloom
         644 include/everbloom.h
         644 include/everbloom.hpp
         644 lib/cmake/everbloom/everbloom-config-version.cmake
         644 lib/cmake/everbloom/everbloom-config.cmake
         644 lib/cmake/everbloom/everbloom-targets.cmake
         644 lib/libeverbloom.a
         777 lib/libeverbloom.so libeverbloom.so.0
         777 lib/libeverbloom.so.0 libeverbloom.so.{VERSION}
         755 lib/libeverbloom.so.{VERSION}
         644 lib/pkgconfig/everbloom.pc
         644 share/bash-completion/completions/everbloom
         644 share/fish/vendor_completions.d/everbloom.fish
         644 share/man/man1/everbloom.1
         644 share/zsh/site-functions/_everbloom"
    );
    assert_eq!(installed, expected.lines().map(str::trim).collect());
    assert!(listing.contains("644 share/man/man1/everbloom-dedupe.1"));
    assert_eq!(project.shell("find staged* -type d ! -perm 755"), "");
    let naming_destdir = "grep -rl 'staged root' staged* || [[ $? = 1 ]]";
    assert_eq!(project.shell(naming_destdir), "");

    project.shell(
        "touch 'staged root/usr/local/lib/libother.a'
         make -C $EVERBLOOM uninstall CARGO=false PREFIX=/usr/local DESTDIR=\"$PWD/staged root\"",
    );
    assert_eq!(project.shell(list), "644 lib/libother.a \n");
}

#[test]
fn odd_directories_reach_pkg_config_and_cmake() {
    let project = Project::new();
    project.follow_manual(&["C", "C++", "CMake", "Installed"]);
    project.shell(
        r#"prefix="$PWD/R&D tools"
        lib=$prefix/lib/deep
        make -C $EVERBLOOM install PREFIX="$prefix" LIBDIR="$lib" INCLUDEDIR=$PWD/api LDCONFIG=true
        eval "cc -static main.c $(PKG_CONFIG_PATH=$lib/pkgconfig pkg-config --static --cflags --libs everbloom)"
        cmake -B build -Deverbloom_DIR="$lib/cmake/everbloom" && cmake --build build"#,
    );
    project.expect_it_remembers("./a.out");
    project.expect_it_remembers("build/seen");
}

#[test]
fn a_relative_prefix_is_refused() {
    let refusal = Project::new().shell("! make -C $EVERBLOOM install PREFIX=here 2>&1");
    assert!(refusal.contains("must be an absolute path"), "{refusal}");
    assert!(!clone().join("here").exists());
}

#[test]
fn the_libraries_export_the_header_and_nothing_else() {
    let project = Project::with_pkg_config();
    let declared = project.shell(
        r"cc -E -P $PREFIX/include/everbloom.h | grep -o 'everbloom_[a-z_]*(' | tr -d '(' | sort -u",
    );
    let exported = project.shell("nm -D -j --defined-only $PREFIX/lib/libeverbloom.so | sort -u");
    assert_eq!(exported, declared);
    let global = project.shell("nm -g -j --defined-only $PREFIX/lib/libeverbloom.a | sort -u");
    assert_eq!(global, declared);
    let soname = "objdump -p $PREFIX/lib/libeverbloom.so | awk '$1 == \"SONAME\" { print $2 }'";
    assert_eq!(project.shell(soname), "libeverbloom.so.0\n");
    assert_eq!(
        project.shell("pkg-config --modversion everbloom").trim(),
        VERSION
    );
}
