//! The ways in which a server departs from its steady speed.

use std::time::Duration;

use loadline_shared::base::units::Time;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

/// How long a wander in speed lasts, and how often it moves.
const DRIFT_LASTS: Duration = Duration::from_secs(5);
const DRIFT_MOVES: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Quirks {
    /// Each piece of work varies evenly by up to this fraction.
    pub jitter: f64,
    /// The deviation of a slow wander in speed, as a fraction.
    pub drift: f64,
    /// The very first piece of work takes this much longer.
    pub cold: Duration,
    /// With twice as many requests present as there are slots, all work is slower by this fraction.
    pub crowding: f64,
    pub bucket: Option<Bucket>,
    pub seed: u64,
}

impl Quirks {
    pub const NONE: Self =
        Self { jitter: 0.0, drift: 0.0, cold: Duration::ZERO, crowding: 0.0, bucket: None, seed: 0 };
}

/// A rate limit on prompt and reply tokens together.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bucket {
    pub tokens_a_second: f64,
    /// It holds this long a refill, and starts full.
    pub burst: Duration,
}

/// The quirks of an engine that runs.
#[derive(Debug)]
pub struct Mood {
    quirks: Quirks,
    rng: Pcg64Mcg,
    /// The wander, in deviations, and when it next moves.
    wander: (f64, Time),
    /// The tokens missing from the bucket, as of some time.
    spent: (f64, Time),
}

impl Mood {
    pub fn new(quirks: Quirks) -> Self {
        let mut rng = Pcg64Mcg::seed_from_u64(quirks.seed);
        Self { quirks, wander: (rng.sample(StandardNormal), Time::ZERO), rng, spent: (0.0, Time::ZERO) }
    }

    /// Takes `tokens` from the bucket, if it has them.
    pub fn allows(&mut self, now: Time, tokens: u64) -> bool {
        let Some(Bucket { tokens_a_second, burst }) = self.quirks.bucket else { return true };
        let refill = now.saturating_sub(self.spent.1).as_secs_f64() * tokens_a_second;
        let spent = (self.spent.0 - refill).max(0.0) + tokens as f64;
        let has_them = spent <= tokens_a_second * burst.as_secs_f64();
        if has_them {
            self.spent = (spent, now);
        }
        has_them
    }

    /// How long a piece of work turns out to take. `queued` is the waiting requests for each slot.
    pub fn vary(&mut self, now: Time, work: Duration, queued: f64) -> Duration {
        let Quirks { jitter, drift, crowding, .. } = self.quirks;
        let cold = std::mem::take(&mut self.quirks.cold);
        if [jitter, drift, crowding] == [0.0; 3] {
            return work + cold;
        }
        while drift > 0.0 && self.wander.1 <= now {
            let kept = (-DRIFT_MOVES.div_duration_f64(DRIFT_LASTS)).exp();
            let push: f64 = self.rng.sample(StandardNormal);
            self.wander =
                (kept * self.wander.0 + (1.0 - kept * kept).sqrt() * push, self.wander.1 + DRIFT_MOVES);
        }
        let noise = 1.0 + jitter * (2.0 * self.rng.random::<f64>() - 1.0);
        let speed = (1.0 + drift * self.wander.0).max(0.1);
        let factor = noise * (1.0 + crowding * queued) / speed;
        Duration::from_nanos((work.as_secs_f64() * factor * 1e9) as u64) + cold
    }
}
