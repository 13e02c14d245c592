//! Compiles C and C++ programs against the libraries of this build.

#![allow(dead_code, reason = "each test binary uses its own part")]

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A path within the repository.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Cargo makes both libraries in the same step as the one that the tests link, and leaves them
/// beside the test binaries. So they are never stale, unlike the copies one directory up.
fn library(name: &str) -> PathBuf {
    let path = std::env::current_exe().unwrap().with_file_name(name);
    assert!(path.is_file(), "cargo did not build {path:?}");
    path
}

pub fn static_library() -> PathBuf {
    library("libeverbloom.a")
}

pub fn shared_library() -> PathBuf {
    library(&format!("libeverbloom{}", std::env::consts::DLL_SUFFIX))
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!("cannot run {command:?}: {error}"),
    };
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    let status = output.status;
    assert!(status.success(), "{command:?}: {status}\n{stdout}{stderr}");
    stdout
}

/// A compiler and a language standard.
#[derive(Clone, Copy)]
pub struct Compiler {
    pub program: &'static str,
    pub standard: &'static str,
}

pub const GCC: Compiler = Compiler {
    program: "gcc",
    standard: "c99",
};
pub const GXX: Compiler = Compiler {
    program: "g++",
    standard: "c++17",
};
pub const CLANG: Compiler = Compiler {
    program: "clang",
    standard: "c99",
};
pub const CLANGXX: Compiler = Compiler {
    program: "clang++",
    standard: "c++17",
};

/// One program to build, with warnings as errors.
pub struct Build {
    command: Command,
    source: PathBuf,
    libraries: Vec<PathBuf>,
}

impl Build {
    /// The compiler, not the file's name, decides the language. The shared library is the default,
    /// since it links faster.
    pub fn new(compiler: Compiler, source_file: impl Into<PathBuf>) -> Self {
        let language = if compiler.standard.starts_with("c++") {
            "c++"
        } else {
            "c"
        };
        let mut command = Command::new(compiler.program);
        command
            .args(["-x", language, &format!("-std={}", compiler.standard)])
            .args([
                "-Wall",
                "-Wextra",
                "-Wpedantic",
                "-Wshadow",
                "-Wconversion",
                "-Werror",
            ]);
        Self {
            command,
            source: source_file.into(),
            libraries: vec![shared_library()],
        }
    }

    /// Links this file. The program finds a shared one by the same path, whatever
    /// `LD_LIBRARY_PATH` says.
    pub fn library(mut self, path: impl Into<PathBuf>) -> Self {
        self.libraries = vec![path.into()];
        self
    }

    /// Links this file after the others.
    pub fn also_link(mut self, path: impl Into<PathBuf>) -> Self {
        self.libraries.push(path.into());
        self
    }

    /// Adds flags for the compiler. An `-I` among them comes before the repository's headers.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(flags);
        self
    }

    /// Builds the program in `directory`, named after its source, and returns its path.
    #[track_caller]
    pub fn compile(mut self, directory: &Path) -> PathBuf {
        let program = directory.join(self.source.file_stem().unwrap());
        run(self
            .command
            .arg("-I")
            .args([source("include"), self.source])
            .args(["-x", "none"])
            .args(self.libraries)
            .args(["-pthread", "-ldl", "-lm", "-o"])
            .arg(&program));
        program
    }
}
