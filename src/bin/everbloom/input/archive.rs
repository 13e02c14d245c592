//! Reads an exported store. A thread fetches and decompresses it, so that a signal can end the wait for
//! a stalled download.

use std::io::{self, Cursor, Read};
use std::path::Path;
use std::thread;

use anyhow::{Context, Result, ensure};
use crossbeam_channel::{Receiver, Sender, bounded, select_biased};

use super::source::{Echo, Source};
use super::split::read_some;
use super::unpack::decompress;
use crate::signals;

const CHUNK_BYTES: usize = 512 << 10;

pub struct Archive {
    pub name: String,
    /// An empty chunk ends the input.
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Archive {
    /// `path` may be `-`.
    pub fn open(path: &Path) -> Result<Self> {
        ensure!(
            !path.is_dir(),
            "{path:?} is a directory, and not an exported file; `everbloom snapshot` copies a store"
        );
        let source = Source::find(path, Echo::Nothing)?;
        ensure!(
            !source.is_terminal(),
            "standard input is a terminal; pipe the archive in, or name its file"
        );
        let (name, (sender, chunks)) = (source.to_string(), bounded(2));
        let fetch = move || fetch(&source, &sender).map_err(|error| drop(sender.send(Err(error))));
        thread::Builder::new()
            .spawn(fetch)
            .context("cannot start a thread to read the archive")?;
        Ok(Self {
            name,
            chunks,
            current: Cursor::default(),
            has_ended: false,
        })
    }
}

fn fetch(source: &Source, sender: &Sender<io::Result<Vec<u8>>>) -> io::Result<()> {
    let mut contents = decompress(Box::new(source.file()?))?;
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let length = read_some(&mut contents, &mut buffer)?;
        if sender.send(Ok(buffer[..length].to_vec())).is_err() || length == 0 {
            return Ok(());
        }
    }
}

impl Read for Archive {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 && !self.has_ended {
            let chunk = select_biased! {
                recv(signals::alarm()) -> _ => None,
                recv(self.chunks) -> chunk => chunk.ok(),
            };
            let chunk = chunk.ok_or_else(|| io::Error::other("the reading has stopped"))??;
            self.has_ended = chunk.is_empty();
            self.current = Cursor::new(chunk);
        }
        self.current.read(buffer)
    }
}
