//! The sentences and phrases of a report. The terminal, the pages and the exports all take their wording from here.

mod abandonment;
mod answer;
pub mod batch;
pub mod billing;
mod budget;
mod cache_loss;
mod cards;
pub mod compare;
mod diagnosis;
mod disturbance;
mod fields;
mod headline;
mod limit;
mod model;
mod next_step;
mod overload;
mod parts;
pub mod prediction;
mod quality;
pub mod ranking;
mod sessions;
mod setup;
mod sizing;
mod throughput;
pub mod tune;
pub mod warning;
mod workload;

use std::time::Duration;

use loadline_shared::analysis::StepReport;
use loadline_shared::base::format::{DASH, about, number, per_second};
use loadline_shared::base::text::Invalid;
use loadline_shared::base::units::{Currency, Share, to_ms};
use loadline_shared::plan::ApiPrices;
use loadline_shared::plan::slo::{Objective, Slo};
use loadline_shared::report::Report;
pub use loadline_shared::report::label::load;
pub(crate) use loadline_shared::report::label::{in_class, load_by};
use loadline_shared::verdict::Verdict;

pub use self::abandonment::abandonment;
pub use self::answer::{answer, details, step_outcome};
pub(crate) use self::budget::level_in;
pub use self::budget::{budget, cold_start, conditions, server_figures};
pub(crate) use self::cache_loss::cache_loss;
pub use self::cards::{cards, conclusions};
pub use self::diagnosis::{DiagnosisText, diagnosis};
pub use self::fields::{GATE_LABEL, KEY_VARIABLE, naming_fields};
pub use self::headline::headline;
pub use self::limit::standing;
pub use self::overload::overload;
pub use self::parts::{Card, Fact, Headline, LABEL_WIDTH, Tone};
pub(crate) use self::quality::defect;
pub(crate) use self::sessions::long_time;
pub use self::sessions::sessions;
pub use self::setup::{estimate, kind_and_workload, labels, purpose, run_facts, subtitle, title, when};
pub use self::sizing::sizing;
pub use self::throughput::{audio, speculation};
pub use self::warning::warnings;
pub use self::workload::{caching, lengths, workload};

/// The length at which the name of a model or a tokenizer is cut.
const MAX_NAME_CHARS: usize = 120;

/// The load of one class in a step: `5 req/s of the class chat (20 req/s in all)`. In a run of one class, this is just
/// the step's load.
pub(crate) fn load_of_class(step: &StepReport, class: &str) -> String {
    let class_rps = step.classes.get(class).and_then(|figures| figures.offered_rps);
    match class_rps.filter(|_| step.concurrency.is_none()) {
        _ if step.classes.len() == 1 => load(step),
        Some(rps) => format!("{} of the class {class} ({} in total)", per_second(rps), load(step)),
        None => in_class(load(step), class, true),
    }
}

