//! Writes on a thread of its own, so that a signal can end the wait for a stalled consumer.

use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;
use std::{mem, thread};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender, bounded, select_biased};

use super::standard;
use crate::signals;

/// How long a write may go on after a signal. Lines that get through in time are not repeated.
const GRACE: Duration = Duration::from_millis(500);

/// The thread that writes to a pipe, a socket or a terminal.
pub struct Pump {
    requests: Sender<Vec<u8>>,
    replies: Receiver<io::Result<Vec<u8>>>,
    name: String,
}

impl Pump {
    pub fn start(mut file: File, name: String) -> Result<Self> {
        let (requests, inbox) = bounded::<Vec<u8>>(1);
        let (outbox, replies) = bounded(1);
        let serve = move || {
            let write = |bytes: Vec<u8>| outbox.send(file.write_all(&bytes).map(|()| bytes));
            inbox.iter().try_for_each(write)
        };
        thread::Builder::new()
            .spawn(serve)
            .context("cannot start a thread to write the output")?;
        Ok(Self {
            requests,
            replies,
            name,
        })
    }

    /// Returns once all of `bytes` are written. The buffer is lent to the thread meanwhile.
    pub fn write(&self, bytes: &mut Vec<u8>) -> Result<()> {
        self.requests.send(mem::take(bytes))?;
        let reply = select_biased! {
            recv(self.replies) -> reply => reply.ok(),
            recv(signals::alarm()) -> _ => self.replies.recv_timeout(GRACE).ok(),
        };
        let Some(written) = reply else {
            signals::check()?;
            unreachable!("the thread answers every request");
        };
        *bytes = written.map_err(|error| standard::explain(error, &self.name))?;
        Ok(())
    }
}
