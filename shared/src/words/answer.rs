//! The answer of a run: as lines for the terminal, and as a headline and cards for a page.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::{DASH, attainment, count, each_load, load, load_met, milliseconds, number, sentence, subject};
use crate::judgement::ObjectiveReport;
use crate::report::{Report, Requests, Standing, StepReport};
use crate::slo::{Metric, Objective};
use crate::units::to_ms;
use crate::verdict::Verdict;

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
    let mut lines = vec![if report.meta.sweep {
        ("Capacity", capacity(report))
    } else {
        ("Throughput", throughput(report))
    }];
    if !report.meta.slo.is_empty() {
        lines.push(("Meets SLO", if report.meta.sweep { slo_load(report) } else { passes(report) }));
        lines.extend(
            [first_failure(report), stray_failures(report)].into_iter().flatten().map(|text| ("Fails", text)),
        );
    }
    lines
}

pub fn headline(report: &Report) -> Headline {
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
    let (passed, failed) = (with_verdict(report, Verdict::Pass), with_verdict(report, Verdict::Fail));
    let any = |of: fn(Requests) -> u64| report.steps.iter().any(|step| of(step.figures.requests) > 0);
    if any(|requests| requests.error) && !any(|requests| requests.ok) {
        say("Nothing could be measured: ", "the requests failed".into(), Tone::Fail, String::new())
    } else if let Some(found) = report.slo_load {
        let reach = if report.first_failure().is_some() { "up to" } else { "up to at least" };
        say(&format!("This server meets the SLO {reach} "), per_second(found.value), Tone::Pass, and_capacity)
    } else if !report.meta.sweep && !passed.is_empty() {
        let but =
            if failed.is_empty() { String::new() } else { format!(" and misses it at {}", loads(&failed)) };
        say("This server meets the SLO at ", loads(&passed), Tone::Pass, but)
    } else if !failed.is_empty() {
        let lowest = report.first_failure().map(load).unwrap_or_default();
        let before = if failed.len() > 1 {
            "This server misses the SLO even at "
        } else {
            "This server misses the SLO at "
        };
        say(before, lowest, Tone::Fail, and_capacity)
    } else if let Some((verb, rate)) = capacity {
        say(&format!("This server {verb} "), rate, Tone::Plain, String::new())
    } else if let Some((rps, step)) = busiest(report).filter(|_| !report.meta.sweep) {
        say("This server completed ", per_second(rps), Tone::Plain, format!(" (load: {})", load(step)))
    } else {
        say("The run ended before it had an answer", String::new(), Tone::Plain, String::new())
    }
}

pub fn cards(report: &Report) -> Vec<Card> {
    let load = if report.meta.sweep { capacity_card(report) } else { throughput_card(report) };
    if report.meta.slo.is_empty() {
        return [load].into_iter().chain(latency_card(report)).collect();
    }
    vec![slo_card(report), load, weakest_card(report)]
}

