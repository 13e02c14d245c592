//! Repairing a window: each generation as any store, and the window's own files from each other.

use std::sync::Arc;
use std::time::Instant;

use super::check::{OwnFiles, WindowSurvey};
use super::directories::WRONG_STORE;
use crate::filter::model::compound;
use crate::format::clock_file;
use crate::format::names::{self, BOOKMARK, CLOCK, GENERATIONS, MANIFEST};
use crate::os::clock;
use crate::os::directory::Directory;
use crate::store::check::repair::{StoreRepair, keys_lost};
use crate::store::locate;
use crate::store::progress::Report;
use crate::store::write::flusher::sync_files;
use crate::{Damage, Repair, RepairOptions, Result};

/// The caller has the window's lock.
pub fn repair_window(
    directory: &Directory,
    options: &RepairOptions,
    report: Report,
) -> Result<Repair> {
    let (mut survey, mut planned) = (WindowSurvey::new(directory), Vec::new());
    let own = survey.read_own_files()?;
    if let Some(own) = &own {
        survey.each_generation(own, report, |generation, report| {
            let plan = StoreRepair::plan(generation, report)?;
            let damage = plan.repair.damage.clone();
            planned.push((generation.clone(), plan));
            Ok(damage)
        })?;
        // A generation that has lost its manifest shows only now which store it is.
        let listed = own.list.generations.iter().zip(&planned);
        let wrong = listed.filter(|(generation, (_, plan))| generation.id != plan.id());
        let wrong = wrong
            .filter(|_| survey.losses.is_empty())
            .map(|(generation, _)| Damage {
                file: names::generation(generation.number),
                bytes: 0..0,
                problem: WRONG_STORE.into(),
            });
        survey.losses.extend(wrong.collect::<Vec<_>>());
    }
    let Some(own) = own.filter(|_| survey.losses.is_empty()) else {
        return Err(keys_lost(directory.path(), &survey.losses));
    };
    let parts = planned.iter().map(|(_, plan)| &plan.repair);
    let repair = Repair {
        damage: survey.damage.clone(),
        filled_pages: parts.clone().map(|part| part.filled_pages).sum(),
        promised_error_rate: own.manifest.identity.parameters.error_rate,
        compound_error_rate: compound(parts.map(|part| part.compound_error_rate)),
    };
    if repair.is_wanted(directory.path(), options)? {
        for (generation, plan) in planned {
            let lock = locate::lock_directory(&generation, options.locking, Instant::now())?;
            plan.carry_out(&generation, Arc::new(lock))?;
        }
        mend_own_files(directory, &survey, own)?;
    }
    Ok(repair)
}

fn mend_own_files(directory: &Directory, survey: &WindowSurvey, mut own: OwnFiles) -> Result<()> {
    let sound = [CLOCK, GENERATIONS, BOOKMARK, MANIFEST]
        .into_iter()
        .find(|name| !survey.has_damage_in(name));
    let directory = &match sound {
        Some(model) => directory.clone().with_new_files_like(model)?,
        None => directory.clone(),
    };
    let mends_clock = survey.has_damage_in(GENERATIONS) || survey.has_damage_in(CLOCK);
    // A new clock file says that the window is closed, and then no slot of the bookmark may be torn.
    if survey.has_damage_in(BOOKMARK) || mends_clock {
        own.bookmark.replace_damaged(directory, BOOKMARK)?;
    }
    if mends_clock {
        // Open readers notice only a revision that they have not seen, and the last one may be lost.
        let sequence = (own.sequence + 1).max(clock::now() / 1000);
        (own.list.to_slot(sequence)).replace_damaged(directory, GENERATIONS)?;
        clock_file::mend(directory, own.manifest.identity.id, sequence)?;
    }
    // Even those that are sound: an interrupted repair may have mended one only in the cache.
    sync_files(directory)?;
    if survey.has_damage_in(MANIFEST) || survey.has_damage_in(BOOKMARK) {
        own.manifest.bookmark_sequence = own.bookmark.sequence;
        own.manifest.put(directory)?;
    }
    directory.sync()
}
