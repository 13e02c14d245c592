//! Option structs. To add a field, put it last, make 0 its default and run `scripts/generate`, which
//! gives it to C++ and Go. It is a flag there if its comment starts with "Not 0:". `IntoBytes` refuses
//! padding, in which an old program would leave garbage, so a flag that comes alone is a `u64`.

use std::any::type_name;
use std::time::Duration;

use zerocopy::{FromBytes, IntoBytes};

use super::pointer::array;
use crate::{Error, Options, RepairOptions, Result, ShipOptions};

/// As a `max_size`: no size cap.
pub const EVERBLOOM_NO_MAX_SIZE: u64 = u64::MAX;

/// For everbloom_options.given: `error_rate` is given, even if it is 0.
pub const EVERBLOOM_GIVEN_ERROR_RATE: u64 = 1 << 0;
/// Likewise for `capacity`.
pub const EVERBLOOM_GIVEN_CAPACITY: u64 = 1 << 1;
/// Likewise for `growth`.
pub const EVERBLOOM_GIVEN_GROWTH: u64 = 1 << 2;
/// Likewise for `tightening`.
pub const EVERBLOOM_GIVEN_TIGHTENING: u64 = 1 << 3;
/// Likewise for `no_growth`.
pub const EVERBLOOM_GIVEN_NO_GROWTH: u64 = 1 << 4;
/// Likewise for `max_size`.
pub const EVERBLOOM_GIVEN_MAX_SIZE: u64 = 1 << 5;
/// Likewise for `seed`.
pub const EVERBLOOM_GIVEN_SEED: u64 = 1 << 6;
/// Likewise for `max_log_size`. Added after 0.1.
pub const EVERBLOOM_GIVEN_MAX_LOG_SIZE: u64 = 1 << 7;
/// Likewise for `window_ms`. Added after 0.1.
pub const EVERBLOOM_GIVEN_WINDOW_MS: u64 = 1 << 8;
/// Likewise for `window_keys`. Added after 0.1.
pub const EVERBLOOM_GIVEN_WINDOW_KEYS: u64 = 1 << 9;
/// Likewise for `generations`. Added after 0.1.
pub const EVERBLOOM_GIVEN_GENERATIONS: u64 = 1 << 10;
/// Likewise for `refresh`. Added after 0.1.
pub const EVERBLOOM_GIVEN_REFRESH: u64 = 1 << 11;
/// Likewise for `event_time`. Added after 0.1.
pub const EVERBLOOM_GIVEN_EVENT_TIME: u64 = 1 << 12;
/// Likewise for `ignore_case`. Added after 0.1.
pub const EVERBLOOM_GIVEN_IGNORE_CASE: u64 = 1 << 13;

/// How to make or open a store. Start from EVERBLOOM_OPTIONS_INIT; NULL means the same.
///
/// A parameter is given if it is not 0, or if its bit is in `given`. One that is not given takes
/// the stored value, or the default in a new store. One that contradicts the stored value gives
/// EVERBLOOM_MISMATCH, except `max_size`, which replaces it.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct everbloom_options {
    /// The size of this struct.
    pub size: u32,
    /// How many milliseconds to wait for another writer to leave, before EVERBLOOM_LOCKED.
    pub wait_ms: u32,
    /// Not 0: only this machine uses the store, so it may be on NFS, SMB or FUSE.
    pub single_host: u32,
    /// Not 0: keep to one sub-filter, which is smaller and faster. A new key past `capacity` then
    /// gives EVERBLOOM_FULL. It does not go with `growth` or `tightening`.
    pub no_growth: u32,
    /// How often, at most, an absent key may be reported as present: 1e-15 to 0.5. A new store needs
    /// it, as there is no default.
    pub error_rate: f64,
    /// How many keys the first sub-filter holds. The default is 1,000,000.
    pub capacity: u64,
    /// Each sub-filter's capacity over that of the one before: 1.5 to 16. The default is 2.
    pub growth: f64,
    /// Each sub-filter's error rate over that of the one before: 0.5 to 0.95. The default is 0.85.
    pub tightening: f64,
    /// The most bytes that the store may take. The default is EVERBLOOM_NO_MAX_SIZE.
    pub max_size: u64,
    /// The hash seed. The default is random.
    /// As 0 is a valid seed, set EVERBLOOM_GIVEN_SEED too.
    pub seed: u64,
    /// EVERBLOOM_GIVEN_ bits, for parameters whose 0 is meant as a value.
    pub given: u64,
    /// The most bytes that this writer's log may take: 32 KiB and up, or 0 for no log. The default
    /// is just under half of the newest sub-filter, and at least 8 MiB. It is not stored.
    /// A plain 0 means the default: to turn the log off, set EVERBLOOM_GIVEN_MAX_LOG_SIZE too.
    /// Added after 0.1.
    pub max_log_size: u64,
    /// Not 0: other processes may write to the store at the same time, if they ask for this too. Each
    /// opens a writer of its own. Shared writers and any other kind keep each other out.
    /// Added after 0.1.
    pub shared: u32,
    /// How many milliseconds another shared writer, such as a stopped one, may hold up a call before
    /// EVERBLOOM_LOCKED. The default is `wait_ms` if that is not 0, and otherwise a minute.
    /// Added after 0.1.
    pub turn_wait_ms: u32,
    /// Makes the store a window: a key stays for at least this long, and is then forgotten. There,
    /// `capacity` is a first guess at the keys in one window, and `tightening` defaults to 0.5.
    /// Added after 0.1.
    pub window_ms: u64,
    /// Makes the store a window that keeps at least this many of the latest new keys.
    /// Added after 0.1.
    pub window_keys: u64,
    /// A key leaves a window at most this fraction of its length late: 1 to 32. The default is 4, for
    /// a quarter.
    /// Added after 0.1.
    pub generations: u64,
    /// Not 0: inserting a key that a window has already restarts its time.
    /// Added after 0.1.
    pub refresh: u32,
    /// Not 0: a window's time moves only by everbloom_writer_advance_time(), and not with the clock.
    /// Added after 0.1.
    pub event_time: u32,
    /// Not 0: the store takes A to Z for a to z in every key, whoever gives it. All other bytes count
    /// as they are.
    /// Added after 0.1.
    pub ignore_case: u64,
}

