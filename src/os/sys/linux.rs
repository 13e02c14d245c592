//! The calls that are particular to Linux.

use std::sync::atomic::AtomicU32;

use rustix::thread::{CapabilitySet, capabilities, futex};

use super::*;

#[path = "reserve.rs"]
mod reserve;

pub use reserve::{allocate, back_holes, bytes_to_allocate, unshare_if_copied};

pub const ROUGH_CLOCK: libc::clockid_t = libc::CLOCK_REALTIME_COARSE;
pub const TICKING_CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC_COARSE;
pub const OWN_USAGE: libc::c_int = libc::RUSAGE_THREAD;

pub fn sync_file_system(file: &File) -> io::Result<()> {
    Ok(fs::syncfs(file)?)
}

/// Forgets the cached pages that are clean and unmapped, and so their large folios.
pub fn drop_cache(file: &File) {
    let _ = fs::fadvise(file, 0, None, fs::Advice::DontNeed);
}

pub fn will_need(file: &File, offset: u64, length: u64) {
    let _ = fs::fadvise(file, offset, length.try_into().ok(), fs::Advice::WillNeed);
}

/// Splits the large folio that a clean page is cached in, unless another process maps it too.
pub fn split_folio(map: &MmapRaw, offset: usize) {
    let page_bytes = rustix::param::page_size();
    assert!(offset < map.len());
    let page = map.as_mut_ptr().wrapping_add(offset - offset % page_bytes);
    // SAFETY: the page is within the map, and this advice changes no bytes. To mark only a part of
    // a folio as cold, Linux splits it. The next use of the page marks it as warm again.
    unsafe { libc::madvise(page.cast(), page_bytes, libc::MADV_COLD) };
}

pub fn write_out(file: &File, range: Range<usize>, wait: bool) -> io::Result<()> {
    let flags = libc::SYNC_FILE_RANGE_WRITE
        | if wait {
            libc::SYNC_FILE_RANGE_WAIT_AFTER
        } else {
            0
        };
    let (start, length) = (range.start as i64, range.len() as i64);
    // SAFETY: the call takes no pointers.
    if unsafe { libc::sync_file_range(file.as_raw_fd(), start, length, flags) } == 0 {
        return Ok(());
    }
    match io::Error::last_os_error() {
        error if is_unsupported(&error) || error.raw_os_error() == Some(libc::EPERM) => Ok(()),
        error => Err(error),
    }
}

pub fn punch_hole(file: &File, range: Range<usize>) {
    let flags = fs::FallocateFlags::PUNCH_HOLE | fs::FallocateFlags::KEEP_SIZE;
    let _ = fs::fallocate(file, flags, range.start as u64, range.len() as u64);
}

/// The low half of a word, since a futex has 32 bits.
fn futex_of(word: &AtomicU64) -> &AtomicU32 {
    // SAFETY: on a little-endian machine the low half has the word's address, which is aligned and
    // lives as long. Only the kernel reads it at this width.
    unsafe { AtomicU32::from_ptr(word.as_ptr().cast()) }
}

/// Sleeps for at most `limit`, unless the low half of a word in a shared map has changed.
pub fn sleep_on(word: &AtomicU64, seen: u64, limit: Duration) {
    let limit = futex::Timespec::try_from(limit).ok();
    let flags = futex::Flags::empty();
    let _ = futex::wait(futex_of(word), flags, seen as u32, limit.as_ref());
}

/// Wakes one thread, of any process, that sleeps on the word.
pub fn wake_one(word: &AtomicU64) {
    let _ = futex::wake(futex_of(word), futex::Flags::empty(), 1);
}

/// It does not ask for the file's times. Since Linux 6.13 that makes the next write give the file a
/// finer timestamp, and each sync would then write the inode too.
pub fn inode(directory: BorrowedFd, name: &Path) -> Result<(u64, u64), Errno> {
    match fs::statx(directory, name, AtFlags::empty(), fs::StatxFlags::INO) {
        Err(Errno::NOSYS) => inode_by_stat(directory, name),
        named => named.map(|named| {
            (
                fs::makedev(named.stx_dev_major, named.stx_dev_minor),
                named.stx_ino,
            )
        }),
    }
}

pub fn may_change_any_owner() -> bool {
    capabilities(None).is_ok_and(|own| own.effective.contains(CapabilitySet::CHOWN))
}

/// Whether this thread may be under a seccomp filter.
pub fn is_sandboxed() -> bool {
    rustix::thread::secure_computing_mode() != Ok(rustix::thread::SecureComputingMode::Disabled)
}

/// In a user namespace, every user or group that it does not map shows as this one.
const OVERFLOW_ID: u32 = 65534;

