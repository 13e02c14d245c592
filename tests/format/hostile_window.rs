//! Windows whose own files have arbitrary fields under valid checksums, judged as in `hostile.rs`.

use std::fs;

use crate::envelope::reseal;
use crate::hostile::{apply, judge};

macro_rules! golden {
    ($($name:literal)+) => {
        [$(($name, include_bytes!(concat!("../golden/window/", $name)))),+]
    };
}

const FILES: [(&str, &[u8]); 18] = golden! {
    "MANIFEST" "GENERATIONS" "CLOCK" "BOOKMARK"
    "00000001.generation/MANIFEST" "00000001.generation/BOOKMARK" "00000001.generation/0000.filter"
    "00000002.generation/MANIFEST" "00000002.generation/BOOKMARK" "00000002.generation/0000.filter"
    "00000003.generation/MANIFEST" "00000003.generation/BOOKMARK" "00000003.generation/0000.filter"
    "00000004.generation/MANIFEST" "00000004.generation/BOOKMARK" "00000004.generation/0000.filter"
    "00000002.generation/0001.filter" "00000004.generation/PENDING"
};

/// A slot of `GENERATIONS` up to the progress of its last generation, and then the three words of `CLOCK`.
pub const FIELD_BYTES: usize = SLOT_END + 24;
const GENERATIONS_END: usize = 48 + 120 + 4 * 40;
const SLOT_END: usize = GENERATIONS_END + 8 + 4 * 8;
const WORDS: [usize; 3] = [256, 512, 768];

/// Edits the list of generations and the clock. Returns whether the window was sound afterwards.
pub fn window(input: &[u8]) -> bool {
    let Some((&choices, edits)) = input.split_first() else {
        return false;
    };
    let mut files = FILES.map(|(name, bytes)| (name, bytes.to_vec()));
    let [(_, manifest), (_, list), (_, clock), ..] = &mut files;
    let mut fields = list[..SLOT_END].to_vec();
    // The golden list has no progress.
    fields[GENERATIONS_END..][..8].fill(0xff);
    fields.extend(WORDS.iter().flat_map(|&at| &clock[at..][..8]));
    apply(edits, &mut fields, FIELD_BYTES);

    for (at, word) in WORDS.into_iter().zip(fields[SLOT_END..].as_chunks().0) {
        let value = u64::from_le_bytes(*word) % (1 << 52);
        let check = (value + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52;
        clock[at..][..8].copy_from_slice(&(value | check << 52).to_le_bytes());
    }
    if choices & 3 != 3 {
        // The manifest agrees, so that odd parameters get past the comparison and are used.
        manifest[24..88].copy_from_slice(&fields[48..112]);
        manifest[112..128].copy_from_slice(&fields[112..128]);
        reseal(manifest, 128);
    }
    let end = match choices >> 2 {
        cut @ 56.. => SLOT_END - usize::from(cut - 55) * 20,
        _ => SLOT_END,
    };
    for slot in list.chunks_mut(8192) {
        slot.fill(0);
        slot[..end].copy_from_slice(&fields[..end]);
        reseal(slot, end);
    }

    let scratch = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = scratch.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    judge(scratch.path())
}