fn slo_card(report: &Report) -> Card {
    let failure = first_failure(report).map(|text| sentence(&text));
    let stray = stray_failures(report).map(|text| format!("It also fails {text}."));
    let passed = with_verdict(report, Verdict::Pass);
    let (figure, aside, lead) = match report.slo_load {
        Some(found) => {
            let capacity = report.capacity.filter(|capacity| capacity.saturated);
            let share =
                capacity.map(|capacity| format!("{:.0}% of capacity", 100.0 * found.value / capacity.rps));
            let tokens = report.slo_output_tps().map(|tps| format!("about {} output tokens/s", number(tps)));
            let lead = share.into_iter().chain(tokens).collect::<Vec<_>>().join(", ");
            match failure {
                Some(_) => (per_second(found.value), "fitted over the rate steps", lead),
                None => (format!("at least {}", per_second(found.value)), "", lead),
            }
        }
        None if !report.meta.sweep && !passed.is_empty() => {
            let tried = count((passed.len() + with_verdict(report, Verdict::Fail).len()) as u64, "load");
            (format!("{} of {tried}", passed.len()), "", format!("passes at {}", loads(&passed)))
        }
        None if failure.is_some() => ("No load that was tried".into(), "", String::new()),
        None => (DASH.into(), "", "no step has shown a load that passes or fails".into()),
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
        "",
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
    let (_, lightest) = report.steps_by_load().into_iter().find(|(_, step)| step.figures.requests.ok > 0)?;
    let median = |metric: Metric| milliseconds(lightest.figures.of(metric).map(|spread| spread.p50));
    let detail = format!("TTFT {} and TPOT {}, each at p50.", median(Metric::Ttft), median(Metric::Tpot));
    Some(card("Latency at the lightest load", median(Metric::E2el), load(lightest), detail))
}

fn weakest_card(report: &Report) -> Card {
    const LABEL: &str = "Gives way first";
    let standings = report.standings();
    let Some((first, missed)) = standings.first().and_then(|first| Some((first, first.missed?))) else {
        let place = if report.stray_failures().is_empty() { "" } else { " above the SLO load" };
        return card(LABEL, DASH, "", format!("No objective was seen to give way{place}."));
    };
    let latencies = standings[1..].iter().filter(|other| other.objective.metric().is_some());
    let others = latencies.filter_map(|other| match (other.missed, other.met) {
        (Some(step), _) if step.level() == missed.level() => {
            Some(format!(" So is {}.", subject(other.objective)))
        }
        (_, met) => Some(format!(" {} still holds at {}.", subject(other.objective), load_met(met?))),
    });
    let detail = format!("Missed at {}.{}", load(missed), others.take(2).collect::<String>());
    match first.objective.metric() {
        Some(metric) => card(LABEL, metric.long_name(), subject(first.objective), detail),
        None => card(
            LABEL,
            "Failed requests",
            "",
            format!("Too many at {}. Each misses every limit.", load(missed)),
        ),
    }
}

/// How far one objective holds.
pub fn standing(standing: &Standing<'_>) -> String {
    match (standing.met.map(load_met), standing.missed.map(load)) {
        (Some(met), Some(missed)) => format!("Met at {met}, missed at {missed}"),
        (Some(met), None) => format!("Met up to {met}"),
        (None, Some(missed)) => format!("Missed at {missed}"),
        (None, None) => "No step could judge it".into(),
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
    let judged = misses(step).into_iter().chain(within).filter(|_| step.kind.is_judged());
    judged.chain([measured]).chain(others).collect::<Vec<_>>().join(" · ")
}

fn per_second(rps: f64) -> String {
    format!("{} req/s", number(rps))
}

fn rates(rps: f64, output_tps: Option<f64>) -> String {
    let tokens = output_tps.map(|tps| format!(", {} output tokens/s", number(tps)));
    per_second(rps) + &tokens.unwrap_or_default()
}

fn capacity(report: &Report) -> String {
    match report.capacity {
        None => "not measured".into(),
        Some(found) if found.saturated => rates(found.rps, found.output_tps),
        Some(found) => format!("at least {}", rates(found.rps, found.output_tps)),
    }
}

/// A step that was cut short may have a window too brief for a rate, so a whole one goes first.
fn busiest(report: &Report) -> Option<(f64, &StepReport)> {
    let measured = report.steps.iter().filter(|step| step.figures.requests.ok > 0);
    measured
        .filter_map(|step| Some((step.figures.achieved_rps?, step)))
        .max_by(|a, b| a.1.whole.cmp(&b.1.whole).then(a.0.total_cmp(&b.0)))
}

fn throughput(report: &Report) -> String {
    busiest(report).map_or("not measured".into(), |(rps, step)| {
        format!("{} (load: {})", rates(rps, step.figures.output_tps), load(step))
    })
}

fn with_verdict(report: &Report, verdict: Verdict) -> Vec<&StepReport> {
    report.judged_steps().filter(|step| step.figures.verdict == Some(verdict)).collect()
}

/// A few loads by name, or many by their number and the highest.
fn loads(steps: &[&StepReport]) -> String {
    let load = |step: &StepReport| {
        if step.figures.verdict == Some(Verdict::Pass) { load_met(step) } else { load(step) }
    };
    match steps.iter().max_by(|a, b| a.level().total_cmp(&b.level())) {
        Some(highest) if steps.len() > 3 => format!("{} loads up to {}", steps.len(), load(highest)),
        _ => each_load(steps.iter().copied(), load),
    }
}

fn slo_load(report: &Report) -> String {
    match (report.slo_load, report.first_failure()) {
        (Some(found), Some(_)) => {
            format!("up to about {}, fitted over the rate steps", per_second(found.value))
        }
        (Some(found), None) => {
            format!("up to {}, and no higher rate was seen to fail", per_second(found.value))
        }
        (None, _) => passes_nowhere(report),
    }
}

fn passes(report: &Report) -> String {
    let loads = each_load(with_verdict(report, Verdict::Pass), load_met);
    if loads.is_empty() { passes_nowhere(report) } else { format!("at {loads}") }
}

fn passes_nowhere(report: &Report) -> String {
    let failed = report.first_failure().is_some();
    if failed { "at no load that was tried" } else { "unknown: no step could be judged" }.into()
}

/// The lowest load that fails, and the objectives that it misses.
fn first_failure(report: &Report) -> Option<String> {
    let step = report.first_failure()?;
    Some(format!("at {}: {}", load(step), misses(step).join("; ")))
}

fn stray_failures(report: &Report) -> Option<String> {
    let stray = report.stray_failures();
    (!stray.is_empty()).then(|| format!("at {}, though higher loads pass", loads(&stray)))
}

fn misses(step: &StepReport) -> Vec<String> {
    step.figures.objectives.iter().filter(|found| found.met == Some(false)).map(miss).collect()
}

fn miss(found: &ObjectiveReport) -> String {
    let how_many = format!("{} of {}", number(found.missed as f64), count(found.determined, "request"));
    match found.objective {
        Objective::Errors(allowed) => format!("{how_many} failed, where {allowed} may"),
        Objective::Latency { metric, percentile, limit } => {
            let limit = to_ms(limit);
            match found.observed_ms {
                Some(observed) if observed > limit && number(observed) != number(limit) => {
                    format!("{} is {} ms against {limit} ms", subject(found.objective), number(observed))
                }
                // Failures miss too, and interpolation or rounding can hide a miss.
                _ => format!(
                    "{how_many} missed the {} of {limit} ms, where {} may",
                    metric.short_name(),
                    percentile.rest()
                ),
            }
        }
    }
}
