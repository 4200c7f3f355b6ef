//! Whether failed requests, and not slow ones, are what is wrong with a step.

use super::evidence::Evidence;
use super::strain::{MIN_REPLIES, Strain};
use crate::analysis::overload::{Outage, touching};
use crate::plan::slo::Objective;
use crate::summary::{Sample, SampleOutcome, ServerFailure, samples_of};
use crate::verdict::{Conformance, Judge};

/// Returns `None` if the `slow_replies` explain the step better than its failures do.
pub fn explain(strain: &Strain<'_>, missed: Option<Objective>, slow_replies: usize) -> Option<Evidence> {
    if let Some(outage) = deciding_outage(strain, missed) {
        return Some(Evidence::Outage(*outage));
    }
    if slow_replies > 0 && !failures_decide(strain, missed) {
        return None;
    }
    let count =
        |test: &dyn Fn(&Sample) -> bool| samples_of(strain.measured.attempts()).filter(test).count() as u64;
    let refused = strain.figures.attempts.shed;
    let broken = count(&|sample| sample.server_failure == Some(ServerFailure::Broken));
    let timed_out = count(&|sample| sample.server_failure == Some(ServerFailure::TimedOut));
    let client_faults = count(&|sample| sample.outcome == SampleOutcome::ClientFault);
    let out_of_patience = strain.out_of_patience();
    Some(match refused.max(broken).max(timed_out).max(client_faults).max(out_of_patience) {
        0 if slow_replies > 0 => return None,
        0 => Evidence::NothingEnded,
        most if most == refused && strain.summary.is_rate_limited() => Evidence::RateLimited,
        most if most == refused => Evidence::Shedding,
        most if most == broken => Evidence::FailedAttempts(most),
        most if most == client_faults => Evidence::ClientFaults(most),
        // Time-outs and impatient users cut off the slowest requests. If the other requests are slow too, they show why.
        _ if slow_replies >= MIN_REPLIES && strain.degree_of_slowness() >= 1.0 => return None,
        most if most == timed_out => Evidence::TimedOut(most),
        most => Evidence::OutOfPatience(most),
    })
}

/// Whether failed or retried requests are at least half of the misses, or without an objective, the larger strain.
fn failures_decide(strain: &Strain<'_>, missed: Option<Objective>) -> bool {
    match missed {
        Some(objective @ (Objective::Latency { .. } | Objective::Correct(_))) => {
            let has_failed = |sample: &Sample| {
                sample.outcome.is_unserved()
                    || sample.outcome == SampleOutcome::ClientFault
                    || sample.attempt > 0
            };
            let failed = strain.measured.requests.iter().filter(has_failed);
            let failed_misses = Judge::new(strain.step.kind).tally(failed, objective).missed;
            let result = strain.figures.result_for(objective);
            failed_misses > 0 && result.is_some_and(|result| failed_misses * 2 >= result.missed)
        }
        Some(Objective::Errors(_)) => true,
        None => strain.degree_of_failure() >= strain.degree(),
    }
}

/// The first outage in the step, if at least half of the misses fell in an outage or in the recovery from one.
fn deciding_outage<'a>(strain: &Strain<'a>, missed: Option<Objective>) -> Option<&'a Outage> {
    let outages = Some(strain.outages).filter(|outages| !outages.is_empty())?;
    let samples = || strain.measured.requests.iter();
    let first = &outages[samples().filter_map(|sample| touching(outages, &sample)).min()?];
    let is_affected = |sample: &Sample| {
        let begun = outages.partition_point(|outage| outage.at_s <= sample.ended().as_secs_f64());
        outages[..begun].last().is_some_and(|latest| {
            sample.due.as_secs_f64()
                <= latest.at_s + latest.seconds + latest.recovery.recovery_s.unwrap_or(f64::MAX)
        })
    };
    let judge = Judge::new(strain.step.kind);
    let is_miss =
        |sample: &Sample| missed.is_some_and(|missed| judge.against(sample, missed) == Conformance::Violates);
    let misses = || samples().filter(is_miss);
    (misses().filter(is_affected).count() * 2 >= misses().count()).then_some(first)
}
