//! The answer of a run: as lines for the terminal, and as cards for a page.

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
use super::limit::{self, first_failure, misses, passes, stray_failures, with_verdict};
use super::{Card, budget, caching, cold_start, load, load_by, overload, sentence, sizing, used_tokens};

const GIVES_WAY: &str = "Gives way first";

/// The answer, as labelled lines.
pub fn answer(report: &Report) -> Vec<(&'static str, String)> {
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
        lines.push((
            "Meets SLO",
            report.slo_load.as_ref().map_or_else(|| passes(report), |found| limit::slo_load(report, found)),
        ));
        lines.extend(limit::objective_lines(report));
        lines.extend(limit::unjudged_classes(report).map(|text| ("Not judged", text)));
        lines.extend(
            [first_failure(report), stray_failures(report)].into_iter().flatten().map(|text| ("Fails", text)),
        );
    }
    lines.extend(
        diagnosis(report).map(|found| ("Limit", format!("{}. {}", found.title, found.explanation()))),
    );
    lines.extend(overload(report).into_iter().chain(budget(report)).chain(cold_start(report)));
    if let Some(step) = report.analysis().key_step().map(|index| &report.steps[index]) {
        let at_load =
            |(label, text): (&'static str, String)| (label, format!("{text} (load: {})", load(step)));
        lines.extend(caching(report, &step.figures).into_iter().map(at_load));
    }
    lines.extend(sizing(report));
    lines.extend(used_tokens(report).filter(|_| report.meta.max_total_tokens.is_some()));
    lines
}

pub fn cards(report: &Report) -> Vec<Card> {
    if report.is_batch() {
        return vec![super::batch::card(report)];
    }
    let load = if report.meta.sweep { capacity_card(report) } else { throughput_card(report) };
    if report.meta.slo.is_empty() {
        let cause =
            diagnosis(report).map(|found| Card::new(GIVES_WAY, &found.title, "", found.explanation()));
        return [load].into_iter().chain(latency_card(report)).chain(cause).collect();
    }
    vec![slo_card(report), load, weakest_card(report)]
}

fn slo_card(report: &Report) -> Card {
    let failure = first_failure(report).map(|text| sentence(&text));
    let stray = stray_failures(report).map(|text| format!("It also fails {text}."));
    let passed = with_verdict(report, Verdict::Pass);
    let (figure, aside, lead) = match &report.slo_load {
        Some(found) => {
            let supply = report.supply();
            let rate = supply.filter(|_| found.by == By::Concurrency).map(|supply| per_second(supply.rps));
            let capacity = report.capacity.filter(|capacity| capacity.saturated).zip(supply);
            let share = capacity
                .map(|(capacity, supply)| format!("{:.0}% of capacity", 100.0 * supply.rps / capacity.rps));
            let tokens = supply
                .and_then(|supply| supply.output_tps)
                .map(|tps| format!("{} output tokens/s", number(tps)));
            let lead = [rate, share, tokens].into_iter().flatten().collect::<Vec<_>>().join(", ");
            let bound = if found.load.high.is_none() && found.first_to_give_way().is_none() {
                "at least "
            } else {
                ""
            };
            (
                bound.to_owned() + &load_by(found.by, found.load.value),
                interval(found.load.low, found.load.high),
                lead,
            )
        }
        None if !report.meta.sweep && !passed.is_empty() => {
            let planned = report.steps.judged().count() + report.steps_not_run;
            let tried = count(planned as u64, if limit::needs_step_names(report) { "step" } else { "load" });
            (
                format!("{} of {tried}", passed.len()),
                String::new(),
                format!("passes {}", limit::places(report).0),
            )
        }
        None if limit::has_only_lucky_passes(report) => {
            ("No load to rely on".into(), String::new(), "its few passes look like luck".into())
        }
        None if failure.is_some() => ("No load that was tried".into(), String::new(), String::new()),
        None => (DASH.into(), String::new(), "no step has shown a load that passes or fails".into()),
    };
    let lead = Some(lead).filter(|lead| !lead.is_empty()).map(|lead| sentence(&lead));
    Card::new(
        "Meets SLO",
        figure,
        aside,
        lead.into_iter().chain(failure).chain(stray).collect::<Vec<_>>().join(" "),
    )
}

