//! Divides the limits of a tune among its sweeps.

use std::time::Duration;

use crate::base::units::{Count, Price, Span, Time};
use crate::plan::Limits;
use crate::report::Report;

/// A sweep gets at least this long if that much is left, since a shorter one would show little.
const MIN_SHARE_OF_TIME: Duration = Duration::from_secs(20);
/// No server is started unless this long would be left for its sweep.
const MIN_SWEEP_TIME: Duration = Duration::from_secs(3);
/// No server is started unless the limits allow this many more requests.
const MIN_REQUESTS: u64 = 30;

/// What is left of a tune's limits on time, requests, tokens and cost. Times count from the start of the command.
#[derive(Debug, Clone)]
pub struct Allowance {
    deadline: Option<Time>,
    requests: Option<u64>,
    tokens: Option<u64>,
    /// The mean tokens of a request in the latest run.
    request_tokens: u64,
    money: Option<Price>,
    /// The mean cost of a request in the latest run.
    request_cost: f64,
    /// How long the latest server took to start and warm up.
    pub start_time: Duration,
    /// How long the latest server took to stop.
    pub stop_time: Duration,
}

impl Allowance {
    /// All of the `limits`.
    pub fn new(limits: &Limits) -> Self {
        Self {
            deadline: limits.max_time.map(|time| time.0),
            requests: limits.max_requests.map(Count::get),
            tokens: limits.max_total_tokens.map(Count::get),
            request_tokens: 1,
            money: limits.max_cost,
            request_cost: 0.0,
            start_time: Duration::ZERO,
            stop_time: Duration::ZERO,
        }
    }

    /// The time that is left at `now`, without that for stopping a server. `None` if there is no limit.
    pub fn time_left(&self, now: Time) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.saturating_sub(now + self.stop_time))
    }

    /// Whether too little is left at `now` to start another server and sweep it.
    pub fn is_spent(&self, now: Time) -> bool {
        let is_late = self.time_left(now).is_some_and(|left| left < self.start_time + MIN_SWEEP_TIME);
        let lacks = |left: Option<u64>, least: u64| left.is_some_and(|left| left < least);
        is_late
            || lacks(self.requests, MIN_REQUESTS)
            || lacks(self.tokens, MIN_REQUESTS * self.request_tokens)
            || self.money.is_some_and(|left| left.get() <= MIN_REQUESTS as f64 * self.request_cost)
    }

    /// Sets the `limits` of a run that begins at `now`, on a server that has started, to this `share` of what is left.
    pub fn limit(&self, limits: &mut Limits, now: Time, share: f64) {
        let time_for_run = |left: Duration| {
            let overhead = self.start_time + self.stop_time;
            Span((left + overhead).mul_f64(share).saturating_sub(overhead).max(left.min(MIN_SHARE_OF_TIME)))
        };
        let part = |left: u64| Count::new(((left as f64 * share) as u64).max(1));
        limits.max_time = self.time_left(now).map(|left| time_for_run(left.max(MIN_SWEEP_TIME)));
        limits.max_requests = self.requests.and_then(part);
        limits.max_total_tokens = self.tokens.and_then(part);
        limits.max_cost = self.money.map(|left| left.times(share));
    }

    /// Subtracts the requests, the tokens and the money that a run has used.
    pub fn spend(&mut self, report: &Report) {
        let (requests, tokens) = (report.attempts.total(), report.total_tokens.unwrap_or(0));
        self.requests = self.requests.map(|left| left.saturating_sub(requests));
        self.tokens = self.tokens.map(|left| left.saturating_sub(tokens));
        self.request_tokens = tokens.div_ceil(requests.max(1));
        let cost = report.total_cost.unwrap_or(0.0);
        self.money = self.money.map(|left| left.minus(cost));
        self.request_cost = cost / requests.max(1) as f64;
    }
}
