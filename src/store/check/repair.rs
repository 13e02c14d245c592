//! Making a damaged store usable again, without ever causing a false negative.

use std::path::Path;
use std::sync::Arc;

use super::findings::Findings;
use super::survey::Survey;
use crate::filter::schedule::{Usage, rate_when_full};
use crate::format::bookmark::Bookmark;
use crate::format::manifest::Manifest;
use crate::format::names::{self, BOOKMARK};
use crate::os::directory::Directory;
use crate::os::file::StoreFile;
use crate::os::lock::Lock;
use crate::store::progress::Report;
use crate::store::write::flusher::sync_files;
use crate::store::write::open::LockedStore;
use crate::store::write::sole_writer::SoleWriter;
use crate::{Damage, Error, ErrorKind, RepairOptions, Result, StoreId};

/// What [`repair`](crate::repair) did, or in a dry run would do.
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

    /// Whether to carry this repair out. It is an error if the options do not accept its rate.
    pub(crate) fn is_wanted(&self, path: &Path, options: &RepairOptions) -> Result<bool> {
        if !options.dry_run && self.exceeds_promised_rate() && !options.accept_rate {
            let message = format!(
                "repairing {path:?} would raise its error rate to {:.3e}, past the promised {:?}; accept that rate, or restore the store from a copy",
                self.compound_error_rate, self.promised_error_rate
            );
            return Err(Error::new(ErrorKind::RateNotAccepted, message));
        }
        Ok(!options.dry_run)
    }
}

/// The error of a repair that found these losses.
pub fn keys_lost(path: &Path, losses: &[Damage]) -> Error {
    let losses: Vec<_> = (losses.iter())
        .map(|loss| format!("{}: {}", loss.file, loss.problem))
        .collect();
    let message = format!(
        "cannot repair {path:?}, because keys would be lost ({}); put the right files back, or build the store again",
        losses.join("; ")
    );
    Error::new(ErrorKind::KeysLost, message)
}

/// The repair of a store that is no window, worked out and not yet begun.
pub struct StoreRepair {
    pub repair: Repair,
    manifest: Manifest,
    sub_filters: Vec<Findings>,
    new_bookmark: Option<Bookmark>,
}

impl StoreRepair {
    /// The error is `KeysLost` if no repair can mend the store.
    pub fn plan(directory: &Directory, report: Report) -> Result<Self> {
        let survey = Survey::run(directory, report)?;
        let Some(manifest) = survey.manifest.filter(|_| survey.losses.is_empty()) else {
            return Err(keys_lost(directory.path(), &survey.losses));
        };
        let usage: Vec<_> = survey.sub_filters.iter().map(usage_after_repair).collect();
        Ok(Self {
            repair: Repair {
                damage: survey.damage,
                filled_pages: survey
                    .sub_filters
                    .iter()
                    .map(Findings::bad_page_count)
                    .sum(),
                promised_error_rate: manifest.identity.parameters.error_rate,
                compound_error_rate: rate_when_full(&usage),
            },
            manifest,
            sub_filters: survey.sub_filters,
            new_bookmark: survey.new_bookmark,
        })
    }

    pub fn id(&self) -> StoreId {
        self.manifest.identity.id
    }

    pub fn carry_out(self, directory: &Directory, lock: Arc<Lock>) -> Result<()> {
        let (mut manifest, sub_filters, new_bookmark) =
            (self.manifest, self.sub_filters, self.new_bookmark);
        let name = |findings: &Findings| findings.listing.header.name();
        let unsound = sub_filters.iter().filter(|findings| !findings.is_sound());
        if !self.repair.damage.is_empty() {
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
        sync_files(directory)?;
        for findings in unsound {
            directory.require(&name(findings), false)?.drop_cache();
        }
        if self.repair.damage.is_empty() {
            return Ok(());
        }
        if let Some(bookmark) = new_bookmark {
            bookmark.replace_damaged(
                &directory
                    .clone()
                    .with_new_files_like(&names::sub_filter(0))?,
                BOOKMARK,
            )?;
            manifest.bookmark_sequence = bookmark.sequence;
        }
        // Opening recovers an open tail, and closing writes the manifest after all that it lists.
        manifest.listings = sub_filters
            .iter()
            .map(|findings| findings.listing)
            .collect();
        SoleWriter::open(LockedStore::new(directory.clone(), lock, manifest))?
            .finish()
            .map(drop)
    }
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
