//! The directories of a window's generations.

use crate::format::generations::{Generation, GenerationList, Progress};
use crate::format::header::Header;
use crate::format::manifest::Manifest;
use crate::format::names::{self, Name};
use crate::os::Hold;
use crate::os::directory::Directory;
use crate::os::file::StoreFile;
use crate::os::lock::Lock;
use crate::store::check::repair::StoreRepair;
use crate::store::locate;
use crate::store::read::store_reader::StoreReader;
use crate::{Error, ErrorKind, Result, StoreId};

pub const STALE_LIST: &str = "it is an older copy, which lacks the newest generations";
pub const MISSING: &str = "it is missing";
pub const WRONG_STORE: &str = "it is not the store that the window lists";
pub const OLDER_COPY: &str = "it is an older copy than the window's list describes";

/// The numbers of the generations that have a directory, in order.
pub fn numbers(window: &Directory) -> Result<Vec<u64>> {
    let number = |(kind, _)| match kind {
        Name::Generation(number) => Some(number),
        _ => None,
    };
    let mut numbers: Vec<_> = names::list(window)?
        .into_iter()
        .filter_map(number)
        .collect();
    numbers.sort();
    Ok(numbers)
}

/// Whether an error says that a generation's directory holds no store.
pub fn is_absence(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotAStore)
}

fn read(window: &Directory, number: u64) -> Result<StoreReader> {
    let directory = window.open_child(names::generation(number))?;
    StoreReader::of(&directory, locate::manifest(&directory)?, false)
}

/// Checks the outcome of opening a generation that the window lists.
pub fn require_listed<T>(
    window: &Directory,
    generation: &Generation,
    opened: Result<T>,
    id_of: impl FnOnce(&T) -> StoreId,
) -> Result<T> {
    let problem = match opened {
        Err(error) if is_absence(&error) => MISSING,
        Ok(store) if id_of(&store) != generation.id => WRONG_STORE,
        opened => return opened,
    };
    let path = window.path_of(names::generation(generation.number));
    Err(Error::beyond_repair(&path, problem))
}

pub fn reader(window: &Directory, generation: &Generation) -> Result<StoreReader> {
    let opened = window
        .open_child(names::generation(generation.number))
        .and_then(|directory| {
            let manifest = locate::manifest(&directory)?;
            if manifest.identity.id == generation.id
                && is_older_copy(&directory, Some(&manifest), generation)?
            {
                return Err(Error::beyond_repair(directory.path(), OLDER_COPY));
            }
            StoreReader::of(&directory, manifest, false)
        });
    require_listed(window, generation, opened, StoreReader::id)
}

/// Whether a generation's directory is behind what the list has recorded. `manifest` is its own, if
/// that is sound. Whoever opens or verifies the store finds any file that is behind its manifest.
pub fn is_older_copy(
    directory: &Directory,
    manifest: Option<&Manifest>,
    generation: &Generation,
) -> Result<bool> {
    let Some(recorded @ Progress { index, .. }) = generation.progress else {
        return Ok(false);
    };
    if (manifest.and_then(Progress::of)).is_some_and(|listed| !listed.is_behind(recorded)) {
        return Ok(false);
    }
    // A power loss may take a manifest back after its progress was recorded, but not a state word.
    let Some(file) = directory.find(names::sub_filter(index), false)? else {
        return Ok(true);
    };
    let status = Header::read_status(&file)?;
    Ok(status.map_or(manifest.is_some(), |status| {
        status.is_older_than(recorded.status)
    }))
}

/// The generations that came after `list` was written, and have keys. No writer adds a key to a
/// generation until that is durably listed, so any shows that the list is not the latest.
///
/// If the list is known to be wrong, a damaged generation may have keys too, and `is_wary` includes it.
pub fn used_after(
    window: &Directory,
    list: &GenerationList,
    is_wary: bool,
) -> Result<Vec<(u64, StoreId)>> {
    let mut used = Vec::new();
    for number in numbers(window)?
        .into_iter()
        .filter(|&number| number >= list.next_number)
    {
        match read(window, number).and_then(|store| Ok((store.stats()?.keys, store.id()))) {
            Ok((0, _)) => {}
            Ok((_, id)) => used.push((number, id)),
            Err(error) if is_wary && error.kind() == ErrorKind::Damaged => {
                let directory = window.open_child(names::generation(number))?;
                let id = StoreRepair::plan(&directory, &mut |_, _| Ok(())).map(|plan| plan.id());
                // With an id that is wrong, the generation is reported as lost.
                used.push((number, id.unwrap_or_default()));
            }
            // One that is being prepared, or whose deletion was cut short, may be in any state.
            Err(error) if is_absence(&error) || error.kind() == ErrorKind::Damaged => {}
            Err(error) if error.kind() == ErrorKind::Replaced => {}
            Err(error) => return Err(error),
        }
    }
    Ok(used)
}

/// The sum of the lengths of a generation's files.
pub fn bytes(window: &Directory, number: u64) -> Result<u64> {
    let directory = match window.open_child(names::generation(number)) {
        Err(error) if is_absence(&error) => return Ok(0),
        directory => directory?,
    };
    let length = |name| {
        directory
            .find(name, false)?
            .map_or(Ok(0), |file| file.length())
    };
    directory.list()?.into_iter().map(length).sum()
}

/// Deletes generations. If that fails, a later call tries again.
pub fn delete(window: &Directory, is_unwanted: impl Fn(u64) -> bool) {
    for number in numbers(window)
        .unwrap_or_default()
        .into_iter()
        .filter(|&number| is_unwanted(number))
    {
        let held = unwritten_sub_filters(window, number);
        let _ = names::remove_all(window, |name| name == Name::Generation(number));
        // An idle reader's maps would keep the room. One that is still looking meets an error or misses
        // an expired key, and then finds that the list has changed.
        (held.iter().flat_map(|held| &held.1)).for_each(StoreFile::release_if_deleted);
    }
}

/// A generation's sub-filters, with the lock that keeps writers out. `None` if a shared writer still has
/// it, since a write to a hole could fault.
fn unwritten_sub_filters(window: &Directory, number: u64) -> Option<(Lock, Vec<StoreFile>)> {
    let directory = window.open_child(names::generation(number)).ok();
    let directory = directory.filter(Directory::has_free_holes)?;
    let lock = Lock::try_acquire(&directory, Hold::Exclusive).ok()??;
    let files = (0..).map_while(|index| directory.find(names::sub_filter(index), true).ok()?);
    Some((lock, files.collect()))
}

/// Deletes a generation that is not listed yet. It loses its name first, so that whoever has prepared
/// it cannot list what is left if this is cut short.
pub fn delete_unlisted(window: &Directory, number: u64) {
    if window.hide(&names::generation(number)).is_err() {
        delete(window, |other| other == number);
    }
    names::remove_unnamed_generations(window);
}
