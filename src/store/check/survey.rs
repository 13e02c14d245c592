//! Reading every byte of a store that may be damaged. `verify` reports what this finds, and
//! `repair` acts on it.

use std::ops::Range;

use super::damage::Damage;
use super::findings::Findings;
use crate::filter::kernel::Kernel;
use crate::filter::page::PAGE_BYTES;
use crate::filter::schedule::MAX_SUB_FILTERS;
use crate::format::bookmark::{Bookmark, Slots};
use crate::format::filter_file::{FilterFile, misplacement, wrong_length};
use crate::format::header::{COUNT_OFFSET, Header, STATE_OFFSET, State, Status};
use crate::format::log_file::LogFile;
use crate::format::log_records::Records;
use crate::format::manifest::{Listing, Manifest};
use crate::format::names::{self, BOOKMARK, LOG, MANIFEST, Name};
use crate::format::record::StoreId;
use crate::os::directory::Directory;
use crate::os::file::StoreFile;
use crate::store::chain::rules::{self, Next};
use crate::store::locate::{self, Contents};
use crate::store::progress::{Progress, Report};
use crate::{ErrorKind, Result};

pub(crate) struct Survey<'a> {
    directory: &'a Directory,
    kernel: Kernel,
    /// As read, or with no listings if it must be rebuilt. `None` if no file says whose store it is.
    pub manifest: Option<Manifest>,
    pub sub_filters: Vec<Findings>,
    /// What to replace the bookmark file with, if it is damaged.
    pub new_bookmark: Option<Bookmark>,
    pub damage: Vec<Damage>,
    /// The damage that no repair can make good.
    pub losses: Vec<Damage>,
    pub bytes: u64,
}

impl<'a> Survey<'a> {
    pub fn run(directory: &'a Directory, report: Report) -> Result<Self> {
        let contents = locate::inspect(directory)?;
        let mut survey = Self {
            directory,
            kernel: Kernel::select()?,
            manifest: None,
            sub_filters: Vec::new(),
            new_bookmark: None,
            damage: Vec::new(),
            losses: Vec::new(),
            bytes: 0,
        };
        let mut identities = Vec::new();
        for (kind, name) in names::list(directory)? {
            if let Name::Manifest | Name::Bookmark | Name::SubFilter(_) = kind
                && let Some(file) = directory.find(name, false)?
            {
                survey.bytes += file.length()?;
                identities.extend(Header::read(&file)?.ok().map(|header| header.identity));
            }
        }
        let manifest = match (contents, identities.first().copied()) {
            (Contents::Store(manifest), Some(identity))
                if !identities.contains(&manifest.identity)
                    && survey.has_bookmark_of(identity.id)? =>
            {
                let problem = "it does not go with the other files; if they are the right ones, delete it and repair the store";
                survey.lose(MANIFEST, problem)?;
                Manifest::new(identity, None)
            }
            (Contents::BadManifest(problem), Some(identity)) => {
                survey.note(MANIFEST, survey.whole(MANIFEST)?, problem);
                Manifest::new(identity, None)
            }
            (Contents::BadManifest(problem), None) => {
                survey.lose(
                    MANIFEST,
                    format!("{problem}, and no sub-filter has a sound header"),
                )?;
                return Ok(survey);
            }
            (contents, _) => contents.into_manifest(directory)?,
        };
        let mut progress = Progress::start(report, survey.bytes)?;
        let tail = survey.follow_chain(&manifest, &mut progress)?;
        survey.read_bookmark(&manifest, tail.as_ref())?;
        tail.map_or(Ok(()), |tail| survey.read_log(&tail))?;
        survey.manifest = Some(manifest);
        progress.finish()?;
        Ok(survey)
    }

    fn has_bookmark_of(&self, id: StoreId) -> Result<bool> {
        let file = self.directory.find(BOOKMARK, false)?;
        file.map_or(Ok(false), |file| {
            Ok(Slots::read(&file)?.newest(id).is_some())
        })
    }

    fn whole(&self, name: &str) -> Result<Range<u64>> {
        Ok(0..self
            .directory
            .find(name, false)?
            .map_or(Ok(0), |file| file.length())?)
    }

