//! Standard output.

use std::fs::File;
use std::io::{self, IsTerminal, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::time::Duration;
use std::{mem, thread};

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender, bounded, select_biased};
use signal_hook::consts::SIGPIPE;

use crate::input::Selection;
use crate::signals::{self, Stopped};

/// How long a write may go on after a signal. Lines that get through in time are not repeated.
const GRACE: Duration = Duration::from_millis(500);

/// Prints a report, without its colours unless they are wanted.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = anstream::stdout().lock();
    let written = stdout.write_all(text.as_bytes());
    written.and_then(|()| stdout.flush()).map_err(explain)
}

fn explain(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Stopped(SIGPIPE).into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    }
}

/// Prints lines of the input. Nothing stays buffered between calls.
pub struct Lines {
    file: File,
    is_regular: bool,
    pump: Option<Pump>,
    buffer: Vec<u8>,
}

impl Lines {
    pub fn new() -> Result<Self> {
        Self::open().map_err(explain)
    }

    fn open() -> io::Result<Self> {
        // `Stdout` would search every write for newlines, and takes a bad descriptor for success.
        let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let kind = file.metadata()?.file_type();
        let can_stall = kind.is_fifo() || kind.is_socket() || file.is_terminal();
        let pump = can_stall.then(|| file.try_clone().map(Pump::start));
        Ok(Self {
            is_regular: kind.is_file(),
            pump: pump.transpose()?,
            buffer: Vec::new(),
            file,
        })
    }

    /// Whether [`sync`](Self::sync) has anything to do.
    pub fn is_regular_file(&self) -> bool {
        self.is_regular
    }

    pub fn write(&mut self, lines: &Selection) -> Result<()> {
        self.buffer.clear();
        for run in lines.runs() {
            self.buffer.extend_from_slice(run);
        }
        match &self.pump {
            _ if self.buffer.is_empty() => Ok(()),
            Some(pump) => pump.write(&mut self.buffer),
            None if self.is_regular => write_or_retract(&self.file, &self.buffer).map_err(explain),
            None => self.file.write_all(&self.buffer).map_err(explain),
        }
    }

    /// Makes what was written durable, if the output is a file.
    pub fn sync(&self) -> Result<()> {
        if self.is_regular {
            self.file.sync_data().map_err(explain)?;
        }
        Ok(())
    }
}

/// If the disk fills up, takes back what was written: the next run would append to half a line.
fn write_or_retract(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    let old_length = file.metadata()?.len();
    let written = file.write(bytes)?;
    let outcome = file.write_all(&bytes[written..]);
    // Only if the file gained exactly these bytes, and so nothing of another program's.
    let only_ours = Some(old_length + written as u64);
    if outcome.is_err()
        && file.stream_position().ok() == only_ours
        && file.metadata().ok().map(|now| now.len()) == only_ours
    {
        // The failed write is what has to be reported.
        let _ = file
            .set_len(old_length)
            .and_then(|()| file.seek(SeekFrom::End(0)));
    }
    outcome
}

/// Writes on a thread of its own, so that a signal can end the wait for a stalled consumer.
struct Pump {
    requests: Sender<Vec<u8>>,
    replies: Receiver<io::Result<Vec<u8>>>,
}

impl Pump {
    fn start(mut file: File) -> Self {
        let (requests, inbox) = bounded::<Vec<u8>>(1);
        let (outbox, replies) = bounded(1);
        thread::spawn(move || {
            let write = |bytes: Vec<u8>| outbox.send(file.write_all(&bytes).map(|()| bytes));
            inbox.iter().try_for_each(write)
        });
        Self { requests, replies }
    }

    fn write(&self, bytes: &mut Vec<u8>) -> Result<()> {
        self.requests.send(mem::take(bytes))?;
        let reply = select_biased! {
            recv(self.replies) -> reply => reply.ok(),
            recv(signals::alarm()) -> _ => self.replies.recv_timeout(GRACE).ok(),
        };
        let Some(written) = reply else {
            signals::check()?;
            unreachable!("the thread answers every request");
        };
        *bytes = written.map_err(explain)?;
        Ok(())
    }
}
