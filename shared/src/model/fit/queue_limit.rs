//! Reads a limit on the server's queue from the moments at which it refused requests.

use crate::base::stats::select;
use crate::base::units::{ROUNDING_MARGIN, to_ms};
use crate::log::model::{Fallback, QueueLimit};
use crate::model::segment::Segment;
use crate::summary::{Observation, Served};

/// A client sees a request end a little later than the server does, so this share of the counts may be off.
const OUTLIERS: f64 = 0.1;
/// A count explains the refusals if requests were refused from at least this share of the highest accepted count.
const SHARP_IN_FLIGHT: f64 = 0.95;
const SHARP_WAITING: f64 = 0.8;
/// Fewer waiting requests than this are no queue, since a request also waits while it is prefilled.
const MIN_WAITING: f64 = 3.0;

/// The limit on the queue, if any request was refused. Refusals that come at any length of the queue are a rate limit.
pub(in crate::model) fn queue_limit(traffic: &Segment) -> Result<Option<QueueLimit>, Fallback> {
    if traffic.attempts.iter().all(|attempt| attempt.served != Served::Refused) {
        return Ok(None);
    }
    if let Some(count) = threshold(traffic, Observation::ended_ms, SHARP_IN_FLIGHT) {
        return Ok(Some(QueueLimit::InFlight(count.round().max(1.0) as u32)));
    }
    let count =
        threshold(traffic, Observation::first_ms, SHARP_WAITING).filter(|&count| count >= MIN_WAITING);
    count.map(|count| Some(QueueLimit::Waiting(count.round() as u32))).ok_or(Fallback::RateLimit)
}

/// The count from which requests were refused, if the accepted ones arrived at lower counts. A served request counts
/// from when it was sent until `leaves_ms`.
fn threshold(traffic: &Segment, leaves_ms: fn(&Observation) -> f64, sharpness: f64) -> Option<f64> {
    let mut leaving: Vec<f64> = traffic.served().map(leaves_ms).collect();
    leaving.sort_unstable_by(f64::total_cmp);
    let (mut at_refusals, mut at_acceptances) = (Vec::new(), Vec::new());
    for attempt in &traffic.attempts {
        let left = leaving.partition_point(|&left_ms| left_ms <= attempt.sent_ms + to_ms(ROUNDING_MARGIN));
        let count = at_acceptances.len().saturating_sub(left) as f64;
        if attempt.served == Served::Refused { &mut at_refusals } else { &mut at_acceptances }.push(count);
    }
    let (refused_from, accepted_up_to) =
        (select(&mut at_refusals, OUTLIERS)?, select(&mut at_acceptances, 1.0 - OUTLIERS / 2.0)?);
    (refused_from >= (accepted_up_to + 1.0) * sharpness).then(|| select(&mut at_refusals, 0.5))?
}
