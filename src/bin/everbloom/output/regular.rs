//! Output to a regular file, which may have lines already and may have other writers.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::mem;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rustix::fs::{OFlags, fcntl_getfl};

const WRITE_BEHIND_BYTES: u64 = 4 << 20;

/// A regular file that is open for writing.
pub struct RegularFile {
    file: File,
    /// How many bytes this run has added, less those that it took back.
    written: u64,
    /// How many of them the disk has not been asked to write yet.
    unstarted: u64,
    /// Whether the next sync must also make the file's name durable.
    owes_name_sync: bool,
}

/// A moment to which the file can be cut back.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    length: u64,
    written: u64,
}

impl RegularFile {
    /// A file that was opened for the command, and perhaps made just now.
    pub fn inherited(file: File) -> Self {
        Self {
            owes_name_sync: true,
            ..Self::temporary(file)
        }
    }

    /// A file whose present name need not last.
    pub fn temporary(file: File) -> Self {
        Self {
            file,
            written: 0,
            unstarted: 0,
            owes_name_sync: false,
        }
    }

    /// Where the next write will land.
    pub fn offset(&self) -> io::Result<u64> {
        match fcntl_getfl(&self.file)?.contains(OFlags::APPEND) {
            true => Ok(self.file.metadata()?.len()),
            false => (&self.file).stream_position(),
        }
    }

    /// Writes whole lines. If that fails, no half line is left for the next run to append to.
    pub fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        let before = self.mark()?;
        let outcome = self.write_on_a_new_line(lines);
        if outcome.is_err() {
            // The failed write is what has to be reported.
            let _ = self.cut_back(before);
        }
        self.unstarted += lines.len() as u64;
        if self.unstarted >= WRITE_BEHIND_BYTES {
            self.start_writeback();
        }
        outcome
    }

    /// Has the disk write the latest lines while the run goes on, so that the sync at its end has
    /// little to wait for. That sync reports any error.
    fn start_writeback(&mut self) {
        let length = mem::take(&mut self.unstarted);
        #[cfg(target_os = "linux")]
        if let Ok(end) = self.file.stream_position() {
            // For dirty pages, this advice starts the writing and leaves them in the cache.
            let (start, advice) = (end.saturating_sub(length), rustix::fs::Advice::DontNeed);
            let _ = rustix::fs::fadvise(&self.file, start, length.try_into().ok(), advice);
        }
    }

    fn write_on_a_new_line(&mut self, lines: &[u8]) -> io::Result<()> {
        if self.written == 0 {
            self.write_counted(self.missing_line_end(lines)?)?;
        }
        self.write_counted(lines)
    }

    /// What the file's last line needs to end in the way that `lines` do.
    fn missing_line_end<'a>(&self, lines: &'a [u8]) -> io::Result<&'a [u8]> {
        let Some(last) = self.offset()?.checked_sub(1) else {
            return Ok(b"");
        };
        let terminator = &lines[lines.len() - 1..];
        // The shell opens the file for writing only, so reading it takes another descriptor.
        let mut byte = [0];
        let read = path_of(&self.file)
            .and_then(File::open)
            .and_then(|file| file.read_exact_at(&mut byte, last));
        // If the file cannot be read, an empty line does less harm than two lines joined.
        Ok(match read.map(|()| byte) {
            Ok(byte) if byte == terminator => b"",
            Ok([b'\r']) => terminator,
            _ if lines.ends_with(b"\r\n") => b"\r\n",
            _ => terminator,
        })
    }

    /// Like `write_all`, but it also counts the bytes that were written before a failure.
    fn write_counted(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.file.write(bytes) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => {
                    self.written += count as u64;
                    bytes = &bytes[count..];
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.file.sync_data()?;
        // The file may have no name, or be in a directory that this user cannot open.
        if mem::take(&mut self.owes_name_sync)
            && let Ok(path) = path_of(&self.file).and_then(fs::canonicalize)
            && let Some(Ok(directory)) = path.parent().map(File::open)
        {
            sync_directory(&directory)?;
        }
        Ok(())
    }

    pub fn mark(&self) -> io::Result<Mark> {
        Ok(Mark {
            length: self.file.metadata()?.len(),
            written: self.written,
        })
    }

    /// Takes back what was written since `mark`, and says whether there was any. It fails, and
    /// leaves the file alone, unless the file has grown by exactly those bytes: any others are
    /// another program's.
    pub fn cut_back(&mut self, mark: Mark) -> io::Result<bool> {
        if self.written == mark.written {
            return Ok(false);
        }
        let end = mark.length + (self.written - mark.written);
        if self.file.metadata()?.len() != end || self.file.stream_position()? != end {
            return Err(io::Error::other(
                "it did not grow by exactly this run's bytes",
            ));
        }
        self.file.set_len(mark.length)?;
        self.written = mark.written;
        // The shell, or standard error, may share this offset and write next.
        self.file.seek(SeekFrom::Start(mark.length))?;
        Ok(true)
    }
}

/// A file system that has no way to sync a directory answers `EINVAL`, which is no failure.
pub fn sync_directory(directory: &File) -> io::Result<()> {
    match directory.sync_all() {
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        outcome => outcome,
    }
}

/// A path that opens the same file anew.
#[cfg(target_os = "linux")]
fn path_of(file: &File) -> io::Result<PathBuf> {
    use std::os::fd::AsRawFd;
    Ok(format!("/proc/self/fd/{}", file.as_raw_fd()).into())
}

#[cfg(target_os = "macos")]
fn path_of(file: &File) -> io::Result<PathBuf> {
    use std::os::unix::ffi::OsStringExt;
    let path = rustix::fs::getpath(file)?;
    Ok(std::ffi::OsString::from_vec(path.into_bytes()).into())
}
