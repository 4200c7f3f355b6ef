//! The generator's own health.

use super::steps::at_steps;
use crate::analysis::StepReport;
use crate::base::format::{milliseconds, percent};
use crate::base::units::to_ms;
use crate::log::warning::Warning;
use crate::report::Report;
use crate::summary::Summary;

pub(super) const REMEDY: &str =
    "Give loadline more cores or a machine of its own, and mend any client failures.";
/// Lag is told of from this length, if it is also this share of the wait for the first output.
pub(crate) const LEAST_LAG_MS: f64 = 10.0;
const LEAST_LAG_SHARE: f64 = 0.1;
/// Of the users' time that lag takes, and of the replies that are read late.
const LEAST_SHARE: f64 = 0.05;
/// So many late first tokens move a p99.
const LEAST_SHARE_OF_FIRSTS: f64 = 0.005;

pub(super) fn all(summary: &Summary, report: &Report) -> impl Iterator<Item = Warning> {
    [invalid(report).or_else(|| late(report)), busy_reader(summary)].into_iter().flatten()
}

fn invalid(report: &Report) -> Option<Warning> {
    at_steps(
        report.judged_steps().filter(|step| step.fails_by_lag()),
        "generator_lag",
        "the SLO was missed only through the generator's own lag or faults",
        &format!("That says nothing about the server. {REMEDY}"),
    )
}

fn late(report: &Report) -> Option<Warning> {
    let lag = |step: &StepReport| {
        let wait = step.figures.ttft_ms.or(step.figures.e2el_ms)?.p50;
        let (lag, latency) = (step.figures.lag_ms?, step.figures.e2el_ms?);
        // Users who start late together only start late. It matters if they are kept waiting throughout.
        let matters = step.kind.is_open() || lag.mean > latency.mean * LEAST_SHARE;
        lag.p99.filter(|&lag| matters && lag > LEAST_LAG_MS.max(wait * LEAST_LAG_SHARE))
    };
    let worst = milliseconds(report.judged_steps().filter_map(lag).reduce(f64::max));
    at_steps(
        report.judged_steps().filter(|step| lag(step).is_some()),
        "generator_lag",
        &format!("the generator was late to send or to read, by up to {worst} at p99"),
        &format!(
            "It was short of CPU, so the load was less even than planned and the tails may read high. {REMEDY}"
        ),
    )
}

fn busy_reader(Summary { replies, .. }: &Summary) -> Option<Warning> {
    let firsts = replies.share(replies.first_read_late).filter(|&share| share >= LEAST_SHARE_OF_FIRSTS);
    let share = replies.share(replies.read_late).filter(|&share| share >= LEAST_SHARE || firsts.is_some())?;
    let longest = Some(to_ms(replies.longest_read_lag)).filter(|&lag| lag > LEAST_LAG_MS)?;
    let seen = format!(
        "In {} of replies, the generator read some chunks too late to time them, by up to {}.",
        percent(share),
        milliseconds(Some(longest))
    );
    let ttft = firsts
        .map(|share| format!(", as does the TTFT of {} of replies", percent(share)))
        .unwrap_or_default();
    let remedy = format!(
        "It was busy, so chunk gaps and stalls read high{ttft}, and a TPOT that it spoiled is left out. {REMEDY}"
    );
    Some(Warning::new("busy_reader", &seen, &remedy))
}
