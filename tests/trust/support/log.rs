//! Starting a writer's log, and finding its file and its shared index.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use everbloom::{Options, Writer};

use super::{files, insert_all, key};

pub const LOG: &str = "PENDING";
/// The smallest log. It needs a checkpoint after about 1,500 keys.
pub const SMALL_LOG: u64 = 32 << 10;
pub const SHARED_MEMORY: &str = "/dev/shm";

pub fn has_log(writer: &Writer) -> bool {
    writer.stats().unwrap().log_bytes > 0
}

/// Appends key 0 and syncs, as often as it takes to start a log. Returns whether there is one.
pub fn try_start_log(writer: &Writer) -> bool {
    (0..20).any(|_| {
        has_log(writer) || {
            writer.append(key(0)).unwrap();
            writer.sync().unwrap();
            false
        }
    })
}

#[track_caller]
pub fn start_log(writer: &Writer) {
    assert!(try_start_log(writer), "no log has started");
}

/// A new store with the smallest log.
pub fn logging_store(path: &Path, options: &Options) -> Writer {
    let writer = Writer::create(path, &options.clone().max_log_size(SMALL_LOG)).unwrap();
    start_log(&writer);
    writer
}

/// Inserts the keys a hundred at a time. After each hundred it syncs, with the next key as the bookmark.
pub fn stream(writer: &Writer, numbers: Range<u64>) {
    for first in numbers.clone().step_by(100) {
        let end = numbers.end.min(first + 100);
        insert_all(writer, first..end);
        writer.sync_with_bookmark(&key(end)).unwrap();
    }
}

/// The shared index of the store's log, if it has both. Its name has the log's id and inode.
pub fn index_of(store: &Path) -> Option<PathBuf> {
    let log = fs::File::open(store.join(LOG)).ok()?;
    let mut id = [0; 16];
    std::os::unix::fs::FileExt::read_exact_at(&log, &mut id, 40).unwrap();
    let id = format!("{:032x}", u128::from_be_bytes(id));
    let inode = format!("-{:x}", log.metadata().unwrap().ino());
    files::paths(Path::new(SHARED_MEMORY)).find(|path| {
        let name = path.to_string_lossy();
        name.replace('-', "").contains(&id) && name.ends_with(&inode)
    })
}

/// Makes readers build their own index, from the next checkpoint on.
pub fn hide_index(store: &Path) {
    if let Some(index) = index_of(store) {
        // The writer may remove it first.
        let _ = fs::remove_file(index);
    }
}

/// Whether a reader in this process has this index mapped.
pub fn is_shared_with_a_reader(index: &Path) -> bool {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    (maps.lines()).any(|map| map.contains(" r--s ") && map.contains(index.to_str().unwrap()))
}
