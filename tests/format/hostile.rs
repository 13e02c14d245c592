//! Stores with arbitrary manifests and headers under valid checksums. The fuzzers in `fuzz/` and
//! the seeded test both run this.
//!
//! An input is a byte of choices and a list of edits to the golden store. Whatever it says, no call
//! may panic, hang or make a large allocation, and `verify` must agree with the other calls.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs;
use std::path::Path;

use everbloom::{ErrorKind, Options, Reader, RepairOptions, Result, Writer, repair, verify};

use crate::envelope::reseal;

const MANIFEST: &[u8] = include_bytes!("../golden/closed/MANIFEST");
const BOOKMARK: &[u8] = include_bytes!("../golden/closed/BOOKMARK");
const SUB_FILTERS: [&[u8]; 3] = [
    include_bytes!("../golden/closed/0000.filter"),
    include_bytes!("../golden/closed/0001.filter"),
    include_bytes!("../golden/closed/0002.filter"),
];

const IDENTITY: std::ops::Range<usize> = 24..88;
const HEADER_END: usize = 120;
const FIRST_LISTING: usize = 112;
const LISTING_BYTES: usize = 48;

/// Edits the manifest. Returns whether the store was sound afterwards.
pub fn manifest(input: &[u8]) -> bool {
    let Some((&choices, edits)) = input.split_first() else {
        return false;
    };
    let mut store = Store::golden();
    apply(edits, &mut store.manifest, 320);
    if choices & 1 != 0 {
        let length = store.manifest.len() - usize::from(choices >> 2) * 3;
        store.manifest.truncate(length);
    }
    if choices & 3 == 2 {
        // The headers agree, so that odd values get past the comparison and are used.
        for (index, file) in store.sub_filters.iter_mut().enumerate() {
            let listing = &store.manifest[FIRST_LISTING + index * LISTING_BYTES..];
            file[IDENTITY].copy_from_slice(&store.manifest[IDENTITY]);
            file[IDENTITY.end..HEADER_END].copy_from_slice(&listing[..32]);
            file[256..264].copy_from_slice(&listing[32..40]);
            file[512..520].copy_from_slice(&listing[40..48]);
        }
    }
    store.exercise(HEADER_END, true)
}

/// Edits one header. Returns whether the store was sound afterwards.
pub fn header(input: &[u8]) -> bool {
    let Some((&choices, edits)) = input.split_first() else {
        return false;
    };
    let mut store = Store::golden();
    let index = usize::from(choices & 3).min(2);
    // The count and the state word are edited as if they came right after the shape.
    let file = &mut store.sub_filters[index];
    let mut fields = [&file[..HEADER_END], &file[256..264], &file[512..520]].concat();
    apply(edits, &mut fields, HEADER_END + 16);
    file[..HEADER_END].copy_from_slice(&fields[..HEADER_END]);
    file[256..264].copy_from_slice(&fields[HEADER_END..][..8]);
    file[512..520].copy_from_slice(&fields[HEADER_END + 8..][..8]);
    if choices & 4 != 0 {
        // The manifest lags, so that nothing contradicts the later headers.
        store.manifest.truncate(FIRST_LISTING + LISTING_BYTES);
        store.manifest[104] = 1;
        store.manifest[FIRST_LISTING + 40..].copy_from_slice(&1_u64.to_le_bytes());
    }
    let header_end = match choices >> 4 {
        14 => HEADER_END - 1,
        15 => HEADER_END + 1,
        _ => HEADER_END,
    };
    store.exercise(header_end, choices & 8 == 0)
}

/// Each edit is two bytes that give an offset below `span` and a width, then that many bytes.
pub fn apply(mut edits: &[u8], bytes: &mut Vec<u8>, span: usize) {
    while let Some((place, rest)) = edits.split_first_chunk() {
        let place = usize::from(u16::from_le_bytes(*place));
        let (value, rest) = rest.split_at((1 << (place & 3)).min(rest.len()));
        let offset = (place >> 2) % span;
        bytes.resize(bytes.len().max(offset + value.len()), 0);
        bytes[offset..][..value.len()].copy_from_slice(value);
        edits = rest;
    }
}

