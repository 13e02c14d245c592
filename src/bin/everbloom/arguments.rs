//! The groups of options that several subcommands share.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use clap::Args;
use clap::builder::{OsStringValueParser, PathBufValueParser, TypedValueParser};
use everbloom::{ErrorKind, MAX_BOOKMARK_BYTES, Options, Reader, ShipOptions, Writer};

use crate::numbers::{self, Cap};

/// The parser of each argument that names a store. Elsewhere `-` means a stream, so whoever gives it
/// here does not want a directory of that name.
pub fn store_path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match path.as_os_str() == "-" {
        true => Err(
            "a store is a directory, and cannot be standard input or output; write ./- for a \
             directory of that name",
        ),
        false => Ok(path),
    })
}

/// The shape of a store. Only what was given is passed on, so that the rest is not contradicted.
#[derive(Args, Clone)]
#[command(next_help_heading = "Parameters")]
pub struct Parameters {
    /// The most that false positives may reach at any size, such as 1% or 1e-9
    #[arg(long, value_name = "RATE", value_parser = numbers::ratio)]
    pub error_rate: Option<f64>,

    /// Keys that the first sub-filter holds, such as 10M or 1e9 [default: 1M]
    #[arg(long, value_name = "KEYS", value_parser = numbers::count)]
    pub capacity: Option<u64>,

    /// Each sub-filter's capacity over the last one's, 1.5 to 16 [default: 2]
    #[arg(long, value_name = "FACTOR", value_parser = numbers::ratio)]
    pub growth: Option<f64>,

    /// Each sub-filter's target over the last one's, 0.5 to 0.95 [default: 0.85; in a window, 0.5]
    #[arg(long, value_name = "RATIO", value_parser = numbers::ratio)]
    pub tightening: Option<f64>,

    /// Keep to one sub-filter, and refuse new keys once it is full
    #[arg(long)]
    pub no_growth: bool,

    /// Cap the store's size, such as 500MB (powers of 1000) or 2GiB (of 1024), or `none`
    #[arg(long, value_name = "SIZE", value_parser = numbers::cap)]
    pub max_size: Option<Cap>,

    /// Seed of the hash [default: random]
    #[arg(long, value_parser = numbers::seed)]
    pub seed: Option<u64>,

    /// Take A-Z for a-z in every key, in this run and for every later user of the store
    #[arg(long)]
    pub ignore_case: bool,
}

/// The parameters of a store that forgets.
#[derive(Args, Clone)]
#[command(next_help_heading = "Window")]
pub struct Window {
    /// Keep each key for at least this long and then forget it, such as 7d (s, m, h, d or w)
    ///
    /// In a window, --capacity is a first guess at the keys in one window.
    #[arg(long, value_name = "TIME", value_parser = numbers::window, conflicts_with = "window_keys")]
    window: Option<Duration>,

    /// Keep at least this many of the latest new keys and forget the others, such as 100M
    #[arg(long, value_name = "KEYS", value_parser = numbers::count)]
    window_keys: Option<u64>,

    /// Forget a key at most 1/N of the window late, 1 to 32 [default: 4]
    #[arg(long, value_name = "N")]
    generations: Option<u32>,

    /// Restart a key's time whenever it is seen again
    #[arg(long)]
    refresh: bool,

    /// Let the window's time move only by --at, and not with the clock
    #[arg(long)]
    event_time: bool,
}

impl Window {
    pub fn added_to(&self, options: Options) -> Options {
        let options = set(options, self.window, Options::window);
        let options = set(options, self.window_keys, Options::window_keys);
        let options = set(options, self.generations, Options::generations);
        let options = set(options, self.refresh.then_some(true), Options::refresh);
        set(
            options,
            self.event_time.then_some(true),
            Options::event_time,
        )
    }
}

/// The time of a run, for a window with event time.
#[derive(Args)]
#[command(next_help_heading = "Window")]
pub struct EventTime {
    /// First move the window's time to this: 2027-01-02T10:00:00Z, a date in UTC, or Unix seconds
    ///
    /// An earlier time than the window's changes nothing.
    #[arg(long, value_name = "TIME", value_parser = numbers::moment)]
    at: Option<SystemTime>,

    /// Accept an --at that is over a year and over ten windows ahead
    #[arg(long, requires = "at")]
    confirm_time: bool,
}

impl EventTime {
    pub fn advance(&self, writer: &Writer) -> everbloom::Result<()> {
        self.at.map_or(Ok(()), |time| match self.confirm_time {
            true => writer.advance_time_confirmed(time),
            false => writer.advance_time(time),
        })
    }

    pub fn is_given(&self) -> bool {
        self.at.is_some()
    }

    pub fn assume(&self, reader: &Reader) -> everbloom::Result<()> {
        (self.at).map_or(Ok(()), |time| reader.assume_time(time, self.confirm_time))
    }

