//! The key figures of a run: as lines for the terminal, and as cards for a page.

use loadline_shared::analysis::StepReport;
use loadline_shared::analysis::diagnosis::Bottleneck;
use loadline_shared::base::format::{DASH, attainment, count, interval, milliseconds, number, per_second};
use loadline_shared::plan::By;
use loadline_shared::plan::metric::Metric;
use loadline_shared::report::{CapacityReport, Report};
use loadline_shared::verdict::Verdict;

use super::diagnosis::diagnosis;
use super::disturbance::disturbances;
use super::headline::{bad_ending, headline};
use super::limit::{self, first_failure, misses, passes, steps_with_verdict, stray_failures};
use super::{
    Card, Fact, budget, caching, cold_start, load, load_by, overload, sentence, sizing, used_tokens,
};

const GIVES_WAY: &str = "Gives way first";

/// The key figures and findings of a run, as labelled lines.
pub fn answer(report: &Report) -> Vec<Fact> {
    if report.is_batch() {
        return [("Throughput", headline(report).to_string())]
            .into_iter()
            .chain(disturbances(report))
            .collect();
    }
    let mut lines = Vec::from_iter(bad_ending(report).map(|ending| ("Outcome", ending.to_string())));
    lines.push(if report.meta.sweep {
        ("Capacity", capacity(report))
    } else {
        ("Throughput", throughput(report))
    });
    if !report.meta.slo.is_empty() {
        let meets_slo = match &report.slo_load {
            Some(slo_load) => limit::slo_load(report, slo_load),
            None => passes(report),
        };
        lines.push(("Meets SLO", meets_slo));
        lines.extend(limit::objective_lines(report));
        lines.extend(limit::unjudged_classes(report).map(|text| ("Not judged", text)));
        let failures = first_failure(report).into_iter().chain(stray_failures(report));
        lines.extend(failures.map(|text| ("Fails", text)));
    }
    if let Some(diagnosis) = diagnosis(report) {
        lines.push(("Limit", format!("{}. {}", diagnosis.title, diagnosis.explanation())));
    }
    lines.extend(overload(report).into_iter().chain(budget(report)).chain(cold_start(report)));
    if let Some(step) = report.analysis().key_step().map(|index| &report.steps[index]) {
        let at_load = |(label, text): Fact| (label, format!("{text} (load: {})", load(step)));
        lines.extend(caching(report, &step.figures).into_iter().map(at_load));
    }
    lines.extend(sizing(report));
    lines.extend(used_tokens(report).filter(|_| report.meta.max_total_tokens.is_some()));
    lines
}

/// The key figures of a run, as one to three cards.
pub fn cards(report: &Report) -> Vec<Card> {
    if report.is_batch() {
        return vec![super::batch::card(report)];
    }
    let load = if report.meta.sweep { capacity_card(report) } else { throughput_card(report) };
    if report.meta.slo.is_empty() {
        let cause = diagnosis(report)
            .map(|diagnosis| Card::new(GIVES_WAY, &diagnosis.title, "", diagnosis.explanation()));
        return [load].into_iter().chain(latency_card(report)).chain(cause).collect();
    }
    vec![slo_card(report), load, weakest_card(report)]
}

/// The card for the SLO load, or else for the steps that pass.
fn slo_card(report: &Report) -> Card {
    let failure = first_failure(report).map(|text| sentence(&text));
    let stray = stray_failures(report).map(|text| format!("It also fails {text}."));
    let passed = steps_with_verdict(report, Verdict::Pass);
    let (figure, aside, lead) = match &report.slo_load {
        Some(slo_load) => {
            let estimate = slo_load.load;
            let is_lower_bound = estimate.high.is_none() && slo_load.first_to_give_way().is_none();
            let bound = if is_lower_bound { "at least " } else { "" };
            let figure = format!("{bound}{}", load_by(slo_load.by, estimate.value));
            (figure, interval(estimate.low, estimate.high), throughput_at_slo_load(report, slo_load.by))
        }
        None if !report.meta.sweep && !passed.is_empty() => {
            let planned = report.steps.judged().count() + report.steps_not_run;
            let tried = count(planned as u64, if limit::needs_step_names(report) { "step" } else { "load" });
            let (met_at, _) = limit::met_and_missed_at(report);
            (format!("{} of {tried}", passed.len()), String::new(), format!("passes {met_at}"))
        }
        None if limit::has_only_chance_passes(report) => {
            ("No load to rely on".into(), String::new(), "its few passes look like luck".into())
        }
        None if failure.is_some() => ("No load that was tried".into(), String::new(), String::new()),
        None => (DASH.into(), String::new(), "no step has shown a load that passes or fails".into()),
    };
    let lead = Some(lead).filter(|lead| !lead.is_empty()).map(|lead| sentence(&lead));
    let sentences: Vec<String> = lead.into_iter().chain(failure).chain(stray).collect();
    Card::new("Meets SLO", figure, aside, sentences.join(" "))
}

