//! One input file, unpacked and decoded.

use std::fmt;
use std::fs::{self, File, Metadata};
use std::io::{self, Cursor, IsTerminal, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::split::READ_BYTES;
use super::unpack::Sniffer;
use crate::closed_streams;

/// Whether the caller prints records of the input as it goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Echo {
    Lines,
    Nothing,
}

/// A file, or standard input.
pub struct Source {
    path: Option<PathBuf>,
    length: Option<u64>,
}

impl Source {
    /// Looks at `path` without opening it, which would block on a FIFO.
    pub fn find(path: &Path, echo: Echo) -> Result<Self> {
        let path = (path != "-").then(|| path.to_owned());
        let mut source = Self { path, length: None };
        let metadata = match &source.path {
            Some(path) => fs::metadata(path),
            None => metadata_of(io::stdin()),
        };
        let metadata = metadata.with_context(|| format!("cannot read {source}"))?;
        ensure!(
            !metadata.is_dir(),
            "cannot read {source}: it is a directory; name the files in it, after the STORE"
        );
        let is_same =
            |other: Metadata| (other.dev(), other.ino()) == (metadata.dev(), metadata.ino());
        // Linux opens a path such as /dev/stdin afresh, which would hide that the stream is closed.
        if closed_streams::stdin_was_closed() && metadata_of(io::stdin()).is_ok_and(is_same) {
            source.path = None;
        }
        if metadata.is_file() {
            let is_output = metadata_of(io::stdout()).is_ok_and(is_same);
            ensure!(
                !(is_output && echo == Echo::Lines),
                "{source} is also the output; send the output to another file"
            );
            source.length = Some(metadata.len());
        }
        Ok(source)
    }

    /// The size of a regular file, before any unpacking.
    pub fn length(&self) -> Option<u64> {
        self.length
    }

    pub fn is_terminal(&self) -> bool {
        self.path.is_none() && io::stdin().is_terminal()
    }

    pub fn file(&self) -> io::Result<File> {
        match &self.path {
            Some(path) => File::open(path),
            None => duplicate(io::stdin()),
        }
    }

    /// The contents. `meter` wraps the file itself, to see the bytes before they are unpacked.
    pub fn open<R: Read + 'static>(
        &self,
        meter: impl Fn(File) -> R,
        terminator: u8,
        delimiter: u8,
    ) -> Result<Box<dyn Read>> {
        let file = meter(self.file()?);
        let sniffer = Sniffer {
            terminator,
            delimiter,
            is_live: self.length.is_none(),
        };
        let contents = sniffer.unpack(Box::new(file), self.path.as_deref())?;
        match terminator {
            b'\n' => Ok(decode(contents)?),
            _ => Ok(contents),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.path {
            Some(path) => write!(formatter, "{path:?}"),
            None => formatter.write_str("standard input"),
        }
    }
}

fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

fn metadata_of(stream: impl AsFd) -> io::Result<Metadata> {
    duplicate(stream)?.metadata()
}

/// Drops a byte order mark, and turns UTF-16 that has one into UTF-8.
fn decode(mut contents: Box<dyn Read>) -> io::Result<Box<dyn Read>> {
    // The decoder's own sniffing waits for three bytes, which a short first line may not have.
    let mut head = Vec::new();
    while matches!(head[..], [] | [0xEF | 0xFE | 0xFF] | [0xEF, 0xBB]) {
        if contents.by_ref().take(1).read_to_end(&mut head)? == 0 {
            return Ok(Box::new(Cursor::new(head)));
        }
    }
    Ok(match Encoding::for_bom(&head) {
        None => Box::new(Cursor::new(head).chain(contents)),
        Some((encoding, _)) if encoding == UTF_8 => contents,
        Some((encoding, _)) => Box::new(
            DecodeReaderBytesBuilder::new()
                .encoding(Some(encoding))
                .bom_sniffing(false)
                .build_with_buffer(contents, vec![0; READ_BYTES])?,
        ),
    })
}