    fn note(&mut self, file: &str, bytes: Range<u64>, problem: impl Into<String>) {
        self.damage.push(Damage {
            file: file.into(),
            bytes,
            problem: problem.into(),
        });
    }

    fn lose(&mut self, file: &str, problem: impl Into<String>) -> Result<()> {
        self.note(file, self.whole(file)?, problem);
        self.losses.extend(self.damage.last().cloned());
        Ok(())
    }

    /// Returns the last file, if it could be mapped.
    fn follow_chain(
        &mut self,
        manifest: &Manifest,
        progress: &mut Progress,
    ) -> Result<Option<FilterFile>> {
        let mut previous = None;
        for index in 0..=MAX_SUB_FILTERS {
            match rules::next(self.directory, manifest, index, previous.as_ref())? {
                Next::Member(file) => {
                    previous = self.read_sub_filter(file, manifest, index, progress)?
                }
                Next::Missing(name) => {
                    let listing = manifest.listings.get(index);
                    let keys = listing
                        .map(|listing| format!(", with at least {} keys", listing.status.keys));
                    self.lose(&name, format!("it is missing{}", keys.unwrap_or_default()))?;
                    previous = None;
                }
                Next::End(spare) => {
                    if let Some(problem) = spare.problem() {
                        self.lose(&names::sub_filter(index), problem)?;
                    }
                    break;
                }
            }
        }
        Ok(previous)
    }

    fn read_sub_filter(
        &mut self,
        file: StoreFile,
        manifest: &Manifest,
        index: usize,
        progress: &mut Progress,
    ) -> Result<Option<FilterFile>> {
        let (name, listing) = (&names::sub_filter(index), manifest.listings.get(index));
        let mut header_page = file.read_start(PAGE_BYTES)?;
        let header = match (
            Header::decode(&header_page).map_err(|fault| fault.problem(file.path())),
            listing,
        ) {
            (Ok(header), _) => header,
            // Nothing shows that it is ours to overwrite.
            (Err(problem), _) if self.directory.is_link(name)? => {
                let problem = format!("{}, and it is a link to what may be another file", problem?);
                return self.lose(name, problem).map(|()| None);
            }
            (Err(problem), Some(listing)) => problem.map(|_| listing.header)?,
            (Err(problem), None) => {
                return self
                    .lose(
                        name,
                        format!("{}, and the manifest does not describe it", problem?),
                    )
                    .map(|()| None);
            }
        };
        if let Some(problem) = misplacement(&header, &manifest.identity, index) {
            return self.lose(name, problem).map(|()| None);
        }

        let length = file.length()?;
        let padding = header.table_padding();
        let mut padding_bytes =
            vec![0; padding.end.min(length).saturating_sub(padding.start) as usize];
        file.read(padding.start, &mut padding_bytes)?;
        let mapped = (length >= PAGE_BYTES)
            .then(|| FilterFile::map(file, header, length, self.kernel, false))
            .transpose()?;
        let own_status = mapped.as_ref().and_then(|mapped| mapped.status().ok());
        if let Some(problem) = rules::contradiction(manifest, &header, own_status) {
            return self.lose(name, problem).map(|()| None);
        }
        let Some(status) = own_status.map_or_else(
            || self.rebuilt_status(&header, manifest),
            |own| Ok(Some(own)),
        )?
        else {
            let problem =
                "its state is unreadable, and nothing else says whether the chain ends here";
            return self.lose(name, problem).map(|()| None);
        };

        let sound_page = header.encode(status);
        if own_status.is_some() {
            // A live writer changes these two, and reading the status has checked them.
            for word in [COUNT_OFFSET, STATE_OFFSET].map(|offset| offset..offset + 8) {
                header_page[word.clone()].copy_from_slice(&sound_page[word]);
            }
        }
        let mut findings = Findings {
            listing: Listing { header, status },
            bad_header: header_page != sound_page,
            bad_padding: padding_bytes.iter().any(|&byte| byte != 0),
            too_long: length > header.file_bytes(),
            bad_pages: Vec::new(),
            filled_pages: 0,
        };
        if let Some(mapped) = &mapped {
            findings.read_pages(mapped, own_status.is_some(), progress)?;
        }

        if findings.bad_header {
            self.note(name, 0..PAGE_BYTES, "the header is corrupt");
        }
        if findings.bad_padding {
            self.note(name, padding, "the end of the checksum table is not zero");
        }
        for pages in &findings.bad_pages {
            self.note(
                name,
                header.page_range(pages),
                "the pages do not match their checksums",
            );
        }
        if let Some(problem) = wrong_length(&header, length) {
            self.note(
                name,
                length.min(header.file_bytes())..length.max(header.file_bytes()),
                problem,
            );
            findings
                .add_bad(mapped.as_ref().map_or(0, FilterFile::mapped_pages)..header.shape.pages);
        }
        self.sub_filters.push(findings);
        Ok(mapped)
    }

