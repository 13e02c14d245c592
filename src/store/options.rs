//! What callers can choose.

use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use crate::os::Hold;
use crate::{Error, ErrorKind, Parameters, Result, Window, WindowLength};

/// Room for several of the longest commits.
pub(crate) const MIN_LOG_BYTES: u64 = 32 << 10;

/// How to become a store's writer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Locking {
    pub wait: Duration,
    pub single_host: bool,
    pub hold: Hold,
}

macro_rules! locking_setters {
    () => {
        /// How long to wait for another writer to finish. By default it is an error at once.
        pub fn wait(mut self, wait: Duration) -> Self {
            self.locking.wait = wait;
            self
        }

        /// States that no other host uses the store, which allows it on NFS, SMB or FUSE.
        pub fn single_host(mut self, single_host: bool) -> Self {
            self.locking.single_host = single_host;
            self
        }
    };
}

/// How to create or open a store. A new store needs only the error rate.
///
/// When a store exists, each parameter that is given must match the stored one. Only the size cap
/// is replaced instead.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) error_rate: Option<f64>,
    pub(crate) capacity: Option<u64>,
    growth: Option<f64>,
    tightening: Option<f64>,
    no_growth: Option<bool>,
    seed: Option<u64>,
    ignore_case: Option<bool>,
    window: Option<Duration>,
    window_keys: Option<u64>,
    generations: Option<u32>,
    refresh: Option<bool>,
    event_time: Option<bool>,
    pub(crate) max_size: Option<Option<u64>>,
    pub(crate) max_log_size: Option<u64>,
    turn_wait: Option<Duration>,
    pub(crate) locking: Locking,
}

impl Options {
    /// Options with nothing given.
    pub fn new() -> Self {
        Self::default()
    }

    /// The chance that an absent key is reported present, at any size: 1e-15 to 0.5.
    pub fn error_rate(mut self, error_rate: f64) -> Self {
        self.error_rate = Some(error_rate);
        self
    }

    /// How many keys the first sub-filter holds. The default is 1,000,000. For a window of time, it
    /// is a first guess at the keys in one window.
    pub fn capacity(mut self, capacity: u64) -> Self {
        self.capacity = Some(capacity);
        self
    }

    /// How many times more keys each sub-filter holds than the last: 1.5 to 16, by default 2.
    pub fn growth(mut self, growth: f64) -> Self {
        self.growth = Some(growth);
        self
    }

    /// Each sub-filter's target as a share of the last one's: 0.5 to 0.95, by default 0.85, or in a
    /// window 0.5.
    pub fn tightening(mut self, tightening: f64) -> Self {
        self.tightening = Some(tightening);
        self
    }

    /// Gives one sub-filter the whole error rate. A new key past its capacity is a `Full` error.
    pub fn no_growth(mut self, no_growth: bool) -> Self {
        self.no_growth = Some(no_growth);
        self
    }

    /// The most bytes that the store's files may take, or `None` for no cap. The last sub-filter
    /// shrinks to fit, and a new key after it is a `Full` error.
    pub fn max_size(mut self, bytes: Option<u64>) -> Self {
        self.max_size = Some(bytes);
        self
    }

    /// The seed of the hash function. The default is random.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Takes `A` to `Z` for `a` to `z` in every key, whoever gives it. All other bytes count as they are.
    pub fn ignore_case(mut self, ignore_case: bool) -> Self {
        self.ignore_case = Some(ignore_case);
        self
    }

    /// Makes the store a window: a key stays for at least this long, and is then forgotten. From 1 ms
    /// to 100 years, rounded up to a millisecond.
    pub fn window(mut self, length: Duration) -> Self {
        let milliseconds = length.as_nanos().div_ceil(1_000_000).try_into();
        self.window = Some(Duration::from_millis(milliseconds.unwrap_or(u64::MAX)));
        self
    }

    /// Makes the store a window that keeps at least this many of the latest new keys.
    pub fn window_keys(mut self, keys: u64) -> Self {
        self.window_keys = Some(keys);
        self
    }

    /// A key leaves a window at most this fraction of its length late: 1 to 32, by default 4, for a
    /// quarter. Lookups ask one more store than this.
    pub fn generations(mut self, generations: u32) -> Self {
        self.generations = Some(generations);
        self
    }

    /// Inserting a key that a window has already restarts its time.
    pub fn refresh(mut self, refresh: bool) -> Self {
        self.refresh = Some(refresh);
        self
    }

