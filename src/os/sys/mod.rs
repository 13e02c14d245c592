//! Every system call that the store makes.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use memmap2::{Advice, MmapMut, MmapOptions, MmapRaw};
use rustix::fs::{self, AtFlags, FileType, FlockOperation, Mode, OFlags, RenameFlags};
use rustix::io::{Errno, fcntl_dupfd_cloexec, retry_on_intr};
use rustix::process::{Gid, Resource, getegid, getgroups, getrlimit};

#[cfg_attr(not(target_os = "macos"), path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;

pub use platform::{drop_cache, is_sandboxed, sleep_on, split_folio, wake_one};
pub use rustix::fs::CWD;

/// In test builds, shows a call to the crash simulator, which may fail it. Given a second argument,
/// the simulator may also stand in for the call, and that is returned.
macro_rules! intercept {
    ($kind:ident) => {
        intercept!(Plain(crate::os::seam::Kind::$kind));
    };
    ($call:ident($($argument:expr),*)) => {
        #[cfg(test)]
        crate::os::seam::intercept(crate::os::seam::Call::$call($($argument),*))?;
    };
    ($call:ident $(($($argument:expr),*))?, $done:expr) => {
        #[cfg(test)]
        if crate::os::seam::intercept(crate::os::seam::Call::$call $(($($argument),*))?)? {
            return $done;
        }
    };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Open {
    Directory,
    /// A directory, but not through a symbolic link.
    Subdirectory,
    Read,
    Write,
    /// To write, but not through a symbolic link.
    WriteUnlessLink,
    /// A new file with this mode, less the umask.
    Create(u32),
}

pub fn open(directory: BorrowedFd, name: &Path, how: Open) -> io::Result<File> {
    intercept!(open(matches!(how, Open::Create(_))));
    let (flags, mode) = match how {
        Open::Directory => (OFlags::RDONLY | OFlags::DIRECTORY, 0),
        Open::Subdirectory => (OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW, 0),
        Open::Read => (OFlags::RDONLY, 0),
        Open::Write => (OFlags::RDWR, 0),
        Open::WriteUnlessLink => (OFlags::RDWR | OFlags::NOFOLLOW, 0),
        Open::Create(mode) => (OFlags::RDWR | OFlags::CREATE | OFlags::EXCL, mode),
    };
    let mode = Mode::from_raw_mode(mode as _);
    let open = |flags| retry_on_intr(|| fs::openat(directory, name, flags | OFlags::CLOEXEC, mode));
    // Without NONBLOCK, a FIFO in a file's place would hang the call.
    let mut descriptor = match open(flags | OFlags::NONBLOCK) {
        // It is a regular file, on which a program such as Samba holds a lease. The kernel limits
        // the wait for that to `fs.lease-break-time`.
        Err(Errno::WOULDBLOCK) => open(flags)?,
        opened => opened?,
    };
    // In a program that has closed a standard stream, whatever it prints would land in the file.
    if descriptor.as_raw_fd() <= libc::STDERR_FILENO {
        descriptor = fcntl_dupfd_cloexec(&descriptor, libc::STDERR_FILENO + 1)?;
    }
    Ok(descriptor.into())
}

pub fn make_directory(parent: BorrowedFd, name: &Path, mode: u32) -> io::Result<()> {
    intercept!(Create);
    Ok(fs::mkdirat(parent, name, Mode::from_raw_mode(mode as _))?)
}

pub fn remove_directory(parent: BorrowedFd, name: &Path) -> io::Result<()> {
    intercept!(Remove);
    Ok(fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?)
}

pub fn remove_file(directory: BorrowedFd, name: &Path) -> io::Result<()> {
    intercept!(Remove);
    Ok(fs::unlinkat(directory, name, AtFlags::empty())?)
}

pub fn rename(directory: BorrowedFd, from: &Path, to: &Path) -> io::Result<()> {
    intercept!(Rename(to));
    Ok(fs::renameat(directory, from, directory, to)?)
}

/// Fails with `AlreadyExists` if the new name is taken.
pub fn rename_unless_taken(directory: BorrowedFd, from: &Path, to: &Path) -> io::Result<()> {
    intercept!(Rename(to));
    let flags = RenameFlags::NOREPLACE;
    Ok(fs::renameat_with(directory, from, directory, to, flags)?)
}

/// Makes the next sync write a name. After a failed sync, it may count as written.
#[track_caller]
pub fn rewrite_name(directory: BorrowedFd, name: &Path, away: &Path) -> io::Result<()> {
    intercept!(Rewrite, Ok(()));
    rename(directory, name, away)?;
    rename(directory, away, name)
}

pub fn exchange(directory: BorrowedFd, one: &Path, other: &Path) -> io::Result<()> {
    intercept!(Rename(other));
    Ok(fs::renameat_with(
        directory,
        one,
        directory,
        other,
        RenameFlags::EXCHANGE,
    )?)
}

pub fn list(directory: BorrowedFd) -> io::Result<Vec<OsString>> {
    intercept!(List);
    let mut names = Vec::new();
    for entry in fs::Dir::read_from(directory)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name != "." && name != ".." {
            names.push(name.to_owned());
        }
    }
    Ok(names)
}

