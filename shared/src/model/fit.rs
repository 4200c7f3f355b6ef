//! Finds the model whose replay of the measured requests is most like the measurement.
//!
//! The kind of scheduler, the number of replicas and the kind of limit make up a model's *shape*. The fit starts a
//! candidate for each shape from what the records show directly, improves their costs, and drops the worse ones in
//! rounds.

mod baseline;
mod findings;
mod least_squares;
mod parameters;
mod queue_limit;
mod shapes;

pub(super) use self::baseline::Baseline;
pub(super) use self::findings::findings;
use self::least_squares::improve;
pub(super) use self::least_squares::{Candidate, Target};
pub(super) use self::queue_limit::queue_limit;
use crate::log::model::EngineModel;

/// A shape with several replicas must fit this much better than one without, since it has more ways to fit by chance.
const REPLICAS_PENALTY: f64 = 1.1;
/// For each round of the first fit: the number of candidates that are kept, and the iterations that each one gets.
const FIRST_ROUNDS: [(usize, usize); 4] = [(14, 1), (8, 2), (4, 2), (2, 3)];
/// The same for a fit to more data, which starts from the candidates of the last fit.
const LATER_ROUNDS: [(usize, usize); 4] = [(8, 0), (4, 1), (2, 1), (1, 2)];
/// The iterations that the best candidate gets with each other kind of limit.
const OTHER_LIMIT_ITERATIONS: usize = 2;

impl Candidate {
    fn score(&self) -> f64 {
        self.loss * if self.engine.replicas > 1 { REPLICAS_PENALTY } else { 1.0 }
    }
}

fn rank(candidates: &mut [Candidate]) {
    candidates.sort_by(|a, b| a.score().total_cmp(&b.score()));
}

fn in_rounds(
    candidates: &mut [Candidate],
    baseline: &Baseline,
    targets: &[Target],
    rounds: &[(usize, usize)],
) {
    for &(kept, iterations) in rounds {
        let kept = kept.min(candidates.len());
        for candidate in &mut candidates[..kept] {
            *candidate = improve(*candidate, baseline, targets, iterations);
        }
        rank(&mut candidates[..kept]);
    }
}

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
    // A cap on sequences and a limit on memory look alike, so the winner is always tried with the other limits too.
    let others =
        candidates.first().map(|best| shapes::with_other_limits(best.engine, baseline)).unwrap_or_default();
    candidates.extend(
        others
            .into_iter()
            .map(|engine| improve(Candidate::new(engine), baseline, targets, OTHER_LIMIT_ITERATIONS)),
    );
    rank(&mut candidates);
    candidates.truncate(LATER_ROUNDS[0].0);
    candidates
}

/// Fits the `candidates` of an earlier fit to `targets`, and puts the best first.
pub(super) fn again(candidates: &mut [Candidate], baseline: &Baseline, targets: &[Target]) {
    in_rounds(candidates, baseline, targets, &LATER_ROUNDS);
}