    /// A window's time moves only by [`Writer::advance_time`](crate::Writer::advance_time), and not
    /// with the clock.
    pub fn event_time(mut self, event_time: bool) -> Self {
        self.event_time = Some(event_time);
        self
    }

    /// The most bytes that this writer's log may take: 32 KiB and up, or 0 for no log. By default
    /// it is just under half of the newest sub-filter, and at least 8 MiB.
    ///
    /// A writer starts its log by itself when keys come slowly or syncs come often. A smaller log
    /// makes it write the newest sub-filter to the disk more often.
    pub fn max_log_size(mut self, bytes: u64) -> Self {
        self.max_log_size = Some(bytes);
        self
    }

    /// Lets other processes write to the store at the same time, if they ask for this too. Each opens
    /// a [`Writer`](crate::Writer) of its own. Shared writers and any other kind keep each other out.
    pub fn shared(mut self, shared: bool) -> Self {
        self.locking.hold = if shared {
            Hold::Shared
        } else {
            Hold::Exclusive
        };
        self
    }

    /// How long another shared writer, such as a stopped one, may hold up a call before that fails
    /// with `Locked`. The default is [`wait`](Self::wait) if that is given, and otherwise a minute.
    pub fn turn_wait(mut self, wait: Duration) -> Self {
        self.turn_wait = Some(wait);
        self
    }

    locking_setters!();

    pub(crate) fn is_shared(&self) -> bool {
        self.locking.hold == Hold::Shared
    }

    pub(crate) fn wait_for_turns(&self) -> Duration {
        let wait = Some(self.locking.wait).filter(|wait| !wait.is_zero());
        self.turn_wait.or(wait).unwrap_or(Duration::from_secs(60))
    }

    /// The parameters of a new store, with `seed` unless one was given.
    pub(crate) fn parameters(&self, seed: u64) -> Result<Parameters> {
        let error_rate = self
            .error_rate
            .ok_or_else(|| Error::invalid("a new store needs an error rate"))?;
        let window = self.new_window()?;
        let parameters = Parameters {
            error_rate,
            window,
            capacity: self
                .capacity
                .or(self.window_keys.map(|keys| keys.max(1)))
                .unwrap_or(1_000_000),
            growth: self.growth.unwrap_or(2.0),
            tightening: self
                .tightening
                .unwrap_or(if window.is_some() { 0.5 } else { 0.85 }),
            no_growth: self.no_growth.unwrap_or(false),
            seed: self.seed.unwrap_or(seed),
            ignore_case: self.ignore_case.unwrap_or(false),
        };
        parameters.validate().map_err(Error::invalid)?;
        if parameters.no_growth && self.shapes_growth() {
            return Err(Error::invalid(
                "growth and tightening do not go with no growth",
            ));
        }
        Ok(parameters)
    }

    fn window_length(&self) -> Option<WindowLength> {
        (self.window.map(WindowLength::Time)).or(self.window_keys.map(WindowLength::Keys))
    }

    fn shapes_window(&self) -> bool {
        self.generations.is_some() || self.refresh == Some(true) || self.event_time == Some(true)
    }

    fn new_window(&self) -> Result<Option<Window>> {
        let problem = match self.window_length() {
            None if self.shapes_window() => "generations, refresh and event time need a window",
            None => return Ok(None),
            _ if self.window.is_some() && self.window_keys.is_some() => {
                "a window has a length in time or in keys, not both"
            }
            _ if self.no_growth == Some(true) => {
                "a window does not go with no growth; give it a size cap"
            }
            _ if self.window_keys.is_some() && self.capacity.is_some() => {
                "a window that counts keys knows its size; leave the capacity out"
            }
            Some(length) => {
                return Ok(Some(Window {
                    length,
                    generations: self.generations.unwrap_or(4),
                    refresh: self.refresh.unwrap_or(false),
                    event_time: self.event_time.unwrap_or(false),
                }));
            }
        };
        Err(Error::invalid(problem))
    }

    /// How a window's writer opens its generations. They are made with these parameters.
    pub(crate) fn for_generation(&self, parameters: Option<&Parameters>) -> Self {
        let opening = Self {
            max_log_size: self.max_log_size,
            turn_wait: Some(self.wait_for_turns()),
            // The window's lock has kept out whoever could be in the way.
            locking: Locking {
                wait: Duration::ZERO,
                ..self.locking
            },
            ..Self::default()
        };
        let Some(parameters) = parameters else {
            return opening;
        };
        (opening
            .error_rate(parameters.error_rate)
            .capacity(parameters.capacity))
        .growth(parameters.growth)
        .tightening(parameters.tightening)
        .seed(parameters.seed)
        .ignore_case(parameters.ignore_case)
    }

