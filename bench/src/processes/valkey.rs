//! `SADD` on a Valkey server, from several clients.

use std::io::Write;

use super::work::Work;
use crate::measure::nanoseconds_each;
use crate::team::Team;
use crate::valkey::{Client, Server};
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
    server: Server,
    next_key: u64,
}

impl Valkey {
    pub fn filled(keys: u64) -> Self {
        let mut valkey = Self {
            server: Server::start(),
            next_key: 0,
        };
        let work = Work {
            numbers: 0..0,
            processes: 1,
            call_keys: 1000,
        };
        valkey.add_count(keys, Request::AllKeys, &work);
        valkey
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
            let mut client = self.server.connect().unwrap();
            steps.take(|| 0);
            steps.take(|| work.calls(process, |keys| add(&mut client, request, keys)));
        });
        team.step();
        let time = nanoseconds_each(keys as usize, || assert_eq!(team.step(), keys));
        team.wait();
        time
    }
}

/// Gives how many of the keys were new.
fn add(client: &mut Client, request: Request, keys: &[Key]) -> u64 {
    let commands = keys.chunks(match request {
        Request::EachKey => 1,
        Request::AllKeys => keys.len(),
    });
    client.send(|buffer| {
        for keys in commands.clone() {
            write!(buffer, "*{}\r\n$4\r\nSADD\r\n$1\r\ns\r\n", 2 + keys.len()).unwrap();
            for key in keys {
                for part in [&b"$16\r\n"[..], key, b"\r\n"] {
                    buffer.extend_from_slice(part);
                }
            }
        }
    });
    let integer = |reply: &str| {
        reply
            .strip_prefix(':')
            .expect(reply)
            .parse::<u64>()
            .unwrap()
    };
    commands.map(|_| integer(client.reply())).sum()
}
