//! Sizing: the replicas that a demand needs, and the cost of tokens, at the SLO load.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::analysis::warning::NoSizing;
use crate::analysis::{Figures, Steps};
use crate::base::stats::ratio;
use crate::base::units::HOUR_S;
use crate::plan::Cost;
use crate::plan::endpoint::Api;

/// What the measured server delivers within the SLO. The plan's GPUs and price are for all of that server.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Supply {
    /// The requests a second at the SLO load.
    pub rps: f64,
    /// The requests a second at the low end of the SLO load's interval.
    pub least_rps: f64,
    /// The output tokens a second at the SLO load.
    pub output_tps: Option<f64>,
    /// The tokens of a mean request, if they were counted.
    pub tokens: Option<RequestTokens>,
    /// The number of replicas among which the load was spread. It is 1 for a single URL.
    pub measured_replicas: u64,
}

impl Supply {
    /// The share of one replica in an `amount` of the measured server.
    pub fn per_replica(self, amount: f64) -> f64 {
        amount / self.measured_replicas as f64
    }

    /// The same supply, as if the SLO load were known exactly.
    pub fn without_margin(self) -> Self {
        Self { least_rps: self.rps, ..self }
    }
}

/// The mean tokens of a request.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct RequestTokens {
    /// The tokens of the prompt.
    pub input: f64,
    /// The part of `input` that earlier prompts had too, and that an API would charge as cached.
    pub cached: f64,
    /// The tokens of the reply.
    pub output: f64,
}

impl RequestTokens {
    /// The means over the judged `steps`. Returns `None` if their tokens were not counted.
    pub(super) fn of(steps: &Steps, api: Api) -> Option<Self> {
        let mean = |tokens: fn(&Figures) -> Option<f64>| {
            let each = steps
                .sound()
                .filter_map(|step| Some((tokens(&step.figures)?, step.figures.requests.ok as f64)));
            let (sum, requests) =
                each.fold((0.0, 0.0), |(sum, all), (mean, requests)| (sum + mean * requests, all + requests));
            ratio(sum, requests)
        };
        Some(Self {
            input: mean(|figures| Some(figures.input_tokens?.mean))?,
            cached: mean(|figures| Some(figures.input_tokens?.mean * figures.best_cache_hit_rate?))
                .unwrap_or(0.0),
            output: mean(|figures| Some(figures.output_tokens?.mean)).or(api.has_items().then_some(0.0))?,
        })
    }

    /// What the API of `cost` charges for such a request. Returns `None` if its prices are in another currency than the
    /// server's.
    pub(super) fn api_price(self, cost: Cost) -> Option<f64> {
        Some(cost.price.filter(|_| !cost.mixes_currencies())?.of_request(
            self.input,
            self.cached,
            self.output,
        ))
    }
}

/// The replicas that a demand needs. A count is `None` if no number of replicas is known to be enough.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct ReplicaCount {
    /// The count at the low end of the SLO load's interval.
    pub safe: Option<u64>,
    /// The count at the SLO load itself.
    pub likely: Option<u64>,
}

impl ReplicaCount {
    /// The counts with the spare replicas of `cost`.
    pub fn with_spares(self, cost: Cost) -> Self {
        let add =
            |count: Option<u64>| count.map(|count| count.saturating_add(cost.spare.unwrap_or(0).into()));
        Self { safe: add(self.safe), likely: add(self.likely) }
    }
}

/// The replicas that serve `demand` if each takes `rps`. There is at least one.
pub(super) fn replicas_for(demand: f64, rps: f64) -> Option<u64> {
    Some((ratio(demand, rps)?.ceil() as u64).max(1))
}

