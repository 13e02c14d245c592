//! The manifest: the store's parameters, and how far each file had come when it was written.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::header::{Header, State, Status};
use super::names::MANIFEST;
use super::record::{
    self, ENVELOPE_BYTES, Fault, HAS_LOG, IGNORES_CASE, IS_WINDOW, Identity, IdentityRecord,
    ShapeRecord, WindowRecord, take, take_bytes,
};
use crate::os::directory::{Directory, Staged};
use crate::{Error, ErrorKind, Result};

pub const MAGIC: &[u8; 8] = b"EVBLMANI";
pub const MAX_BYTES: u64 = 1 << 20;
const NO_CAP: u64 = u64::MAX;

/// The tags of the optional fields that this release knows.
const KEY_OPTIONS: u32 = 1;
const RECEIPTS: u32 = 2;

const MAX_KEY_OPTIONS_BYTES: usize = 4096;
const MAX_RECEIPTS: usize = 256;

/// The caller's name for a transaction, such as a digest of its input and output.
pub type Receipt = [u8; 16];

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct StoreRecord {
    identity: IdentityRecord,
    max_size: U64,
    bookmark_sequence: U64,
    sub_filters: U64,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct ListingRecord {
    shape: ShapeRecord,
    keys: U64,
    state_word: U64,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct FieldRecord {
    tag: U32,
    length: U32,
}

/// What the manifest says of one sub-filter. The file may be newer, and never older.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Listing {
    pub header: Header,
    pub status: Status,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub identity: Identity,
    pub max_size: Option<u64>,
    pub bookmark_sequence: u64,
    pub listings: Vec<Listing>,
    /// Whether the store may have a log.
    pub has_log: bool,
    /// Each one's tag and bytes. Those that a later release added are kept as they are.
    optional_fields: Vec<(u32, Vec<u8>)>,
}

impl Manifest {
    pub fn new(identity: Identity, max_size: Option<u64>) -> Self {
        Self {
            identity,
            max_size,
            bookmark_sequence: 0,
            listings: Vec::new(),
            has_log: false,
            optional_fields: Vec::new(),
        }
    }

    /// The file's length when it lists this many sub-filters, without its optional fields.
    pub fn required_bytes(sub_filters: usize) -> u64 {
        let listings = sub_filters * size_of::<ListingRecord>();
        (ENVELOPE_BYTES + size_of::<StoreRecord>() + listings) as u64
    }

    /// The file's length as it is.
    pub fn bytes(&self) -> u64 {
        self.encode().len() as u64
    }

    pub fn optional_bytes(&self) -> u64 {
        let fields = self.optional_fields.iter();
        fields
            .map(|(_, bytes)| (size_of::<FieldRecord>() + bytes.len()) as u64)
            .sum()
    }

    fn field(&self, tag: u32) -> Option<&[u8]> {
        let (_, bytes) = self.optional_fields.iter().find(|field| field.0 == tag)?;
        Some(bytes)
    }

    fn set_field(&mut self, tag: u32, bytes: &[u8]) {
        self.optional_fields.retain(|field| field.0 != tag);
        self.optional_fields.push((tag, bytes.to_vec()));
    }

    pub fn key_options(&self) -> Option<String> {
        Some(String::from_utf8_lossy(self.field(KEY_OPTIONS)?).into_owned())
    }

    pub fn check_key_options(text: &str) -> Result<()> {
        match text.len() {
            ..=MAX_KEY_OPTIONS_BYTES => Ok(()),
            length => Err(Error::invalid(format!(
                "a store's key options can have at most {MAX_KEY_OPTIONS_BYTES} bytes, not {length}"
            ))),
        }
    }

    pub fn set_key_options(&mut self, text: &str) {
        self.set_field(KEY_OPTIONS, text.as_bytes());
    }

    /// The receipts of the latest transactions, oldest first.
    pub fn receipts(&self) -> &[Receipt] {
        self.field(RECEIPTS).unwrap_or_default().as_chunks().0
    }

    pub fn add_receipt(&mut self, receipt: Receipt) {
        let mut receipts = self.receipts().to_vec();
        receipts.retain(|other| *other != receipt);
        receipts.push(receipt);
        let kept = &receipts[receipts.len().saturating_sub(MAX_RECEIPTS)..];
        self.set_field(RECEIPTS, kept.as_flattened());
    }

    pub fn encode(&self) -> Vec<u8> {
        let store = StoreRecord {
            identity: IdentityRecord::new(&self.identity),
            max_size: self.max_size.unwrap_or(NO_CAP).into(),
            bookmark_sequence: self.bookmark_sequence.into(),
            sub_filters: (self.listings.len() as u64).into(),
        };
        let listings: Vec<_> = (self.listings.iter())
            .map(|Listing { header, status }| ListingRecord {
                shape: ShapeRecord::new(header.index, &header.shape),
                keys: status.keys.into(),
                state_word: header.state_word(*status).into(),
            })
            .collect();
        let mut fields = Vec::new();
        for (tag, bytes) in &self.optional_fields {
            let field = FieldRecord {
                tag: (*tag).into(),
                length: (bytes.len() as u32).into(),
            };
            fields.extend([field.as_bytes(), bytes].concat());
        }
        let window = self
            .identity
            .parameters
            .window
            .map(|window| WindowRecord::new(&window));
        let (features, middle) = match &window {
            Some(window) => (IS_WINDOW, window.as_bytes()),
            None => (if self.has_log { HAS_LOG } else { 0 }, listings.as_bytes()),
        };
        let features = features | self.identity.features();
        record::wrap_with_features(MAGIC, features, &[store.as_bytes(), middle, &fields])
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Fault> {
        let (features, mut body, after) =
            record::unwrap_with_features(MAGIC, HAS_LOG | IS_WINDOW | IGNORES_CASE, bytes)?;
        if !after.is_empty() {
            return Err(Fault::damaged("it has bytes after its end"));
        }
        let store: &StoreRecord = take(&mut body)?;
        let mut identity = store.identity.decode()?;
        let features = identity.other_features(features)?;
        let count = store.sub_filters.get() as usize;
        match (features, count) {
            (IS_WINDOW, 0) => identity = take::<WindowRecord>(&mut body)?.decode(identity)?,
            (_, 0) => return Err(Fault::damaged("it lists no sub-filter")),
            (0 | HAS_LOG, _) => {}
            _ => return Err(Fault::damaged("it is a window's, and lists sub-filters")),
        }
        let mut listings = Vec::new();
        for position in 0..count {
            let listed: &ListingRecord = take(&mut body)?;
            let (index, shape) = listed.shape.decode(&identity.parameters)?;
            let header = Header {
                identity,
                index,
                shape,
            };
            let is_tail = position + 1 == count;
            let status = header
                .decode_status(listed.state_word.get(), listed.keys.get())
                .filter(|status| index == position && is_tail != (status.state == State::Sealed))
                .ok_or_else(|| {
                    Fault::damaged(format!("its record of sub-filter {position} is wrong"))
                })?;
            listings.push(Listing { header, status });
        }
        let mut optional_fields = Vec::new();
        while !body.is_empty() {
            let field: &FieldRecord = take(&mut body)?;
            let bytes = take_bytes(&mut body, field.length.get() as usize)?;
            optional_fields.push((field.tag.get(), bytes.to_vec()));
        }
        Ok(Self {
            identity,
            max_size: Some(store.max_size.get()).filter(|&size| size != NO_CAP),
            bookmark_sequence: store.bookmark_sequence.get(),
            listings,
            has_log: features == HAS_LOG,
            optional_fields,
        })
    }

    /// `None` if the directory has no file of that name.
    pub fn read(directory: &Directory) -> Result<Option<Result<Self, Fault>>> {
        let file = directory.find(MANIFEST, false)?;
        file.map(|file| Ok(Self::decode(&file.read_start(MAX_BYTES)?)))
            .transpose()
    }

    /// This store's manifest as it is now, since the size cap may have changed. A store that has been
    /// replaced has none, and its handles go on with this one.
    pub fn latest(&self, directory: &Directory) -> Result<Self> {
        let latest = Self::read(directory)?.and_then(Result::ok);
        let own = latest.filter(|latest| latest.identity == self.identity);
        Ok(own.unwrap_or_else(|| self.clone()))
    }

    /// Writes the manifest to a durable file that has a temporary name.
    #[track_caller]
    pub fn stage(&self, directory: &Directory) -> Result<Staged> {
        directory.stage(MANIFEST, |file| file.write(0, &self.encode()))
    }

    /// Replaces the manifest whole. That is durable only once the directory is synced.
    #[track_caller]
    pub fn put(&self, directory: &Directory) -> Result<()> {
        directory.place(self.stage(directory)?, MANIFEST).map(drop)
    }

    /// Replaces the manifest whole, durably.
    #[track_caller]
    pub fn publish(&self, directory: &Directory) -> Result<()> {
        self.put(directory)?;
        directory.sync()
    }

    /// Changes the manifest, and has `publish` make that durable. After an error it is as it was, unless
    /// the message says that the store may be left with either `subject`.
    pub fn amend(
        &mut self,
        directory: &Directory,
        subject: &str,
        change: impl FnOnce(&mut Self),
        publish: impl Fn(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let before = self.clone();
        change(self);
        let Err(error) = publish(self) else {
            return Ok(());
        };
        let attempted = std::mem::replace(self, before);
        // If only the directory's sync failed, the new manifest is in place, and must give way.
        if error.kind() == ErrorKind::Replaced
            || matches!(Self::read(directory), Ok(Some(Ok(stored))) if stored != attempted)
            || publish(self).is_ok()
        {
            return Err(error);
        }
        Err(error.noting(&format!("the store may be left with either {subject}")))
    }
}
