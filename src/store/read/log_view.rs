//! A reader's view of a store's log. It is replaced after each checkpoint.

use std::sync::Arc;

use crate::Result;
use crate::format::bookmark::Bookmark;
use crate::format::filter_file::FilterFile;
use crate::format::header::Status;
use crate::format::log_file::{Checkpoint, Live};
use crate::format::log_records::{Record, Records};
use crate::os::directory::Directory;
use crate::store::chain::pending::Pending;
use crate::store::chain::rules;

pub struct LogView {
    pub pending: Arc<Pending>,
    /// The latest checkpoint, as it would be if it named the present tail.
    pub checkpoint: Checkpoint,
    /// The state word of the tail that this log goes with.
    pub tail_word: u64,
    first_end: u64,
    /// Whether the log's writer is alive, which shows that there has been no power loss since.
    has_writer: bool,
}

impl std::borrow::Borrow<Pending> for LogView {
    fn borrow(&self) -> &Pending {
        &self.pending
    }
}

impl LogView {
    /// `None` if a live writer has moved on since the tail had this status. A shared writer's view is
    /// `writable`.
    pub fn open(
        directory: &Directory,
        (tail, status): (&FilterFile, Status),
        previous: Option<&Self>,
        writable: bool,
    ) -> Result<Option<Self>> {
        rules::with_log(directory, tail, status, writable, |open| {
            Ok(Self {
                has_writer: writable || open.file.is_in_use(),
                first_end: open.log.word(Live::End),
                checkpoint: Checkpoint {
                    tail_index: tail.header.index as u64,
                    tail_epoch: status.epoch.into(),
                    tail_keys: open.tail_keys,
                    ..open.checkpoint
                },
                tail_word: tail.header.state_word(status),
                pending: Pending::open(open, previous.map(|view| &*view.pending), writable)?.into(),
            })
        })
    }

    /// Whether a writer has added a record since this view was opened.
    #[inline]
    pub fn has_shown_a_writer(&self) -> bool {
        self.pending.log.word(Live::End) != self.first_end
    }

    /// The log's latest bookmark. The outcome counts only if the view is still fresh afterwards.
    pub fn bookmark(&self) -> Result<Option<Bookmark>> {
        let (log, start) = (&self.pending.log, self.checkpoint.start);
        let records = Records(log);
        // The header names the latest bookmark whose flush has finished, but after a power loss it
        // may lag. Neither a writer nor shared memory survives one. Without them, whatever whole
        // commit the log has is the one that recovery will keep.
        let commit = match log
            .get(Live::Bookmark)
            .filter(|_| self.has_writer || self.pending.is_shared)
        {
            Some(after) if after <= start => None,
            Some(after) => match records.at(after - 1) {
                (Record::Commit(commit), _) => Some(commit),
                _ => return Err(log.damaged("its latest bookmark is gone")),
            },
            None => records.scan(start)?.bookmark,
        };
        let bookmark = commit.and_then(|commit| records.bookmark(&commit));
        match commit.is_none_or(|commit| records.is_sound(&commit)) {
            true => Ok(bookmark),
            false => Err(log.damaged("its latest bookmark does not match its checksum")),
        }
    }
}
