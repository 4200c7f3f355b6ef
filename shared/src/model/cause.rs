//! Finds what the slowest requests of a step waited for, by replaying the step with a limit lifted.

use super::request::Latency;
use super::segment::Segment;
use crate::base::stats::average;
use crate::log::model::{EngineModel, Fit, Scheduling};
use crate::plan::metric::Metric;

/// The share of a step's requests that count as its slowest.
const SLOWEST_SHARE: f64 = 0.03;
/// The model must have this share of the slowest requests' measured latency, and a cause this share of what the load adds.
const MIN_EXPLAINED: f64 = 0.6;
/// This long between two requests leaves each one the server to itself.
const HOUR_MS: f64 = 3.6e6;

/// What slow requests wait for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    /// The KV cache is full at this many tokens.
    Memory(u64),
    /// The server runs no more than this many requests.
    Sequences(u32),
    /// The prompts of other requests are being processed.
    Prefill,
}

/// What the requests of one class with the highest `metric` in `step` waited for. Returns `None` if the model does not
/// tell. The metric must be TTFT or the stall.
pub(crate) fn longest_wait(fit: &Fit, step: &Segment, class: usize, metric: Metric) -> Option<Wait> {
    let slowest_ms = |latencies: &[Latency]| {
        let of_class =
            step.requests.iter().zip(latencies).filter(|(request, _)| usize::from(request.class) == class);
        let mut values: Vec<f64> =
            of_class.map(|(_, latency)| latency.get(metric)).filter(|ms| ms.is_finite()).collect();
        values.sort_by(|a, b| b.total_cmp(a));
        let slowest = (values.len() as f64 * SLOWEST_SHARE).ceil() as usize;
        average(values.into_iter().take(slowest))
    };
    let (engine, mut alone) = (&fit.engine, step.clone());
    alone.requests.iter_mut().zip(0..).for_each(|(request, nth)| request.at_ms = f64::from(nth) * HOUR_MS);
    let loaded_ms = slowest_ms(&step.replayed(engine))
        .filter(|&ms| Some(ms / MIN_EXPLAINED) >= slowest_ms(&step.measured))?;
    let added_ms = Some(loaded_ms - slowest_ms(&alone.replayed(engine))?).filter(|&ms| ms > 0.0)?;
    let unlimited = EngineModel { max_sequences: None, kv_tokens: None, ..*engine };
    if loaded_ms - slowest_ms(&step.replayed(&unlimited))? >= added_ms * MIN_EXPLAINED {
        return fit.findings.kv_tokens.map(Wait::Memory).or(fit.findings.max_sequences.map(Wait::Sequences));
    }
    (engine.scheduling != Scheduling::Slots).then_some(Wait::Prefill)
}
