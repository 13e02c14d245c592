//! From one file to a store.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::reader::AnyReader;
use crate::format::archive;
use crate::os::access::Access;
use crate::os::directory::Directory;
use crate::store::check::verify::verify_store;
use crate::store::progress::{ProgressReply, Report, cancellable};
use crate::store::publish::members::{folders, member_path};
use crate::store::publish::staging::Staging;
use crate::store::publish::unpack::{Unpacked, in_use};
use crate::window::check::{WindowSurvey, is_window};
use crate::{Damage, Error, ErrorKind, Result, ShipOptions, Stats};

/// Makes the store that [`export`](crate::export) wrote to `file` appear at `destination`.
///
/// Every byte is checked first, and the store appears whole or not at all. The error is `NotAStore`
/// for a file that is no export, and `Damaged` for one that is corrupt or cut short. `progress` gets
/// the bytes done and the total, which counts each byte twice: written, then verified. The total grows
/// as the archive tells more. It may [cancel](ProgressReply).
pub fn import<R: ProgressReply>(
    file: impl AsRef<Path>,
    destination: impl AsRef<Path>,
    options: &ShipOptions,
    progress: impl FnMut(u64, u64) -> R,
) -> Result<Stats> {
    let file = file.as_ref();
    let input = File::open(file).map_err(|cause| Error::io("open", file, cause))?;
    import_from(input, destination, options, progress)
}

/// [`import`] from a stream, which is read to its end. For a compressed file, give a decompressor.
///
/// The only copy on the disk is the new store. If the error is `Locked`, nothing has been read.
pub fn import_from<R: ProgressReply>(
    mut input: impl Read,
    destination: impl AsRef<Path>,
    options: &ShipOptions,
    progress: impl FnMut(u64, u64) -> R,
) -> Result<Stats> {
    let destination = destination.as_ref();
    import_archive(&mut input, destination, options, &mut cancellable(progress))
}

fn import_archive(
    input: &mut dyn Read,
    destination: &Path,
    options: &ShipOptions,
    report: Report,
) -> Result<Stats> {
    let staging = Staging::begin(destination, options, Access::DEFAULT, Access::DEFAULT)?;
    let mut while_writing = |done, total: u64| report(done, total.saturating_mul(2));
    let unpacked = Unpacked::from(input, &staging.directory, &mut while_writing)?;

    let bytes = unpacked.bytes;
    // Errors then name files as the archive has them, and not the store that is to be replaced.
    let store = staging.directory.clone().known_as(Path::new("."));
    let mut while_verifying = |done: u64, _| report(bytes + done.min(bytes), 2 * bytes);
    let stats = check(&store, unpacked, &mut while_verifying)?;
    report(2 * bytes, 2 * bytes)?;
    staging.commit()?;
    Ok(stats)
}

fn check(store: &Directory, unpacked: Unpacked, report: Report) -> Result<Stats> {
    let require_sound = |generation, damage: Vec<Damage>| match damage.first() {
        Some(first) => Err(archive::damaged(member_path(
            generation,
            &first.to_string(),
        ))),
        None => Ok(()),
    };
    let is_window = is_window(store)?;
    if is_window {
        let mut survey = WindowSurvey::new(store);
        survey.read_own_files().map_err(blame_archive)?;
        require_sound(None, survey.damage)?;
    }
    // A window's own check would skip the generations that have expired on the way.
    let (folders, mut before) = (folders(store).map_err(blame_archive)?, 0);
    for folder in &folders[usize::from(is_window)..] {
        let found = verify_store(&folder.directory, &mut |done, total| {
            report(before + done, total)
        });
        let found = found.map_err(blame_archive)?;
        before += found.bytes;
        require_sound(folder.generation, found.damage)?;
    }
    unpacked.require_only(&folders)?;
    let stats = AnyReader::of(store).and_then(|reader| reader.stats());
    let stats = stats.map_err(blame_archive)?;
    stats.closed.then_some(stats).ok_or_else(in_use)
}

/// The usual advice for these errors is to repair the store, but the fault is in the archive.
fn blame_archive(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Damaged | ErrorKind::NotFound | ErrorKind::NotAStore => {
            let message = error.to_string();
            archive::damaged(
                message
                    .rsplit_once("; ")
                    .map_or(&*message, |(fact, _)| fact),
            )
        }
        _ => error,
    }
}