fn check_state_word(bytes: &mut [u8], index: usize, count: usize, word: usize) {
    let open = bytes[word] & 3 == 1;
    let count = if open { &[0; 8] } else { &bytes[count..][..8] };
    let checked = [
        &bytes[24..40],
        &bytes[index..][..4],
        &bytes[word..][..4],
        count,
    ]
    .concat();
    bytes[word + 4..][..4].copy_from_slice(&crc32fast::hash(&checked).to_le_bytes());
}

struct Store {
    manifest: Vec<u8>,
    sub_filters: [Vec<u8>; 3],
}

impl Store {
    fn golden() -> Self {
        Self {
            manifest: MANIFEST.to_vec(),
            sub_filters: SUB_FILTERS.map(<[u8]>::to_vec),
        }
    }

    fn exercise(mut self, header_end: usize, with_manifest: bool) -> bool {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path();
        for (index, file) in self.sub_filters.iter_mut().enumerate() {
            check_state_word(file, IDENTITY.end, 256, 512);
            reseal(file, header_end);
            fs::write(path.join(format!("{index:04}.filter")), file).unwrap();
        }
        let end = self.manifest.len();
        let listings = end.saturating_sub(FIRST_LISTING) / LISTING_BYTES;
        for at in (FIRST_LISTING..).step_by(LISTING_BYTES).take(listings) {
            check_state_word(&mut self.manifest, at, at + 32, at + 40);
        }
        reseal(&mut self.manifest, end);
        if with_manifest {
            fs::write(path.join("MANIFEST"), self.manifest).unwrap();
        }
        fs::write(path.join("BOOKMARK"), BOOKMARK).unwrap();
        judge(path)
    }
}

/// Makes every call on the store. Returns whether it was sound.
pub fn judge(path: &Path) -> bool {
    in_little_memory(|| use_every_call(path))
}

pub fn in_little_memory<T>(work: impl FnOnce() -> T) -> T {
    LARGEST_ALLOCATION.set(0);
    let outcome = work();
    let largest = LARGEST_ALLOCATION.get();
    assert!(largest <= 2 << 20, "allocated {largest} bytes at once");
    outcome
}

fn use_every_call(path: &Path) -> bool {
    let is_sound = || verify(path, |_, _| ()).is_ok_and(|found| found.is_sound());
    let (sound, read) = (is_sound(), read(path));
    if sound {
        read.expect("a sound store can be read");
        write(path).expect("a sound store can be written");
        return true;
    }
    let options = RepairOptions::new().accept_rate(true);
    // A header may ask for terabytes, and a real repair would write them.
    if repair(path, &options.clone().dry_run(true), |_, _| ())
        .is_ok_and(|plan| plan.filled_pages <= 64)
    {
        repair(path, &options, |_, _| ()).expect("a repair does what its dry run said");
        assert!(is_sound(), "a repair leaves a sound store");
    }
    let _ = write(path);
    false
}

fn read(path: &Path) -> Result<()> {
    let reader = Reader::open(path)?;
    reader.contains("key")?;
    reader.contains_batch(&keys(), &mut [false; 64])?;
    reader.stats()?;
    reader.bookmark().map(drop)
}

fn write(path: &Path) -> Result<()> {
    // Without the cap, valid parameters could make the next sub-filter fill the disk.
    let writer = Writer::open(path, &Options::new().max_size(Some(256 << 10)))?;
    match writer.append_batch(&keys()) {
        Err(failure) if failure.error.kind() == ErrorKind::Full => {}
        result => result?,
    }
    writer.stats()?;
    writer.close()
}

fn keys() -> [[u8; 1]; 64] {
    std::array::from_fn(|key| [key as u8])
}

thread_local! {
    static LARGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) };
}

struct Watching;

#[global_allocator]
static ALLOCATOR: Watching = Watching;

#[allow(unsafe_code)]
// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.set(LARGEST_ALLOCATION.get().max(layout.size()));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from `alloc` above.
        unsafe { System.dealloc(pointer, layout) }
    }
}
