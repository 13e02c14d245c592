//! Copying a window that may be in use.

use std::sync::Arc;
use std::time::Instant;

use super::directories;
use super::reader::WindowReader;
use crate::format::bookmark::Bookmark;
use crate::format::generations::Generation;
use crate::format::names;
use crate::os::directory::Directory;
use crate::store::locate;
use crate::store::options::Locking;
use crate::store::progress::Report;
use crate::store::publish::snapshot::copy_store;
use crate::store::read::lookup::Handle;
use crate::store::read::store_reader::StoreReader;
use crate::store::write::create::{new_id, put_window_files};
use crate::{ErrorKind, Result, Stats};

/// Fills a locked, empty directory with a closed and verified copy of the generations that are alive.
pub fn copy_window(source: &WindowReader, copy: &Directory, report: Report) -> Result<Stats> {
    // The bookmark is read before any generation, so that the copy has every key inserted before it.
    let bookmark = Bookmark::first(new_id()?, &source.bookmark()?);
    let view = source.view()?.clone();
    let mut list = view.list.clone();
    list.identity.id = bookmark.id;
    list.time = list.time.and(Some(source.time_in(&view)?));
    let alive = list
        .generations
        .split_off(list.generations.len() - view.stores.len());
    list.generations.clear();

    let work = |store: &Arc<StoreReader>| -> u64 {
        store
            .chain()
            .files()
            .map(|file| 2 * file.header.file_bytes())
            .sum()
    };
    let (mut before, total) = (0, view.stores.iter().map(work).sum());
    for (generation, store) in alive.into_iter().zip(&view.stores) {
        let directory = copy.open_or_make_child(&names::generation(generation.number))?;
        let lock = locate::lock_directory(&directory, Locking::default(), Instant::now())?;
        let mut report = |done: u64, _| report((before + done).min(total), total);
        match copy_store(store, &directory, Arc::new(lock), &mut report) {
            // The copy's epochs start again.
            Ok(Stats { id, .. }) => list.generations.push(Generation {
                id,
                progress: None,
                ..generation
            }),
            // It has expired meanwhile, and a writer has deleted it.
            Err(error)
                if error.kind() != ErrorKind::Cancelled
                    && !source.view()?.list.has(generation.number) =>
            {
                directories::delete(copy, |number| number == generation.number);
            }
            Err(error) => return Err(error),
        }
        before += work(store);
    }
    report(total, total)?;

    let mut manifest = source.latest_manifest()?;
    (manifest.identity, manifest.bookmark_sequence) = (list.identity, bookmark.sequence);
    bookmark.put(copy)?;
    // With sequence number 0, the files would be taken for those of an interrupted creation.
    put_window_files(copy, &list, 1)?;
    manifest.publish(copy)?;
    WindowReader::open(copy, manifest, false)?.stats()
}
