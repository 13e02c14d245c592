//! Any shared writer may be killed at any moment, and the others go on.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::crowd::{Counts, Crowd, WRITERS};
use super::support::*;
use crate::support::disk::Disk;
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Moment {
    TurnToAppend,
    Sync,
    Checkpoint,
    Growth,
    /// Also the start of the first log, and the close of the store.
    Recovery,
    /// The victim was not stopped first, so nobody looked.
    Random,
    AllAtOnce,
}

/// Each of these is too short for a kill at random to hit it often.
const AIMS: [(Moment, Turn); 5] = [
    (Moment::TurnToAppend, Turn::Append),
    (Moment::Sync, Turn::Flush),
    (Moment::Checkpoint, Turn::Chain),
    (Moment::Growth, Turn::Chain),
    (Moment::Recovery, Turn::Chain),
];

/// What a stopped writer was doing.
fn moment_of(crowd: &Crowd, seat: usize) -> Option<Moment> {
    let has = |turn: Turn| turn.is_held_by(&crowd.writers[seat], &crowd.store);
    match [Turn::Chain, Turn::Flush, Turn::Append].map(has) {
        [true, ..] if crowd.is_growing() => Some(Moment::Growth),
        [true, true, true] => Some(Moment::Recovery),
        [true, ..] => has_unflushed_bits(&crowd.store).then_some(Moment::Checkpoint),
        [false, _, true] => Some(Moment::TurnToAppend),
        [false, true, false] => Some(Moment::Sync),
        [false, false, false] => None,
    }
}

/// Stops whoever has the turn, again and again, until one is caught at this moment. It gives up after
/// a while, since a recovery comes only after another kill.
fn catch(crowd: &mut Crowd, (moment, turn): (Moment, Turn)) -> Option<usize> {
    let (end, mut caught) = (crowd.progress()? + 40, None);
    wait_until(|| {
        let holder = turn.holder(&crowd.store);
        if let Some(seat) = crowd
            .writers
            .iter()
            .position(|child| child.0.id() == holder)
        {
            crowd.writers[seat].stop();
            match moment_of(crowd, seat) == Some(moment) {
                true => caught = Some(seat),
                false => crowd.writers[seat].resume(),
            }
        }
        caught.is_some() || crowd.progress().is_none_or(|done| done >= end)
    });
    caught
}

fn kill_writers(error_rate: f64, least_kills: usize) -> Counts {
    Crowd::play(error_rate);
    let (mut random, mut counts) = (Rng::with_seed(13), Counts::default());
    let mut kills = BTreeMap::new();
    let has_hit_each = |kills: &BTreeMap<_, _>| AIMS.iter().all(|aim| kills.contains_key(&aim.0));
    while kills.values().sum::<usize>() < least_kills || !has_hit_each(&kills) {
        assert!(counts.stores < 5 * least_kills as u64, "{kills:?}");
        let (place, _) = scratch();
        let mut crowd = Crowd::start(place.path(), |_| &[]);
        // With no wait, a kill lands while the store is made, or in the recovery from the last one.
        while crowd.wait_for_blocks(random.u64(..8) * u64::from(random.bool())) {
            let (moment, seats) = match random.u8(..60) {
                0 => (Moment::AllAtOnce, 0..WRITERS),
                1..20 => {
                    std::thread::sleep(Duration::from_micros(random.u64(..3000)));
                    let seat = random.usize(..WRITERS);
                    (Moment::Random, seat..seat + 1)
                }
                _ => {
                    let aim = AIMS[random.usize(..AIMS.len())];
                    let Some(seat) = catch(&mut crowd, aim) else {
                        continue;
                    };
                    (aim.0, seat..seat + 1)
                }
            };
            *kills.entry(moment).or_insert(0) += seats.len();
            crowd.kill(seats);
        }
        crowd.finish(&mut counts);
    }
    let total: usize = kills.values().sum();
    println!("{total} kills of shared writers at {error_rate:e}: {kills:?}, {counts:?}");
    counts
}

#[test]
fn each_key_is_new_exactly_once() {
    let counts = kill_writers(1e-12, quick_or_long(50, 1000));
    assert_eq!(counts.false_positives, 0);
}

#[test]
fn at_a_high_error_rate_no_key_is_new_twice() {
    let counts = kill_writers(0.5, quick_or_long(20, 300));
    assert!(counts.false_positives > counts.keys / 1000);
}

/// The process is number 1 in its PID namespace, as every other such writer is in theirs.
const CONTAINER: &[&str] = &[
    "unshare",
    "--mount",
    "--pid",
    "--kill-child",
    "sh",
    "-c",
    r#"mount -t tmpfs none /dev/shm && exec "$0" "$@""#,
];

#[test]
fn in_containers_beside_writers_that_share_their_memory() {
    Crowd::play(1e-12);
    Disk::with(|disk| {
        disk.new_shared_memory("size=16m");
        let (mut random, mut counts, mut kills) = (Rng::with_seed(14), Counts::default(), 0);
        while kills < quick_or_long(20, 300) {
            let place = tempfile::tempdir_in(disk.path("")).unwrap();
            let mut crowd = Crowd::start(place.path(), |seat| match seat {
                1..=3 => CONTAINER,
                _ => &[],
            });
            while crowd.wait_for_blocks(random.u64(..30)) {
                let seat = random.usize(..WRITERS);
                crowd.kill(seat..seat + 1);
                kills += 1;
            }
            crowd.finish(&mut counts);
        }
        assert_eq!(counts.false_positives, 0);
    });
}
