//! Compares a model with measured steps, arrival for arrival.
//!
//! The server and the model get the very same requests at the very same times, so the luck of a short step cancels
//! out. What remains is how much slower or faster than the model the server is, in the tail that an objective limits.

use super::request::Latency;
use super::segment::Segment;
use crate::base::stats::{select, student};
use crate::base::units::to_ms;
use crate::log::model::EngineModel;
use crate::plan::metric::Metric;
use crate::plan::slo::Objective;

/// The logarithms of the slowdowns at which the steps are replayed.
const LOG_SLOWDOWNS: [f64; 13] =
    [-0.3, -0.15, -0.08, -0.04, -0.02, -0.01, 0.0, 0.01, 0.02, 0.04, 0.08, 0.15, 0.3];
/// Each step is split into this many blocks, whose differences give the error of the slowdown.
const BLOCKS_PER_STEP: usize = 6;
/// A request counts as half a miss at the limit, and as a quarter at about this share below it.
const SOFTNESS: f64 = 0.1;
/// Beyond the limit, a request counts this much more for each factor of e, up to `MAX_LOG_EXCESS` such factors.
const EXCESS_WEIGHT: f64 = 0.5;
const MAX_LOG_EXCESS: f64 = 3.0;
/// The tail that is compared holds at least this many requests, and at most this many times the allowed share.
const MIN_TAIL_REQUESTS: f64 = 3.0;
const MAX_TAIL_FACTOR: f64 = 4.0;

/// How much longer the server's work takes than the model's, as a factor, with its 95% interval.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Slowdown {
    pub value: f64,
    pub low: f64,
    pub high: f64,
    /// The number of requests that were compared.
    pub requests: usize,
}

/// A count of misses that changes smoothly with the latency, so that near misses and the size of a miss count too.
fn soft_miss(ms: f64, limit_ms: f64) -> f64 {
    match ms / limit_ms {
        f64::INFINITY => 1.0,
        ..0.5 => 0.0,
        share => {
            1.0 / (1.0 + share.powf(-1.0 / SOFTNESS)) + EXCESS_WEIGHT * share.ln().clamp(0.0, MAX_LOG_EXCESS)
        }
    }
}

/// The values of `metric` among `latencies`, for the requests of `step` that are of this class.
fn values(step: &Segment, latencies: &[Latency], class: usize, metric: Metric) -> Vec<f64> {
    let of_class =
        step.requests.iter().zip(latencies).filter(|(request, _)| usize::from(request.class) == class);
    of_class.map(|(_, latency)| latency.get(metric)).collect()
}

/// The metric and the limit by which `objective` is compared. Refusals come from a long queue, which shows in TTFT.
fn limit_of(objective: Objective) -> (Metric, f64) {
    match objective {
        Objective::Latency { metric, limit, .. } => (metric, to_ms(limit)),
        Objective::Errors(_) | Objective::Correct(_) => (Metric::Ttft, f64::MAX),
    }
}

/// The slowdown at which `engine` misses `objective` as often as the server did in `steps`. Returns `None` if the steps
/// served too few requests of the class.
pub(crate) fn slowdown(
    engine: &EngineModel,
    steps: &[&Segment],
    class: usize,
    objective: Objective,
) -> Option<Slowdown> {
    let (metric, limit_ms) = limit_of(objective);
    let measured: Vec<Vec<f64>> =
        steps.iter().map(|step| values(step, &step.measured, class, metric)).collect();
    let limit_ms = limit_within_tail(measured.concat(), limit_ms, objective.allowed().fraction())?;
    // For each block, the model's soft misses minus the server's, at each slowdown.
    let mut blocks = vec![[0.0; LOG_SLOWDOWNS.len()]; steps.len() * BLOCKS_PER_STEP];
    for ((step, measured), blocks) in steps.iter().zip(&measured).zip(blocks.chunks_mut(BLOCKS_PER_STEP)) {
        let measured: Vec<f64> = measured.iter().map(|&ms| soft_miss(ms, limit_ms)).collect();
        for (column, log_slowdown) in LOG_SLOWDOWNS.into_iter().enumerate() {
            let modelled = values(step, &step.predicted(engine, log_slowdown.exp()), class, metric);
            for (nth, (ms, measured_miss)) in modelled.into_iter().zip(&measured).enumerate() {
                blocks[nth * BLOCKS_PER_STEP / measured.len()][column] +=
                    soft_miss(ms, limit_ms) - measured_miss;
            }
        }
    }
    let totals = std::array::from_fn(|column| blocks.iter().map(|block| block[column]).sum());
    let log_value = where_it_reaches(&totals, 0.0);
    let squares: f64 = blocks.iter().map(|block| interpolated(block, log_value).powi(2)).sum();
    let margin =
        student(0.975, blocks.len() - 1) * (squares * blocks.len() as f64 / (blocks.len() - 1) as f64).sqrt();
    Some(Slowdown {
        value: log_value.exp(),
        low: where_it_reaches(&totals, -margin).min(log_value).exp(),
        high: where_it_reaches(&totals, margin).max(log_value).exp(),
        requests: measured.iter().map(Vec::len).sum(),
    })
}

