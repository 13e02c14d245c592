//! Damage to a window gives an error or right answers. `verify` names it, and `repair` mends it or
//! refuses.

use std::fs;
use std::path::{Path, PathBuf};

use everbloom::{ErrorKind, Options, Reader, RepairOptions, Result, Writer, repair, verify};
use fastrand::Rng;

use super::support::*;
use crate::support::disk::Disk;
use crate::support::files::Files;
use crate::support::*;

const SECONDS: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Harmless,
    Repaired,
    Refused,
}

struct Trials {
    store: PathBuf,
    /// The files after each second but the last, with the window closed.
    older: Vec<Files>,
    /// As a killed writer leaves them.
    open: Files,
    closed: Files,
}

fn mend(store: &Path) -> Result<()> {
    repair(store, &RepairOptions::new().accept_rate(true), |_, _| ()).map(drop)
}

/// `contains` may refuse to answer, but only by saying that the window is damaged.
#[track_caller]
fn assert_never_absent<T>(
    handle: Result<T>,
    contains: fn(&T, [u8; 8]) -> Result<bool>,
    case: &str,
) {
    let answers = handle.and_then(|handle| {
        alive_before(SECONDS).try_fold(true, |all, n| Ok(all && contains(&handle, key(n))?))
    });
    match answers {
        Ok(has_all) => assert!(has_all, "{case}: a key is absent"),
        Err(error) => assert_eq!(error.kind(), ErrorKind::Damaged, "{case}: {error}"),
    }
}

impl Trials {
    fn on(disk: &Disk) -> Self {
        let (store, mut older, mut open) = (disk.path("store"), Vec::new(), Files::new());
        for second in 0..SECONDS {
            // With no background thread, the files stay still while they are read.
            let writer = Writer::open_or_create(&store, &four_seconds().max_log_size(0)).unwrap();
            live_through(&writer, second..second + 1);
            writer.sync_with_bookmark(&key(second)).unwrap();
            open = files::read(&store);
            writer.close().unwrap();
            older.push(files::read(&store));
        }
        let closed = older.pop().unwrap();
        Self {
            store,
            older,
            open,
            closed,
        }
    }

    /// If `verify` finds damage, it must name something whose name starts with `culprit`.
    #[track_caller]
    fn judge(&self, damaged: &Files, culprit: &str, case: &str) -> Outcome {
        let store = &self.store;
        files::write(store, damaged);
        let writer = Writer::open(store, &Options::new());
        assert_never_absent(writer, |writer, key| writer.contains(key), case);

        files::write(store, damaged);
        assert_never_absent(
            Reader::open(store),
            |reader, key| reader.contains(key),
            case,
        );
        let damage = verify(store, |_, _| ()).expect(case).damage;
        let is_named = damage.iter().any(|each| each.file.starts_with(culprit));
        assert!(is_named || damage.is_empty(), "{case}: {damage:?}");
        if let Err(error) = mend(store) {
            assert_eq!(error.kind(), ErrorKind::KeysLost, "{case}: {error}");
            assert!(is_named && files::read(store) == *damaged, "{case}");
            return Outcome::Refused;
        }
        assert_eq!(verify(store, |_, _| ()).unwrap().damage, [], "{case}");

        // No key goes early afterwards, and the window moves again.
        let (writer, reader) = (open_writer(store), Reader::open(store).expect(case));
        for end in SECONDS..SECONDS + 2 * ALIVE {
            let alive = alive_before(end);
            let found = count_present(&reader, alive.clone());
            assert_eq!(found, alive.end - alive.start, "{case}: before {end}");
            live_through(&writer, end..end + 1);
        }
        assert_has_only_alive(&reader, SECONDS + 2 * ALIVE);
        writer.close().unwrap();
        assert_tidy(store);
        match is_named {
            true => Outcome::Repaired,
            false => Outcome::Harmless,
        }
    }
}

/// The files, with those whose names start with `name` replaced by the ones of `source` in `others`.
fn with_part(files: &Files, name: &str, others: &Files, source: &str) -> Files {
    let mut files = files.clone();
    files.retain(|own, _| !own.starts_with(name));
    for (other, bytes) in others {
        if let Some(rest) = other.strip_prefix(source) {
            files.insert(format!("{name}{rest}"), bytes.clone());
        }
    }
    files
}

#[test]
fn a_flipped_bit_in_any_of_its_own_files_is_mended() {
    Disk::with(|disk| {
        let (trials, mut random) = (Trials::on(disk), Rng::with_seed(16));
        for name in OWN_FILES {
            let bytes = &trials.closed[name];
            // Most of each file is padding, and few bytes of it are tried.
            let is_used = |at: &usize| bytes[at / 8 * 8..][..8] != [0; 8];
            let (mut used, mut padding): (Vec<_>, Vec<_>) = (0..bytes.len()).partition(is_used);
            random.shuffle(&mut used);
            random.shuffle(&mut padding);
            used.truncate(quick_or_long(24, usize::MAX));
            padding.truncate(quick_or_long(3, 100));
            for at in used.into_iter().chain(padding) {
                let (bit, case) = (1 << random.u8(..8), format!("{name} at {at}"));
                let [closed, open] = [&trials.closed, &trials.open].map(|files| {
                    let mut files = files.clone();
                    files.get_mut(name).unwrap()[at] ^= bit;
                    trials.judge(&files, name, &case)
                });
                assert_eq!(closed, Outcome::Repaired, "{case}");
                // One bad slot of an open window may be a torn write.
                assert_ne!(open, Outcome::Refused, "{case}");
            }
        }
    });
}

