//! A built store is sized for exactly its input, and appears whole or not at all.

use std::path::Path;

use everbloom::{Builder, ErrorKind, Options, Reader, ShipOptions, plan};

use crate::support::process::{self, Child};
use crate::support::*;

fn builder(store: &Path, options: Options) -> Builder {
    Builder::new(
        store,
        &options.error_rate(0.01).seed(3),
        &ShipOptions::new(),
    )
    .unwrap()
}

#[test]
fn repeats_take_no_room() {
    // The largest does not fit in the builder's memory.
    for (distinct, no_growth) in [(1, false), (1000, true), (400_000, false), (400_000, true)] {
        let (place, store) = scratch();
        let options = Options::new().no_growth(no_growth);
        let mut builder = builder(&store, options.clone());
        builder.add_batch(&keys(0..distinct)).unwrap();
        for number in (0..distinct)
            .rev()
            .flat_map(|number| [number, number / 100])
        {
            builder.add(key(number)).unwrap();
        }
        builder.set_bookmark(b"version 7").unwrap();
        let mut last_report = None;
        let built = builder
            .finish(|done, total| last_report = Some((done, total)))
            .unwrap();

        assert_eq!(last_report, Some((distinct, distinct)));
        let planned = plan(&options.error_rate(0.01).capacity(distinct), distinct).unwrap();
        assert_eq!(built.sub_filters, planned.stats.sub_filters);
        assert_eq!((built.keys, built.closed), (distinct, true));
        let reader = Reader::open(&store).unwrap();
        assert_eq!(reader.stats().unwrap(), built);
        assert_eq!(reader.bookmark().unwrap(), b"version 7");
        assert_whole(&store, 0..distinct);
        assert!(measured_rate(&store, 200_000) < built.compound_error_rate * 1.2);
        assert_eq!(files::names(place.path()), ["store"]);
        assert_eq!(
            files::names(&store),
            ["0000.filter", "BOOKMARK", "MANIFEST"]
        );
    }
}

#[test]
fn empty_input_must_be_allowed() {
    let (place, store) = scratch();
    let refused = builder(&store, Options::new()).finish(|_, _| ());
    assert_fails(refused, ErrorKind::EmptyInput, "no keys");
    assert!(files::names(place.path()).is_empty());

    let mut allowed = builder(&store, Options::new());
    allowed.allow_empty();
    assert_eq!(allowed.finish(|_, _| ()).unwrap().keys, 0);
    assert_eq!(measured_rate(&store, 1000), 0.0);
    insert_all(&open_writer(&store), 0..10);
    assert_whole(&store, 0..10);
}

#[test]
fn an_unfinished_build_leaves_nothing_behind() {
    let start = |store: &Path, options| {
        let mut builder = builder(store, options);
        builder.add_batch(&keys(0..100_000)).unwrap();
        builder
    };
    process::play("builder", |store| {
        let finished = start(store, Options::new()).finish(|_, _| {
            std::fs::write(store.with_file_name("ready"), "").unwrap();
            process::wait_for_dismissal();
        });
        finished.unwrap();
    });
    let (place, store) = scratch();
    drop(start(&store, Options::new()));
    let capped = start(&store, Options::new().max_size(Some(50_000)));
    assert_fails(capped.finish(|_, _| ()), ErrorKind::Full, "");
    assert!(files::names(place.path()).is_empty());

    // What a killed one leaves is removed by the next, and a live one's is not.
    let mut other = Child::start(&[], "builder", &store);
    other.wait_until(|| store.with_file_name("ready").exists());
    drop(start(&store, Options::new()));
    assert_eq!(files::names(place.path()).len(), 2);
    other.kill();
    assert!(!store.exists());
    let late = start(&store, Options::new());

    // Nor does it replace a store that appeared meanwhile.
    drop(store_with(&store, &options(0.01, 10), 0..5));
    assert_fails(
        late.finish(|_, _| ()),
        ErrorKind::AlreadyExists,
        "already exists",
    );
    assert_eq!(files::names(place.path()), ["ready", "store"]);
    assert_eq!(Reader::open(&store).unwrap().stats().unwrap().keys, 5);
}
