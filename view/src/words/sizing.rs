//! Sizing in words.

use loadline_shared::base::format::{count, number, per_second, price};
use loadline_shared::plan::By;
use loadline_shared::report::Report;

/// A labelled line for each figure that the cost asks for and the run can give.
pub fn sizing(report: &Report) -> Vec<(&'static str, String)> {
    let (Some(sizing), Some(supply)) = (report.sizing, report.supply()) else { return Vec::new() };
    let replicas = sizing.replicas.zip(report.meta.cost.demand).map(|(replicas, demand)| {
        let gpus = sizing.total_gpus.map(|gpus| format!(", with {} in all", count(gpus, "GPU")));
        let cost = sizing.total_cost_per_hour.map(|cost| format!(", for {} an hour", price(cost)));
        let (demand, each) = (per_second(demand.get()), per_second(supply.least_rps));
        // Users never queue up as requests at a rate do, so their rate holds only under that cap.
        let by_users = report.slo_load.as_ref().filter(|found| found.by == By::Concurrency);
        let cap =
            by_users.map(|found| format!(", if each is held to {}", count(found.load.low as u64, "user")));
        let totals: String = gpus.into_iter().chain(cost).chain(cap).collect();
        ("Replicas", format!("{} to serve {demand}, at {each} each{totals}", number(replicas as f64)))
    });
    let unknown = || ("Replicas", "no number is safe: the SLO load’s interval reaches down to zero".into());
    let replicas = replicas.or(report.meta.cost.demand.map(|_| unknown()));
    let per_gpu =
        sizing.output_tps_per_gpu.map(|tps| ("Each GPU", format!("{} output tokens/s", number(tps))));
    let cost = sizing.cost_per_million_output_tokens;
    let cost = cost.map(|cost| ("Cost", format!("{} for a million output tokens", price(cost))));
    [replicas, per_gpu, cost].into_iter().flatten().collect()
}
