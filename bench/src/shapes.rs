//! Calls on stores, keys and batches unlike the ones that the peers are compared on.

use everbloom::{Keys, Options, Reader, Writer};

use crate::measure::{Samples, figure, row, seconds, table};
use crate::settings::Settings;
use crate::workload::{self, BATCH, defaults, scratch};

#[derive(Clone)]
struct Case {
    name: String,
    options: Options,
    keys: u64,
    key_bytes: usize,
    batch: usize,
    /// Whether each key of a batch gets a call of its own.
    singly: bool,
    kernel: &'static str,
}

/// Keys of one length, end to end.
struct Packed<'a> {
    bytes: &'a [u8],
    key_bytes: usize,
    keys: usize,
}

impl Keys for Packed<'_> {
    fn len(&self) -> usize {
        self.keys
    }

    fn key(&self, index: usize) -> &[u8] {
        &self.bytes[index * self.key_bytes..][..self.key_bytes]
    }
}

impl Packed<'_> {
    fn each(&self, answers: &mut [bool], call: impl Fn(&[u8]) -> everbloom::Result<bool>) {
        for (key, answer) in self.bytes.chunks_exact(self.key_bytes).zip(answers) {
            *answer = call(key).unwrap();
        }
    }
}

impl Case {
    /// The time that `call` takes over these keys, not counting the making of them.
    fn time(
        &self,
        mut numbers: impl Iterator<Item = u64>,
        mut call: impl FnMut(&Packed, &mut [bool]),
    ) -> f64 {
        let key_bytes = self.key_bytes;
        // Enough to make reading the clock negligible.
        let round = BATCH.next_multiple_of(self.batch);
        let (mut bytes, mut answers) = (vec![b'/'; round * key_bytes], vec![false; self.batch]);
        let (mut total, mut count) = (0.0, 0);
        loop {
            let slots = bytes.chunks_exact_mut(key_bytes).zip(&mut numbers);
            let made = slots
                .map(|(key, number)| key[..8].copy_from_slice(&number.to_le_bytes()))
                .count();
            if made == 0 {
                return total * 1e9 / count as f64;
            }
            count += made;
            total += seconds(|| {
                for first in (0..made).step_by(self.batch) {
                    let keys = self.batch.min(made - first);
                    call(
                        &Packed {
                            bytes: &bytes[first * key_bytes..],
                            key_bytes,
                            keys,
                        },
                        &mut answers[..keys],
                    );
                }
            });
        }
    }

    fn run(&self, rounds: usize) {
        // SAFETY: the process has one thread.
        unsafe { std::env::set_var("EVERBLOOM_KERNEL", self.kernel) };
        let store = scratch();
        let writer = Writer::create(&store, &self.options).unwrap();
        let insert = self.time(0..self.keys, |keys, new| match self.singly {
            true => keys.each(new, |key| writer.insert(key)),
            false => writer.insert_batch(keys, new).unwrap(),
        });
        writer.close().unwrap();

        let lookups = (1 << 21).min((1 << 30) / self.key_bytes);
        let absent = || workload::absent_numbers(lookups);
        let present = || workload::present_numbers(lookups, self.keys);
        let reader = Reader::open(&store).unwrap();
        let contains = |keys: &Packed, present: &mut [bool]| match self.singly {
            true => keys.each(present, |key| reader.contains(key)),
            false => reader.contains_batch(keys, present).unwrap(),
        };
        let first_pass = self.time(absent(), contains);
        self.time(present(), contains);
        let [absent, present, half, preview] = Samples::interleaved(rounds, || {
            let mut random = fastrand::Rng::with_seed(2);
            let half = absent()
                .zip(present())
                .map(|pair| if random.bool() { pair.0 } else { pair.1 });
            [
                self.time(absent(), contains),
                self.time(present(), contains),
                self.time(half, contains),
                self.time(absent(), |keys, new| reader.preview(keys, new).unwrap()),
            ]
        });
        let stats = reader.stats().unwrap();
        let bits = figure(8.0 * stats.bytes as f64 / self.keys as f64);
        row!(
            self.name,
            stats.sub_filters.len(),
            bits,
            figure(insert),
            absent,
            present,
            half,
            if self.singly {
                Samples::default()
            } else {
                preview
            },
            figure(first_pass)
        );
    }
}

pub fn run(settings: &Settings) {
    let keys = settings.keys / 10;
    let case = |name: String| Case {
        name,
        options: defaults(),
        keys,
        key_bytes: 16,
        batch: BATCH,
        singly: false,
        kernel: "",
    };
    let sizes = [100_000, 1000, 10, 1]
        .map(|divisor| settings.keys / divisor)
        .into_iter()
        .chain([10 * settings.keys]);
    let mut cases: Vec<_> = sizes
        .map(|keys| Case {
            keys,
            ..case(format!("{keys} keys"))
        })
        .collect();
    cases.extend([1e-4, 1e-6, 1e-9, 1e-12].map(|rate| Case {
        options: defaults().error_rate(rate),
        ..case(format!("error rate {rate:e}"))
    }));
    cases.extend([100, keys].map(|capacity| Case {
        options: defaults().capacity(capacity),
        ..case(format!("first capacity {capacity}"))
    }));
    cases.extend([8, 64, 256, 4096].map(|key_bytes| Case {
        key_bytes,
        ..case(format!("keys of {key_bytes} bytes"))
    }));
    cases.extend([16, 64, 256, 4096].map(|batch| Case {
        batch,
        ..case(format!("batches of {batch}"))
    }));
    let kernels = ["avx2", "portable"]
        .into_iter()
        .skip(usize::from(cfg!(not(target_arch = "x86_64"))));
    cases.extend(kernels.map(|kernel| Case {
        kernel,
        ..case(format!("the {kernel} kernel"))
    }));
    let (small, usual) = (format!("{} keys", keys / 100), format!("{keys} keys"));
    let also_singly = [
        &small,
        &usual,
        "error rate 1e-9",
        "first capacity 100",
        "the avx2 kernel",
    ];
    let singles = cases
        .iter()
        .filter(|case| also_singly.contains(&&*case.name));
    let singles = singles.map(|case| Case {
        name: format!("one key a call, {}", case.name),
        singly: true,
        ..case.clone()
    });
    cases.extend(singles.collect::<Vec<_>>());

    table(
        &format!(
            "Changing one thing from {keys} keys of 16 bytes at 1% in batches of {BATCH}, in ns a key"
        ),
        &[
            "",
            "sub-filters",
            "bits a key",
            "insert",
            "absent",
            "present",
            "half present",
            "preview",
            "first pass",
        ],
    );
    let chosen = std::env::var_os("EVERBLOOM_KERNEL").unwrap_or_default();
    cases
        .iter()
        .filter(|case| settings.includes(&case.name))
        .for_each(|case| case.run(settings.rounds));
    // SAFETY: the process has one thread.
    unsafe { std::env::set_var("EVERBLOOM_KERNEL", chosen) };
}
