//! The wording of sizing: replicas, GPUs and cost.

use loadline_shared::base::format::{count, number, per_second, price};
use loadline_shared::plan::By;
use loadline_shared::report::Report;

use super::Fact;

/// A line for each sizing figure that the user asked for and the run can give.
pub fn sizing(report: &Report) -> Vec<Fact> {
    let (Some(sizing), Some(supply)) = (report.sizing, report.supply()) else { return Vec::new() };
    let replicas = sizing.replicas.zip(report.meta.cost.demand).map(|(replicas, demand)| {
        let gpus = sizing.total_gpus.map(|gpus| format!(", with {} in all", count(gpus, "GPU")));
        let cost = sizing.total_cost_per_hour.map(|cost| format!(", for {} an hour", price(cost)));
        let (demand, replica_rate) = (per_second(demand.get()), per_second(supply.least_rps));
        // A closed loop never builds the queue that open arrivals do, so its rate holds only with concurrency capped.
        let by_users = report.slo_load.as_ref().filter(|slo_load| slo_load.by == By::Concurrency);
        let cap = by_users
            .map(|slo_load| format!(", if each is held to {}", count(slo_load.load.low as u64, "user")));
        let totals: String = gpus.into_iter().chain(cost).chain(cap).collect();
        ("Replicas", format!("{} to serve {demand}, at {replica_rate} each{totals}", number(replicas as f64)))
    });
    let unknown = || ("Replicas", "no number is safe: the SLO load’s interval reaches down to zero".into());
    let replicas = replicas.or(report.meta.cost.demand.map(|_| unknown()));
    let per_gpu =
        sizing.output_tps_per_gpu.map(|tps| ("Each GPU", format!("{} output tokens/s", number(tps))));
    let cost = sizing.cost_per_million_output_tokens;
    let cost = cost.map(|cost| ("Cost", format!("{} for a million output tokens", price(cost))));
    [replicas, per_gpu, cost].into_iter().flatten().collect()
}
