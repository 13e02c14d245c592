//! Other processes. Each is this test binary, started again to run only the current test.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicU64;

use memmap2::MmapRaw;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use super::wait_until;

const ROLE: &str = "EVERBLOOM_TEST_ROLE";
const PLACE: &str = "EVERBLOOM_TEST_PLACE";
/// Unlike 0, this cannot come from a run that matched no test.
const FINISHED: i32 = 42;
pub const NOBODY: u32 = 65534;

/// Killed when dropped.
pub struct Child(pub std::process::Child);

impl Child {
    /// Starts the current test again, behind the command `wrapper`, to play `role` at `place`.
    pub fn start(wrapper: &[&str], role: &str, place: &Path) -> Self {
        let binary = std::env::current_exe().unwrap();
        let words = [wrapper, &[binary.to_str().unwrap()]].concat();
        let child = Command::new(words[0])
            .args(&words[1..])
            .args(["--exact", "--nocapture"])
            .arg(std::thread::current().name().unwrap())
            .envs([(ROLE, role.as_ref()), (PLACE, place.as_os_str())])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn();
        Self(child.unwrap_or_else(|cause| panic!("cannot run {}: {cause}", words[0])))
    }

    #[track_caller]
    pub fn finish(mut self) {
        wait_until(|| self.0.try_wait().unwrap().is_some());
        let status = self.0.wait().unwrap();
        assert_eq!(status.code(), Some(FINISHED), "the child ended by {status}");
    }

    /// Waits for something that the child does while it lives.
    #[track_caller]
    pub fn wait_until(&mut self, mut condition: impl FnMut() -> bool) {
        wait_until(|| {
            assert_eq!(self.0.try_wait().unwrap(), None, "the child ended");
            condition()
        });
    }

    /// Sends SIGSTOP, and waits until all of the child's threads have stopped.
    #[track_caller]
    pub fn stop(&self) {
        let pid = Pid::from_child(&self.0);
        kill_process(pid, Signal::STOP).unwrap();
        let (_, status) = waitpid(Some(pid), WaitOptions::UNTRACED).unwrap().unwrap();
        assert!(status.stopped(), "the child ended");
    }

    pub fn resume(&self) {
        kill_process(Pid::from_child(&self.0), Signal::CONT).unwrap();
    }

    /// Ends the child's [`wait_for_dismissal`], and waits for it to finish.
    #[track_caller]
    pub fn dismiss(mut self) {
        self.0.stdin = None;
        self.finish();
    }

