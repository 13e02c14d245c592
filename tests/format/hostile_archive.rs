//! Archives with arbitrary members under valid checksums. The fuzzer in `fuzz/` and the seeded test both
//! run this.
//!
//! An input is a byte of choices and a list of edits to a real export. Whatever it says, an import may
//! not panic, make a large allocation, or leave anything but a sound store with every key.

use std::fs;
use std::sync::LazyLock;

use everbloom::{ErrorKind, Options, Reader, ShipOptions, Writer, export_to, import_from, verify};

use crate::hostile::in_little_memory;

const BLOCK: usize = 512;
const KEYS: u8 = 200;
const NAMES: [&str; 16] = [
    "MANIFEST",
    "./BOOKMARK",
    "0001.filter",
    "0007.filter",
    "CLOCK",
    "PENDING",
    "../MANIFEST",
    "/MANIFEST",
    "top/MANIFEST",
    "00000000.generation/MANIFEST",
    "00000000.generation/../../0000.filter",
    "00000009.generation/0000.filter",
    "00000000.generation/00000000.generation/CLOCK",
    ".everbloom-tmp-writers",
    "",
    ".",
];

/// A header and the bytes after it, with their padding.
#[derive(Clone)]
pub struct Member {
    header: Vec<u8>,
    contents: Vec<u8>,
}

impl Member {
    pub fn new(name: &str, kind: u8, contents: &[u8]) -> Self {
        let mut member = Self {
            header: vec![0; BLOCK],
            contents: contents.to_vec(),
        };
        (member.contents).resize(contents.len().next_multiple_of(BLOCK), 0);
        member.header[156] = kind;
        member.rename(name);
        member.claim(contents.len() as u64);
        member
    }

    pub fn rename(&mut self, name: &str) {
        self.header[..100].fill(0);
        self.header[..name.len()].copy_from_slice(name.as_bytes());
    }

    /// Sets the size, in the binary form that GNU tar has for large files.
    pub fn claim(&mut self, bytes: u64) {
        self.header[124..128].copy_from_slice(&[0x80, 0, 0, 0]);
        self.header[128..136].copy_from_slice(&bytes.to_be_bytes());
    }
}

/// The members of one of our own archives.
pub fn split(mut archive: &[u8]) -> Vec<Member> {
    let mut members = Vec::new();
    while archive[0] != 0 {
        let size = std::str::from_utf8(&archive[124..135]).unwrap();
        let end = BLOCK + (usize::from_str_radix(size, 8).unwrap()).next_multiple_of(BLOCK);
        members.push(Member {
            header: archive[..BLOCK].to_vec(),
            contents: archive[BLOCK..end].to_vec(),
        });
        archive = &archive[end..];
    }
    members
}

pub fn join(members: &[Member]) -> Vec<u8> {
    let mut archive = Vec::new();
    for member in members {
        let mut header = member.header.clone();
        header[148..156].fill(b' ');
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
        archive.extend([header, member.contents.clone()].concat());
    }
    archive.extend([0; 2 * BLOCK]);
    archive
}

/// A store that has grown, and a window of several generations.
pub static EXPORTS: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    let options = Options::new().error_rate(1e-6).seed(1);
    [options.clone().capacity(100), options.window_keys(400)].map(|options| {
        let (store, mut archive) = (tempfile::tempdir().unwrap(), Vec::new());
        let writer = Writer::create(&store, &options).unwrap();
        (0..KEYS).for_each(|key| assert!(writer.insert([key]).unwrap()));
        writer.close().unwrap();
        export_to(&store, &mut archive, |_, _| ()).unwrap();
        archive
    })
});

/// Returns whether the edited archive was imported.
pub fn archive(input: &[u8]) -> bool {
    let Some((&choices, edits)) = input.split_first() else {
        return false;
    };
    let mut members = split(&EXPORTS[usize::from(choices & 1)]);
    let mut flips = Vec::new();
    for &[action, which, low, high] in edits.as_chunks().0 {
        let (index, number) = (usize::from(which) % members.len(), [low, high]);
        let other = usize::from(low) % members.len();
        let number = usize::from(u16::from_le_bytes(number));
        match action % 11 {
            0 => members[index].rename(NAMES[number % NAMES.len()]),
            1 => members[index].claim((1_u64 << (low % 64)).wrapping_sub(u64::from(high % 3))),
            2 => members[index].header[156] = low,
            3 => members[index].header[number % BLOCK] = which,
            4 => members.swap(index, other),
            5 if members.len() > 1 => drop(members.remove(index)),
            6 => members.push(members[index].clone()),
            7 => members[index].contents = members[other].contents.clone(),
            8 => members.insert(index, Member::new("extra", b"xg5L2"[number % 5], edits)),
            9 => members[index].contents.truncate(number / BLOCK * BLOCK),
            _ => flips.push(number << 2 | usize::from(which & 3)),
        }
    }
    let mut archive = join(&members);
    for offset in flips {
        let length = archive.len();
        archive[offset % length] ^= 1 << (choices >> 5);
    }
    import(&archive).is_ok()
}

/// Imports the archive, and checks what that leaves.
pub fn import(archive: &[u8]) -> everbloom::Result<()> {
    let place = tempfile::tempdir().unwrap();
    let (parent, store) = (place.path().join("in"), place.path().join("in/store"));
    fs::create_dir(&parent).unwrap();
    let outcome = in_little_memory(|| import_from(archive, &store, &ShipOptions::new(), |_, _| ()));
    assert_eq!(fs::read_dir(&place).unwrap().count(), 1);
    assert_eq!(
        fs::read_dir(&parent).unwrap().count(),
        usize::from(outcome.is_ok())
    );
    match &outcome {
        Ok(_) => {
            assert_eq!(verify(&store, |_, _| ()).unwrap().damage, []);
            let reader = Reader::open(&store).unwrap();
            assert!((0..KEYS).all(|key| reader.contains([key]).unwrap()));
        }
        Err(error) => {
            use ErrorKind::{Damaged, NoSpace, NotAStore};
            assert!(
                matches!(error.kind(), Damaged | NotAStore | NoSpace),
                "{error}"
            );
        }
    }
    outcome.map(drop)
}
