//! The highest rate that a short step can vouch for. A step starts on an empty server, and the closer its rate is to
//! capacity, the longer the queue and the batch take to fill. Until they have filled, its latencies read too low.

use crate::log::event::Bound;
use crate::summary::{StepSummary, Summary};

/// A step must last this many time constants of the batch to have reached a steady state.
const TIME_CONSTANTS: f64 = 3.0;

/// The highest rate whose steady state a step of this length would have reached.
pub(super) fn highest_steady_rate(summary: &Summary, step: &StepSummary) -> f64 {
    let reaches_the_server =
        |bound| !matches!(bound, Some(Bound::MaxRate | Bound::Generator | Bound::RateLimit));
    let capacity = summary.capacity.filter(|capacity| reaches_the_server(capacity.bound));
    let Some((capacity, unloaded_s)) =
        capacity.zip(summary.unloaded_latency().map(|latency| latency.as_secs_f64()))
    else {
        return f64::INFINITY;
    };
    let seconds = summary.bounds(step).1.saturating_sub(step.began).as_secs_f64();

    // At a utilisation u, a queue settles after about 2 × variance × (u / (1 − u))² arrivals.
    let arrivals = capacity.rps * seconds;
    let by_queue = 1.0 / (1.0 + (2.0 * summary.setup.arrival.variance() / arrivals).sqrt());

    // A batch whose latency is unloaded / (1 − k × u) has a time constant of about unloaded × (k × u / (1 − k × u))².
    // The latency at capacity gives k.
    let full_s = capacity.users.unwrap_or(1) as f64 / capacity.rps;
    let slowing = (1.0 - unloaded_s / full_s).max(0.0);
    let by_batch = 1.0 / (1.0 + (TIME_CONSTANTS * unloaded_s / seconds).sqrt()) / slowing;

    capacity.rps * by_queue.min(by_batch)
}
