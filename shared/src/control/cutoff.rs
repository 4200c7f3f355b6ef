//! Ends a sweep early, once a tune knows enough about its candidate.

use crate::analysis::model_report;
use crate::analysis::slo_load::{Estimate, Review, informative_level};
use crate::plan::slo::Objectives;
use crate::summary::Summary;
use crate::verdict::Verdict;
use crate::verdict::judgement::Judgement;

/// A load whose interval is wider than this share of it is too vague to show as one figure.
pub const MAX_USEFUL_WIDTH: f64 = 0.5;
/// A sweep that is known to be below the floor runs up to this many judged steps, until its load is no longer so vague.
const STEPS_FOR_A_FIGURE: usize = 3;

/// When a sweep has shown enough. The load in question is the SLO load, or without objectives the capacity.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cutoff {
    /// The sweep ends once the load's whole interval lies below this.
    pub floor: f64,
    /// The sweep ends once some step has passed, and the interval is no wider than this share of the load.
    pub width: f64,
}

impl Cutoff {
    /// Whether the steps of `summary`, which must all have ended, show enough.
    pub(super) fn is_reached(self, summary: &Summary, objectives: &Objectives) -> bool {
        if !summary.steps.last().is_some_and(|step| step.kind.is_judged()) {
            return false;
        }
        if objectives.is_empty() {
            let capacity =
                summary.capacity.and_then(|of| Some(Estimate { value: of.rps, low: of.low?, high: of.high }));
            return capacity
                .is_some_and(|capacity| self.is_below(capacity) || capacity.width() <= self.width);
        }
        let judge = |index: usize| Judgement::of_step(summary, index, objectives);
        let judgements: Vec<Judgement> = (0..summary.steps.len()).map(judge).collect();
        let review = Review::new(summary, &judgements);
        // A disturbance may be the only reason for a low estimate, until the step has been run again.
        if review.to_repeat.is_some() || !review.suspects.is_empty() {
            return false;
        }
        let counted =
            summary.steps.iter().zip(&judgements).enumerate().filter(|&(index, _)| review.counts(index));
        let mut steps =
            counted.filter_map(|(_, (step, judged))| Some((informative_level(step, judged)?, judged)));
        let has_pass = steps.clone().any(|(_, judged)| judged.verdict == Some(Verdict::Pass));
        match model_report::answer(summary, &review, &judgements, objectives).0 {
            Some(found) if self.is_below(found.load) => {
                found.load.width() <= MAX_USEFUL_WIDTH || steps.count() >= STEPS_FOR_A_FIGURE
            }
            Some(found) => has_pass && found.load.width() <= self.width,
            None => {
                !has_pass
                    && steps.any(|(level, judged)| level < self.floor && judged.confident() == Some(true))
            }
        }
    }

    fn is_below(self, load: Estimate) -> bool {
        load.high.is_some_and(|high| high < self.floor)
    }
}
