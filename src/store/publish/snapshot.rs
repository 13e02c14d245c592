//! Copying a store that may be in use.

use std::path::Path;
use std::sync::Arc;

use super::log_copy::copy_log;
use super::page_output::PageOutput;
use super::staging::Staging;
use crate::filter::page::PAGE_BYTES;
use crate::format::bookmark::Bookmark;
use crate::format::filter_file::{FilterFile, Verdict};
use crate::format::header::{Header, State, Status};
use crate::format::manifest::Listing;
use crate::format::names;
use crate::os::access::Access;
use crate::os::directory::Directory;
use crate::os::file::StoreFile;
use crate::os::lock::Lock;
use crate::store::chain::Chain;
use crate::store::check::survey::Survey;
use crate::store::locate;
use crate::store::progress::{Progress, Report};
use crate::store::read::lookup::Handle;
use crate::store::read::store_reader::StoreReader;
use crate::store::write::create;
use crate::store::write::open::LockedStore;
use crate::store::write::recovery::Fill;
use crate::store::write::sole_writer::SoleWriter;
use crate::{Error, Result, ShipOptions, Stats};

/// The access for the directory and for the files of a copy of the store in `source`: no more open to
/// others than that is.
pub fn access_within(source: &Directory) -> Result<(Access, Access)> {
    let model = names::find_model(source)?.ok_or_else(|| locate::no_store(source.path()))?;
    let (directory, file) = (source.metadata()?, model.metadata()?);
    Ok((Access::within(&directory), Access::within(&file)))
}

/// Makes the temporary directory for a copy of the store in `source`.
pub fn begin_copy(
    source: &Directory,
    destination: &Path,
    options: &ShipOptions,
) -> Result<Staging> {
    let (directory, file) = access_within(source)?;
    Staging::begin(destination, options, directory, file)
}

/// Fills a locked, empty directory with a closed and verified copy of a store that is no window.
/// `report` gets a total of twice the sub-filters' bytes.
pub fn copy_store(
    source: &StoreReader,
    directory: &Directory,
    lock: Arc<Lock>,
    report: Report,
) -> Result<Stats> {
    // The bookmark is read before any lines, so that the copy has every key inserted before it.
    let bookmark = Bookmark::first(create::new_id()?, &source.bookmark()?);
    // With epoch 0, an empty file would be taken for one that an interrupted creation left.
    let epoch = 1;
    let logging_tail = copy_log(source, directory, bookmark.id, epoch)?;
    let length = logging_tail.map_or(source.chain().len(), |index| index + 1);
    let originals: Vec<_> = source.chain().files().take(length).collect();
    let mut manifest = source.latest_manifest()?;
    manifest.identity.id = bookmark.id;
    manifest.bookmark_sequence = bookmark.sequence;
    manifest.has_log = logging_tail.is_some();
    manifest.listings.clear();

    let bytes: u64 = originals
        .iter()
        .map(|original| original.header.file_bytes())
        .sum();
    let mut progress = Progress::start(report, 2 * bytes)?;
    for original in &originals {
        let header = Header {
            identity: manifest.identity,
            ..original.header
        };
        let state = match logging_tail {
            _ if header.index + 1 < length => State::Sealed,
            Some(_) => State::Logging,
            None => State::Closed,
        };
        let mut status = Status {
            state,
            epoch,
            keys: 0,
        };
        let file = directory.put(&header.name(), |file| {
            status.keys = copy_pages(original, &header, file, &mut progress)?;
            file.write(0, &header.encode(status))
        })?;
        // This makes the check below read from the disk. It also drops the large folios that the
        // writes left in the page cache, in which one new key would dirty many pages.
        file.drop_cache();
        manifest.listings.push(Listing { header, status });
    }
    bookmark.put(directory)?;
    manifest.publish(directory)?;

    let mut verified = 0;
    let mut report = |done, _| progress.advance(done - std::mem::replace(&mut verified, done));
    if let Some(damage) = Survey::run(directory, &mut report)?.damage.first() {
        return Err(Error::new(
            crate::ErrorKind::Io,
            format!(
                "the copy at {:?} did not read back right ({damage}); check that disk",
                directory.path()
            ),
        ));
    }
    let stats = match logging_tail {
        None => Chain::open(directory, &manifest)?.stats(&manifest, None)?,
        Some(index) => {
            let keys = manifest.listings[index].status.keys;
            let recovered = SoleWriter::open(LockedStore::new(directory.clone(), lock, manifest))?;
            // The copied tail may also have keys that came after the log was copied.
            recovered.raise_count(index, keys)?;
            recovered.finish()?
        }
    };
    progress.finish()?;
    Ok(stats)
}

/// Verifies and copies each page, with a new checksum, since that covers the store's id in `header`.
/// Returns the copy's number of keys.
fn copy_pages(
    original: &FilterFile,
    header: &Header,
    file: &StoreFile,
    progress: &mut Progress,
) -> Result<u64> {
    let mut output = PageOutput::new(header, file)?;
    let before = original.status()?;
    let mut fill = Fill::default();
    original.scan(|page, copy, examined| {
        if examined.verdict == Verdict::Damaged {
            return Err(original.damaged_page(page));
        }
        if before.state.is_open() {
            fill.add(original, copy, examined);
        }
        output.push(copy, examined.page_crc, examined.entry.set_bits())?;
        progress.advance(PAGE_BYTES)
    })?;
    fill.keys(original)
}
