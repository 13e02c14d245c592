//! A window's list of generations.
//!
//! It is kept as a bookmark is, in two slots of one file, so changing it needs no disk space.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::bookmark::{Bookmark, BookmarkFile};
use super::header::Status;
use super::manifest::Manifest;
use super::names::GENERATIONS;
use super::record::{Fault, Identity, IdentityRecord, StoreId, WindowRecord, take};
use crate::Result;
use crate::filter::schedule::MAX_SUB_FILTERS;
use crate::filter::window::{MAX_TIME, Window};
use crate::os::directory::Directory;

const NO_TIME: u64 = u64::MAX;
/// In place of a generation's number, it says that their records end and those of their progress follow.
const PROGRESS_FOLLOWS: [u8; 8] = [0xff; 8];
/// Twice a sequence number must fit in a word of the clock file, with room to go on.
pub const MAX_SEQUENCE: u64 = MAX_TIME / 3;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct ListRecord {
    /// These two repeat the manifest, so that a repair can write that again.
    identity: IdentityRecord,
    window: WindowRecord,
    time: U64,
    clock_offset: U64,
    next_number: U64,
    last_keys: U64,
    peak_keys: U64,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct GenerationRecord {
    number: U64,
    id: [u8; 16],
    start: U64,
    keys: U64,
}

#[derive(Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct ProgressRecord {
    /// 0 if nothing is recorded.
    sub_filters: U32,
    epoch_and_state: U32,
}

/// How far a generation had come. Its files may be newer, and never older.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// The index of its tail.
    pub index: usize,
    /// The tail's, but with no count of keys, since a crash can set that back.
    pub status: Status,
}

impl Progress {
    /// A manifest lists only what is on the disk, while the files' own words may be ahead of that.
    pub fn of(manifest: &Manifest) -> Option<Self> {
        let tail = manifest.listings.last()?;
        Some(Self {
            index: tail.header.index,
            status: Status {
                keys: 0,
                ..tail.status
            },
        })
    }

    pub fn is_behind(self, other: Self) -> bool {
        match self.index == other.index {
            true => self.status.is_older_than(other.status),
            false => self.index < other.index,
        }
    }
}

impl ProgressRecord {
    fn new(Progress { index, status }: Progress) -> Self {
        Self {
            sub_filters: (index as u32 + 1).into(),
            epoch_and_state: status.epoch_and_state().into(),
        }
    }

    fn decode(&self) -> Option<Progress> {
        Some(Progress {
            index: (self.sub_filters.get() as usize).checked_sub(1)?,
            status: Status::claimed(self.epoch_and_state.get().into(), 0),
        })
    }
}

/// One of the stores that make up a window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Generation {
    pub number: u64,
    pub id: StoreId,
    /// When it took its first key. It takes them for one span.
    pub start: u64,
    /// How many it took, once it is no longer the newest. That serves only to size later ones.
    pub keys: u64,
    /// This shows an older copy of its whole directory, whose files agree with each other.
    pub progress: Option<Progress>,
}

/// Times are the window's own: milliseconds since 1970, or a count of new keys.
#[derive(Clone, Debug, PartialEq)]
pub struct GenerationList {
    pub identity: Identity,
    /// The event time or the count of keys when this was written. `None` until the first event time
    /// is given, and for a window that follows the clock.
    pub time: Option<u64>,
    /// How far the window's time is ahead of a clock that was set back.
    pub clock_offset: u64,
    /// Numbers are not used twice.
    pub next_number: u64,
    /// The keys of the latest generation that is finished, and a slowly fading record of the most,
    /// which starts from the capacity that the window was given.
    pub last_keys: u64,
    pub peak_keys: u64,
    /// Oldest first.
    pub generations: Vec<Generation>,
}

/// The file's slots have the store's id with every bit flipped, so that it cannot pass for `BOOKMARK`.
pub fn slot_id(id: StoreId) -> StoreId {
    StoreId(id.0.map(|byte| !byte))
}

impl GenerationList {
    pub fn empty(identity: Identity) -> Self {
        let window = (identity.parameters.window).expect("only a window has generations");
        Self {
            identity,
            time: window.counts_keys().then_some(0),
            clock_offset: 0,
            next_number: 0,
            last_keys: 0,
            peak_keys: (identity.parameters.capacity / u64::from(window.generations)).min(MAX_TIME),
            generations: Vec::new(),
        }
    }

