//! The union of stores that have one sub-filter of the same shape.

use std::path::Path;

use zerocopy::IntoBytes;

use super::log_copy::read_log;
use super::page_output::PageOutput;
use super::snapshot::access_within;
use super::staging::Staging;
use super::union_size::Measurement;
use crate::filter::hash::Hash;
use crate::filter::page::{PAGE_BYTES, Page};
use crate::format::bookmark::Bookmark;
use crate::format::filter_file::{FilterFile, Verdict};
use crate::format::header::{Header, State, Status};
use crate::format::log_records::Records;
use crate::format::manifest::{Listing, Manifest};
use crate::format::names::TRANSACTION;
use crate::format::record::crc;
use crate::os::access::Access;
use crate::os::file::StoreFile;
use crate::store::chain::Chain;
use crate::store::locate;
use crate::store::progress::{Progress, Report};
use crate::store::read::lookup::Handle;
use crate::store::read::store_reader::StoreReader;
use crate::store::write::addition::Adder;
use crate::store::write::create;
use crate::store::write::open::LockedStore;
use crate::store::write::recovery::Fill;
use crate::store::write::sole_writer::SoleWriter;
use crate::{Error, ErrorKind, Result, ShipOptions, Stats};

/// One of the stores to merge. It may have a live writer.
struct Part {
    store: StoreReader,
    manifest: Manifest,
    bookmark: Vec<u8>,
    /// The keys in its log.
    pending: Vec<Hash>,
    /// For a sub-filter that is open, whose count may be behind its bits.
    fill: Option<Fill>,
}

impl Part {
    fn open(path: &Path) -> Result<Self> {
        let store = locate::retry_if_replaced(path, |directory| {
            let manifest = locate::manifest(directory)?;
            if manifest.identity.parameters.window.is_some() {
                let problem = "is a window, and only stores that keep their keys can be merged";
                return Err(Error::invalid(format!("{path:?} {problem}")));
            }
            StoreReader::of(directory, manifest, false)
        })?;
        if store.directory().inode_of(TRANSACTION)?.is_some() {
            return Err(Error::invalid(format!(
                "{path:?} lacks the keys of an unfinished `dedupe --output`; let that finish, or run \
                 it again"
            )));
        }
        // The bookmark is read before any keys, so that the union has every key inserted before it.
        let bookmark = store.bookmark()?;
        let pending = read_log(&store, |view| {
            let (records, start) = (Records(&view.pending.log), view.checkpoint.start);
            let keys = records.keys(start..records.scan(start)?.end);
            Ok(keys.map(|(hash, _)| hash).collect())
        })?;
        if store.chain().len() > 1 {
            let keys = store.stats()?.keys;
            return Err(mismatch(format!(
                "{path:?} has grown past its first sub-filter, to {keys} keys; make each part with \
                 a capacity for the keys of all the parts together"
            )));
        }
        let is_open = store.chain().get(0).file.status()?.state != State::Closed;
        Ok(Self {
            manifest: store.latest_manifest()?,
            bookmark,
            pending: pending.unwrap_or_default(),
            fill: is_open.then(Fill::default),
            store,
        })
    }

    fn file(&self) -> &FilterFile {
        &self.store.chain().get(0).file
    }

    /// Verifies and copies a page.
    fn read(&mut self, page: u64, copy: &mut Page) -> Result<()> {
        let file = &self.store.chain().get(0).file;
        file.read_ahead_of(page);
        let examined = file.examine(page, copy);
        if examined.verdict == Verdict::Damaged {
            return Err(file.damaged_page(page));
        }
        if let Some(fill) = &mut self.fill {
            fill.add(file, copy, examined);
        }
        Ok(())
    }

    /// How many keys its pages had, or more, once they have been read.
    fn keys(&self) -> Result<u64> {
        match &self.fill {
            Some(fill) => fill.keys(self.file()),
            None => Ok(self.file().status()?.keys),
        }
    }

    /// Refuses a part in which a key has other bits than in `other`.
    fn require_like(&self, other: &Self) -> Result<()> {
        let [own, others] = [self, other].map(|part| part.file().header);
        let [parameters, other_parameters] = [own, others].map(|header| header.identity.parameters);
        let size = |header: Header| {
            let (capacity, rate) = (header.shape.capacity, header.identity.parameters.error_rate);
            let bytes = header.file_bytes();
            format!("{bytes} bytes for {capacity} keys at an error rate of {rate:?}")
        };
        let difference = match (self.manifest.key_options(), other.manifest.key_options()) {
            _ if parameters.seed != other_parameters.seed => "have different seeds".into(),
            _ if parameters.ignore_case != other_parameters.ignore_case => {
                "differ in that only one ignores case".into()
            }
            _ if own.shape != others.shape => {
                format!("differ in size: {}, and {}", size(others), size(own))
            }
            (Some(own), Some(others)) if own != others => {
                format!("took their keys in different ways: {others:?}, and {own:?}")
            }
            _ => return Ok(()),
        };
        let [other, own] = [other, self].map(|part| part.store.directory().path());
        Err(mismatch(format!(
            "{other:?} and {own:?} {difference}; create each part like the first"
        )))
    }
}

fn mismatch(message: String) -> Error {
    Error::new(ErrorKind::Mismatch, message)
}

