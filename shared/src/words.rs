//! The report in words, for the terminal and for pages alike.

use crate::report::{ObjectiveReport, Report, StepReport};
use crate::slo::Objective;
use crate::step::StepKind;
use crate::units::to_ms;
use crate::verdict::Verdict;

/// Three significant figures, or the whole number with its thousands set apart.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 99.95.. => 0,
        9.995.. => 1,
        0.9995.. => 2,
        0.09995.. => 3,
        _ => 4,
    };
    let mut text = format!("{value:.decimals$}");
    if decimals > 0 {
        return text.trim_end_matches('0').trim_end_matches('.').into();
    }
    for place in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(place, ',');
    }
    text
}

/// `1 request`, `2 requests`.
pub fn count(n: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(n as f64), if n == 1 { "" } else { "s" })
}

/// A step's load: `12.5 req/s` or `8 users`.
pub fn load(step: &StepReport) -> String {
    match (step.figures.offered_rps, step.concurrency) {
        (_, Some(users)) => count(users, "user"),
        (Some(rate), None) => format!("{} req/s", number(rate)),
        (None, None) if step.kind == StepKind::Rate => "all at once".into(),
        (None, None) => "-".into(),
    }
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
        lines.extend(first_failure(report).map(|text| ("Fails", text)));
    }
    lines
}

fn rates(rps: f64, output_tps: Option<f64>) -> String {
    let tokens = output_tps.map(|tps| format!(", {} output tokens/s", number(tps)));
    format!("{} req/s{}", number(rps), tokens.unwrap_or_default())
}

fn capacity(report: &Report) -> String {
    match report.capacity {
        None => "not measured".into(),
        Some(found) if found.saturated => rates(found.rps, found.output_tps),
        Some(found) => format!("at least {}", rates(found.rps, found.output_tps)),
    }
}

fn throughput(report: &Report) -> String {
    let measured = report.steps.iter().filter(|step| step.figures.requests.ok > 0);
    let best = measured
        .filter_map(|step| Some((step.figures.achieved_rps?, step)))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    best.map_or("not measured".into(), |(rps, step)| {
        format!("{} (load: {})", rates(rps, step.figures.output_tps), load(step))
    })
}

fn with_verdict(report: &Report, verdict: Verdict) -> impl Iterator<Item = &StepReport> {
    report.judged_steps().filter(move |step| step.figures.verdict == Some(verdict))
}

fn slo_load(report: &Report) -> String {
    match (report.slo_load, first_failure(report)) {
        (Some(found), Some(_)) => {
            format!("up to about {} req/s, fitted over the rate steps", number(found.value))
        }
        (Some(found), None) => {
            format!("up to {} req/s, and no higher rate was seen to fail", number(found.value))
        }
        (None, _) => passes_nowhere(report),
    }
}

fn passes(report: &Report) -> String {
    let loads: Vec<String> = with_verdict(report, Verdict::Pass).map(load).collect();
    if loads.is_empty() { passes_nowhere(report) } else { format!("at {}", loads.join(", ")) }
}

fn passes_nowhere(report: &Report) -> String {
    let failed = with_verdict(report, Verdict::Fail).next().is_some();
    if failed { "at no load that was tried" } else { "unknown: no step could be judged" }.into()
}

/// The lowest load that fails, above the SLO load if there is one, and the objectives that it misses.
fn first_failure(report: &Report) -> Option<String> {
    let level = |step: &StepReport| {
        step.figures.offered_rps.or(step.concurrency.map(|n| n as f64)).unwrap_or(f64::MAX)
    };
    let floor = report.slo_load.map_or(0.0, |found| found.value);
    let failing = with_verdict(report, Verdict::Fail).filter(|step| level(step) >= floor);
    let step = failing.min_by(|a, b| level(a).total_cmp(&level(b)))?;
    let missed: Vec<String> =
        step.figures.objectives.iter().filter(|found| found.met == Some(false)).map(miss).collect();
    Some(format!("at {}: {}", load(step), missed.join("; ")))
}

fn miss(found: &ObjectiveReport) -> String {
    let how_many = format!("{} of {}", number(found.missed as f64), count(found.determined, "request"));
    match found.objective {
        Objective::Errors(allowed) => format!("{how_many} failed, where {allowed} may"),
        Objective::Latency { metric, percentile, limit } => {
            let (name, limit) = (metric.to_string().to_uppercase(), to_ms(limit));
            match found.observed_ms {
                Some(observed) if observed > limit && number(observed) != number(limit) => {
                    format!(
                        "{name} p{} is {} ms against {limit} ms",
                        percentile.as_percent(),
                        number(observed)
                    )
                }
                // Failures miss too, and interpolation or rounding can hide a miss.
                _ => format!("{how_many} missed the {name} of {limit} ms, where {} may", percentile.rest()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_figures_and_their_thousands() {
        let shown = [0.0, 0.01234, 5.8823, 40.0, 98.76, 99.96, 100.0, 6310.4, 1_234_567.0].map(number);
        assert_eq!(shown, ["0", "0.0123", "5.88", "40", "98.8", "100", "100", "6,310", "1,234,567"]);
    }
}