    pub fn window(&self) -> Window {
        (self.identity.parameters.window).expect("only a window has generations")
    }

    /// The list as the contents of a slot.
    pub fn to_slot(&self, sequence: u64) -> Bookmark {
        let list = ListRecord {
            identity: IdentityRecord::new(&self.identity),
            window: WindowRecord::new(&self.window()),
            time: self.time.unwrap_or(NO_TIME).into(),
            clock_offset: self.clock_offset.into(),
            next_number: self.next_number.into(),
            last_keys: self.last_keys.into(),
            peak_keys: self.peak_keys.into(),
        };
        let generations: Vec<_> = (self.generations.iter())
            .map(|generation| GenerationRecord {
                number: generation.number.into(),
                id: generation.id.0,
                start: generation.start.into(),
                keys: generation.keys.into(),
            })
            .collect();
        let progress: Vec<_> = (self.generations.iter())
            .map(|each| each.progress.map(ProgressRecord::new).unwrap_or_default())
            .collect();
        Bookmark {
            id: slot_id(self.identity.id),
            sequence,
            bytes: [
                list.as_bytes(),
                generations.as_bytes(),
                &PROGRESS_FOLLOWS,
                progress.as_bytes(),
            ]
            .concat(),
        }
    }

    pub fn from_slot(slot: &Bookmark) -> Result<Self, Fault> {
        let mut body = &slot.bytes[..];
        let record: &ListRecord = take(&mut body)?;
        let mut list = Self {
            identity: record.window.decode(record.identity.decode()?)?,
            time: Some(record.time.get()).filter(|&time| time != NO_TIME),
            clock_offset: record.clock_offset.get(),
            next_number: record.next_number.get(),
            last_keys: record.last_keys.get(),
            peak_keys: record.peak_keys.get(),
            generations: Vec::new(),
        };
        while !body.is_empty() && !body.starts_with(&PROGRESS_FOLLOWS) {
            let record: &GenerationRecord = take(&mut body)?;
            list.generations.push(Generation {
                number: record.number.get(),
                id: StoreId(record.id),
                start: record.start.get(),
                keys: record.keys.get(),
                progress: None,
            });
        }
        if body.split_off(..PROGRESS_FOLLOWS.len()).is_some() {
            for generation in &mut list.generations {
                generation.progress = take::<ProgressRecord>(&mut body)?.decode();
            }
        }
        match body.is_empty()
            && slot.id == slot_id(list.identity.id)
            && slot.sequence <= MAX_SEQUENCE
            && list.is_valid()
        {
            true => Ok(list),
            false => Err(Fault::damaged("its list of generations is impossible")),
        }
    }

    fn is_valid(&self) -> bool {
        let (generations, time) = (&self.generations, self.time.unwrap_or(0));
        let own = [
            time,
            self.clock_offset,
            self.next_number,
            self.last_keys,
            self.peak_keys,
        ];
        let listed = generations.iter().flat_map(|each| [each.start, each.keys]);
        own.into_iter()
            .chain(listed)
            .all(|number| number <= MAX_TIME)
            && (generations.iter().filter_map(|each| each.progress))
                .all(|progress| progress.index < MAX_SUB_FILTERS)
            && generations.len() <= self.window().generations as usize + 1
            && generations
                .is_sorted_by(|one, next| one.number < next.number && one.start <= next.start)
            && generations
                .last()
                .is_none_or(|newest| newest.number < self.next_number)
    }

    /// Reads the window's list, which must have at least this sequence number.
    pub fn read(
        directory: &Directory,
        identity: &Identity,
        least_sequence: u64,
        writable: bool,
    ) -> Result<(Self, BookmarkFile)> {
        let id = slot_id(identity.id);
        let file = BookmarkFile::open_as(directory, GENERATIONS, id, least_sequence, writable)?;
        let list =
            Self::from_slot(&file.current).and_then(|list| match list.identity == *identity {
                true => Ok(list),
                false => Err(Fault::damaged("it does not go with the manifest")),
            });
        Ok((
            list.map_err(|fault| fault.at(&directory.path_of(GENERATIONS)))?,
            file,
        ))
    }
}
