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
/// A limit renews all at once if it refuses every request for so long that an even refill would have allowed this many.
const REFILL_DURING_REFUSALS: f64 = 10.0;

/// The limit as a token bucket, which starts full.
#[derive(Debug, Clone, Copy)]
pub struct RateLimit {
    stated: StatedLimit,
    /// The requests that are left in the bucket. It is negative if the server has served more than the limit allows.
    left: f64,
    last_tick: Time,
    has_refused: bool,
    /// When the latest unbroken run of refusals began. It is `None` after a success.
    refusing_since: Option<Time>,
    /// Whether the limit has been seen to renew once in each period, and not evenly.
    has_fixed_window: bool,
    /// The latest time at which the period's allowance may have been used up.
    last_spent: Time,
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
            refusing_since: None,
            has_fixed_window: false,
            last_spent: Time::ZERO,
            is_disproved: false,
        })
    }

    pub fn observe(&mut self, tick: &Tick<'_>) {
        let elapsed = tick.now.saturating_sub(std::mem::replace(&mut self.last_tick, tick.now));
        let refilled =
            (self.left + elapsed.as_secs_f64() * self.stated.sustained_rps()).min(self.stated.requests);
        self.left = refilled - tick.successes().count() as f64;
        if tick.successes().next().is_some() {
            self.refusing_since = None;
        }
        if tick.ended.iter().any(|record| ServerFailure::of(record) == Some(ServerFailure::Refused)) {
            (self.has_refused, self.last_spent) = (true, tick.now);
            // A request that is streaming has been let through.
            let since = self.refusing_since.filter(|_| tick.streaming == 0).unwrap_or(tick.now);
            let refill = tick.now.saturating_sub(since).as_secs_f64() * self.stated.sustained_rps();
            self.refusing_since = Some(since);
            self.has_fixed_window |= refill >= REFILL_DURING_REFUSALS;
        }
        self.is_disproved |= self.until_disproved() <= 0.0;
    }

    /// Notes that the server was kept full until `now`, which may have used up the allowance without any refusal.
    pub fn note_full_load(&mut self, now: Time) {
        self.last_spent = now;
    }

    /// How long after `now` a fixed window may still refuse requests because of earlier load.
    pub fn time_to_renew(&self, now: Time) -> Duration {
        let period = if self.has_fixed_window { self.longest_refusal() } else { Duration::ZERO };
        (self.last_spent + period).saturating_sub(now)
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
