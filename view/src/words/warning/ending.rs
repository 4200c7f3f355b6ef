//! The words for warnings about the end of a run, and about its capacity.

use loadline_shared::analysis::warning::ending::EndingWarning;
use loadline_shared::base::format::{count, number};
use loadline_shared::log::event::{Bound, Cause};
use loadline_shared::log::warning::WarningText;

use super::{failures, generator};
use crate::words::billing::SET_A_LIMIT;
use crate::words::sentence;

/// Words a warning about the end of a run. Unlike other warnings, it needs nothing of the report.
pub fn text(warning: &EndingWarning) -> WarningText {
    let peak = |code: &'static str, observation: &str| {
        WarningText::new(code, observation, "Set --peak to hold for a reliable capacity.")
    };
    match warning {
        EndingWarning::Damaged { found, written } => WarningText::new(
            "damaged",
            &format!(
                "requests.jsonl has {}, but the run wrote {}.",
                count(*found, "record"),
                number(*written as f64)
            ),
            "The figures may be wrong. Restore the original file.",
        ),
        EndingWarning::EndedEarly(cause) => ended_early(*cause),
        EndingWarning::EndedInRefusals => failed(
            "the server kept refusing every request",
            "If it has a rate limit, set --max-rate just below that limit. What it served until then may have been only the limit’s burst, so it shows no capacity.",
        ),
        EndingWarning::NoEnd => WarningText::new(
            "interrupted",
            "The run did not record its end: it was killed, its disk filled up, or it is still running.",
            "The requests that were in flight are missing from the last step. That step passes only if it would pass with all of them counted as misses.",
        ),
        EndingWarning::CapacityLowerBound(bound) => lower_bound(*bound),
        EndingWarning::Hurried { limits } => WarningText::new(
            "hurried",
            "The sweep shortened its steps to stay within its limits, so the result is less precise.",
            &format!("For a more exact result, run it again with a higher {}.", limits.join(" and ")),
        ),
        EndingWarning::PeakOnRefusals => peak(
            "peak_on_refusals",
            "Requests were refused. If a rate limit allowed a short burst first, this capacity is too high.",
        ),
        EndingWarning::PeakUnderFlood => peak(
            "peak_under_flood",
            "Capacity was measured by flooding the server. If it slows down when flooded, its real capacity is much higher.",
        ),
        EndingWarning::RampOnBatching => peak(
            "ramp_on_batching",
            "Capacity was measured with a ramp, which can be off by 20% on a server whose decoding slows down under load.",
        ),
    }
}

fn failed(why: &str, remedy: &str) -> WarningText {
    WarningText::new("run_failed", &format!("The run failed: {why}."), remedy)
}

fn ended_early(cause: Cause) -> WarningText {
    let limit = |what: &str, flag: &str| {
        let observation = format!(
            "The run stopped at its {what} limit. The last step may be cut short, and later steps did not run."
        );
        WarningText::new("limit_reached", &observation, &format!("Raise {flag} to run them all."))
    };
    match cause {
        Cause::Decided => WarningText::new(
            "ended_by_tune",
            "A tune ended this sweep as soon as it knew enough to rank the candidate, so the intervals are wide.",
            "For narrower intervals, start this server and sweep it alone.",
        ),
        Cause::MaxTime => limit("time", "--max-time"),
        Cause::MaxRequests => limit("request", "--max-requests"),
        Cause::MaxTotalTokens => limit("token", "--max-total-tokens"),
        Cause::MaxCost => limit("cost", "--max-cost"),
        Cause::MaxErrors => failed(
            "more requests failed than its error limit allows",
            "Fix the failures, or raise --max-errors.",
        ),
        Cause::Unreachable => failed("the server could not be reached", failures::CONNECT),
        Cause::Silent => failed(
            "the server stopped sending anything",
            "The server has hung, or the network is down. Check the server’s log.",
        ),
        Cause::NothingSucceeds => failed(
            "requests kept failing",
            "The warning about failed requests quotes the error. If it is a rate limit, set --max-rate just below that limit.",
        ),
        Cause::Generator => failed(
            "loadline fell 10 s behind its schedule, or had a million requests in flight",
            "Lower the rate, or give loadline more cores.",
        ),
        Cause::PaidApi => WarningText::new(
            "paid_api",
            "The sweep was stopped: it has no limit, and a reply’s headers showed that the server may charge for tokens.",
            &sentence(SET_A_LIMIT),
        ),
        Cause::TaskLost => {
            failed("a task of the job died or was cut off", "Check that task’s output, and its machine.")
        }
        Cause::Disk => failed(
            "its folder could not be written",
            "Free some disk space, or save the run elsewhere with `--out`.",
        ),
        // A run that ended as planned has no warning, so only an interrupt comes here.
        Cause::Interrupted | Cause::Done | Cause::PlainlyFailed => WarningText::new(
            "interrupted",
            "The run was interrupted.",
            "The figures cover only what was measured until then.",
        ),
    }
}

fn lower_bound(bound: Bound) -> WarningText {
    let (why, remedy) = match bound {
        Bound::Unfinished => {
            ("the run ended before the server was saturated", "Run the sweep again, and let it finish.")
        }
        Bound::MaxTime => ("the time limit left too little time to saturate the server", "Raise --max-time."),
        Bound::Allowance => (
            "the limit on tokens, requests or cost left too little to saturate the server",
            "Raise --max-total-tokens, --max-requests or --max-cost, whichever is set, or use shorter prompts and replies.",
        ),
        Bound::RateLimit => (
            "the server accepted more than its stated rate limit for a time, and the run was too short to show what it sustains",
            "The figure shown is the stated rate limit. To measure the capacity, raise the run’s limits and set --peak to hold.",
        ),
        Bound::MaxRate => (
            "the server kept up with the highest rate that the run allows",
            "Raise --max-rate to find the real capacity.",
        ),
        Bound::MaxConcurrency => (
            "the run reached its limit on requests in flight before the server was saturated",
            "Raise --max-concurrency to find the real capacity.",
        ),
        Bound::Generator => ("loadline could not send requests fast enough", generator::REMEDY),
        Bound::Died => (
            "the server stopped serving during the search",
            "Check the server’s log. The load may have crashed it.",
        ),
        Bound::Latency => (
            "the search stopped when replies took 16 times as long as on the idle server",
            "The server may have no cap on its batch size. More load would add little throughput.",
        ),
        Bound::FixedConcurrency => (
            "the fixed concurrency did not saturate the server",
            "Set --peak to hold, or raise --max-concurrency.",
        ),
    };
    WarningText::new("capacity_lower_bound", &format!("The real capacity may be higher: {why}."), remedy)
}
