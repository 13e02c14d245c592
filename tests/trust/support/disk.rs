//! A small file system of the test's own, in a private mount namespace.
//!
//! It is a tmpfs. As root, `EVERBLOOM_MKFS=mkfs.xfs` (or another) makes it a loop-mounted image.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{files, process};

pub fn run(program: &str, words: &[&str], paths: &[&Path]) {
    let mut command = Command::new(program);
    command.args(words).args(paths.iter().map(OsStr::new));
    assert!(command.status().unwrap().success(), "{command:?}");
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub struct Disk {
    root: PathBuf,
}

impl Disk {
    /// Runs `test` alone. The mounts end with its process.
    #[track_caller]
    pub fn with(test: impl FnOnce(&Self)) {
        Self::made_by(std::env::var("EVERBLOOM_MKFS").ok().as_deref(), test);
    }

    /// The same on XFS, which only root can mount. Anyone else gets a tmpfs, and is told so.
    #[track_caller]
    pub fn with_xfs(test: impl FnOnce(&Self)) {
        let may_mount = File::open("/dev/loop-control").is_ok() && is_root();
        if !may_mount {
            process::note("runs on tmpfs; run it as root to test XFS");
        }
        Self::made_by(may_mount.then_some("mkfs.xfs"), test);
    }

    #[track_caller]
    fn made_by(mkfs: Option<&str>, test: impl FnOnce(&Self)) {
        let unshare: &[_] = match is_root() {
            true => &["unshare", "--mount"],
            false => &["unshare", "--mount", "--map-root-user"],
        };
        process::alone_behind(unshare, |place| {
            let root = place.join("disk");
            fs::create_dir(&root).unwrap();
            if let Some(mkfs) = mkfs {
                let image = place.join("image");
                File::create(&image).unwrap().set_len(300 << 20).unwrap();
                run(mkfs, &["-q"], &[&image]);
                run("mount", &["-o", "loop"], &[&image, &root]);
            } else {
                run(
                    "mount",
                    &["-t", "tmpfs", "-o", "size=16m", "none"],
                    &[&root],
                );
            }
            files::set_mode(&root, 0o755);
            test(&Self { root });
        });
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn is_xfs(&self) -> bool {
        rustix::fs::statfs(&self.root).unwrap().f_type == libc::XFS_SUPER_MAGIC
    }

    pub fn free_bytes(&self) -> u64 {
        let space = rustix::fs::statvfs(&self.root).unwrap();
        space.f_bavail * space.f_frsize
    }

    /// Takes all of the free space.
    pub fn fill(&self) {
        let mut options = File::options();
        let ballast = options.append(true).create(true).open(self.path("ballast"));
        let mut ballast = ballast.unwrap();
        // A sync may give back some of what was reserved.
        for size in [1 << 20, files::PAGE, files::PAGE] {
            let bytes = vec![1; size];
            let full = std::iter::repeat_with(|| ballast.write_all(&bytes)).find_map(Result::err);
            assert_eq!(full.unwrap().kind(), ErrorKind::StorageFull);
            rustix::fs::syncfs(&ballast).unwrap();
        }
    }

    /// Takes all of the free space but about `bytes`.
    pub fn fill_but(&self, bytes: u64) {
        self.fill();
        let ballast = File::options().write(true).open(self.path("ballast"));
        let ballast = ballast.unwrap();
        let length = ballast.metadata().unwrap().len();
        ballast.set_len(length - bytes).unwrap();
        rustix::fs::syncfs(ballast).unwrap();
    }

    pub fn make_room(&self) {
        let ballast = File::create(self.path("ballast")).unwrap();
        rustix::fs::syncfs(ballast).unwrap();
    }

    /// Mounts an overlay over the directory `lower`, and returns where.
    pub fn overlay(&self, lower: &Path) -> PathBuf {
        let [upper, work, merged] = ["upper", "work", "merged"].map(|name| self.path(name));
        for directory in [&upper, &work, &merged] {
            fs::create_dir(directory).unwrap();
        }
        let [lower, upper, work] = [lower, &upper, &work].map(Path::display);
        let options = format!("userxattr,lowerdir={lower},upperdir={upper},workdir={work}");
        run(
            "mount",
            &["-t", "overlay", "-o", &options, "none"],
            &[&merged],
        );
        merged
    }

    /// Mounts an empty `/dev/shm` with these options over the last one, as a container has.
    pub fn new_shared_memory(&self, options: &str) {
        let words = ["-t", "tmpfs", "-o", options, "none"];
        run("mount", &words, &[Path::new(super::log::SHARED_MEMORY)]);
    }

    /// Mounts the disk a second time, read-only, and returns where.
    pub fn read_only_view(&self) -> PathBuf {
        let view = self.root.with_file_name("view");
        fs::create_dir(&view).unwrap();
        run("mount", &["--bind", "-o", "ro"], &[&self.root, &view]);
        view
    }
}
