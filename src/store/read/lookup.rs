//! Asking the chain for keys, as readers and the writer both do.

use std::borrow::Borrow;
use std::sync::Arc;

use arc_swap::Guard;

use super::batch::{self, Call, answering};
use super::footprint::{Footprint, Plan};
use super::large_batch::{self, LargeCall};
use super::partition::{ABSENT, FOUND};
use super::sweep::{Sweep, SweepPool};
use super::walk::Walk;
use crate::filter::hash::Hash;
use crate::filter::kernel::with_simd;
use crate::filter::keys::{Hashed, Source};
use crate::filter::repeats::firsts;
use crate::store::chain::Chain;
use crate::store::chain::link::Link;
use crate::store::chain::pending::Pending;
use crate::store::progress::Report;
use crate::{BatchError, Keys, Result};

/// A reader or a writer, as lookups see it.
pub trait Handle {
    type Log: Borrow<Pending>;

    fn chain(&self) -> &Chain;
    fn sweeps(&self) -> &SweepPool;
    /// A quick test that the chain up to `last` has every key, and that there is no log.
    fn is_current(&self, last: &Link) -> bool;
    /// The same, for a reader on overlayfs that has seen no writer. It reads a clock.
    fn is_current_on_overlay(&self, _last: &Link) -> bool {
        false
    }
    /// Makes sure that each key which was inserted before this call is in the chain or in the log,
    /// and gives the log if there is one.
    fn refresh(&self) -> Result<Guard<Option<Arc<Self::Log>>>>;
    /// Makes sure that the chain has each key that has left the log since `refresh`.
    fn follow_checkpoints(&self) -> Result<()>;

    #[inline(always)]
    fn hash(&self, key: &[u8]) -> Hash {
        self.chain().identity.parameters.hashing().hash(key)
    }

    /// See [`Chain::preload`].
    fn preload(&self, report: Report) -> Result<()> {
        self.refresh()?;
        self.chain().preload(report)
    }

    fn hashed<'a, K: Keys + ?Sized>(&self, keys: &'a K) -> Hashed<'a, K> {
        Hashed::new(
            keys,
            self.chain().identity.parameters.hashing(),
            self.chain().kernel,
        )
    }
}

#[inline(always)]
pub fn contains(handle: &impl Handle, hash: Hash) -> Result<bool> {
    with_simd!(handle.chain().kernel, move |simd, hash| {
        let last = handle.chain().last();
        if handle.is_current(last)
            && let Some(held) = last.holds(simd, hash)
        {
            return Ok(held);
        }
        contains_slow_path(handle, hash)
    })
}

#[inline(never)]
fn contains_slow_path(handle: &impl Handle, hash: Hash) -> Result<bool> {
    let chain = handle.chain();
    with_simd!(chain.kernel, move |simd, hash| {
        if handle.is_current_on_overlay(chain.last())
            && let Some(held) = chain.last().holds(simd, hash)
        {
            return Ok(held);
        }
        if ask_log(
            handle,
            #[inline(always)]
            |pending| pending.holds(simd, hash),
        )? {
            return Ok(true);
        }
        chain.contains_with(simd, hash)
    })
}

/// Has `ask` look in the log, if there is one, and leaves the chain ready to be asked next. If
/// `ask` gives true, that is all there is to know.
#[inline(always)]
fn ask_log<H: Handle>(handle: &H, mut ask: impl FnMut(&Pending) -> Result<bool>) -> Result<bool> {
    loop {
        let log = handle.refresh()?;
        let Some(pending) = log.as_deref().map(H::Log::borrow) else {
            return Ok(false);
        };
        if ask(pending)? {
            return Ok(true);
        }
        if !pending.is_retired() {
            return handle.follow_checkpoints().map(|()| false);
        }
    }
}

/// Whatever batches can be looked up in: a store or a window.
pub trait Searchable {
    /// Starts a call. Its answers cover at least the keys that were inserted before this.
    fn finder(&self) -> Result<impl Finder>;
}

pub trait Finder {
    fn sweeps(&self) -> &SweepPool;
    fn prefetch(&self, hashes: &[Hash]);
    /// Marks the sweep's keys that are present.
    fn search(&self, sweep: &mut Sweep) -> Result<()>;
    fn contains(&self, hash: Hash) -> Result<bool>;
    fn footprint(&self) -> Footprint;
    /// Marks the walk's keys that are present, a sub-filter at a time.
    fn search_on_disk(&self, walk: &mut Walk) -> Result<()>;
}

impl<H: Handle> Searchable for H {
    fn finder(&self) -> Result<impl Finder> {
        Ok(InStore {
            handle: self,
            has_log: self.refresh()?.is_some(),
        })
    }
}

struct InStore<'a, H> {
    handle: &'a H,
    /// Whether there was a log when the call began. If not, the chain has every earlier key.
    has_log: bool,
}