pub fn metadata(file: &File) -> io::Result<Metadata> {
    intercept!(Examine);
    file.metadata()
}

/// The device and inode numbers that `name` leads to, or `None` if it leads nowhere.
pub fn inode(directory: BorrowedFd, name: &Path) -> io::Result<Option<(u64, u64)>> {
    intercept!(Examine);
    match platform::inode(directory, name) {
        Ok(inode) => Ok(Some(inode)),
        Err(Errno::NOENT | Errno::NOTDIR) => Ok(None),
        Err(errno) => Err(errno.into()),
    }
}

fn inode_by_stat(directory: BorrowedFd, name: &Path) -> Result<(u64, u64), Errno> {
    let named = fs::statat(directory, name, AtFlags::empty())?;
    #[allow(clippy::unnecessary_cast, reason = "the type differs on macOS")]
    Ok((named.st_dev as u64, named.st_ino))
}

/// Whether `name` leads to `file`.
pub fn names(directory: BorrowedFd, name: &Path, file: &File) -> io::Result<bool> {
    let own = file.metadata()?;
    Ok(inode(directory, name)? == Some((own.dev(), own.ino())))
}

/// Whether `name` is a symbolic link, or one of several hard links to a file.
pub fn is_link(directory: BorrowedFd, name: &Path) -> io::Result<bool> {
    intercept!(Examine);
    let named = fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)?;
    Ok(match FileType::from_raw_mode(named.st_mode) {
        FileType::RegularFile => named.st_nlink > 1,
        other => other == FileType::Symlink,
    })
}

/// Says whether the file now has the group.
///
/// A seccomp filter such as systemd's `~@privileged` kills a process that calls `fchown`. So this
/// and [`set_user`] call it only if it would change something, and may succeed.
pub fn set_group(file: &File, before: &Metadata, group: u32) -> bool {
    let is_member = || {
        let group = Gid::from_raw(group);
        getegid() == group || getgroups().is_ok_and(|groups| groups.contains(&group))
    };
    let may_set = || is_member() || platform::may_change_any_owner();
    platform::is_mapped(group, "gid_map")
        && (before.gid() == group || may_set() && fchown(file, None, Some(group)).is_ok())
}

/// Gives a file away, if this process may.
pub fn set_user(file: &File, before: &Metadata, user: u32) {
    if before.uid() != user
        && platform::may_change_any_owner()
        && platform::is_mapped(user, "uid_map")
    {
        let _ = fchown(file, Some(user), None);
    }
}

pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    intercept!(SetAccess);
    if file.metadata()?.mode() & 0o7777 == mode {
        return Ok(());
    }
    file.set_permissions(std::fs::Permissions::from_mode(mode))
}

/// Whether a call failed because the file system does not have it.
pub fn is_unsupported(error: &io::Error) -> bool {
    // The first two differ on macOS, which also answers an unknown `fcntl` with ENOTTY.
    let errnos = [
        Errno::NOTSUP,
        Errno::OPNOTSUPP,
        Errno::NOSYS,
        Errno::INVAL,
        Errno::NOTTY,
    ];
    Errno::from_io_error(error).is_some_and(|errno| errnos.contains(&errno))
}

/// The POSIX access control list as Linux encodes it, or no bytes.
pub fn acl(file: &File) -> io::Result<Vec<u8>> {
    intercept!(Examine);
    platform::acl(file)
}

/// No bytes remove the list that the file inherited. Says whether it has one afterwards.
pub fn set_acl(file: &File, acl: &[u8]) -> io::Result<bool> {
    intercept!(SetAccess);
    platform::set_acl(file, acl)
}

