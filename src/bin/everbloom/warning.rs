//! Warnings, which go to standard error whether or not it is a terminal.

use std::io::Write;

use anstyle::AnsiColor;

pub fn print(message: &str) {
    let yellow = AnsiColor::Yellow.on_default().bold();
    let line = format!("{yellow}warning:{yellow:#} {message}\n");
    // A lost warning is no reason to stop the run.
    let _ = anstream::stderr().write_all(line.as_bytes());
}
