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

pub struct Disk {
    root: PathBuf,
}

impl Disk {
    /// Runs `test` alone. The mounts end with its process.
    #[track_caller]
    pub fn with(test: impl FnOnce(&Self)) {
        let unshare: &[_] = match rustix::process::geteuid().is_root() {
            true => &["unshare", "--mount"],
            false => &["unshare", "--mount", "--map-root-user"],
        };
        process::alone_behind(unshare, |place| {
            let root = place.join("disk");
            fs::create_dir(&root).unwrap();
            if let Ok(mkfs) = std::env::var("EVERBLOOM_MKFS") {
                let image = place.join("image");
                File::create(&image).unwrap().set_len(300 << 20).unwrap();
                run(&mkfs, &["-q"], &[&image]);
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

    /// Mounts the disk a second time, read-only, and returns where.
    pub fn read_only_view(&self) -> PathBuf {
        let view = self.root.with_file_name("view");
        fs::create_dir(&view).unwrap();
        run("mount", &["--bind", "-o", "ro"], &[&self.root, &view]);
        view
    }
}
