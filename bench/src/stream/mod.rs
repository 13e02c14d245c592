//! A service that takes a stream of keys and syncs often, beside two databases and the floor.

mod checkpoints;
mod databases;
mod each_key;
mod floor;
mod full_log;
mod rocksdb;
mod service;
mod sqlite;
mod start;
mod store;

use self::store::Store;
use crate::settings::Settings;
use crate::system;

const RATES: [(&str, f64); 2] = [("1%", 0.01), ("1e-9", 1e-9)];

pub fn run(settings: &Settings) {
    let unsynced = (settings.includes("unsynced"))
        .then(|| checkpoints::unsynced(&mut Store::filled(RATES[0], settings.keys)));
    let mut contestants = Vec::new();
    for rate in RATES {
        let mut store = None;
        let mut case = |name: &str, measure: &mut dyn FnMut(&mut Store)| {
            if settings.includes(&format!("{name} {}", rate.0)) {
                measure(store.get_or_insert_with(|| Store::filled(rate, settings.keys)));
            }
        };
        case("short", &mut |store| {
            start::short_run(store, settings.rounds)
        });
        case("preload", &mut |store| {
            start::preload(store, settings.rounds)
        });
        case("each-key", &mut each_key::run);
        case("full-log", &mut |store| {
            full_log::run(store, settings.rounds)
        });
        case("checkpoints", &mut |store| {
            contestants.push(checkpoints::run(store, unsynced))
        });
    }
    if settings.includes("databases") {
        // RocksDB's threads never end, and later suites need a process that has only one.
        system::fork(|| databases::run(settings.keys, contestants)).wait();
    }
}
