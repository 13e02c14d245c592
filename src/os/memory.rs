//! How much memory the process can still use, and scratch memory that is given back whole.

use std::fs;
use std::io;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::MmapMut;

use super::sys;

/// The bytes of all [`Scratch`]es. The system counts a page only once it is touched, so threads that
/// start together would each think that they have all the spare memory.
static SCRATCH_BYTES: AtomicU64 = AtomicU64::new(0);

/// Zeroed memory, in huge pages where the system has them.
pub struct Scratch(MmapMut);

impl Scratch {
    pub fn new(bytes: usize) -> io::Result<Self> {
        let map = sys::map_scratch(bytes)?;
        SCRATCH_BYTES.fetch_add(map.len() as u64, Relaxed);
        Ok(Self(map))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        SCRATCH_BYTES.fetch_sub(self.0.len() as u64, Relaxed);
    }
}

/// The bytes that are free or hold cached files, on the machine and under the limits of this process's
/// control groups. A mapped store and any new buffer have to share them.
pub fn spare_memory() -> u64 {
    let spare = spare_under(Path::new("/"), sys::physical_memory());
    spare.saturating_sub(SCRATCH_BYTES.load(Relaxed))
}

/// Where one version of control groups is usually mounted, and what it calls things.
struct Controller {
    mount: &'static str,
    limits: &'static [&'static str],
    usage: &'static str,
    cached: [&'static str; 2],
}

const VERSION_1: Controller = Controller {
    mount: "sys/fs/cgroup/memory",
    limits: &["memory.limit_in_bytes"],
    usage: "memory.usage_in_bytes",
    cached: ["total_active_file", "total_inactive_file"],
};

const VERSION_2: Controller = Controller {
    mount: "sys/fs/cgroup",
    limits: &["memory.max", "memory.high"],
    usage: "memory.current",
    cached: ["active_file", "inactive_file"],
};

fn spare_under(root: &Path, physical: u64) -> u64 {
    let available = figure(&read(root, "proc/meminfo"), "MemAvailable:");
    // macOS has none of these files.
    let mut spare = available.map_or(physical / 2, |kibibytes| kibibytes << 10);
    for line in read(root, "proc/self/cgroup").lines() {
        let (controller, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (VERSION_2, group),
            [_, names, group] if names.split(',').any(|name| name == "memory") => {
                (VERSION_1, group)
            }
            _ => continue,
        };
        // A container may have its own group mounted as the root, which is the last ancestor.
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let directory = root.join(controller.mount).join(group);
            spare = spare.min(controller.spare(&directory, physical).unwrap_or(spare));
        }
    }
    spare
}

impl Controller {
    /// `None` if the group has no limit below the machine's memory.
    fn spare(&self, group: &Path, physical: u64) -> Option<u64> {
        let number = |name: &&str| read(group, name).trim().parse::<u64>().ok();
        let limits = self.limits.iter().filter_map(number);
        let limit = limits.min().filter(|&limit| limit < physical)?;
        let statistics = read(group, "memory.stat");
        let cached = (self.cached.iter()).filter_map(|name| figure(&statistics, name));
        let used = number(&self.usage)?.saturating_sub(cached.sum());
        Some(limit.saturating_sub(used))
    }
}

/// Empty if the file cannot be read.
fn read(directory: &Path, name: &str) -> String {
    fs::read_to_string(directory.join(name)).unwrap_or_default()
}

/// The number after `name`, on the line that starts with that word.
fn figure(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    let number = lines.find_map(|mut words| (words.next() == Some(name)).then(|| words.next()));
    number??.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PHYSICAL: u64 = 1 << 30;
    const MEMINFO: (&str, &str) = ("proc/meminfo", "MemFree: 1 kB\nMemAvailable:   9000 kB\n");

    fn spare_with(files: &[(&str, &str)]) -> u64 {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        spare_under(root.path(), PHYSICAL)
    }

    #[test]
    fn without_a_limit_the_machine_decides() {
        assert_eq!(spare_with(&[]), PHYSICAL / 2);
        let unlimited = [
            MEMINFO,
            ("proc/self/cgroup", "0::/job\n"),
            ("sys/fs/cgroup/job/memory.max", "max\n"),
            ("sys/fs/cgroup/job/memory.current", "7\n"),
        ];
        assert_eq!(spare_with(&unlimited), 9000 << 10);
    }

    #[test]
    fn the_tightest_group_decides_and_its_cached_files_are_spare() {
        let nested = [
            MEMINFO,
            ("proc/self/cgroup", "0::/pod/job\n"),
            ("sys/fs/cgroup/pod/job/memory.max", "5000\n"),
            ("sys/fs/cgroup/pod/job/memory.current", "100\n"),
            ("sys/fs/cgroup/pod/memory.max", "max\n"),
            ("sys/fs/cgroup/pod/memory.high", "4000\n"),
            ("sys/fs/cgroup/pod/memory.current", "3000\n"),
            (
                "sys/fs/cgroup/pod/memory.stat",
                "file 900\ninactive_file 500\nactive_file 20\n",
            ),
        ];
        assert_eq!(spare_with(&nested), 1520);
    }

    #[test]
    fn a_container_finds_its_version_1_group_at_the_root() {
        let container = [
            MEMINFO,
            ("proc/self/cgroup", "5:cpu:/a\n4:memory:/docker/1f\n0::/\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "4000\n"),
            (
                "sys/fs/cgroup/memory/memory.stat",
                "active_file 1\ntotal_active_file 300\n",
            ),
        ];
        assert_eq!(spare_with(&container), 1300);
    }
}
