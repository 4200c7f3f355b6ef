//! The wording of the latency budget, the cold start, the conditions of an SLO and the server's metrics.

use loadline_shared::analysis::{StageStanding, StepReport};
use loadline_shared::base::format::{count, figure, milliseconds, number, percent};
use loadline_shared::base::stats::Distribution;

use loadline_shared::log::step::StepKind;
use loadline_shared::plan::By;
use loadline_shared::plan::slo::Objective;
use loadline_shared::report::Report;
use loadline_shared::summary::server_metrics::ServerFigures;

use super::{Fact, load, load_by, with_class, within};

/// Writes a load in the run's unit, which is users or requests a second.
pub(crate) fn level_in(report: &Report, value: f64) -> String {
    let by =
        if report.steps.judged().any(|step| step.concurrency.is_some()) { By::Concurrency } else { By::Rate };
    if value.is_finite() { load_by(by, value) } else { "all at once".into() }
}

/// A line for each stage that exceeds its ceiling, then for each whose tail widens, from the lowest load up.
pub fn budget(report: &Report) -> Vec<Fact> {
    let mut at_risk: Vec<&StageStanding> =
        report.stages.iter().filter(|standing| standing.breaks_at.or(standing.widens_at).is_some()).collect();
    let order =
        |standing: &StageStanding| (standing.breaks_at.is_none(), standing.breaks_at.or(standing.widens_at));
    at_risk.sort_by(|a, b| order(a).partial_cmp(&order(b)).unwrap_or(std::cmp::Ordering::Equal));
    let line = |standing: &StageStanding| {
        let breaks =
            standing.breaks_at.map(|level| format!("goes over its ceiling at {}", level_in(report, level)));
        let widens = standing.widens_at.map(|level| {
            format!(
                "has a growing tail latency from {}, where it is still under its ceiling",
                level_in(report, level)
            )
        });
        let trouble = breaks.into_iter().chain(widens).collect::<Vec<_>>().join(", and ");
        (
            "Budget",
            format!("the stage {} {trouble}", with_class(report, standing.stage.clone(), &standing.class)),
        )
    };
    at_risk.into_iter().map(line).collect()
}

/// The line on the latency of the run's first request, which shows a cold start.
pub fn cold_start(report: &Report) -> Option<Fact> {
    let first = report.cold_start?;
    let ttft = first.ttft_ms.map(|ttft| format!(" (TTFT {})", milliseconds(Some(ttft)))).unwrap_or_default();
    let counted = if first.measured { "is included in" } else { "is left out of" };
    Some((
        "Cold start",
        format!("the first request took {}{ttft}, and {counted} the figures", milliseconds(first.e2el_ms)),
    ))
}

/// A class's objectives, and the load, lengths and clock under which they were judged in `step`.
pub fn conditions(report: &Report, step: &StepReport, class: &str) -> Vec<Fact> {
    let Some((slo, figures)) = report.meta.slo.get(class).zip(step.classes.get(class)) else {
        return Vec::new();
    };
    let objectives = slo.objectives().iter().map(|&objective| match objective {
        Objective::Latency { limit, .. } => within(objective, limit),
        Objective::Errors(share) => format!("at most {share} of requests fail"),
        Objective::Correct(share) => super::at_least_correct(share),
    });
    let lengths = |spread: Option<Distribution>| match spread {
        Some(spread) if Some(spread.p50) != spread.max || spread.mean != spread.p50 => {
            format!(
                "{} tokens at p50 and {} at p99",
                number(spread.p50.round()),
                figure(spread.p99.map(f64::round))
            )
        }
        spread => spread.map_or("unknown length".into(), |spread| count(spread.p50 as u64, "token")),
    };
    let arrivals = match step.kind {
        StepKind::Rate | StepKind::Pattern => {
            format!("{}, with {} arrivals", load(step), report.meta.arrival)
        }
        StepKind::Trace => format!("{}, at the trace’s own times", load(step)),
        _ => load(step),
    };
    let start = if step.kind.is_open() { "should have been sent" } else { "is first sent" };
    let streamed = if report.meta.streamed { "streamed" } else { "not streamed" };
    let (prompts, replies) = (lengths(figures.input_tokens), lengths(figures.output_tokens));
    let clock = format!("latency runs from when a request {start} until the reply reaches this machine");
    vec![
        ("Objectives", with_class(report, objectives.collect::<Vec<_>>().join(", "), class)),
        (
            "Conditions",
            match report.meta.api.generates() {
                true => format!(
                    "{arrivals}; prompts of {prompts}, replies of {replies} (as the server counts them, with any chat template); {streamed}"
                ),
                false => format!("{arrivals}; the {} API; {streamed}", report.meta.api),
            },
        ),
        ("Timing", clock),
    ]
}

/// The line on the server's own metrics in a step. `None` if the server reported none.
pub fn server_figures(server: ServerFigures) -> Option<Fact> {
    let parts = [
        server.running.map(|requests| format!("{} requests running", number(requests))),
        server.waiting.map(|requests| format!("{} waiting", number(requests))),
        server.queue_ms.map(|ms| format!("{} in the queue", milliseconds(Some(ms)))),
        server.kv_use.map(|share| format!("KV cache {} full", percent(share))),
        server.cache_hit_rate.map(|share| format!("{} cache hits", percent(share))),
        server.gpu_use.map(|share| format!("GPUs {} busy", percent(share))),
        server.gpu_watts.map(|watts| format!("{} W", figure(Some(watts)))),
    ];
    let means: Vec<String> = parts.into_iter().flatten().collect();
    let means = (!means.is_empty()).then(|| format!("on average {}", means.join(", ")));
    let preemptions = server.preemptions.map(|preemptions| count(preemptions as u64, "preemption"));
    let clauses: Vec<String> = means.into_iter().chain(preemptions).collect();
    (!clauses.is_empty()).then(|| ("Server stats", clauses.join("; ")))
}