    /// The status for a file that has lost its own.
    fn rebuilt_status(&self, header: &Header, manifest: &Manifest) -> Result<Option<Status>> {
        let listed = manifest
            .listings
            .get(header.index)
            .map(|listing| listing.status);
        // Growth makes the next file only once this one is full.
        let has_next = self
            .directory
            .find(names::sub_filter(header.index + 1), false)?
            .is_some();
        let log = self.directory.find(LOG, false)?;
        Ok(match listed {
            Some(status) if status.state == State::Sealed => Some(status),
            // Calling the tail closed or open would drop the log's keys.
            _ if manifest.has_log || manifest.listings.is_empty() && log.is_some() => {
                match log.filter(|_| !has_next) {
                    Some(log) => logging_status(&log, header)?,
                    None => None,
                }
            }
            _ if has_next => Some(Status {
                keys: header.shape.capacity,
                ..Status::unused(State::Sealed)
            }),
            _ => listed.map(|status| status.in_next_epoch(State::Open)),
        })
    }

    fn read_log(&mut self, tail: &FilterFile) -> Result<()> {
        let scan = |open: rules::OpenLog| {
            Records(&open.log)
                .scan(open.checkpoint.start)
                .map(|_| open.log.bytes())
        };
        // If a live writer seals the tail meanwhile, it has just checked the log itself.
        while let Some(status) = tail
            .status()
            .ok()
            .filter(|status| status.state == State::Logging)
        {
            match rules::with_log(self.directory, tail, status, false, scan) {
                Ok(None) => continue,
                Ok(Some(bytes)) => self.bytes += bytes,
                Err(error) if error.kind() == ErrorKind::Damaged => {
                    self.lose(LOG, error.to_string())?
                }
                Err(error) => return Err(error),
            }
            break;
        }
        Ok(())
    }

    fn read_bookmark(&mut self, manifest: &Manifest, tail: Option<&FilterFile>) -> Result<()> {
        let id = manifest.identity.id;
        let tail_status = || tail.and_then(|tail| tail.status().ok());
        let before = tail_status();
        let Some(file) = self.directory.find(BOOKMARK, false)? else {
            self.note(BOOKMARK, 0..0, "it is missing");
            self.new_bookmark = Some(Bookmark::first(id, &[]));
            return Ok(());
        };
        let slots = Slots::read(&file)?;
        let newest = slots.newest(id).map(|(_, bookmark)| bookmark.clone());
        let noted = self.damage.len();
        if newest.is_none()
            && manifest.listings.is_empty()
            && slots.decoded.iter().any(Option::is_some)
        {
            self.lose(BOOKMARK, "it is from another store than the sub-filters, and no manifest says which is right")?;
        } else {
            let is_closed = before.is_some_and(|status| status.state == State::Closed)
                && before == tail_status();
            for (bytes, problem) in slots.faults(id, manifest.bookmark_sequence, is_closed) {
                self.note(BOOKMARK, bytes, problem);
            }
        }
        if self.damage.len() > noted {
            self.new_bookmark = newest.or(Some(Bookmark::first(id, &[])));
        }
        Ok(())
    }
}

/// The status that the log's checkpoint gives this tail, if the log is sound enough to say.
fn logging_status(file: &StoreFile, tail: &Header) -> Result<Option<Status>> {
    let checkpoint =
        match LogFile::open(file, tail.identity.id, false).and_then(|log| log.checkpoint()) {
            Err(error) if error.kind() == ErrorKind::Damaged => return Ok(None),
            checkpoint => checkpoint?,
        };
    Ok(checkpoint.status_of(tail))
}
