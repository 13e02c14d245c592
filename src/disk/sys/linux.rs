//! The calls that are particular to Linux.

use rustix::ioctl;

use super::*;

pub const OWN_USAGE: libc::c_int = libc::RUSAGE_THREAD;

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
    if file.metadata()?.blocks() * 512 >= map.len() as u64 || magic(file)? != TMPFS {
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
    if bytes.is_empty() {
        if !acl(file)?.is_empty() {
            fs::fremovexattr(file, ACL)?;
        }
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

/// The file systems that other hosts may mount too.
const NETWORK: [u32; 13] = [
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
            (libc::FUSE_SUPER_MAGIC, true),
            (libc::OCFS2_SUPER_MAGIC, true),
            (libc::EXT4_SUPER_MAGIC, false),
            (libc::OVERLAYFS_SUPER_MAGIC, false),
        ] {
            assert_eq!(NETWORK.contains(&(magic as u32)), is_network, "{magic:#x}");
        }
    }
}
