//! Cutting a batch into sweeps, with single keys for small batches and for whatever a sweep leaves.

use std::ops::Range;

use super::sweep::{SWEEP_KEYS, Sweep, SweepPool};
use crate::filter::hash::Hash;
use crate::filter::keys::{Hashed, Keys, Source};
use crate::store::chain::Chain;
use crate::{BatchError, Error, ErrorKind, Result};

/// Up to this many keys are single calls, since setting up a batch would take longer than it saves.
pub const TINY_KEYS: usize = 4;
/// Up to this many keys go one by one.
const FEW_KEYS: usize = 32;
/// Up to this many keys cannot keep memory busy with one sub-filter, so they ask for their lines in
/// all of them at once.
const SMALL_SWEEP_KEYS: usize = 96;

/// What a batch call does with its keys. Each method is given the position of its first key.
pub trait Call {
    /// Asks for the lines that these keys will need.
    fn prefetch(&self, hashes: &[Hash]);
    /// Returns how many keys, from the first on, it settled. After an error, none is.
    fn sweep(&mut self, first: usize, sweep: &mut Sweep) -> Result<usize>;
    fn single(&mut self, position: usize, hash: Hash) -> Result<()>;
}

/// Takes these keys through `call`. Whatever a sweep does not settle goes key by key, so growth and
/// failure happen at exactly the key where they would without a batch.
pub fn run(
    pool: &SweepPool,
    source: &dyn Source,
    keys: Range<usize>,
    call: &mut impl Call,
) -> Result<(), BatchError> {
    let (mut first, end) = (keys.start, keys.end);
    let (mut sweep, mut failed_until) = (None, 0);
    while first < end {
        if end - first > FEW_KEYS && first >= failed_until {
            let sweep = sweep.get_or_insert_with(|| pool.take());
            sweep.start(source, first..end.min(first + SWEEP_KEYS));
            if sweep.len() <= SMALL_SWEEP_KEYS {
                call.prefetch(sweep.hashes());
            }
            let settled = match call.sweep(first, sweep) {
                Ok(settled) => settled,
                // Single keys would wait for the same shared writer all over again.
                Err(error) if error.kind() == ErrorKind::Locked => return Err(error.after(first)),
                // A sweep that met a damaged page would meet it again. Single keys find out which of
                // them needs that page, and report the error there.
                Err(_) => {
                    failed_until = first + sweep.len();
                    0
                }
            };
            first += settled;
            if settled == sweep.len() {
                continue;
            }
        }
        let few = &mut [Hash::default(); FEW_KEYS][..FEW_KEYS.min(end - first)];
        source.fill(first, few);
        if few.len() > 1 {
            call.prefetch(few);
        }
        for &hash in &*few {
            call.single(first, hash)
                .map_err(|error| error.after(first))?;
            first += 1;
        }
    }
    if let Some(sweep) = sweep {
        pool.give_back(sweep);
    }
    Ok(())
}

#[inline(always)]
pub fn prefetch(chain: &Chain, hashes: &[Hash], in_whole_chain: bool) {
    let length = chain.len();
    let oldest = if in_whole_chain { 0 } else { length - 1 };
    for sub_filter in chain.newest_first(oldest..length) {
        let lines = sub_filter.file.lines();
        hashes.iter().for_each(|&hash| lines.prefetch(hash));
    }
}

/// Runs a batch call that has an answer for each key. After an error, the answers that it did not
/// give are set to `present`: the value that, for this call, does not mean "absent".
pub fn answering(
    keys: usize,
    answers: &mut [bool],
    present: bool,
    call: impl FnOnce(&mut [bool]) -> Result<(), BatchError>,
) -> Result<(), BatchError> {
    match answers.len() {
        room if room == keys => call(answers),
        room => Err(Error::invalid(format!(
            "a batch of {keys} keys has room for {room} answers"
        ))
        .after(0)),
    }
    .inspect_err(|failure| answers[failure.applied..].fill(present))
}

/// Whether a batch, with room for this many answers, is one for [`one_by_one`].
#[inline(always)]
pub fn is_tiny(keys: usize, answers: usize) -> bool {
    (1..=TINY_KEYS).contains(&keys) && keys == answers
}

/// Answers a tiny batch by single calls. `present` is as for [`answering`].
#[inline(always)]
pub fn one_by_one(
    keys: Hashed<impl Keys + ?Sized>,
    answers: &mut [bool],
    present: bool,
    single: impl Fn(Hash) -> Result<bool>,
) -> Result<(), BatchError> {
    // As in a sweep, no key is added before all have been read, since reading one may panic.
    let mut hashes = [Hash::default(); TINY_KEYS];
    for (position, hash) in hashes.iter_mut().enumerate().take(answers.len()) {
        *hash = keys.hash(position);
    }
    for (position, &hash) in hashes.iter().enumerate().take(answers.len()) {
        match single(hash) {
            Ok(answer) => answers[position] = answer,
            Err(error) => {
                answers[position..].fill(present);
                return Err(error.after(position));
            }
        }
    }
    Ok(())
}
