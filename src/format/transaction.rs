//! The file of a prepared transaction: a record, the word that says whether the transaction is
//! decided, and the hashes of its keys.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::bookmark::MAX_BOOKMARK_BYTES;
use super::manifest::Receipt;
use super::record::{self, ENVELOPE_BYTES, Fault, StoreId, take, take_bytes};

const MAGIC: &[u8; 8] = b"EVBLTRAN";
const NO_BOOKMARK: u32 = u32::MAX;

pub const MAX_NOTE_BYTES: usize = 16 << 10;
/// An aligned word, so that a power loss leaves it old or new. It is zero until the decision.
pub const DECISION_OFFSET: u64 = 24 << 10;
pub const HASHES_OFFSET: u64 = DECISION_OFFSET + 4096;

const _: () = assert!(
    ENVELOPE_BYTES + size_of::<Fixed>() + MAX_BOOKMARK_BYTES + MAX_NOTE_BYTES
        <= DECISION_OFFSET as usize
);

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Fixed {
    id: [u8; 16],
    receipt: Receipt,
    keys: U64,
    bookmark_sequence: U64,
    hashes_crc: U32,
    bookmark_length: U32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TransactionRecord {
    pub id: StoreId,
    pub receipt: Receipt,
    pub keys: u64,
    pub hashes_crc: u32,
    /// The sequence number that the store's bookmark had when the transaction was prepared.
    pub bookmark_sequence: u64,
    pub bookmark: Option<Vec<u8>>,
    pub note: Vec<u8>,
}

impl TransactionRecord {
    pub fn encode(&self) -> Vec<u8> {
        let bookmark = self.bookmark.as_deref();
        let bookmark_length = bookmark.map_or(NO_BOOKMARK, |bytes| bytes.len() as u32);
        let fixed = Fixed {
            id: self.id.0,
            receipt: self.receipt,
            keys: self.keys.into(),
            bookmark_sequence: self.bookmark_sequence.into(),
            hashes_crc: self.hashes_crc.into(),
            bookmark_length: bookmark_length.into(),
        };
        let body = [fixed.as_bytes(), bookmark.unwrap_or_default(), &self.note];
        record::wrap(MAGIC, &body)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Fault> {
        let (mut body, _) = record::unwrap(MAGIC, bytes)?;
        let fixed: &Fixed = take(&mut body)?;
        let bookmark = match fixed.bookmark_length.get() {
            NO_BOOKMARK => None,
            length => Some(take_bytes(&mut body, length as usize)?.to_vec()),
        };
        Ok(Self {
            id: StoreId(fixed.id),
            receipt: fixed.receipt,
            keys: fixed.keys.get(),
            hashes_crc: fixed.hashes_crc.get(),
            bookmark_sequence: fixed.bookmark_sequence.get(),
            bookmark,
            note: body.to_vec(),
        })
    }
}