/// A step's load with its preposition: `at 8 req/s`, or `with 4 users`.
fn at_load(step: &StepReport) -> String {
    match step.concurrency {
        Some(_) => format!("with {}", load(step)),
        None if step.level().is_finite() => format!("at {}", load(step)),
        None => format!("in {}", step.name),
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

/// A step's load, followed by `(cut short)` if the step ended early.
pub(crate) fn load_noting_cut(step: &StepReport) -> String {
    load(step) + if step.whole { "" } else { " (cut short)" }
}

/// Lists the steps' loads in rising order, each written by `name`. A load that ran twice is listed once.
pub(crate) fn list_loads<'a>(
    steps: impl IntoIterator<Item = &'a StepReport>,
    name: fn(&StepReport) -> String,
) -> String {
    let mut steps: Vec<&StepReport> = steps.into_iter().collect();
    steps.sort_by(|a, b| a.level().total_cmp(&b.level()));
    let mut names: Vec<String> = steps.into_iter().map(name).collect();
    names.dedup();
    listed(&names)
}

/// Joins `items` as a sentence does: "a, b and c".
fn listed(items: &[String]) -> String {
    match items.split_last() {
        Some((last, earlier @ [_, ..])) => format!("{} and {last}", earlier.join(", ")),
        _ => items.concat(),
    }
}

/// The figure that an objective limits: `TTFT p99`, or `Errors`.
pub fn subject(objective: Objective) -> String {
    match objective {
        Objective::Latency { metric, percentile, .. } => {
            format!("{} p{}", metric.short_name(), percentile.as_percent())
        }
        Objective::Errors(_) => "Errors".into(),
        Objective::Correct(_) => "Correctness".into(),
    }
}

/// Each class's SLO as `--slo` takes it, written by `write`.
pub(crate) fn slos(report: &Report, write: fn(&Slo) -> String) -> impl Iterator<Item = String> {
    let names_class = report.steps.has_several_classes();
    report
        .meta
        .slo
        .iter()
        .map(move |(class, slo)| if names_class { format!("{class}:{}", write(slo)) } else { write(slo) })
}

/// A limit on latency: `TTFT p99 within 500 ms`.
fn within(objective: Objective, limit: Duration) -> String {
    format!("{} within {} ms", subject(objective), to_ms(limit))
}

/// `text`, followed by the name of `class` if the run has several classes.
pub(crate) fn with_class(report: &Report, text: String, class: &str) -> String {
    in_class(text, class, report.steps.has_several_classes())
}

/// The line on the tokens that the whole run used, which an API may bill for.
fn used_tokens(report: &Report) -> Option<Fact> {
    let limit =
        report.meta.max_total_tokens.map(|max| format!(", of the {} allowed", number(max.get() as f64)));
    Some(("Tokens", format!("{} in total{}", number(report.total_tokens? as f64), limit.unwrap_or_default())))
}

/// An objective on correct replies: `at least 90% of replies correct`.
fn at_least_correct(share: Share) -> String {
    format!("at least {share} of replies correct")
}

/// An amount in the currency of the prices of tokens.
pub(crate) fn token_money(report: &Report, amount: f64) -> String {
    let of_limit = report.meta.max_cost.and_then(|limit| limit.currency);
    Currency::write(report.meta.cost.price.and_then(ApiPrices::currency).or(of_limit), amount)
}

/// The line on what the tokens of the whole run cost, if they have prices.
fn total_cost(report: &Report) -> Option<Fact> {
    let limit =
        report.meta.max_cost.map(|max| format!(", of the {} allowed", token_money(report, max.get())));
    let total = token_money(report, report.total_cost?);
    Some(("Run cost", format!("{total} for all the tokens of this run{}", limit.unwrap_or_default())))
}

/// The cell of the confidence column: `95%`, or `low` with how much longer the step would have to run.
pub(crate) fn confidence(step: &StepReport) -> String {
    match (step.figures.confident, step.more_time()) {
        (None, _) => DASH.into(),
        (Some(true), _) => "95%".into(),
        (Some(false), None) => "low".into(),
        (Some(false), Some(more)) => format!("low ({} more)", about(more).replace("about", "step needs")),
    }
}

/// The word for a verdict, or `Not judged`.
pub fn verdict(verdict: Option<Verdict>) -> &'static str {
    match verdict {
        Some(Verdict::Pass) => "Pass",
        Some(Verdict::Fail) => "Fail",
        Some(Verdict::Invalid) => "Invalid",
        None => "Not judged",
    }
}

/// Gives `text` a capital letter and a full stop.
pub fn sentence(text: &str) -> String {
    capitalised(text.trim_end_matches('.')) + "."
}

/// An error's cause and its remedy, as two sentences on one line of the app. The remedy names fields, not flags.
pub fn problem(invalid: &Invalid) -> String {
    format!("{} {}", sentence(&invalid.cause), sentence(&naming_fields(&invalid.remedy)))
}

/// Puts the first letter of `text` in upper case.
pub(crate) fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
