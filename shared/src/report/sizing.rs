//! Sizing: the replicas that a demand needs, and the cost of tokens, at the SLO load.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::analysis::warning::NoSizing;
use crate::base::stats::ratio;
use crate::plan::Cost;

/// What one replica delivers within the SLO.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Supply {
    /// The requests a second at the SLO load.
    pub rps: f64,
    /// The requests a second at the low end of the SLO load's interval.
    pub least_rps: f64,
    /// The output tokens a second at the SLO load.
    pub output_tps: Option<f64>,
}

impl Supply {
    /// The same supply, as if the SLO load were known exactly.
    pub fn without_margin(self) -> Self {
        Self { least_rps: self.rps, ..self }
    }
}

/// The size and the cost of a deployment. A figure is `None` without the part of the plan's `[cost]` that it needs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sizing {
    /// The replicas that serve the demand, at the low end of the SLO load's interval. Also `None` if that end is zero.
    pub replicas: Option<u64>,
    /// The GPUs of all the replicas together.
    pub total_gpus: Option<u64>,
    /// The cost of all the replicas for an hour.
    pub total_cost_per_hour: Option<f64>,
    /// The output tokens a second for each GPU, at the SLO load.
    pub output_tps_per_gpu: Option<f64>,
    /// The cost of a million output tokens, at the SLO load.
    pub cost_per_million_output_tokens: Option<f64>,
}

impl Sizing {
    /// Sizes a deployment of replicas that each deliver `supply`.
    pub fn new(Cost { gpus, cost_per_hour, demand }: Cost, supply: Supply) -> Self {
        let replicas =
            demand.and_then(|demand| ratio(demand.get(), supply.least_rps)).map(|n| n.ceil() as u64);
        let (gpus, price) = (gpus.map(|gpus| gpus.get()), cost_per_hour.map(|price| price.get()));
        Self {
            replicas,
            total_gpus: replicas.zip(gpus).map(|(replicas, gpus)| replicas.saturating_mul(gpus)),
            total_cost_per_hour: replicas.zip(price).map(|(replicas, price)| replicas as f64 * price),
            output_tps_per_gpu: supply.output_tps.zip(gpus).map(|(tps, gpus)| tps / gpus as f64),
            cost_per_million_output_tokens: supply
                .output_tps
                .zip(price)
                .and_then(|(tps, price)| ratio(price * 1e6, tps * 3600.0)),
        }
    }
}

/// Why some of the sizing that `cost` asks for cannot be given.
pub(super) fn missing(cost: Cost, supply: Option<Supply>) -> Option<NoSizing> {
    let needs_tokens = cost.gpus.is_some() || cost.cost_per_hour.is_some();
    match supply {
        _ if cost.is_empty() => None,
        None => Some(NoSizing::NoSloLoad),
        Some(supply) if cost.demand.is_some() && Sizing::new(cost, supply).replicas.is_none() => {
            Some(NoSizing::IntervalReachesZero)
        }
        Some(supply) => (needs_tokens && supply.output_tps.is_none()).then_some(NoSizing::TokensNotCounted),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost() -> Cost {
        Cost { gpus: "4".parse().ok(), cost_per_hour: "$18".parse().ok(), demand: "500".parse().ok() }
    }

    #[test]
    fn replicas_are_rounded_up_and_the_price_is_of_one_replica() {
        let sizing = Sizing::new(cost(), Supply { rps: 71.0, least_rps: 67.8, output_tps: Some(5000.0) });
        assert_eq!((sizing.replicas, sizing.total_gpus), (Some(8), Some(32)));
        assert_eq!(sizing.total_cost_per_hour, Some(144.0));
        assert_eq!(
            (sizing.output_tps_per_gpu, sizing.cost_per_million_output_tokens),
            (Some(1250.0), Some(1.0))
        );
    }

    #[test]
    fn what_was_not_measured_sizes_nothing() {
        let sizing = Sizing::new(cost(), Supply { rps: 71.0, least_rps: 0.0, output_tps: None });
        assert_eq!((sizing.replicas, sizing.cost_per_million_output_tokens), (None, None));
    }

    #[test]
    fn a_demand_that_whole_replicas_just_meet_needs_none_to_spare() {
        let replicas =
            |least_rps| Sizing::new(cost(), Supply { rps: 130.0, least_rps, output_tps: None }).replicas;
        assert_eq!([replicas(125.0), replicas(124.0)], [Some(4), Some(5)]);
    }
}
