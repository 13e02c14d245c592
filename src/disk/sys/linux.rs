//! The calls that are particular to Linux.

use std::os::fd::AsRawFd;

use rustix::ioctl;

use super::*;

pub fn allocate(file: &File, before: &Metadata, length: u64) -> Result<(), Errno> {
    if before.len() == 0 {
        // btrfs overwrites in place only with this flag. Other file systems refuse it.
        let _ = fs::ioctl_getflags(file)
            .and_then(|flags| fs::ioctl_setflags(file, flags | fs::IFlags::NOCOW));
    } else {
        match retry_on_intr(|| fs::fallocate(file, fs::FallocateFlags::UNSHARE_RANGE, 0, length)) {
            Ok(()) | Err(Errno::OPNOTSUPP | Errno::INVAL) => {}
            Err(errno) => return Err(errno),
        }
    }
    retry_on_intr(|| {
        // SAFETY: takes no pointers. Unlike the bare call, it works on every file system.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, length as i64) } {
            0 => Ok(()),
            errno => Err(Errno::from_raw_os_error(errno)),
        }
    })
}

/// False also where the file system cannot say.
pub fn has_hole_or_shared_block(file: &File, length: u64) -> bool {
    /// The kernel's `struct fiemap`, with room for one extent.
    #[derive(Default)]
    #[repr(C)]
    struct Request {
        start: u64,
        length: u64,
        flags: u32,
        extents_found: u32,
        extents_wanted: u32,
        reserved: u32,
        extent_start: u64,
        extent_physical: u64,
        extent_length: u64,
        extent_reserved: [u64; 2],
        extent_flags: u32,
        extent_padding: [u32; 3],
    }
    const FIEMAP: ioctl::Opcode = ioctl::opcode::read_write::<[u64; 4]>(b'f', 11);
    const SHARED: u32 = 0x2000;

    let mut start = 0;
    while start < length {
        let mut request = Request {
            start,
            length: length - start,
            extents_wanted: 1,
            ..Request::default()
        };
        // SAFETY: the request has the layout that this call reads and fills.
        if unsafe { ioctl::ioctl(file, ioctl::Updater::<FIEMAP, _>::new(&mut request)) }.is_err() {
            return false;
        }
        if request.extents_found == 0
            || request.extent_start > start
            || request.extent_flags & SHARED != 0
        {
            return true;
        }
        start = request.extent_start + request.extent_length;
    }
    false
}

/// On tmpfs, even a load from a hole takes a page, and raises SIGBUS if there is none.
pub fn back_holes(file: &File, map: &MmapRaw) -> io::Result<()> {
    const TMPFS: u32 = 0x0102_1994;
    if file.metadata()?.blocks() * 512 >= map.len() as u64
        || fs::fstatfs(file)?.f_type as u32 != TMPFS
    {
        return Ok(());
    }
    match map.advise(Advice::PopulateRead) {
        Err(error) if error.raw_os_error() == Some(libc::EFAULT) => Err(Errno::NOSPC.into()),
        // Linux before 5.14 lacks the call.
        _ => Ok(()),
    }
}

pub fn sync_file_system(file: &File) -> io::Result<()> {
    Ok(fs::syncfs(file)?)
}

/// Forgets the cached pages that are clean and unmapped, and so their large folios.
pub fn drop_cache(file: &File) {
    let _ = fs::fadvise(file, 0, None, fs::Advice::DontNeed);
}

pub fn is_on_network(directory: &File) -> io::Result<bool> {
    const NFS: u32 = 0x6969;
    const SMB: u32 = 0x517b;
    const SMB2: u32 = 0xfe53_4d42;
    const CIFS: u32 = 0xff53_4d42;
    const CEPH: u32 = 0x00c3_6400;
    const AFS: u32 = 0x6b41_4653;
    const PLAN9: u32 = 0x0102_1997;
    let magic = fs::fstatfs(directory)?.f_type as u32;
    Ok([NFS, SMB, SMB2, CIFS, CEPH, AFS, PLAN9].contains(&magic))
}
