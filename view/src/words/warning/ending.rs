//! The words for warnings about the end of a run, and about its capacity.

use loadline_shared::analysis::warning::ending::EndingWarning;
use loadline_shared::base::format::{count, number};
use loadline_shared::log::event::{Bound, Cause};
use loadline_shared::log::warning::WarningText;

use super::{failures, generator};

/// Words a warning about the end of a run. Unlike other warnings, it needs nothing of the report.
pub fn text(warning: &EndingWarning) -> WarningText {
    let peak = |code: &'static str, observation: &str| {
        WarningText::new(code, observation, "Use --peak hold for a figure to rely on.")
    };
    match warning {
        EndingWarning::Damaged { found, written } => WarningText::new(
            "damaged",
            &format!(
                "requests.jsonl has {}, and the run wrote {}.",
                count(*found, "record"),
                number(*written as f64)
            ),
            "The figures are of what is there, and may be wrong. Restore the file.",
        ),
        EndingWarning::EndedEarly(cause) => ended_early(*cause),
        EndingWarning::NoEnd => WarningText::new(
            "interrupted",
            "The run has no end: it was killed, filled its disk, or is still going.",
            "The last step lacks the requests that were in flight, and passes only if it could miss them all.",
        ),
        EndingWarning::CapacityLowerBound(bound) => lower_bound(*bound),
        EndingWarning::Hurried { limits } => WarningText::new(
            "hurried",
            &format!("The sweep shortened its phases to stay within {}.", limits.join(" and ")),
            "Its intervals are wider for that. Raise the limit to narrow them.",
        ),
        EndingWarning::PeakOnRefusals => peak(
            "peak_on_refusals",
            "Requests were refused, and this --peak takes a rate limit's burst for capacity.",
        ),
        EndingWarning::PeakUnderFlood => peak(
            "peak_under_flood",
            "--peak fixed flooded the server. One that slows under a flood takes far more than this.",
        ),
        EndingWarning::RampOnBatching => peak(
            "ramp_on_batching",
            "Decoding slowed under load, and on such a server --peak ramp can be 20% off.",
        ),
    }
}

fn ended_early(cause: Cause) -> WarningText {
    let limit = |flag: &str| {
        let remedy =
            "The last step may be cut short, and later ones did not run. Raise the limit to see the rest.";
        WarningText::new("limit_reached", &format!("{flag} ended the run."), remedy)
    };
    let failed =
        |why: &str, remedy: &str| WarningText::new("run_failed", &format!("The run failed: {why}."), remedy);
    match cause {
        Cause::MaxTime => limit("--max-time"),
        Cause::MaxRequests => limit("--max-requests"),
        Cause::MaxTotalTokens => limit("--max-total-tokens"),
        Cause::MaxErrors => {
            failed("more requests failed than --max-errors allows", "Mend the failures or raise the limit.")
        }
        Cause::Unreachable => failed("the server could not be reached", failures::CONNECT),
        Cause::Silent => failed(
            "the server stopped sending anything",
            "It has hung, or the network to it is down; look at its log.",
        ),
        Cause::NothingSucceeds => failed("request after request failed", "The failures say why."),
        Cause::Generator => failed(
            "the generator fell 10 s behind, or had a million requests in flight",
            "Lower the rate, or give loadline more cores.",
        ),
        Cause::PaidApi => WarningText::new(
            "paid_api",
            "The sweep was stopped: it has no limit, and a reply’s headers showed that the server may bill for tokens.",
            "Give a limit, such as --max-total-tokens 2M, or allow any amount with --max-total-tokens none.",
        ),
        Cause::TaskLost => {
            failed("a task of the job died or was cut off", "Look at that task’s output, and at its machine.")
        }
        Cause::Disk => failed("its folder could not be written", "Free some space, or choose another --out."),
        // A run that ended as planned has no warning, so only an interrupt comes here.
        Cause::Interrupted | Cause::Done | Cause::PlainlyFailed => WarningText::new(
            "interrupted",
            "The run was interrupted.",
            "The figures are for what had been measured by then.",
        ),
    }
}

fn lower_bound(bound: Bound) -> WarningText {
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
    WarningText::new("capacity_lower_bound", &format!("Capacity is only a lower bound: {why}."), remedy)
}
