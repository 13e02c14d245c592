//! Standard output, with every failure to write reported.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use anstream::AutoStream;
use anyhow::Result;
use signal_hook::consts::SIGPIPE;

use crate::signals::Stopped;

pub const NAME: &str = "standard output";

/// `Stdout` itself would search every write for newlines, and takes a bad descriptor for success.
pub fn open() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

/// Prints a report, without its colours unless they are wanted.
pub fn print(text: &str) -> Result<()> {
    open()
        .and_then(|file| AutoStream::auto(file).write_all(text.as_bytes()))
        .map_err(|error| explain(error, NAME))
}

/// Describes a failed write to `name`. A closed pipe instead ends the run quietly.
pub fn explain(error: io::Error, name: &str) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Stopped(SIGPIPE).into(),
        _ => anyhow::Error::new(error).context(format!("cannot write to {name}")),
    }
}
