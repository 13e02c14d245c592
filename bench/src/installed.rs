//! everbloom as its users get it, from `make install`.

use std::path::PathBuf;
use std::process::Command;

pub struct Installed {
    pub prefix: PathBuf,
}

impl Installed {
    pub fn new() -> Self {
        let installed = Self {
            prefix: std::env::current_exe().unwrap().with_file_name("prefix"),
        };
        installed.build("make -s -C .. install LDCONFIG=true");
        installed
    }

    /// A command that finds the installed library.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env("PREFIX", &self.prefix)
            .env("PKG_CONFIG_PATH", self.prefix.join("lib/pkgconfig"))
            .env("LD_LIBRARY_PATH", self.prefix.join("lib"));
        command
    }

    /// Runs a shell command in the benchmark's source directory.
    pub fn build(&self, script: &str) {
        let mut shell = self.command("sh");
        shell
            .args(["-ec", script])
            .current_dir(env!("CARGO_MANIFEST_DIR"));
        assert!(shell.status().unwrap().success(), "{script}");
    }
}
