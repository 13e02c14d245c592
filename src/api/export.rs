//! From a store to one file.

use std::fs::{self, File};
use std::io::Write;
use std::iter;
use std::path::{Path, PathBuf};

use super::reader::AnyReader;
use crate::format::header::State;
use crate::os::access::Access;
use crate::os::directory::Directory;
use crate::os::file::StoreFile;
use crate::store::check::verify::verify_store;
use crate::store::progress::{Progress, ProgressReply, Stages, cancellable};
use crate::store::publish::archive_file::ArchiveFile;
use crate::store::publish::pack::{Packing, send_file};
use crate::store::publish::workspace::Workspace;
use crate::store::read::lookup::Handle;
use crate::{Error, ErrorKind, Result, ShipOptions, Stats};

/// Writes a verified snapshot of the store at `path` to `file`, as a plain tar for [`import`](crate::import).
///
/// It works beside a live writer, as [`snapshot`](crate::snapshot) does. A closed store that is no
/// window keeps its id, and gives the same bytes each time. The file appears whole or not at all. It
/// replaces an earlier export, and any other file only if `options` say so. A pipe or a device is
/// written as by [`export_to`]. `progress` gets the bytes done and the total, and may
/// [cancel](ProgressReply).
pub fn export<R: ProgressReply>(
    path: impl AsRef<Path>,
    file: impl AsRef<Path>,
    options: &ShipOptions,
    progress: impl FnMut(u64, u64) -> R,
) -> Result<Stats> {
    let (path, file) = (path.as_ref(), file.as_ref());
    if let Some(stream) = open_if_stream(file)? {
        return export_to(path, stream, progress);
    }
    let (source, mut report) = (AnyReader::open(path)?, cancellable(progress));
    let mut stages = Stages::new(&mut report, source.stats()?.bytes);
    let output = ArchiveFile::begin(source.directory(), file, options.replace)?;
    let directory = &output.workspace.directory;
    let mut archive = directory.stage_empty("")?;
    let stats = match pack_closed(&source, &archive.file, true, &mut stages)? {
        Some(stats) => stats,
        None => {
            directory.discard(archive);
            let (packing, stats) = snapshot_into(&output.workspace, path, &mut stages)?;
            archive = directory.stage_empty("")?;
            packing.write_file(&archive.file, true, &mut stages.until(1.0))?;
            stats
        }
    };
    stages.finish()?;
    output.commit(archive)?;
    Ok(stats)
}

/// Opens `file` if an export must be written into it, and cannot take its place: a pipe, a device, or a
/// name for a descriptor that is already open, such as `/dev/stdout`.
#[doc(hidden)]
pub fn open_if_stream(file: &Path) -> Result<Option<File>> {
    let is_descriptor = |path: &Path| {
        let directory = path.parent().and_then(|parent| parent.canonicalize().ok());
        directory.is_some_and(|found| found.starts_with("/dev/fd") || found.starts_with("/proc"))
    };
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let is_stream = fs::metadata(file).is_ok_and(|found| {
        let mut links = iter::successors(Some(file.to_owned()), follow).take(40);
        !found.is_dir() && (!found.is_file() || links.any(|path| is_descriptor(&path)))
    });
    let opened = is_stream.then(|| File::options().append(true).open(file));
    (opened.transpose()).map_err(|cause| Error::io("open", file, cause))
}

/// [`export`] to a stream, which is flushed at the end.
///
/// A stream cannot be taken back if a writer changes the store meanwhile. So nothing is sent until a
/// whole copy is in the directory for temporary files (`TMPDIR`), which must have room for it.
pub fn export_to<R: ProgressReply>(
    path: impl AsRef<Path>,
    mut output: impl Write,
    progress: impl FnMut(u64, u64) -> R,
) -> Result<Stats> {
    let (source, mut report) = (AnyReader::open(path.as_ref())?, cancellable(progress));
    let mut stages = Stages::new(&mut report, source.stats()?.bytes);
    let unsent = |cause| Error::stream("write the archive", cause);
    let mut send = |bytes: &[u8]| output.write_all(bytes).map_err(unsent);
    let in_scratch = |error: Error| match error.kind() {
        ErrorKind::NoSpace | ErrorKind::PermissionDenied | ErrorKind::NotFound => {
            error.noting("a stream is copied there first, so set TMPDIR or export to a file")
        }
        _ => error,
    };

    let workspace = scratch_workspace().map_err(in_scratch)?;
    let archive = workspace.directory.scratch_file()?;
    let stats = match pack_closed(&source, &archive, false, &mut stages).map_err(in_scratch)? {
        Some(stats) => {
            let (length, mut report) = (archive.length()?, stages.until(1.0));
            let mut progress = Progress::start(&mut report, length)?;
            send_file(&archive, length, &mut send, &mut progress)?;
            stats
        }
        None => {
            drop(archive);
            let copied = snapshot_into(&workspace, path.as_ref(), &mut stages);
            let (packing, stats) = copied.map_err(in_scratch)?;
            packing.write_to(&mut send, &mut stages.until(1.0))?;
            stats
        }
    };
    output.flush().map_err(unsent)?;
    stages.finish()?;
    Ok(stats)
}

fn scratch_workspace() -> Result<Workspace> {
    // An empty TMPDIR counts as none.
    let place = Some(std::env::temp_dir()).filter(|place| place != "");
    let place = place.unwrap_or_else(|| "/tmp".into());
    let parent = Directory::open(&place)?;
    Workspace::begin(parent, &place, &Access::PRIVATE, Access::PRIVATE)
}

/// Verifies a closed store, and packs its own files, with no copy between. `None` if it is a window,
/// or if a writer had it at any time meanwhile.
fn pack_closed(
    source: &AnyReader,
    archive: &StoreFile,
    is_kept: bool,
    stages: &mut Stages,
) -> Result<Option<Stats>> {
    let AnyReader::Store(store) = source else {
        return Ok(None);
    };
    let (directory, tail) = (store.directory(), &store.chain().tail().file);
    let before = tail.status()?;
    if before.state != State::Closed {
        return Ok(None);
    }
    let mut pack = || {
        let found = verify_store(directory, &mut stages.until(0.3))?;
        if let Some(damage) = found.damage.first() {
            return Err(Error::damaged(directory.path(), damage));
        }
        let mut report = stages.until(if is_kept { 1.0 } else { 0.6 });
        Packing::of(directory)?.write_file(archive, is_kept, &mut report)?;
        store.stats()
    };
    match pack() {
        Err(error) if error.kind() == ErrorKind::Cancelled => Err(error),
        // A writer raises the epoch before it changes anything.
        _ if tail.status()? != before || store.is_replaced()? => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn snapshot_into(
    workspace: &Workspace,
    path: &Path,
    stages: &mut Stages,
) -> Result<(Packing, Stats)> {
    let stats = AnyReader::open(path)?.copy_into(workspace, &mut stages.until(0.7))?;
    Ok((Packing::of(&workspace.directory)?, stats))
}
