//! The error rate of a store that is filled up after a power loss.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::effort;
use super::promises::keys;
use crate::format::header::COUNT_OFFSET;
use crate::format::names;
use crate::os::seam;
use crate::{Options, Result, SubFilterStats, Writer};

/// Inserts fresh keys until the tail counts as full, or is so full that hardly any is new.
pub fn fill_tail(writer: &Writer) -> Result<()> {
    const FRESH: u64 = 1 << 40;
    let mut next = FRESH;
    let tail = *writer.stats()?.sub_filters.last().unwrap();
    let mut room = tail.capacity - tail.keys;
    while room > 0 && next < FRESH + 20 * tail.capacity + 1000 {
        let mut new = vec![false; room as usize];
        writer.insert_batch(&keys(next..next + room), &mut new)?;
        next += room;
        room -= new.iter().filter(|&&new| new).count() as u64;
    }
    Ok(())
}

/// The chance that a sub-filter matches a random key, worked out from its file alone.
pub fn from_bits(store: &Path, index: usize, sub_filter: &SubFilterStats) -> f64 {
    let file = fs::read(store.join(names::sub_filter(index))).unwrap();
    let lines = file[file.len() - sub_filter.bits as usize / 8..].chunks(64);
    let count = lines.len() as f64;
    let fill = |&lane| f64::from(u64::from_le_bytes(lane).count_ones()) / 64.0;
    let line_rates = lines.map(|line| line.as_chunks().0.iter().map(fill).product::<f64>());
    (line_rates.sum::<f64>() / count).powi(sub_filter.bits_set_per_key as i32 / 8)
}

/// How a store's count is set after the power loss.
#[derive(Clone, Copy)]
enum Count {
    Recovered,
    AsOnDisk,
    /// Exactly the keys' worth of bits that survived.
    FromSetBits,
}

/// The rate over the target, once a store that lost every other `unit` of bytes has been filled up.
fn excess_after_uneven_loss(error_rate: f64, unit: usize, count: Count) -> f64 {
    let (scratch, capacity) = (super::scratch(), effort(100_000, 2_000_000));
    let (path, file) = (scratch.path(), scratch.path().join(names::sub_filter(0)));
    let options = Options::new().error_rate(error_rate).capacity(capacity);
    let writer = Writer::create(path, &options.no_growth(true).seed(1)).unwrap();
    let synced = fs::read(&file).unwrap();
    let offered = keys(0..capacity * 9 / 10);
    writer
        .insert_batch(&offered, &mut vec![false; offered.len()])
        .unwrap();
    let before = writer.stats().unwrap().sub_filters[0];
    let (mut image, manifest) = (
        fs::read(&file).unwrap(),
        fs::read(path.join(names::MANIFEST)),
    );
    drop(writer);

    // The count is among what is lost.
    for (part, old) in image.chunks_mut(unit).zip(synced.chunks(unit)).step_by(2) {
        part.copy_from_slice(old);
    }
    fs::write(&file, image).unwrap();
    fs::write(path.join(names::MANIFEST), manifest.unwrap()).unwrap();

    let writer = Writer::open(path, &Options::new()).unwrap();
    let guess = match count {
        Count::Recovered => None,
        Count::AsOnDisk => Some(0),
        Count::FromSetBits => Some(before.keys / 2),
    };
    if let Some(keys) = guess {
        let file = File::options().write(true).open(&file).unwrap();
        file.write_all_at(&keys.to_le_bytes(), COUNT_OFFSET as u64)
            .unwrap();
    }
    fill_tail(&writer).unwrap();
    from_bits(path, 0, &before) / error_rate
}

const ERROR_RATES: [f64; 5] = [0.5, 0.1, 0.01, 1e-6, 1e-12];

#[test]
fn only_the_recovered_count_keeps_the_rate_after_an_uneven_loss_of_pages() {
    for error_rate in ERROR_RATES {
        let [recovered, on_disk, from_bits] =
            [Count::Recovered, Count::AsOnDisk, Count::FromSetBits].map(|count| {
                seam::unobserved(|| excess_after_uneven_loss(error_rate, 4096, count))
            });
        println!(
            "rate over a target of {error_rate:?}: {recovered:.2} as recovered, {on_disk:.2} with \
             the count on the disk, {from_bits:.2} with a count from the set bits"
        );
        assert!(recovered < 1.05, "{error_rate}: {recovered}");
        assert!(on_disk > 1.3, "{error_rate}: {on_disk}");
        assert!(
            error_rate > 0.1 || from_bits > 1.3,
            "{error_rate}: {from_bits}"
        );
    }
}

#[test]
fn the_rate_holds_after_every_line_is_torn() {
    for error_rate in ERROR_RATES {
        let excess = seam::unobserved(|| excess_after_uneven_loss(error_rate, 8, Count::Recovered));
        println!("rate over a target of {error_rate:?}: {excess:.2} after torn lines");
        assert!(excess < 1.05, "{error_rate}: {excess}");
    }
}
