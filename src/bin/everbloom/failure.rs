//! How a failed run ends.

use std::io::Write;
use std::process::ExitCode;

use anstyle::AnsiColor;
use everbloom::ErrorKind;

use crate::signals::Stopped;

/// What to do about a store that has no room for another key.
pub const WHEN_FULL: &str = "raise or remove the size cap with --max-size; \
    a store made with --no-growth has to be made again with a larger --capacity";

/// Prints `error` with what to do next, and gives the exit status.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if let Some(stopped) = error.downcast_ref::<Stopped>() {
        stopped.end_process();
    }
    let red = AnsiColor::Red.on_default().bold();
    let cyan = AnsiColor::Cyan.on_default().bold();
    let mut message = format!("{red}error:{red:#} {error:#}\n");
    let cause = error.downcast_ref::<everbloom::Error>();
    if let Some(hint) = cause.and_then(|cause| hint(cause.kind())) {
        message += &format!("{cyan}hint:{cyan:#} {hint}\n");
    }
    // There is nowhere left to report a failure of standard error.
    let _ = anstream::stderr().write_all(message.as_bytes());
    ExitCode::from(2)
}

/// The library knows nothing of flags, so they are named here.
fn hint(kind: ErrorKind) -> Option<&'static str> {
    Some(match kind {
        ErrorKind::NotFound => {
            "check the path; `create`, `add` and `dedupe` make a store when given --error-rate"
        }
        ErrorKind::AlreadyExists => {
            "choose another path; `build` and `snapshot` can swap a store with --replace"
        }
        ErrorKind::NotAStore => "check the path: STORE is a directory, and comes before any FILE",
        ErrorKind::Damaged => {
            "`everbloom verify` lists the damage, and `everbloom repair` mends it"
        }

        ErrorKind::Locked => "give --wait, such as --wait 30s, to wait for the other writer",
        ErrorKind::Full => WHEN_FULL,
        ErrorKind::NoSpace => "make room and run the command again",
        ErrorKind::PermissionDenied => "check the owner and mode, and how the disk is mounted",
        ErrorKind::Poisoned | ErrorKind::Replaced => "run the command again",
        ErrorKind::NetworkFileSystem => "give --single-host if no other host uses the store",
        ErrorKind::RateNotAccepted => "give --accept-rate to repair it all the same",
        ErrorKind::EmptyInput => "give --allow-empty to build a store with no keys",
        _ => return None,
    })
}
