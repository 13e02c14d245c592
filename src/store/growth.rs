//! Sealing a full tail and starting the next.

use super::insert_lock::Inserting;
use super::plan;
use super::spare::Spare;
use super::sub_filter::{Role, SubFilter};
use super::writer::{Upkeep, Writer};
use crate::disk::filter_file::FilterFile;
use crate::disk::header::{Header, State};
use crate::disk::names;
use crate::filter::schedule::Usage;
use crate::{Error, Result};

impl Writer {
    /// Makes sure that the next `keys` new keys will fit, under the size cap and on the disk. If
    /// they will not, the error is `Full` or `NoSpace`, and nothing has changed.
    ///
    /// The space is held until growth uses it or the writer closes.
    pub fn reserve(&self, keys: u64) -> Result<()> {
        self.require_usable()?;
        if keys <= self.chain.tail().room() {
            return Ok(());
        }
        let mut upkeep = self.lock_upkeep()?;
        let mut usage = self.usage(&mut upkeep)?;
        let (mut room, mut headers) = (self.chain.tail().room(), Vec::new());
        while room < keys {
            let shape = match self.spare_to_adopt(&upkeep, &usage)? {
                Some(spare) => spare.header.shape,
                None => {
                    let header = self.next_header(&upkeep, &usage)?;
                    headers.push(header);
                    header.shape
                }
            };
            room += shape.capacity;
            usage.push(Usage::empty(shape));
        }
        let held = upkeep.reserved.len();
        let outcome = (headers.iter())
            .try_for_each(|header| self.reserve_file(&mut upkeep, header).map(drop));
        outcome.inspect_err(|_| self.release_reserved(&mut upkeep, held))
    }

    /// Deletes the reserved files, but for the first `kept`.
    pub(super) fn release_reserved(&self, upkeep: &mut Upkeep, kept: usize) {
        for (_, file) in upkeep.reserved.drain(kept..) {
            self.chain.directory.discard(file);
        }
    }

    /// Makes sure that a file with this header is among the reserved ones, and says where.
    fn reserve_file(&self, upkeep: &mut Upkeep, header: &Header) -> Result<usize> {
        if let Some(at) = upkeep.reserved.iter().position(|(own, _)| own == header) {
            return Ok(at);
        }
        let fill = |file: &_| header.write_empty(file, State::Open);
        let file = self.chain.directory.stage(&header.name(), fill)?;
        upkeep.reserved.push((*header, file));
        Ok(upkeep.reserved.len() - 1)
    }

    fn next_header(&self, upkeep: &Upkeep, usage: &[Usage]) -> Result<Header> {
        let shape = plan::next_shape(&upkeep.manifest, usage);
        Ok(Header {
            identity: self.chain.identity,
            index: usage.len(),
            shape: shape.ok_or_else(|| self.full(upkeep, usage, 1))?,
        })
    }

    /// The file that an interrupted growth left to follow `usage`, if there is one.
    fn spare_to_adopt(&self, upkeep: &Upkeep, usage: &[Usage]) -> Result<Option<FilterFile>> {
        let (chain, index) = (&self.chain, usage.len());
        chain.directory.restore_name(&names::sub_filter(index))?;
        let spare = Spare::find(&chain.directory, &chain.identity, index, chain.kernel)?;
        if spare == Spare::Missing {
            return Ok(None);
        }
        spare.require_harmless(&chain.directory, index)?;
        let file = chain.open_file(index, true)?;
        match file.header.shape.pages {
            pages if pages > plan::max_pages(&upkeep.manifest, usage) => {
                Err(self.full(upkeep, usage, pages))
            }
            _ => Ok(Some(file)),
        }
    }

    /// Unless a flush fails, an error leaves the writer usable, and the next new key tries again.
    #[cold]
    pub(super) fn grow(&self, _: &Inserting) -> Result<()> {
        let mut upkeep = self.lock_upkeep()?;
        let usage = self.usage(&mut upkeep)?;
        let header = self.next_header(&upkeep, &usage)?;
        self.settle_tail(&upkeep)?;

        let directory = &self.chain.directory;
        let next = match self.spare_to_adopt(&upkeep, &usage)? {
            Some(file) => self.adopt(file)?,
            None => self.make(&mut upkeep, header)?,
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

    fn full(&self, upkeep: &Upkeep, usage: &[Usage], pages: u64) -> Error {
        let subject = format!("{:?}", self.chain.directory.path());
        plan::full(&subject, &upkeep.manifest, usage, pages)
    }

    fn make(&self, upkeep: &mut Upkeep, header: Header) -> Result<SubFilter> {
        let at = self.reserve_file(upkeep, &header)?;
        let (_, staged) = upkeep.reserved.remove(at);
        let file = self.chain.directory.place(staged, &header.name())?;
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
