//! Forked processes that go through their work in step.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use crate::system::{self, Child};

pub struct Team {
    members: Vec<(Child, UnixStream)>,
}

/// A member's end of its socket.
pub struct Steps(UnixStream);

impl Steps {
    /// Waits for the team's next [`Team::step`], and reports what `work` gives.
    pub fn take(&mut self, work: impl FnOnce() -> u64) {
        self.0.read_exact(&mut [0]).unwrap();
        self.0.write_all(&work().to_le_bytes()).unwrap();
    }
}

impl Team {
    /// Each process runs `member` with its own number.
    pub fn fork(size: u64, member: impl Fn(u64, &mut Steps)) -> Self {
        let start = |number| {
            let (ours, theirs) = UnixStream::pair().unwrap();
            let mut ours = Some(ours);
            let child = system::fork(|| {
                // With this end closed, the child stops waiting if its parent dies.
                drop(ours.take());
                member(number, &mut Steps(theirs));
            });
            (child, ours.unwrap())
        };
        Self {
            members: (0..size).map(start).collect(),
        }
    }

    /// Lets all members take their next step at once, and gives the sum of their reports.
    pub fn step(&mut self) -> u64 {
        for (_, socket) in &mut self.members {
            socket.write_all(&[0]).unwrap();
        }
        let report = |(_, socket): &mut (Child, UnixStream)| {
            let mut bytes = [0; 8];
            socket.read_exact(&mut bytes).unwrap();
            u64::from_le_bytes(bytes)
        };
        self.members.iter_mut().map(report).sum()
    }

    /// See [`system::family_memory`].
    pub fn memory(&self) -> [f64; 2] {
        system::family_memory(self.members.iter().map(|(child, _)| child))
    }

    pub fn wait(self) {
        self.members.into_iter().for_each(|(child, _)| child.wait());
    }
}
