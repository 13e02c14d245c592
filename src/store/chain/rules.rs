//! The rules of a valid chain. Opening a store stops at the first that is broken, and `verify`
//! lists them all.

use crate::filter::kernel::Kernel;
use crate::format::filter_file::FilterFile;
use crate::format::header::{Header, State, Status};
use crate::format::log_file::{Checkpoint, Live, LogFile};
use crate::format::manifest::Manifest;
use crate::format::names;
use crate::format::record::Identity;
use crate::os::directory::Directory;
use crate::os::file::StoreFile;
use crate::{Error, ErrorKind, Result};

/// What stands at some index of a chain.
pub enum Next {
    /// A file that belongs to the chain.
    Member(StoreFile),
    /// The chain must have a file of this name, and has none.
    Missing(String),
    /// The chain ended before this index.
    End(Spare),
}

/// Finds what follows `previous`, which is the file before `index` if that could be mapped.
pub fn next(
    directory: &Directory,
    manifest: &Manifest,
    index: usize,
    previous: Option<&FilterFile>,
) -> Result<Next> {
    let previous_state = || Some(previous?.status().ok()?.state);
    let is_sealed = || previous_state() == Some(State::Sealed);
    // The manifest may lag, so a seal also says that the chain goes on.
    let mut is_required = index == 0 || index < manifest.listings.len() || is_sealed();
    if !is_required && let Some(previous) = previous.filter(|_| previous_state().is_some()) {
        let spare = Spare::find(directory, &manifest.identity, index, previous.kernel)?;
        // The seal is read again, since a live writer seals the tail before it uses the next file.
        if !is_sealed() {
            return Ok(Next::End(spare));
        }
        is_required = true;
    }
    let name = names::sub_filter(index);
    Ok(match directory.find(&name, false)? {
        Some(file) => Next::Member(file),
        None if is_required => Next::Missing(name),
        None => Next::End(Spare::Missing),
    })
}

/// Why a file with this header and status cannot be the one that the manifest lists. A file may be
/// newer than its listing, but never older.
pub fn contradiction(
    manifest: &Manifest,
    header: &Header,
    status: Option<Status>,
) -> Option<&'static str> {
    let listing = manifest.listings.get(header.index)?;
    if listing.header != *header {
        Some("it is not the file that the manifest describes")
    } else if status.is_some_and(|status| status.is_older_than(listing.status)) {
        Some("it is an older copy than the manifest describes")
    } else {
        None
    }
}

/// The log that goes with a tail.
pub struct OpenLog {
    pub file: StoreFile,
    pub log: LogFile,
    pub checkpoint: Checkpoint,
    /// The tail's count, without the keys that the checkpoint has not applied.
    pub tail_keys: u64,
    /// The log's `Generation` and `Retired` words, as they were before the checkpoint was read.
    pub generation: u64,
    pub retired: u64,
}

/// Opens the log of a tail whose `status` is `Logging`, and gives it to `read`. `None` if a live
/// writer has moved on meanwhile, so that the caller must start again from the tail's state.
pub fn with_log<T>(
    directory: &Directory,
    tail: &FilterFile,
    status: Status,
    writable: bool,
    read: impl FnOnce(OpenLog) -> Result<T>,
) -> Result<Option<T>> {
    let outcome = read_log(directory, tail, status, writable, read);
    // A writer changes the state before it deletes the log, so any failure may come from that.
    match tail.state_word() == tail.header.state_word(status) {
        true => outcome,
        false => Ok(None),
    }
}