pub fn read(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    intercept!(Read);
    file.read_exact_at(buffer, offset)
}

pub fn write(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    intercept!(Write(file, offset, bytes));
    within_size_limit(offset + bytes.len() as u64)?;
    file.write_all_at(bytes, offset)
}

/// Writes bytes that the cache may have already, since the disk may not.
#[track_caller]
pub fn rewrite(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    intercept!(Rewrite, Ok(()));
    write(file, offset, bytes)
}

pub fn truncate(file: &File, length: u64) -> io::Result<()> {
    intercept!(Resize);
    file.set_len(length)
}

/// Passing the limit raises SIGXFSZ, which would kill the host program.
fn within_size_limit(length: u64) -> io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if length > limit => Err(Errno::FBIG.into()),
        _ => Ok(()),
    }
}

/// The free space that `df` shows, or `None` if the file system reports no size, as ramfs and
/// some FUSE ones do. Root's reserve is left out even for root, since it keeps the host running.
pub fn free_space(file: &File) -> io::Result<Option<u64>> {
    intercept!(Examine);
    let space = retry_on_intr(|| fs::fstatvfs(file))?;
    let is_reported = space.f_blocks > 0 && space.f_frsize > 0;
    Ok(is_reported.then(|| space.f_bavail.saturating_mul(space.f_frsize)))
}

/// How much free space [`allocate`] would need.
pub fn bytes_to_allocate(file: &File, length: u64) -> io::Result<u64> {
    intercept!(Examine);
    platform::bytes_to_allocate(file, &file.metadata()?, length)
}

/// Gives the first `length` bytes blocks of their own, since a store through a map into a hole or
/// a shared block raises SIGBUS on a full disk.
pub fn allocate(file: &File, length: u64) -> io::Result<()> {
    intercept!(Resize);
    let before = file.metadata()?;
    if before.len() < length {
        within_size_limit(length)?;
    }
    platform::allocate(file, &before, length)
}

/// Makes a file's bytes, or a directory's entries, durable.
#[track_caller]
pub fn sync(file: &File) -> io::Result<()> {
    intercept!(Sync(file), Ok(()));
    file.sync_all().map_err(explain_failed_sync)
}

/// On macOS a sync is `F_FULLFSYNC`, which some volumes lack. A plain `fsync` is no substitute,
/// since it stops at the drive's cache.
fn explain_failed_sync(cause: io::Error) -> io::Error {
    if !is_unsupported(&cause) {
        return cause;
    }
    io::Error::other(format!(
        "{cause}; this file system cannot flush to its disk, so a power loss could lose synced \
         keys; keep the store on another one"
    ))
}

/// Makes a directory's own entry durable.
#[track_caller]
pub fn sync_parent(directory: &File) -> io::Result<()> {
    match open(directory.as_fd(), Path::new(".."), Open::Directory) {
        // A mount point's entry is not ours, and its parent may be read-only.
        Ok(parent) if metadata(&parent)?.dev() != metadata(directory)?.dev() => Ok(()),
        Ok(parent) => sync(&parent),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            platform::sync_file_system(directory)
        }
        Err(error) => Err(error),
    }
}

pub fn map(file: &File, length: usize, writable: bool) -> io::Result<MmapRaw> {
    intercept!(Map);
    let mut options = MmapOptions::new();
    options.len(length);
    let map = match writable {
        true => options.map_raw(file)?,
        false => options.map_raw_read_only(file)?,
    };
    advise_random(&map, true);
    platform::back_holes(file, &map)?;
    Ok(map)
}

/// With this advice a page fault reads only its own page. Without, it reads ahead, and caches the
/// file in large folios, in which one key dirties megabytes. But since Linux 6.3, accesses through a
/// map with this advice do not keep its pages in memory.
pub fn advise_random(map: &MmapRaw, is_random: bool) {
    let _ = map.advise(if is_random {
        Advice::Random
    } else {
        Advice::Normal
    });
}

/// Makes a range of a writable map durable, and keeps its blocks reserved.
#[track_caller]
pub fn flush(map: &MmapRaw, file: &File, range: Range<usize>) -> io::Result<()> {
    intercept!(Flush(file, range.clone()), Ok(()));
    map.flush_range(range.start, range.len())?;
    if cfg!(target_os = "macos") {
        // There, msync stops at the drive's cache.
        file.sync_data().map_err(explain_failed_sync)?;
    }
    platform::unshare_if_copied(file, range.start as u64)
}

