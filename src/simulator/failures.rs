//! The failure of each system call in turn. The user carries on, and then the power goes.

use std::io;
use std::os::unix::fs::FileExt;

use super::action::Action;
use super::explore::Explorer;
use super::promises::keys;
use super::world::Plan;
use super::{Verdict, effort};
use crate::os::seam::{self, Call, Kind};
use crate::{Builder, ErrorKind, Options, Reader, ShipOptions, Writer};

/// The failures that a call may keep to itself.
fn is_tolerated(plan: &Plan, calls: &[(Action, Kind)], failed: usize, errno: i32) -> bool {
    let (action, kind) = calls[failed];
    // The manifest may lag, so it is written only if there is room.
    let in_manifest = |rename: usize| {
        let create = calls[..rename]
            .iter()
            .rposition(|call| call.1 == Kind::Create);
        calls[rename].1 == Kind::RenameManifest && (create.unwrap()..=rename + 1).contains(&failed)
    };
    let manifest_may_lag = errno == libc::ENOSPC && (0..calls.len()).any(in_manifest);
    // What cannot be cleared away now is left for the next process.
    let clears_files = matches!(kind, Kind::List | Kind::Remove);
    let clears_stores = matches!(
        kind,
        Kind::Open | Kind::Examine | Kind::Lock | Kind::SetAccess
    );
    let has_log = calls[..failed]
        .iter()
        .any(|call| call.0 == Action::StartLog);
    // Any call of a shared writer may recover the store and start a log, which can be smaller.
    let may_restart = plan.script.contains(&Action::Share);
    match action {
        // These do a window's chores too, whose failures cost only a later pause or some disk space.
        Action::Insert(_) | Action::Advance if plan.size.is_window => true,
        _ if plan.size.is_window
            && (kind.changes_nothing() || clears_files || errno == libc::ENOSPC) =>
        {
            true
        }
        _ if may_restart && (clears_files || errno == libc::ENOSPC) => true,
        Action::Open | Action::Repair => clears_files || manifest_may_lag,
        // A writer can do without a log, without a larger one, and without reserving ahead.
        Action::StartLog | Action::Chores | Action::BusyCheckpoint => true,
        Action::Insert(_) | Action::Bookmark if errno == libc::ENOSPC && has_log => true,
        Action::Insert(_)
        | Action::Bookmark
        | Action::SetCap
        | Action::Transaction
        | Action::Close => manifest_may_lag,
        Action::Snapshot
        | Action::SnapshotOfLog
        | Action::Build
        | Action::Import
        | Action::Merge
        | Action::CreateLike => clears_files || clears_stores || manifest_may_lag,
        _ => false,
    }
}

#[derive(Default)]
struct Tally {
    reported: u64,
    tolerated: u64,
}

fn fail_each_call(explorer: &mut Explorer, plan: &Plan, tally: &mut Tally) -> Verdict {
    let calls = explorer.live(plan)?.calls;
    for (call, &(_, kind)) in calls.iter().enumerate() {
        let mut errnos = vec![libc::EIO];
        errnos.extend((!kind.changes_nothing()).then_some(libc::ENOSPC));
        explorer.random.shuffle(&mut errnos);
        for errno in errnos.into_iter().take(effort(1, 2)) {
            let life = explorer.live(&plan.failing(call, errno))?;
            if life
                .errors
                .iter()
                .any(|error| error.os_error() == Some(errno))
            {
                tally.reported += 1;
            } else if is_tolerated(plan, &calls, call, errno) {
                tally.tolerated += 1;
            } else {
                return Err(format!(
                    "no error was given after {}",
                    life.moments[0].story
                ));
            }
            let image = explorer.lose_power(&life.moments[0]);
            explorer.check(&image)?;
            let others = if kind.is_flush() {
                effort(2, usize::MAX)
            } else {
                effort(0, 3)
            };
            explorer.crash_here_and_there(&life, others)?;
        }
    }
    Ok(())
}

#[test]
fn each_system_call_fails_in_turn() {
    let mut tally = Tally::default();
    Explorer::new(1).run("failed calls", |explorer, scenario| {
        let first = scenario.first_life();
        fail_each_call(explorer, &first, &mut tally)?;
        // Recovery's calls too, after a kill halfway.
        let moments = first.live()?.moments;
        for &script in scenario.sequels.iter().take(effort(1, usize::MAX)) {
            let sequel = scenario.plan(moments[moments.len() / 2].killed(), script);
            fail_each_call(explorer, &sequel, &mut tally)?;
        }
        Ok(())
    });
    println!(
        "{} failures reported, {} tolerated",
        tally.reported, tally.tolerated
    );
}

/// The scenarios have too few keys to reach a build's spool file.
#[test]
fn a_build_outlives_failed_writes_to_its_spool() {
    let scratch = super::scratch();
    let (path, keys) = (scratch.path().join("store"), keys(0..400_000));
    let options = Options::new().error_rate(1e-6).seed(1);
    let mut builder = Builder::new(&path, &options, &ShipOptions::new()).unwrap();
    let (mut writes, mut failures) = (0, 0);
    let tear_some_writes = move |call: Call, _| {
        if let Call::Write(file, offset, bytes) = call {
            writes += 1;
            if writes % 7 == 0 {
                file.write_all_at(&bytes[..100], offset)?;
                return Err(io::Error::from_raw_os_error(libc::ENOSPC));
            }
        }
        Ok(false)
    };
    seam::with_hook(Box::new(tear_some_writes), || {
        for batch in keys.chunks(1000) {
            while let Err(error) = builder.add_batch(batch) {
                assert_eq!(error.kind(), ErrorKind::NoSpace);
                failures += 1;
            }
        }
    });
    assert!(failures > 30, "{failures}");
    assert_eq!(builder.finish(|_, _| ()).unwrap().keys, keys.len() as u64);
    let mut present = vec![false; keys.len()];
    Reader::open(&path)
        .unwrap()
        .contains_batch(&keys, &mut present)
        .unwrap();
    assert!(!present.contains(&false));
}

#[test]
fn a_size_cap_that_was_not_synced_is_taken_back() {
    for (mut failures, is_certain) in [(1, true), (2, false)] {
        let store = super::scratch();
        let writer = Writer::create(&store, &Options::new().error_rate(0.1).capacity(1)).unwrap();
        let fail_directory_syncs = move |call: Call, _| {
            if Kind::of(&call) == Kind::FlushDirectory && failures > 0 {
                failures -= 1;
                return Err(io::Error::from_raw_os_error(libc::EIO));
            }
            Ok(false)
        };
        let set = seam::with_hook(Box::new(fail_directory_syncs), || {
            writer.set_max_size(Some(1 << 30))
        });
        let message = set.unwrap_err().to_string();
        assert_eq!(
            message.contains("either size cap"),
            !is_certain,
            "{message}"
        );
        assert_eq!(
            Reader::open(&store).unwrap().stats().unwrap().max_size,
            None
        );
    }
}
