//! Adding keys straight to the chain. Hashing and the search of the sealed sub-filters happen
//! outside the tail's lock, so threads do them in parallel.

use super::chain_writer::ChainWriter;
use super::tail::Mode;
use crate::Result;
use crate::filter::hash::Hash;
use crate::filter::kernel::Simd;
use crate::store::read::sweep::Sweep;

/// Says whether the key was counted. `None`, with nothing changed, if there is anything to verify,
/// wait for, grow or report.
#[inline(always)]
pub fn fast_path(writer: &ChainWriter, simd: impl Simd, hash: Hash, mode: Mode) -> Option<bool> {
    let last = writer.chain.last();
    match mode {
        Mode::Insert if last.older_holds(simd, hash)? => return Some(false),
        Mode::Append if !last.sub_filter.is_all_verified() => return None,
        _ => {}
    }
    let tail = writer.try_lock_tail(last)?;
    let counted = tail.set_verified(simd, hash, mode);
    writer.meters.set_directly.add_locked(counted.into());
    Some(counted)
}

/// Says whether the key was counted. `None`, with nothing changed, if keys now go to the log.
#[inline(always)]
pub fn slow_path(
    writer: &ChainWriter,
    simd: impl Simd,
    hash: Hash,
    mode: Mode,
) -> Result<Option<bool>> {
    let (chain, looks) = (&writer.chain, mode == Mode::Insert);
    chain.enable_fast_path();
    let mut searched = chain.len() - 1;
    chain.get(searched).file.lines().prefetch_key(hash);
    if looks && chain.holds(simd, 0..searched, hash)? {
        return Ok(Some(false));
    }
    let mut tail = writer.lock_tail()?;
    if writer.is_logging() {
        return Ok(None);
    }
    tail.allow_fast_path(true);
    loop {
        // The tail may have filled up, and the chain grown, since the search.
        let full = tail.full_sub_filters();
        if looks && chain.holds(simd, searched..full, hash)? {
            return Ok(Some(false));
        }
        searched = full;
        if tail.room() > 0 {
            let counted = tail.set(simd, hash, mode)?;
            writer.meters.set_directly.add_locked(counted.into());
            return Ok(Some(counted));
        }
        let mut locked = writer.with_tail(tail)?;
        locked.grow()?;
        tail = locked.tail;
    }
}

/// Adds a sweep's keys for as long as the tail has room, and returns how many it settled. That is
/// none if keys now go to the log.
pub fn sweep(writer: &ChainWriter, sweep: &mut Sweep, mode: Mode) -> Result<usize> {
    let (chain, looks) = (&writer.chain, mode == Mode::Insert);
    let searched = chain.len() - 1;
    if looks {
        sweep.search(chain, 0..searched)?;
    }
    let tail = writer.lock_tail()?;
    if writer.is_logging() {
        return Ok(0);
    }
    if looks {
        sweep.search(chain, searched..tail.full_sub_filters())?;
    }
    let room = tail.room();
    let settled = sweep.set_absent(&mut tail.setter(mode))?;
    writer.meters.set_directly.add_locked(room - tail.room());
    Ok(settled)
}
