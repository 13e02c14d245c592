//! Sealing a full tail and starting the next.

use super::insert_lock::Inserting;
use super::plan;
use super::spare::Spare;
use super::sub_filter::{Role, SubFilter};
use super::writer::{Upkeep, Writer};
use crate::disk::filter_file::FilterFile;
use crate::disk::header::{Header, State};
use crate::filter::schedule::Usage;
use crate::{Error, Result};

impl Writer {
    /// Unless a flush fails, an error leaves the writer usable, and the next new key tries again.
    #[cold]
    pub(super) fn grow(&self, _: &Inserting) -> Result<()> {
        let mut upkeep = self.lock_upkeep()?;
        let usage = self.usage(&mut upkeep)?;
        let shape =
            plan::next_shape(&upkeep.manifest, &usage).ok_or_else(|| self.full(&upkeep, &usage))?;
        let header = Header {
            identity: self.chain.identity,
            index: usage.len(),
            shape,
        };
        self.settle_tail(&upkeep)?;

        let directory = &self.chain.directory;
        directory.restore_name(&header.name())?;
        let next = match self.chain.spare()? {
            Spare::Missing => self.make(header)?,
            spare => {
                spare.require_harmless(directory, header.index)?;
                let file = self.chain.open_file(header.index, true)?;
                if file.header.shape.pages > plan::max_pages(&upkeep.manifest, &usage) {
                    return Err(self.full(&upkeep, &usage));
                }
                self.adopt(file)?
            }
        };
        // A sealed file promises that the next one exists.
        directory.sync()?;
        self.finish_tail(State::Sealed)?;
        self.chain.push(next);
        self.publish_manifest_if_room(&mut upkeep)
    }

    fn usage(&self, upkeep: &mut Upkeep) -> Result<Vec<Usage>> {
        let uncounted = self.chain.iter().skip(upkeep.filled_pages.len());
        upkeep
            .filled_pages
            .extend(uncounted.map(|sub_filter| sub_filter.file.filled_pages()));
        let counted = self.chain.iter().zip(&upkeep.filled_pages);
        counted
            .map(|(sub_filter, &filled_pages)| sub_filter.usage(filled_pages))
            .collect()
    }

    fn full(&self, upkeep: &Upkeep, usage: &[Usage]) -> Error {
        plan::full(
            &format!("{:?}", self.chain.directory.path()),
            &upkeep.manifest,
            usage,
        )
    }

    fn make(&self, header: Header) -> Result<SubFilter> {
        let file = self
            .chain
            .directory
            .put(&header.name(), |file| header.write_empty(file, State::Open))?;
        let file = FilterFile::map(file, header, header.file_bytes(), self.chain.kernel, true)?;
        let mut sub_filter = SubFilter::new(file, Role::Write)?;
        sub_filter.vouch_for_all_pages();
        Ok(sub_filter)
    }

    /// Takes over the file of an interrupted growth. A reader may have it mapped, so it must not
    /// be replaced.
    fn adopt(&self, file: FilterFile) -> Result<SubFilter> {
        self.chain.directory.rewrite_name(&file.header.name())?;
        SubFilter::new(file, Role::Write)
    }
}
