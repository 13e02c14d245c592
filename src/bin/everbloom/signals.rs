//! Turns SIGHUP, SIGINT and SIGTERM into an error, so that a run ends by its usual path.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;
use std::{mem, ptr, thread};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, bounded, never};
use everbloom::ErrorKind;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// `timeout` and shells signal a process and also its group, which is one request and not two.
const ECHO: Duration = Duration::from_secs(1);

/// The signal, or zero. The handler itself sets it: Ctrl-C also kills whatever feeds the input, and
/// the end of input that follows must not be seen first and pass for success.
static CAUGHT: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
static ALARM: OnceLock<Receiver<()>> = OnceLock::new();

/// The run was cut short by this signal.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("stopped by signal {0}")]
pub struct Stopped(pub i32);

impl Stopped {
    /// Dies of the signal, which is how a shell knows to stop its loop too.
    pub fn end_process(self) {
        // If this fails, the caller goes on to exit with an error.
        let _ = emulate_default_handler(self.0);
    }
}

/// From now on the first signal only makes [`check`] fail. A later one ends the process at once.
///
/// A signal that the process was started ignoring, as by `nohup` or a script's `&`, stays ignored.
pub fn catch() -> Result<()> {
    let mut wanted = vec![SIGHUP, SIGINT, SIGTERM];
    wanted.retain(|&signal| !is_ignored(signal));
    for &signal in &wanted {
        flag::register_usize(signal, Arc::clone(&CAUGHT), signal as usize)
            .context("cannot catch signals")?;
    }
    let mut signals = Signals::new(wanted).context("cannot catch signals")?;
    // A signal that came between those calls rings no alarm.
    check()?;
    let (ring, alarm) = bounded(0);
    let watch = move || {
        signals.forever().next();
        drop(ring);
        thread::sleep(ECHO);
        signals.pending().for_each(drop);
        if let Some(second) = signals.forever().next() {
            Stopped(second).end_process();
        }
    };
    thread::Builder::new()
        .spawn(watch)
        .context("cannot start a thread to watch for signals")?;
    ALARM.get_or_init(|| alarm);
    Ok(())
}

#[allow(unsafe_code)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`. With a null new action, the call changes nothing
    // and only writes the current action to `current`.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

/// Makes a write past the file-size limit fail, where it would kill the process.
pub fn survive_file_size_limit() -> Result<()> {
    let ignored = Arc::<AtomicBool>::default();
    flag::register(SIGXFSZ, ignored).context("cannot catch signals")?;
    Ok(())
}

/// Fails once a signal has been caught.
pub fn check() -> Result<(), Stopped> {
    match CAUGHT.load(Ordering::SeqCst) {
        0 => Ok(()),
        signal => Err(Stopped(signal as i32)),
    }
}

/// A channel that becomes ready, for good, when a signal is caught.
pub fn alarm() -> Receiver<()> {
    ALARM.get().cloned().unwrap_or_else(never)
}

/// Runs a library call whose progress callback cancels it after a signal, and tells that apart from
/// the call's own outcome.
pub fn stoppable<T>(
    call: impl FnOnce() -> everbloom::Result<T>,
) -> Result<everbloom::Result<T>, Stopped> {
    match (call(), check()) {
        (Err(error), Err(stopped)) if error.kind() == ErrorKind::Cancelled => Err(stopped),
        (outcome, _) => Ok(outcome),
    }
}
