//! The files that the chain will grow into: their shapes, and their room on the disk.

use super::own_files::OwnFiles;
use crate::filter::schedule::Usage;
use crate::format::filter_file::FilterFile;
use crate::format::header::{Header, State};
use crate::format::manifest::Manifest;
use crate::format::names;
use crate::os::directory::{Directory, Staged};
use crate::store::chain::Chain;
use crate::store::chain::rules::Spare;
use crate::store::chain::sub_filter::{Role, SubFilter};
use crate::store::sizing;
use crate::{Error, ErrorKind, Result};

pub struct NextFiles {
    directory: Directory,
    /// Empty sub-filters under temporary names, which growth will use.
    reserved: Vec<(Header, Staged)>,
    /// For each sub-filter so far, the pages that repairs have filled. Counting them reads the whole
    /// checksum table, and no repair can run while we have the lock.
    filled_pages: Vec<u64>,
}

/// How the chain will get its next sub-filter.
pub enum Successor {
    /// An interrupted growth left this file. A reader may have it mapped, so it cannot be replaced.
    Spare(Box<FilterFile>),
    New(Header),
}

/// The chain as it would be after growing.
struct Growth {
    usage: Vec<Usage>,
    new_files: Vec<Header>,
    capacity: u64,
}

impl NextFiles {
    pub fn new(directory: Directory) -> Self {
        Self {
            directory,
            reserved: Vec::new(),
            filled_pages: Vec::new(),
        }
    }

    fn usage(&mut self, chain: &Chain) -> Result<Vec<Usage>> {
        let uncounted = chain.files().skip(self.filled_pages.len());
        self.filled_pages
            .extend(uncounted.map(FilterFile::filled_pages));
        let counted = chain.files().zip(&self.filled_pages);
        counted.map(|(file, &filled)| file.usage(filled)).collect()
    }

    /// What follows the tail, or the `Full` error.
    pub fn successor(&mut self, chain: &Chain, manifest: &Manifest) -> Result<Successor> {
        let usage = self.usage(chain)?;
        self.after(&usage, chain, manifest)
    }

    fn after(&self, usage: &[Usage], chain: &Chain, manifest: &Manifest) -> Result<Successor> {
        let (directory, identity, index) = (&self.directory, chain.identity, usage.len());
        let full = |pages| -> Error {
            sizing::full(&format!("{:?}", directory.path()), manifest, usage, pages)
        };
        let shape = sizing::next_shape(manifest, usage).ok_or_else(|| full(1))?;
        directory.restore_name(&names::sub_filter(index))?;
        let spare = Spare::find(directory, &identity, index, chain.kernel)?;
        if spare == Spare::Missing {
            return Ok(Successor::New(Header {
                identity,
                index,
                shape,
            }));
        }
        spare.require_harmless(directory, index)?;
        let file = FilterFile::require(directory, &identity, index, chain.kernel, true)?;
        match file.header.shape.pages {
            pages if pages > sizing::max_pages(manifest, usage) => Err(full(pages)),
            _ => Ok(Successor::Spare(Box::new(file))),
        }
    }

    /// How the chain would grow until its capacity is at least `keys`.
    fn plan(&mut self, keys: u64, chain: &Chain, manifest: &Manifest) -> Result<Growth> {
        let mut growth = Growth {
            usage: self.usage(chain)?,
            new_files: Vec::new(),
            capacity: chain.capacity(),
        };
        while growth.capacity < keys {
            let header = match self.after(&growth.usage, chain, manifest)? {
                Successor::Spare(file) => file.header,
                Successor::New(header) => {
                    growth.new_files.push(header);
                    header
                }
            };
            growth.capacity += header.shape.capacity;
            growth.usage.push(Usage::empty(header.shape));
        }
        Ok(growth)
    }

    /// Holds files until the chain's capacity with them is `keys`, and returns that capacity. With
    /// them, `log_bytes` must fit under the size cap too. After an error, no more is held than before.
    pub fn reserve(
        &mut self,
        keys: u64,
        log_bytes: u64,
        chain: &Chain,
        manifest: &Manifest,
    ) -> Result<u64> {
        let Growth {
            usage,
            new_files,
            capacity,
        } = self.plan(keys, chain, manifest)?;
        if log_bytes > 0
            && manifest
                .max_size
                .is_some_and(|cap| sizing::capped_bytes(&usage, usage.len()) + log_bytes > cap)
        {
            return Err(Error::new(
                ErrorKind::Full,
                "the log leaves no room to grow",
            ));
        }
        let held = self.reserved.len();
        let outcome = (new_files.iter()).try_for_each(|header| self.reserve_file(header).map(drop));
        outcome.inspect_err(|_| self.release_from(held))?;
        Ok(capacity)
    }

    /// How many more bytes the size cap allows, beyond the chain and the reserved files.
    pub fn bytes_under_cap(&mut self, chain: &Chain, manifest: &Manifest) -> Result<u64> {
        let mut usage = self.usage(chain)?;
        usage.extend(
            self.reserved
                .iter()
                .map(|(header, _)| Usage::empty(header.shape)),
        );
        let used = sizing::capped_bytes(&usage, usage.len());
        Ok(manifest.max_size.unwrap_or(u64::MAX).saturating_sub(used))
    }

    /// Makes sure that a file with this header is among the reserved ones, and says where.
    fn reserve_file(&mut self, header: &Header) -> Result<usize> {
        if let Some(at) = self.reserved.iter().position(|(own, _)| own == header) {
            return Ok(at);
        }
        let fill = |file: &_| header.write_empty(file, State::Open);
        let staged = self.directory.stage(&header.name(), fill)?;
        self.reserved.push((*header, staged));
        Ok(self.reserved.len() - 1)
    }

    /// Leaves the reserved files to the next shared writer that needs them.
    pub fn hand_over(&mut self) -> Result<()> {
        let mut reserved = self.reserved.drain(..);
        reserved.try_for_each(|(header, staged)| self.directory.hand_over(staged, &header.name()))
    }

    /// Takes the files that were handed over, which bring the chain to this capacity. One that is not
    /// there is a spare, or growth will make it.
    pub fn take_over(&mut self, chain: &Chain, capacity: u64, manifest: &Manifest) -> Result<()> {
        for header in self.plan(capacity, chain, manifest)?.new_files {
            if let Some(staged) = self.directory.take_over(&header.name())?
                && Header::read(&staged.file)? == Ok(header)
            {
                self.reserved.push((header, staged));
            }
        }
        Ok(())
    }

    /// Deletes the reserved files.
    pub fn release(&mut self) {
        self.release_from(0);
    }

    fn release_from(&mut self, first: usize) {
        for (_, staged) in self.reserved.drain(first..) {
            self.directory.discard(staged);
        }
    }

    /// Gives the successor its name and maps it. The next sync of the directory makes that durable.
    pub fn install(
        &mut self,
        successor: Successor,
        chain: &Chain,
        own: &OwnFiles,
    ) -> Result<SubFilter> {
        match successor {
            Successor::Spare(file) => {
                // The sync that should have written the name may have failed.
                self.directory.rewrite_name(&file.header.name())?;
                own.adopt(&file.header.name(), file.inode);
                SubFilter::new(*file, Role::Write)
            }
            Successor::New(header) => {
                let at = self.reserve_file(&header)?;
                let file = own.place(self.reserved.remove(at).1, &header.name())?;
                let file = FilterFile::map(file, header, header.file_bytes(), chain.kernel, true)?;
                let mut sub_filter = SubFilter::new(file, Role::Write)?;
                sub_filter.mark_all_verified();
                Ok(sub_filter)
            }
        }
    }
}
