//! A damaged log gives an error or right answers.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use everbloom::{ErrorKind, Options, Reader, RepairOptions, Result, Writer, repair, verify};

use crate::support::disk::Disk;
use crate::support::files::{Files, PAGE};
use crate::support::log::*;
use crate::support::*;

/// The header's word that changes when a checkpoint frees slots.
const GENERATION: usize = 768;

/// The files that a killed writer leaves.
#[derive(Clone)]
struct Image {
    files: Files,
    /// The keys below this number were synced, with it as the bookmark.
    synced: u64,
}

/// Its log has had a checkpoint, has wrapped around, and ends with keys that were not synced.
fn image(store: &Path) -> (Writer, Image) {
    let writer = logging_store(store, &options(1e-6, 4000));
    let mut synced = 0;
    while fs::read(store.join(LOG)).unwrap()[GENERATION] == 0 {
        stream(&writer, synced..synced + 100);
        synced += 100;
    }
    stream(&writer, synced..synced + 400);
    synced += 400;
    insert_all(&writer, synced..synced + 10);
    let files = files::read(store);
    (writer, Image { files, synced })
}

impl Image {
    fn with_log(&self, change: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut changed = self.clone();
        change(changed.files.get_mut(LOG).unwrap());
        changed
    }

    fn read(&self, store: &Path) -> Result<()> {
        let (reader, keys) = (Reader::open(store)?, keys(0..self.synced));
        let mut present = vec![false; keys.len()];
        reader.contains_batch(&keys, &mut present)?;
        assert!(!present.contains(&false), "a false negative");
        assert_eq!(reader.bookmark()?, key(self.synced));
        reader.stats().map(drop)
    }

    /// Either every call refuses the store and leaves the log as it is, or every synced key is kept.
    fn is_refused(&self, store: &Path) -> bool {
        files::write(store, &self.files);
        let damage = verify(store, |_, _| ()).unwrap().damage;
        if damage.is_empty() {
            self.read(store).unwrap();
            open_writer(store).close().unwrap();
            self.read(store).unwrap();
            assert_sound(store);
            return false;
        }
        assert!(damage.iter().all(|damage| damage.file == LOG), "{damage:?}");
        assert_fails(self.read(store), ErrorKind::Damaged, LOG);
        assert_fails(
            Writer::open(store, &Options::new()),
            ErrorKind::Damaged,
            LOG,
        );
        let accept = RepairOptions::new().accept_rate(true);
        assert_fails(repair(store, &accept, |_, _| ()), ErrorKind::KeysLost, LOG);
        assert!(files::read(store).get(LOG) == self.files.get(LOG));
        true
    }
}

#[test]
fn a_flipped_bit_is_refused_or_harmless() {
    Disk::with(|disk| {
        let (_, image) = image(&disk.path("original"));
        let (log, mut random) = (&image.files[LOG], fastrand::Rng::with_seed(1));
        let is_in_a_header_word = |at: usize| at < PAGE && log[at / 8 * 8..][..8] != [0; 8];
        let (mut flips, mut refusals) = (0, 0);
        for at in
            (0..log.len()).filter(|&at| is_in_a_header_word(at) || at % quick_or_long(101, 1) == 0)
        {
            let flipped = image.with_log(|log| log[at] ^= 1 << random.u8(..8));
            refusals += u64::from(flipped.is_refused(&disk.path("store")));
            flips += 1;
        }
        eprintln!("flips in a log: {flips}, refused: {refusals}");
        assert!((flips / 10..flips * 9 / 10).contains(&refusals));
    });
}

#[test]
fn a_log_that_is_cut_missing_stale_or_foreign_is_refused() {
    let (place, store) = scratch();
    let original = place.path().join("original");
    let (_, foreign) = image(&place.path().join("other"));
    let (writer, image) = image(&original);
    assert!(!image.is_refused(&store));

    let length = image.files[LOG].len();
    for length in [
        0,
        10,
        100,
        PAGE,
        length - PAGE,
        length - 1,
        length + 1,
        length + PAGE,
    ] {
        assert!(
            image
                .with_log(|log| log.resize(length, 0))
                .is_refused(&store)
        );
    }
    for zeroed in [0..PAGE, PAGE..length, 1024..PAGE, length - PAGE..length] {
        assert!(image.with_log(|log| log[zeroed].fill(0)).is_refused(&store));
    }
    assert!(
        image
            .with_log(|log| log.clone_from(&foreign.files[LOG]))
            .is_refused(&store)
    );
    let mut missing = image.clone();
    missing.files.remove(LOG);
    assert!(missing.is_refused(&store));

    // The same store, with the log of an earlier writer.
    writer.close().unwrap();
    let writer = open_writer(&original);
    start_log(&writer);
    let mut stale = image.clone();
    stale.files = files::read(&original);
    assert!(
        stale
            .with_log(|log| log.clone_from(&image.files[LOG]))
            .is_refused(&store)
    );
}

