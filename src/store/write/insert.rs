//! Adding keys to the chain. Hashing and the search of the sealed sub-filters happen outside the
//! tail's lock, so threads do them in parallel.

use super::chain_writer::ChainWriter;
use super::tail::Mode;
use crate::filter::hash::Hash;
use crate::filter::kernel::{Simd, with_simd};
use crate::filter::keys::Source;
use crate::store::read::batch::{self, Call};
use crate::store::read::lookup::Handle;
use crate::store::read::sweep::Sweep;
use crate::{BatchError, Result};

/// Adds one key, and says whether it was counted. The mode is a constant, so that each gets code of
/// its own.
#[inline(always)]
pub fn add<const APPENDS: bool>(writer: &ChainWriter, hash: Hash) -> Result<bool> {
    with_simd!(writer.chain().kernel, move |simd, hash| {
        let mode = if APPENDS { Mode::Append } else { Mode::Insert };
        match add_fast_path(writer, simd, hash, mode) {
            Some(counted) => Ok(counted),
            None => add_slow_path(writer, hash, mode),
        }
    })
}

/// `None`, with nothing changed, if there is anything to verify, wait for, grow or report.
#[inline(always)]
fn add_fast_path(writer: &ChainWriter, simd: impl Simd, hash: Hash, mode: Mode) -> Option<bool> {
    let last = writer.chain().last();
    if !writer.is_current(last) {
        return None;
    }
    match mode {
        Mode::Insert if last.older_holds(simd, hash)? => return Some(false),
        Mode::Append if !last.sub_filter.is_all_verified() => return None,
        _ => {}
    }
    Some(writer.try_lock_tail(last)?.set_verified(simd, hash, mode))
}

#[inline(never)]
fn add_slow_path(writer: &ChainWriter, hash: Hash, mode: Mode) -> Result<bool> {
    writer.refresh()?;
    writer.chain().enable_fast_path();
    with_simd!(writer.chain().kernel, |simd| add_with(
        writer, simd, hash, mode
    ))
}

#[inline(always)]
fn add_with(writer: &ChainWriter, simd: impl Simd, hash: Hash, mode: Mode) -> Result<bool> {
    let (chain, looks) = (writer.chain(), mode == Mode::Insert);
    let mut searched = chain.len() - 1;
    chain.get(searched).file.lines().prefetch_key(hash);
    if looks && chain.holds(simd, 0..searched, hash)? {
        return Ok(false);
    }
    let mut tail = writer.lock_tail()?;
    loop {
        // The tail may have filled up, and the chain grown, since the search.
        let full = tail.full_sub_filters();
        if looks && chain.holds(simd, searched..full, hash)? {
            return Ok(false);
        }
        searched = full;
        if tail.room() > 0 {
            return tail.set(simd, hash, mode);
        }
        writer.grow(&mut tail)?;
    }
}

/// Inserts the keys and says which were `new` or, with no room for answers, appends them.
pub fn add_batch(
    writer: &ChainWriter,
    source: &dyn Source,
    new: Option<&mut [bool]>,
) -> Result<(), BatchError> {
    writer.refresh().map_err(|error| error.after(0))?;
    batch::run(
        writer.chain(),
        writer.sweeps(),
        source,
        &mut Addition { writer, new },
    )
}

struct Addition<'a> {
    writer: &'a ChainWriter,
    new: Option<&'a mut [bool]>,
}

impl Call for Addition<'_> {
    fn searches(&self) -> bool {
        self.new.is_some()
    }

    fn sweep(&mut self, first: usize, sweep: &mut Sweep) -> Result<usize> {
        let (chain, looks) = (self.writer.chain(), self.searches());
        let searched = chain.len() - 1;
        if looks {
            sweep.search(chain, 0..searched)?;
        }
        let tail = self.writer.lock_tail()?;
        if looks {
            sweep.search(chain, searched..tail.full_sub_filters())?;
        }
        let mode = if looks { Mode::Insert } else { Mode::Append };
        let settled = sweep.set_absent(&mut tail.setter(mode))?;
        drop(tail);
        if let Some(new) = &mut self.new {
            for (new, found) in new[first..][..settled].iter_mut().zip(sweep.found()) {
                *new = !found;
            }
        }
        Ok(settled)
    }

    fn single(&mut self, position: usize, hash: Hash) -> Result<()> {
        match &mut self.new {
            Some(new) => new[position] = add::<false>(self.writer, hash)?,
            None => _ = add::<true>(self.writer, hash)?,
        }
        Ok(())
    }
}