/// How a snapshot or builder puts its store in place. Start from EVERBLOOM_SHIP_OPTIONS_INIT; NULL
/// means the same.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct everbloom_ship_options {
    /// The size of this struct.
    pub size: u32,
    /// How many milliseconds to wait for a writer of the destination to leave.
    pub wait_ms: u32,
    /// Not 0: only this machine uses the destination, so it may be on NFS, SMB or FUSE.
    pub single_host: u32,
    /// Not 0: atomically swap out a store that is at the destination. Its readers carry on, and can
    /// ask everbloom_reader_is_replaced(). Anything but a store is never replaced.
    pub replace: u32,
}

/// How to repair a store. Start from EVERBLOOM_REPAIR_OPTIONS_INIT; NULL means the same.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct everbloom_repair_options {
    /// The size of this struct.
    pub size: u32,
    /// How many milliseconds to wait for a writer to leave.
    pub wait_ms: u32,
    /// Not 0: only this machine uses the store, so it may be on NFS, SMB or FUSE.
    pub single_host: u32,
    /// Not 0: report what would be done, and change nothing.
    pub dry_run: u32,
    /// Not 0: go ahead even if the error rate will exceed the promised one.
    pub accept_rate: u32,
}

/// More than any version will need, so that a `size` left uninitialised is seldom believed.
const MAX_OPTIONS_BYTES: usize = 1024;

/// Copies options of any version. Fields that the caller lacks are 0, and fields that this version
/// lacks must be.
///
/// # Safety
/// `options` is null or points to as many bytes as its leading `u32` says.
unsafe fn read<T: FromBytes + IntoBytes>(
    options: *const T,
    first_version_bytes: usize,
) -> Result<T> {
    let mut copy = T::new_zeroed();
    if options.is_null() {
        return Ok(copy);
    }
    let name = type_name::<T>().rsplit(':').next().unwrap_or_default();
    // SAFETY: every version of an options struct begins with its size, as a `u32`.
    let size = unsafe { options.cast::<u32>().read_unaligned() } as usize;
    // Any other size would cut a field in two.
    let is_whole = size.is_multiple_of(align_of::<T>());
    if !is_whole || !(first_version_bytes..=MAX_OPTIONS_BYTES).contains(&size) {
        return Err(Error::invalid(format!(
            "{name}.size is {size}: start from {}_INIT",
            name.to_uppercase()
        )));
    }
    // SAFETY: the caller guarantees what `# Safety` above asks.
    let bytes = unsafe { array(options.cast::<u8>(), size, name) }?;
    let (known, unknown) = bytes.split_at(size.min(size_of::<T>()));
    if unknown.iter().any(|&byte| byte != 0) {
        return Err(too_new(name));
    }
    copy.as_mut_bytes()[..known.len()].copy_from_slice(known);
    Ok(copy)
}