#[test]
fn a_copy_of_the_log_from_before_a_growth_is_refused() {
    let (place, store) = scratch();
    let original = place.path().join("original");
    let (writer, mut image) = image(&original);
    let stale = image.files[LOG].clone();
    for growths in 1..=2 {
        while writer.counters().growths < growths {
            stream(&writer, image.synced..image.synced + 100);
            image.synced += 100;
        }
        // This waits for the checkpoint, so that the files stay as they are while they are read.
        writer.set_key_options(&growths.to_string()).unwrap();
        image.files = files::read(&original);
        assert!(!image.is_refused(&store));
        assert!(
            image
                .with_log(|log| log.clone_from(&stale))
                .is_refused(&store)
        );
    }
}

/// Only the header could say that the last commit was flushed, but each commit vouches for the
/// records that were on the disk before it.
#[test]
fn a_later_commit_tells_damage_from_a_torn_end() {
    const DURABLE: usize = 512;
    let (place, store) = scratch();
    let writer = logging_store(&place.path().join("original"), &options(1e-6, 4000));
    let old_header = fs::read(place.path().join("original").join(LOG)).unwrap();
    stream(&writer, 0..300);
    let files = files::read(&place.path().join("original"));
    let flipped_in_slot = |slot: usize, synced| {
        Image {
            files: files.clone(),
            synced,
        }
        .with_log(|log| {
            log[DURABLE..][..16].copy_from_slice(&old_header[DURABLE..][..16]);
            log[PAGE + 16 * slot] ^= 1;
        })
    };
    assert!(flipped_in_slot(150, 300).is_refused(&store));
    assert!(!flipped_in_slot(250, 200).is_refused(&store));
}

#[test]
fn a_log_beside_a_closed_store_is_ignored_and_then_removed() {
    let (_scratch, store) = scratch();
    let (writer, image) = image(&store);
    writer.sync_with_bookmark(b"later").unwrap();
    writer.close().unwrap();
    fs::write(store.join(LOG), &image.files[LOG]).unwrap();
    assert_whole(&store, 0..image.synced + 10);
    assert_eq!(open_writer(&store).bookmark().unwrap(), b"later");
    assert!(!store.join(LOG).exists());
}

#[test]
fn a_repair_mends_the_other_files_and_keeps_the_logs_keys() {
    let (place, store) = scratch();
    let (_, image) = image(&place.path().join("original"));
    let harms: [fn(&Path); 3] = [
        |store| files::zero_end(&store.join("0000.filter"), 1),
        |store| fs::remove_file(store.join("MANIFEST")).unwrap(),
        |store| fs::remove_file(store.join("BOOKMARK")).unwrap(),
    ];
    for harm in harms {
        files::write(&store, &image.files);
        harm(&store);
        let repaired = repair(&store, &RepairOptions::new().accept_rate(true), |_, _| ());
        assert_ne!(repaired.unwrap().damage, []);
        image.read(&store).unwrap();
        assert_whole(&store, 0..image.synced + 10);
    }
}

/// Handles that use the writer's index never scan the log, so they must notice this key by key.
#[test]
fn a_record_that_changes_under_a_live_writer_never_hides_its_key() {
    let (_scratch, store) = scratch();
    let writer = logging_store(&store, &options(1e-6, 4000));
    stream(&writer, 0..20);
    let reader = Reader::open(&store).unwrap();
    let log = fs::File::options()
        .write(true)
        .open(store.join(LOG))
        .unwrap();
    let sound = fs::read(store.join(LOG)).unwrap();
    let (mut refusals, mut random) = (0, fastrand::Rng::with_seed(1));
    for width in [1, 16] {
        for at in (PAGE..PAGE + 16 * 19).step_by(width) {
            let flipped: Vec<_> = sound[at..][..width]
                .iter()
                .map(|byte| byte ^ random.u8(1..))
                .collect();
            log.write_all_at(&flipped, at as u64).unwrap();
            for answer in (0..20)
                .flat_map(|number| [reader.contains(key(number)), writer.contains(key(number))])
            {
                refusals += u64::from(answer.is_err());
                assert!(answer.unwrap_or_else(|error| error.kind() == ErrorKind::Damaged));
            }
            log.write_all_at(&sound[at..][..width], at as u64).unwrap();
        }
    }
    assert_eq!(refusals, 2 * 19);

    // A checkpoint must not free a record that it cannot trust.
    log.write_all_at(&[!sound[PAGE]], PAGE as u64).unwrap();
    assert_fails(writer.close(), ErrorKind::Damaged, LOG);
    assert_fails(
        Writer::open(&store, &Options::new()),
        ErrorKind::Damaged,
        LOG,
    );
}
