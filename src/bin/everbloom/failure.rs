//! How a failed run ends.

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::AnsiColor;
use everbloom::ErrorKind;
use signal_hook::consts::SIGPIPE;

use crate::signals::Stopped;

/// A failure, and what it has left behind that the user must know before trying again.
#[derive(Debug, thiserror::Error)]
#[error("{cause:#}; {note}")]
pub struct Noted {
    pub cause: anyhow::Error,
    pub note: String,
}

/// Prints `error` with what to do next, and gives the exit status.
pub fn report(error: &anyhow::Error) -> ExitCode {
    let (error, note) = match error.downcast_ref::<Noted>() {
        Some(noted) => (&noted.cause, Some(noted.note.as_str())),
        None => (error, None),
    };
    let stopped = error.downcast_ref::<Stopped>();
    // A signal ends the run quietly unless there is a note, and a closed pipe always does.
    if stopped.is_none_or(|stopped| note.is_some() && stopped.0 != SIGPIPE) {
        let red = AnsiColor::Red.on_default().bold();
        let cyan = AnsiColor::Cyan.on_default().bold();
        let mut message = format!("{red}error:{red:#} {error:#}\n");
        for (label, text) in [("hint", hint(error)), ("note", note)] {
            message.extend(text.map(|text| format!("{cyan}{label}:{cyan:#} {text}\n")));
        }
        // There is nowhere left to report a failure of standard error.
        let _ = anstream::stderr().write_all(message.as_bytes());
    }
    if let Some(stopped) = stopped {
        stopped.end_process();
    }
    ExitCode::from(2)
}

/// The library knows nothing of flags, so they are named here.
fn hint(error: &anyhow::Error) -> Option<&'static str> {
    if let Some(cause) = error.downcast_ref::<io::Error>() {
        return system_hint(cause);
    }
    let error = error.downcast_ref::<everbloom::Error>()?;
    Some(match error.kind() {
        ErrorKind::NotFound if error.os_error().is_some() => {
            "check that the directory above it exists"
        }
        ErrorKind::NotFound => {
            "check the path; `add` and `dedupe` make a store if given --error-rate"
        }
        ErrorKind::AlreadyExists => {
            "`build`, `snapshot`, `export`, `import` and `merge` take --replace"
        }
        ErrorKind::NotAStore => "check the path: STORE is a directory, and comes before any FILE",
        ErrorKind::Damaged => {
            "`everbloom verify` lists the damage, and `everbloom repair` mends what it can"
        }
        ErrorKind::InvalidArgument if error.to_string().ends_with("or confirm it") => {
            "give --confirm-time if the time is right"
        }
        ErrorKind::Locked => "give --wait, such as --wait 30s, to wait for the other writer",
        ErrorKind::Full => full_hint(&error.to_string())?,
        ErrorKind::NoSpace => "make room and run the command again",
        ErrorKind::PermissionDenied => "check the owner and mode, and how the disk is mounted",
        ErrorKind::Poisoned | ErrorKind::Replaced => "run the command again",
        ErrorKind::NetworkFileSystem => "give --single-host if no other host uses the store",
        ErrorKind::RateNotAccepted => "give --accept-rate to repair it all the same",
        ErrorKind::EmptyInput => "give --allow-empty to build a store with no keys",
        _ => return None,
    })
}

/// The flags for the cure that the library's message names. Only a size cap can be changed later.
fn full_hint(message: &str) -> Option<&'static str> {
    // The store's path comes first, and could contain any words.
    let (_, cause) = message.rsplit_once(" keys, since ")?;
    let cures = [
        (
            "raise the cap",
            "give a larger --max-size, or --max-size none",
        ),
        (
            "left no room",
            "make the new store with a larger --max-size",
        ),
        (
            "no growth",
            "make the new store without --no-growth, or with a larger --capacity",
        ),
        (
            "sub-filters",
            "make the new store with a larger --capacity, and a larger --max-size or none",
        ),
    ];
    let cure = cures.into_iter().find(|(words, _)| cause.contains(words));
    cure.map(|(_, hint)| hint)
}

/// For a failure of the command's own input, output or threads.
fn system_hint(cause: &io::Error) -> Option<&'static str> {
    match cause.raw_os_error()? {
        libc::EBADF => Some("it is closed, or open in the wrong direction; check the redirections"),
        libc::ENOSPC | libc::EDQUOT => Some("make room and run the command again"),
        _ => None,
    }
}
