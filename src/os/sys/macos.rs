//! What macOS has in place of the calls that are particular to Linux.

use super::*;

pub const ROUGH_CLOCK: libc::clockid_t = libc::CLOCK_REALTIME;
pub const TICKING_CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC;
/// There are no figures for one thread.
pub const OWN_USAGE: libc::c_int = libc::RUSAGE_SELF;

pub fn allocate(file: &File, _: &Metadata, length: u64) -> io::Result<()> {
    Ok(fs::fallocate(file, fs::FallocateFlags::empty(), 0, length)?)
}

/// APFS copies on write, so blocks cannot be kept for an existing range.
pub fn bytes_to_allocate(_: &File, before: &Metadata, length: u64) -> io::Result<u64> {
    Ok(length.saturating_sub(before.len()))
}

pub fn sync_file_system(file: &File) -> io::Result<()> {
    fs::sync();
    file.sync_all()
}

pub fn may_change_any_owner() -> bool {
    rustix::process::geteuid().is_root()
}

/// There are no seccomp filters.
pub fn is_sandboxed() -> bool {
    false
}

/// There are no user namespaces.
pub fn is_mapped(_: u32, _: &str) -> bool {
    true
}

/// There are no bind mounts, so the device number tells.
pub fn is_mount_root(_: &File) -> bool {
    false
}

pub fn unshare_if_copied(_: &File, _: u64) -> io::Result<()> {
    Ok(())
}

pub fn back_holes(_: &File, _: &MmapRaw) -> io::Result<()> {
    Ok(())
}

pub fn write_out(_: &File, _: Range<usize>, _: bool) -> io::Result<()> {
    Ok(())
}

pub fn punch_hole(_: &File, _: Range<usize>) {}

pub fn has_free_holes(_: &File) -> bool {
    false
}

/// There are no futexes, so waiters poll.
pub fn sleep_on(_: &AtomicU64, _: u64, limit: Duration) {
    std::thread::sleep(limit.min(Duration::from_micros(100)));
}

pub fn wake_one(_: &AtomicU64) {}

pub fn inode(directory: BorrowedFd, name: &Path) -> Result<(u64, u64), Errno> {
    inode_by_stat(directory, name)
}

pub fn drop_cache(_: &File) {}

pub fn will_need(_: &File, _: u64, _: u64) {}

pub fn split_folio(_: &MmapRaw, _: usize) {}

/// The lists of macOS are not POSIX's, and leave the mode's bits their meaning.
pub fn acl(_: &File) -> io::Result<Vec<u8>> {
    Ok(Vec::new())
}

pub fn set_acl(_: &File, _: &[u8]) -> io::Result<bool> {
    Ok(false)
}

pub fn is_on_overlay(_: &File) -> io::Result<bool> {
    Ok(false)
}

pub fn is_on_network(directory: &File) -> io::Result<bool> {
    Ok(fs::fstatfs(directory)?.f_flags & libc::MNT_LOCAL as u32 == 0)
}
