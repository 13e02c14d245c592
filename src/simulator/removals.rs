//! Proof that the simulator can fail: without any one flush or re-dirtying step, it objects.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::Verdict;
use super::explore::Explorer;
use super::scenarios::SCENARIOS;
use super::world::{Life, Plan, Site};

/// A life in which a site has work to do.
struct Witness {
    plan: Plan,
    doubts: BTreeMap<usize, usize>,
}

/// For each site that is reached.
#[derive(Default)]
struct Witnesses(BTreeMap<Site, Vec<Rc<Witness>>>);

impl Witnesses {
    fn gather() -> Self {
        let mut witnesses = Self::default();
        for scenario in SCENARIOS {
            let first = scenario.first_life();
            let life = witnesses.hear(&first);
            let mut ends = life.moments.clone();
            for failing in first.with_failed_flushes(&life) {
                ends.push(witnesses.hear(&failing).moments.swap_remove(0));
            }
            for end in ends {
                for script in scenario.sequels {
                    witnesses.hear(&scenario.plan(end.killed(), script));
                }
            }
        }
        witnesses
    }

    fn hear(&mut self, plan: &Plan) -> Life {
        let life = plan.live().unwrap();
        let witness = Rc::new(Witness {
            plan: plan.clone(),
            doubts: life.doubts.clone(),
        });
        for (site, has_work) in BTreeSet::from_iter(life.sites.iter().copied()) {
            let witnesses = self.0.entry(site).or_default();
            witnesses.extend(has_work.then(|| witness.clone()));
        }
        life
    }
}

fn try_without(explorer: &mut Explorer, site: Site, mut witnesses: Vec<Rc<Witness>>) -> Verdict {
    for _ in 0..30 {
        explorer.random.shuffle(&mut witnesses);
        for witness in &witnesses {
            let removed = Some(site);
            let mut life = explorer.live(&Plan {
                removed,
                ..witness.plan.clone()
            })?;
            // Only where the removal leaves more in doubt can it make a difference.
            life.moments.retain(|moment| {
                let usual = witness.doubts.get(&moment.calls).copied();
                usual.is_none_or(|usual| moment.disk.doubts() > usual)
            });
            for _ in 0..3 {
                explorer.crash_here_and_there(&life, 8)?;
            }
        }
    }
    Ok(())
}

#[test]
fn the_simulator_objects_to_the_removal_of_each_flush() {
    let Witnesses(witnesses) = Witnesses::gather();
    let reached: BTreeSet<_> = (witnesses.keys())
        .map(|Site(place, _)| format!("{}:{}", place.file(), place.line()))
        .collect();
    let in_the_source = sites_in_the_source();
    let unmatched: Vec<_> = reached.symmetric_difference(&in_the_source).collect();
    assert!(
        unmatched.is_empty(),
        "each needs a scenario that reaches it: {unmatched:?}"
    );

    let mut unnoticed = Vec::new();
    for (site, witnesses) in witnesses {
        let mut explorer = Explorer::new(5);
        match try_without(&mut explorer, site, witnesses) {
            Ok(()) => unnoticed.push(site),
            Err(objection) => {
                let images = explorer.images;
                println!(
                    "without {site:?}, by image {images}: {}",
                    objection.lines().next().unwrap()
                );
            }
        }
    }
    assert_eq!(
        unnoticed,
        [],
        "each is needless, or needs a better scenario"
    );
}

/// Where a function that is `#[track_caller]` is called from one that is not. In these
/// folders, that attribute marks the functions that flush or re-dirty.
fn sites_in_the_source() -> BTreeSet<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (mut tracked, mut untracked_lines) = (BTreeSet::new(), Vec::new());
    for path in ["src/os", "src/format", "src/store", "src/window"]
        .into_iter()
        .flat_map(|folder| files_under(&root.join(folder)))
    {
        // An archive is no store, so the simulator cannot judge one. That file tests its own flushes.
        if path.ends_with("tests.rs") || path.ends_with("archive_file.rs") {
            continue;
        }
        let source = fs::read_to_string(&path).unwrap();
        let library = source.split("\n#[cfg(test)]\nmod tests").next().unwrap();
        let (mut announced, mut inside_tracked) = (false, false);
        for (line, number) in library.lines().map(str::trim).zip(1..) {
            if line == "#[track_caller]" {
                announced = true;
            } else if line.starts_with("//") {
                continue;
            } else if let Some((_, signature)) = line.split_once("fn ") {
                inside_tracked = std::mem::take(&mut announced);
                let name = signature.split(['(', '<']).next().unwrap();
                tracked.extend(inside_tracked.then(|| name.to_owned()));
            } else if !inside_tracked {
                let file = path.strip_prefix(root).unwrap().display();
                untracked_lines.push((format!("{file}:{number}"), line.to_owned()));
            }
        }
    }
    // So that a flush which goes round the seam is not missed.
    tracked
        .extend(["sync_all", "sync_data", "flush_range", "fsync", "fdatasync"].map(String::from));
    let calls = |line: &str, name| {
        line.contains(&format!(".{name}(")) || line.contains(&format!("::{name}("))
    };
    (untracked_lines.into_iter())
        .filter(|(_, line)| tracked.iter().any(|name| calls(line, name)))
        .map(|(place, _)| place)
        .filter(|place| !place.starts_with("src/os/sys/"))
        .collect()
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path.to_owned()];
    }
    let entries = fs::read_dir(path).unwrap().map(Result::unwrap);
    entries
        .flat_map(|entry| files_under(&entry.path()))
        .collect()
}
