//! Making a damaged store usable again, without ever causing a false negative.

use std::path::Path;
use std::sync::Arc;

use super::findings::Findings;
use super::survey::Survey;
use crate::filter::schedule::{Usage, rate_when_full};
use crate::format::names::{self, BOOKMARK};
use crate::os::file::StoreFile;
use crate::store::locate;
use crate::store::progress::{ProgressReply, cancellable};
use crate::store::write::flusher::sync_files;
use crate::store::write::open::LockedStore;
use crate::{Damage, Error, ErrorKind, RepairOptions, Result, Writer};

/// What [`repair`] did, or in a dry run would do.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Repair {
    /// What was damaged. Empty if the store was sound, and so was left alone.
    pub damage: Vec<Damage>,
    /// How many 4 KiB pages this repair filled with ones.
    pub filled_pages: u64,
    /// The error rate that the store was created with.
    pub promised_error_rate: f64,
    /// The error rate after the repair, once today's sub-filters are full.
    pub compound_error_rate: f64,
}

impl Repair {
    /// Whether this repair takes the error rate past the promised one.
    pub fn exceeds_promised_rate(&self) -> bool {
        self.filled_pages > 0 && self.compound_error_rate > self.promised_error_rate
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
    let path = path.as_ref();
    let (directory, lock) = locate::lock(path, options.locking)?;
    let Survey {
        manifest,
        sub_filters,
        new_bookmark,
        damage,
        losses,
        ..
    } = Survey::run(&directory, &mut cancellable(progress))?;
    let Some(mut manifest) = manifest.filter(|_| losses.is_empty()) else {
        let losses: Vec<_> = losses
            .iter()
            .map(|loss| format!("{}: {}", loss.file, loss.problem))
            .collect();
        let message = format!(
            "cannot repair {path:?}, because keys would be lost ({}); put the right files back, or build the store again",
            losses.join("; ")
        );
        return Err(Error::new(ErrorKind::KeysLost, message));
    };
    let usage: Vec<_> = sub_filters.iter().map(usage_after_repair).collect();
    let repair = Repair {
        damage,
        filled_pages: sub_filters.iter().map(Findings::bad_page_count).sum(),
        promised_error_rate: manifest.identity.parameters.error_rate,
        compound_error_rate: rate_when_full(&usage),
    };
    if options.dry_run {
        return Ok(repair);
    }
    if repair.exceeds_promised_rate() && !options.accept_rate {
        let message = format!(
            "repairing {path:?} would raise its error rate to {:.3e}, past the promised {:?}; accept that rate, or restore the store from a copy",
            repair.compound_error_rate, repair.promised_error_rate
        );
        return Err(Error::new(ErrorKind::RateNotAccepted, message));
    }

    let name = |findings: &Findings| findings.listing.header.name();
    let unsound = sub_filters.iter().filter(|findings| !findings.is_sound());
    if !repair.damage.is_empty() {
        // Asked before anything is written, of each file that will be changed in place.
        let names = unsound.clone().chain(sub_filters.last()).map(name);
        for name in names.chain(new_bookmark.is_none().then(|| BOOKMARK.into())) {
            directory.require_unshared(&name)?;
        }
    }

    // A rebuilt header may say "sealed" on the strength of a name that is only in the cache.
    directory.sync()?;
    for findings in unsound.clone() {
        mend(&directory.require(&name(findings), true)?, findings)?;
    }
    // Even those that are sound: an interrupted repair may have mended one only in the cache.
    sync_files(&directory)?;
    for findings in unsound {
        directory.require(&name(findings), false)?.drop_cache();
    }
    if repair.damage.is_empty() {
        return Ok(repair);
    }
    if let Some(bookmark) = new_bookmark {
        bookmark.replace_damaged(
            &directory
                .clone()
                .with_new_files_like(&names::sub_filter(0))?,
        )?;
        manifest.bookmark_sequence = bookmark.sequence;
    }
    // Opening recovers an open tail, and closing writes the manifest after all that it lists.
    manifest.listings = sub_filters
        .iter()
        .map(|findings| findings.listing)
        .collect();
    let lock = Arc::new(lock);
    Writer::of(LockedStore {
        directory,
        lock,
        manifest,
    })?
    .close_with_manifest()?;
    Ok(repair)
}

fn usage_after_repair(findings: &Findings) -> Usage {
    let filled_pages = findings.filled_pages + findings.bad_page_count();
    Usage {
        filled_pages,
        ..Usage::empty(findings.listing.header.shape)
    }
}

fn mend(file: &StoreFile, findings: &Findings) -> Result<()> {
    const PAGES_PER_WRITE: u64 = 256;
    let Findings {
        listing,
        bad_header,
        bad_padding,
        too_long,
        bad_pages,
        ..
    } = findings;
    let header = &listing.header;

    // The entries go first. Under its old entry, a half-filled page of an open file would look sound.
    for pages in bad_pages {
        header.write_uniform_entries(file, pages.clone(), u64::MAX)?;
    }
    file.sync()?;
    for pages in bad_pages {
        for first in pages.clone().step_by(PAGES_PER_WRITE as usize) {
            let bytes = header.page_range(&(first..pages.end.min(first + PAGES_PER_WRITE)));
            file.write(
                bytes.start,
                &vec![u8::MAX; (bytes.end - bytes.start) as usize],
            )?;
        }
    }
    if *bad_padding {
        let padding = header.table_padding();
        file.write(
            padding.start,
            &vec![0; (padding.end - padding.start) as usize],
        )?;
    }
    if *too_long {
        file.truncate(header.file_bytes())?;
    }
    if *bad_header {
        file.write(0, &header.encode(listing.status))?;
    }
    Ok(())
}
