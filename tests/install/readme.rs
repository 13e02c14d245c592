//! The README's first command and its snippets.

use crate::project::{Project, clone};
use crate::routes::with_cargo;

const README: &str = include_str!("../../README.md");

fn snippet(language: &str) -> &'static str {
    let (_, rest) = README.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

#[test]
fn the_first_command_prints_each_line_once() {
    let command = snippet("sh").lines().next().unwrap();
    with_cargo(|project| {
        let run = || project.shell(&format!("cd $EVERBLOOM\n{command}"));
        assert!(run().starts_with("# everbloom\n"));
        assert_eq!(run(), "");
    });
}

#[test]
fn the_snippets_share_a_store() {
    assert_eq!(README.matches("```").count(), 2 * 6, "a block has no test");
    let project = Project::with_pkg_config().with_python_package();
    let [c, cpp, go, python, rust] = ["c", "cpp", "go", "python", "rust"].map(snippet);
    project.append(
        "main.c",
        &format!("#include <everbloom.h>\nint main(void) {{ {c} return !is_new; }}"),
    );
    project.append(
        "main.cpp",
        &format!("#include <everbloom.hpp>\nint main() {{ {cpp} return !present; }}"),
    );
    project.append(
        "go/main.go",
        &format!(
            r#"package main
               import ("log"; "everbloom.invalid/everbloom")
               func main() {{ {go} if !present || err != nil {{ log.Fatal(present, err) }} }}"#
        ),
    );
    project.append(
        "main.py",
        &format!("import everbloom\n{python}assert new == [False, True]"),
    );
    project.append(
        "src/main.rs",
        &format!(
            "fn main() -> everbloom::Result<()> {{ {rust} assert_eq!(new, [false, true]); Ok(()) }}"
        ),
    );
    project.shell(&format!(
        "cc main.c $(pkg-config --cflags --libs everbloom); ./a.out
         c++ -std=c++17 main.cpp $(pkg-config --cflags --libs everbloom); ./a.out
         (cd go; go mod init readme; go mod edit -replace everbloom.invalid/everbloom={:?}; go mod tidy; go build)
         go/readme
         python3 main.py",
        clone().join("go"),
    ));
    with_cargo(|_| {
        project.shell("cargo init --name readme; cargo add everbloom --no-default-features --path $EVERBLOOM; cargo run");
    });
}
