//! A store that one language writes, every language reads: while it grows, and once it is closed.
//!
//! Each peer takes the command line's arguments. `add STORE` inserts the lines of its input, and
//! `check STORE` prints those that are present. Given `--max-log-size` last, a peer syncs after each
//! key, which starts its log.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use everbloom::{Options, Reader, Stats, Writer};

use crate::project::Project;

const PATIENCE: Duration = Duration::from_secs(120);

/// The shell command of each peer. Rust's runs in a thread here.
const LANGUAGES: [&str; 6] = [
    "rust",
    "./c",
    "./cpp",
    "./go",
    "python3 $EVERBLOOM/tests/install/peers/peer.py",
    "$PREFIX/bin/everbloom",
];

/// The least that is allowed, so that the test's keys go through several checkpoints.
const LOG_BYTES: u64 = 32 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Add,
    AddWithLog,
    Check,
}

fn rust_peer(role: Role, store: &Path, input: PipeReader, mut output: PipeWriter) {
    let keys = BufReader::new(input).split(b'\n').map(Result::unwrap);
    if role != Role::Check {
        let options = Options::new().error_rate(1e-12).capacity(100);
        let writer = Writer::create(store, &options.max_log_size(LOG_BYTES)).unwrap();
        for key in keys {
            assert!(writer.insert(key).unwrap());
            if role == Role::AddWithLog {
                writer.sync().unwrap();
            }
        }
        writer.close().unwrap();
    } else {
        let reader = Reader::open(store).unwrap();
        for key in keys.filter(|key| reader.contains(key).unwrap()) {
            output.write_all(&[&key[..], b"\n"].concat()).unwrap();
        }
    }
}

struct Peer {
    name: String,
    input: PipeWriter,
    output: Receiver<Vec<u8>>,
    running: JoinHandle<()>,
}

impl Peer {
    fn start(project: &Project, language: &str, role: Role, store: PathBuf) -> Self {
        let (its_input, input) = io::pipe().unwrap();
        let (lines, its_output) = io::pipe().unwrap();
        let add = format!("add {} --error-rate 1e-12 --capacity 100", store.display());
        let name = match role {
            Role::Add => format!("{language} {add}"),
            Role::AddWithLog => format!("{language} {add} --max-log-size {LOG_BYTES}"),
            Role::Check => format!("{language} check {}", store.display()),
        };
        let running = if language == "rust" {
            thread::spawn(move || rust_peer(role, &store, its_input, its_output))
        } else {
            let mut command = project.command(&format!("exec {name}"));
            let mut child = command.stdin(its_input).stdout(its_output).spawn().unwrap();
            thread::spawn(move || assert!(child.wait().unwrap().success()))
        };
        let (sender, output) = channel();
        thread::spawn(move || {
            (BufReader::new(lines).split(b'\n')).try_for_each(|line| sender.send(line.unwrap()))
        });
        Self {
            name,
            input,
            output,
            running,
        }
    }

    fn send(&mut self, key: &[u8]) {
        self.input.write_all(&[key, b"\n"].concat()).unwrap();
    }

    /// Each key follows one that is absent, so a peer that always says yes fails too.
    fn expect_present(&mut self, numbers: Range<u64>) {
        for number in numbers.clone() {
            self.send(&key(number + 1_000_000));
            self.send(&key(number));
        }
        for number in numbers {
            let line = self.output.recv_timeout(PATIENCE);
            assert_eq!(line, Ok(key(number)), "{}", self.name);
        }
    }

    fn finish(self) {
        drop(self.input);
        assert!(self.running.join().is_ok(), "{} failed", self.name);
        assert_eq!(self.output.recv().ok(), None, "{}", self.name);
    }
}

/// Of many lengths, and with bytes that a C string or a text API would mangle.
fn key(number: u64) -> Vec<u8> {
    let padding = b" \0\xff".repeat(number as usize % 100);
    [number.to_string().as_bytes(), &padding].concat()
}

fn wait_for_keys(store: &Path, count: u64) {
    let start = Instant::now();
    loop {
        let keys = Reader::open(store).and_then(|reader| Ok(reader.stats()?.keys));
        if matches!(keys, Ok(keys) if keys == count) {
            return;
        }
        assert!(start.elapsed() < PATIENCE, "{store:?} has {keys:?}");
        thread::sleep(Duration::from_millis(5));
    }
}

fn stats(store: &Path) -> Stats {
    Reader::open(store).unwrap().stats().unwrap()
}

#[test]
fn every_language_reads_what_every_language_writes() {
    check_each_writer(Role::Add);
}

#[test]
fn every_language_reads_what_every_language_logs() {
    check_each_writer(Role::AddWithLog);
}

fn check_each_writer(role: Role) {
    let project = Project::with_pkg_config().with_python_package();
    project.shell(
        "peers=$EVERBLOOM/tests/install/peers flags=$(pkg-config --cflags --libs everbloom)
         cc -Wall -Wextra -Werror $peers/peer.c -o c $flags
         c++ -std=c++17 -Wall -Wextra -Werror $peers/peer.cpp -o cpp $flags
         env -C $EVERBLOOM/go go build -o $PWD/go $peers/peer.go",
    );
    for (index, language) in LANGUAGES.into_iter().enumerate() {
        let store = project.path(format!("{index}.bloom"));
        let start_readers =
            || LANGUAGES.map(|it| Peer::start(&project, it, Role::Check, store.clone()));
        let mut writer = Peer::start(&project, language, role, store.clone());
        writer.send(&key(0));
        wait_for_keys(&store, 1);

        let mut readers = start_readers();
        let mut written = 1;
        while role == Role::AddWithLog && stats(&store).log_bytes == 0 {
            assert!(written < 100, "{language} has not started a log");
            // The command syncs only when it has been idle for a while.
            if language.ends_with("everbloom") {
                thread::sleep(Duration::from_millis(700));
            }
            writer.send(&key(written));
            written += 1;
            wait_for_keys(&store, written);
        }
        for goal in [150, 400, 1000, 4000] {
            // These lookups race with the inserts, and with the growth that they cause.
            thread::scope(|scope| {
                for reader in &mut readers {
                    scope.spawn(|| reader.expect_present(0..written));
                }
                (written..goal).for_each(|number| writer.send(&key(number)));
            });
            wait_for_keys(&store, goal);
            written = goal;
            // The command may take the last burst for a bulk load, and stop its log.
            if role == Role::AddWithLog && goal < 4000 {
                assert_eq!(stats(&store).log_bytes, LOG_BYTES, "{language}");
            }
        }
        for mut reader in readers {
            reader.expect_present(0..written);
            reader.finish();
        }

        writer.finish();
        let stats = stats(&store);
        assert_eq!((stats.closed, stats.sub_filters.len()), (true, 6));
        for mut reader in start_readers() {
            reader.expect_present(0..written);
            reader.finish();
        }
    }
}
