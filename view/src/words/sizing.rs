//! The wording of sizing: replicas, GPUs and cost.

use loadline_shared::base::format::{count, figure, number, per_second};
use loadline_shared::plan::By;
use loadline_shared::report::Report;
use loadline_shared::report::sizing::Sizing;

use super::Fact;

/// A line for each sizing figure that the user asked for and the run can give.
pub fn sizing(report: &Report) -> Vec<Fact> {
    let cost = report.meta.cost;
    let (Some(sizing), Some(supply)) = (report.sizing, report.supply()) else {
        let unknown = ("Replicas", "unknown, because no load is known to meet the objectives".into());
        return Vec::from_iter(cost.demand.map(|_| unknown));
    };
    let replicas = cost.demand.map(|demand| {
        let Some(replicas) = sizing.replicas else {
            let rough = Sizing::new(cost, supply.without_margin());
            let hourly = rough.total_cost_per_hour.map(|total| format!(" ({} per hour)", cost.money(total)));
            let replicas = figure(rough.replicas.map(|replicas| replicas as f64));
            return format!(
                "roughly {replicas}{}, but not confirmed, and with no safety margin",
                hourly.unwrap_or_default()
            );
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
