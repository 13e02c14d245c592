//! The tail, which is the newest sub-filter: its lock, its count, and the only code that sets bits.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

use super::dirty_pages::DirtyPages;
use crate::Result;
use crate::filter::hash::Hash;
use crate::filter::kernel::{Simd, with_simd};
use crate::filter::probe::{Lines, Probes, Room};
use crate::store::chain::sub_filter::SubFilter;
use crate::store::read::sweep::Setter;

/// The two ways to add a key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Looks first, and counts only a new key.
    Insert,
    /// Does not look, and counts every key.
    Append,
}

/// Lets one thread at a time change the tail. That makes racing inserts of one key agree, and lets
/// a line be written with one plain vector store.
///
/// It has a cache line to itself, so that inserts do not slow lookups that read the fields nearby.
#[repr(align(128))]
pub struct TailLock(Mutex<Guarded>);

struct Guarded {
    dirty: Arc<DirtyPages>,
    /// How many more keys may take the fast path. The slow path renews this, and so gets to look
    /// at the rate of inserts now and then. It is zero while keys go to the log.
    allowance: u32,
}

impl TailLock {
    pub fn new(dirty: Arc<DirtyPages>) -> Self {
        Self(Mutex::new(Guarded {
            dirty,
            allowance: 0,
        }))
    }

    /// Locks the tail for the fast path, if that is `sub_filter`, has room, and is free at once.
    #[inline(always)]
    pub fn try_lock<'a>(&'a self, sub_filter: &'a SubFilter) -> Option<Tail<'a>> {
        let mut guarded = self.0.try_lock().ok()?;
        guarded.allowance = guarded.allowance.checked_sub(1)?;
        let tail = Tail {
            sub_filter,
            guarded,
        };
        // Only a full sub-filter is sealed, so one with room is still the tail.
        (tail.room() > 0).then_some(tail)
    }

    /// Waits for the lock, and then asks `current` which sub-filter is the tail. `None` if a thread
    /// panicked with the lock.
    pub fn lock<'a>(&'a self, current: impl FnOnce() -> &'a SubFilter) -> Option<Tail<'a>> {
        /// Between tries, a waiter leaves the lock alone for about a microsecond. Its holder adds
        /// dozens of keys meanwhile, instead of one for each trip of the lock between two cores.
        const PAUSES: u32 = 64;
        const TRIES: u32 = 8;
        let polled = (0..TRIES).find_map(|_| match self.0.try_lock() {
            Err(TryLockError::WouldBlock) => {
                (0..PAUSES).for_each(|_| std::hint::spin_loop());
                None
            }
            locked => locked.ok(),
        });
        let guarded = polled.or_else(|| self.0.lock().ok())?;
        Some(Tail {
            sub_filter: current(),
            guarded,
        })
    }
}

/// The tail, locked.
pub struct Tail<'a> {
    sub_filter: &'a SubFilter,
    guarded: MutexGuard<'a, Guarded>,
}

/// How many more keys a sub-filter takes.
#[inline(always)]
pub fn room(sub_filter: &SubFilter) -> u64 {
    let file = &sub_filter.file;
    (file.header.shape.capacity).saturating_sub(file.count().load(Relaxed))
}

impl<'a> Tail<'a> {
    #[inline(always)]
    pub fn room(&self) -> u64 {
        room(self.sub_filter)
    }

    /// How many sub-filters take no more keys. Setting a key also tests it, so an insert has to
    /// search only these beforehand.
    #[inline(always)]
    pub fn full_sub_filters(&self) -> usize {
        self.sub_filter.index() + usize::from(self.room() == 0)
    }

    /// Moves on to the sub-filter that growth has added.
    pub fn advance(&mut self, next: &'a SubFilter, dirty: Arc<DirtyPages>) {
        (self.sub_filter, self.guarded.dirty) = (next, dirty);
    }

    pub fn allow_fast_path(&mut self, is_allowed: bool) {
        self.guarded.allowance = if is_allowed { 1024 } else { 0 };
    }