/// # Safety
/// The map is a shared one of a file, since any other would lose its bytes. The range is within it.
pub unsafe fn unmap_pages(map: &MmapRaw, range: Range<usize>) {
    let advice = memmap2::UncheckedAdvice::DontNeed;
    // SAFETY: the caller guarantees what `# Safety` above asks.
    let _ = unsafe { map.unchecked_advise_range(advice, range.start, range.len()) };
}

/// Starts reading a range that is about to be used.
pub fn read_ahead(map: &MmapRaw, range: Range<usize>) {
    for (start, length) in read_requests(range) {
        let _ = map.advise_range(Advice::WillNeed, start, length);
    }
}

/// The same, for a file that is not mapped.
pub fn read_file_ahead(file: &File, range: Range<usize>) {
    for (start, length) in read_requests(range) {
        platform::will_need(file, start as u64, length as u64);
    }
}

/// The start and length of each piece to ask for.
fn read_requests(range: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
    // Linux cuts one request down to the device's read-ahead size, by default this.
    const REQUEST: usize = 128 << 10;
    let end = range.end;
    (range.step_by(REQUEST)).map(move |start| (start, REQUEST.min(end - start)))
}

/// What this thread has needed from disks so far.
#[derive(Clone, Copy)]
pub struct DiskUse {
    /// Page faults that missed the cache.
    pub major_faults: u64,
    /// Read-ahead included. It stays zero where the system or the file system does not count.
    pub bytes_read: u64,
}

pub fn disk_use() -> DiskUse {
    // SAFETY: the struct is all integers, and the call fills it or leaves it alone.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(platform::OWN_USAGE, &mut usage);
        usage
    };
    DiskUse {
        major_faults: usage.ru_majflt as u64,
        bytes_read: usage.ru_inblock as u64 * 512,
    }
}

#[inline(always)]
fn read_clock(clock: libc::clockid_t) -> libc::timespec {
    // SAFETY: the struct is all integers, and the call fills it or leaves it alone.
    unsafe {
        let mut time = std::mem::zeroed();
        libc::clock_gettime(clock, &mut time);
        time
    }
}

#[inline(always)]
pub fn rough_milliseconds() -> u64 {
    let time = read_clock(platform::ROUGH_CLOCK);
    (time.tv_sec.max(0) as u64).saturating_mul(1000) + time.tv_nsec as u64 / 1_000_000
}

/// A number that changes at each tick of the kernel's timer, for all processes at once.
#[inline(always)]
pub fn tick() -> u64 {
    let time = read_clock(platform::TICKING_CLOCK);
    (time.tv_sec as u64) << 30 | time.tv_nsec as u64
}

/// Whether others may hold a lock at the same time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Hold {
    #[default]
    Exclusive,
    Shared,
}

/// Takes the file's `flock`, unless another descriptor is in the way.
pub fn try_lock(file: &File, hold: Hold) -> io::Result<bool> {
    intercept!(Lock);
    let operation = match hold {
        Hold::Exclusive => FlockOperation::NonBlockingLockExclusive,
        Hold::Shared => FlockOperation::NonBlockingLockShared,
    };
    match fs::flock(file, operation) {
        Err(Errno::WOULDBLOCK) => Ok(false),
        result => Ok(result.map(|()| true)?),
    }
}

/// Lets go of the file's `flock`, and of the locks on its bytes.
pub fn unlock(file: &File) {
    let _ = fs::flock(file, FlockOperation::Unlock);
    unlock_bytes(file, ALL_BYTES);
}

pub const ALL_BYTES: Range<u64> = 0..i64::MAX as u64;

