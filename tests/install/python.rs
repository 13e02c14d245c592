//! Each way to install the Python package, as its page of the manual gives it.

use crate::project::Project;
use crate::routes::with_cargo;

const MANUAL: &str = include_str!("../../docs/python.md");

/// Runs the manual's command that has these words, in a new virtual environment.
fn expect_both_installed(project: &Project, words: &str) {
    let command = MANUAL.lines().find(|line| line.contains(words)).unwrap();
    project.shell(&format!(
        "python3 -m venv venv; . venv/bin/activate; {command}
         test $(command -v everbloom) = $PWD/venv/bin/everbloom
         printf 'apple\\n42\\n' | everbloom add seen.bloom --error-rate 1e-9"
    ));
    assert_eq!(project.shell("head -c 4 venv/bin/everbloom"), "\x7fELF");
    let ask =
        "import everbloom; print(everbloom.Reader('seen.bloom').contains_batch(['apple', 42, 7]))";
    assert_eq!(
        project.shell(&format!("venv/bin/python -c {ask:?}")),
        "[True, True, False]\n"
    );
}

/// A copy at a new path is compiled again, which takes a minute if it is optimised. cargo finds this
/// configuration for any copy under `tmp`, where pip makes its own too.
fn without_optimising(project: Project) -> Project {
    let packages = "[profile.release.package]
                    everbloom.opt-level = 0
                    everbloom-python.opt-level = 0";
    project.append("tmp/.cargo/config.toml", packages);
    let temporary = project.path("tmp");
    project.set("TMPDIR", temporary)
}

#[test]
fn from_the_folder() {
    with_cargo(|project| {
        let clone = project.path("tmp/clone");
        let project = without_optimising(project);
        project.shell("git clone -q $EVERBLOOM tmp/clone");
        let project = project.set("EVERBLOOM", clone);
        expect_both_installed(&project, "# from a clone");
        assert_eq!(project.shell("git -C $EVERBLOOM status --porcelain"), "");
    });
}

#[test]
fn from_a_git_url() {
    with_cargo(|project| {
        expect_both_installed(&without_optimising(project), "# from a git repository")
    });
}

/// The wheel is built from the source archive, which is how pip installs an archive too.
#[test]
fn from_a_wheel_of_the_source_archive() {
    with_cargo(|project| {
        let project = without_optimising(project);
        let build = MANUAL
            .lines()
            .find(|line| line.contains("-m build"))
            .unwrap();
        project.shell(build);
        project.shell("ls dist/everbloom-*.tar.gz dist/everbloom-*-cp311-abi3-*.whl");
        expect_both_installed(&project, "# needs no Rust");
    });
}
