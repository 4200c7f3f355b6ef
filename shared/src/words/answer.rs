//! The answer of a run: as lines for the terminal, and as a headline and cards for a page.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::limit::{self, first_failure, loads, misses, passes, stray_failures, with_verdict};
use super::overload::after_burst;
use super::{budget, caching, cold_start, evidence, load, load_by, overload, sentence, sizing, used_tokens};
use crate::diagnosis::Culprit;
use crate::format::{DASH, attainment, count, interval, milliseconds, number, per_second};
use crate::overload::{Burst, Recovery};
use crate::plan::By;
use crate::report::{CapacityReport, Report, StepReport};
use crate::slo::Metric;
use crate::step::StepKind;
use crate::summary::Requests;
use crate::verdict::Verdict;

const GIVES_WAY: &str = "Gives way first";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub enum Tone {
    #[default]
    Plain,
    Pass,
    Fail,
}

/// One sentence, with the part that matters set apart.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Headline {
    pub before: String,
    pub stress: String,
    pub tone: Tone,
    pub after: String,
}

impl Display for Headline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.before, self.stress, self.after)
    }
}

/// One figure of the answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    pub label: String,
    pub figure: String,
    pub aside: String,
    pub detail: String,
}

fn card(label: &str, figure: impl Into<String>, aside: impl Into<String>, detail: impl Into<String>) -> Card {
    Card { label: label.into(), figure: figure.into(), aside: aside.into(), detail: detail.into() }
}

