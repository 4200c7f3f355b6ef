//! Compares candidates by how well they fit.

use super::baseline::Baseline;
use super::least_squares::{Candidate, Target, improve};
use crate::log::model::Fallback;

/// A model with a higher loss than this does not explain the server.
const MAX_LOSS: f64 = 0.2;
/// A shape with several replicas must fit this much better than one without, since it has more ways to fit by chance.
const REPLICAS_PENALTY: f64 = 1.1;
/// A candidate is a rival of the best if its loss is at most this many times as high, plus `RIVAL_MARGIN`.
const RIVAL_FACTOR: f64 = 1.3;
const RIVAL_MARGIN: f64 = 0.002;

impl Candidate {
    fn score(&self) -> f64 {
        self.loss * if self.engine.replicas > 1 { REPLICAS_PENALTY } else { 1.0 }
    }
}

/// Puts the best candidate first.
pub(super) fn rank(candidates: &mut [Candidate]) {
    candidates.sort_by(|a, b| a.score().total_cmp(&b.score()));
}

/// Improves ever fewer `candidates`. Each round has the number that are kept, and the iterations that each one gets.
pub(super) fn in_rounds(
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

/// The first of the ranked `candidates`, and those that fit about as well.
pub(in crate::model) fn rivals(candidates: &[Candidate]) -> impl Iterator<Item = &Candidate> {
    candidates.iter().filter(|other| other.loss <= candidates[0].loss * RIVAL_FACTOR + RIVAL_MARGIN)
}

/// Refuses ranked `candidates` whose best does not explain the server.
pub(in crate::model) fn require_a_good_fit(candidates: &[Candidate]) -> Result<(), Fallback> {
    let is_good = |best: &Candidate| best.loss <= MAX_LOSS && best.engine.is_possible();
    if candidates.first().is_some_and(is_good) { Ok(()) } else { Err(Fallback::PoorFit) }
}
