//! Kills and power losses at every step: alone, after a failed flush, and during recovery.

use super::disk::Loss;
use super::effort;
use super::explore::Explorer;
use super::world::Moment;

#[test]
fn a_crash_at_every_step() {
    Explorer::new(1).run("one crash", |explorer, scenario| {
        let life = explorer.live(&scenario.first_life())?;
        (life.moments.iter()).try_for_each(|moment| explorer.crash_every_way(moment, effort(2, 40)))
    });
}

#[test]
fn a_second_crash_during_recovery() {
    Explorer::new(1).run("two crashes", |explorer, scenario| {
        for moment in explorer.live(&scenario.first_life())?.moments {
            let mut sequels = scenario.sequels.to_vec();
            explorer.random.shuffle(&mut sequels);
            for &script in sequels.iter().take(effort(1, usize::MAX)) {
                for start in [moment.killed(), explorer.lose_power(&moment)] {
                    let life = explorer.live(&scenario.plan(start, script))?;
                    explorer.crash_here_and_there(&life, effort(1, usize::MAX))?;
                    // The first steps are recovery's own.
                    for moment in life.moments.iter().take(effort(0, 10)) {
                        explorer.crash_every_way(moment, 4)?;
                    }
                }
            }
        }
        Ok(())
    });
}

#[test]
fn a_failed_flush_during_recovery() {
    Explorer::new(1).run("a kill, then a failed flush", |explorer, scenario| {
        let life = explorer.live(&scenario.first_life())?;
        for moment in life.moments {
            let plan = scenario.plan(moment.killed(), scenario.sequels[0]);
            let failing = plan.with_failed_flushes(&explorer.live(&plan)?);
            for plan in failing.iter().take(effort(1, 10)) {
                let life = explorer.live(plan)?;
                explorer.crash_here_and_there(&life, effort(1, 3))?;
            }
        }
        Ok(())
    });
}

/// The failure is reported, and the next process trusts what it finds.
#[test]
fn a_new_process_after_a_failed_flush() {
    Explorer::new(1).run(
        "a failed flush, then a new process",
        |explorer, scenario| {
            let first = scenario.first_life();
            for failing in first.with_failed_flushes(&explorer.live(&first)?) {
                let moments = explorer.live(&failing)?.moments;
                let reported = moments
                    .iter()
                    .find(|moment| !moment.reacting)
                    .unwrap_or(&moments[0]);
                let evicted = reported.evicted(Loss::Random(&mut explorer.random));
                for start in [reported.killed(), evicted] {
                    let life = explorer.live(&scenario.plan(start, scenario.sequels[0]))?;
                    explorer.crash_here_and_there(&life, effort(1, usize::MAX))?;
                }
            }
            Ok(())
        },
    );
}

/// Four lives in a row, of which most have a flush fail and each is cut short.
#[test]
fn failed_flushes_kills_and_power_losses_in_a_row() {
    Explorer::new(1).run("four lives", |explorer, scenario| {
        let first = scenario.first_life();
        for _ in 0..effort(4, 120) {
            let mut plan = first.clone();
            for _ in 0..4 {
                let mut life = explorer.live(&plan)?;
                let failing = explorer.random.choice(plan.with_failed_flushes(&life));
                if let Some(failing) = failing.filter(|_| explorer.random.u8(..3) > 0) {
                    life = explorer.live(&failing)?;
                }
                explorer.crash_here_and_there(&life, effort(1, 4))?;
                let start = cut_short(explorer, &life.moments);
                explorer.check(&start)?;
                plan = scenario.plan(start, explorer.random.choice(scenario.sequels).unwrap());
            }
        }
        Ok(())
    });
}

/// Favours the early moments, which are in recovery or just after the failure.
fn cut_short(explorer: &mut Explorer, moments: &[Moment]) -> Moment {
    let limit = explorer.random.usize(1..=moments.len());
    let moment = &moments[explorer.random.usize(..limit)];
    explorer.interrupt(moment)
}