fn too_new(name: &str) -> Error {
    Error::invalid(format!(
        "{name} sets an option that everbloom {} does not know",
        env!("CARGO_PKG_VERSION")
    ))
}

pub(super) fn size_cap(max_size: u64) -> Option<u64> {
    (max_size != EVERBLOOM_NO_MAX_SIZE).then_some(max_size)
}

fn milliseconds(count: u32) -> Duration {
    Duration::from_millis(count.into())
}

/// Applies the parameters that are given, and clears their bits, so that unknown bits remain.
struct Given {
    options: Options,
    unclaimed_bits: u64,
}

impl Given {
    fn apply<T: Default + PartialEq>(
        mut self,
        bit: u64,
        value: T,
        set: impl FnOnce(Options, T) -> Options,
    ) -> Self {
        if self.unclaimed_bits & bit != 0 || value != T::default() {
            self.options = set(self.options, value);
        }
        self.unclaimed_bits &= !bit;
        self
    }
}

/// # Safety
/// As for [`read`].
pub(super) unsafe fn store_options(options: *const everbloom_options) -> Result<Options> {
    // SAFETY: the caller guarantees what `# Safety` above asks.
    let c = unsafe { read(options, 72) }?;
    let given = Given {
        options: Options::new()
            .wait(milliseconds(c.wait_ms))
            .single_host(c.single_host != 0)
            .shared(c.shared != 0),
        unclaimed_bits: c.given,
    }
    .apply(0, milliseconds(c.turn_wait_ms), Options::turn_wait)
    .apply(
        EVERBLOOM_GIVEN_ERROR_RATE,
        c.error_rate,
        Options::error_rate,
    )
    .apply(EVERBLOOM_GIVEN_CAPACITY, c.capacity, Options::capacity)
    .apply(EVERBLOOM_GIVEN_GROWTH, c.growth, Options::growth)
    .apply(
        EVERBLOOM_GIVEN_TIGHTENING,
        c.tightening,
        Options::tightening,
    )
    .apply(
        EVERBLOOM_GIVEN_NO_GROWTH,
        c.no_growth != 0,
        Options::no_growth,
    )
    .apply(EVERBLOOM_GIVEN_MAX_SIZE, c.max_size, |options, bytes| {
        options.max_size(size_cap(bytes))
    })
    .apply(
        EVERBLOOM_GIVEN_WINDOW_MS,
        Duration::from_millis(c.window_ms),
        Options::window,
    )
    .apply(
        EVERBLOOM_GIVEN_WINDOW_KEYS,
        c.window_keys,
        Options::window_keys,
    )
    .apply(
        EVERBLOOM_GIVEN_GENERATIONS,
        c.generations.try_into().unwrap_or(u32::MAX),
        Options::generations,
    )
    .apply(EVERBLOOM_GIVEN_REFRESH, c.refresh != 0, Options::refresh)
    .apply(
        EVERBLOOM_GIVEN_EVENT_TIME,
        c.event_time != 0,
        Options::event_time,
    )
    .apply(
        EVERBLOOM_GIVEN_IGNORE_CASE,
        c.ignore_case != 0,
        Options::ignore_case,
    )
    .apply(EVERBLOOM_GIVEN_SEED, c.seed, Options::seed)
    .apply(
        EVERBLOOM_GIVEN_MAX_LOG_SIZE,
        c.max_log_size,
        Options::max_log_size,
    );
    match given.unclaimed_bits {
        0 => Ok(given.options),
        _ => Err(too_new("everbloom_options.given")),
    }
}

/// # Safety
/// As for [`read`].
pub(super) unsafe fn ship_options(options: *const everbloom_ship_options) -> Result<ShipOptions> {
    // SAFETY: the caller guarantees what `# Safety` above asks.
    let c = unsafe { read(options, 16) }?;
    Ok(ShipOptions::new()
        .wait(milliseconds(c.wait_ms))
        .single_host(c.single_host != 0)
        .replace(c.replace != 0))
}

/// # Safety
/// As for [`read`].
pub(super) unsafe fn repair_options(
    options: *const everbloom_repair_options,
) -> Result<RepairOptions> {
    // SAFETY: the caller guarantees what `# Safety` above asks.
    let c = unsafe { read(options, 20) }?;
    Ok(RepairOptions::new()
        .wait(milliseconds(c.wait_ms))
        .single_host(c.single_host != 0)
        .dry_run(c.dry_run != 0)
        .accept_rate(c.accept_rate != 0))
}
