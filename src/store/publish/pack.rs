//! Writing a store's files as an archive.

use super::members::{folders, member_path};
use crate::Result;
use crate::format::archive::{self, BLOCK_BYTES};
use crate::os::directory::Directory;
use crate::os::file::StoreFile;
use crate::store::progress::{Progress, Report};

/// How many bytes are moved at once. They stay in the processor's cache between the read and the write.
pub const CHUNK_BYTES: usize = 512 << 10;

/// Takes the next bytes of an archive.
pub type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// The open files of a store, which must not change until they are packed.
pub struct Packing {
    files: Vec<(String, StoreFile, u64)>,
}

impl Packing {
    pub fn of(store: &Directory) -> Result<Self> {
        let mut files = Vec::new();
        for folder in folders(store)? {
            for name in &folder.names {
                let file = folder.directory.require(name, false)?;
                let length = file.length()?;
                files.push((member_path(folder.generation, name), file, length));
            }
        }
        Ok(Self { files })
    }

    fn archive_bytes(&self) -> u64 {
        let block = BLOCK_BYTES as u64;
        let each = self.files.iter().map(|file| file.2.next_multiple_of(block));
        each.map(|bytes| block + bytes).sum::<u64>() + archive::END.len() as u64
    }

    pub fn write_to(&self, sink: Sink, report: Report) -> Result<()> {
        let mut progress = Progress::start(report, self.archive_bytes())?;
        for (path, file, length) in &self.files {
            sink(&archive::header(path, *length))?;
            send_file(file, *length, sink, &mut progress)?;
            sink(archive::padding(*length))?;
        }
        sink(&archive::END)
    }

    /// Writes the archive into an empty file. If it `is_kept`, the disk starts on it meanwhile.
    pub fn write_file(&self, file: &StoreFile, is_kept: bool, report: Report) -> Result<()> {
        file.allocate(self.archive_bytes())?;
        let mut offset = 0;
        let mut append = |bytes: &[u8]| {
            match is_kept && bytes.len() == CHUNK_BYTES {
                true => file.write_through(offset, bytes)?,
                false => file.write(offset, bytes)?,
            }
            offset += bytes.len() as u64;
            Ok(())
        };
        self.write_to(&mut append, report)
    }
}

pub fn send_file(file: &StoreFile, length: u64, sink: Sink, progress: &mut Progress) -> Result<()> {
    let mut buffer = vec![0; length.min(CHUNK_BYTES as u64) as usize];
    for offset in (0..length).step_by(CHUNK_BYTES) {
        let chunk = &mut buffer[..(length - offset).min(CHUNK_BYTES as u64) as usize];
        file.read(offset, chunk)?;
        sink(chunk)?;
        progress.advance(chunk.len() as u64)?;
    }
    Ok(())
}