/// The size and the cost of a deployment. A figure is `None` without the part of the plan's `[cost]` that it needs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sizing {
    /// The replicas that serve the demand at the low end of the SLO load's interval, with the spare ones. Also `None` if
    /// that end is zero.
    pub replicas: Option<u64>,
    /// The replicas that serve the demand at the SLO load itself, with the spare ones. This count has no safety margin.
    pub likely_replicas: Option<u64>,
    /// The GPUs of all the replicas together.
    pub total_gpus: Option<u64>,
    /// The cost of all the replicas for an hour.
    pub total_cost_per_hour: Option<f64>,
    /// The output tokens a second for each GPU, at the SLO load.
    pub output_tps_per_gpu: Option<f64>,
    /// The cost of a million output tokens, at the SLO load.
    pub cost_per_million_output_tokens: Option<f64>,
    /// The cost of a million tokens of prompts and replies together, at the SLO load.
    pub cost_per_million_tokens: Option<f64>,
    /// The cost of a thousand requests, at the SLO load.
    pub cost_per_thousand_requests: Option<f64>,
    /// What the API charges for a thousand requests.
    pub api_cost_per_thousand_requests: Option<f64>,
    /// What the API charges for an hour of the demand.
    pub api_cost_per_hour: Option<f64>,
    /// The lowest demand, in requests a second, at which the replicas cost no more than the API. Also `None` if the API is
    /// cheaper at any demand.
    pub break_even_rps: Option<f64>,
}

impl Sizing {
    /// Sizes a deployment of replicas like those that delivered `supply`.
    pub fn new(cost: Cost, supply: Supply) -> Self {
        let count = |rps: f64| replicas_for(cost.demand?.get(), supply.per_replica(rps));
        let needed = ReplicaCount { safe: count(supply.least_rps), likely: count(supply.rps) };
        Self::of_replicas(needed.with_spares(cost), cost, supply)
    }

    /// The figures of a deployment whose `count` of replicas, with the spare ones, is already known.
    pub(super) fn of_replicas(count: ReplicaCount, cost: Cost, supply: Supply) -> Self {
        let (gpus, price) = (cost.gpus.map(|gpus| gpus.get()), cost.cost_per_hour.map(|price| price.get()));
        let cost_of = |amount: f64, each_second: Option<f64>| ratio(price? * amount, each_second? * HOUR_S);
        let api_price = supply.tokens.and_then(|tokens| tokens.api_price(cost));
        let all_tps =
            supply.tokens.map(|tokens| tokens.input * supply.rps + supply.output_tps.unwrap_or(0.0));
        // At this rate, the API charges as much as one replica costs.
        let paying_rps = api_price.and_then(|api_price| cost_of(supply.per_replica(1.0), Some(api_price)));
        Self {
            replicas: count.safe,
            likely_replicas: count.likely,
            total_gpus: count
                .safe
                .zip(gpus)
                .map(|(replicas, gpus)| replicas.saturating_mul(gpus).div_ceil(supply.measured_replicas)),
            total_cost_per_hour: count
                .safe
                .zip(price)
                .map(|(replicas, price)| replicas as f64 * supply.per_replica(price)),
            output_tps_per_gpu: supply.output_tps.zip(gpus).map(|(tps, gpus)| tps / gpus as f64),
            cost_per_million_output_tokens: cost_of(1e6, supply.output_tps),
            cost_per_million_tokens: cost_of(1e6, all_tps),
            cost_per_thousand_requests: cost_of(1e3, Some(supply.rps)),
            api_cost_per_thousand_requests: api_price.map(|api_price| api_price * 1e3),
            api_cost_per_hour: api_price
                .zip(cost.demand)
                .map(|(api_price, demand)| api_price * demand.get() * HOUR_S),
            break_even_rps: paying_rps.and_then(|rps| {
                break_even(rps, supply.per_replica(supply.least_rps), cost.spare.unwrap_or(0).into())
            }),
        }
    }
}

/// The lowest demand that pays for its replicas and so many `spare` ones. Each replica is paid for by `paying_rps`, and
/// each working one takes `rps`.
fn break_even(paying_rps: f64, rps: f64, spare: f64) -> Option<f64> {
    let working = ratio(spare * paying_rps, rps - paying_rps)?.ceil().max(1.0);
    Some((working + spare) * paying_rps)
}

