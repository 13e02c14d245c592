//! A reader that follows `docs/format.md` and uses nothing of the library. It panics on damage.

use std::fs;
use std::path::Path;

use crate::independent_log::Log;

pub const PAGE: usize = 4096;
const LOGGING: u64 = 0;
const OPEN: u64 = 1;
const SEALED: u64 = 3;

pub fn u32_at(bytes: &[u8], offset: usize) -> u32 {
    u32::from_le_bytes(bytes[offset..][..4].try_into().unwrap())
}

pub fn u64_at(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(bytes[offset..][..8].try_into().unwrap())
}

pub fn crc(parts: &[&[u8]]) -> u32 {
    crc32fast::hash(&parts.concat())
}

pub fn body<'a>(magic: &str, bytes: &'a [u8]) -> Option<&'a [u8]> {
    let body = bytes[24..].get(..u32_at(bytes, 16) as usize)?;
    let sound =
        bytes.starts_with(magic.as_bytes()) && u32_at(bytes, 20) == crc(&[&bytes[..20], body]);
    let known_features = match magic {
        "EVBLMANI" => 7,
        "EVBLFILT" => 4,
        _ => 0,
    };
    (sound && u32_at(bytes, 8) == 1 && u32_at(bytes, 12) & !known_features == 0).then_some(body)
}

/// The body of the latest sound slot in a file that has the bookmark's layout.
pub fn newest_slot(path: &Path) -> Vec<u8> {
    let slots = fs::read(path).unwrap();
    let sound = slots.chunks(8192).filter_map(|slot| body("EVBLMARK", slot));
    sound.max_by_key(|slot| u64_at(slot, 16)).unwrap().to_vec()
}

pub fn is_newer(one: u64, other: u64) -> bool {
    let ahead = (one as u32 >> 2).wrapping_sub(other as u32 >> 2) % (1 << 30);
    match (one & 3, other & 3) {
        (_, SEALED) => false,
        (SEALED, _) => true,
        (one, other) => (1..1 << 29).contains(&ahead) || (ahead == 0 && one > other),
    }
}

fn fold(x: u64) -> u64 {
    let product = u128::from(x ^ 0x243f6a8885a308d3) * 0x9e3779b97f4a7c15;
    (product >> 64) as u64 ^ product as u64
}

#[derive(Debug, PartialEq)]
pub struct SubFilter {
    pub lines_per_key: u32,
    pub keys: u64,
    pub lines: Vec<u8>,
}

pub struct Store {
    pub id: Vec<u8>,
    seed: u64,
    ignores_case: bool,
    pub sub_filters: Vec<SubFilter>,
    pub state_words: Vec<u64>,
    pub log: Option<Log>,
    pub bookmark: Vec<u8>,
}

impl Store {
    pub fn read(path: &Path) -> Self {
        let manifest = fs::read(path.join("MANIFEST")).unwrap();
        let manifest = body("EVBLMANI", &manifest).unwrap();
        let (id, ignores_case) = (&manifest[..16], u64_at(manifest, 56) & 2 != 0);
        let mut listings = manifest[88..]
            .chunks(48)
            .take(u64_at(manifest, 80) as usize);

        let (mut sub_filters, mut log) = (Vec::new(), None);
        let mut state_words = Vec::new();
        for index in 0_u32.. {
            let file = fs::read(path.join(format!("{index:04}.filter"))).unwrap();
            let (identity, shape) = body("EVBLFILT", &file).unwrap().split_at(64);
            assert_eq!((identity, u32_at(shape, 0)), (&manifest[..64], index));
            assert_eq!(u32_at(&file, 12) == 4, ignores_case);
            let (index, word) = (index.to_le_bytes(), u64_at(&file, 512));
            let count = if word & 3 <= OPEN {
                &[0; 8]
            } else {
                &file[256..264]
            };
            assert_eq!(
                u32_at(&file, 516),
                crc(&[id, &index, &file[512..516], count])
            );
            if let Some(listing) = listings.next() {
                assert!(listing[..32] == *shape && !is_newer(u64_at(listing, 40), word));
            }

            let pages = u64_at(shape, 8) as usize;
            let lines = &file[(PAGE + 8 * pages).next_multiple_of(PAGE)..];
            assert_eq!(lines.len(), pages * PAGE);
            for ((page, entry), number) in
                lines.chunks(PAGE).zip(file[PAGE..].chunks(8)).zip(0_u64..)
            {
                let exact = u32_at(entry, 4)
                    == crc(&[page, id, &index, &entry[..4], &number.to_le_bytes()]);
                let set_bits: u32 = page.iter().map(|byte| byte.count_ones()).sum();
                assert!(match exact {
                    true => set_bits == u32_at(entry, 0),
                    false => word & 3 <= OPEN && set_bits > u32_at(entry, 0),
                });
            }
            state_words.push(word);
            sub_filters.push(SubFilter {
                lines_per_key: u32_at(shape, 4),
                keys: u64_at(&file, 256),
                lines: lines.to_vec(),
            });
            if word & 3 == LOGGING {
                let file = fs::read(path.join("PENDING")).unwrap();
                log = Some(Log::read(&file, id, u32_at(shape, 0), word as u32 >> 2));
            }
            if word & 3 != SEALED {
                break;
            }
        }

        let newest = &newest_slot(&path.join("BOOKMARK"));
        assert!(newest.starts_with(id) && u64_at(newest, 16) >= u64_at(manifest, 72));
        let logged = log.as_ref().and_then(|log| log.bookmark.clone());
        let bookmark = match logged {
            Some((sequence, bytes)) if sequence >= u64_at(newest, 16) => bytes,
            _ => newest[24..].to_vec(),
        };
        Self {
            id: id.to_vec(),
            seed: u64_at(manifest, 48),
            ignores_case,
            sub_filters,
            state_words,
            log,
            bookmark,
        }
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        let lower = |&byte: &u8| match byte {
            0x41..=0x5a if self.ignores_case => byte + 0x20,
            _ => byte,
        };
        let key: Vec<_> = key.iter().map(lower).collect();
        let hash = xxhash_rust::xxh3::xxh3_128_with_seed(&key, self.seed);
        let is_logged = |log: &Log| log.keys.contains_key(&hash);
        self.log.as_ref().is_some_and(is_logged)
            || self.sub_filters.iter().any(
                |SubFilter {
                     lines,
                     lines_per_key,
                     ..
                 }| {
                    let (mut a, mut b) = ((hash >> 64) as u64, hash as u64);
                    (0..*lines_per_key).all(|_| {
                        let line = ((u128::from(a) * (lines.len() / 64) as u128) >> 64) as usize;
                        let set = (0..8).all(|i| {
                            u64_at(lines, 64 * line + 8 * i) >> ((b >> (8 * i)) & 63) & 1 == 1
                        });
                        a = a.wrapping_add(fold(b));
                        b = b.wrapping_add(fold(a));
                        set
                    })
                },
            )
    }
}