    /// Sends SIGKILL to a child that must still be running.
    #[track_caller]
    pub fn kill(&mut self) {
        use std::os::unix::process::ExitStatusExt;
        self.0.kill().unwrap();
        // Unlike `wait`, this leaves the child's standard input open.
        wait_until(|| self.0.try_wait().unwrap().is_some());
        let status = self.0.try_wait().unwrap().unwrap();
        assert_eq!(status.signal(), Some(libc::SIGKILL), "{status}");
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn is_child() -> bool {
    std::env::var_os(ROLE).is_some()
}

/// Tells whoever runs the current test that it does less than it could.
pub fn note(limit: &str) {
    if !is_child() {
        let note = format!("note: {} {limit}\n", std::thread::current().name().unwrap());
        // The test harness would hide what `eprintln!` prints.
        std::io::stderr().write_all(note.as_bytes()).unwrap();
    }
}

/// If this process was started to play `role`, does that and exits.
pub fn play(role: &str, act: impl FnOnce(&Path)) {
    if std::env::var_os(ROLE).is_some_and(|own| own == role) {
        act(&PathBuf::from(std::env::var_os(PLACE).unwrap()));
        std::process::exit(FINISHED);
    }
}

/// Returns once the parent has dropped its [`Child`], or died.
pub fn wait_for_dismissal() {
    std::io::read_to_string(std::io::stdin()).unwrap();
}

/// Runs `test` with an empty directory, in a process where no other test runs.
#[track_caller]
pub fn alone(test: impl FnOnce(&Path)) {
    alone_behind(&[], test);
}

#[track_caller]
pub fn alone_behind(wrapper: &[&str], test: impl FnOnce(&Path)) {
    play("alone", test);
    // Not under the user's own temporary directory, which other users may be unable to enter.
    let place = tempfile::tempdir_in("/tmp").unwrap();
    super::files::set_mode(place.path(), 0o755);
    Child::start(wrapper, "alone", place.path()).finish();
}

/// A forked copy of this process. Fork only in a test that runs [`alone`].
#[must_use]
pub struct Fork(libc::pid_t);

impl Fork {
    pub fn run(act: impl FnOnce()) -> Self {
        // SAFETY: the child runs only `act`, and leaves without unwinding into the parent's code.
        match unsafe { libc::fork() } {
            -1 => panic!("cannot fork: {}", std::io::Error::last_os_error()),
            0 => {
                // SAFETY: takes no pointers. It ends a child that hangs.
                unsafe { libc::alarm(super::PATIENCE.as_secs() as u32) };
                let acted = std::panic::catch_unwind(std::panic::AssertUnwindSafe(act));
                // SAFETY: takes no pointers.
                unsafe { libc::_exit(acted.is_err().into()) }
            }
            child => Self(child),
        }
    }

    #[track_caller]
    pub fn finish(self) {
        let mut status = 0;
        // SAFETY: the pointer is to a live integer.
        assert_eq!(unsafe { libc::waitpid(self.0, &mut status, 0) }, self.0);
        assert_eq!(status, 0, "the fork's wait status");
    }
}

/// Runs `act` in a fork that permissions bind: as another user where we may become one, and
/// otherwise as this user without capabilities.
#[track_caller]
pub fn unprivileged(act: impl FnOnce()) {
    Fork::run(|| {
        const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
        let (mut header, none) = ([CAPABILITY_VERSION_3, 0], [0_u32; 6]);
        // SAFETY: the pointers are to live arrays with the layout that `capset` asks for.
        unsafe {
            libc::setgid(NOBODY);
            libc::setuid(NOBODY);
            let dropped = libc::syscall(libc::SYS_capset, header.as_mut_ptr(), none.as_ptr());
            assert_eq!(dropped, 0);
        }
        act();
    })
    .finish();
}

/// Makes a process of root's into one of this user, who has a group of their own and is in `group`.
pub fn become_user(user: u32, group: u32) {
    // SAFETY: the pointer is to one live group.
    let outcomes = unsafe {
        [
            libc::setgroups(1, &group),
            libc::setgid(user),
            libc::setuid(user),
        ]
    };
    assert_eq!(outcomes, [0; 3]);
}

/// Runs `act` in a fork that has closed its standard streams, as a daemon may. It is given a
/// function that prints to all three anyway.
#[track_caller]
pub fn without_standard_streams(act: impl FnOnce(fn(&[u8]))) {
    Fork::run(|| {
        for stream in 0..3 {
            // SAFETY: nothing in this process owns these descriptors.
            unsafe { libc::close(stream) };
        }
        act(|bytes| {
            for stream in 0..3 {
                // SAFETY: the pointer and length are those of a live slice.
                unsafe { libc::write(stream, bytes.as_ptr().cast(), bytes.len()) };
            }
        });
    })
    .finish();
}

/// Runs `act` while `file` has a write lease, which is given up only once `act` asks for the file.
/// Use it only in a test that runs [`alone`].
pub fn while_leased(file: File, act: impl FnOnce() + Send) {
    // SAFETY: these calls take no pointers, and the descriptor is open.
    let lease = |command, kind: i32| unsafe { libc::fcntl(file.as_raw_fd(), command, kind) };
    // SAFETY: installs no handler. The kernel asks for the lease with this signal.
    unsafe { libc::signal(libc::SIGIO, libc::SIG_IGN) };
    assert_eq!(lease(libc::F_SETLEASE, libc::F_WRLCK), 0);
    std::thread::scope(|scope| {
        scope.spawn(act);
        wait_until(|| lease(libc::F_GETLEASE, 0) != libc::F_WRLCK);
        assert_eq!(lease(libc::F_SETLEASE, libc::F_UNLCK), 0);
    });
}

/// Numbers that processes share through a file. They start at zero.
pub struct SharedNumbers(MmapRaw);

impl SharedNumbers {
    pub fn at(path: &Path, count: u64) -> Self {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let file = options.open(path).unwrap();
        file.set_len(8 * count).unwrap();
        Self(MmapRaw::map_raw(&file).unwrap())
    }
}

impl std::ops::Deref for SharedNumbers {
    type Target = [AtomicU64];

    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the map is aligned, has this length, lives as long as `self`, and is used only so.
        unsafe { std::slice::from_raw_parts(self.0.as_mut_ptr().cast(), self.0.len() / 8) }
    }
}

pub struct SharedNumber(SharedNumbers);

impl SharedNumber {
    pub fn at(path: &Path) -> Self {
        Self(SharedNumbers::at(path, 1))
    }
}

impl std::ops::Deref for SharedNumber {
    type Target = AtomicU64;

    fn deref(&self) -> &AtomicU64 {
        &self.0[0]
    }
}
