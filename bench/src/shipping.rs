//! Building, exporting, importing and merging, beside plain copies of the same bytes.

use std::fs::{self, File};
use std::path::Path;

use everbloom::{Builder, Options, ShipOptions};

use crate::measure::{Samples, figure, milliseconds, row, seconds, table};
use crate::settings::Settings;
use crate::system;
use crate::workload::{defaults, filled, scratch, stream};

pub fn run(settings: &Settings) {
    if settings.includes("copies") {
        copies(settings);
    }
    if settings.includes("build") {
        table(
            "`build`, in ns a key",
            &["keys", "adding", "finishing", "in all"],
        );
        for (keys, rounds) in [(settings.keys, settings.rounds), (10 * settings.keys, 1)] {
            let [adding, finishing, all] = Samples::interleaved(rounds, || build(keys));
            row!(keys, adding, finishing, all);
        }
    }
}

fn build(keys: u64) -> [f64; 3] {
    let store = scratch();
    let mut builder = Builder::new(&store, &defaults(), &ShipOptions::new()).unwrap();
    let adding = seconds(|| stream(0..keys, |keys| builder.add_batch(keys).unwrap()));
    let finishing = seconds(|| assert_eq!(builder.finish(|_, _| ()).unwrap().keys, keys));
    [adding, finishing, adding + finishing].map(|time| time * 1e9 / keys as f64)
}

fn copy_and_sync(from: &Path, to: &Path) {
    fs::copy(from, to).unwrap();
    File::open(to).unwrap().sync_all().unwrap();
}

fn copies(settings: &Settings) {
    let options: Options = defaults().error_rate(1e-9).capacity(settings.keys).seed(1);
    let parts = [2, 4, 4, 4].map(|share| filled(&options, settings.keys / share));
    let (store, ship) = (&parts[0], &ShipOptions::new());
    let bytes = fs::metadata(store.path().join("0000.filter"))
        .unwrap()
        .len();
    let kept = scratch();
    let archive = kept.path().join("archive");
    everbloom::export(store, &archive, ship, |_, _| ()).unwrap();
    // Each result is deleted before the next call, so that all of them find the same room.
    let time = |work: &dyn Fn(&Path)| {
        let (place, _warm) = (scratch(), system::warm_free_memory(2 * bytes as usize));
        milliseconds(|| work(&place.path().join("result")))
    };
    let merge = |count, to: &Path| everbloom::merge(&parts[..count], to, ship, |_, _| ());
    let times = Samples::interleaved(2 * settings.rounds - 1, || {
        [
            time(&|to| copy_and_sync(&store.path().join("0000.filter"), to)),
            time(&|to| drop(everbloom::export(store, to, ship, |_, _| ()).unwrap())),
            time(&|_| drop(everbloom::export_to(store, std::io::sink(), |_, _| ()).unwrap())),
            time(&|to| drop(everbloom::import(&archive, to, ship, |_, _| ()).unwrap())),
            time(&|to| drop(everbloom::snapshot(store, to, ship, |_, _| ()).unwrap())),
            time(&|to| drop(merge(2, to).unwrap())),
            time(&|to| drop(merge(4, to).unwrap())),
        ]
    });
    let title = format!("A closed store of {} MiB", bytes >> 20);
    table(&title, &["", "ms", "times the copy"]);
    let names = [
        "copy the file, and sync it",
        "`export` to a file",
        "`export` to a stream",
        "`import`",
        "`snapshot`",
        "`merge` of two",
        "`merge` of four",
    ];
    for (name, time) in names.into_iter().zip(&times) {
        row!(name, time, figure(time.median() / times[0].median()));
    }
}
