//! The two layouts of a batch, read in place, and the answers to one.

use std::ffi::c_void;
use std::slice;

use super::error::{everbloom_error, guard};
use super::pointer::{self, Out, array, array_start, preset};
use super::status::{EVERBLOOM_OK, everbloom_status};
use crate::{BatchError, Error, Keys, Result};

/// One key of a batch. It only points to your bytes.
#[repr(C)]
pub struct everbloom_key {
    /// The key's bytes.
    pub data: *const c_void,
    /// How many there are.
    pub length: usize,
}

/// Keys that are each empty or point to their bytes.
pub(super) struct Pointers<'a>(&'a [everbloom_key]);

impl Pointers<'_> {
    /// # Safety
    /// `keys` is null or points to `count` keys, each of which is null or points to its bytes.
    pub(super) unsafe fn new(keys: *const everbloom_key, count: usize) -> Result<Self> {
        // SAFETY: the caller guarantees what `# Safety` above asks.
        let keys = unsafe { array(keys, count, "keys") }?;
        // A null pointer or a huge length sets the top bit. Unlike comparisons, this vectorises.
        let suspect = (keys.iter()).fold(0, |bits, key| {
            bits | key.data.addr().wrapping_sub(1) | key.length
        });
        if suspect.cast_signed() < 0 {
            for (index, key) in keys.iter().enumerate() {
                array_start(key.data.cast::<u8>(), key.length, "data")
                    .map_err(|error| Error::invalid(format!("keys[{index}]: {error}")))?;
            }
        }
        Ok(Self(keys))
    }
}

impl Keys for Pointers<'_> {
    #[inline]
    fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn key(&self, index: usize) -> &[u8] {
        let everbloom_key { data, length } = self.0[index];
        if length == 0 {
            return &[];
        }
        // SAFETY: `new` checked that a key which is not empty is not null.
        unsafe { slice::from_raw_parts(data.cast(), length) }
    }
}

/// Keys between offsets, of which there is at least one, and none decreases or leaves `bytes`.
pub(super) struct Packed<'a> {
    bytes: &'a [u8],
    offsets: &'a [u64],
}

impl Packed<'_> {
    /// # Safety
    /// `bytes` is null or points to `bytes_length` bytes, and `offsets` to `count + 1` offsets.
    pub(super) unsafe fn new(
        bytes: *const c_void,
        bytes_length: usize,
        offsets: *const u64,
        count: usize,
    ) -> Result<Self> {
        // SAFETY: the caller guarantees what `# Safety` above asks.
        let bytes = unsafe { pointer::bytes(bytes, bytes_length, "bytes") }?;
        let offsets = match count {
            0 => &[0],
            // SAFETY: see `# Safety` above. A count that saturates is refused as too long.
            _ => unsafe { array(offsets, count.saturating_add(1), "offsets") }?,
        };
        check_offsets(offsets, bytes.len() as u64)?;
        Ok(Self { bytes, offsets })
    }
}

fn check_offsets(offsets: &[u64], end: u64) -> Result<()> {
    let steps = || offsets.iter().zip(&offsets[1..]);
    // A decreasing or huge offset sets the top bit. Unlike comparisons, this vectorises.
    let suspect = steps().fold(0, |bits, (&from, &to)| bits | from | to.wrapping_sub(from));
    let last = offsets.len() - 1;
    if suspect.cast_signed() >= 0 && offsets[last] <= end {
        return Ok(());
    }
    Err(Error::invalid(
        match steps().position(|(from, to)| to < from) {
            Some(index) => format!("offsets[{}] is less than offsets[{index}]", index + 1),
            None => format!(
                "offsets[{last}] is {}, but `bytes_length` is {end}",
                offsets[last]
            ),
        },
    ))
}

impl Keys for Packed<'_> {
    #[inline]
    fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    fn key(&self, index: usize) -> &[u8] {
        assert!(index < self.len());
        // SAFETY: each key has two offsets, which `new` found in order and within `bytes`.
        unsafe {
            let offset = |index: usize| *self.offsets.get_unchecked(index) as usize;
            self.bytes.get_unchecked(offset(index)..offset(index + 1))
        }
    }
}

/// The answers that do not mean "absent", for keys that a failure left unanswered.
pub(super) const PRESENT: bool = true;
pub(super) const NOT_NEW: bool = false;

/// Notes how many of a batch's keys a call dealt with.
pub(super) fn note_applied(
    outcome: Result<(), BatchError>,
    keys: &impl Keys,
    applied: &mut usize,
) -> Result<()> {
    *applied = outcome
        .as_ref()
        .map_or_else(|failure| failure.applied, |()| keys.len());
    Ok(outcome?)
}

/// Runs a batch call that answers each key.
///
/// # Safety
/// `answers` is null or points to `count` writable bytes that nothing else uses during the call.
pub(super) unsafe fn answer<H, K: Keys>(
    call: impl FnOnce(H, &K, &mut [bool]) -> Result<(), BatchError>,
    unanswered: bool,
    handle: Result<H>,
    keys: Result<K>,
    count: usize,
    answers: *mut u8,
    applied: Out<usize>,
    error: Out<Box<everbloom_error>>,
) -> everbloom_status {
    let mut done = 0;
    let mut filled: &mut [bool] = &mut [];
    let status = guard(error, || {
        let start = array_start(answers, count, "answers")?.as_ptr();
        // SAFETY: see `# Safety` above. The bytes become valid `bool`s before they are borrowed.
        filled = unsafe {
            start.write_bytes(unanswered.into(), count);
            slice::from_raw_parts_mut(start.cast(), count)
        };
        let (handle, keys) = (handle?, keys?);
        note_applied(call(handle, &keys, filled), &keys, &mut done)
    });
    if status != EVERBLOOM_OK {
        // A panic may have left answers that wrongly mean "absent".
        filled[done..].fill(unanswered);
    }
    preset(applied, done);
    status
}
