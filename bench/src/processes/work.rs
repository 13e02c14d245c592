//! New keys, and how they are shared out.

use std::ops::Range;

use crate::workload::{Key, key};

#[derive(Clone)]
pub struct Work {
    /// A store has every key with a lower number.
    pub numbers: Range<u64>,
    pub processes: u64,
    pub call_keys: u64,
}

impl Work {
    pub fn among(&self, processes: u64) -> Self {
        Self {
            processes,
            ..self.clone()
        }
    }

    pub fn keys(&self) -> u64 {
        self.numbers.end - self.numbers.start
    }

    pub fn title(&self) -> String {
        format!(
            "{} new keys beside {} at 1e-6, {} a call",
            self.keys(),
            self.numbers.start,
            self.call_keys
        )
    }

    /// Makes one process's calls, and gives the sum of what they return.
    pub fn calls(&self, process: u64, mut call: impl FnMut(&[Key]) -> u64) -> u64 {
        let boundary = |process| self.numbers.start + self.keys() * process / self.processes;
        let (end, mut batch) = (boundary(process + 1), Vec::new());
        let firsts = (boundary(process)..end).step_by(self.call_keys as usize);
        firsts
            .map(|first| {
                batch.clear();
                batch.extend((first..end.min(first + self.call_keys)).map(key));
                call(&batch)
            })
            .sum()
    }
}
