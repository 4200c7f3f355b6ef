//! Why the tokens after the first are late.

use std::time::Duration;

use super::evidence::{DecodeCause, Evidence, Pauses};
use super::strain::{Reply, Strain, mean};
use crate::base::stats::average;
use crate::base::units::to_ms;
use crate::model::Wait;
use crate::plan::metric::Metric;
use crate::summary::Sample;

/// Decoding has not slowed while the usual TPOT is within this many times the unloaded one.
const UNSLOWED_FACTOR: f64 = 1.1;
/// Nor has it slowed while the usual TPOT has risen by less than one part in this many of the mean's rise.
const UNSLOWED_PARTS: f64 = 3.0;
/// Tokens were held up on the way if they arrive this many times slower than the server made them.
const HELD_UP_FACTOR: f64 = 1.5;
/// A gap counts as a pause from this many times the median gap.
const PAUSE_IN_GAPS: f64 = 3.0;
/// Pauses are put down to prefill if they last from half of one prefill to this many.
const MAX_PREFILLS_IN_A_PAUSE: f64 = 6.0;

/// Explains the decoding of the `slow` replies. `limit` is the objective's that they miss, if there is one.
pub fn explain(strain: &Strain<'_>, slow: &[&Reply<'_>], limit: Option<(Metric, Duration)>) -> Evidence {
    if !strain.summary.setup.api.generates() {
        let of_replies = |time: fn(Sample) -> Option<Duration>| {
            mean(slow, |reply| time(reply.row.sample()).map_or(0.0, to_ms))
        };
        return Evidence::SlowAudio {
            rest_ms: of_replies(|sample| sample.served()?.checked_sub(sample.streamed_first()?)),
            audio_ms: of_replies(|sample| sample.audio),
            over_limit: strain.count_unless_all(slow),
        };
    }
    let unloaded_tpot = strain.unloaded_tpot_ms.unwrap_or(0.0);
    let slow_decode = |cause| Evidence::SlowDecode {
        slowdown: strain.slowdown(slow, mean_tpot_ms(slow), unloaded_tpot),
        cause,
    };
    let (added_ms, added_before_ms) = (strain.added_in_decode(slow), strain.added_before_decode(slow));
    let misses_unloaded = limit.is_some_and(|(metric, limit)| {
        let latency = || mean(slow, |reply| reply.row.sample().latency[metric].map_or(0.0, to_ms));
        let unloaded =
            if metric.starts_at_send() { latency() - added_ms - added_before_ms } else { unloaded_tpot };
        unloaded > to_ms(limit)
    });
    let modelled_stall = strain.modelled_wait(Metric::Stall);
    let limits_gaps = matches!(limit, Some((Metric::Itl | Metric::Stall, _)));
    let tpots = strain.figures.server_tpot_ms.zip(strain.figures.latency.tpot);
    if let Some(evidence) = strain.buffering().filter(|_| limits_gaps) {
        evidence
    } else if let Some((made, arrived)) =
        tpots.filter(|(made, arrived)| arrived.mean >= made.mean * HELD_UP_FACTOR)
    {
        Evidence::HeldUp { made_ms: made.mean, arrived_ms: arrived.mean }
    } else if let Some(Wait::Memory(tokens)) = modelled_stall.filter(|_| !misses_unloaded) {
        slow_decode(DecodeCause::ModelledMemory(tokens))
    } else if let Some((pauses, prefill_ms)) = prefill_pauses(strain, slow) {
        strain.with_kv_pressure(slow_decode(DecodeCause::PrefillPauses { pauses, prefill_ms }))
    } else if let Some(pauses) = pauses(strain, slow) {
        strain.with_kv_pressure(match modelled_stall {
            Some(Wait::Prefill) => slow_decode(DecodeCause::ModelledPrefill),
            _ => Evidence::Pauses { pauses, over_limit: strain.count_unless_all(slow) },
        })
    } else if misses_unloaded {
        slow_decode(DecodeCause::AtAnyLoad)
    } else {
        let first_token_added_ms = added_before_ms.max(0.0);
        strain.with_kv_pressure(slow_decode(DecodeCause::Load { added_ms, first_token_added_ms }))
    }
}

fn mean_tpot_ms(replies: &[&Reply<'_>]) -> f64 {
    average(replies.iter().filter_map(|reply| reply.row.sample().latency.tpot.map(to_ms))).unwrap_or(0.0)
}

/// The pauses of the replies, if their extra time goes into pauses and not into slower decode steps.
fn pauses(strain: &Strain<'_>, replies: &[&Reply<'_>]) -> Option<Pauses> {
    let (gaps, unloaded) = (strain.figures.latency.itl?, strain.unloaded_tpot_ms?);
    let stall_ms = mean(replies, |reply| reply.row.sample().latency.stall.map_or(0.0, to_ms));
    // A chunk may hold several tokens, so the median gap is scaled to one token.
    let usual_tpot = gaps.p50 * strain.figures.latency.tpot?.mean / gaps.mean;
    let allowed =
        (unloaded * UNSLOWED_FACTOR).max(unloaded + (mean_tpot_ms(replies) - unloaded) / UNSLOWED_PARTS);
    (usual_tpot <= allowed && stall_ms >= gaps.p50 * PAUSE_IN_GAPS)
        .then_some(Pauses { stall_ms, usual_gap_ms: gaps.p50 })
}

/// The pauses of the replies and the prefill time of some class, in milliseconds, if the two are about as long.
pub fn prefill_pauses(strain: &Strain<'_>, replies: &[&Reply<'_>]) -> Option<(Pauses, f64)> {
    let pauses = pauses(strain, replies)?;
    let of_this_class = mean(&strain.all(), |reply| reply.unloaded_ms);
    let first_requests =
        strain.summary.history.first_requests.values().filter(|_| strain.step.classes.len() > 1);
    let of_each_class = first_requests.filter_map(|first| first.ttft.map(to_ms));
    let prefill_ms = [of_this_class].into_iter().chain(of_each_class).find(|&prefill| {
        prefill >= pauses.usual_gap_ms * PAUSE_IN_GAPS
            && (prefill / 2.0..prefill * MAX_PREFILLS_IN_A_PAUSE).contains(&pauses.stall_ms)
    })?;
    // In a sweep's lightest step a stream is alone, so a pause there cannot come from another request's prompt.
    let alone = strain.lighter.filter(|_| strain.summary.setup.is_sweep);
    let stall_alone = alone.and_then(|step| step.classes[strain.class].latency.stall);
    stall_alone.is_none_or(|alone| alone.mean < pauses.stall_ms / 2.0).then_some((pauses, prefill_ms))
}