#[test]
fn its_own_files_are_made_again_if_missing_short_swapped_or_foreign() {
    Disk::with(|disk| {
        let trials = Trials::on(disk);
        let other = Writer::create(disk.path("other"), &four_seconds().seed(12)).unwrap();
        live_through(&other, 0..SECONDS);
        other.close().unwrap();
        let foreign = files::read(&disk.path("other"));
        for files in [&trials.closed, &trials.open] {
            for name in OWN_FILES {
                let cut = |length| Files::from([(name.into(), files[name][..length].to_vec())]);
                let mut cases = vec![
                    ("missing", with_part(files, name, &Files::new(), name)),
                    ("foreign", with_part(files, name, &foreign, name)),
                    ("empty", with_part(files, name, &cut(0), name)),
                    ("short", with_part(files, name, &cut(100), name)),
                ];
                for other in OWN_FILES.into_iter().filter(|&other| other != name) {
                    cases.push((other, with_part(files, name, files, other)));
                }
                for (how, damaged) in cases {
                    let case = format!("{name} is {how}");
                    let outcome = trials.judge(&damaged, name, &case);
                    assert_eq!(outcome, Outcome::Repaired, "{case}");
                }
            }
            // With the other window's seed, no key would be found.
            let damaged = with_part(files, "MANIFEST", &foreign, "MANIFEST");
            let damaged = with_part(&damaged, "CLOCK", &foreign, "CLOCK");
            assert_eq!(trials.judge(&damaged, "", "foreign"), Outcome::Refused);
        }
    });
}

#[test]
fn older_copies_of_its_own_files_lose_no_key() {
    Disk::with(|disk| {
        let trials = Trials::on(disk);
        for (second, older) in trials.older.iter().enumerate() {
            for (names, expected) in [
                (&["MANIFEST"][..], Outcome::Harmless),
                (&["CLOCK"], Outcome::Harmless),
                (&["BOOKMARK"], Outcome::Repaired),
                (&["GENERATIONS"], Outcome::Repaired),
                (&["GENERATIONS", "CLOCK"], Outcome::Repaired),
            ] {
                let restore = |files, name: &&str| with_part(&files, name, older, name);
                let damaged = names.iter().fold(trials.closed.clone(), restore);
                let case = format!("{names:?} from second {second}");
                assert_eq!(trials.judge(&damaged, names[0], &case), expected, "{case}");
            }
        }
    });
}

#[test]
fn a_generation_that_is_missing_or_is_another_has_lost_its_keys() {
    Disk::with(|disk| {
        let trials = Trials::on(disk);
        for files in [&trials.closed, &trials.open] {
            for number in SECONDS - ALIVE..SECONDS {
                let [name, before] = [number, number - 1].map(generation);
                let (filter, none) = (format!("{name}/0000.filter"), Files::new());
                let earlier = &trials.older[number as usize - 1];
                let in_its_place = with_part(files, &name, earlier, &before);
                for (how, damaged) in [
                    ("missing", with_part(files, &name, &none, "")),
                    ("without its filter", with_part(files, &filter, &none, "")),
                    ("swapped", with_part(&in_its_place, &before, files, &name)),
                    ("another", in_its_place),
                ] {
                    let case = format!("{name} is {how}");
                    let outcome = trials.judge(&damaged, &name, &case);
                    assert_eq!(outcome, Outcome::Refused, "{case}");
                }
                let damaged = with_part(files, &format!("{name}/MANIFEST"), &none, "");
                assert_eq!(trials.judge(&damaged, &name, &name), Outcome::Repaired);
            }
            // One that has expired is only a leftover.
            let damaged = with_part(files, &generation(0), &trials.older[0], &generation(0));
            assert_eq!(trials.judge(&damaged, "", "leftover"), Outcome::Harmless);
        }
    });
}

/// The window is left open, so that whatever it has recorded was recorded on the way.
fn copies_of_each_state(store: &Path, options: &Options) -> (Writer, Vec<(u64, Files)>) {
    let (mut copies, mut writer) = (Vec::new(), Writer::create(store, options).unwrap());
    for second in SECONDS - ALIVE..SECONDS {
        let (keys, number) = (keys_of(second..second + 1), second + ALIVE - SECONDS);
        writer.advance_time(at(second)).unwrap();
        insert_all(&writer, keys.start..keys.start + 10);
        writer.close().unwrap();
        copies.push((number, files::read(store)));
        writer = Writer::open(store, options).unwrap();
        insert_all(&writer, keys.start..keys.start + 20);
        writer.sync().unwrap();
        copies.push((number, files::read(store)));
        // The second generation grows.
        insert_all(&writer, keys);
        insert_all(&writer, 1 << 40..(1 << 40) + 1000 * u64::from(number == 1));
    }
    (writer, copies)
}