/// A lock on some bytes that belongs to the open file, and not to the process.
fn byte_lock(
    file: &File,
    command: libc::c_int,
    kind: impl Into<libc::c_int>,
    bytes: Range<u64>,
) -> io::Result<libc::flock> {
    // SAFETY: the struct is all integers, and the call gets a valid pointer to it.
    unsafe {
        let mut lock: libc::flock = std::mem::zeroed();
        lock.l_type = kind.into() as _;
        (lock.l_start, lock.l_len) = (bytes.start as _, (bytes.end - bytes.start) as _);
        match libc::fcntl(file.as_raw_fd(), command, &raw mut lock) {
            0 => Ok(lock),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Locks some bytes until the file's last descriptor and map are gone, unless another open file is in
/// the way. They need not exist.
pub fn try_lock_bytes(file: &File, bytes: Range<u64>, hold: Hold) -> io::Result<bool> {
    let kind = match hold {
        Hold::Exclusive => libc::F_WRLCK,
        Hold::Shared => libc::F_RDLCK,
    };
    match byte_lock(file, libc::F_OFD_SETLK, kind, bytes) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {
            Ok(false)
        }
        result => result.map(|_| true),
    }
}

pub fn unlock_bytes(file: &File, bytes: Range<u64>) {
    let _ = byte_lock(file, libc::F_OFD_SETLK, libc::F_UNLCK, bytes);
}

/// Whether another open file has a lock on any of these bytes. Asking takes no lock.
pub fn has_locked_bytes(file: &File, bytes: Range<u64>) -> io::Result<bool> {
    let found = byte_lock(file, libc::F_OFD_GETLK, libc::F_WRLCK, bytes)?;
    Ok(found.l_type != libc::F_UNLCK as libc::c_short)
}

pub fn at_fork(
    before: extern "C" fn(),
    parent: extern "C" fn(),
    child: extern "C" fn(),
) -> io::Result<()> {
    // SAFETY: the handlers are safe functions, and the C library forgets them if it unloads ours.
    match unsafe { libc::pthread_atfork(Some(before), Some(parent), Some(child)) } {
        0 => Ok(()),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

/// Whether something is mounted at `directory`, a bind mount included.
pub fn is_mount_point(directory: &File, parent: &File) -> io::Result<bool> {
    Ok(metadata(directory)?.dev() != metadata(parent)?.dev() || platform::is_mount_root(directory))
}

pub fn is_on_network(directory: &File) -> io::Result<bool> {
    intercept!(IsOnNetwork, Ok(true));
    platform::is_on_network(directory)
}

pub fn is_on_overlay(file: &File) -> io::Result<bool> {
    intercept!(Examine);
    platform::is_on_overlay(file)
}

/// Starts writing a range to the disk, and waits for that if `wait` is set. It makes nothing
/// durable, but a later flush has less to do. An error is as bad as a failed flush.
pub fn write_out(file: &File, range: Range<usize>, wait: bool) -> io::Result<()> {
    intercept!(WriteOut(file, range.clone()));
    platform::write_out(file, range, wait)
}

/// Gives the blocks of a range back, even while other processes have the file mapped.
pub fn punch_hole(file: &File, range: Range<usize>) {
    platform::punch_hole(file, range);
}

/// Whether holes can be punched on this file system at no cost to those who go on reading the file.
pub fn has_free_holes(file: &File) -> bool {
    platform::has_free_holes(file)
}

pub fn map_anonymous(length: usize) -> io::Result<MmapRaw> {
    Ok(MmapOptions::new().len(length).map_anon()?.into())
}

/// Small pages would cost a page fault for each 4 KiB, which takes longer than using them does.
pub fn map_scratch(length: usize) -> io::Result<MmapMut> {
    const HUGE_PAGE: usize = 2 << 20;
    // Linux aligns a map whose length is whole huge pages.
    let map = MmapMut::map_anon(length.next_multiple_of(HUGE_PAGE))?;
    #[cfg(target_os = "linux")]
    let _ = map.advise(Advice::HugePage);
    Ok(map)
}

pub fn physical_memory() -> u64 {
    // SAFETY: the call takes no pointers.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    pages.max(0) as u64 * rustix::param::page_size() as u64
}

/// Whether a user id from `stat` is a true one, and not a user namespace's stand-in.
pub fn is_true_user(user: u32) -> bool {
    platform::is_mapped(user, "uid_map")
}

/// Runs `spawn` with signals blocked, so that the thread which it starts never handles the host
/// program's signals. Those that a thread's own fault raises stay unblocked.
pub fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: a signal set is plain integers, and the calls get valid pointers to two of them.
    let before = unsafe {
        let (mut blocked, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut blocked);
        for fault in [
            libc::SIGBUS,
            libc::SIGSEGV,
            libc::SIGILL,
            libc::SIGFPE,
            libc::SIGSYS,
        ] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        before
    };
    let spawned = spawn();
    // SAFETY: `before` is the set that the call above filled.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
    spawned
}
