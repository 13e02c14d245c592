//! What standard error shows of long work: a bar, then one line of summary.

use std::io::{self, IsTerminal, Read, Write};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::signals;

/// Work that is over sooner than this shows no bar.
const PATIENCE: Duration = Duration::from_millis(300);

/// What a bar counts.
#[derive(Clone, Copy)]
pub enum Unit {
    Bytes,
    Keys,
}

/// A progress bar, drawn only on a terminal and cleared when dropped.
pub struct Progress {
    bar: ProgressBar,
    reveal_at: Option<Instant>,
}

impl Progress {
    pub fn new(action: &'static str, unit: Unit, total: Option<u64>) -> Self {
        let template = match (unit, total) {
            (Unit::Bytes, None) => "{prefix} {spinner:.cyan} {bytes}, {bytes_per_sec}, {elapsed}",
            (Unit::Bytes, Some(_)) => {
                "{prefix} {bar:20.cyan} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left"
            }
            (Unit::Keys, _) => {
                "{prefix} {bar:20.cyan} {percent}% of the keys, {per_sec:0}, {eta} left"
            }
        };
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden());
        Self {
            bar: bar.with_style(style).with_prefix(action),
            reveal_at: Some(Instant::now() + PATIENCE),
        }
    }

    /// A callback for the library's long calls. It cancels the call once a signal has been caught;
    /// see [`signals::stoppable`].
    pub fn callback(action: &'static str, unit: Unit) -> impl FnMut(u64, u64) -> ControlFlow<()> {
        let mut progress = Self::new(action, unit, Some(0));
        move |done, total| {
            progress.bar.set_length(total);
            progress.bar.set_position(done);
            progress.reveal_when_due();
            match signals::check() {
                Ok(()) => ControlFlow::Continue(()),
                Err(_) => ControlFlow::Break(()),
            }
        }
    }

    /// Runs a library call that counts bytes and may first wait for a lock. A signal cancels it.
    pub fn during<T>(
        action: &'static str,
        call: impl FnOnce(&mut dyn FnMut(u64, u64) -> ControlFlow<()>) -> everbloom::Result<T>,
    ) -> Result<T> {
        let (mut show, mut catching) = (Self::callback(action, Unit::Bytes), None);
        // Signals are not caught before the work begins, since only dying can end a wait for the lock.
        let outcome = call(
            &mut |done, total| match catching.get_or_insert_with(signals::catch) {
                Ok(()) => show(done, total),
                Err(_) => ControlFlow::Break(()),
            },
        );
        catching.transpose()?;
        // Ctrl-C also ends the programs at the other end of a pipe, which may be noticed first.
        outcome.map_err(|error| match signals::check() {
            Err(stopped) => stopped.into(),
            Ok(()) => error.into(),
        })
    }

    /// A function that makes a reader advance the bar, on any thread.
    pub fn meter<R: Read>(&self) -> impl Fn(R) -> indicatif::ProgressBarIter<R> + use<R> {
        let bar = self.bar.clone();
        move |reader| bar.wrap_read(reader)
    }

    pub fn never_reveal(&mut self) {
        self.reveal_at = None;
    }

    pub fn reveal_when_due(&mut self) {
        if self.reveal_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// The line that ends a run. Scripts and cron get it only if they ask.
#[derive(Args)]
pub struct Summary {
    /// Print the summary line even if standard error is not a terminal
    #[arg(long)]
    summary: bool,

    #[arg(skip = Instant::now())]
    started: Instant,
}

impl Summary {
    /// For work whose output says enough when it is quick.
    pub fn print_if_long(&self, line: &str) {
        if self.summary || self.started.elapsed() >= PATIENCE {
            self.print(line);
        }
    }

    pub fn print(&self, line: &str) {
        if self.summary || io::stderr().is_terminal() {
            let seconds = self.started.elapsed().as_secs_f64();
            // The work is done, and a lost summary does not undo it.
            let _ = writeln!(io::stderr(), "{line} ({seconds:.1} s)");
        }
    }
}
