//! Tracks what a sweep has left of its limits on requests, tokens and cost, as a number of requests.

use super::Tick;
use crate::base::stats::ratio;
use crate::base::units::Count;
use crate::load::workload::Mix;
use crate::log::tokens::Tokens;
use crate::log::workload_info::WorkloadInfo;
use crate::plan::{ApiPrices, Plan};
use crate::summary::Summary;

/// The requests that the probe may have sent, besides one trial of each class.
const CALIBRATION_REQUESTS: u64 = 3;
/// Arrivals and lengths are random, so the sweep keeps back this many standard deviations of the requests that are
/// left.
const DEVIATIONS: f64 = 2.0;

#[derive(Debug, Clone, Copy)]
pub struct Spending {
    /// The requests that the limit allows after the probe. It is infinite without a limit.
    requests: f64,
    /// The tokens that the limit allows after the probe. It is infinite without a limit.
    tokens: f64,
    /// The tokens that a mean request reserves while it is in flight.
    asked_tokens: f64,
    /// The limit on cost, if there is one.
    money: Option<Money>,
    started: u64,
    in_flight: u64,
    retries: u64,
    used_tokens: Tokens,
    /// The number of requests that used `used_tokens`.
    billed: u64,
}

/// A limit on cost.
#[derive(Debug, Clone, Copy)]
struct Money {
    prices: ApiPrices,
    /// The amount that the limit allows after the probe.
    allowed: f64,
    /// The amount that a mean request reserves while it is in flight.
    asked: f64,
}

impl Spending {
    pub fn new(plan: &Plan, mix: &Mix, workload_info: &WorkloadInfo) -> Self {
        let after = |limit: Option<Count>, used: u64| {
            limit.map_or(f64::INFINITY, |limit| limit.get().saturating_sub(used) as f64)
        };
        let probes = if plan.target.probe { plan.classes.len() as u64 + CALIBRATION_REQUESTS } else { 0 };
        let template = f64::from(workload_info.lengths.template_tokens.unwrap_or(0));
        Self {
            requests: after(plan.limits.max_requests, probes),
            tokens: after(plan.limits.max_total_tokens, workload_info.probe_tokens),
            asked_tokens: (mix.input_tokens() + mix.output_tokens() + template).max(1.0),
            money: plan.limits.max_cost.zip(plan.cost.price).map(|(max_cost, prices)| Money {
                prices,
                allowed: max_cost.get() - workload_info.billed_for_probe().cost(prices),
                asked: prices.of_request(mix.input_tokens() + template, 0.0, mix.output_tokens()),
            }),
            started: 0,
            in_flight: 0,
            retries: 0,
            used_tokens: Tokens::default(),
            billed: 0,
        }
    }

    pub fn observe(&mut self, tick: &Tick<'_>) {
        (self.started, self.in_flight) = (tick.started, tick.in_flight);
        for tokens in
            tick.ended.iter().map(|record| record.billed_tokens()).filter(|tokens| tokens.total() > 0)
        {
            self.used_tokens += tokens;
            self.billed += 1;
        }
    }

    /// Takes the totals from the summary, which includes the retried attempts that no tick shows.
    pub fn settle(&mut self, summary: &Summary) {
        (self.retries, self.used_tokens) = (summary.history.attempts.retries, summary.history.used_tokens);
    }

    /// How many more requests the sweep can plan to send. It is infinite without a limit.
    pub fn requests_left(&self) -> f64 {
        let within = |allowed: f64, used: f64, asked: f64| {
            (allowed - used - self.in_flight as f64 * asked)
                / ratio(used, self.billed as f64).unwrap_or(asked)
        };
        let by_tokens = within(self.tokens, self.used_tokens.total() as f64, self.asked_tokens);
        let by_cost = self.money.map_or(f64::INFINITY, |money| {
            within(money.allowed, self.used_tokens.cost(money.prices), money.asked)
        });
        let left =
            (self.requests - (self.started + self.retries) as f64).min(by_tokens).min(by_cost).max(0.0);
        if left.is_finite() { (left - DEVIATIONS * left.sqrt()).max(0.0) } else { left }
    }
}
