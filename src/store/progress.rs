//! Telling a caller how far long work has come, and letting the caller stop it.

use std::ops::ControlFlow;

use crate::{Error, ErrorKind, Result};

/// What a progress callback may return: `()` to always go on, or a [`ControlFlow`].
///
/// After `Break`, the call fails with [`ErrorKind::Cancelled`], and leaves everything as it was.
pub trait ProgressReply {
    /// Whether the work should stop.
    fn cancels(self) -> bool;
}

impl ProgressReply for () {
    fn cancels(self) -> bool {
        false
    }
}

impl ProgressReply for ControlFlow<()> {
    fn cancels(self) -> bool {
        self.is_break()
    }
}

/// A callback that gets the work done and the total. If it returns an error, the work stops.
pub type Report<'a> = &'a mut dyn FnMut(u64, u64) -> Result<()>;

/// Turns a caller's callback into a [`Report`].
pub fn cancellable<R: ProgressReply>(
    mut callback: impl FnMut(u64, u64) -> R,
) -> impl FnMut(u64, u64) -> Result<()> {
    move |done, total| match callback(done, total).cancels() {
        true => Err(Error::new(
            ErrorKind::Cancelled,
            "the call was cancelled, and changed nothing",
        )),
        false => Ok(()),
    }
}

/// Counts work toward a known total.
pub struct Progress<'a> {
    report: Report<'a>,
    done: u64,
    total: u64,
}

impl<'a> Progress<'a> {
    pub fn start(report: Report<'a>, total: u64) -> Result<Self> {
        report(0, total)?;
        Ok(Self {
            report,
            done: 0,
            total,
        })
    }

    /// Adds to the work done. It reports only about once in a million units, since the callback may be
    /// a slow call into another language.
    pub fn advance(&mut self, units: u64) -> Result<()> {
        let before = self.done;
        self.done += units;
        match before >> 20 == self.done >> 20 {
            true => Ok(()),
            false => (self.report)(self.done.min(self.total), self.total),
        }
    }

    /// Reports that all is done. This is the callback's last chance to cancel, so call it before
    /// making any change that cannot be undone.
    pub fn finish(self) -> Result<()> {
        (self.report)(self.total, self.total)
    }
}

/// Reports several stages of work, each with a total of its own, as one.
pub struct Stages<'a> {
    report: Report<'a>,
    done: u64,
    total: u64,
}

impl<'a> Stages<'a> {
    pub fn new(report: Report<'a>, total: u64) -> Self {
        Self {
            report,
            done: 0,
            total,
        }
    }

    /// The report of the next stage, at whose end this share of all the work is done.
    pub fn until(&mut self, share: f64) -> impl FnMut(u64, u64) -> Result<()> {
        let start = self.done;
        let length = (share * self.total as f64 - start as f64).max(0.0);
        move |done, total| {
            let own = length * done as f64 / total.max(1) as f64;
            self.done = self.total.min(start + own as u64);
            (self.report)(self.done, self.total)
        }
    }

    /// As [`Progress::finish`].
    pub fn finish(self) -> Result<()> {
        (self.report)(self.total, self.total)
    }
}
