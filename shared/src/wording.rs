//! The phrases that warnings and the diagnosis are made of.

use crate::analysis::overload::*;
use crate::analysis::*;
use crate::base::format::*;
use crate::base::text::Invalid;
use crate::log::step::StepKind;
use crate::report::*;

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

/// The load of one class in a step: `5 req/s of the class chat (20 req/s in all)`. In a run of one class it is
/// the step's load.
pub fn load_of_class(step: &StepReport, class: &str) -> String {
    let own = step.classes.get(class).and_then(|own| own.offered_rps).filter(|_| step.concurrency.is_none());
    match own {
        _ if step.classes.len() == 1 => load(step),
        Some(own) => format!("{} of the class {class} ({} in all)", per_second(own), load(step)),
        None => in_class(load(step), class, true),
    }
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

/// `text`, and where a run has several classes, which one it is about.
pub fn in_class(text: String, class: &str, is_mixed: bool) -> String {
    if is_mixed { format!("{text} in the class {class}") } else { text }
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

pub fn outage_seen(outage: &Outage) -> String {
    let how = match outage.kind {
        OutageKind::Failing => "failed every request",
        OutageKind::Silent => "sent nothing",
    };
    let failed = if outage.failed > 0 {
        format!(" ({} failed)", count(outage.failed, "attempt"))
    } else {
        String::new()
    };
    format!("the server {how} for {} from {} of the run{failed}", seconds(outage.seconds), clock(outage.at_s))
}

pub fn rate_limiting(figures: &Figures) -> String {
    format!("the server’s rate limit is reached: {}", refusals(figures))
}

pub fn shedding(figures: &Figures) -> String {
    format!("the server sheds load: {}", refusals(figures))
}

pub mod batch {
    use super::*;
    /// `vllm at a batch of 4`, with the class if there are several.
    pub fn row_name(report: &Report, row: &BatchRow) -> String {
        in_class(
            format!("{} at a batch of {}", row.engine, number(row.batch_size as f64)),
            &row.class,
            report.is_mixed(),
        )
    }
    /// The rows of each class and size.
    pub fn groups(report: &Report) -> impl Iterator<Item = &[BatchRow]> {
        report.batch.chunks(report.meta.engines.len().max(1))
    }
}

pub(super) fn seconds(value: f64) -> String {
    format!("{} s", number((value * 100.0).round() / 100.0))
}
fn refusals(figures: &Figures) -> String {
    let attempts = figures.attempts;
    let quickly =
        figures.shed_ms.map(|spread| format!(", half of them within {}", milliseconds(Some(spread.p50))));
    format!(
        "it refused {} of {} ({}){}",
        number(attempts.shed as f64),
        count(attempts.total(), "attempt"),
        percent(attempts.share(attempts.shed)),
        quickly.unwrap_or_default(),
    )
}
