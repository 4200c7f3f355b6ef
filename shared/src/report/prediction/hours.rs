//! Sizes a deployment hour by hour, from a trace or from a table of demand.

use serde::Serialize;

use super::simulator::{RatedEngine, Simulator};
use super::steady::SteadyAnswer;
use crate::base::stats::ratio;
use crate::base::text::Invalid;
use crate::base::units::HOUR_S;
use crate::model::{Request, replay_fleet};
use crate::plan::{Cost, Replicas};
use crate::report::sizing::ReplicaCount;

/// The most hours that are sized, which are those of a leap year.
pub const MAX_HOURS: usize = 366 * 24;
const HOUR_MS: f64 = HOUR_S * 1e3;
/// A part of an hour at the end of a trace counts as at least this many seconds.
const MIN_SECONDS: f64 = 1.0;

/// The replicas for one hour.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Hour {
    /// What the table calls the hour, or the hour's start in a trace, such as `13:00`.
    pub name: String,
    /// The mean requests a second.
    pub rps: f64,
    /// The length of the hour, which is under 1 for the last one of a trace.
    pub hours: f64,
    /// The replicas that meet the objectives at the low end of the intervals, with the spare ones. It is `None` if no
    /// number is sure to.
    pub replicas: Option<u64>,
    /// The replicas that most likely meet the objectives, with the spare ones. It is `None` if no number does.
    pub likely_replicas: Option<u64>,
}

/// The replicas for each hour, and what scaling with the demand saves. A total is `None` if any hour has no `replicas`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct HourlySizing {
    /// The hours, in order.
    pub each: Vec<Hour>,
    /// The most replicas that any hour needs.
    pub peak_replicas: Option<u64>,
    /// The sum of each hour's replicas.
    pub replica_hours: Option<f64>,
    /// The same sum, if every hour had `peak_replicas`.
    pub replica_hours_at_peak: Option<f64>,
    /// The cost of `replica_hours`.
    pub cost: Option<f64>,
    /// The cost of `replica_hours_at_peak`.
    pub cost_at_peak: Option<f64>,
    /// What the API would charge for the same requests.
    pub api_cost: Option<f64>,
}

impl Hour {
    pub(super) fn new(name: String, rps: f64, hours: f64, needed: ReplicaCount, cost: Cost) -> Self {
        let ReplicaCount { safe, likely } = needed.with_spares(cost);
        Self { name, rps, hours, replicas: safe, likely_replicas: likely }
    }
}

impl HourlySizing {
    /// Adds up the hours. An API charges `api_price` for a mean request.
    pub(super) fn new(each: Vec<Hour>, cost: Cost, api_price: Option<f64>) -> Self {
        let replica_hours: Option<f64> =
            each.iter().map(|hour| Some(hour.replicas? as f64 * hour.hours)).sum();
        let peak_replicas = replica_hours.and(each.iter().filter_map(|hour| hour.replicas).max());
        let replica_hours_at_peak =
            peak_replicas.map(|peak| each.iter().map(|hour| peak as f64 * hour.hours).sum());
        let priced = |replica_hours: Option<f64>| Some(replica_hours? * cost.cost_per_hour?.get());
        let requests: f64 = each.iter().map(|hour| hour.rps * hour.hours * HOUR_S).sum();
        Self {
            cost: priced(replica_hours),
            cost_at_peak: priced(replica_hours_at_peak),
            api_cost: api_price.map(|price| price * requests),
            each,
            peak_replicas,
            replica_hours,
            replica_hours_at_peak,
        }
    }
}

impl Simulator<'_> {
    /// The replicas for each hour of a trace that has these `requests`. Each hour is played from an empty fleet.
    pub fn hours_of_trace(&self, steady: &SteadyAnswer, requests: &[Request]) -> Result<Vec<Hour>, Invalid> {
        let length_ms = requests.last().map_or(0.0, |last| last.at_ms);
        let count = (length_ms / HOUR_MS) as usize + 1;
        if count > MAX_HOURS {
            return Err(Invalid::new("the trace lasts over a year", "Predict a shorter part of it"));
        }
        let [_, likely, slow] = self.scenarios(steady);
        let hour = |nth: usize| {
            let from_ms = nth as f64 * HOUR_MS;
            let [from, until] =
                [from_ms, from_ms + HOUR_MS].map(|ms| requests.partition_point(|request| request.at_ms < ms));
            let (requests, seconds) =
                (&requests[from..until], ((length_ms - from_ms).min(HOUR_MS) / 1e3).max(MIN_SECONDS));
            let rps = ratio(requests.len() as f64, seconds).unwrap_or(0.0);
            let likely = self.fewest_replicas(likely, requests, (rps / likely.capacity) as u32);
            let safe = likely
                .filter(|_| !self.is_open_below())
                .and_then(|least| self.fewest_replicas(slow, requests, least));
            let needed = ReplicaCount { safe: safe.map(u64::from), likely: likely.map(u64::from) };
            Hour::new(format!("{nth}:00"), rps, seconds / HOUR_S, needed, self.question.plan.cost)
        };
        Ok((0..count).map(hour).collect())
    }

    /// The fewest replicas, from `least` up, on which `requests` meet the objectives. Returns `None` if they miss one even
    /// with a replica for each request.
    fn fewest_replicas(&self, rated: RatedEngine, requests: &[Request], least: u32) -> Option<u32> {
        let is_enough =
            |servers: u32| {
                self.meets_goals(&self.latencies(
                    replay_fleet(&rated.engine, (servers, self.question.balancer), requests).iter(),
                ))
            };
        let most = (requests.len() as u32).clamp(1, Replicas::MAX);
        let (mut too_few, mut enough) = (least.saturating_sub(1), least.max(1));
        while !is_enough(enough) {
            (too_few, enough) = (Some(enough).filter(|&tried| tried < most)?, (enough * 2).min(most));
        }
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            *(if is_enough(middle) { &mut enough } else { &mut too_few }) = middle;
        }
        Some(enough)
    }
}
