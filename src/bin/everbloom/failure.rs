//! How a failed run ends.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::AnsiColor;
use everbloom::ErrorKind;

use crate::signals::Stopped;

/// The store at this path has no room for the next line.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is full")]
pub struct Full(pub PathBuf);

/// Prints `error` with what to do next, and gives the exit status.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if let Some(stopped) = error.downcast_ref::<Stopped>() {
        stopped.end_process();
    }
    let red = AnsiColor::Red.on_default().bold();
    let cyan = AnsiColor::Cyan.on_default().bold();
    let mut message = format!("{red}error:{red:#} {error:#}\n");
    if let Some(hint) = hint(error) {
        message += &format!("{cyan}hint:{cyan:#} {hint}\n");
    }
    // There is nowhere left to report a failure of standard error.
    let _ = anstream::stderr().write_all(message.as_bytes());
    ExitCode::from(2)
}

/// The library knows nothing of flags, so they are named here.
fn hint(error: &anyhow::Error) -> Option<&'static str> {
    if let Some(cause) = error.downcast_ref::<io::Error>() {
        return system_hint(cause);
    }
    let (kind, os_error) = match error.downcast_ref::<everbloom::Error>() {
        Some(error) => (error.kind(), error.os_error()),
        None => error.is::<Full>().then_some((ErrorKind::Full, None))?,
    };
    Some(match kind {
        ErrorKind::NotFound if os_error.is_some() => "check that the directory above it exists",
        ErrorKind::NotFound => {
            "check the path; `add` and `dedupe` make a store if given --error-rate"
        }
        ErrorKind::AlreadyExists => {
            "`build` and `snapshot` can swap an existing store with --replace"
        }
        ErrorKind::NotAStore => "check the path: STORE is a directory, and comes before any FILE",
        ErrorKind::Damaged => {
            "`everbloom verify` lists the damage, and `everbloom repair` mends what it can"
        }
        ErrorKind::Locked => "give --wait, such as --wait 30s, to wait for the other writer",
        ErrorKind::Full => "give a larger --max-size, or make a new store with a larger --capacity",
        ErrorKind::NoSpace => "make room and run the command again",
        ErrorKind::PermissionDenied => "check the owner and mode, and how the disk is mounted",
        ErrorKind::Poisoned | ErrorKind::Replaced => "run the command again",
        ErrorKind::NetworkFileSystem => "give --single-host if no other host uses the store",
        ErrorKind::RateNotAccepted => "give --accept-rate to repair it all the same",
        ErrorKind::EmptyInput => "give --allow-empty to build a store with no keys",
        _ => return None,
    })
}

/// For a failure of the command's own input, output or threads.
fn system_hint(cause: &io::Error) -> Option<&'static str> {
    match cause.raw_os_error()? {
        libc::EBADF => Some("it is closed, or open in the wrong direction; check the redirections"),
        libc::ENOSPC | libc::EDQUOT => Some("make room and run the command again"),
        _ => None,
    }
}