/// `limit_ms`, moved into the tail of the `measured` values if the steps were far below it or far above it. A limit that
/// nothing comes near would show no difference between the server and the model.
fn limit_within_tail(mut measured: Vec<f64>, limit_ms: f64, allowed: f64) -> Option<f64> {
    measured.retain(|ms| ms.is_finite());
    let fewest = (MIN_TAIL_REQUESTS / measured.len() as f64).max(allowed);
    let most = (allowed * MAX_TAIL_FACTOR).min(allowed.midpoint(1.0)).max(fewest);
    let mut exceeded_by = |share: f64| select(&mut measured, 1.0 - Some(share).filter(|&share| share < 1.0)?);
    Some(limit_ms.min(exceeded_by(fewest)?).max(exceeded_by(most)?)).filter(|&ms| ms > 0.0)
}

type BySlowdown = [f64; LOG_SLOWDOWNS.len()];

/// The logarithm of the slowdown nearest to none at which the rising `differences` reach `target`.
fn where_it_reaches(differences: &BySlowdown, target: f64) -> f64 {
    let (mut column, last) = (LOG_SLOWDOWNS.len() / 2, LOG_SLOWDOWNS.len() - 1);
    let is_below = differences[column] < target;
    while column > 0 && column < last && differences[column] != target {
        let next = if is_below { column + 1 } else { column - 1 };
        if (differences[next] < target) != is_below {
            let along = (target - differences[column]) / (differences[next] - differences[column]);
            return LOG_SLOWDOWNS[column] + (LOG_SLOWDOWNS[next] - LOG_SLOWDOWNS[column]) * along;
        }
        column = next;
    }
    LOG_SLOWDOWNS[column]
}

fn interpolated(differences: &BySlowdown, log_slowdown: f64) -> f64 {
    let above =
        LOG_SLOWDOWNS.partition_point(|&other| other < log_slowdown).clamp(1, LOG_SLOWDOWNS.len() - 1);
    let along = (log_slowdown - LOG_SLOWDOWNS[above - 1]) / (LOG_SLOWDOWNS[above] - LOG_SLOWDOWNS[above - 1]);
    differences[above - 1] + (differences[above] - differences[above - 1]) * along
}

/// The number of requests of one class that miss `objective`, among the `latencies` of `step`.
pub(crate) fn misses(step: &Segment, latencies: &[Latency], class: usize, objective: Objective) -> usize {
    let each = step.requests.iter().zip(latencies);
    each.filter(|(request, latency)| usize::from(request.class) == class && latency.misses(objective)).count()
}

/// The model's value of `metric` at `quantile`, among the requests of one class that were served in the step's window.
pub(crate) fn predicted_ms(
    engine: &EngineModel,
    step: &Segment,
    class: usize,
    metric: Metric,
    quantile: f64,
) -> Option<f64> {
    let each = step.attempts.iter().zip(step.predicted(engine, 1.0));
    let in_window = each.filter(|(attempt, _)| attempt.is_measured && usize::from(attempt.class) == class);
    let served = in_window.map(|(_, latency)| latency.get(metric)).filter(|ms| ms.is_finite());
    select(&mut served.collect::<Vec<f64>>(), quantile)
}
