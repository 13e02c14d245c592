//! The independent reader's part for `PENDING`. It follows `docs/format.md`, and panics on damage.

use std::collections::HashMap;
use std::ops::Range;

use crate::independent_reader::{PAGE, body, crc, u64_at};

const K: u64 = 0x9e3779b97f4a7c15;

pub struct Log {
    pub slots: u64,
    pub start: u64,
    pub committed: u64,
    pub end: u64,
    /// Each key's hash, and its kind.
    pub keys: HashMap<u128, u64>,
    /// The sequence number and the bytes.
    pub bookmark: Option<(u64, Vec<u8>)>,
}

enum Record {
    Void,
    Key(u128),
    Kind(u64),
    Commit(Commit),
}

struct Commit {
    span: Range<u64>,
    has_good_crc: bool,
    durable: u64,
    bookmark: Option<(u64, Vec<u8>)>,
}

struct Ring<'a> {
    file: &'a [u8],
    id: &'a [u8],
    slots: u64,
}

impl Ring<'_> {
    fn checked_word(&self, offset: usize) -> Option<u64> {
        let word = u64_at(self.file, offset);
        let value = word % (1 << 48);
        (word >> 48 == (value + 1).wrapping_mul(K) >> 48).then_some(value)
    }

    fn marker(&self, position: u64) -> u64 {
        u64_at(self.id, 0) ^ position.wrapping_mul(K)
    }

    fn slot(&self, position: u64) -> &[u8] {
        &self.file[PAGE + 16 * (position % self.slots) as usize..][..16]
    }

    fn words(&self, position: u64) -> (u64, u64) {
        let slot = self.slot(position);
        (u64_at(slot, 0), u64_at(slot, 8))
    }

    /// The record at `position`, and its length in slots.
    fn record(&self, position: u64) -> (Record, u64) {
        let key = |(a, b)| Record::Key(u128::from(a) << 64 | u128::from(b));
        match self.words(position) {
            (0, _) => (Record::Void, 1),
            (a, b) if a != self.marker(position) => (key((a, b)), 1),
            (_, kind @ 1..=3) => (Record::Kind(kind), 1),
            (_, 4) => (key(self.words(position + 1)), 2),
            (_, word) => self.commit(position, word).unwrap_or((Record::Void, 1)),
        }
    }

    fn commit(&self, position: u64, word: u64) -> Option<(Record, u64)> {
        let length = ((word >> 4) % (1 << 13)).checked_sub(1);
        let span = position.checked_sub((word >> 17) % (1 << 15))?..position;
        let slots = 2 + length.unwrap_or(0).div_ceil(16);
        let others = position + 1..position + slots;
        let unmasked = others.clone().flat_map(|position| {
            let (first, second) = self.words(position);
            [first ^ self.marker(position), second]
        });
        let unmasked: Vec<_> = unmasked.flat_map(u64::to_le_bytes).collect();
        let sequence = u64_at(&unmasked, 8);

        let (position, fields) = (position.to_le_bytes(), (word as u32).to_le_bytes());
        let mut covered = vec![self.id, &position, &fields];
        covered.extend(span.clone().chain(others).map(|at| self.slot(at)));
        let commit = Commit {
            span,
            has_good_crc: u64::from(crc(&covered)) == word >> 32,
            durable: u64_at(&unmasked, 0),
            bookmark: length.map(|length| (sequence, unmasked[16..][..length as usize].to_vec())),
        };
        let is_valid = word % 16 == 5 && length <= Some(4096) && sequence < 1 << 63;
        is_valid.then_some((Record::Commit(commit), slots))
    }

    /// The commit of the span at `start` and the position after it, if the span is sound.
    fn sound_span(&self, start: u64, limit: u64) -> Option<(Commit, u64)> {
        let mut position = start;
        while position < limit && position - start <= 16_387 {
            let (record, slots) = self.record(position);
            position += slots;
            match record {
                Record::Void => return None,
                Record::Commit(commit) => {
                    let fits = commit.span.start == start && position <= limit;
                    return (fits && commit.has_good_crc).then_some((commit, position));
                }
                _ => {}
            }
        }
        None
    }
}

impl Log {
    pub fn read(file: &[u8], store_id: &[u8], tail_index: u32, tail_epoch: u32) -> Self {
        let header = body("EVBLPEND", file).unwrap();
        let (id, slots) = (&header[16..32], u64_at(header, 32));
        assert!(header.starts_with(store_id) && slots % 256 == 0);
        assert_eq!(file.len(), PAGE + 16 * slots as usize);
        let ring = Ring { file, id, slots };

        let checkpoint = [&file[1024..], &file[2048..]]
            .into_iter()
            .filter(|copy| u64_at(copy, 48) == u64::from(crc(&[id, &copy[..48]])))
            .max_by_key(|copy| u64_at(copy, 0))
            .unwrap();
        let [start, index, epoch] = [8, 24, 32].map(|offset| u64_at(checkpoint, offset));
        let names_the_tail = (index, epoch) == (tail_index.into(), tail_epoch.into());
        assert!(names_the_tail || (index + 1 == tail_index.into() && tail_epoch == 0));

        let limit = start + slots;
        let (mut committed, mut bookmark) = (start, None);
        while let Some((commit, after)) = ring.sound_span(committed, limit) {
            (committed, bookmark) = (after, commit.bookmark.or(bookmark));
        }
        assert!(ring.checked_word(512) <= Some(committed));
        for position in committed..limit {
            if let (Record::Commit(commit), _) = ring.record(position) {
                assert!(!commit.has_good_crc || commit.durable <= committed);
            }
        }
        let end = ring.checked_word(256).unwrap_or(committed + 16_387);
        let end = end.clamp(committed, limit);

        let (mut keys, mut position, mut kind) = (HashMap::new(), start, 1);
        while position < end {
            let (record, slots) = ring.record(position);
            match record {
                Record::Key(hash) => _ = keys.insert(hash, kind),
                Record::Kind(next) => kind = next,
                Record::Commit(_) => kind = 1,
                Record::Void => {}
            }
            position += slots;
        }
        Self {
            slots,
            start,
            committed,
            end,
            keys,
            bookmark,
        }
    }
}
