//! A new project in a temporary directory, which can follow the instructions in the manual.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::toolchain::run;

pub const MANUAL: &str = include_str!("../../docs/embedding.md");

fn from_script(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("{variable} is not set: run scripts/test-install"))
        .into()
}

/// A git repository with the contents of the working tree, in which `make` has run.
pub fn clone() -> PathBuf {
    from_script("EVERBLOOM")
}

/// Where that is installed.
pub fn prefix() -> PathBuf {
    from_script("PREFIX")
}

/// Where every cargo command of a project builds.
pub fn target_dir() -> PathBuf {
    from_script("ROUTES_TARGET_DIR")
}

/// The language and the text of each code block under a heading of the manual.
fn snippets(heading: &str) -> Vec<(&'static str, &'static str)> {
    let (_, rest) = MANUAL.split_once(&format!("# {heading}\n")).unwrap();
    let section = rest.split("\n##").next().unwrap();
    let blocks = section.split("```").skip(1).step_by(2);
    blocks.map(|text| text.split_once('\n').unwrap()).collect()
}

pub struct Project {
    directory: TempDir,
    environment: Vec<(&'static str, PathBuf)>,
}

impl Project {
    /// A project that is not told where everbloom is installed.
    pub fn new() -> Self {
        Self {
            directory: tempfile::tempdir().unwrap(),
            environment: vec![("CARGO_TARGET_DIR", target_dir())],
        }
    }

    pub fn with_pkg_config() -> Self {
        Self::new()
            .set("PKG_CONFIG_PATH", prefix().join("lib/pkgconfig"))
            .set("LD_LIBRARY_PATH", prefix().join("lib"))
    }

    /// Lets Python import the package that `scripts/test-python` has installed.
    pub fn with_python_package(self) -> Self {
        self.set("PYTHONPATH", target_dir().join("python-package"))
    }

    pub fn set(mut self, variable: &'static str, value: impl Into<PathBuf>) -> Self {
        self.environment.push((variable, value.into()));
        self
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        command
            .args(["-euo", "pipefail", "-c", script])
            .current_dir(&self.directory)
            // Cargo points this at its own build of the library.
            .env_remove("LD_LIBRARY_PATH")
            .envs(self.environment.iter().cloned());
        command
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        run(&mut self.command(script))
    }

    pub fn append(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, fs::read_to_string(&path).unwrap_or_default() + text).unwrap();
    }

    /// Saves the source code under these headings, and returns their commands.
    pub fn copy_from_manual(&self, headings: &[&str]) -> String {
        let mut commands = String::new();
        for (language, text) in headings.iter().flat_map(|heading| snippets(heading)) {
            match language {
                "sh" => commands += text,
                "cmake" => self.append("CMakeLists.txt", text),
                "rust" => self.append("src/main.rs", text),
                suffix => self.append(&format!("main.{suffix}"), text),
            }
        }
        commands
    }

    #[track_caller]
    pub fn follow_manual(&self, headings: &[&str]) {
        self.shell(&self.copy_from_manual(headings));
    }

    /// Runs one of the manual's programs twice.
    #[track_caller]
    pub fn expect_it_remembers(&self, program: &str) {
        assert_eq!(self.shell(program), "new\n");
        assert_eq!(self.shell(program), "seen before\n");
        self.shell("rm -r seen.bloom");
    }

    /// The shared libraries that a program asks for.
    pub fn needs(&self, program: &str) -> Vec<String> {
        self.shell(&format!("objdump -p {program}"))
            .lines()
            .filter_map(|line| Some(line.trim().strip_prefix("NEEDED")?.trim().to_owned()))
            .collect()
    }

    pub fn needs_everbloom(&self, program: &str) -> bool {
        self.needs(program).contains(&"libeverbloom.so.0".into())
    }
}
