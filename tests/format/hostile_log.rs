//! Stores whose log has arbitrary fields under valid checksums. See [`hostile`](crate::hostile).

use std::fs;
use std::sync::LazyLock;

use everbloom::{Options, Writer};

use crate::envelope::reseal;
use crate::hostile::{apply, judge};

const LOG: &str = "PENDING";
const SLOTS: u64 = 256;
const ID: [u8; 16] = *b"a hostile log id";
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
/// The bytes of the fields that an input edits.
pub const FIELD_BYTES: usize = 8 * 20;

/// The files of a store with two sub-filters, whose log has just started.
static STORE: LazyLock<Vec<(String, Vec<u8>)>> = LazyLock::new(|| {
    let store = tempfile::tempdir().unwrap();
    let options = Options::new().error_rate(0.01).capacity(50).seed(1);
    let writer = Writer::create(&store, &options.max_log_size(32 << 10)).unwrap();
    writer.append_batch(&[[0]; 60]).unwrap();
    for _ in 0..8 {
        writer.append("key").unwrap();
        writer.sync().unwrap();
    }
    let names = ["MANIFEST", "BOOKMARK", "0000.filter", "0001.filter", LOG];
    names
        .map(|name| (name.into(), fs::read(store.path().join(name)).unwrap()))
        .into()
});

/// Edits the log. Returns whether the store was sound afterwards.
pub fn log(input: &[u8]) -> bool {
    let Some((&choices, edits)) = input.split_first() else {
        return false;
    };
    let scratch = tempfile::tempdir().unwrap();
    for (name, bytes) in STORE.iter() {
        let bytes = match name == LOG {
            true => encode(bytes, edits),
            false => bytes.clone(),
        };
        if name != "MANIFEST" || choices < 240 {
            fs::write(scratch.path().join(name), bytes).unwrap();
        }
    }
    judge(scratch.path())
}

/// A log of two spans of keys, each with a commit and a bookmark, and a few keys after them.
fn encode(model: &[u8], edits: &[u8]) -> Vec<u8> {
    let of_model = |offset: usize| u64::from_le_bytes(model[offset..][..8].try_into().unwrap());
    let (tail_index, tail_epoch, tail_keys) = (of_model(1048), of_model(1056), of_model(1064));
    let checkpoint = [0, 200, 0, tail_index, tail_epoch, tail_keys];
    // These positions count from the checkpoint's start.
    let (end, durable, after_bookmark) = (112, 108, 106);
    let (live, first_span) = ([end, 170, durable, after_bookmark], [50, 1, 0, 9, 0, 1]);
    let fields = [&[SLOTS], &checkpoint[..], &live, &first_span, &[2, 54, 2]].concat();
    let mut fields: Vec<_> = fields
        .iter()
        .flat_map(|field| field.to_le_bytes())
        .collect();
    apply(edits, &mut fields, FIELD_BYTES);
    let field = |index: usize| u64::from_le_bytes(fields[8 * index..][..8].try_into().unwrap());
    let start = field(2);

    let mut log = Log {
        bytes: vec![0; 4096 + 16 * SLOTS as usize],
        position: start,
    };
    log.bytes[..40].copy_from_slice(&model[..40]);
    log.bytes[40..56].copy_from_slice(&ID);
    log.put(56, field(0));
    reseal(&mut log.bytes, 64);
    log.bytes[1024..][..48].copy_from_slice(&fields[8..56]);
    log.put(
        1072,
        crc32fast::hash(&[&ID, &fields[8..56]].concat()).into(),
    );
    for (offset, value) in [(256, 7), (264, 8), (512, 9), (520, 10)] {
        let value = field(value).wrapping_add(if offset == 264 { 0 } else { start }) << 16 >> 16;
        log.put(
            offset,
            value | (value + 1).wrapping_mul(MULTIPLIER) >> 48 << 48,
        );
    }
    let (keys, extra_span, length) = (field(11) % 128, field(13), field(14));
    log.span(
        keys,
        field(12),
        extra_span,
        length,
        [start.wrapping_add(field(15)), field(16)],
    );
    log.span(
        50,
        field(17),
        0,
        9,
        [start.wrapping_add(field(18)), field(19)],
    );
    (0..4).for_each(|_| log.key());
    log.bytes
}

struct Log {
    bytes: Vec<u8>,
    position: u64,
}

impl Log {
    fn put(&mut self, offset: usize, word: u64) {
        self.bytes[offset..][..8].copy_from_slice(&word.to_le_bytes());
    }

    fn offset(position: u64) -> usize {
        4096 + 16 * (position % SLOTS) as usize
    }

    fn push(&mut self, first: u64, second: u64) {
        self.put(Self::offset(self.position), first);
        self.put(Self::offset(self.position) + 8, second);
        self.position = self.position.wrapping_add(1);
    }

    fn marker(&self) -> u64 {
        u64::from_le_bytes(ID.as_chunks().0[0]) ^ self.position.wrapping_mul(MULTIPLIER)
    }

    fn key(&mut self) {
        let mixed = self.marker().rotate_left(29).wrapping_mul(MULTIPLIER);
        self.push(mixed, mixed.rotate_left(31).wrapping_mul(MULTIPLIER));
    }

    /// A change of kind, keys, and a commit that may misstate its span and its bookmark's length.
    fn span(
        &mut self,
        keys: u64,
        kind: u64,
        extra_span: u64,
        length: u64,
        [durable, sequence]: [u64; 2],
    ) {
        self.push(self.marker(), kind);
        (0..keys).for_each(|_| self.key());
        let (commit, marker) = (self.position, self.marker());
        let (span, length) = (extra_span.wrapping_add(keys + 1) & 0x7fff, length & 0x1fff);
        let fields = (5 | length << 4 | span << 17) as u32;
        self.push(0, 0);
        self.push(self.marker() ^ durable, sequence);
        let bookmark_slots = length.saturating_sub(1).div_ceil(16);
        (0..bookmark_slots).for_each(|_| self.key());

        let mut checked = [&ID[..], &commit.to_le_bytes(), &fields.to_le_bytes()].concat();
        let before = (1..=span).rev().map(|back| commit.wrapping_sub(back));
        for position in before.chain((1..2 + bookmark_slots).map(|on| commit.wrapping_add(on))) {
            checked.extend(&self.bytes[Self::offset(position)..][..16]);
        }
        let second = u64::from(crc32fast::hash(&checked)) << 32 | u64::from(fields);
        self.put(Self::offset(commit), marker);
        self.put(Self::offset(commit) + 8, second);
    }
}
