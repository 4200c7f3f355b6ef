//! Runs that did not end as planned, and capacities that are only bounds.

use super::{LIMIT_REACHED, failures, generator, paid_api};
use crate::base::format::{count, number};
use crate::log::event::{Bound, Cause};
use crate::log::record::ErrorKind;
use crate::log::step::StepKind;
use crate::log::warning::Warning;
use crate::report::Report;
use crate::summary::Summary;

pub(super) fn damaged(summary: &Summary) -> Option<Warning> {
    let written = summary.records_written.filter(|&written| written != summary.records)?;
    let seen = format!(
        "requests.jsonl has {}, and the run wrote {}.",
        count(summary.records, "record"),
        number(written as f64)
    );
    Some(Warning::new(
        "damaged",
        &seen,
        "The figures are of what is there, and may be wrong. Restore the file.",
    ))
}

/// Why the run did not go as planned, if it did not.
pub fn early_end(cause: Option<Cause>) -> Option<Warning> {
    let limit = |flag: &str| {
        let remedy =
            "The last step may be cut short, and later ones did not run. Raise the limit to see the rest.";
        Warning::new(LIMIT_REACHED, &format!("{flag} ended the run."), remedy)
    };
    let failed =
        |why: &str, remedy: &str| Warning::new("run_failed", &format!("The run failed: {why}."), remedy);
    Some(match cause {
        Some(Cause::Done | Cause::PlainlyFailed) => return None,
        Some(Cause::MaxTime) => limit("--max-time"),
        Some(Cause::MaxRequests) => limit("--max-requests"),
        Some(Cause::MaxTotalTokens) => limit("--max-total-tokens"),
        Some(Cause::MaxErrors) => {
            failed("more requests failed than --max-errors allows", "Mend the failures or raise the limit.")
        }
        Some(Cause::Unreachable) => failed("the server could not be reached", failures::CONNECT),
        Some(Cause::Silent) => failed(
            "the server stopped sending anything",
            "It has hung, or the network to it is down; look at its log.",
        ),
        Some(Cause::NothingSucceeds) => failed("request after request failed", "The failures say why."),
        Some(Cause::Generator) => failed(
            "the generator fell 10 s behind, or had a million requests in flight",
            "Lower the rate, or give loadline more cores.",
        ),
        Some(Cause::PaidApi) => paid_api(),
        Some(Cause::TaskLost) => {
            failed("a task of the job died or was cut off", "Look at that task’s output, and at its machine.")
        }
        Some(Cause::Disk) => {
            failed("its folder could not be written", "Free some space, or choose another --out.")
        }
        Some(Cause::Interrupted) => Warning::new(
            "interrupted",
            "The run was interrupted.",
            "The figures are for what had been measured by then.",
        ),
        None => Warning::new(
            "interrupted",
            "The run has no end: it was killed, filled its disk, or is still going.",
            "The last step lacks the requests that were in flight, and passes only if it could miss them all.",
        ),
    })
}

pub(super) fn lower_bound(bound: Bound) -> Warning {
    let (why, remedy) = match bound {
        Bound::Unfinished => ("the run ended before the search did", "Let the sweep run to its end."),
        Bound::MaxTime => {
            ("the search had spent its share of --max-time before it found the peak", "Raise the limit.")
        }
        Bound::Allowance => (
            "the search had spent its share of the limit on tokens or requests before it found the peak",
            "Raise the limit, or use shorter prompts and replies.",
        ),
        Bound::RateLimit => (
            "it is not known, since the server took more than its stated rate limit and that limit’s burst was not spent",
            "The figure is the rate that the limit allows. Raise the run’s limits, and use --peak hold, to measure it.",
        ),
        Bound::MaxRate => {
            ("the server kept up with --max-rate", "Raise the limit to find where it saturates.")
        }
        Bound::MaxConcurrency => (
            "the search reached --max-concurrency before it found the peak",
            "Raise the limit to find where the server saturates.",
        ),
        Bound::Generator => ("the generator could not keep up", generator::REMEDY),
        Bound::Died => {
            ("the server stopped serving during the search", "Look at its log; the load may have crashed it.")
        }
        Bound::Latency => (
            "replies took 16 times as long as unloaded before the search found the peak",
            "The server may have no cap on its batch; more load would gain little.",
        ),
        Bound::FixedConcurrency => (
            "the fixed concurrency did not fill the server",
            "Use --peak hold, or a higher --max-concurrency.",
        ),
    };
    Warning::new("capacity_lower_bound", &format!("Capacity is only a lower bound: {why}."), remedy)
}

/// The blind spots of `--peak ramp` and `--peak fixed`, which their intervals do not allow for.
pub(super) fn other_peaks(summary: &Summary, report: &Report) -> Option<Warning> {
    let figures =
        |kind: StepKind| report.steps.iter().find(|step| step.kind == kind).map(|step| &step.figures);
    if !report.capacity?.saturated || figures(StepKind::Hold).is_some() {
        return None;
    }
    let tpot = |kind: StepKind| figures(kind)?.tpot_ms?.p90;
    let (code, seen) = if summary.failures.contains_key(&ErrorKind::Overload) {
        (
            "peak_on_refusals",
            "Requests were refused, and this --peak takes a rate limit's burst for capacity.",
        )
    } else if figures(StepKind::Throughput).is_some() {
        (
            "peak_under_flood",
            "--peak fixed flooded the server. One that slows under a flood takes far more than this.",
        )
    } else if tpot(StepKind::Ramp)? > 1.5 * tpot(StepKind::Sync)? {
        // A batch speeds up as it empties, which the ramp reads as a higher completion rate.
        ("ramp_on_batching", "Decoding slowed under load, and on such a server --peak ramp can be 20% off.")
    } else {
        return None;
    };
    Some(Warning::new(code, seen, "Use --peak hold for a figure to rely on."))
}
