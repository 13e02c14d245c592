//! Builds release 0.1 from the repository's history, and talks to it through `driver.rs`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

const COMMIT: &str = "a0462c430d5c2fb465b0ac6c7ab61c397934c5bb";
const DRIVER: &str = include_str!("driver.rs");

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(build);

fn run(command: &mut Command, advice: &str) {
    let problem = match command.output() {
        Ok(output) if output.status.success() => return,
        Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
        Err(error) => error.to_string(),
    };
    panic!("{advice}\n{command:?} failed: {problem}");
}

/// The files keep their commit's time, so cargo compiles them only the first time.
fn build() -> PathBuf {
    let tree = Path::new(env!("CARGO_TARGET_TMPDIR")).join("release-0.1");
    fs::create_dir_all(&tree).unwrap();
    run(
        Command::new("git")
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .args(["archive", "--output"])
            .arg(tree.join("source.tar"))
            .args([COMMIT, "Cargo.toml", "Cargo.lock", "build.rs", "src"])
            .arg("tests/cli")
            .arg("tests/install"),
        "These tests build release 0.1 from the history, and git cannot find it. Run them in a \
         full clone; `git fetch --unshallow` completes a shallow one.",
    );
    run(
        Command::new("tar")
            .current_dir(&tree)
            .args(["-xf", "source.tar"]),
        "Release 0.1 cannot be unpacked.",
    );
    let driver = tree.join("src/bin/driver.rs");
    if fs::read_to_string(&driver).ok().as_deref() != Some(DRIVER) {
        fs::write(driver, DRIVER).unwrap();
    }
    run(
        Command::new(env!("CARGO"))
            .current_dir(&tree)
            .args(["build", "--locked", "--no-default-features"])
            .args(["--bin", "driver", "--target-dir", "target"])
            .env("CARGO_PROFILE_DEV_OPT_LEVEL", "0")
            .env("CARGO_PROFILE_DEV_DEBUG", "false"),
        "Release 0.1 does not build.",
    );
    tree.join("target/debug/driver")
}

/// A process that has release 0.1. It is killed when dropped.
pub struct Old {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Old {
    pub fn start() -> Self {
        let mut command = Command::new(&*PROGRAM);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        Self { child, replies }
    }

    /// The driver's reply to a command about the first `keys` keys.
    pub fn call(&mut self, command: &str, keys: u32, store: &Path) -> String {
        let requests = self.child.stdin.as_mut().unwrap();
        writeln!(requests, "{command} {keys} {}", store.display()).unwrap();
        let mut reply = String::new();
        self.replies.read_line(&mut reply).unwrap();
        assert!(!reply.is_empty(), "release 0.1 died during {command}");
        reply.trim_end().to_owned()
    }
}

impl Drop for Old {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