    /// Refuses a time that a store which is about to be made would refuse, and so before it is made.
    pub fn require_fit(&self, store: &Path, options: &Options) -> anyhow::Result<()> {
        let is_new = || Reader::open(store).is_err_and(|error| error.kind() == ErrorKind::NotFound);
        let Some(time) = self.at.filter(|_| is_new()) else {
            return Ok(());
        };
        // Making the store says what is wrong with the options.
        let Ok(plan) = everbloom::plan(options, 0) else {
            return Ok(());
        };
        anyhow::ensure!(
            (plan.stats.parameters.window).is_some_and(|window| window.event_time),
            "--at needs a window with event time; make the store with --window and --event-time"
        );
        Ok(options.require_first_time(store, time, self.confirm_time)?)
    }
}

fn set<T>(options: Options, value: Option<T>, setter: fn(Options, T) -> Options) -> Options {
    value.into_iter().fold(options, setter)
}

impl Parameters {
    pub fn options(&self) -> Options {
        let options = set(Options::new(), self.error_rate, Options::error_rate);
        let options = set(options, self.capacity, Options::capacity);
        let options = set(options, self.growth, Options::growth);
        let options = set(options, self.tightening, Options::tightening);
        let options = set(options, self.no_growth.then_some(true), Options::no_growth);
        let options = set(options, self.max_size.map(|cap| cap.0), Options::max_size);
        let options = set(
            options,
            self.ignore_case.then_some(true),
            Options::ignore_case,
        );
        set(options, self.seed, Options::seed)
    }
}

/// For subcommands that always make a store, and so cannot do without the rate.
pub fn required(argument: clap::Arg) -> clap::Arg {
    argument.required(true)
}

/// How to take a store's writer lock.
#[derive(Args)]
#[command(next_help_heading = "Sharing")]
pub struct Locking {
    /// Wait this long for another writer to finish, such as 30s or 5m
    #[arg(long, value_name = "TIME", value_parser = numbers::duration, default_value = "0")]
    pub wait: Duration,

    /// Write on NFS, SMB or FUSE, on your word that no other host uses the store
    #[arg(long)]
    pub single_host: bool,
}

impl Locking {
    pub fn ship_options(&self) -> ShipOptions {
        ShipOptions::new()
            .wait(self.wait)
            .single_host(self.single_host)
    }
}

/// How to open or make a store for writing.
#[derive(Args)]
pub struct Opening {
    #[command(flatten)]
    pub parameters: Parameters,

    #[command(flatten)]
    window: Window,

    #[command(flatten)]
    pub time: EventTime,

    #[command(flatten)]
    pub locking: Locking,
}

impl Opening {
    pub fn options(&self) -> Options {
        (self.window.added_to(self.parameters.options()))
            .wait(self.locking.wait)
            .single_host(self.locking.single_host)
    }
}

/// How to open or make a store for a run that adds keys.
#[derive(Args)]
pub struct Writing {
    /// Limit the log that a slow stream starts, such as 64MiB; 0 turns it off
    ///
    /// The least is 32KiB. The default is just under half of the newest sub-filter, and at least
    /// 8MiB. A smaller log makes the run write more. The limit is not stored.
    #[arg(long, value_name = "SIZE", value_parser = log_size)]
    max_log_size: Option<u64>,

    #[command(flatten)]
    pub opening: Opening,
}

impl Writing {
    pub fn options(&self) -> Options {
        (self.max_log_size.into_iter()).fold(self.opening.options(), Options::max_log_size)
    }
}

/// `none` is refused, since it could mean no limit as well as no log.
fn log_size(text: &str) -> Result<u64, &'static str> {
    (numbers::cap(text).ok().and_then(|cap| cap.0))
        .ok_or("expected a size such as 64MiB, or 0 for no log")
}

/// How to put a finished store in its place.
#[derive(Args)]
pub struct Shipping {
    /// If a store is there already, swap it for the new one atomically
    #[arg(long)]
    replace: bool,

    #[command(flatten)]
    locking: Locking,
}

impl Shipping {
    pub fn options(&self) -> ShipOptions {
        self.locking.ship_options().replace(self.replace)
    }
}

/// The bookmark to store. One that is too long is refused before the work, not after it.
#[derive(Args)]
pub struct Bookmark {
    /// Store this text, such as an offset or a list's version, if the whole run succeeds
    #[arg(long, value_name = "TEXT", value_parser = OsStringValueParser::new().try_map(bounded))]
    bookmark: Option<Box<[u8]>>,
}

impl Bookmark {
    pub fn bytes(&self) -> Option<&[u8]> {
        self.bookmark.as_deref()
    }
}

fn bounded(text: OsString) -> Result<Box<[u8]>, String> {
    if text.len() > MAX_BOOKMARK_BYTES {
        return Err(format!(
            "a bookmark holds at most {MAX_BOOKMARK_BYTES} bytes"
        ));
    }
    Ok(text.into_vec().into())
}