    /// Corrects the count, after a crash or a copy has left it uncertain.
    pub fn set_count(&self, keys: u64) {
        self.sub_filter.file.count().store(keys, Relaxed);
    }

    #[inline(always)]
    pub fn add_to_count(&self, keys: u64) {
        // Even adding nothing would dirty the header's page.
        if keys > 0 {
            let count = self.sub_filter.file.count();
            count.store(count.load(Relaxed) + keys, Relaxed);
        }
    }

    /// Sets one key's bits, and says whether it was counted. There must be room.
    #[inline(always)]
    pub fn set(&self, simd: impl Simd, first: Hash, mode: Mode) -> Result<bool> {
        for hash in self.sub_filter.file.lines().hashes(first) {
            self.sub_filter.verify_line(hash)?;
        }
        Ok(self.set_verified(simd, first, mode))
    }

    /// [`set`](Self::set), where the key's pages are known to be verified.
    #[inline(always)]
    pub fn set_verified(&self, simd: impl Simd, first: Hash, mode: Mode) -> bool {
        self.sub_filter.before_changing();
        let (lines, dirty) = (self.sub_filter.file.lines(), &*self.guarded.dirty);
        let is_new = match lines.if_one_a_key() {
            Some(lines) => lines.set(simd, first, dirty.marker()),
            None => set_several_lines(simd, self.sub_filter, first, dirty),
        };
        let counted = is_new | (mode == Mode::Append);
        self.add_to_count(counted.into());
        counted
    }

    /// The tail as the place where a sweep's absent keys go.
    pub fn setter(&self, mode: Mode) -> impl Setter {
        TailSetter { tail: self, mode }
    }

    /// The same for single lines of keys. The caller keeps within the room, and counts the keys.
    pub fn line_setter(&self) -> impl Setter {
        LineSetter(self)
    }

    /// Sets `lines` of each key that is not found. Returns how many keys it got through.
    fn set_each<P: Probes>(&self, lines: Lines, probes: P, room: &mut Room) -> Result<(P, usize)> {
        let _sample = match room.keys {
            0 => None,
            _ => self.sub_filter.prepare_sweep(lines, &probes)?,
        };
        self.sub_filter.before_changing();
        let mark = self.guarded.dirty.marker();
        Ok(with_simd!(self.sub_filter.file.kernel, |simd| {
            // As a local, it stays in registers.
            let mut probes = probes;
            let through = lines.set_each(simd, &mut probes, room, mark);
            (probes, through)
        }))
    }
}

/// Not inlined, since the registers that its loop needs would slow keys of one line too.
#[inline(never)]
fn set_several_lines(simd: impl Simd, tail: &SubFilter, first: Hash, dirty: &DirtyPages) -> bool {
    simd.enable(
        first,
        #[inline(always)]
        move |first| tail.file.lines().set(simd, first, dirty.marker()),
    )
}

struct TailSetter<'a> {
    tail: &'a Tail<'a>,
    mode: Mode,
}

impl Setter for TailSetter<'_> {
    fn set_each<P: Probes>(&mut self, probes: P) -> Result<(P, usize)> {
        let (tail, before) = (self.tail, self.tail.room());
        let mut room = Room {
            keys: before,
            counts_repeats: self.mode == Mode::Append,
        };
        let outcome = tail.set_each(tail.sub_filter.file.lines(), probes, &mut room)?;
        tail.add_to_count(before - room.keys);
        Ok(outcome)
    }
}

struct LineSetter<'a>(&'a Tail<'a>);

impl Setter for LineSetter<'_> {
    fn set_each<P: Probes>(&mut self, probes: P) -> Result<(P, usize)> {
        let mut room = Room {
            keys: u64::MAX,
            counts_repeats: false,
        };
        let lines = self.0.sub_filter.file.lines().first_only();
        self.0.set_each(lines, probes, &mut room)
    }
}

/// Other threads and processes must see the bits by the time that the insert returns, not soon
/// after. That takes a full fence.
impl Drop for Tail<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // On x86-64, the atomic exchange that unlocks the mutex is a full fence already.
        if cfg!(not(target_arch = "x86_64")) {
            fence(SeqCst);
        }
    }
}
