//! The least that a durable stream can cost: one write of the keys' hashes, and `fdatasync`.

use std::fs::File;
use std::os::unix::fs::FileExt;

use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_128;

use super::service::Service;
use crate::workload::{Key, scratch};

const FILE_BYTES: u64 = 64 << 20;

pub struct Floor {
    file: File,
    offset: u64,
    unwritten: Vec<u8>,
    _directory: TempDir,
}

impl Floor {
    /// The file's blocks are written beforehand, so that a flush changes no metadata. They are
    /// written a page at a time, since a larger write makes pages that are only flushed together.
    pub fn new() -> Self {
        let directory = scratch();
        let file = File::create(directory.path().join("hashes")).unwrap();
        for offset in (0..FILE_BYTES).step_by(4096) {
            file.write_all_at(&[0; 4096], offset).unwrap();
        }
        file.sync_all().unwrap();
        Self {
            file,
            offset: 0,
            unwritten: Vec::new(),
            _directory: directory,
        }
    }
}

impl Service for Floor {
    fn insert(&mut self, key: &Key) {
        self.unwritten.extend(xxh3_128(key).to_le_bytes());
    }

    fn sync(&mut self, bookmark: &[u8]) {
        self.unwritten.extend(bookmark);
        let length = self.unwritten.len() as u64;
        if self.offset + length > FILE_BYTES {
            self.offset = 0;
        }
        self.file
            .write_all_at(&self.unwritten, self.offset)
            .unwrap();
        self.file.sync_data().unwrap();
        self.offset += length;
        self.unwritten.clear();
    }
}
