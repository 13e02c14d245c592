//! A store works under a seccomp filter that kills, and where permissions cannot be set.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use everbloom::{RepairOptions, ShipOptions, repair, snapshot};
use libc::*;
use rustix::process::{Gid, geteuid};

use crate::support::process::{Fork, NOBODY, alone, unprivileged};
use crate::support::*;

/// A part of systemd's `@system-service`, with nothing from `@privileged` or `@resources`.
#[rustfmt::skip]
const SERVICE_CALLS: &[c_long] = &[
    SYS_brk, SYS_capget, SYS_clock_gettime, SYS_clock_nanosleep, SYS_close, SYS_exit_group,
    SYS_fallocate, SYS_fchmod, SYS_fcntl, SYS_fdatasync, SYS_fgetxattr, SYS_flock,
    SYS_fremovexattr, SYS_fsetxattr, SYS_fstat, SYS_fstatfs, SYS_fsync, SYS_ftruncate, SYS_futex,
    SYS_getcwd, SYS_getdents64, SYS_getegid, SYS_getgroups, SYS_getrandom, SYS_getrusage,
    SYS_gettid, SYS_ioctl, SYS_lseek, SYS_madvise, SYS_mkdirat, SYS_mmap, SYS_mprotect, SYS_mremap,
    SYS_msync, SYS_munmap, SYS_newfstatat, SYS_openat, SYS_prctl, SYS_pread64, SYS_pwrite64,
    SYS_read, SYS_readlinkat, SYS_renameat2, SYS_sched_yield, SYS_statx, SYS_syncfs, SYS_unlinkat,
    SYS_write,
    // Reading a limit is in `@default`. Only `setrlimit` is in `@resources`.
    SYS_prlimit64,
    // For the log and its thread.
    SYS_clone, SYS_clone3, SYS_exit, SYS_rseq, SYS_rt_sigprocmask, SYS_sched_getaffinity,
    SYS_set_robust_list, SYS_sigaltstack,
    #[cfg(target_arch = "x86_64")] SYS_sync_file_range,
    #[cfg(target_arch = "x86_64")] SYS_fadvise64,
    #[cfg(target_arch = "x86_64")] SYS_readlink,
    #[cfg(target_arch = "x86_64")] SYS_renameat,
    // The libc crate does not name `sync_file_range`, `fadvise64` and `renameat` here.
    #[cfg(target_arch = "aarch64")] 84,
    #[cfg(target_arch = "aarch64")] 223,
    #[cfg(target_arch = "aarch64")] 38,
];

/// Opens or creates, grows, logs, copies, replaces, repairs and rebuilds the store in `place`.
fn live_a_whole_life(place: &Path) {
    let [store, copy] = ["store", "copy"].map(|name| place.join(name));
    let writer = everbloom::Writer::open_or_create(&store, &options(0.01, 100)).unwrap();
    insert_all(&writer, 0..5000);
    log::start_log(&writer);
    log::stream(&writer, 5000..10_000);
    assert_whole(&store, 0..10_000);
    writer.sync_with_bookmark(b"mark").unwrap();
    writer.close().unwrap();
    for (from, to) in [(&store, &copy), (&copy, &store)] {
        snapshot(from, to, &ShipOptions::new().replace(true), |_, _| ()).unwrap();
    }
    files::zero_end(&store.join("0000.filter"), 1);
    repair(&store, &RepairOptions::new().accept_rate(true), |_, _| ()).unwrap();
    assert_whole(&store, 0..10_000);
    build(&copy, 0..100).unwrap();
    assert_whole(&copy, 0..100);
}

#[test]
fn a_hardened_service_is_not_killed() {
    alone(|place| {
        let service = |name| {
            let home = place.join(name);
            fs::create_dir(&home).unwrap();
            seccomp::allow_only(SERVICE_CALLS);
            live_a_whole_life(&home);
        };
        files::set_mode(place, 0o777);
        Fork::run(|| service("own")).finish();
        unprivileged(|| service("unprivileged"));
    });
}

/// Only root can make another user's files. For anyone else, these are the user's own.
#[test]
fn nor_is_one_that_writes_to_another_users_store() {
    const TEAM: u32 = 1234;
    // Through the group in a setgid directory, and through the rights that everyone has.
    let sharings = [(0o2770, Some(Gid::from_raw(TEAM))), (0o777, None)];
    alone(|place| {
        for (mode, membership) in sharings {
            let home = place.join(format!("{mode:o}"));
            let store = home.join("store");
            fs::create_dir(&home).unwrap();
            drop(store_with(&store, &options(0.01, 100), 0..10));
            let is_root = geteuid().is_root();
            if is_root {
                for path in files::paths(&store).chain([store.clone(), home.clone()]) {
                    chown(path, Some(NOBODY - 1), Some(TEAM)).unwrap();
                }
            }
            files::set_modes(&store, mode, mode & 0o666);
            files::set_mode(&home, mode);
            Fork::run(|| {
                if is_root {
                    rustix::thread::set_thread_groups(membership.as_slice()).unwrap();
                }
                unprivileged(|| {
                    seccomp::allow_only(SERVICE_CALLS);
                    live_a_whole_life(&home);
                });
            })
            .finish();
            let manifest = fs::metadata(store.join("MANIFEST")).unwrap();
            assert_eq!(manifest.mode() & 0o777, mode & 0o666);
            assert_eq!(manifest.gid() == TEAM, is_root && membership.is_some());
        }
    });
}

#[test]
fn where_modes_cannot_be_set_files_stay_private() {
    alone(|place| {
        for errno in [EPERM, EACCES, EOPNOTSUPP] {
            let home = place.join(errno.to_string());
            fs::create_dir(&home).unwrap();
            Fork::run(|| {
                rustix::process::umask(0o027.into());
                drop(store_with(&home.join("store"), &options(0.01, 100), 0..10));
                rustix::process::umask(0.into());
                seccomp::fail(&[SYS_fchmod, SYS_fchown, SYS_fsetxattr], errno);
                live_a_whole_life(&home);
            })
            .finish();
            for file in files::paths(&home.join("store")) {
                assert_eq!(fs::metadata(file).unwrap().mode() & 0o777, 0o600);
            }
        }
    });
}
