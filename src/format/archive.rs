//! The tar archive that a store is shipped in. It is read and written in one pass, as a pipe needs.

use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tar::{EntryType, Header, PaxExtensions};

use crate::{Error, ErrorKind, Result};

pub const BLOCK_BYTES: usize = 512;
/// What ends an archive.
pub const END: [u8; 2 * BLOCK_BYTES] = [0; 2 * BLOCK_BYTES];

/// The most that may lie between two files, or after the last. Other programs' archives have extended
/// headers, directories and zeros there, and without a limit an endless stream would never be refused.
const MAX_FILLER_BYTES: u64 = 2 << 20;

/// The block before a file's bytes. It has no time or owner, so the same store gives the same archive.
pub fn header(path: &str, bytes: u64) -> [u8; BLOCK_BYTES] {
    let mut header = Header::new_gnu();
    header.set_path(path).expect("a store's names are short");
    header.set_entry_type(EntryType::Regular);
    header.set_size(bytes);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header.set_cksum();
    *header.as_bytes()
}

/// The zeros after a file of this length.
pub fn padding(bytes: u64) -> &'static [u8] {
    &END[..bytes.wrapping_neg() as usize % BLOCK_BYTES]
}

pub fn damaged(problem: impl Display) -> Error {
    let message = format!("the archive is damaged: {problem}; fetch or export it again");
    Error::new(ErrorKind::Damaged, message)
}

pub fn foreign(problem: impl Display) -> Error {
    let message = format!("the archive is not an exported store: {problem}");
    Error::new(ErrorKind::NotAStore, message)
}

/// A regular file in an archive.
pub struct Member {
    /// As the archive gives it, so it may lead anywhere.
    pub path: PathBuf,
    pub bytes: u64,
}

/// What another program's archive says ahead of a header that has no room for it.
#[derive(Default)]
struct Extended {
    path: Option<PathBuf>,
    bytes: Option<u64>,
}

impl Extended {
    fn from_pax(records: &[u8]) -> Self {
        let value = |key: &[u8]| {
            let mut records = PaxExtensions::new(records).flatten();
            records.find(|record| record.key_bytes() == key)
        };
        Self {
            path: value(b"path").map(|path| path_of(path.value_bytes())),
            bytes: value(b"size").and_then(|size| size.value().ok()?.parse().ok()),
        }
    }
}

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes.strip_suffix(b"\0").unwrap_or(bytes)).into()
}

pub struct ArchiveReader<'a> {
    input: &'a mut dyn Read,
    position: u64,
}

impl<'a> ArchiveReader<'a> {
    pub fn new(input: &'a mut dyn Read) -> Self {
        Self { input, position: 0 }
    }

    /// Reads until the buffer is full or the input ends, and returns how many bytes that gave.
    fn read_up_to(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.input.read(&mut buffer[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(Error::stream("read the archive", cause)),
            }
        }
        self.position += filled as u64;
        Ok(filled)
    }

    fn cut_short(&self) -> Error {
        damaged(format!("it is cut short after {} bytes", self.position))
    }

    /// Reads the next bytes of the current member.
    pub fn read(&mut self, buffer: &mut [u8]) -> Result<()> {
        match self.read_up_to(buffer)? == buffer.len() {
            true => Ok(()),
            false => Err(self.cut_short()),
        }
    }

    fn skip_padding(&mut self) -> Result<()> {
        let zeros = padding(self.position);
        let padding = &mut [0; BLOCK_BYTES][..zeros.len()];
        self.read(padding)?;
        match padding == zeros {
            true => Ok(()),
            false => Err(self.corrupt("the padding")),
        }
    }

    fn corrupt(&self, part: &str) -> Error {
        let end = self.position;
        damaged(format!("{part} that ends at byte {end} is corrupt"))
    }

    /// The next file, once all of the last one has been read. `None` once the input has ended well.
    pub fn next_member(&mut self) -> Result<Option<Member>> {
        let (limit, mut extended) = (self.position + MAX_FILLER_BYTES, Extended::default());
        loop {
            self.skip_padding()?;
            let Some((header, bytes)) = self.read_header()? else {
                return self.read_end(limit).map(|()| None);
            };
            let path = header.path().map_err(damaged)?.into_owned();
            match header.entry_type() {
                EntryType::Regular => {
                    let (path, bytes) = (
                        extended.path.unwrap_or(path),
                        extended.bytes.unwrap_or(bytes),
                    );
                    return Ok(Some(Member { path, bytes }));
                }
                _ if self.position.saturating_add(bytes) > limit => {
                    return Err(foreign("it has too much besides files"));
                }
                EntryType::Directory => extended = Extended::default(),
                EntryType::GNULongName => extended.path = Some(path_of(&self.read_all(bytes)?)),
                EntryType::XHeader | EntryType::XGlobalHeader => {
                    extended = Extended::from_pax(&self.read_all(bytes)?);
                }
                other => return Err(not_a_file(&path, other)),
            }
        }
    }

    /// The header and the size that it gives. `None` for the block of zeros that starts the end.
    fn read_header(&mut self) -> Result<Option<(Header, u64)>> {
        let (is_first, mut header) = (self.position == 0, Header::new_old());
        let length = self.read_up_to(header.as_mut_bytes())?;
        let block = &header.as_bytes()[..length];
        if block == &END[..BLOCK_BYTES] {
            return Ok(None);
        }
        let mut summed = header.clone();
        summed.set_cksum();
        let is_sound = length == BLOCK_BYTES && header.cksum().ok() == summed.cksum().ok();
        match header.entry_size() {
            Ok(bytes) if is_sound => Ok(Some((header, bytes))),
            _ if is_first && length == 0 => Err(foreign("it is empty")),
            _ if is_first => Err(foreign(format!(
                "it starts with \"{}\", and not with a whole header of a plain tar",
                block[..length.min(24)].escape_ascii()
            ))),
            _ if length < BLOCK_BYTES => Err(self.cut_short()),
            _ => Err(self.corrupt("the header")),
        }
    }

    fn read_all(&mut self, length: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.read(&mut bytes).map(|()| bytes)
    }

    /// Reads to the end of the input, which is also where a decompressor compares its checksum.
    fn read_end(&mut self, limit: u64) -> Result<()> {
        let mut block = [0; BLOCK_BYTES];
        self.read(&mut block)?;
        while block == END[..BLOCK_BYTES] && self.position <= limit {
            if self.read_up_to(&mut block)? == 0 {
                return Ok(());
            }
        }
        Err(damaged("other bytes follow its end"))
    }
}

fn not_a_file(path: &Path, kind: EntryType) -> Error {
    foreign(format!(
        "{path:?} is not a plain file, but of the type {kind:?}"
    ))
}
