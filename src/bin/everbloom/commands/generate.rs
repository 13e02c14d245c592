//! `everbloom generate`, for packagers.

use std::fs;
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Command};
use clap_complete::Shell;

/// Write the man pages to DIR/man1, and the shell completions to DIR/completions
#[derive(Args)]
#[command(hide = true, after_help = "Example:\n  everbloom generate share")]
pub struct Generate {
    /// Where to write them
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

impl Generate {
    pub fn run(self, all: Command) -> Result<()> {
        let written = self.write(all);
        written.with_context(|| format!("cannot write to {:?}", self.directory))
    }

    fn write(&self, all: Command) -> io::Result<()> {
        let pages = self.directory.join("man1");
        fs::create_dir_all(&pages)?;
        clap_mangen::generate_to(all.clone(), pages)?;
        let completions = self.directory.join("completions");
        fs::create_dir_all(&completions)?;
        // The generators would offer hidden subcommands too.
        let shown = all.get_subcommands().filter(|sub| !sub.is_hide_set());
        let mut command = Command::new("everbloom")
            .version(env!("CARGO_PKG_VERSION"))
            .subcommands(shown);
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut command, "everbloom", &completions)?;
        }
        Ok(())
    }
}