fn tokens_sentence(output_tps: Option<f64>) -> String {
    output_tps.map(|tps| format!("{} output tokens/s. ", number(tps))).unwrap_or_default()
}

fn capacity_card(report: &Report) -> Card {
    let Some(found) = report.capacity else { return Card::new("Capacity", DASH, "", "Not measured.") };
    let (bound, meaning) = match found.saturated {
        true => ("", "Offer more than this and the server finishes no more."),
        false => ("at least ", "The server was not seen to saturate."),
    };
    Card::new(
        "Capacity",
        format!("{bound}{}", per_second(found.rps)),
        capacity_interval(found).unwrap_or_default(),
        tokens_sentence(found.output_tps) + meaning,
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

fn latency_card(report: &Report) -> Option<Card> {
    let tells = |step: &StepReport| step.shows_its_load() && step.figures.requests.ok > 0;
    let (_, lightest) = report.steps.by_load().into_iter().find(|(_, step)| tells(step))?;
    let median = |metric: Metric| milliseconds(lightest.figures.latency[metric].map(|spread| spread.p50));
    let detail = format!("TTFT {} and TPOT {}, each at p50.", median(Metric::Ttft), median(Metric::Tpot));
    Some(Card::new("Latency at the lightest load", median(Metric::E2el), load(lightest), detail))
}

fn weakest_card(report: &Report) -> Card {
    let (standings, diagnosis) = (report.analysis().standings(), diagnosis(report));
    let first = standings.first().filter(|first| first.gives_way());
    let aside = first.map(|first| limit::whose(report, first)).unwrap_or_default();
    match (diagnosis, first.and_then(|first| first.objective.metric())) {
        (Some(found), Some(metric)) if found.cause == Bottleneck::Undecided => {
            Card::new(GIVES_WAY, metric.long_name(), aside, found.explanation())
        }
        (Some(found), _) => Card::new(GIVES_WAY, &found.title, aside, found.explanation()),
        (None, _) => Card::new(GIVES_WAY, DASH, "", "The run shows too little to tell."),
    }
}

/// What stands behind a step's verdict.
pub fn step_outcome(step: &StepReport) -> String {
    let figures = &step.figures;
    let measured =
        format!("{} measured in {} s", count(figures.requests.total(), "request"), number(step.seconds));
    let others = [(figures.requests.error, "failed"), (figures.requests.cancelled, "cancelled")];
    let others =
        others.into_iter().filter(|&(n, _)| n > 0).map(|(n, how)| format!("{} {how}", number(n as f64)));
    let within = figures.attainment.map(|share| format!("{} met every limit", attainment(share)));
    let judged =
        limit::doubt(step).into_iter().chain(misses(step)).chain(within).filter(|_| step.kind.is_judged());
    judged.chain([measured]).chain(others).collect::<Vec<_>>().join(" · ")
}

fn tokens(output_tps: Option<f64>) -> String {
    output_tps.map(|tps| format!(", {} output tokens/s", number(tps))).unwrap_or_default()
}

fn capacity_interval(found: CapacityReport) -> Option<String> {
    Some(interval(found.low?, found.high))
}

fn capacity(report: &Report) -> String {
    match report.capacity {
        None => "not measured".into(),
        Some(found) => {
            let bound = if found.saturated { "" } else { "at least " };
            let interval =
                capacity_interval(found).map(|interval| format!(" ({interval})")).unwrap_or_default();
            format!("{bound}{}{interval}{}", per_second(found.rps), tokens(found.output_tps))
        }
    }
}

fn throughput(report: &Report) -> String {
    report.steps.busiest().map_or("not measured".into(), |(rps, step)| {
        format!("{}{} (load: {})", per_second(rps), tokens(step.figures.output_tps), load(step))
    })
}
