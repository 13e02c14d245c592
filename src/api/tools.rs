//! The calls that take a path, and not a handle.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::reader::AnyReader;
use crate::format::generations::GenerationList;
use crate::format::record::{Identity, StoreId};
use crate::store::check::repair::StoreRepair;
use crate::store::check::verify::verify_store;
use crate::store::locate;
use crate::store::plan::{simulate, single_filter_bytes};
use crate::store::progress::{ProgressReply, cancellable};
use crate::store::publish::like::stage_like;
use crate::store::publish::merge::merge_stores;
use crate::store::publish::snapshot::begin_copy;
use crate::window::check::{WindowSurvey, is_window};
use crate::window::repair::repair_window;
use crate::window::sizing::simulate_window;
use crate::window::timeline::no_event_time;
use crate::{Options, Plan, Repair, RepairOptions, Result, ShipOptions, Stats, Verification};

/// Works out the store that `keys` distinct keys would make, without making it.
///
/// For a window, they are the new keys in one window of steady traffic, and the result is the
/// window at its largest. If they would not fit, the error is `Full`.
pub fn plan(options: &Options, keys: u64) -> Result<Plan> {
    let (parameters, max_size) = (options.parameters(0)?, options.max_size.flatten());
    let stats = match parameters.window {
        Some(_) => simulate_window(parameters, max_size, keys)?,
        None => simulate(parameters, max_size, keys)?,
    };
    let single_filter_bytes = single_filter_bytes(parameters, stats.keys)?;
    Ok(Plan {
        stats,
        single_filter_bytes,
    })
}

impl Options {
    /// Gives the error that a new window with these options would for its first event time.
    #[doc(hidden)]
    pub fn require_first_time(
        &self,
        path: &Path,
        time: SystemTime,
        is_confirmed: bool,
    ) -> Result<()> {
        let (id, parameters) = (StoreId::default(), self.parameters(0)?);
        parameters.window.ok_or_else(|| no_event_time(path))?;
        let list = GenerationList::empty(Identity { id, parameters });
        list.event_time(path, None, time, is_confirmed).map(drop)
    }
}

/// Checks every byte of the store at `path`. It only reads, and works beside a live writer.
///
/// Damage is part of the result; an error means that the store could not be looked at. `progress`
/// gets the bytes done and the total, and may [cancel](ProgressReply).
pub fn verify<R: ProgressReply>(
    path: impl AsRef<Path>,
    progress: impl FnMut(u64, u64) -> R,
) -> Result<Verification> {
    let (path, mut report) = (path.as_ref(), cancellable(progress));
    loop {
        let (verification, swapped_out) = locate::retry_if_replaced(path, |directory| {
            let verification = match is_window(directory)? {
                true => WindowSurvey::verify(directory, &mut report)?,
                false => verify_store(directory, &mut report)?,
            };
            Ok((verification, !directory.is_at(path)?))
        })?;
        // A store that was replaced meanwhile has lost its files, which is not damage.
        if verification.is_sound() || !swapped_out {
            return Ok(verification);
        }
    }
}

/// Repairs the store at `path` in place. It needs the writer's lock. If it is interrupted, no key
/// is lost; run it again.
///
/// Damaged pages are filled with ones, so their keys stay present and the error rate rises. Later
/// sub-filters get stricter targets to make up for it. If the rate would pass the promised one and
/// that is not accepted, the error is `RateNotAccepted`. A lost manifest or header is rebuilt from
/// the other files; the size cap is lost with the manifest, and a lost bookmark gives way to the
/// one before it, or to none. Where a sub-filter is missing or stale, the error is `KeysLost`.
/// Neither error changes anything. `progress` gets the bytes checked and the total, and may
/// [cancel](ProgressReply) until the check is over.
pub fn repair<R: ProgressReply>(
    path: impl AsRef<Path>,
    options: &RepairOptions,
    progress: impl FnMut(u64, u64) -> R,
) -> Result<Repair> {
    let (directory, lock) = locate::lock(path.as_ref(), options.locking)?;
    let mut report = cancellable(progress);
    if is_window(&directory)? {
        return repair_window(&directory, options, &mut report);
    }
    let planned = StoreRepair::plan(&directory, &mut report)?;
    let repair = planned.repair.clone();
    if repair.is_wanted(directory.path(), options)? {
        planned.carry_out(&directory, Arc::new(lock))?;
    }
    Ok(repair)
}

/// Makes a closed, verified copy of the store at `path`, with an id of its own.
///
/// It works beside a live writer. The copy has at least every key inserted before this call, and
/// a bookmark that is no newer than its keys. It appears whole or not at all. `progress` gets the
/// bytes done and the total, which counts each byte twice: copied, then verified. It may
/// [cancel](ProgressReply).
pub fn snapshot<R: ProgressReply>(
    path: impl AsRef<Path>,
    destination: impl AsRef<Path>,
    options: &ShipOptions,
    progress: impl FnMut(u64, u64) -> R,
) -> Result<Stats> {
    let source = AnyReader::open(path.as_ref())?;
    let staging = begin_copy(source.directory(), destination.as_ref(), options)?;
    let stats = source.copy_into(&staging, &mut cancellable(progress))?;
    staging.commit()?;
    Ok(stats)
}

/// Makes an empty store at `destination` that can be [merged](merge) with the one at `model`.
///
/// It has the model's parameters, seed and size cap, and appears whole or not at all.
pub fn create_like(
    model: impl AsRef<Path>,
    destination: impl AsRef<Path>,
    options: &ShipOptions,
) -> Result<Stats> {
    let staging = stage_like(model.as_ref(), destination.as_ref(), options)?;
    let stats = AnyReader::of(&staging.directory)?.stats()?;
    staging.commit()?;
    Ok(stats)
}

/// Makes a store at `destination` that has every key of the stores at `parts`.
///
/// The parts must have one sub-filter each, with the same seed and size, as [`create_like`] gives
/// them; otherwise the error is `Mismatch`. They may have live writers. The union's count and error
/// rate are measured from its bits, and if it does not fit the parts' capacity, the error is `Full`.
/// It has the first part's bookmark, and appears whole or not at all. To merge into one of the parts,
/// let `options` replace it. `progress` gets the bytes read and the total, and may
/// [cancel](ProgressReply).
pub fn merge<R: ProgressReply>(
    parts: &[impl AsRef<Path>],
    destination: impl AsRef<Path>,
    options: &ShipOptions,
    progress: impl FnMut(u64, u64) -> R,
) -> Result<Stats> {
    let (parts, mut report) = (parts.iter().map(AsRef::as_ref), cancellable(progress));
    let parts: Vec<_> = parts.collect();
    merge_stores(&parts, destination.as_ref(), options, &mut report)
}
