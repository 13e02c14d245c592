//! The C ABI and the C++ header, used from real C and C++ programs.

#![cfg(feature = "ffi")]

#[path = "../toolchain/mod.rs"]
mod toolchain;

#[cfg(target_os = "linux")]
mod blocklist;
mod dedupe_events;
mod examples;
mod generated;
mod header;
mod programs;
mod versions;

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use toolchain::{Build, run};

/// Any finding, a leak included, makes the program fail.
const SANITIZERS: [&str; 3] = [
    "-g",
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
];

/// A compiled program, in a directory of its own that it runs in.
struct Program {
    directory: TempDir,
    executable: PathBuf,
}

impl Program {
    #[track_caller]
    fn new(build: Build) -> Self {
        let directory = TempDir::new().unwrap();
        let executable = build.compile(directory.path());
        Self {
            directory,
            executable,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.executable);
        command.current_dir(&self.directory);
        command
    }

    #[track_caller]
    fn run(&self, arguments: &[&str]) -> String {
        run(self.command().args(arguments))
    }
}