    fn shapes_growth(&self) -> bool {
        self.growth.is_some() || self.tightening.is_some()
    }

    /// Checks the parameters that were given.
    pub(crate) fn validate(&self) -> Result<()> {
        if let Some(bytes @ 1..MIN_LOG_BYTES) = self.max_log_size {
            return Err(Error::invalid(format!(
                "the log's size must be at least {MIN_LOG_BYTES} bytes, or 0 for no log, not {bytes}"
            )));
        }
        if self.is_shared() && self.max_log_size == Some(0) {
            return Err(Error::invalid(
                "shared writers pass keys through the log, so it cannot be turned off",
            ));
        }
        // What is not given may be in the store already, so any valid value stands in for it.
        let mut complete = self.clone().error_rate(self.error_rate.unwrap_or(0.5));
        if self.window_length().is_none() && self.shapes_window() {
            complete = complete.window(Duration::from_secs(1));
        }
        complete.parameters(0).map(drop)
    }

    /// Gives the `Mismatch` error that a writer would for a store at `path` with these parameters.
    pub fn require_match(&self, stored: &Parameters, path: &Path) -> Result<()> {
        fn differs<T: PartialEq + Debug>(
            name: &str,
            given: Option<T>,
            stored: T,
        ) -> Option<String> {
            let given = given.filter(|given| *given != stored)?;
            Some(format!("{name} {stored:?}, not {given:?}"))
        }
        // A caller's 0.1 / 100.0 is another's 0.001.
        let near = |name, given: Option<f64>, stored: f64| {
            differs(
                name,
                given.filter(|given| (given / stored - 1.0).abs() > 1e-12),
                stored,
            )
        };
        let no_growth = self.no_growth.or(self.shapes_growth().then_some(false));
        let in_window = match stored.window {
            None => {
                (self.window_length().is_some() || self.shapes_window()).then(|| "no window".into())
            }
            Some(window) => (self
                .window_length()
                .filter(|&length| length != window.length))
            .map(|given| format!("a window of {}, not {given}", window.length))
            .or_else(|| differs("generations", self.generations, window.generations))
            .or_else(|| differs("refresh set to", self.refresh, window.refresh))
            .or_else(|| differs("event time set to", self.event_time, window.event_time)),
        };
        let difference = in_window
            .or_else(|| near("error rate", self.error_rate, stored.error_rate))
            .or_else(|| differs("capacity", self.capacity, stored.capacity))
            .or_else(|| differs("no growth set to", no_growth, stored.no_growth))
            .or_else(|| near("growth", self.growth, stored.growth))
            .or_else(|| near("tightening", self.tightening, stored.tightening))
            .or_else(|| differs("ignore case set to", self.ignore_case, stored.ignore_case))
            .or_else(|| differs("seed", self.seed, stored.seed));
        difference.map_or(Ok(()), |difference| {
            let message =
                format!("{path:?} was created with {difference}; leave it out, or use a new store");
            Err(Error::new(ErrorKind::Mismatch, message))
        })
    }
}

/// How to [`repair`](crate::repair) a store.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RepairOptions {
    pub(crate) dry_run: bool,
    pub(crate) accept_rate: bool,
    pub(crate) locking: Locking,
}

impl RepairOptions {
    /// The defaults: repair, but only within the promised error rate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reports what a repair would do, and changes nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// Repairs even if the error rate then passes the promised one.
    pub fn accept_rate(mut self, accept_rate: bool) -> Self {
        self.accept_rate = accept_rate;
        self
    }

    locking_setters!();
}

/// How a [`snapshot`](crate::snapshot) or a [`Builder`](crate::Builder) puts its store in place.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ShipOptions {
    pub(crate) replace: bool,
    pub(crate) locking: Locking,
}

impl ShipOptions {
    /// The defaults: the destination must be missing or an empty directory.
    pub fn new() -> Self {
        Self::default()
    }

    /// Atomically swaps out a store at the destination. It may have readers, but no writer.
    pub fn replace(mut self, replace: bool) -> Self {
        self.replace = replace;
        self
    }

    locking_setters!();
}
