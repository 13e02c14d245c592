//! Damage gives an error or right answers. `verify` names it, and `repair` mends it or refuses.

use std::path::{Path, PathBuf};

use everbloom::{
    Damage, ErrorKind, Options, Reader, RepairOptions, Result, ShipOptions, Writer, repair,
    snapshot, verify,
};
use tempfile::TempDir;

use crate::support::files::{self, Files, PAGE};
use crate::support::*;

const KEYS: u64 = 1000;
const TAIL: &str = "0002.filter";

/// The files of one store at each point of its life. A copy of an open store is a killed one's.
struct History {
    older: Vec<Files>,
    open: Files,
    closed: Files,
}

impl History {
    fn new(options: &Options) -> Self {
        let (_scratch, store) = scratch();
        let mut writer = Writer::create(&store, options).unwrap();
        let mut older = vec![files::read(&store)];
        for step in 0..10 {
            if step % 4 == 3 {
                writer.close().unwrap();
                older.push(files::read(&store));
                writer = open_writer(&store);
            }
            insert_all(&writer, step * KEYS / 10..(step + 1) * KEYS / 10);
            writer.sync_with_bookmark(&[step as u8; 40]).unwrap();
            older.push(files::read(&store));
        }
        writer.close().unwrap();
        Self {
            open: older[older.len() - 1].clone(),
            closed: files::read(&store),
            older,
        }
    }

    fn of_a_small_store() -> Self {
        let history = Self::new(&options(1e-9, 200));
        assert_eq!(history.closed.len(), 5);
        history
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Harmless,
    Repaired,
    Refused,
}

/// Puts damaged stores through every call.
struct Judge {
    /// In memory, since there are tens of thousands of cases.
    scratch: TempDir,
    store: PathBuf,
    /// If the bookmark before the latest is a right answer, as after a torn write.
    bookmark_may_lag: bool,
    outcomes: Vec<Outcome>,
}

/// The value, or `None` for damage. Any other error is wrong.
#[track_caller]
fn unless_damaged<T>(result: Result<T, impl Into<everbloom::Error>>) -> Option<T> {
    let check = |error: everbloom::Error| assert_eq!(error.kind(), ErrorKind::Damaged, "{error}");
    result.map_err(|error| check(error.into())).ok()
}

impl Judge {
    fn new(bookmark_may_lag: bool) -> Self {
        let scratch = tempfile::tempdir_in("/dev/shm").unwrap();
        Self {
            store: scratch.path().join("store"),
            scratch,
            bookmark_may_lag,
            outcomes: Vec::new(),
        }
    }

    fn judge(&mut self, case: &str, damaged: &Files) -> (Outcome, Vec<Damage>) {
        let judged = std::panic::catch_unwind(|| {
            files::write(&self.store, damaged);
            let damage = verify(&self.store, |_, _| ()).unwrap().damage;
            let answered = self.read(&self.store);
            assert!(answered || !damage.is_empty(), "verify missed it");
            self.copy();
            let outcome = self.repair(damaged, &damage);
            files::write(&self.store, damaged);
            self.write();
            (outcome, damage)
        });
        let judged = judged.unwrap_or_else(|_| panic!("in the case: {case}"));
        self.outcomes.push(judged.0);
        judged
    }

    /// Returns whether there was no error.
    fn read(&self, store: &Path) -> bool {
        let open = || unless_damaged(Reader::open(store));
        let (Some(one_by_one), Some(batched)) = (open(), open()) else {
            return false;
        };
        let asked = keys(0..KEYS + 50);
        let mut present = vec![false; asked.len()];
        let mut answered = unless_damaged(batched.contains_batch(&asked, &mut present)).is_some();
        assert!(!present[..KEYS as usize].contains(&false));
        // Each error takes a while, so of a store that has them, only a sample is asked.
        for number in (0..KEYS + 50).step_by(if answered { 1 } else { 13 }) {
            let present = unless_damaged(one_by_one.contains(key(number)));
            assert_ne!(present, Some(number >= KEYS), "key {number}");
            answered &= present.is_some();
        }
        let bookmark = unless_damaged(batched.bookmark()).inspect(|bookmark| {
            assert!(*bookmark == [9; 40] || (self.bookmark_may_lag && *bookmark == [8; 40]));
        });
        answered && bookmark.is_some() && unless_damaged(batched.stats()).is_some()
    }

