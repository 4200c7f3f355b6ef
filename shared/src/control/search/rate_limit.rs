//! Follows a rate limit that the server states in its headers. Such a limit lets a whole period's requests through in
//! one burst, so a throughput above its rate is not capacity until that burst is spent.

use std::time::Duration;

use super::Tick;
use crate::base::units::Time;
use crate::log::workload_info::{StatedLimit, WorkloadInfo};
use crate::summary::{RATE_LIMIT_TOLERANCE, ServerFailure, tightest_rate_limit};

/// A limit counts as not enforced once the server has exceeded it by this share of a burst, without a refusal.
const OVERDRAFT: f64 = 0.1;
/// The share that applies once the server has refused a request. Its limit may renew all at once, which allows two
/// bursts in a row.
const OVERDRAFT_WITH_REFUSALS: f64 = 1.1;

/// The limit as a token bucket, which starts full.
#[derive(Debug, Clone, Copy)]
pub struct RateLimit {
    stated: StatedLimit,
    /// The requests that are left in the bucket. It is negative if the server has served more than the limit allows.
    left: f64,
    last_tick: Time,
    has_refused: bool,
    /// Whether the server has shown that it does not enforce the limit.
    is_disproved: bool,
}

impl RateLimit {
    pub fn new(workload_info: &WorkloadInfo) -> Option<Self> {
        let stated = tightest_rate_limit(&workload_info.rate_limits)?;
        Some(Self {
            stated,
            left: stated.requests,
            last_tick: Time::ZERO,
            has_refused: false,
            is_disproved: false,
        })
    }

    pub fn observe(&mut self, tick: &Tick<'_>) {
        let elapsed = tick.now.saturating_sub(std::mem::replace(&mut self.last_tick, tick.now));
        let refilled =
            (self.left + elapsed.as_secs_f64() * self.stated.sustained_rps()).min(self.stated.requests);
        self.left = refilled - tick.successes().count() as f64;
        self.has_refused |=
            tick.ended.iter().any(|record| ServerFailure::of(record) == Some(ServerFailure::Refused));
        self.is_disproved |= self.until_disproved() <= 0.0;
    }

    /// The limit's sustained rate, if `rps` is above it and may come only from the burst.
    pub fn exceeded_by(&self, rps: f64) -> Option<f64> {
        Some(self.stated.sustained_rps())
            .filter(|sustained| !self.is_disproved && rps > sustained * RATE_LIMIT_TOLERANCE)
    }

    /// How many seconds at a throughput of `rps` would spend the burst, or show that the limit is not enforced.
    pub fn seconds_to_settle(&self, rps: f64) -> Option<f64> {
        let to_spend = if self.has_refused { self.left.max(0.0) } else { self.until_disproved() };
        Some(to_spend / (rps - self.exceeded_by(rps)?))
    }

    /// How long the limit may refuse every request.
    pub fn longest_refusal(&self) -> Duration {
        let period = Duration::try_from_secs_f64(self.stated.period_s).unwrap_or_default();
        if self.has_refused { period } else { Duration::ZERO }
    }

    /// How many more requests beyond the limit's rate would show that it is not enforced.
    fn until_disproved(&self) -> f64 {
        let overdraft = if self.has_refused { OVERDRAFT_WITH_REFUSALS } else { OVERDRAFT };
        self.left + overdraft * self.stated.requests
    }
}