#[test]
fn an_older_copy_of_a_whole_generation_is_refused() {
    Disk::with(|disk| {
        let trials = Trials::on(disk);
        let source = disk.path("source");
        let (writer, copies) = copies_of_each_state(&source, &four_seconds().max_log_size(0));
        writer.sync().unwrap();
        let killed = files::read(&source);
        writer.close().unwrap();
        let closed = files::read(&source);
        assert!(closed.contains_key(&format!("{}/0001.filter", generation(1))));

        for (at, (number, older)) in copies.iter().enumerate() {
            let name = generation(*number);
            // Nothing has been recorded of the newest generation since the killed writer opened it.
            let is_finished = *number < ALIVE - 1;
            for files in [&closed].into_iter().chain(is_finished.then_some(&killed)) {
                let restored = with_part(files, &name, older, &name);
                let mut without_manifest = restored.clone();
                without_manifest.remove(&format!("{name}/MANIFEST"));
                for damaged in [&without_manifest, &restored] {
                    let outcome = trials.judge(damaged, &name, &format!("copy {at}"));
                    assert_eq!(outcome, Outcome::Refused, "copy {at}");
                }
                assert_fails(
                    Reader::open(&trials.store),
                    ErrorKind::Damaged,
                    "older copy",
                );
                let writer = Writer::open(&trials.store, &Options::new().shared(true));
                assert_fails(writer, ErrorKind::Damaged, "older copy");
            }
            // A generation's manifest may lag behind its other files.
            let manifest = format!("{name}/MANIFEST");
            let lagging = with_part(&closed, &manifest, older, &manifest);
            assert_eq!(trials.judge(&lagging, "", "manifest"), Outcome::Harmless);
        }
    });
}

#[test]
fn the_last_shared_writer_to_leave_a_generation_records_it() {
    let (_scratch, store) = scratch();
    let open = || Writer::open_or_create(&store, &four_seconds().shared(true)).unwrap();
    let [first, second] = [open(), open()];
    live_through(&first, 0..1);
    insert_all(&second, 1000..1010);
    first.close().unwrap();
    second.close().unwrap();
    let older = files::read(&store);

    let [first, second] = [open(), open()];
    insert_all(&second, 2000..2010);
    live_through(&first, 1..2);
    // A snapshot's generations start their epochs again.
    let copy = store.with_file_name("copy");
    everbloom::snapshot(&store, &copy, &everbloom::ShipOptions::new(), |_, _| ()).unwrap();
    assert_whole(&copy, 2000..2010);

    let (name, restored) = (generation(0), store.with_file_name("restored"));
    let read = |name: &str| (name.to_owned(), fs::read(store.join(name)).unwrap());
    wait_until(|| {
        // The clock is read first, so that it is not ahead of the list.
        let mut files = Files::from(["CLOCK", "GENERATIONS", "BOOKMARK", "MANIFEST"].map(read));
        files = with_part(&files, &name, &older, &name);
        files::write(&restored, &files);
        let damage = verify(&restored, |_, _| ()).unwrap().damage;
        (damage.iter()).any(|each| each.file == name && each.problem.contains("older copy"))
    });
    drop((first, second));
}

#[test]
fn an_open_reader_goes_on_after_a_repair() {
    let in_generation = format!("{}/MANIFEST", generation(SECONDS - 1));
    for name in OWN_FILES.into_iter().chain([&*in_generation]) {
        let (_scratch, store) = scratch();
        drop(window_with(&store, 0..SECONDS));
        let reader = Reader::open(&store).unwrap();
        assert_has_only_alive(&reader, SECONDS);
        let file = fs::File::options().write(true).open(store.join(name));
        let garbage = vec![0x5a; fs::metadata(store.join(name)).unwrap().len() as usize];
        std::io::Write::write_all(&mut file.unwrap(), &garbage).unwrap();
        assert_never_absent(Ok(&reader), |reader, key| reader.contains(key), name);

        mend(&store).unwrap();
        assert_has(&reader, alive_before(SECONDS));
        let writer = open_writer(&store);
        for second in SECONDS..SECONDS + ALIVE {
            live_through(&writer, second..second + 1);
            assert_has(&reader, alive_before(second + 1));
        }
        assert!(!reader.is_replaced().unwrap(), "{name}");
    }
}

#[test]
fn a_lost_clock_is_mended_along_with_a_slot_that_a_crash_had_torn() {
    let (_place, store) = scratch();
    let writer = window_with(&store, 0..2);
    writer.sync_with_bookmark(b"kept").unwrap();
    let mut crashed = files::read(&store);
    drop(writer);
    crashed.remove("CLOCK");
    // The first bookmark went into the first slot.
    crashed.get_mut("BOOKMARK").unwrap()[8192 + 30] ^= 1;
    files::write(&store, &crashed);
    mend(&store).unwrap();
    assert_whole(&store, keys_of(0..2));
    assert_eq!(Reader::open(&store).unwrap().bookmark().unwrap(), b"kept");
}