/// Whether an id from `stat` is a true one. `map` is "uid_map" or "gid_map".
pub fn is_mapped(id: u32, map: &str) -> bool {
    // A line has the first id inside the namespace, the first outside, and a count.
    let covers = |line: &str| {
        let numbers: Vec<u32> = line.split_whitespace().flat_map(str::parse).collect();
        matches!(numbers[..], [first, _, count] if id >= first && id - first < count)
    };
    id != OVERFLOW_ID
        || std::fs::read_to_string(Path::new("/proc/self").join(map))
            .map_or(true, |lines| lines.lines().any(covers))
}

const ACL: &str = "system.posix_acl_access";

pub fn acl(file: &File) -> io::Result<Vec<u8>> {
    const XATTR_SIZE_MAX: usize = 64 << 10;
    let mut bytes = vec![0; XATTR_SIZE_MAX];
    match fs::fgetxattr(file, ACL, &mut bytes[..]) {
        Err(Errno::NODATA | Errno::OPNOTSUPP) => Ok(Vec::new()),
        length => Ok(bytes[..length?].to_vec()),
    }
}

pub fn set_acl(file: &File, bytes: &[u8]) -> io::Result<bool> {
    if acl(file)? == bytes {
        return Ok(!bytes.is_empty());
    }
    if bytes.is_empty() {
        fs::fremovexattr(file, ACL)?;
        return Ok(false);
    }
    match fs::fsetxattr(file, ACL, bytes, fs::XattrFlags::empty()) {
        Ok(()) => Ok(true),
        // It names a user whom this container cannot, or comes from another file system.
        Err(Errno::INVAL | Errno::OPNOTSUPP) => Ok(!acl(file)?.is_empty()),
        Err(errno) => Err(errno.into()),
    }
}

fn magic(file: &File) -> io::Result<u32> {
    Ok(fs::fstatfs(file)?.f_type as u32)
}

pub fn is_on_overlay(file: &File) -> io::Result<bool> {
    Ok(magic(file)? == libc::OVERLAYFS_SUPER_MAGIC as u32)
}

/// On tmpfs, reading a hole through a map takes room, and is a fault if there is none. On overlayfs,
/// opening a file for writing may copy it.
pub fn has_free_holes(file: &File) -> bool {
    let costly = [libc::TMPFS_MAGIC as u32, libc::OVERLAYFS_SUPER_MAGIC as u32];
    magic(file).is_ok_and(|magic| !costly.contains(&magic))
}

/// False before Linux 5.8, which cannot say.
pub fn is_mount_root(directory: &File) -> bool {
    fs::statx(directory, "", AtFlags::EMPTY_PATH, fs::StatxFlags::empty())
        .is_ok_and(|found| (found.stx_attributes).contains(fs::StatxAttributes::MOUNT_ROOT))
}

/// The file systems that other hosts may mount too.
const NETWORK: [u32; 21] = [
    0x0000_6969, // NFS
    0x0000_517b, // SMB
    0xfe53_4d42, // SMB2
    0xff53_4d42, // CIFS
    0x00c3_6400, // Ceph
    0x6b41_4653, // kAFS
    0x5346_414f, // OpenAFS
    0x0102_1997, // 9P
    0x6573_5546, // FUSE, which does not tell sshfs, Gluster or virtiofs from a local disk
    0x0bd0_0bd0, // Lustre
    0x4750_4653, // GPFS
    0x7461_636f, // OCFS2
    0x0116_1970, // GFS2
    0x1983_0326, // BeeGFS
    0xaad7_aaea, // PanFS
    0xbeef_dead, // StorNext
    0x0131_11a8, // IBRIX
    0x7375_7245, // Coda
    0x786f_4256, // VirtualBox shared folders
    0x7c7c_6673, // Parallels shared folders
    0xbacb_acbc, // VMware shared folders
];

pub fn is_on_network(directory: &File) -> io::Result<bool> {
    Ok(NETWORK.contains(&magic(directory)?))
}

#[cfg(test)]
mod tests {
    use super::NETWORK;

    /// Those that the C library names. An ordinary user cannot mount any of them.
    #[test]
    fn the_network_file_systems_have_the_kernels_numbers() {
        for (magic, is_network) in [
            (libc::NFS_SUPER_MAGIC, true),
            (libc::SMB_SUPER_MAGIC, true),
            (libc::AFS_SUPER_MAGIC, true),
            (libc::CODA_SUPER_MAGIC, true),
            (libc::FUSE_SUPER_MAGIC, true),
            (libc::OCFS2_SUPER_MAGIC, true),
            (libc::EXT4_SUPER_MAGIC, false),
            (libc::OVERLAYFS_SUPER_MAGIC, false),
        ] {
            assert_eq!(NETWORK.contains(&(magic as u32)), is_network, "{magic:#x}");
        }
    }
}
