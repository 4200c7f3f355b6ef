//! All that the objectives make of one step. A page works it out anew at each keystroke, so each
//! request is set against each objective once.

use serde::{Deserialize, Serialize};

use crate::slo::{Objective, Objectives, Slo};
use crate::stats::{one_percentile, ratio};
use crate::step::StepKind;
use crate::summary::{Fate, NamedClass, Sample, StepSummary};
use crate::verdict::{Judge, Tally, Verdict};

/// How one class stood against one objective.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ObjectiveReport {
    pub class: String,
    pub objective: Objective,
    /// The successes' figure at the objective's percentile, with `delay` where it is judged.
    pub observed_ms: Option<f64>,
    pub missed: u64,
    pub determined: u64,
    pub met: Option<bool>,
}

impl ObjectiveReport {
    pub fn missed_share(&self) -> Option<f64> {
        ratio(self.missed as f64, self.determined as f64)
    }

    pub(crate) fn tally(&self) -> Tally {
        Tally { within: self.determined - self.missed, missed: self.missed }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Judgement {
    pub conforming: Tally,
    pub verdict: Option<Verdict>,
    /// By class and then by objective, so in the same order for every step of a run.
    pub objectives: Vec<ObjectiveReport>,
}

impl Judgement {
    pub fn of_step(step: &StepSummary, objectives: &Objectives) -> Self {
        Self::of_classes(step.kind, &step.classes.iter().collect::<Vec<_>>(), objectives)
    }

    /// They pass when each that has an SLO does. They are never pooled.
    pub(crate) fn of_classes(kind: StepKind, classes: &[NamedClass<'_>], objectives: &Objectives) -> Self {
        let each = classes.iter().filter_map(|&(name, class)| {
            let slo = objectives.get(name)?;
            Some(Self::of_class(Judge::new(kind), name, &class.requests.iter().collect::<Vec<_>>(), slo))
        });
        let together = |all: Self, next: Self| Self {
            conforming: all.conforming.plus(next.conforming),
            verdict: Verdict::of_all([all.verdict, next.verdict]),
            objectives: [all.objectives, next.objectives].concat(),
        };
        each.reduce(together).unwrap_or_default()
    }

    pub fn of_class(judge: Judge, name: &str, samples: &[Sample], slo: &Slo) -> Self {
        let report = |&objective: &Objective| {
            let tally = judge.tally(samples, objective);
            let observed_ms = match objective {
                Objective::Latency { metric, percentile, .. } => {
                    let successes = samples.iter().filter(|sample| sample.fate == Fate::Ok);
                    one_percentile(
                        successes.filter_map(|sample| judge.value(sample, metric)),
                        percentile.fraction(),
                    )
                }
                Objective::Errors(_) => None,
            };
            let (missed, determined, met) = (tally.missed, tally.determined(), tally.meets(objective));
            ObjectiveReport { class: name.into(), objective, observed_ms, missed, determined, met }
        };
        let objectives: Vec<ObjectiveReport> = slo.objectives().iter().map(report).collect();
        let verdicts = objectives.iter().map(|found| judge.verdict(samples, found.objective, found.tally()));
        Self { conforming: judge.conforming(samples, slo), verdict: Verdict::of_all(verdicts), objectives }
    }
}
