//! Judging one image: by a reader first, then `verify`, then a writer.

use std::path::Path;

use super::machine::{Machine, has_temporaries};
use super::promises::{Mark, Promise, Promises, RECEIPT, SPAN, TRANSACTION_KEYS, keys};
use super::world::Moment;
use super::{Verdict, rate};
use crate::format::names::{LOG, WRITERS};
use crate::os::seam;
use crate::{BatchError, Error, ErrorKind, Options, Reader, RepairOptions, Writer};

enum Failure {
    Refused(&'static str, Error),
    Wrong(String),
}

fn by<T>(who: &'static str, result: Result<T, impl Into<Error>>) -> Result<T, Failure> {
    result.map_err(|error| Failure::Refused(who, error.into()))
}

macro_rules! require {
    ($holds:expr, $($objection:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err(Failure::Wrong(format!($($objection)*)));
        }
    };
}

/// Checks what the cache holds at `moment`, on a copy.
pub fn image(moment: &Moment) -> Verdict {
    let machine = Machine::start(moment.disk.clone());
    seam::unobserved(|| store(&machine.store(), &moment.promises)).map_err(|failure| {
        let objection = match failure {
            Failure::Refused(who, error) => format!("{who} failed: {error}"),
            Failure::Wrong(objection) => objection,
        };
        format!(
            "{objection}\n  after {}\n  {:?}",
            moment.story, moment.promises
        )
    })
}

fn store(path: &Path, promises: &Promises) -> Result<(), Failure> {
    if promises.damaged {
        match read(path, promises) {
            Err(Failure::Refused(_, error)) if error.kind() == ErrorKind::Damaged => {}
            answered => drop(answered?),
        }
        let options = RepairOptions::new().accept_rate(true);
        by("repair", crate::repair(path, &options, |_, _| ()))?;
    }
    let promise = match read(path, promises) {
        Err(Failure::Refused(_, error))
            if error.kind() == ErrorKind::NotFound && !promises.exists =>
        {
            let options = Options::new().error_rate(0.5).capacity(1);
            by("creating afresh", Writer::create(path, &options))?;
            return verify(path);
        }
        promise => promise?,
    };
    verify(path)?;

    let has_log = by(
        "a reader",
        Reader::open(path).and_then(|reader| reader.stats()),
    )?
    .log_bytes
        > 0;
    let writer = by("a writer", Writer::open(path, &Options::new()))?;
    let bookmark = by("a writer", writer.bookmark())?;
    holds("a writer", promise, &bookmark, |keys, present| {
        writer.contains_batch(keys, present)
    })?;
    if promise.is_prepared {
        finish_transaction(&writer)?;
    }
    let stats = by("a writer", writer.stats())?;
    let is_window = stats.parameters.window.is_some();
    if !is_window && stats.sub_filters.iter().all(|each| each.filled_pages == 0) {
        if has_log && !promise.count_is_estimate && stats.parameters.error_rate < 1e-12 {
            // A key with bits and no count would let the sub-filter fill beyond its capacity.
            let offered = keys(0..promise.acknowledged + stats.parameters.capacity * 2);
            let mut present = vec![false; offered.len()];
            by("a writer", writer.contains_batch(&offered, &mut present))?;
            let present = present.iter().filter(|&&present| present).count() as u64;
            require!(
                present <= stats.keys,
                "{present} keys count as {}",
                stats.keys
            );
        }
        by("filling", rate::fill_tail(&writer))?;
        for (index, sub_filter) in stats.sub_filters.iter().enumerate() {
            // A few hundred lines vary this much. `rate` holds large sub-filters to a tight bound.
            let limit =
                sub_filter.target * 1.5_f64.powf(f64::from(sub_filter.bits_set_per_key / 8));
            let rate = rate::from_bits(path, index, sub_filter);
            require!(
                rate <= limit,
                "filled up, {sub_filter:?} has the rate {rate}"
            );
        }
    }
    by("closing", writer.close())?;
    if is_window {
        let names = std::fs::read_dir(path).unwrap().count();
        require!(
            names == 4 + stats.generations.len(),
            "a closed window has {names} names"
        );
    }
    let requires_a_feature =
        !is_window && std::fs::read(path.join("MANIFEST")).unwrap()[12..16] != [0; 4];
    require!(
        !requires_a_feature && !path.join(LOG).exists(),
        "a closed store has a log"
    );
    require!(
        !has_temporaries(path) && !path.join(WRITERS).exists(),
        "a writer left temporary files"
    );
    verify(path)
}

fn finish_transaction(writer: &Writer) -> Result<(), Failure> {
    let keys = keys(TRANSACTION_KEYS);
    let recorded = || {
        let mut present = vec![false; keys.len()];
        by("a writer", writer.contains_batch(&keys, &mut present))?;
        Ok(present.iter().filter(|&&present| present).count())
    };
    if let Some(prepared) = by("a transaction", writer.prepared())? {
        require!(
            prepared.is_decided() || recorded()? == 0,
            "an undecided transaction has recorded keys"
        );
        by("a transaction", prepared.commit())?;
    }
    require!(recorded()? == keys.len(), "a transaction has lost keys");
    require!(
        by("a writer", writer.has_receipt(RECEIPT))?,
        "a transaction has lost its receipt"
    );
    Ok(())
}

fn verify(path: &Path) -> Result<(), Failure> {
    let damage = by("verify", crate::verify(path, |_, _| ()))?.damage;
    require!(damage.is_empty(), "verify found {damage:?}");
    Ok(())
}

/// Returns which of the stores is there.
fn read<'a>(path: &Path, promises: &'a Promises) -> Result<&'a Promise, Failure> {
    let reader = by("a reader", Reader::open(path))?;
    let stats = by("a reader", reader.stats())?;
    let seed = stats.parameters.seed;
    let promise = (promises.stores.iter())
        .find(|store| store.seed == seed)
        .ok_or_else(|| Failure::Wrong(format!("the store with seed {seed} is back")))?;
    let bookmark = by("a reader", reader.bookmark())?;
    holds("a reader", promise, &bookmark, |keys, present| {
        reader.contains_batch(keys, present)
    })?;
    require!(
        promise.max_size.is_none() || promise.max_size == stats.max_size,
        "the size cap is gone"
    );
    require!(stats.closed || !promise.is_closed, "it is open again");
    let synced_time = promise.synced_spans * SPAN.as_millis() as u64;
    require!(
        stats.time.unwrap_or(0) >= synced_time,
        "the time has gone back"
    );
    Ok(promise)
}

fn holds(
    who: &'static str,
    promise: &Promise,
    bookmark: &[u8],
    contains: impl Fn(&[[u8; 8]], &mut [bool]) -> Result<(), BatchError>,
) -> Result<(), Failure> {
    let mark = Mark::decode(bookmark)
        .ok_or_else(|| Failure::Wrong(format!("{who} has a bookmark that no one gave")))?;
    let serial = mark.serial;
    require!(
        serial >= promise.bookmark,
        "{who} has the old bookmark {serial}"
    );
    let keys = keys(promise.first_alive()..promise.acknowledged.max(mark.keys));
    let mut present = vec![false; keys.len()];
    let answered = contains(&keys, &mut present);
    let lost = present.iter().filter(|&&present| !present).count();
    require!(lost == 0, "{who} misses {lost} of {} keys", keys.len());
    by(who, answered)
}
