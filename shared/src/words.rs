//! Figures and reports in words, for the terminal and for pages alike.

mod answer;
pub mod batch;
mod budget;
pub mod compare;
mod limit;
mod overload;
mod setup;
mod sizing;
mod workload;

use std::time::Duration;

pub use self::answer::{Card, Headline, Tone, answer, cards, headline, step_outcome};
pub use self::budget::{budget, cold_start, conditions, evidence, level_in, server_figures};
pub use self::limit::standing;
pub use self::overload::{outage_seen, overload, shedding};
pub use self::setup::{estimate, labels, purpose, run_facts, subtitle, title, when};
pub use self::sizing::sizing;
pub use self::workload::{caching, lengths, workload};
use crate::report::{Report, StepReport};
use crate::slo::{Objective, Slo};
use crate::step::StepKind;
use crate::text::Invalid;
use crate::verdict::Verdict;

/// Stands for what was not measured.
pub const DASH: &str = "–";

/// Three significant figures, or the whole number with its thousands set apart.
pub fn number(value: f64) -> String {
    let text = column_number(value);
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

/// The same with its trailing zeros, so that the figures of a column line up.
pub fn column_number(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 99.95.. => 0,
        9.995.. => 1,
        0.9995.. => 2,
        0.09995.. => 3,
        _ => 4,
    };
    if value < 0.0 {
        return format!("−{}", column_number(-value));
    }
    let mut text = format!("{value:.decimals$}");
    if decimals == 0 {
        (1..text.len()).rev().skip(2).step_by(3).for_each(|place| text.insert(place, ','));
    }
    text
}

/// `1 request`, `2 requests`.
pub fn count(n: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(n as f64), if n == 1 { "" } else { "s" })
}

fn per_second(rps: f64) -> String {
    format!("{} req/s", number(rps))
}

/// `95% interval 97.1 to 100`. It may be open at either end.
pub fn interval(low: f64, high: Option<f64>) -> String {
    match high {
        Some(high) => format!("95% interval {} to {}", number(low), number(high)),
        None => format!("95% interval from {}, open above", number(low)),
    }
}

/// A step's load: `12.5 req/s` or `8 users`.
pub fn load(step: &StepReport) -> String {
    match (step.figures.offered_rps, step.concurrency) {
        (_, Some(users)) => count(users, "user"),
        (Some(rate), None) => per_second(rate),
        (None, None) if step.kind == StepKind::Trace => "an unknown load".into(),
        (None, None) if step.kind.is_judged() => "all at once".into(),
        (None, None) => DASH.into(),
    }
}

/// A load at which something was met. A step that was cut short lacks its slowest requests, so it says so.
pub fn load_met(step: &StepReport) -> String {
    load(step) + if step.whole { "" } else { " (cut short)" }
}

/// The steps' loads by `name`, rising. A sweep may try one twice; it is listed once.
pub fn each_load<'a>(
    steps: impl IntoIterator<Item = &'a StepReport>,
    name: fn(&StepReport) -> String,
) -> String {
    let mut steps: Vec<&StepReport> = steps.into_iter().collect();
    steps.sort_by(|a, b| a.level().total_cmp(&b.level()));
    let mut names: Vec<String> = steps.into_iter().map(name).collect();
    names.dedup();
    names.join(", ")
}

pub fn figure(value: Option<f64>) -> String {
    value.map_or(DASH.into(), number)
}

pub fn milliseconds(value: Option<f64>) -> String {
    value.map_or(DASH.into(), |value| format!("{} ms", number(value)))
}

/// Rounded down, so that 100% means every request.
pub fn attainment(share: f64) -> String {
    format!("{}%", (share * 1e3 + 1e-9).floor() / 10.0)
}

pub fn percent(share: f64) -> String {
    format!("{}%", number(share * 100.0))
}

/// `5:28`, or `1:05:28`.
pub fn clock(seconds: f64) -> String {
    match seconds as u64 {
        seconds @ ..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        seconds => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
    }
}

/// A guess at a time, no finer than it deserves: `about 40 s`, `about 9 min`.
pub fn about(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ ..87.5 => format!("about {} s", ((seconds / 5.0).round() * 5.0).max(5.0)),
        seconds @ ..7200.0 => format!("about {} min", (seconds / 60.0).round().max(2.0)),
        seconds => format!("about {} h", number((seconds / 3600.0).round())),
    }
}

/// What an objective is about: `TTFT p99`, or `Errors`.
pub fn subject(objective: Objective) -> String {
    match objective {
        Objective::Latency { metric, percentile, .. } => {
            format!("{} p{}", metric.short_name(), percentile.as_percent())
        }
        Objective::Errors(_) => "Errors".into(),
    }
}

/// `text`, and where a run has several classes, which one it is about.
pub fn in_class(text: String, class: &str, is_mixed: bool) -> String {
    if is_mixed { format!("{text} in the class {class}") } else { text }
}

/// Each class's SLO as `--slo` takes it, written by `write`.
pub fn slos(report: &Report, write: fn(&Slo) -> String) -> impl Iterator<Item = String> {
    let each = report.meta.slo.iter();
    each.map(
        move |(class, slo)| if report.is_mixed() { format!("{class}:{}", write(slo)) } else { write(slo) },
    )
}

/// Whether a step's verdict is confident, or how much longer it would have to run.
pub fn confidence(step: &StepReport) -> String {
    match (step.figures.confident, step.more_time()) {
        (None, _) => DASH.into(),
        (Some(true), _) => "yes".into(),
        (Some(false), None) => "no".into(),
        (Some(false), Some(more)) => about(more).replace("about ", "+"),
    }
}

pub fn verdict(verdict: Option<Verdict>) -> &'static str {
    match verdict {
        Some(Verdict::Pass) => "Pass",
        Some(Verdict::Fail) => "Fail",
        Some(Verdict::Invalid) => "Invalid",
        None => "Not judged",
    }
}

/// `text` with a capital letter and a full stop.
pub fn sentence(text: &str) -> String {
    capitalised(text.trim_end_matches('.')) + "."
}

/// What is wrong, and what to do, on one line.
pub fn problem(invalid: &Invalid) -> String {
    format!("{} {}", sentence(&invalid.cause), sentence(&invalid.remedy))
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_figures_and_their_thousands() {
        let shown = [0.0, 0.01234, 5.8823, 40.0, 98.76, 99.96, 100.0, 6310.4, 1_234_567.0].map(number);
        assert_eq!(shown, ["0", "0.0123", "5.88", "40", "98.8", "100", "100", "6,310", "1,234,567"]);
    }

    #[test]
    fn times_are_no_finer_than_they_deserve() {
        let guesses = [0, 42, 88, 540, 9000].map(|seconds| about(Duration::from_secs(seconds)));
        assert_eq!(guesses, ["about 5 s", "about 40 s", "about 2 min", "about 9 min", "about 3 h"]);
        assert_eq!([0.9, 328.0, 3928.0].map(clock), ["0:00", "5:28", "1:05:28"]);
    }
}