/// What the server delivers at its SLO load: `80% of capacity, 1,200 output tokens/s`.
fn throughput_at_slo_load(report: &Report, by: By) -> String {
    let Some(supply) = report.supply() else { return String::new() };
    let rate = (by == By::Concurrency).then(|| per_second(supply.rps));
    let capacity = report.capacity.filter(|capacity| capacity.saturated);
    let share = capacity.map(|capacity| format!("{:.0}% of capacity", 100.0 * supply.rps / capacity.rps));
    let tokens = supply.output_tps.map(|tps| format!("{} output tokens/s", number(tps)));
    [rate, share, tokens].into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn tokens_sentence(output_tps: Option<f64>) -> String {
    output_tps.map(|tps| format!("{} output tokens/s. ", number(tps))).unwrap_or_default()
}

fn capacity_card(report: &Report) -> Card {
    let Some(capacity) = report.capacity else { return Card::new("Capacity", DASH, "", "Not measured.") };
    let (bound, meaning) = match capacity.saturated {
        true => ("", "Offer more than this and the server finishes no more."),
        false => ("at least ", "The server was not seen to saturate."),
    };
    Card::new(
        "Capacity",
        format!("{bound}{}", per_second(capacity.rps)),
        capacity_interval(capacity).unwrap_or_default(),
        tokens_sentence(capacity.output_tps) + meaning,
    )
}

fn throughput_card(report: &Report) -> Card {
    let Some((rps, step)) = report.steps.busiest() else {
        return Card::new("Throughput", DASH, "", "Not measured.");
    };
    let is_highest = report.steps.iter().all(|other| other.figures.achieved_rps <= Some(rps));
    let among = if is_highest { "any step" } else { "the steps that were measured in full" };
    let detail = tokens_sentence(step.figures.output_tps)
        + &format!("The most of {among}; a sweep finds the capacity.");
    Card::new("Throughput", per_second(rps), format!("load: {}", load(step)), detail)
}

/// The card for the median latencies at the lowest load that was measured.
fn latency_card(report: &Report) -> Option<Card> {
    let has_latency = |step: &StepReport| step.shows_its_load() && step.figures.requests.ok > 0;
    let (_, lightest) = report.steps.by_load().into_iter().find(|(_, step)| has_latency(step))?;
    let median = |metric: Metric| milliseconds(lightest.figures.latency[metric].map(|spread| spread.p50));
    let detail = format!("TTFT {} and TPOT {}, each at p50.", median(Metric::Ttft), median(Metric::Tpot));
    Some(Card::new("Latency at the lightest load", median(Metric::E2el), load(lightest), detail))
}

/// The card for the bottleneck and the first objective to fail.
fn weakest_card(report: &Report) -> Card {
    let (standings, diagnosis) = (report.analysis().standings(), diagnosis(report));
    let first = standings.first().filter(|first| first.gives_way());
    let aside = first.map(|first| limit::objective_name(report, first)).unwrap_or_default();
    match (diagnosis, first.and_then(|first| first.objective.metric())) {
        (Some(diagnosis), Some(metric)) if diagnosis.cause == Bottleneck::Undecided => {
            Card::new(GIVES_WAY, metric.long_name(), aside, diagnosis.explanation())
        }
        (Some(diagnosis), _) => Card::new(GIVES_WAY, &diagnosis.title, aside, diagnosis.explanation()),
        (None, _) => Card::new(GIVES_WAY, DASH, "", "The run shows too little to tell."),
    }
}

/// The facts behind a step's verdict: the objectives missed, the attainment and the request counts.
pub fn step_outcome(step: &StepReport) -> String {
    let figures = &step.figures;
    let measured =
        format!("{} measured in {} s", count(figures.requests.total(), "request"), number(step.seconds));
    let unfinished = [(figures.requests.error, "failed"), (figures.requests.cancelled, "cancelled")];
    let unfinished = unfinished
        .into_iter()
        .filter(|&(requests, _)| requests > 0)
        .map(|(requests, how)| format!("{} {how}", number(requests as f64)));
    let within = figures.attainment.map(|share| format!("{} met every limit", attainment(share)));
    let judged = limit::why_not_confident(step)
        .into_iter()
        .chain(misses(step))
        .chain(within)
        .filter(|_| step.kind.is_judged());
    judged.chain([measured]).chain(unfinished).collect::<Vec<_>>().join(" · ")
}

fn tokens_clause(output_tps: Option<f64>) -> String {
    output_tps.map(|tps| format!(", {} output tokens/s", number(tps))).unwrap_or_default()
}

fn capacity_interval(capacity: CapacityReport) -> Option<String> {
    Some(interval(capacity.low?, capacity.high))
}

fn capacity(report: &Report) -> String {
    let Some(capacity) = report.capacity else { return "not measured".into() };
    let bound = if capacity.saturated { "" } else { "at least " };
    let interval = capacity_interval(capacity).map(|interval| format!(" ({interval})")).unwrap_or_default();
    format!("{bound}{}{interval}{}", per_second(capacity.rps), tokens_clause(capacity.output_tps))
}

fn throughput(report: &Report) -> String {
    report.steps.busiest().map_or("not measured".into(), |(rps, step)| {
        format!("{}{} (load: {})", per_second(rps), tokens_clause(step.figures.output_tps), load(step))
    })
}
