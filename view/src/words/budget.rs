//! Where the time goes, in words: the diagnosis, the stages, and the conditions under which an SLO is judged.

use loadline_shared::analysis::{StageStanding, StepReport};
use loadline_shared::base::format::{count, figure, milliseconds, number, percent};
use loadline_shared::base::stats::Distribution;
use loadline_shared::base::units::to_ms;
use loadline_shared::log::step::StepKind;
use loadline_shared::plan::By;
use loadline_shared::plan::slo::Objective;
use loadline_shared::report::Report;
use loadline_shared::summary::server_metrics::ServerFigures;

use super::{in_class, load, load_by, subject};

/// One of a run's loads.
pub fn level_in(report: &Report, value: f64) -> String {
    let by =
        if report.steps.judged().any(|step| step.concurrency.is_some()) { By::Concurrency } else { By::Rate };
    if value.is_finite() { load_by(by, value) } else { "all at once".into() }
}

/// A labelled line for each stage that breaks its ceiling or widens, from the lowest load up.
pub fn budget(report: &Report) -> Vec<(&'static str, String)> {
    let mut moving: Vec<&StageStanding> =
        report.stages.iter().filter(|own| own.breaks_at.or(own.widens_at).is_some()).collect();
    let order = |own: &StageStanding| (own.breaks_at.is_none(), own.breaks_at.or(own.widens_at));
    moving.sort_by(|a, b| order(a).partial_cmp(&order(b)).unwrap_or(std::cmp::Ordering::Equal));
    let line = |own: &StageStanding| {
        let breaks = own.breaks_at.map(|at| format!("first breaks its ceiling at {}", level_in(report, at)));
        let widens = own
            .widens_at
            .map(|at| format!("has a widening tail from {}, while still inside", level_in(report, at)));
        let both = breaks.into_iter().chain(widens).collect::<Vec<_>>().join(", and ");
        (
            "Budget",
            format!("{} {both}", in_class(own.stage.clone(), &own.class, report.steps.has_several_classes())),
        )
    };
    moving.into_iter().map(line).collect()
}

pub fn cold_start(report: &Report) -> Option<(&'static str, String)> {
    let first = report.cold_start?;
    let ttft = first.ttft_ms.map(|ttft| format!("TTFT {}, ", milliseconds(Some(ttft)))).unwrap_or_default();
    let place = if first.measured { "which also counts in its step" } else { "which counts in no step" };
    Some(("Cold start", format!("{ttft}E2EL {} for the first request, {place}", milliseconds(first.e2el_ms))))
}

/// What a class's objectives are, and under what they were judged in `step`.
pub fn conditions(report: &Report, step: &StepReport, class: &str) -> Vec<(&'static str, String)> {
    let Some((slo, figures)) = report.meta.slo.get(class).zip(step.classes.get(class)) else {
        return Vec::new();
    };
    let objectives = slo.objectives().iter().map(|&objective| match objective {
        Objective::Latency { limit, .. } => format!("{} within {} ms", subject(objective), to_ms(limit)),
        Objective::Errors(share) => format!("at most {share} of errors"),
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
        StepKind::Trace => format!("{}, at a trace’s own times", load(step)),
        _ => load(step),
    };
    let start = if step.kind.is_open() { "falls due" } else { "is first written" };
    let streamed = if report.meta.streamed { "streamed" } else { "not streamed" };
    vec![
        (
            "SLO",
            in_class(objectives.collect::<Vec<_>>().join(", "), class, report.steps.has_several_classes()),
        ),
        (
            "Under",
            format!(
                "{arrivals}; prompts of {}, replies of {}; {streamed}",
                lengths(figures.input_tokens),
                lengths(figures.output_tokens)
            ),
        ),
        (
            "Clock",
            format!(
                "from when a request {start} until its bytes reach this machine; rendering is not included"
            ),
        ),
    ]
}

/// What the server's metrics say of a step.
pub fn server_figures(server: ServerFigures) -> Option<(&'static str, String)> {
    let parts = [
        server.running.map(|n| format!("{} running", number(n))),
        server.waiting.map(|n| format!("{} waiting", number(n))),
        server.queue_ms.map(|ms| format!("{} in the queue", milliseconds(Some(ms)))),
        server.kv_use.map(|share| format!("KV cache {} full", percent(share))),
        server.cache_hit_rate.map(|share| format!("{} cache hits", percent(share))),
        server.gpu_use.map(|share| format!("GPUs {} busy", percent(share))),
        server.gpu_watts.map(|watts| format!("{} W", figure(Some(watts)))),
    ];
    let means =
        Some(parts.into_iter().flatten().collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty());
    let all = means
        .map(|means| format!("on average {means}"))
        .into_iter()
        .chain(server.preemptions.map(|n| count(n as u64, "preemption")));
    Some(("Server", all.collect::<Vec<_>>().join("; "))).filter(|line| !line.1.is_empty())
}