    /// A snapshot must not pass damage on as sound.
    fn copy(&self) {
        let copy = self.scratch.path().join("copy");
        if unless_damaged(snapshot(&self.store, &copy, &ShipOptions::new(), |_, _| ())).is_some() {
            assert!(self.read(&copy));
            std::fs::remove_dir_all(copy).unwrap();
        }
        assert_eq!(files::names(self.scratch.path()), ["store"]);
    }

    /// Nor must a writer, as it recovers, syncs, grows and closes.
    fn write(&self) {
        let options = Options::new().error_rate(1e-9);
        let Some(writer) = unless_damaged(Writer::open_or_create(&self.store, &options)) else {
            return;
        };
        let mut new = [false; KEYS as usize];
        unless_damaged(writer.insert_batch(&keys(0..KEYS), &mut new));
        assert!(!new.contains(&true));
        unless_damaged(writer.append_batch(&keys(2 * KEYS..2 * KEYS + 500)));
        writer.close().unwrap();
        self.read(&self.store);
    }

    fn repair(&self, damaged: &Files, damage: &[Damage]) -> Outcome {
        let run = |options| repair(&self.store, &options, |_, _| ());
        let assert_unchanged = || assert!(files::read(&self.store) == *damaged);
        let accepting = RepairOptions::new().accept_rate(true);
        let Ok(plan) = run(RepairOptions::new().dry_run(true)) else {
            let refusal = assert_fails(run(accepting), ErrorKind::KeysLost, "keys would be lost");
            let refusal = refusal.to_string();
            assert!(damage.iter().any(|one| refusal.contains(&one.file)));
            assert_unchanged();
            return Outcome::Refused;
        };
        assert_eq!(plan.damage, damage);
        assert_unchanged();
        let done = if plan.exceeds_promised_rate() {
            assert_fails(
                run(RepairOptions::new()),
                ErrorKind::RateNotAccepted,
                "1e-9",
            );
            assert_unchanged();
            run(accepting)
        } else {
            run(RepairOptions::new())
        };
        assert_eq!(done.unwrap(), plan);
        if damage.is_empty() {
            assert_unchanged();
            return Outcome::Harmless;
        }
        let writer = open_writer(&self.store);
        let rate = writer.stats().unwrap().compound_error_rate;
        assert_eq!(rate, plan.compound_error_rate);
        insert_all(&writer, KEYS..2 * KEYS);
        writer.close().unwrap();
        assert_whole(&self.store, 0..2 * KEYS);
        Outcome::Repaired
    }

    /// Judges a store with other `bytes` in one file, which alone may be blamed.
    fn replaced(&mut self, case: &str, store: &Files, name: &str, bytes: Option<&[u8]>) -> Outcome {
        let mut damaged = store.clone();
        damaged.remove(name);
        damaged.extend(bytes.map(|bytes| (name.into(), bytes.into())));
        let (outcome, damage) = self.judge(&format!("{name} {case}"), &damaged);
        let blamed = damage.iter().all(|one| one.file == name);
        assert!(blamed, "{name} {case}: {damage:?}");
        outcome
    }

