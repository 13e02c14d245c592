//! A reader of windows with event time that follows `docs/format.md`, and uses nothing of the library.

use std::fs;
use std::path::Path;

use crate::independent_reader::{PAGE, Store, body, is_newer, newest_slot, u32_at, u64_at};

const IS_WINDOW: u32 = 2;
const EVENT_TIME: u32 = 4;

fn checked_word(clock: &[u8], offset: usize) -> u64 {
    let (word, value) = (u64_at(clock, offset), u64_at(clock, offset) % (1 << 52));
    assert_eq!(
        word >> 52,
        (value + 1).wrapping_mul(0x9e3779b97f4a7c15) >> 52
    );
    value
}

pub struct Window {
    pub time: u64,
    pub is_open: bool,
    /// Each that is alive, with its expiry.
    pub generations: Vec<(u64, Store)>,
    /// How many of those have their progress in the list.
    pub recorded: usize,
    pub bookmark: Vec<u8>,
}

impl Window {
    pub fn read(path: &Path) -> Self {
        let [file, clock] = ["MANIFEST", "CLOCK"].map(|name| fs::read(path.join(name)).unwrap());
        let manifest = body("EVBLMANI", &file).unwrap();
        assert_eq!(
            (u32_at(&file, 12) & !4, u64_at(manifest, 80)),
            (IS_WINDOW, 0)
        );
        let (id, record) = (&manifest[..16], &manifest[88..104]);
        assert_eq!(u32_at(record, 12) & EVENT_TIME, EVENT_TIME);
        assert_eq!((body("EVBLTIME", &clock), clock.len()), (Some(id), PAGE));

        let slot = newest_slot(&path.join("GENERATIONS"));
        assert!(slot.iter().zip(id).all(|(own, byte)| *own == !byte));
        assert!(u64_at(&slot, 16) >= checked_word(&clock, 256) / 2);
        let list = &slot[24..];
        assert_eq!((&list[..64], &list[64..80]), (&manifest[..64], record));
        let time = match u64_at(list, 80) {
            u64::MAX => 0,
            listed => listed.max(checked_word(&clock, 512)),
        };

        let length = u64_at(record, 0);
        let life = length + length.div_ceil(u32_at(record, 8).into());
        let entries = (list[120..].chunks(40)).take_while(|entry| u64_at(entry, 0) != u64::MAX);
        let progress = list
            .get(128 + 40 * entries.clone().count()..)
            .unwrap_or(&[]);
        let progress = progress.chunks(8).chain(std::iter::repeat(&[0; 8][..]));
        let alive = (entries.zip(progress)).filter(|(entry, _)| u64_at(entry, 24) + life > time);
        let mut recorded = 0;
        let generations = alive.map(|(entry, progress)| {
            assert!(u64_at(entry, 0) < u64_at(list, 96));
            let store = Store::read(&path.join(format!("{:08}.generation", u64_at(entry, 0))));
            assert_eq!(store.id, entry[8..24]);
            if let Some(tail) = (u32_at(progress, 0) as usize).checked_sub(1) {
                assert!(!is_newer(
                    u32_at(progress, 4).into(),
                    store.state_words[tail]
                ));
                recorded += 1;
            }
            (u64_at(entry, 24) + life, store)
        });
        let bookmark = newest_slot(&path.join("BOOKMARK"));
        assert!(bookmark.starts_with(id));
        Self {
            time,
            is_open: checked_word(&clock, 768) == 1,
            generations: generations.collect(),
            recorded,
            bookmark: bookmark[24..].to_vec(),
        }
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.generations
            .iter()
            .any(|(_, store)| store.contains(key))
    }
}
