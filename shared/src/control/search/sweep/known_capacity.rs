//! Turns a sweep's estimates of throughput into the capacity that it reports.

use crate::control::search::Tick;
use crate::control::search::rate_limit::RateLimit;
use crate::control::search::throughput::{CapacityEstimate, ReplyLength, SendRate, Throughput};
use crate::log::event::{Bound, Capacity};

/// A throughput of this share of `max_rate` may be caused by that limit instead of the server.
const AT_MAX_RATE: f64 = 0.95;
/// The smallest relative error of a capacity. It covers the variation that a minute of measuring cannot show.
const MIN_ERROR: f64 = 0.02;

pub struct KnownCapacity {
    /// The capacity by the latest estimate.
    pub latest: Option<Capacity>,
    pub length: ReplyLength,
    pub send_rate: SendRate,
    /// The rate limit that the server's headers state.
    pub rate_limit: Option<RateLimit>,
    max_rate: f64,
}

impl KnownCapacity {
    pub fn new(length: ReplyLength, rate_limit: Option<RateLimit>, max_rate: f64) -> Self {
        Self { latest: None, length, send_rate: SendRate::default(), rate_limit, max_rate }
    }

    pub fn observe(&mut self, tick: &Tick<'_>) {
        tick.successes().for_each(|record| self.length.add(record));
        self.rate_limit.iter_mut().for_each(|limit| limit.observe(tick));
    }

    /// The latest capacity in requests a second, or zero if there is none.
    pub fn rps(&self) -> f64 {
        self.latest.map_or(0.0, |capacity| capacity.rps)
    }

    /// An estimate's throughput in requests a second, and its relative error.
    pub fn in_requests(&self, estimate: CapacityEstimate) -> (f64, f64) {
        match estimate.throughput {
            Throughput::Tokens(tps) => (tps / self.length.mean(), estimate.error.hypot(self.length.error())),
            Throughput::Requests(rps) => (rps, estimate.error),
        }
    }

    pub fn set(&mut self, estimate: CapacityEstimate) {
        let (max_rate, (measured, error)) = (self.max_rate, self.in_requests(estimate));
        let sustained = self.rate_limit.and_then(|limit| limit.exceeded_by(measured.min(max_rate)));
        let (rps, error) = (sustained.unwrap_or(measured).min(max_rate), error.hypot(MIN_ERROR));
        let bound = match estimate.bound {
            Some(Bound::Unfinished) => estimate.bound,
            _ if sustained.is_some() => Some(Bound::RateLimit),
            _ if rps.max(self.send_rate.rate) >= max_rate * AT_MAX_RATE => Some(Bound::MaxRate),
            bound => bound,
        };
        self.latest = (rps > 0.0).then(|| Capacity {
            rps,
            low: Some(rps * (-error).exp()),
            high: bound.is_none().then(|| rps * error.hypot(estimate.headroom).exp()),
            output_tps: self.length.is_counted.then(|| rps * self.length.mean()),
            users: Some(estimate.users),
            bound,
        });
    }
}
