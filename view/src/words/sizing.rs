//! The wording of sizing: replicas, GPUs and cost.

use loadline_shared::base::format::{count, number, per_second};
use loadline_shared::plan::{By, Cost};
use loadline_shared::report::Report;
use loadline_shared::report::sizing::{Sizing, Supply};

use super::{Fact, listed};

/// A line for each sizing figure that the user asked for and the run can give.
pub fn sizing(report: &Report) -> Vec<Fact> {
    let cost = report.meta.cost;
    let (Some(sizing), Some(supply)) = (report.sizing, report.supply()) else {
        let unknown = ("Replicas", "unknown, because no load is known to meet the objectives".into());
        return Vec::from_iter(cost.demand.map(|_| unknown));
    };
    let replicas = cost.demand.map(|demand| {
        // A count without a safety margin is not given: it would look cheaper than the count from a longer run.
        let Some(replicas) = sizing.replicas else {
            return "unknown, because this run cannot confirm that any load meets the objectives".into();
        };
        // A closed loop never builds the queue that open arrivals do, so its rate holds only with concurrency capped.
        let by_users = report.slo_load.as_ref().filter(|slo_load| slo_load.by == By::Concurrency);
        let cap = by_users.map(|slo_load| {
            let users = (supply.per_replica(slo_load.load.low) as u64).max(1);
            format!(", if each is limited to {}", count(users, "concurrent request"))
        });
        format!(
            "{}{} to serve {} within the objectives, at a safe {} each{}",
            number(replicas as f64),
            spares(cost),
            per_second(demand.get()),
            per_second(supply.per_replica(supply.least_rps)),
            cap.unwrap_or_default(),
        )
    });
    replicas.map(|text| ("Replicas", text)).into_iter().chain(costs(cost, &sizing, supply)).collect()
}

/// The words that follow a number of replicas if some of them are spare, such as ` (2 of them spare)`.
pub(super) fn spares(cost: Cost) -> String {
    cost.spare
        .filter(|&spare| spare > 0)
        .map(|spare| format!(" ({} of them spare)", number(spare.into())))
        .unwrap_or_default()
}

/// The lines on the GPUs and the costs of replicas like those that delivered `supply`.
pub(super) fn costs(cost: Cost, sizing: &Sizing, supply: Supply) -> Vec<Fact> {
    let each_of = |amounts: &[(Option<f64>, &str)]| {
        let known =
            amounts.iter().filter_map(|&(amount, unit)| Some(format!("{} per {unit}", cost.money(amount?))));
        Some(listed(&known.collect::<Vec<_>>())).filter(|text| !text.is_empty())
    };
    let gpus = sizing.total_gpus.map(|gpus| count(gpus, "GPU"));
    let total = gpus.into_iter().chain(each_of(&[(sizing.total_cost_per_hour, "hour")]));
    let of_units = each_of(&[
        (sizing.cost_per_million_output_tokens, "million output tokens"),
        (sizing.cost_per_million_tokens, "million tokens with input"),
        (sizing.cost_per_thousand_requests, "thousand requests"),
    ]);
    let lines = [
        ("In total", total.reduce(|gpus, hourly| format!("{gpus} and {hourly}"))),
        ("Each GPU", sizing.output_tps_per_gpu.map(|tps| format!("{} output tokens/s", number(tps)))),
        ("Cost", of_units),
        (
            "API cost",
            each_of(&[
                (sizing.api_cost_per_thousand_requests, "thousand requests"),
                (sizing.api_cost_per_hour, "hour"),
            ]),
        ),
        ("Break-even", break_even(cost, sizing, supply)),
    ];
    lines.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
}

/// From which demand hosting is cheaper than the API. `None` unless both have a price.
fn break_even(cost: Cost, sizing: &Sizing, supply: Supply) -> Option<String> {
    cost.price.and(cost.cost_per_hour)?;
    Some(match sizing.break_even_rps {
        Some(rps) => format!("hosting first costs no more than the API at a steady {}", per_second(rps)),
        None if cost.mixes_currencies() => {
            "unknown, because the two prices are in different currencies".into()
        }
        None if supply.least_rps == 0.0 || supply.tokens.is_none() => "unknown".into(),
        None => "none, because the API costs less than a replica at its safe load".into(),
    })
}
