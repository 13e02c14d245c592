//! Standard output, a pipe or a device as a stream of bytes for the library to write to.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::pump::Pump;
use super::standard;

pub struct Stream {
    pump: Pump,
    buffer: Vec<u8>,
    /// Why a write failed. It says more than the library's error, such as that a pipe was closed.
    pub failure: Option<anyhow::Error>,
}

impl Stream {
    /// `None` if `path` is that of an ordinary file, or of none yet.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let (file, name) = match path.as_os_str() == "-" {
            true => (
                standard::open().context("cannot use standard output")?,
                standard::NAME.into(),
            ),
            false => match everbloom::open_if_stream(path)? {
                Some(file) => (file, format!("{path:?}")),
                None => return Ok(None),
            },
        };
        ensure!(
            !file.is_terminal(),
            "{name} is a terminal; redirect it, or name a file"
        );
        Ok(Some(Self {
            pump: Pump::start(file, name)?,
            buffer: Vec::new(),
            failure: None,
        }))
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        bytes.clone_into(&mut self.buffer);
        self.failure = self.pump.write(&mut self.buffer).err();
        match self.failure {
            Some(_) => Err(io::ErrorKind::Other.into()),
            None => Ok(bytes.len()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
