//! The wording of sizing: replicas, GPUs and cost.

use loadline_shared::base::format::{count, number, per_second};
use loadline_shared::plan::By;
use loadline_shared::report::Report;

use super::Fact;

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
            format!(", if each is limited to {}", count(slo_load.load.low as u64, "concurrent request"))
        });
        format!(
            "{} to serve {} within the objectives, at a safe {} each{}",
            number(replicas as f64),
            per_second(demand.get()),
            per_second(supply.least_rps),
            cap.unwrap_or_default(),
        )
    });
    let gpus = sizing.total_gpus.map(|gpus| count(gpus, "GPU"));
    let hourly = sizing.total_cost_per_hour.map(|total| format!("{} per hour", cost.money(total)));
    let total = gpus.into_iter().chain(hourly).reduce(|gpus, hourly| format!("{gpus} and {hourly}"));
    let per_gpu = sizing.output_tps_per_gpu.map(|tps| format!("{} output tokens/s", number(tps)));
    let of_tokens = sizing.cost_per_million_output_tokens;
    let of_tokens = of_tokens.map(|price| format!("{} per million output tokens", cost.money(price)));
    let lines = [("Replicas", replicas), ("In total", total), ("Each GPU", per_gpu), ("Cost", of_tokens)];
    lines.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
}
