//! Warnings about a run that did not end as planned, and about a capacity that may be wrong.

use serde::{Deserialize, Serialize};

use crate::analysis::Steps;
use crate::log::event::{Bound, Cause};
use crate::log::record::ErrorKind;
use crate::log::step::StepKind;
use crate::summary::Summary;

/// A server batches its requests if TPOT p90 in the ramp is over this many times the unloaded one.
const BATCHING_SLOWDOWN: f64 = 1.5;

/// A warning about the end of a run, or of its search for capacity.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum EndingWarning {
    /// The folder has `found` records, and the run says that it wrote `written`.
    Damaged { found: u64, written: u64 },
    /// A limit, a failure or an interrupt ended the run.
    EndedEarly(Cause),
    /// The run ended because the server kept refusing every request.
    EndedInRefusals,
    /// The run has no end: it was killed, or is still going.
    NoEnd,
    /// The capacity is only a lower bound.
    CapacityLowerBound(Bound),
    /// The sweep shortened its phases to stay within the limits that have these flags.
    Hurried { limits: Vec<String> },
    /// Requests were refused, and the chosen search takes a rate limit's burst for capacity.
    PeakOnRefusals,
    /// `--peak fixed` flooded the server, which may have slowed it.
    PeakUnderFlood,
    /// `--peak ramp` ran on a batching server. A batch speeds up as it empties, which a ramp takes for a higher capacity.
    RampOnBatching,
}

impl EndingWarning {
    /// The warning for a run that ended by `cause`, unless that is as planned.
    pub fn of_end(cause: Option<Cause>) -> Option<Self> {
        match cause {
            Some(Cause::Done | Cause::PlainlyFailed) => None,
            Some(cause) => Some(Self::EndedEarly(cause)),
            None => Some(Self::NoEnd),
        }
    }
}

pub(super) fn find(summary: &Summary) -> impl Iterator<Item = EndingWarning> {
    let written = summary.records_written.filter(|&written| written != summary.records);
    let (end, bound) = match summary.ended_in_refusals() {
        true => (Some(EndingWarning::EndedInRefusals), None),
        false => (EndingWarning::of_end(summary.ended), summary.capacity.and_then(|capacity| capacity.bound)),
    };
    let warnings = [
        written.map(|written| EndingWarning::Damaged { found: summary.records, written }),
        end,
        bound.map(EndingWarning::CapacityLowerBound),
        summary.is_hurried.then(|| EndingWarning::Hurried { limits: summary.setup.spending_limits.clone() }),
    ];
    warnings.into_iter().flatten()
}

/// Finds the known errors of `--peak ramp` and `--peak fixed`, which their intervals do not cover.
pub(super) fn unreliable_peak(summary: &Summary, steps: &Steps) -> Option<EndingWarning> {
    let figures = |kind: StepKind| steps.iter().find(|step| step.kind == kind).map(|step| &step.figures);
    let tpot_p90 = |kind: StepKind| figures(kind)?.latency.tpot?.p90;
    if summary.capacity?.bound.is_some() || figures(StepKind::Hold).is_some() {
        None
    } else if summary.failures.contains_key(&ErrorKind::Overload) {
        Some(EndingWarning::PeakOnRefusals)
    } else if figures(StepKind::Throughput).is_some() {
        Some(EndingWarning::PeakUnderFlood)
    } else {
        let is_batching = tpot_p90(StepKind::Ramp)? > BATCHING_SLOWDOWN * tpot_p90(StepKind::Sync)?;
        is_batching.then_some(EndingWarning::RampOnBatching)
    }
}
