//! The key figures and findings of a run, as labelled lines for the terminal and the exports.

use loadline_shared::analysis::{StepReport, Throughput};
use loadline_shared::base::format::{attainment, count, interval, number, per_second};
use loadline_shared::report::{CapacityReport, PerUser, Report};

use super::diagnosis::diagnosis;
use super::disturbance::disturbances;
use super::limit::{self, misses};
use super::model::{MODEL, model};
use super::next_step::next_step;
use super::throughput::{audio, delivered, speculation};
use super::{
    Fact, abandonment, budget, caching, cold_start, load, overload, quality, sessions, sizing, total_cost,
    used_tokens, warning,
};

pub(super) const BOTTLENECK: &str = "Bottleneck";
pub(super) const NEXT_STEP: &str = "Next step";

/// The lines that follow the headline: how much load the server takes, what limits it, and what to do next.
pub fn answer(report: &Report) -> Vec<Fact> {
    if report.is_batch() {
        return disturbances(report)
            .into_iter()
            .chain(quality::findings(report))
            .chain(total_cost(report))
            .collect();
    }
    let mut lines = Vec::new();
    if !report.meta.slo.is_empty() {
        let within_slo = match &report.slo_load {
            Some(slo_load) => limit::slo_load(report, slo_load),
            None => limit::passes(report),
        };
        lines.push(("Within SLO", within_slo));
    }
    lines.push(if report.meta.sweep {
        ("Capacity", capacity(report))
    } else {
        ("Throughput", throughput(report))
    });
    lines.extend(report.per_user.map(|speed| ("Per user", per_user(report, speed))));
    if let Some(step) = report.typical_step() {
        let facts = sessions(report, &step.figures)
            .into_iter()
            .chain(abandonment(step))
            .chain(audio(&step.figures))
            .chain(speculation(step));
        lines.extend(facts.map(|fact| with_load(fact, step)));
    }
    lines.extend(replicas(report));
    lines.extend(quality::findings(report));
    lines.extend(limit::first_to_fail(report).map(|text| ("First to fail", text)));
    if let Some(diagnosis) = diagnosis(report) {
        lines.push((BOTTLENECK, format!("{}. {}", diagnosis.title, diagnosis.evidence)));
    }
    lines.extend(model(report).map(|text| (MODEL, text)));
    lines.extend(limit::stray_failures(report).map(|text| ("Also fails", text)));
    lines.extend(limit::unjudged_classes(report).map(|text| ("Not judged", text)));
    lines.extend(overload(report).into_iter().chain(budget(report)).chain(sizing(report)));
    lines.extend(used_tokens(report).filter(|_| report.meta.max_total_tokens.is_some()));
    lines.extend(total_cost(report));
    lines.extend(next_step(report).map(|text| (NEXT_STEP, text)));
    lines
}

/// The findings that matter less than those of [`answer`]: the other objectives, the replies, the cold start and the cache.
pub fn details(report: &Report) -> Vec<Fact> {
    if report.is_batch() {
        return Vec::new();
    }
    let mut lines =
        Vec::from_iter(limit::other_objectives(report).into_iter().map(|text| ("Also tested", text)));
    lines.extend(quality::details(report));
    lines.extend(cold_start(report));
    if let Some(step) = report.analysis().key_step().map(|index| &report.steps[index]) {
        lines.extend(caching(report, &step.figures).into_iter().map(|fact| with_load(fact, step)));
    }
    lines
}

/// The line on a run's replicas, which names any that is slow or faulty.
pub(super) fn replicas(report: &Report) -> Option<Fact> {
    let findings = warning::replicas::findings(report)
        .into_iter()
        .reduce(|all, next| format!("{all}; {next}"))
        .unwrap_or("these requests do not show that one is slower".into());
    let replicas = report.meta.replicas.len();
    (replicas > 0).then(|| ("Targets", format!("{replicas} replicas shared the load evenly; {findings}")))
}

fn with_load((label, text): Fact, step: &StepReport) -> Fact {
    (label, format!("{text} (load: {})", load(step)))
}

/// The facts behind a step's verdict: the objectives missed, the attainment and the request counts.
pub fn step_outcome(step: &StepReport) -> String {
    let figures = &step.figures;
    let measured =
        format!("{} measured in {} s", count(figures.requests.total(), "request"), number(step.seconds));
    let unfinished = [
        (figures.requests.error, "failed"),
        (figures.requests.cancelled, "cancelled"),
        (figures.requests.abandoned, "abandoned"),
    ];
    let unfinished = unfinished
        .into_iter()
        .filter(|&(requests, _)| requests > 0)
        .map(|(requests, how)| format!("{} {how}", number(requests as f64)));
    let within = figures.attainment.map(|share| format!("{} of requests met every limit", attainment(share)));
    let judged = limit::why_not_confident(step)
        .into_iter()
        .chain(misses(step))
        .chain(within)
        .filter(|_| step.kind.is_judged());
    judged.chain([measured]).chain(unfinished).collect::<Vec<_>>().join(" · ")
}

/// One user's speed at the lowest load, unless that is the load of `speed`: `73.5 with 1 user`.
pub(super) fn speed_at_lowest_load(report: &Report, speed: PerUser) -> Option<String> {
    let lowest = PerUser::at_lowest_load(&report.steps).filter(|lowest| lowest.step != speed.step)?;
    Some(format!("{} {}", number(lowest.output_tps), super::at_load(&report.steps[lowest.step])))
}

fn per_user(report: &Report, speed: PerUser) -> String {
    let lowest = speed_at_lowest_load(report, speed).map(|text| format!(", and {text}")).unwrap_or_default();
    format!(
        "{} output tokens/s {}{lowest} (median)",
        number(speed.output_tps),
        super::at_load(&report.steps[speed.step])
    )
}

fn delivered_clause(report: &Report, output_tps: Option<f64>, throughput: Throughput) -> String {
    delivered(report.meta.api, output_tps, throughput).map(|text| format!(", {text}")).unwrap_or_default()
}

pub(super) fn capacity_interval(capacity: CapacityReport) -> Option<String> {
    Some(interval(capacity.low?, capacity.high))
}

fn capacity(report: &Report) -> String {
    let Some(capacity) = report.capacity else { return "not measured".into() };
    let bound = if capacity.saturated { "" } else { "at least " };
    let interval = capacity_interval(capacity).map(|interval| format!(" ({interval})")).unwrap_or_default();
    format!(
        "{bound}{}{interval}{}",
        per_second(capacity.rps),
        delivered_clause(report, capacity.output_tps, capacity.throughput)
    )
}

fn throughput(report: &Report) -> String {
    report.steps.busiest().map_or("not measured".into(), |(rps, step)| {
        format!(
            "{}{} (load: {})",
            per_second(rps),
            delivered_clause(report, step.figures.output_tps, step.figures.throughput),
            load(step)
        )
    })
}
