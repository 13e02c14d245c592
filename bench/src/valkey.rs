//! A Valkey server of the benchmark's own, on a Unix socket and with nothing on disk.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::system;

pub struct Server {
    process: Child,
    directory: TempDir,
}

impl Server {
    pub fn start() -> Self {
        // A socket's path must be short.
        let directory = tempfile::tempdir().unwrap();
        let process = Command::new("valkey-server")
            .args(["--port", "0", "--unixsocket", "socket", "--save", ""])
            .current_dir(&directory)
            .stdout(Stdio::null())
            .spawn();
        let mut server = Self {
            process: process.expect("valkey-server is not on the PATH"),
            directory,
        };
        while server.connect().is_err() {
            assert_eq!(server.process.try_wait().unwrap(), None);
            std::thread::sleep(Duration::from_millis(10));
        }
        server
    }

    pub fn connect(&self) -> std::io::Result<Client> {
        let socket = UnixStream::connect(self.directory.path().join("socket"))?;
        Ok(Client {
            socket: BufReader::new(socket),
            buffer: Vec::new(),
        })
    }

    /// The bytes that the server has in memory.
    pub fn memory(&self) -> f64 {
        system::memory(&self.process.id().to_string(), "smaps_rollup", "Pss:")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub struct Client {
    socket: BufReader<UnixStream>,
    buffer: Vec<u8>,
}

impl Client {
    /// Sends the commands that `write` puts in the buffer, all at once.
    pub fn send(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.buffer.clear();
        write(&mut self.buffer);
        self.socket.get_mut().write_all(&self.buffer).unwrap();
    }

    /// The next reply, which must be of one line.
    pub fn reply(&mut self) -> &str {
        self.buffer.clear();
        self.socket.read_until(b'\n', &mut self.buffer).unwrap();
        std::str::from_utf8(&self.buffer).unwrap().trim_end()
    }
}
