//! Warnings that the load generator did not keep up.

use serde::{Deserialize, Serialize};

use crate::analysis::task::NOTABLE_LAG_MS;
use crate::analysis::{StepReport, Steps};
use crate::base::units::to_ms;
use crate::summary::{Replies, Summary};

/// Lag matters only if its p99 is also over this share of the median wait for the first output.
const MIN_LAG_SHARE_OF_WAIT: f64 = 0.1;
/// At a fixed concurrency, lag matters only if it takes over this share of the users' time.
const MIN_LAG_SHARE_OF_LATENCY: f64 = 0.05;
/// Late reads matter from this share of the replies.
const MIN_LATE_REPLY_SHARE: f64 = 0.05;
/// Late reads of first tokens matter from this share of the replies, which is enough to move a p99.
const MIN_LATE_FIRST_TOKEN_SHARE: f64 = 0.005;

/// A warning about the load generator. Steps are given by their indexes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum GeneratorWarning {
    /// These steps missed the SLO only through the generator's lag or faults.
    InvalidSteps { steps: Vec<usize> },
    /// In these steps the generator was late to send or to read, by up to `lag_p99_ms`.
    Late { steps: Vec<usize>, lag_p99_ms: f64 },
    /// In `share` of the replies, chunks were read too late to be timed, by up to `longest_ms`.
    /// `first_token_share` is the share whose first token was among them, if that is large enough to matter.
    BusyReader { share: f64, longest_ms: f64, first_token_share: Option<f64> },
}

pub(super) fn find(summary: &Summary, steps: &Steps) -> impl Iterator<Item = GeneratorWarning> {
    let invalid = steps.indexes_where(|step| step.is_judged() && step.fails_by_lag());
    let lag = invalid.map(|steps| GeneratorWarning::InvalidSteps { steps }).or_else(|| late(steps));
    lag.into_iter().chain(busy_reader(&summary.replies))
}

fn late(steps: &Steps) -> Option<GeneratorWarning> {
    let lag_p99_ms = steps.iter().filter_map(notable_lag_ms).reduce(f64::max)?;
    Some(GeneratorWarning::Late {
        steps: steps.indexes_where(|step| notable_lag_ms(step).is_some())?,
        lag_p99_ms,
    })
}

/// The p99 of the generator's lag in a judged step, if it is large enough to affect the figures.
fn notable_lag_ms(step: &StepReport) -> Option<f64> {
    let (lag, latency) = (step.figures.lag_ms?, step.figures.latency.e2el?);
    let wait = step.figures.latency.ttft.unwrap_or(latency).p50;
    // A late start of all the users together does no harm. It matters only if they are kept waiting throughout.
    let matters =
        step.is_judged() && (step.kind.is_open() || lag.mean > latency.mean * MIN_LAG_SHARE_OF_LATENCY);
    lag.p99.filter(|&lag| matters && lag > NOTABLE_LAG_MS.max(wait * MIN_LAG_SHARE_OF_WAIT))
}

fn busy_reader(replies: &Replies) -> Option<GeneratorWarning> {
    let first_token_share =
        replies.share(replies.first_read_late).filter(|&share| share >= MIN_LATE_FIRST_TOKEN_SHARE);
    let share = replies.share(replies.read_late)?;
    let longest_ms = to_ms(replies.longest_read_lag);
    let matters =
        (share >= MIN_LATE_REPLY_SHARE || first_token_share.is_some()) && longest_ms > NOTABLE_LAG_MS;
    matters.then_some(GeneratorWarning::BusyReader { share, longest_ms, first_token_share })
}
