//! The error rate that a repair reports is the real one, and later growth keeps the promise.

use std::path::Path;

use everbloom::{ErrorKind, Reader, RepairOptions, Stats, repair};

use crate::support::*;

const TRIALS: u64 = 1_000_000;

fn stats(store: &Path) -> Stats {
    Reader::open(store).unwrap().stats().unwrap()
}

#[track_caller]
fn assert_measures(store: &Path, stated: f64) {
    let measured = measured_rate(store, TRIALS);
    let slack = 0.04 * stated + 4.0 * (stated / TRIALS as f64).sqrt();
    assert!(
        (measured - stated).abs() < slack,
        "measured {measured}, stated {stated}"
    );
}

/// Inserts new keys until the store has this many sub-filters, all full.
fn fill(store: &Path, next: &mut u64, sub_filters: usize) {
    let writer = open_writer(store);
    loop {
        let stats = writer.stats().unwrap();
        let tail = stats.sub_filters[stats.sub_filters.len() - 1];
        if tail.keys == tail.capacity && stats.sub_filters.len() == sub_filters {
            return writer.close().unwrap();
        }
        let room = (tail.capacity - tail.keys).max(1);
        insert_all(&writer, *next..*next + room);
        *next += room;
    }
}

#[test]
fn within_the_promise_later_sub_filters_make_up_for_it() {
    // With one line a key, and with two.
    for (promised, file, pages) in [(0.05, "0000.filter", 1), (5e-4, "0001.filter", 1)] {
        let (_scratch, store) = scratch();
        let mut next = 150_000;
        let options = options(promised, 100_000).growth(1.5);
        let before = store_with(&store, &options, 0..next).stats().unwrap();
        files::zero_end(&store.join(file), pages);

        let repaired = repair(&store, &RepairOptions::new(), |_, _| ()).unwrap();
        assert_eq!(repaired.filled_pages, pages as u64);
        assert!(repaired.compound_error_rate > before.compound_error_rate * 1.3);
        let after = stats(&store);
        assert_eq!(after.compound_error_rate, repaired.compound_error_rate);
        assert!(after.next.unwrap().target < before.next.unwrap().target);
        assert_measures(&store, after.current_error_rate);

        fill(&store, &mut next, 2);
        assert_measures(&store, repaired.compound_error_rate);
        fill(&store, &mut next, quick_or_long(6, 12));
        assert!(stats(&store).compound_error_rate <= promised);
        assert_measures(&store, stats(&store).compound_error_rate);
        assert_whole(&store, 0..next);
    }
}

#[test]
fn past_the_promise_it_must_be_accepted() {
    for (promised, killed) in [(0.01, false), (0.01, true), (1e-6, false), (1e-6, true)] {
        let (_scratch, store) = scratch();
        let mut next = 130_000;
        let writer = store_with(&store, &options(promised, 50_000), 0..next);
        writer.sync().unwrap();
        let open = files::read(&store);
        writer.close().unwrap();
        if killed {
            files::write(&store, &open);
        }
        files::zero_end(&store.join("0001.filter"), 12);

        let refusal = repair(&store, &RepairOptions::new(), |_, _| ());
        assert_fails(refusal, ErrorKind::RateNotAccepted, "accept");
        let repaired = repair(&store, &RepairOptions::new().accept_rate(true), |_, _| ()).unwrap();
        let after = stats(&store);
        let filled: Vec<_> = after
            .sub_filters
            .iter()
            .map(|one| one.filled_pages)
            .collect();
        assert_eq!(filled, [0, 12]);
        assert_measures(&store, after.current_error_rate);

        fill(&store, &mut next, 2);
        assert_measures(&store, repaired.compound_error_rate);
        assert_whole(&store, 0..next);
    }
}

/// A key has the same place in every sub-filter, so those that a filled page turns away leave
/// that part of the later ones empty, and the rest takes more.
#[test]
fn a_large_repair_does_not_overload_later_sub_filters() {
    let (_scratch, store) = scratch();
    let mut next = 200_000;
    drop(store_with(
        &store,
        &options(0.5, 100_000).growth(1.5),
        0..110_000,
    ));
    files::zero_end(&store.join("0000.filter"), 4);
    repair(&store, &RepairOptions::new(), |_, _| ()).unwrap();
    for sub_filters in [2, 7] {
        fill(&store, &mut next, sub_filters);
        let stats = stats(&store);
        // The figures allow for the worst, which is that the pages were filled before any key.
        let measured = measured_rate(&store, TRIALS);
        for stated in [stats.current_error_rate, stats.compound_error_rate] {
            assert!(
                (0.8 * stated..stated).contains(&measured),
                "{measured} {stated}"
            );
            assert!(stated <= 0.5);
        }
    }
}