/// The answer, as labelled lines.
pub fn answer(report: &Report) -> Vec<(&'static str, String)> {
    if report.is_batch() {
        return vec![("Throughput", headline(report).to_string())];
    }
    let mut lines = vec![if report.meta.sweep {
        ("Capacity", capacity(report))
    } else {
        ("Throughput", throughput(report))
    }];
    if !report.meta.slo.is_empty() {
        lines.push((
            "Meets SLO",
            report.slo_load.as_ref().map_or_else(|| passes(report), |found| limit::slo_load(report, found)),
        ));
        lines.extend(limit::objective_lines(report));
        lines.extend(
            [first_failure(report), stray_failures(report)].into_iter().flatten().map(|text| ("Fails", text)),
        );
    }
    lines.extend(
        report.diagnosis.as_ref().map(|found| ("Limit", format!("{}. {}", found.title, evidence(found)))),
    );
    lines.extend(overload(report).into_iter().chain(budget(report)).chain(cold_start(report)));
    if let Some(step) = report.telling_step().map(|index| &report.steps[index]) {
        let at_load =
            |(label, text): (&'static str, String)| (label, format!("{text} (load: {})", load(step)));
        lines.extend(caching(report, &step.figures).into_iter().map(at_load));
    }
    lines.extend(sizing(report));
    lines.extend(used_tokens(report).filter(|_| report.meta.max_total_tokens.is_some()));
    lines
}

pub fn headline(report: &Report) -> Headline {
    if report.is_batch() {
        return super::batch::headline(report);
    }
    let say = |before: &str, stress: String, tone: Tone, after: String| Headline {
        before: before.into(),
        stress,
        tone,
        after: after + ".",
    };
    let capacity = report.capacity.map(|found| {
        (if found.saturated { "saturates at" } else { "takes at least" }, per_second(found.rps))
    });
    let and_capacity =
        capacity.as_ref().map(|(verb, rate)| format!(" and {verb} {rate}")).unwrap_or_default();
    let blame = limit::blame(report).unwrap_or_default();
    let (passed, failed) = (with_verdict(report, Verdict::Pass), with_verdict(report, Verdict::Fail));
    let any = |of: fn(Requests) -> u64| report.steps.iter().any(|step| of(step.figures.requests) > 0);
    if any(|requests| requests.error) && !any(|requests| requests.ok) {
        say("Nothing could be measured: ", "the requests failed".into(), Tone::Fail, String::new())
    } else if let Some(Burst { step, recovery: Recovery { recovered: Some(_), recovery_s }, .. }) =
        report.burst.filter(|_| !failed.is_empty())
    {
        let burst = format!("a burst of {}{blame}", load(&report.steps[step]));
        match recovery_s {
            Some(0.0) => say(
                "This server meets the SLO again ",
                "at once".into(),
                Tone::Pass,
                format!(" after {burst}"),
            ),
            Some(time) => say(
                "This server meets the SLO again ",
                after_burst(report, time),
                Tone::Plain,
                format!(" after {burst}"),
            ),
            None => say("This server ", "never recovered".into(), Tone::Fail, format!(" from {burst}")),
        }
    } else if let Some(found) = &report.slo_load {
        let reach = limit::reach(report, found);
        let comma = if reach.contains(',') && capacity.is_some() { "," } else { "" };
        let before = format!("This server meets the SLO {reach} ");
        say(&before, load_by(found.by, found.load.value), Tone::Pass, format!("{comma}{and_capacity}{blame}"))
    } else if limit::has_only_lucky_passes(report) {
        say("This server meets the SLO at ", "no load to rely on".into(), Tone::Fail, and_capacity)
    } else if !report.meta.sweep && !passed.is_empty() {
        let but = if failed.is_empty() {
            String::new()
        } else {
            format!(" and misses it at {}{blame}", loads(&failed))
        };
        say("This server meets the SLO at ", loads(&passed), Tone::Pass, but)
    } else if !failed.is_empty() {
        let lowest = report.first_failure().map(load).unwrap_or_default();
        let before = if failed.len() > 1 {
            "No load passes: this server misses the SLO even at "
        } else {
            "This server misses the SLO at "
        };
        let comma = if blame.is_empty() || capacity.is_none() { "" } else { "," };
        say(before, lowest, Tone::Fail, format!("{blame}{comma}{and_capacity}"))
    } else if let Some((verb, rate)) = capacity {
        say(&format!("This server {verb} "), rate, Tone::Plain, String::new())
    } else if let Some((rps, step)) = busiest(report).filter(|_| !report.meta.sweep) {
        say("This server completed ", per_second(rps), Tone::Plain, format!(" (load: {})", load(step)))
    } else {
        say("The run ended before it had an answer", String::new(), Tone::Plain, String::new())
    }
}

pub fn cards(report: &Report) -> Vec<Card> {
    if report.is_batch() {
        return vec![super::batch::card(report)];
    }
    let load = if report.meta.sweep { capacity_card(report) } else { throughput_card(report) };
    if report.meta.slo.is_empty() {
        let cause = report.diagnosis.as_ref().map(|found| card(GIVES_WAY, &found.title, "", evidence(found)));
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
            let tried = count(
                (passed.len() + with_verdict(report, Verdict::Fail).len()) as u64,
                if report.burst.is_some() { "step" } else { "load" },
            );
            let place =
                if report.burst.is_some() { passes(report) } else { format!("at {}", loads(&passed)) };
            (format!("{} of {tried}", passed.len()), String::new(), format!("passes {place}"))
        }
        None if limit::has_only_lucky_passes(report) => {
            ("No load to rely on".into(), String::new(), "its few passes look like luck".into())
        }
        None if failure.is_some() => ("No load that was tried".into(), String::new(), String::new()),
        None => (DASH.into(), String::new(), "no step has shown a load that passes or fails".into()),
    };
    let lead = Some(lead).filter(|lead| !lead.is_empty()).map(|lead| sentence(&lead));
    card(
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
    let Some(found) = report.capacity else { return card("Capacity", DASH, "", "Not measured.") };
    let (bound, meaning) = match found.saturated {
        true => ("", "Offer more than this and the server finishes no more."),
        false => ("at least ", "The server was not seen to saturate."),
    };
    card(
        "Capacity",
        format!("{bound}{}", per_second(found.rps)),
        capacity_interval(found).unwrap_or_default(),
        tokens_sentence(found.output_tps) + meaning,
    )
}

fn throughput_card(report: &Report) -> Card {
    let Some((rps, step)) = busiest(report) else { return card("Throughput", DASH, "", "Not measured.") };
    let detail =
        tokens_sentence(step.figures.output_tps) + "The most of any step; a sweep finds the capacity.";
    card("Throughput", per_second(rps), format!("load: {}", load(step)), detail)
}

fn latency_card(report: &Report) -> Option<Card> {
    let tells = |step: &StepReport| !step.lost_task && step.figures.requests.ok > 0;
    let (_, lightest) = report.steps_by_load().into_iter().find(|(_, step)| tells(step))?;
    let median = |metric: Metric| milliseconds(lightest.figures.of(metric).map(|spread| spread.p50));
    let detail = format!("TTFT {} and TPOT {}, each at p50.", median(Metric::Ttft), median(Metric::Tpot));
    Some(card("Latency at the lightest load", median(Metric::E2el), load(lightest), detail))
}

fn weakest_card(report: &Report) -> Card {
    let (standings, diagnosis) = (report.standings(), report.diagnosis.as_ref());
    let first = standings.first().filter(|first| first.gives_way());
    let aside = first.map(|first| limit::whose(report, first)).unwrap_or_default();
    match (diagnosis, first.and_then(|first| first.objective.metric())) {
        (Some(found), Some(metric)) if found.cause == Culprit::Undecided => {
            card(GIVES_WAY, metric.long_name(), aside, evidence(found))
        }
        (Some(found), _) => card(GIVES_WAY, &found.title, aside, evidence(found)),
        (None, _) => card(GIVES_WAY, DASH, "", "No objective was seen to give way."),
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

/// A step that was cut short, or a brief segment, may be too short for a rate, so any other goes first.
fn busiest(report: &Report) -> Option<(f64, &StepReport)> {
    let is_fair = |step: &StepReport| step.whole && (step.kind != StepKind::Pattern || step.seconds >= 1.0);
    let measured = report.steps.iter().filter(|step| step.figures.requests.ok > 0 && !step.lost_task);
    measured
        .filter_map(|step| Some((step.figures.achieved_rps?, step)))
        .max_by(|a, b| is_fair(a.1).cmp(&is_fair(b.1)).then(a.0.total_cmp(&b.0)))
}

fn throughput(report: &Report) -> String {
    busiest(report).map_or("not measured".into(), |(rps, step)| {
        format!("{}{} (load: {})", per_second(rps), tokens(step.figures.output_tps), load(step))
    })
}
