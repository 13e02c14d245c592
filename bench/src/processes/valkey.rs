//! A Valkey server of the benchmark's own, on a Unix socket and with nothing on disk.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use super::work::Work;
use crate::measure::nanoseconds_each;
use crate::team::Team;
use crate::workload::Key;

#[derive(Clone, Copy)]
pub enum Request {
    /// A pipeline with a command for each key, which says of each whether it was new.
    EachKey,
    /// One command, which says only how many were.
    AllKeys,
}

impl Request {
    pub fn name(self) -> &'static str {
        match self {
            Self::EachKey => "Valkey, an `SADD` for each key",
            Self::AllKeys => "Valkey, one `SADD` for a batch",
        }
    }
}

pub struct Valkey {
    server: Child,
    directory: TempDir,
    next_key: u64,
}

impl Valkey {
    pub fn filled(keys: u64) -> Self {
        // A socket's path must be short.
        let directory = tempfile::tempdir().unwrap();
        let server = Command::new("valkey-server")
            .args(["--port", "0", "--unixsocket", "socket", "--save", ""])
            .current_dir(&directory)
            .stdout(Stdio::null())
            .spawn();
        let mut valkey = Self {
            server: server.expect("valkey-server is not on the PATH"),
            directory,
            next_key: 0,
        };
        while valkey.connect().is_err() {
            assert_eq!(valkey.server.try_wait().unwrap(), None);
            std::thread::sleep(Duration::from_millis(10));
        }
        let work = Work {
            numbers: 0..0,
            processes: 1,
            call_keys: 1000,
        };
        valkey.add_count(keys, Request::AllKeys, &work);
        valkey
    }

    fn connect(&self) -> std::io::Result<Client> {
        let socket = UnixStream::connect(self.directory.path().join("socket"))?;
        Ok(Client {
            socket: BufReader::new(socket),
            buffer: Vec::new(),
        })
    }

    /// Makes calls like those of `work`, but fewer, since they are slow. Gives the ns a key.
    pub fn add(&mut self, request: Request, work: &Work) -> f64 {
        let share = if work.call_keys == 1 { 64 } else { 16 };
        self.add_count(work.keys() / share, request, work)
    }

    fn add_count(&mut self, keys: u64, request: Request, like: &Work) -> f64 {
        let work = Work {
            numbers: self.next_key..self.next_key + keys,
            ..like.clone()
        };
        self.next_key += keys;
        let mut team = Team::fork(work.processes, |process, steps| {
            let mut client = self.connect().unwrap();
            steps.take(|| 0);
            steps.take(|| work.calls(process, |keys| client.add(request, keys)));
        });
        team.step();
        let time = nanoseconds_each(keys as usize, || assert_eq!(team.step(), keys));
        team.wait();
        time
    }
}

impl Drop for Valkey {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

struct Client {
    socket: BufReader<UnixStream>,
    buffer: Vec<u8>,
}

impl Client {
    /// Gives how many of the keys were new.
    fn add(&mut self, request: Request, keys: &[Key]) -> u64 {
        let commands = keys.chunks(match request {
            Request::EachKey => 1,
            Request::AllKeys => keys.len(),
        });
        self.buffer.clear();
        for keys in commands.clone() {
            write!(
                self.buffer,
                "*{}\r\n$4\r\nSADD\r\n$1\r\ns\r\n",
                2 + keys.len()
            )
            .unwrap();
            for key in keys {
                for part in [&b"$16\r\n"[..], key, b"\r\n"] {
                    self.buffer.extend_from_slice(part);
                }
            }
        }
        self.socket.get_mut().write_all(&self.buffer).unwrap();
        commands.map(|_| self.integer_reply()).sum()
    }

    fn integer_reply(&mut self) -> u64 {
        self.buffer.clear();
        self.socket.read_until(b'\n', &mut self.buffer).unwrap();
        let reply = std::str::from_utf8(&self.buffer).unwrap().trim_end();
        reply.strip_prefix(':').expect(reply).parse().unwrap()
    }
}