/// Makes the union of the stores at `paths` appear at `destination`, which may be one of them.
pub fn merge_stores(
    paths: &[&Path],
    destination: &Path,
    options: &ShipOptions,
    report: Report,
) -> Result<Stats> {
    if paths.is_empty() {
        return Err(Error::invalid("a merge needs at least one store"));
    }
    let (mut directory_access, mut file_access) = (Access::DEFAULT, Access::DEFAULT);
    for path in paths {
        let (directory, file) = locate::retry_if_replaced(path, access_within)?;
        (directory_access, file_access) =
            (directory.and(&directory_access), file.and(&file_access));
    }
    // The destination is locked before the parts are read, since it may be one of them.
    let staging = Staging::begin(destination, options, directory_access, file_access)?;
    let directory = &staging.directory;
    let mut parts: Vec<_> = paths
        .iter()
        .map(|path| Part::open(path))
        .collect::<Result<_>>()?;

    let mut manifest = parts[0].manifest.clone();
    let has_key_options = |part: &&Part| part.manifest.key_options().is_some();
    let model = parts.iter().find(has_key_options).unwrap_or(&parts[0]);
    parts.iter().try_for_each(|part| part.require_like(model))?;
    if let Some(text) = model.manifest.key_options() {
        manifest.set_key_options(&text);
    }
    let bookmark = Bookmark::first(create::new_id()?, &parts[0].bookmark);
    (manifest.identity.id, manifest.bookmark_sequence) = (bookmark.id, bookmark.sequence);
    manifest.has_log = false;
    let header = Header {
        identity: manifest.identity,
        ..parts[0].file().header
    };

    let total = parts.len() as u64 * header.shape.pages * PAGE_BYTES;
    let mut progress = Progress::start(report, total)?;
    // With epoch 0, an empty file would be taken for one that an interrupted creation left.
    let mut status = Status::unused(State::Closed).in_next_epoch(State::Closed);
    let file = directory.put(&header.name(), |file| {
        let union = write_union(&mut parts, &header, file, &mut progress)?;
        status.keys = require_fit(&union, &header)?;
        file.write(0, &header.encode(status))
    })?;
    // The writes left large folios in the page cache, in which one new key would dirty many pages.
    file.drop_cache();
    manifest.listings = vec![Listing { header, status }];
    bookmark.put(directory)?;
    manifest.publish(directory)?;

    let stats = match parts.iter().all(|part| part.pending.is_empty()) {
        true => Chain::open(directory, &manifest)?.stats(&manifest, None)?,
        false => {
            let store = LockedStore::new(directory.clone(), staging.lock.clone(), manifest);
            insert_pending(store, &parts, &header, status.keys)?
        }
    };
    progress.finish()?;
    staging.commit()?;
    Ok(stats)
}

fn write_union(
    parts: &mut [Part],
    header: &Header,
    file: &StoreFile,
    progress: &mut Progress,
) -> Result<Measurement> {
    let kernel = parts[0].file().kernel;
    let mut output = PageOutput::new(header, file)?;
    let (mut union, mut copy) = (Page::filled_with(0), Page::filled_with(0));
    let mut measurement = Measurement::new(header.shape);
    for page in 0..header.shape.pages {
        parts[0].read(page, &mut union)?;
        for part in &mut parts[1..] {
            part.read(page, &mut copy)?;
            union.include(kernel, &copy);
        }
        let set_bits = union.set_bits(kernel);
        measurement.add(kernel, &union, set_bits);
        output.push(&union, crc(0, &[union.as_bytes()]), set_bits)?;
        progress.advance(parts.len() as u64 * PAGE_BYTES)?;
    }
    measurement.counted = parts.iter().map(Part::keys).sum::<Result<_>>()?;
    Ok(measurement)
}

/// Returns the union's count.
fn require_fit(union: &Measurement, header: &Header) -> Result<u64> {
    let (parameters, rate) = (header.identity.parameters, union.error_rate());
    if !union.fits() {
        let keys = union.distinct_keys();
        let fact = format!("has about {keys} keys and an error rate of {rate:.1e}");
        return Err(too_large(&fact, keys, header));
    }
    if union.is_spoilt_by_repairs(&parameters) {
        return Err(Error::new(
            ErrorKind::RateNotAccepted,
            format!(
                "repairs have filled {} pages of the parts, so their union would pass the promised \
                 error rate of {:?}; make the repaired parts again",
                union.filled_pages, parameters.error_rate
            ),
        ));
    }
    Ok(union.distinct_keys().min(header.shape.capacity))
}

fn too_large(fact: &str, keys: u64, header: &Header) -> Error {
    // A little room, since the count is measured. It is rounded up to two digits.
    let wanted = (keys + keys / 20).max(header.shape.capacity + 1);
    let wanted = wanted.next_multiple_of(10_u64.pow(wanted.ilog10().saturating_sub(1)));
    Error::new(
        ErrorKind::Full,
        format!(
            "the union {fact}, but each part was sized for {} keys at {:.1e}; make every part again \
             with a capacity of at least {wanted}",
            header.shape.capacity, header.shape.target
        ),
    )
}

/// Inserts the keys of the parts' logs into a union that has `keys` keys.
fn insert_pending(store: LockedStore, parts: &[Part], header: &Header, keys: u64) -> Result<Stats> {
    let writer = SoleWriter::open(store)?;
    let inserted = parts.iter().try_for_each(|part| {
        let mut new = vec![false; part.pending.len()];
        writer.add_batch(&&part.pending[..], Some(&mut new))
    });
    match inserted.map_err(Error::from) {
        Ok(()) if writer.chain().len() == 1 => writer.finish(),
        Err(error) if error.kind() != ErrorKind::Full => Err(error),
        _ => {
            let most = keys
                + parts
                    .iter()
                    .map(|part| part.pending.len() as u64)
                    .sum::<u64>();
            Err(too_large(&format!("has up to {most} keys"), most, header))
        }
    }
}
