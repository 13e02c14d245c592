//! everbloom, on files, with every check on. Lookups go through a reader.

use everbloom::{Options, Reader, Writer};
use tempfile::TempDir;

use super::common::{Contender, each};
use crate::workload::{Key, defaults, scratch};

struct Ours {
    writer: Option<Writer>,
    reader: Reader,
    batches: bool,
    _store: TempDir,
}

fn start(options: &Options, batches: bool) -> Box<dyn Contender> {
    let store = scratch();
    let writer = Some(Writer::create(&store, options).unwrap());
    Box::new(Ours {
        writer,
        reader: Reader::open(&store).unwrap(),
        batches,
        _store: store,
    })
}

pub fn batched(_: usize) -> Box<dyn Contender> {
    start(&defaults(), true)
}

pub fn single(_: usize) -> Box<dyn Contender> {
    start(&defaults(), false)
}

pub fn fixed(keys: usize) -> Box<dyn Contender> {
    start(&defaults().capacity(keys as u64).no_growth(true), true)
}

impl Contender for Ours {
    fn insert(&mut self, keys: &[Key], new: &mut [bool]) {
        let writer = self.writer.as_ref().unwrap();
        match self.batches {
            true => writer.insert_batch(keys, new).unwrap(),
            false => each(keys, new, |key| writer.insert(key).unwrap()),
        }
    }

    fn contains(&self, keys: &[Key], present: &mut [bool]) {
        match self.batches {
            true => self.reader.contains_batch(keys, present).unwrap(),
            false => each(keys, present, |key| self.reader.contains(key).unwrap()),
        }
    }

    fn bytes(&self) -> u64 {
        self.reader.stats().unwrap().bytes
    }

    fn finish(&mut self) {
        self.writer.take().unwrap().close().unwrap();
    }
}
