//! Choosing lives and images, and counting them.

use fastrand::Rng;

use super::disk::Loss;
use super::scenarios::{SCENARIOS, Scenario};
use super::world::{Fault, Life, Moment, Plan};
use super::{Verdict, check};

pub struct Explorer {
    pub random: Rng,
    pub lives: u64,
    pub images: u64,
}

impl Explorer {
    pub fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            lives: 0,
            images: 0,
        }
    }

    pub fn live(&mut self, plan: &Plan) -> Verdict<Life> {
        self.lives += 1;
        plan.live()
    }

    pub fn check(&mut self, image: &Moment) -> Verdict {
        self.images += 1;
        check::image(image)
    }

    pub fn lose_power(&mut self, moment: &Moment) -> Moment {
        moment.after_power_loss(match self.random.u8(..5) {
            0 => Loss::Everything,
            _ => Loss::Random(&mut self.random),
        })
    }

    /// Checks a kill, the loss of all that was not flushed, and up to `random` other losses.
    pub fn crash_every_way(&mut self, moment: &Moment, random: usize) -> Verdict {
        self.check(&moment.killed())?;
        self.check(&moment.after_power_loss(Loss::Everything))?;
        for _ in 0..random.min(moment.disk.doubts().pow(2) * 2) {
            let image = moment.after_power_loss(Loss::Random(&mut self.random));
            self.check(&image)?;
        }
        Ok(())
    }

    /// Checks one power loss at the last moment, and at each of up to `others` more.
    pub fn crash_here_and_there(&mut self, life: &Life, others: usize) -> Verdict {
        let Some((last, earlier)) = life.moments.split_last() else {
            return Ok(());
        };
        for moment in self
            .random
            .choose_multiple(earlier, others.min(earlier.len()))
            .into_iter()
            .chain([last])
        {
            let image = self.lose_power(moment);
            self.check(&image)?;
        }
        Ok(())
    }

    /// One of the ways in which the next process may find `moment`.
    pub fn interrupt(&mut self, moment: &Moment) -> Moment {
        match self.random.u8(..6) {
            0 if moment.disk.has_forgotten() => moment.evicted(Loss::Random(&mut self.random)),
            1 | 2 => self.lose_power(moment),
            _ => moment.killed(),
        }
    }

    /// Runs `test` on every scenario, and fails with each one's first objection.
    pub fn run(&mut self, subject: &str, mut test: impl FnMut(&mut Self, &Scenario) -> Verdict) {
        let objections: Vec<_> = (SCENARIOS.iter())
            .filter_map(|scenario| test(self, scenario).err())
            .collect();
        assert!(objections.is_empty(), "{}", objections.join("\n\n"));
        println!("{subject}: {} lives, {} images", self.lives, self.images);
    }
}

impl Plan {
    pub fn failing(&self, call: usize, errno: i32) -> Self {
        Self {
            fault: Some(Fault { call, errno }),
            ..self.clone()
        }
    }

    /// This plan with each of the flushes of its `life` failing in turn.
    pub fn with_failed_flushes(&self, life: &Life) -> Vec<Self> {
        let calls = life.calls.iter().enumerate();
        calls
            .filter(|(_, (_, kind))| kind.is_flush())
            .map(|(call, _)| self.failing(call, libc::EIO))
            .collect()
    }
}
