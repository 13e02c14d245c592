//! What the benchmark needs of Linux.

use std::fs::{self, File};
use std::path::Path;

use memmap2::{MmapMut, UncheckedAdvice};
use rustix::fs::{Advice, fadvise};
use rustix::process::{Pid, WaitOptions, waitpid};

fn field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).unwrap();
    let line = text.lines().find(|line| line.starts_with(name))?;
    Some(line.split_once(':')?.1.trim().into())
}

pub fn describe() -> String {
    let cpu = |name| field("/proc/cpuinfo", name).unwrap_or("unknown".into());
    format!(
        "{} (family {}), {} cores, Linux {}, the {} kernel",
        cpu("model name"),
        cpu("cpu family"),
        std::thread::available_parallelism().unwrap(),
        fs::read_to_string("/proc/sys/kernel/osrelease")
            .unwrap()
            .trim(),
        everbloom::kernel().unwrap(),
    )
}

/// How many bytes `work` gives the disk to write.
pub fn bytes_written(work: impl FnOnce()) -> f64 {
    let so_far = || {
        field("/proc/self/io", "write_bytes")
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    let before = so_far();
    work();
    so_far() - before
}

/// Empties the page cache of a store that is not open.
pub fn evict(store: impl AsRef<Path>) {
    for entry in fs::read_dir(store).unwrap() {
        let file = File::open(entry.unwrap().path()).unwrap();
        file.sync_all().unwrap();
        fadvise(&file, 0, None, Advice::DontNeed).unwrap();
    }
}

pub struct Child(Pid);

/// Runs `work` in a forked process. No other thread may be running.
pub fn fork(work: impl FnOnce()) -> Child {
    // SAFETY: the process has one thread, so the child may do anything.
    if let Some(child) = Pid::from_raw(unsafe { libc::fork() }) {
        return Child(child);
    }
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    // SAFETY: ends the child without running the destructors of its parent's values.
    unsafe { libc::_exit(outcome.is_err().into()) }
}

impl Child {
    pub fn wait(self) {
        let (_, status) = waitpid(Some(self.0), WaitOptions::empty())
            .unwrap()
            .unwrap();
        assert_eq!(status.exit_status(), Some(0));
    }
}

/// A virtual machine may give large free blocks back to its host, and whoever uses them next pays
/// several times what a page fault costs. This leaves `bytes` of used memory free, in blocks that
/// stay small for as long as the result is kept.
pub fn warm_free_memory(bytes: usize) -> MmapMut {
    const BLOCK: usize = 1 << 20;
    const KEPT: usize = 64 << 10;
    let mut memory = MmapMut::map_anon(bytes.next_multiple_of(BLOCK)).unwrap();
    memory.fill(1);
    for block in (0..memory.len()).step_by(BLOCK) {
        // SAFETY: nothing reads the memory again.
        unsafe { memory.unchecked_advise_range(UncheckedAdvice::DontNeed, block, BLOCK - KEPT) }
            .unwrap();
    }
    memory
}
