//! The blocklist example: its workers share one copy of the filter, and switch to a rebuilt one.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use everbloom::{Builder, Options, ShipOptions};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::Program;
use crate::examples::each_build;

const WORKERS: usize = 8;
const NAMES: usize = 100_000;
const PATIENCE: Duration = Duration::from_secs(120);

fn name(number: usize) -> String {
    format!("host-{number}.example")
}

/// Every version blocks the numbered names, and one name of its own. Returns the filter's size.
fn publish(path: &Path, version: &str) -> u64 {
    let options = Options::new().error_rate(1e-12);
    let mut builder = Builder::new(path, &options, &ShipOptions::new().replace(true)).unwrap();
    builder
        .add_batch(&(0..NAMES).map(name).collect::<Vec<_>>())
        .unwrap();
    builder.add(version).unwrap();
    builder.finish(|_, _| {}).unwrap().sub_filters[0].bytes
}

struct Server {
    process: Child,
    workers: Vec<String>,
}

impl Server {
    fn start(program: &Program) -> Self {
        let mut command = program.command();
        command
            .args(["list", "socket"])
            .stdout(Stdio::piped())
            .process_group(0);
        let mut process = command.spawn().unwrap();
        let workers = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .take(WORKERS)
            .map(|line| line.unwrap().replace("worker ", ""))
            .collect();
        Self { process, workers }
    }

    /// A figure of the workers' maps, in bytes, summed over the files whose names end like this.
    fn memory(&self, figure: &str, ending: &str) -> u64 {
        let mut kibibytes = 0;
        for worker in &self.workers {
            let mut wanted = false;
            for line in fs::read_to_string(format!("/proc/{worker}/smaps"))
                .unwrap()
                .lines()
            {
                let words: Vec<_> = line.split_whitespace().collect();
                if !words[0].ends_with(':') {
                    wanted = line.ends_with(ending);
                } else if wanted && words[0] == figure {
                    kibibytes += words[1].parse::<u64>().unwrap();
                }
            }
        }
        kibibytes * 1024
    }

    fn stop(mut self) {
        kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
        assert!(self.process.wait().unwrap().success());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(None) = self.process.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
            let _ = self.process.wait();
        }
    }
}

/// A worker serves one client at a time, so eight clients reach all eight.
struct Client(BufReader<UnixStream>);

impl Client {
    fn connect(socket: &Path) -> Self {
        let stream = UnixStream::connect(socket).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    fn is_blocked(&mut self, name: &str) -> bool {
        self.0
            .get_mut()
            .write_all(format!("{name}\n").as_bytes())
            .unwrap();
        let mut reply = String::new();
        self.0.read_line(&mut reply).unwrap();
        assert!(reply == "blocked\n" || reply == "allowed\n", "{reply:?}");
        reply == "blocked\n"
    }

    /// Keeps asking until the worker serves `version`, and then enough to touch all of its pages.
    fn ask_until_served_by(&mut self, version: &str) {
        let start = Instant::now();
        let mut names = (0..NAMES).cycle().map(name);
        while !self.is_blocked(version) {
            assert!(self.is_blocked(&names.next().unwrap()));
            assert!(start.elapsed() < PATIENCE, "a worker kept the old list");
        }
        assert!(names.take(1000).all(|name| self.is_blocked(&name)));
    }
}

/// Publishes a version while every worker is busy, and waits until each serves it.
fn switch_under_load(clients: &mut [Client], list: &Path, version: &str) -> u64 {
    thread::scope(|scope| {
        for client in clients {
            scope.spawn(|| client.ask_until_served_by(version));
        }
        publish(list, version)
    })
}

#[test]
fn workers_share_one_copy_and_switch_under_load() {
    for program in each_build("blocklist.c") {
        let list = program.path("list");
        publish(&list, "first");
        let server = Server::start(&program);
        let mut clients = [(); WORKERS].map(|()| Client::connect(&program.path("socket")));
        for client in &mut clients {
            assert!(client.is_blocked("first") && !client.is_blocked("second"));
        }

        let filter_bytes = switch_under_load(&mut clients, &list, "second");
        assert!(clients.iter_mut().all(|client| !client.is_blocked("first")));
        assert_eq!(server.memory("Size:", ".filter (deleted)"), 0);

        let resident = server.memory("Rss:", ".filter");
        let proportional = server.memory("Pss:", ".filter");
        println!("filter {filter_bytes}, workers' Rss {resident}, their Pss {proportional}");
        assert!(
            resident > 7 * filter_bytes,
            "each worker has used the whole filter"
        );
        assert!(proportional < filter_bytes * 11 / 10);

        // An idle worker holds the old files until its next request, so the count above can rise.
        publish(&list, "third");
        assert!(server.memory("Size:", ".filter (deleted)") > 0);
        server.stop();
    }
}
