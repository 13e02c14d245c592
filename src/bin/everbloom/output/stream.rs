//! Standard output as a stream of bytes for the library to write to.

use std::io::{self, IsTerminal, Write};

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
    pub fn to_standard_output() -> Result<Self> {
        let file = standard::open().with_context(|| format!("cannot use {}", standard::NAME))?;
        ensure!(
            !file.is_terminal(),
            "standard output is a terminal; redirect it, or name a file"
        );
        Ok(Self {
            pump: Pump::start(file)?,
            buffer: Vec::new(),
            failure: None,
        })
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
