//! Figures and reports in words, for the terminal and for pages alike.

mod answer;
pub mod batch;
pub mod billing;
mod budget;
pub mod compare;
mod diagnosis;
mod disturbance;
mod headline;
mod limit;
mod overload;
mod parts;
mod setup;
mod sizing;
pub mod warning;
mod workload;

use loadline_shared::analysis::StepReport;
use loadline_shared::base::format::{DASH, about, number, per_second};
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::slo::{Objective, Slo};
use loadline_shared::report::Report;
pub use loadline_shared::report::label::{in_class, load, load_by};
use loadline_shared::verdict::Verdict;

pub use self::answer::{answer, cards, step_outcome};
pub use self::budget::{budget, cold_start, conditions, level_in, server_figures};
pub use self::diagnosis::{DiagnosisText, diagnosis};
pub use self::headline::headline;
pub use self::limit::standing;
pub use self::overload::{outage_seen, overload, rate_limiting, shedding};
pub use self::parts::{Card, Headline, Tone};
pub use self::setup::{estimate, labels, purpose, run_facts, subtitle, title, when};
pub use self::sizing::sizing;
pub use self::warning::warnings;
pub use self::workload::{caching, lengths, workload};

/// The load of one class in a step: `5 req/s of the class chat (20 req/s in all)`. In a run of one class it is
/// the step's load.
pub(crate) fn load_of_class(step: &StepReport, class: &str) -> String {
    let own = step.classes.get(class).and_then(|own| own.offered_rps).filter(|_| step.concurrency.is_none());
    match own {
        _ if step.classes.len() == 1 => load(step),
        Some(own) => format!("{} of the class {class} ({} in all)", per_second(own), load(step)),
        None => in_class(load(step), class, true),
    }
}

/// A step's name with its load: `Step 2 (8 req/s)`.
fn step_with_load(step: &StepReport) -> String {
    if step.kind.is_judged() {
        format!("{} ({})", step.name, load(step))
    } else {
        format!("the step {}", step.name)
    }
}

/// A time in seconds, to two decimals at most.
fn seconds(value: f64) -> String {
    format!("{} s", number((value * 100.0).round() / 100.0))
}

/// A step's load, which says so if the step was cut short.
pub(crate) fn load_met(step: &StepReport) -> String {
    load(step) + if step.whole { "" } else { " (cut short)" }
}

/// The steps' loads by `name`, rising. A sweep may try one twice; it is listed once.
pub(crate) fn each_load<'a>(
    steps: impl IntoIterator<Item = &'a StepReport>,
    name: fn(&StepReport) -> String,
) -> String {
    let mut steps: Vec<&StepReport> = steps.into_iter().collect();
    steps.sort_by(|a, b| a.level().total_cmp(&b.level()));
    let mut names: Vec<String> = steps.into_iter().map(name).collect();
    names.dedup();
    names.join(", ")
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

/// Each class's SLO as `--slo` takes it, written by `write`.
pub(crate) fn slos(report: &Report, write: fn(&Slo) -> String) -> impl Iterator<Item = String> {
    let each = report.meta.slo.iter();
    each.map(
        move |(class, slo)| {
            if report.steps.has_several_classes() { format!("{class}:{}", write(slo)) } else { write(slo) }
        },
    )
}

/// What a run may be billed for.
fn used_tokens(report: &Report) -> Option<(&'static str, String)> {
    let limit =
        report.meta.max_total_tokens.map(|most| format!(", of the {} allowed", number(most.get() as f64)));
    Some(("Tokens", format!("{} in all{}", number(report.total_tokens? as f64), limit.unwrap_or_default())))
}

/// Whether a step's verdict is confident, or how much longer it would have to run.
pub(crate) fn confidence(step: &StepReport) -> String {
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

pub(crate) fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
