//! Several processes that write to one store, beside one exclusive writer and a local Valkey.

mod valkey;
mod work;
mod writers;

use self::valkey::{Request, Valkey};
use self::work::Work;
use self::writers::{Kind, Outcome};
use crate::measure::{Samples, figure, row, table};
use crate::settings::Settings;

const MIB: f64 = (1 << 20) as f64;

const WRITERS: [(Kind, u64); 4] = [
    (Kind::Exclusive, 1),
    (Kind::Shared, 1),
    (Kind::Shared, 2),
    (Kind::Shared, 8),
];

pub fn run(settings: &Settings) {
    // Two of the log's cycles, and no growth.
    let work = |call_keys| Work {
        numbers: settings.keys..settings.keys / 100 * 116,
        processes: 1,
        call_keys,
    };
    let requests = [(Request::EachKey, 2), (Request::AllKeys, 2)];
    speed(settings, "batches", work(1000), &WRITERS, &requests);
    let writers = [(Kind::Shared, 2), (Kind::Shared, 32)];
    let requests = [(Request::EachKey, 2), (Request::EachKey, 32)];
    speed(settings, "single", work(1), &writers, &requests);
    syncing(settings, work(200));
}

fn chosen(settings: &Settings, case: &str, writers: &[(Kind, u64)]) -> Vec<(Kind, u64)> {
    let is_chosen = |(kind, processes): &(Kind, u64)| {
        settings.includes(&format!("{case} {} {processes}", kind.name()))
    };
    writers.iter().copied().filter(is_chosen).collect()
}

fn speed(
    settings: &Settings,
    case: &str,
    work: Work,
    writers: &[(Kind, u64)],
    requests: &[(Request, u64)],
) {
    let writers = &chosen(settings, case, writers);
    let requests = match settings.includes(&format!("{case} Valkey")) {
        true => requests,
        false if writers.is_empty() => return,
        false => &[],
    };
    let mut ours = vec![Vec::new(); writers.len()];
    let mut theirs = vec![Samples::default(); requests.len()];
    let mut valkey = None;
    for _ in 0..settings.rounds {
        for (outcomes, &(kind, processes)) in ours.iter_mut().zip(writers) {
            outcomes.push(writers::insert(kind, &work.among(processes), false));
        }
        for (samples, &(request, processes)) in theirs.iter_mut().zip(requests) {
            let valkey = valkey.get_or_insert_with(|| Valkey::filled(settings.keys / 10));
            samples.push(valkey.add(request, &work.among(processes)));
        }
    }

    table(
        &work.title(),
        &[
            "",
            "processes",
            "ns a key",
            "with the close",
            "MiB of memory",
            "MiB of page tables",
        ],
    );
    for (outcomes, (kind, processes)) in ours.iter().zip(writers) {
        row!(
            kind.name(),
            processes,
            samples(outcomes, |outcome| outcome.inserting),
            samples(outcomes, |outcome| outcome.inserting + outcome.closing),
            samples(outcomes, |outcome| outcome.memory / MIB),
            samples(outcomes, |outcome| outcome.page_tables / MIB),
        );
    }
    for (samples, (request, processes)) in theirs.iter().zip(requests) {
        row!(request.name(), processes, samples, "", "", "");
    }
}

fn samples(outcomes: &[Outcome], figure: impl Fn(&Outcome) -> f64) -> Samples {
    let mut figures = outcomes.iter().map(figure);
    Samples::of(outcomes.len(), || figures.next().unwrap())
}

fn syncing(settings: &Settings, mut work: Work) {
    let writers = chosen(settings, "syncing", &WRITERS);
    if writers.is_empty() {
        return;
    }
    // The log is not quite full at the close, which is then the cycle's one checkpoint.
    work.numbers.end = work.numbers.start + settings.keys / 100 * 7;
    table(
        &format!("{}, and a sync after each", work.title()),
        &[
            "",
            "processes",
            "ns a key",
            "bytes a key, processes",
            "bytes a key, device",
        ],
    );
    for (kind, processes) in writers {
        let outcome = writers::insert(kind, &work.among(processes), true);
        row!(
            kind.name(),
            processes,
            figure(outcome.inserting),
            figure(outcome.written.process),
            figure(outcome.written.device),
        );
    }
}
