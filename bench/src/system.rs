//! What the benchmark needs of Linux.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use memmap2::{MmapMut, UncheckedAdvice};
use rustix::fs::{Advice, fadvise, major, minor, syncfs};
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

/// Running totals of what has been written, or the difference between two of them.
#[derive(Clone, Copy)]
pub struct Written {
    /// The bytes that this process has given the disk to write.
    pub process: f64,
    /// The bytes that the benchmark's disk has taken from anyone, the file system's journal
    /// included. This and `flushes` are NaN if the file system is not on one block device.
    pub device: f64,
    pub flushes: f64,
}

impl Written {
    pub fn so_far() -> Self {
        let device = fs::metadata("/proc/self/exe").unwrap().dev();
        let path = format!("/sys/dev/block/{}:{}/stat", major(device), minor(device));
        let stat = fs::read_to_string(path).unwrap_or_default();
        let column =
            |at| (stat.split_whitespace().nth(at)).map_or(f64::NAN, |n| n.parse().unwrap());
        Self {
            process: field("/proc/self/io", "write_bytes")
                .unwrap()
                .parse()
                .unwrap(),
            device: 512.0 * column(6),
            flushes: column(15),
        }
    }

    /// Flushes the file system first, so that earlier writes are not counted as later ones.
    pub fn settled() -> Self {
        syncfs(File::open("/proc/self/exe").unwrap()).unwrap();
        Self::so_far()
    }

    pub fn per(self, count: u64) -> Self {
        self.combine(self, |total, _| total / count as f64)
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours + theirs)
    }

    pub fn minus(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours - theirs)
    }

    fn combine(self, other: Self, operation: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            process: operation(self.process, other.process),
            device: operation(self.device, other.device),
            flushes: operation(self.flushes, other.flushes),
        }
    }
}

/// How many bytes `work` gives the disk to write.
pub fn bytes_written(work: impl FnOnce()) -> f64 {
    let before = Written::so_far();
    work();
    Written::so_far().minus(before).process
}

/// A size in bytes from a file in a process's directory in /proc.
pub fn memory(process: &str, file: &str, name: &str) -> f64 {
    let size = field(&format!("/proc/{process}/{file}"), name).unwrap();
    1024.0 * size.trim_end_matches(" kB").parse::<f64>().unwrap()
}

/// The bytes of anonymous memory that this process is using.
pub fn anonymous_memory() -> f64 {
    // SAFETY: this only gives free memory back to the system.
    unsafe { libc::malloc_trim(0) };
    memory("self", "smaps_rollup", "Anonymous:")
}

/// The bytes of memory (PSS) and of page tables that this process and these children use together.
pub fn family_memory<'a>(children: impl Iterator<Item = &'a Child>) -> [f64; 2] {
    let mut processes = vec!["self".to_string()];
    processes.extend(children.map(|child| child.0.as_raw_nonzero().to_string()));
    [("smaps_rollup", "Pss:"), ("status", "VmPTE:")].map(|(file, name)| {
        processes
            .iter()
            .map(|process| memory(process, file, name))
            .sum()
    })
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
