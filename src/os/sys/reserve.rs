//! Reserving a file's blocks on Linux, so that no store through its map finds the disk full.

use rustix::ioctl;

use super::*;

pub fn allocate(file: &File, before: &Metadata, length: u64) -> io::Result<()> {
    if before.len() == 0 {
        // btrfs overwrites in place only with this flag. Other file systems refuse it.
        let _ = fs::ioctl_getflags(file)
            .and_then(|flags| fs::ioctl_setflags(file, flags | fs::IFlags::NOCOW));
    } else {
        match fallocate(file, fs::FallocateFlags::UNSHARE_RANGE, length) {
            Ok(()) | Err(Errno::OPNOTSUPP | Errno::INVAL) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    match fallocate(file, fs::FallocateFlags::empty(), length) {
        // glibc's `posix_fallocate` would do this for us, but musl's would not.
        Err(Errno::OPNOTSUPP) => write_over_holes(file, before.len(), length),
        result => Ok(result?),
    }
}

/// Before Linux 6.12, tmpfs undoes a call that any signal interrupts. Under a profiler's timer a
/// long call would never finish, so each interruption halves the length that is asked for.
fn fallocate(file: &File, flags: fs::FallocateFlags, length: u64) -> Result<(), Errno> {
    let (mut done, mut step) = (0, length);
    while done < length {
        match fs::fallocate(file, flags, done, step.min(length - done)) {
            Ok(()) => done += step,
            Err(Errno::INTR) => step = (step / 2).next_multiple_of(BLOCK_BYTES as u64),
            Err(errno) => return Err(errno),
        }
    }
    Ok(())
}

/// The smallest hole that a file system may leave.
const BLOCK_BYTES: usize = 512;

/// Reserves blocks by writing to them. No one else may be writing to the file.
fn write_over_holes(file: &File, old_length: u64, length: u64) -> io::Result<()> {
    const CHUNK_BYTES: usize = 64 << 10;
    let mut buffer = vec![0; CHUNK_BYTES];
    for start in (0..length).step_by(CHUNK_BYTES) {
        let chunk = &mut buffer[..CHUNK_BYTES.min((length - start) as usize)];
        let existing = chunk.len().min(old_length.saturating_sub(start) as usize);
        chunk.fill(0);
        file.read_exact_at(&mut chunk[..existing], start)?;
        let may_be_hole = |block: &[u8]| block.iter().all(|&byte| byte == 0);
        if existing < chunk.len() || chunk.chunks(BLOCK_BYTES).any(may_be_hole) {
            within_size_limit(start + chunk.len() as u64)?;
            file.write_all_at(chunk, start)?;
        }
    }
    Ok(())
}

pub fn bytes_to_allocate(file: &File, before: &Metadata, length: u64) -> io::Result<u64> {
    const ZFS: u32 = 0x2fc1_2fc1;
    if magic(file)? == ZFS {
        // ZFS cannot reserve. It only checks that this much is free, whatever the file has.
        return Ok(length + length / 10);
    }
    let own = unshared_bytes(file, length).unwrap_or(before.blocks() * 512);
    Ok(length.saturating_sub(own))
}

/// On XFS, `cp` makes a file share its blocks with the copy, and nothing can forbid that. A store
/// to a shared block needs a new one, so this takes them all back while there is room.
///
/// It looks only at the first few extents from `offset` on, since a file may have millions. A copy
/// shares every written block, so it goes unseen only if nearly all were rewritten since.
pub fn unshare_if_copied(file: &File, offset: u64) -> io::Result<()> {
    const XFS: u32 = 0x5846_5342;
    let is_shared = |found: Vec<Extent>| found.iter().any(Extent::is_shared);
    if magic(file)? != XFS || !extents(file, offset).is_some_and(is_shared) {
        return Ok(());
    }
    let before = file.metadata()?;
    let needed = bytes_to_allocate(file, &before, before.len())?;
    if free_space(file)?.is_some_and(|free| free < needed) {
        let message = format!(
            "a copy of it shares its blocks, and the disk lacks the {needed} bytes to separate \
             them; delete the copy or free that much"
        );
        return Err(io::Error::new(io::ErrorKind::StorageFull, message));
    }
    allocate(file, &before, before.len())
}

/// How many of the first `length` bytes are neither in a hole nor shared with a reflinked copy.
/// `None` where the file system cannot say.
fn unshared_bytes(file: &File, length: u64) -> Option<u64> {
    let (mut done, mut unshared) = (0, 0);
    while done < length {
        let found = extents(file, done)?;
        if found.is_empty() {
            break;
        }
        for extent in found {
            let end = length.min(extent.start + extent.length);
            if !extent.is_shared() {
                unshared += end.saturating_sub(extent.start.max(done));
            }
            done = end;
        }
    }
    Some(unshared)
}

/// The kernel's `struct fiemap_extent`.
#[derive(Clone, Default)]
#[repr(C)]
struct Extent {
    start: u64,
    physical: u64,
    length: u64,
    reserved: [u64; 2],
    flags: u32,
    padding: [u32; 3],
}

impl Extent {
    fn is_shared(&self) -> bool {
        const SHARED: u32 = 0x2000;
        self.flags & SHARED != 0
    }
}

/// The next few extents from `start` on, or `None` where the file system cannot say.
fn extents(file: &File, start: u64) -> Option<Vec<Extent>> {
    const WANTED: usize = 32;
    /// The kernel's `struct fiemap`.
    #[derive(Default)]
    #[repr(C)]
    struct Request {
        start: u64,
        length: u64,
        flags: u32,
        extents_found: u32,
        extents_wanted: u32,
        reserved: u32,
        extents: [Extent; WANTED],
    }
    const FIEMAP: ioctl::Opcode = ioctl::opcode::read_write::<[u64; 4]>(b'f', 11);

    let mut request = Request {
        start,
        length: u64::MAX - start,
        extents_wanted: WANTED as u32,
        ..Request::default()
    };
    // SAFETY: the request has the layout that this call reads, and room for what it asks for.
    unsafe { ioctl::ioctl(file, ioctl::Updater::<FIEMAP, _>::new(&mut request)) }.ok()?;
    Some(request.extents[..request.extents_found as usize].to_vec())
}

/// On tmpfs, even a load from a hole takes a page, and raises SIGBUS if there is none.
pub fn back_holes(file: &File, map: &MmapRaw) -> io::Result<()> {
    const TMPFS: u32 = 0x0102_1994;
    let holes = (map.len() as u64).saturating_sub(file.metadata()?.blocks() * 512);
    if holes == 0 || magic(file)? != TMPFS {
        return Ok(());
    }
    if free_space(file)?.is_some_and(|free| free < holes) {
        return Err(Errno::NOSPC.into());
    }
    match map.advise(Advice::PopulateRead) {
        Err(error) if error.raw_os_error() == Some(libc::EFAULT) => Err(Errno::NOSPC.into()),
        // Linux before 5.14 lacks the call.
        _ => Ok(()),
    }
}
