//! The short names of loads, such as `5 req/s`. A comparison matches the figures of different runs by these names.

use crate::analysis::StepReport;
use crate::base::format::{DASH, count, number, per_second};
use crate::log::step::StepKind;
use crate::plan::By;

/// Names a load, such as `71 req/s` or `103 users`.
pub fn load_by(by: By, load: f64) -> String {
    match by {
        By::Rate => per_second(load),
        By::Concurrency => format!("{} user{}", number(load), if load == 1.0 { "" } else { "s" }),
    }
}

/// Names a step's load, such as `12.5 req/s` or `8 users`.
pub fn load(step: &StepReport) -> String {
    match (step.figures.offered_rps, step.concurrency) {
        (_, Some(users)) => count(users, "user"),
        (Some(rate), None) => per_second(rate),
        (None, None) if step.kind == StepKind::Trace => "an unknown load".into(),
        (None, None) if step.kind.is_judged() => "all at once".into(),
        (None, None) => DASH.into(),
    }
}

/// Adds the name of the class to `text`, if the run has several classes.
pub fn in_class(text: String, class: &str, has_several_classes: bool) -> String {
    if has_several_classes { format!("{text} in the class {class}") } else { text }
}
