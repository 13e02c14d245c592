//! A quick, seeded run of what the fuzzers do.

use std::ops::Range;

use crate::{hostile, hostile_archive, hostile_log, hostile_window};

const INPUTS: usize = 400;

/// Values at the edges of what the fields accept.
fn edge(random: &mut fastrand::Rng) -> u64 {
    const FLOATS: [f64; 9] = [
        f64::NAN,
        f64::INFINITY,
        f64::MIN_POSITIVE,
        -0.0,
        1e-15,
        0.5,
        0.95,
        1.5,
        16.0,
    ];
    match random.u8(..4) {
        0 => random.u64(..5),
        1 => (1_u64 << random.u8(..64)).wrapping_sub(random.u64(..3)),
        2 => random.choice(FLOATS).unwrap().to_bits(),
        _ => random.u64(..),
    }
}

fn run(target: fn(&[u8]) -> bool, offsets: Range<u16>, most_sound: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut sound = 0;
    for _ in 0..INPUTS {
        let mut input = vec![random.u8(..)];
        for _ in 0..random.u8(1..3) {
            let log_width = random.choice([0, 2, 3, 3]).unwrap();
            let offset = random.u16(offsets.clone()) >> log_width << log_width;
            input.extend((offset << 2 | log_width).to_le_bytes());
            input.extend(&edge(&mut random).to_le_bytes()[..1 << log_width]);
        }
        sound += usize::from(target(&input));
    }
    // Otherwise the checksums are stopping the inputs, or nothing is.
    assert!((5..most_sound).contains(&sound), "{sound} were sound");
}

#[test]
fn hostile_manifests() {
    run(hostile::manifest, 8..272, INPUTS / 2);
}

#[test]
fn hostile_headers() {
    run(hostile::header, 8..136, INPUTS / 2);
}

#[test]
fn hostile_logs() {
    assert!(hostile_log::log(&[0]));
    // Many fields of a log may have any value.
    run(
        hostile_log::log,
        0..hostile_log::FIELD_BYTES as u16,
        INPUTS * 3 / 4,
    );
}

#[test]
fn hostile_windows() {
    assert!(hostile_window::window(&[0]));
    // So may most times and counts of a window.
    run(
        hostile_window::window,
        0..hostile_window::FIELD_BYTES as u16,
        INPUTS * 3 / 4,
    );
}

#[test]
fn hostile_archives() {
    assert!(hostile_archive::archive(&[0]) && hostile_archive::archive(&[1]));
    let mut random = fastrand::Rng::with_seed(1);
    let mut imported = 0;
    for _ in 0..INPUTS {
        let input: Vec<_> = (0..random.usize(2..12)).map(|_| random.u8(..)).collect();
        imported += usize::from(hostile_archive::archive(&input));
    }
    assert!((5..INPUTS * 3 / 4).contains(&imported), "{imported}");
}
