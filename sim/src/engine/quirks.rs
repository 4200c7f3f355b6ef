//! The ways in which a server departs from its steady speed.

use std::time::Duration;

use loadline_shared::base::units::Time;
use rand::{Rng, SeedableRng};
use rand_distr::{Exp1, StandardNormal};
use rand_pcg::Pcg64Mcg;

/// How often the drift changes.
const DRIFT_INTERVAL: Duration = Duration::from_millis(100);
/// The lowest speed that drift can cause, as a share of the steady speed.
const MIN_SPEED: f64 = 0.1;

/// Noise, slowdowns and a rate limit, which make a model more like a real server.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Quirks {
    /// Each piece of work takes longer or shorter by up to this fraction, uniformly at random.
    pub jitter: f64,
    /// The standard deviation of a slow random drift in speed, as a fraction of the speed.
    pub drift: f64,
    /// The correlation time of the drift.
    pub drift_time: Duration,
    /// How much whole requests differ in speed, as the sigma of a lognormal factor. Only [`Speed::Independent`] has this.
    ///
    /// [`Speed::Independent`]: super::Speed::Independent
    pub variation: f64,
    /// Short stalls at random times, if there are any.
    pub stalls: Option<Stalls>,
    /// The time that a cold start adds to the very first piece of work.
    pub cold: Duration,
    /// The slowdown under a queue: work takes `1 + crowding × waiting / slots` times as long.
    pub crowding: f64,
    /// The rate limit, if there is one.
    pub bucket: Option<Bucket>,
    /// The seed of the jitter and the drift.
    pub seed: u64,
}

impl Quirks {
    /// A perfectly steady server with no rate limit.
    pub const NONE: Self = Self {
        jitter: 0.0,
        drift: 0.0,
        drift_time: Duration::from_secs(5),
        variation: 0.0,
        stalls: None,
        cold: Duration::ZERO,
        crowding: 0.0,
        bucket: None,
        seed: 0,
    };

    /// Whether the speed is the same at all times, but for jitter.
    pub fn is_steady(&self) -> bool {
        self.drift == 0.0 && self.crowding == 0.0 && self.stalls.is_none()
    }
}

/// Moments in which the whole engine stands still, as it does while Python collects garbage.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stalls {
    /// The mean time between two stalls.
    pub every: Duration,
    /// The length of a stall.
    pub length: Duration,
}

/// A token bucket that limits prompt and reply tokens together. The bucket starts full.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bucket {
    /// The rate at which the bucket refills.
    pub tokens_per_second: f64,
    /// The size of the bucket, as the time that a whole refill takes.
    pub burst: Duration,
    /// The bucket refills all at once after each `burst`, as a limit with a fixed window does.
    pub is_fixed_window: bool,
}

impl Bucket {
    /// A bucket that refills evenly.
    pub fn new(tokens_per_second: f64, burst: Duration) -> Self {
        Self { tokens_per_second, burst, is_fixed_window: false }
    }

    /// The tokens that the bucket gains between two times.
    fn refill(self, from: Time, until: Time) -> f64 {
        let windows = |time: Time| time.div_duration_f64(self.burst).floor();
        let seconds = match self.is_fixed_window {
            true => (windows(until) - windows(from)) * self.burst.as_secs_f64(),
            false => until.saturating_sub(from).as_secs_f64(),
        };
        seconds * self.tokens_per_second
    }
}

/// The state of a running engine's quirks.
#[derive(Debug)]
pub(super) struct QuirkState {
    quirks: Quirks,
    rng: Pcg64Mcg,
    /// The current drift, in standard deviations.
    drift_score: f64,
    next_drift_at: Time,
    /// When the present or the next stall ends.
    stall_ends: Time,
    /// The tokens that were missing from the bucket at `spent_at`.
    spent: f64,
    spent_at: Time,
}

impl QuirkState {
    pub(super) fn new(quirks: Quirks) -> Self {
        let mut rng = Pcg64Mcg::seed_from_u64(quirks.seed);
        let drift_score = rng.sample(StandardNormal);
        Self {
            quirks,
            rng,
            drift_score,
            next_drift_at: Time::ZERO,
            stall_ends: Time::ZERO,
            spent: 0.0,
            spent_at: Time::ZERO,
        }
    }

    /// Takes `tokens` from the bucket, and returns whether there were enough.
    pub(super) fn allows(&mut self, now: Time, tokens: u64) -> bool {
        let Some(bucket) = self.quirks.bucket else { return true };
        let spent = (self.spent - bucket.refill(self.spent_at, now)).max(0.0) + tokens as f64;
        let has_enough = spent <= bucket.tokens_per_second * bucket.burst.as_secs_f64();
        if has_enough {
            (self.spent, self.spent_at) = (spent, now);
        }
        has_enough
    }

    /// The time that `work` takes with the cold start, stalls, jitter, drift and crowding applied.
    pub(super) fn vary(&mut self, now: Time, work: Duration, queued_per_slot: f64) -> Duration {
        let Quirks { jitter, drift, crowding, .. } = self.quirks;
        let delay = std::mem::take(&mut self.quirks.cold) + self.stall_within(now, work);
        if [jitter, drift, crowding] == [0.0; 3] {
            return work + delay;
        }
        // The drift is an AR(1) process with a variance of 1.
        while drift > 0.0 && self.next_drift_at <= now {
            let correlation = (-DRIFT_INTERVAL.div_duration_f64(self.quirks.drift_time)).exp();
            let innovation: f64 = self.rng.sample(StandardNormal);
            self.drift_score =
                correlation * self.drift_score + (1.0 - correlation * correlation).sqrt() * innovation;
            self.next_drift_at += DRIFT_INTERVAL;
        }
        let noise = 1.0 + jitter * (2.0 * self.rng.random::<f64>() - 1.0);
        let speed = (1.0 + drift * self.drift_score).max(MIN_SPEED);
        let factor = noise * (1.0 + crowding * queued_per_slot) / speed;
        Duration::from_nanos((work.as_secs_f64() * factor * 1e9) as u64) + delay
    }

    /// Like [`vary`](Self::vary), for work so long that its jitter averages out.
    pub(super) fn without_jitter(&mut self, now: Time, work: Duration, queued_per_slot: f64) -> Duration {
        if work.is_zero() {
            return work;
        }
        let jitter = std::mem::take(&mut self.quirks.jitter);
        let time = self.vary(now, work, queued_per_slot);
        self.quirks.jitter = jitter;
        time
    }

    /// The time that work loses to a stall, if one begins before the work would have ended.
    fn stall_within(&mut self, now: Time, work: Duration) -> Duration {
        let Some(Stalls { every, length }) = self.quirks.stalls else { return Duration::ZERO };
        while self.stall_ends <= now {
            self.stall_ends += every.mul_f64(self.rng.sample(Exp1)) + length;
        }
        if self.stall_ends <= now + work + length {
            length.min(self.stall_ends - now)
        } else {
            Duration::ZERO
        }
    }

    /// Draws the factor by which all the times of one request are multiplied.
    pub(super) fn variation(&mut self) -> f64 {
        let sigma = self.quirks.variation;
        if sigma == 0.0 { 1.0 } else { (sigma * self.rng.sample::<f64, _>(StandardNormal)).exp() }
    }

    /// Draws a number from 0 to 1.
    pub(super) fn uniform(&mut self) -> f64 {
        self.rng.random()
    }
}