    fn report(&self, title: &str) {
        let counts = [Outcome::Harmless, Outcome::Repaired, Outcome::Refused].map(|kind| {
            (
                kind,
                self.outcomes.iter().filter(|&&one| one == kind).count(),
            )
        });
        println!("{title}: {} cases, {counts:?}", self.outcomes.len());
    }
}

/// Every byte of every file; or in a quick run, every field and a sample of the rest.
fn offsets(store: &Files) -> impl Iterator<Item = (&str, usize)> {
    let is_field = |name, offset| match offset {
        _ if name == "MANIFEST" => true,
        0..120 | 256..264 | 512..520 | 4096..4112 => name == TAIL,
        _ => false,
    };
    store.iter().flat_map(move |(name, bytes)| {
        let chosen = move |&offset: &usize| {
            offset % quick_or_long(251, 1) == 0 || (offset % 3 == 0 && is_field(name, offset))
        };
        (0..bytes.len())
            .filter(chosen)
            .map(|offset| (&name[..], offset))
    })
}

fn names_the_byte(damage: &[Damage], name: &str, offset: usize) -> bool {
    // A wrong entry cannot be told from a wrong page, so its page is named.
    let offset = match offset {
        4096..4112 if name == TAIL => 2 * PAGE + (offset - PAGE) / 8 * PAGE,
        4096..4104 if name.ends_with("filter") => 2 * PAGE,
        _ => offset,
    };
    let covers = |one: &Damage| one.bytes.contains(&(offset as u64));
    damage.iter().all(|one| one.file == name) && damage.iter().any(covers)
}

#[test]
fn each_byte_of_a_closed_store_flipped() {
    let (store, mut judge) = (History::of_a_small_store().closed, Judge::new(false));
    let mut random = fastrand::Rng::with_seed(1);
    for (name, offset) in offsets(&store) {
        let (mut damaged, mask) = (store.clone(), random.u8(1..));
        damaged.get_mut(name).unwrap()[offset] ^= mask;
        let case = format!("{name} byte {offset} ^ {mask:#x}");
        let (outcome, damage) = judge.judge(&case, &damaged);
        assert_eq!(outcome, Outcome::Repaired, "{case}");
        assert!(names_the_byte(&damage, name, offset), "{case}: {damage:?}");
    }
    judge.report("bytes of a closed store flipped");
}

#[test]
fn a_bit_of_each_byte_of_an_open_tail_flipped() {
    let (store, mut judge) = (History::of_a_small_store().open, Judge::new(true));
    let mut random = fastrand::Rng::with_seed(2);
    for (name, offset) in offsets(&store).filter(|(name, _)| [TAIL, "BOOKMARK"].contains(name)) {
        let (mut damaged, mask) = (store.clone(), 1 << random.u8(..8));
        damaged.get_mut(name).unwrap()[offset] ^= mask;
        let case = format!("{name} byte {offset} ^ {mask:#x}");
        let (outcome, damage) = judge.judge(&case, &damaged);
        assert_ne!(outcome, Outcome::Refused, "{case}");
        if name == TAIL && offset >= 2 * PAGE {
            let cleared = store[name][offset] & mask != 0;
            assert_eq!(names_the_byte(&damage, name, offset), cleared, "{case}");
        }
    }
    judge.report("bits of an open tail flipped");
}

#[test]
fn each_file_truncated_extended_zeroed_or_deleted() {
    let History { open, closed, .. } = History::of_a_small_store();
    for (store, is_open) in [(closed, false), (open, true)] {
        let mut judge = Judge::new(is_open);
        for (name, bytes) in &store {
            let mut cases = vec![("zeroed".into(), vec![0; bytes.len()])];
            let cuts = [0, 1, 23, 24, 120, 519, 4095, 4096, 4100, 8192, 12288];
            let cuts = cuts.into_iter().filter(|&cut| cut < bytes.len());
            for length in cuts.chain([bytes.len() - 1, bytes.len() + 1, bytes.len() + PAGE]) {
                let mut resized = bytes.clone();
                resized.resize(length, 0);
                cases.push((format!("resized to {length}"), resized));
            }
            for page in (0..bytes.len() / PAGE).filter(|_| name != "BOOKMARK") {
                let mut zeroed = bytes.clone();
                zeroed[page * PAGE..][..PAGE].fill(0);
                cases.push((format!("with page {page} zeroed"), zeroed));
            }
            for (case, bytes) in cases {
                let outcome = judge.replaced(&case, &store, name, Some(&bytes));
                // Entries of zero are older than any page of an open file.
                let harmless = is_open && name == TAIL && case == "with page 1 zeroed";
                let expected = if harmless {
                    Outcome::Harmless
                } else {
                    Outcome::Repaired
                };
                assert_eq!(outcome, expected, "{name} {case}");
            }
            let outcome = judge.replaced("deleted", &store, name, None);
            assert_eq!(outcome == Outcome::Refused, name.ends_with("filter"));
            assert_ne!(outcome, Outcome::Harmless);
        }
        judge.report("files resized, zeroed or deleted");
    }
}

#[test]
fn each_file_replaced_by_an_older_copy() {
    let (history, mut judge) = (History::of_a_small_store(), Judge::new(false));
    for (age, older) in history.older.iter().enumerate() {
        for (name, bytes) in older {
            let outcome =
                judge.replaced(&format!("from {age}"), &history.closed, name, Some(bytes));
            let expected = match &name[..] {
                _ if *bytes == history.closed[name] => Outcome::Harmless,
                "MANIFEST" => Outcome::Harmless,
                "BOOKMARK" => Outcome::Repaired,
                _ => Outcome::Refused,
            };
            assert_eq!(outcome, expected, "{name} from {age}");
        }
    }
    judge.report("files replaced by older copies");
}

#[test]
fn each_file_replaced_by_another_stores_or_swapped() {
    let (store, mut judge) = (History::of_a_small_store().closed, Judge::new(false));
    for other in [options(1e-9, 200), options(1e-9, 100).seed(5)] {
        let other = History::new(&other).closed;
        for name in store.keys() {
            let outcome = judge.replaced("from another store", &store, name, Some(&other[name]));
            assert_eq!(outcome == Outcome::Repaired, name == "BOOKMARK");
            assert_ne!(outcome, Outcome::Harmless);
        }
    }
    for one in store.keys() {
        for other in store.keys().filter(|&other| other > one) {
            let mut swapped = store.clone();
            swapped.insert(one.clone(), store[other].clone());
            swapped.insert(other.clone(), store[one].clone());
            let (_, damage) = judge.judge(&format!("{one} swapped with {other}"), &swapped);
            let mut blamed: Vec<_> = damage.iter().map(|damage| &damage.file).collect();
            blamed.sort();
            blamed.dedup();
            assert_eq!(blamed, [one, other]);
        }
    }
    judge.report("files swapped or from another store");
}

#[test]
fn pages_swapped_with_their_entries() {
    let (store, mut judge) = (History::of_a_small_store().closed, Judge::new(false));
    let mut tail = store[TAIL].clone();
    tail[PAGE..][..16].rotate_left(8);
    tail[2 * PAGE..].rotate_left(PAGE);
    let outcome = judge.replaced("with its pages swapped", &store, TAIL, Some(&tail));
    assert_eq!(outcome, Outcome::Repaired);
}

/// Without a manifest that is up to date, only the sub-filters show what is missing.
#[test]
fn two_faults_at_once() {
    let (history, mut judge) = (History::of_a_small_store(), Judge::new(false));
    for manifest in [None, Some(&history.older[0]["MANIFEST"])] {
        let mut store = history.closed.clone();
        store.remove("MANIFEST");
        store.extend(manifest.map(|bytes| ("MANIFEST".into(), bytes.clone())));
        for name in ["0000.filter", "0001.filter", TAIL] {
            let mut stateless = store[name].clone();
            stateless[516] ^= 1;
            let stale = history.older.iter().find_map(|files| files.get(name));
            for (case, bytes, expected) in [
                ("deleted", None, Outcome::Refused),
                ("stale", stale.filter(|_| name != TAIL), Outcome::Refused),
                (
                    "stateless",
                    Some(&stateless),
                    if name == TAIL {
                        Outcome::Refused
                    } else {
                        Outcome::Repaired
                    },
                ),
            ] {
                let mut damaged = store.clone();
                damaged.remove(name);
                damaged.extend(bytes.map(|bytes| (name.into(), bytes.clone())));
                let case = format!("{name} {case}, with a manifest: {}", manifest.is_some());
                assert_eq!(judge.judge(&case, &damaged).0, expected, "{case}");
            }
        }
    }
    judge.report("two faults at once");
}