fn read_log<T>(
    directory: &Directory,
    tail: &FilterFile,
    status: Status,
    writable: bool,
    read: impl FnOnce(OpenLog) -> Result<T>,
) -> Result<Option<T>> {
    let file = match directory.find(names::LOG, false)? {
        Some(_) if writable => directory.require_unshared(names::LOG)?,
        Some(file) => file,
        None => {
            return Err(Error::beyond_repair(
                &directory.path_of(names::LOG),
                "it is missing",
            ));
        }
    };
    let log = LogFile::open(&file, tail.header.identity.id, writable)?;
    let (retired, generation) = (log.word(Live::Retired), log.word(Live::Generation));
    // A writer renames a larger log over this one before it changes those two words.
    if directory.inode_of(names::LOG)? != Some(log.inode) {
        return Ok(None);
    }
    // `read` takes the log, so its generation is read again through the file.
    let watched = file.duplicate()?;
    let outcome = log.checkpoint().and_then(|checkpoint| {
        let is_stale = predates_growth(directory, tail, &checkpoint)?;
        let Some(at_checkpoint) = checkpoint
            .status_of(&tail.header)
            .filter(|own| own.epoch == status.epoch && !is_stale)
        else {
            return Err(log.damaged("it is from another time than the sub-filters"));
        };
        read(OpenLog {
            file,
            log,
            checkpoint,
            tail_keys: at_checkpoint.keys,
            generation,
            retired,
        })
    });
    let mut word = [0; 8];
    watched.read(Live::Generation as u64, &mut word)?;
    match u64::from_le_bytes(word) == generation {
        true => outcome.map(Some),
        false => Ok(None),
    }
}

/// Whether the log is an older copy, from before the tail was added. Just before a growth, the writer
/// stores a checkpoint that says that the old tail is full. No earlier one goes with the new tail.
fn predates_growth(
    directory: &Directory,
    tail: &FilterFile,
    checkpoint: &Checkpoint,
) -> Result<bool> {
    let Header {
        identity, index, ..
    } = &tail.header;
    match (*index as u64).saturating_sub(checkpoint.tail_index) {
        0 => Ok(false),
        1 => match FilterFile::require(directory, identity, index - 1, tail.kernel, false) {
            Ok(previous) => Ok(checkpoint.tail_keys != previous.header.shape.capacity),
            // That is no fault of the log's, and a repair may be able to mend it.
            Err(error) if error.kind() == ErrorKind::Damaged => Ok(false),
            Err(error) => Err(error),
        },
        _ => Ok(true),
    }
}

/// The file after a tail that is not sealed. Only an interrupted growth should have left one.
#[derive(Clone, Copy, PartialEq)]
pub enum Spare {
    Missing,
    /// As growth made it.
    Unused,
    Used,
    /// Its header, length or state is wrong.
    Unreadable,
}

impl Spare {
    pub fn find(
        directory: &Directory,
        identity: &Identity,
        index: usize,
        kernel: Kernel,
    ) -> Result<Self> {
        let Some(file) = directory.find(names::sub_filter(index), false)? else {
            return Ok(Self::Missing);
        };
        match FilterFile::open(file, identity, index, kernel, false).and_then(|file| file.status())
        {
            Ok(status) if status.state.is_open() && status == Status::unused(status.state) => {
                Ok(Self::Unused)
            }
            Ok(_) => Ok(Self::Used),
            Err(error) if error.kind() == ErrorKind::Damaged => Ok(Self::Unreadable),
            Err(error) => Err(error),
        }
    }

    /// What is wrong with it. No repair helps, since none can tell whether the tail is the true one.
    pub fn problem(self) -> Option<&'static str> {
        match self {
            Self::Missing | Self::Unused => None,
            Self::Used => Some(
                "it has been used, but the file before it is not sealed, so one of the two is from \
                 another time; put the right file back",
            ),
            Self::Unreadable => Some(
                "it is unreadable, and the file before it is not sealed; unless that one is an \
                 older copy, this one has no keys, so delete it",
            ),
        }
    }

    pub fn require_harmless(self, directory: &Directory, index: usize) -> Result<()> {
        self.problem().map_or(Ok(()), |problem| {
            let path = directory.path_of(names::sub_filter(index));
            Err(Error::new(
                ErrorKind::Damaged,
                format!("{path:?} is damaged: {problem}"),
            ))
        })
    }
}