impl<H: Handle> InStore<'_, H> {
    fn search_log(&self, pending: &Pending, sweep: &mut Sweep) -> Result<()> {
        let (hashes, found) = sweep.hashes_and_found();
        pending.mark_each(self.handle.chain().kernel, hashes, found)
    }
}

impl<H: Handle> Finder for InStore<'_, H> {
    fn sweeps(&self) -> &SweepPool {
        self.handle.sweeps()
    }

    fn prefetch(&self, hashes: &[Hash]) {
        batch::prefetch(self.handle.chain(), hashes, true);
    }

    fn search(&self, sweep: &mut Sweep) -> Result<()> {
        let chain = self.handle.chain();
        if self.has_log {
            ask_log(self.handle, |pending| {
                self.search_log(pending, sweep).map(|()| false)
            })?;
        }
        sweep.search(chain, 0..chain.len())
    }

    fn contains(&self, hash: Hash) -> Result<bool> {
        match self.has_log {
            true => contains(self.handle, hash),
            false => self.handle.chain().contains(hash),
        }
    }

    fn footprint(&self) -> Footprint {
        Footprint::of(self.handle.chain().sub_filters())
    }

    fn search_on_disk(&self, walk: &mut Walk) -> Result<()> {
        let chain = self.handle.chain();
        if self.has_log {
            walk.each_sweep(|sweep| {
                let ask = |pending: &_| self.search_log(pending, sweep).map(|()| false);
                ask_log(self.handle, ask).map(drop)
            })?;
        }
        walk.search(chain, 0..chain.len())
    }
}

/// [`contains_batch`], for one that [is tiny](batch::is_tiny).
#[inline(always)]
pub fn contains_each(
    handle: &impl Handle,
    keys: &(impl Keys + ?Sized),
    present: &mut [bool],
) -> Result<(), BatchError> {
    batch::one_by_one(
        handle.hashed(keys),
        present,
        true,
        #[inline(always)]
        |hash| contains(handle, hash),
    )
}

pub fn contains_batch(
    handle: &impl Searchable,
    source: &dyn Source,
    present: &mut [bool],
) -> Result<(), BatchError> {
    answering(source.len(), present, true, |found| {
        look_up(handle, source, found, None)
    })
}

pub fn preview(
    handle: &impl Searchable,
    source: &dyn Source,
    new: &mut [bool],
) -> Result<(), BatchError> {
    answering(source.len(), new, false, |answers| {
        let mut absent = Vec::new();
        let outcome = look_up(handle, source, answers, Some(&mut absent));
        let firsts = firsts(&absent);
        let mut next = 0;
        for answer in answers {
            let is_absent = !*answer;
            *answer = is_absent & (firsts.get(next) == Some(&true));
            next += usize::from(is_absent);
        }
        outcome
    })
}

fn look_up(
    handle: &impl Searchable,
    source: &dyn Source,
    found: &mut [bool],
    absent: Option<&mut Vec<Hash>>,
) -> Result<(), BatchError> {
    let finder = &handle.finder().map_err(|error| error.after(0))?;
    let mut lookup = Lookup {
        finder,
        found,
        absent,
    };
    large_batch::run(finder.sweeps(), source, &mut lookup)
}

struct Lookup<'a, F> {
    finder: &'a F,
    found: &'a mut [bool],
    /// Collects the keys that are not found.
    absent: Option<&'a mut Vec<Hash>>,
}

impl<F: Finder> Call for Lookup<'_, F> {
    fn prefetch(&self, hashes: &[Hash]) {
        self.finder.prefetch(hashes);
    }

    fn sweep(&mut self, first: usize, sweep: &mut Sweep) -> Result<usize> {
        self.finder.search(sweep)?;
        self.found[first..][..sweep.len()].copy_from_slice(sweep.found());
        if let Some(absent) = &mut self.absent {
            absent.extend(sweep.absent());
        }
        Ok(sweep.len())
    }

    fn single(&mut self, position: usize, hash: Hash) -> Result<()> {
        self.found[position] = self.finder.contains(hash)?;
        if let (Some(absent), false) = (&mut self.absent, self.found[position]) {
            absent.push(hash);
        }
        Ok(())
    }
}

impl<F: Finder> LargeCall for Lookup<'_, F> {
    fn plan(&self, keys: usize) -> Option<Plan> {
        self.finder.footprint().plan(keys, self.room())
    }

    fn room(&self) -> u64 {
        u64::MAX
    }

    fn tail_lines(&self) -> Option<usize> {
        None
    }

    fn walk(&mut self, first: usize, walk: &mut Walk) -> Result<usize> {
        match walk.walker.plan.is_on_disk {
            true => self.finder.search_on_disk(walk)?,
            false => walk.each_sweep(|sweep| self.finder.search(sweep))?,
        }
        let keys = &walk.keys;
        keys.answer(FOUND, &mut self.found[first..][..keys.len()]);
        if let Some(absent) = &mut self.absent {
            absent.extend(keys.marked(0, ABSENT).map(|(_, hash)| hash));
        }
        Ok(keys.len())
    }
}
