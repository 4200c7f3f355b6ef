//! Sizing in words.

use super::{count, number, per_second};
use crate::report::Report;

/// Two decimals, or three significant figures for a price too small for those.
fn price(amount: f64) -> String {
    if (0.995..99.95).contains(&amount) { format!("{amount:.2}") } else { number(amount) }
}

/// A labelled line for each figure that the cost asks for and the run can give.
pub fn sizing(report: &Report) -> Vec<(&'static str, String)> {
    let (Some(sizing), Some(supply)) = (report.sizing, report.supply()) else { return Vec::new() };
    let replicas = sizing.replicas.zip(report.meta.cost.demand).map(|(replicas, demand)| {
        let gpus = sizing.total_gpus.map(|gpus| format!(", with {} in all", count(gpus, "GPU")));
        let cost = sizing.total_cost_per_hour.map(|cost| format!(", for {} an hour", price(cost)));
        let (demand, each) = (per_second(demand.get()), per_second(supply.least_rps));
        let totals: String = gpus.into_iter().chain(cost).collect();
        ("Replicas", format!("{} to serve {demand}, at {each} each{totals}", number(replicas as f64)))
    });
    let per_gpu =
        sizing.output_tps_per_gpu.map(|tps| ("Each GPU", format!("{} output tokens/s", number(tps))));
    let cost = sizing.cost_per_million_output_tokens;
    let cost = cost.map(|cost| ("Cost", format!("{} for a million output tokens", price(cost))));
    [replicas, per_gpu, cost].into_iter().flatten().collect()
}
