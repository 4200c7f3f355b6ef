//! Finds the model whose replay of the measured requests is most like the measurement.
//!
//! The kind of scheduler, the number of replicas and the kind of limit make up a model's *shape*. The fit starts a
//! candidate for each shape from what the records show directly, improves their costs, and drops the worse ones in
//! rounds.

mod baseline;
mod ensemble;
mod findings;
mod least_squares;
mod parameters;
mod queue_limit;
mod ranking;
mod shapes;
mod targets;

pub(super) use self::baseline::Baseline;
pub(crate) use self::ensemble::ensemble;
pub(super) use self::findings::findings;
use self::least_squares::improve;
pub(super) use self::least_squares::{Candidate, Target};
use self::ranking::{in_rounds, rank};
pub(super) use self::ranking::{require_a_good_fit, rivals};
pub(super) use self::shapes::cautious;
pub(super) use self::targets::{MAX_FITTED, Targets};
use crate::log::model::EngineModel;

/// For each round of the first fit: the number of candidates that are kept, and the iterations that each one gets.
const FIRST_ROUNDS: [(usize, usize); 4] = [(14, 1), (8, 2), (4, 2), (2, 3)];
/// The same for a fit to more data, which starts from the candidates of the last fit.
const LATER_ROUNDS: [(usize, usize); 4] = [(8, 0), (4, 1), (2, 1), (1, 2)];
/// The iterations that the best candidate gets with each other kind of limit.
const OTHER_LIMIT_ITERATIONS: usize = 2;

/// The candidates for `targets`, with the best first. The last target must be the traffic that filled the server.
pub(super) fn first(baseline: &Baseline, targets: &[Target]) -> Vec<Candidate> {
    let start = |engine: EngineModel| improve(Candidate::new(engine), baseline, targets, 0);
    let Some(full) = targets.last() else { return Vec::new() };
    let mut candidates: Vec<Candidate> = shapes::all(baseline)
        .into_iter()
        .map(|engine| start(shapes::levelled(engine, &full.segment)))
        .collect();
    rank(&mut candidates);
    in_rounds(&mut candidates, baseline, targets, &FIRST_ROUNDS);
    try_other_limits(&mut candidates, baseline, targets);
    candidates
}

/// Adds the best candidate with each other kind of limit, and keeps the best ones for the next fit.
///
/// A cap on sequences and a limit on memory look alike. The leader gets more iterations than its rivals, so without this
/// its kind of limit would seem the only one that fits.
fn try_other_limits(candidates: &mut Vec<Candidate>, baseline: &Baseline, targets: &[Target]) {
    let Some(best) = candidates.first() else { return };
    for engine in shapes::with_other_limits(best.engine, baseline) {
        candidates.push(improve(Candidate::new(engine), baseline, targets, OTHER_LIMIT_ITERATIONS));
    }
    rank(candidates);
    candidates.truncate(LATER_ROUNDS[0].0);
}

/// Fits the `candidates` of an earlier fit to `targets`, and puts the best first.
pub(super) fn again(candidates: &mut Vec<Candidate>, baseline: &Baseline, targets: &[Target]) {
    in_rounds(candidates, baseline, targets, &LATER_ROUNDS);
    try_other_limits(candidates, baseline, targets);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::model::Scheduling;
    use crate::model::replay::tests::{engine, request};
    use crate::model::replay::{Refusals, replay};
    use crate::model::request::{Latency, Request};
    use crate::model::segment::Segment;
    use crate::summary::{Observation, Served};

    const CAP: u32 = 32;

    fn capped_engine() -> EngineModel {
        EngineModel { max_sequences: Some(CAP), ..engine(Scheduling::PrefillFirst) }
    }

    /// What a client sees of 320 requests that are `apart_ms` apart. Replies end in groups, and the first tokens of one
    /// pass arrive one after another.
    fn measured(apart_ms: f64) -> Segment {
        let nth_request = |nth: u32| request(f64::from(nth) * apart_ms, 100 + nth * 37 % 100, 10 + nth % 3);
        let requests: Vec<Request> = (0..320).map(nth_request).collect();
        let latencies = replay(&capped_engine(), &requests, 1.0, Refusals::ByModel);
        let observe = |(nth, (request, latency)): (usize, (&Request, &Latency))| Observation {
            served: Served::Streamed,
            class: 0,
            is_measured: true,
            is_canary: false,
            has_reasoning: false,
            sent_ms: request.at_ms,
            delay_ms: 0.0,
            ttft_ms: latency.ttft + nth as f32 * 0.01,
            tpot_ms: latency.tpot,
            e2el_ms: latency.e2el + nth as f32 * 0.01,
            stall_ms: latency.stall,
            planned_input_tokens: request.input,
            reusable_tokens: 0,
            max_tokens: request.output,
            input_tokens: request.input,
            cached_tokens: None,
            output_tokens: request.output,
            chunks: request.chunks,
        };
        let attempts = requests.iter().zip(&latencies).enumerate().map(observe).collect();
        Segment { requests, attempts, measured: latencies }
    }

    fn baseline() -> Baseline {
        Baseline::new(&measured(1000.0), &measured(0.0), 0.0, None, None).unwrap()
    }

    #[test]
    fn replies_that_start_in_one_pass_are_counted_together() {
        let baseline = baseline();
        assert_eq!((baseline.full.sequences, baseline.is_kv_limited), (f64::from(CAP), Some(false)));
    }

    #[test]
    fn a_later_fit_tries_a_cap_again_in_place_of_a_full_kv_cache() {
        let baseline = Baseline { is_kv_limited: None, ..baseline() };
        let kv_tokens = Some(baseline.full.unshared);
        let mut candidates =
            vec![Candidate::new(EngineModel { max_sequences: None, kv_tokens, ..capped_engine() })];
        again(&mut candidates, &baseline, &[Target::new(measured(0.0), 1.0)]);
        assert_eq!(candidates[0].engine.max_sequences, Some(CAP));
    }
}
