//! The code and the words of each warning: what was observed, and then its likely cause or its remedy.

mod batch;
pub mod ending;
mod failures;
pub mod files;
mod generator;
pub mod import;
mod job;
mod quality;
pub(super) mod replicas;
mod replies;
mod server;
pub mod setup;
mod steps;

use loadline_shared::analysis::warning::{NoSizing, Warning};
use loadline_shared::log::warning::WarningText;
use loadline_shared::report::Report;

pub use self::failures::remedy;
pub(super) use self::generator::REMEDY as GENERATOR_REMEDY;
pub(super) use self::steps::how_to_narrow;
use super::{list_loads, load};

/// Words all the warnings of a report, in order.
pub fn warnings(report: &Report) -> Vec<WarningText> {
    report.warnings.iter().map(|warning| text(warning, report)).collect()
}

pub(super) fn text(warning: &Warning, report: &Report) -> WarningText {
    match warning {
        Warning::Ending(warning) => ending::text(warning),
        Warning::Saved(text) => text.clone(),
        Warning::Batch(warning) => batch::text(warning, report),
        Warning::Failures(failures) => failures::text(failures),
        Warning::Replica(warning) => replicas::text(warning, report),
        Warning::Job(warning) => job::text(warning, report),
        Warning::Generator(warning) => generator::text(warning, report),
        Warning::Replies(warning) => replies::text(warning),
        Warning::Quality(warning) => quality::text(warning, report),
        Warning::Server(warning) => server::text(warning, report),
        Warning::Steps(warning) => steps::text(warning, report),
        Warning::NoSizing(reason) => no_sizing(*reason, report),
    }
}

/// Makes a sentence of `clause` that begins with the loads of `steps`: `At 5 req/s and 10 req/s, …`.
fn at_steps(report: &Report, steps: &[usize], clause: &str) -> String {
    format!("At {}, {clause}.", list_loads(steps.iter().map(|&index| &report.steps[index]), load))
}

fn no_sizing(reason: NoSizing, report: &Report) -> WarningText {
    let (observation, remedy) = match reason {
        NoSizing::NoSloLoad => (
            "Replicas and cost cannot be computed, because no load is known to meet the objectives.",
            "Run a sweep, with --slo set to limits that the server can meet.",
        ),
        NoSizing::IntervalReachesZero => (
            "Replicas cannot be computed, because this run cannot confirm that any load meets the objectives.",
            &*how_to_narrow(report),
        ),
        NoSizing::TokensNotCounted => (
            "The server did not count its output tokens, so there is no figure for tokens per GPU or for the cost of tokens.",
            "Stream the replies, or have the server report token usage.",
        ),
    };
    WarningText::new("no_sizing", observation, remedy)
}
