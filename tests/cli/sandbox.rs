//! A scratch directory in which to run the command.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

const DEADLINE: Duration = Duration::from_secs(120);

/// Distinct lines, one for each number.
pub fn lines(numbers: Range<u64>) -> String {
    numbers.map(|number| format!("key-{number}\n")).collect()
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        fs::create_dir(sandbox.path("tmp")).unwrap();
        sandbox
    }

    /// With a store `s` that has the keys of the file `keys`, which are `lines(0..count)`.
    pub fn with_store(count: u64) -> Self {
        let sandbox = Self::new();
        sandbox.write("keys", lines(0..count));
        sandbox.ok("everbloom add s keys --error-rate 1e-9 --capacity 1000 --seed 1");
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The names in the sandbox and in its `TMPDIR`.
    pub fn listing(&self) -> String {
        self.ok("ls -A . tmp")
    }

    /// Zeroes a part of the last page of the first sub-filter of `s`.
    pub fn damage(&self) {
        let path = self.path("s/0000.filter");
        let file = File::options().write(true).open(path).unwrap();
        let end = file.metadata().unwrap().len();
        file.write_all_at(&[0; 2048], end - 2048).unwrap();
    }

    pub fn shell(&self, script: &str) -> Command {
        let directory = Path::new(env!("CARGO_BIN_EXE_everbloom")).parent().unwrap();
        let path = format!("{}:{}", directory.display(), env::var("PATH").unwrap());
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(self.0.path());
        command.env("PATH", path).env("TMPDIR", self.path("tmp"));
        for colour in ["NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"] {
            command.env_remove(colour);
        }
        command
    }

    pub fn run(&self, script: &str) -> Output {
        self.shell(script).output().unwrap()
    }

    /// The output of a script that must exit with `code` and say nothing on standard error.
    #[track_caller]
    pub fn exits(&self, code: i32, script: &str) -> String {
        let output = self.run(script);
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{script}");
        assert_eq!(output.status.code(), Some(code), "{script}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        self.exits(0, script)
    }

    /// The output of a script that must exit with 2 and a message that has all of `words`.
    #[track_caller]
    pub fn fails(&self, script: &str, words: &[&str]) -> String {
        let output = self.run(script);
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{script}: {message}");
        for word in words {
            assert!(message.contains(word), "{script}: no {word:?} in {message}");
        }
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn info(&self, store: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("everbloom info {store} --json"))).unwrap()
    }

    /// How many keys the store `s` has.
    #[track_caller]
    pub fn keys(&self) -> u64 {
        self.info("s")["keys"].as_u64().unwrap()
    }

    #[track_caller]
    pub fn wait_for_keys(&self, count: u64) {
        wait_until("the keys are in", || self.info("s")["keys"] == count);
    }

    /// Starts one command, with pipes to and from it.
    pub fn start(&self, command: &str) -> Running {
        // The tests themselves may have been started under nohup, or in the background.
        let defaults = match cfg!(target_os = "linux") {
            true => "env --default-signal",
            false => "",
        };
        let mut shell = self.shell(&format!("exec {defaults} {command}"));
        shell.stdin(Stdio::piped()).stdout(Stdio::piped());
        Running {
            child: shell.spawn().unwrap(),
            printed: None,
        }
    }
}

/// A command whose standard input stays open. It is killed when dropped.
pub struct Running {
    child: Child,
    printed: Option<Receiver<String>>,
}

impl Running {
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        let stdin = self.child.stdin.as_mut().unwrap();
        stdin.write_all(bytes.as_ref()).unwrap();
    }

    /// The next line of output. Until the first call, nothing reads the pipe.
    pub fn line(&mut self) -> Option<String> {
        let printed = self.printed.get_or_insert_with(|| {
            let (sender, printed) = mpsc::channel();
            let mut lines = BufReader::new(self.child.stdout.take().unwrap()).lines();
            thread::spawn(move || lines.try_for_each(|line| sender.send(line.unwrap())));
            printed
        });
        match printed.recv_timeout(DEADLINE) {
            Err(mpsc::RecvTimeoutError::Timeout) => panic!("no line came"),
            line => line.ok(),
        }
    }

    /// Waits for the output to begin, and then leaves it unread.
    pub fn first_byte(&mut self) {
        let stdout = self.child.stdout.as_mut().unwrap();
        stdout.read_exact(&mut [0]).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends `signal`, and expects the command to die of it.
    pub fn stop(&mut self, signal: Signal) {
        self.signal(signal);
        assert_eq!(self.wait().signal(), Some(signal.as_raw()));
    }

    pub fn end_input(&mut self) {
        self.child.stdin = None;
    }

    /// Ends the input, and waits for the exit.
    pub fn finish(&mut self) -> ExitStatus {
        self.end_input();
        self.wait()
    }

    pub fn is_alive(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the command exits", || !self.is_alive());
        self.child.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