/// Why some of the sizing that `cost` asks for cannot be given.
pub(super) fn missing(cost: Cost, supply: Option<Supply>, api: Api) -> Option<NoSizing> {
    let needs_tokens =
        cost.price.is_some() || (api.generates() && (cost.gpus.is_some() || cost.cost_per_hour.is_some()));
    match supply {
        _ if cost.is_empty() => None,
        None => cost.asks_for_sizing().then_some(NoSizing::NoSloLoad),
        Some(supply) if cost.demand.is_some() && Sizing::new(cost, supply).replicas.is_none() => {
            Some(NoSizing::IntervalReachesZero)
        }
        Some(supply) => (needs_tokens && supply.output_tps.is_none() && supply.tokens.is_none())
            .then_some(NoSizing::TokensNotCounted),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost() -> Cost {
        Cost {
            gpus: "4".parse().ok(),
            cost_per_hour: "$18".parse().ok(),
            demand: "500".parse().ok(),
            ..Cost::default()
        }
    }

    /// A replica that takes 10 req/s of 900 tokens in and 100 out, and is sure to take 8.
    const SUPPLY: Supply = Supply {
        measured_replicas: 1,
        rps: 10.0,
        least_rps: 8.0,
        output_tps: Some(1000.0),
        tokens: Some(RequestTokens { input: 900.0, cached: 500.0, output: 100.0 }),
    };

    #[test]
    fn spare_replicas_are_added_and_paid_for() {
        let sizing = Sizing::new(Cost { spare: Some(2), ..cost() }, SUPPLY);
        assert_eq!(
            (sizing.replicas, sizing.likely_replicas, sizing.total_cost_per_hour),
            (Some(65), Some(52), Some(1170.0))
        );
    }

    #[test]
    fn requests_and_tokens_of_both_kinds_have_a_cost() {
        let sizing = Sizing::new(cost(), SUPPLY);
        assert_eq!(
            (sizing.cost_per_thousand_requests, sizing.cost_per_million_tokens),
            (Some(0.5), Some(0.5))
        );
    }

    #[test]
    fn hosting_breaks_even_once_the_demand_pays_for_the_spare_replicas_too() {
        let break_even = |prices: &str, spare: u32| {
            let sizing =
                Sizing::new(Cost { price: prices.parse().ok(), spare: Some(spare), ..cost() }, SUPPLY);
            sizing.break_even_rps.map(f64::round)
        };
        // A request costs $0.001 at these prices, so 5 req/s pay for a replica. Two that work can carry one spare.
        let prices = "input=1,cached=0.2,output=5";
        assert_eq!([break_even(prices, 0), break_even(prices, 1)], [Some(5.0), Some(15.0)]);
        assert_eq!(break_even("input=0.5,output=1", 0), None);
    }

    #[test]
    fn replicas_are_rounded_up_and_the_price_is_of_one_replica() {
        let sizing = Sizing::new(
            cost(),
            Supply {
                rps: 71.0,
                least_rps: 67.8,
                output_tps: Some(5000.0),
                tokens: None,
                measured_replicas: 1,
            },
        );
        assert_eq!((sizing.replicas, sizing.total_gpus), (Some(8), Some(32)));
        assert_eq!(sizing.total_cost_per_hour, Some(144.0));
        assert_eq!(
            (sizing.output_tps_per_gpu, sizing.cost_per_million_output_tokens),
            (Some(1250.0), Some(1.0))
        );
    }

    #[test]
    fn what_was_not_measured_sizes_nothing() {
        let sizing = Sizing::new(
            cost(),
            Supply { rps: 71.0, least_rps: 0.0, output_tps: None, tokens: None, measured_replicas: 1 },
        );
        assert_eq!((sizing.replicas, sizing.cost_per_million_output_tokens), (None, None));
    }

    #[test]
    fn a_demand_that_whole_replicas_just_meet_needs_none_to_spare() {
        let replicas = |least_rps| {
            Sizing::new(
                cost(),
                Supply { rps: 130.0, least_rps, output_tps: None, tokens: None, measured_replicas: 1 },
            )
            .replicas
        };
        assert_eq!([replicas(125.0), replicas(124.0)], [Some(4), Some(5)]);
    }
}
