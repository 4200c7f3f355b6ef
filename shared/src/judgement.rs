//! All that the objectives make of one step. A page works it out anew at each keystroke, so each
//! request is set against each objective once.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::confidence::{LATENCIES_FOR_A_PASS, clumping, clumping_of_the_slow, doubt, has_settled};
use crate::slo::{Metric, Objective, Objectives, Slo};
use crate::stats::{one_percentile, ratio};
use crate::summary::{ClassSummary, Fate, NamedClass, Samples, StepSummary, by_due, samples};
use crate::units::{Share, mean};
use crate::verdict::{Judge, Tally, Verdict};

/// How one class stood against one objective.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectiveReport {
    pub class: String,
    pub objective: Objective,
    /// The successes' figure at the objective's percentile, with `delay` where it is judged.
    pub observed_ms: Option<f64>,
    /// Of requests, or for `itl` of chunk gaps.
    pub missed: u64,
    pub determined: u64,
    pub met: Option<bool>,
    pub confident: Option<bool>,
    /// How many neighbouring requests tell as much as one independent request would.
    pub clumping: f64,
}

impl ObjectiveReport {
    pub(crate) fn missed_share(&self) -> Option<f64> {
        ratio(self.missed as f64, self.determined as f64)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Judgement {
    pub conforming: Tally,
    pub verdict: Option<Verdict>,
    /// For a pass or a fail, how many times as long the step would have to be to settle it.
    /// It is infinite where no length would, at the share of misses that was seen.
    pub doubt: Option<f64>,
    /// The mean, from falling due to the end, in the slowest class.
    pub latency: Duration,
    /// By class and then by objective, so in the same order for every step of a run.
    pub objectives: Vec<ObjectiveReport>,
}

/// The misses of one objective.
#[derive(Debug, Clone, Copy)]
struct Count {
    tally: Tally,
    observed_ms: Option<f64>,
    clumping: f64,
    verdict: Option<Verdict>,
}

fn values(judge: Judge, samples: impl Samples, metric: Metric) -> Vec<Duration> {
    let successes = samples.filter(|sample| sample.fate == Fate::Ok);
    successes.filter_map(|sample| judge.value(&sample, metric)).collect()
}

impl Count {
    fn of_requests(judge: Judge, samples: impl Samples, objective: Objective) -> Self {
        let misses = judge.misses(samples.clone(), objective);
        let (observed_ms, hidden_clumping) = match objective {
            Objective::Latency { metric, percentile, limit } => {
                let values = values(judge, samples.clone(), metric);
                let observed = one_percentile(values.iter().copied(), percentile.fraction());
                (observed, clumping_of_the_slow(&values, limit))
            }
            Objective::Errors(_) => (None, 1.0),
        };
        let tally = Tally::of_misses(&misses);
        let verdict = tally.verdict(objective, || judge.excusing().tally(samples, objective));
        Self { tally, observed_ms, clumping: clumping(&misses).max(hidden_clumping), verdict }
    }

    /// A histogram has lost their order, so all the gaps of a reply are taken to tell as much as one.
    fn of_gaps(
        judge: Judge,
        class: &ClassSummary,
        samples: impl Samples,
        objective: Objective,
        percentile: Share,
        limit: Duration,
    ) -> Self {
        let (gaps, excused) = (&class.gaps, class.excused_gaps.as_ref().unwrap_or(&class.gaps));
        let stalls = values(judge, samples, Metric::Stall);
        let (tally, each) = (Tally::of_gaps(gaps, limit), ratio(gaps.count() as f64, stalls.len() as f64));
        Self {
            tally,
            observed_ms: gaps.percentile(percentile.fraction()),
            clumping: each.unwrap_or(1.0) * clumping_of_the_slow(&stalls, limit),
            verdict: tally.verdict(objective, || Tally::of_gaps(excused, limit)),
        }
    }
}

impl Judgement {
    pub(crate) fn of_step(step: &StepSummary, objectives: &Objectives) -> Self {
        Self::of_classes(step, &step.classes.iter().collect::<Vec<_>>(), objectives)
    }

    /// They pass when each that has an SLO does. They are never pooled.
    pub(crate) fn of_classes(
        step: &StepSummary,
        classes: &[NamedClass<'_>],
        objectives: &Objectives,
    ) -> Self {
        if step.lost_task {
            return Self { verdict: Some(Verdict::Invalid), ..Self::default() };
        }
        let each = classes.iter().filter_map(|&(name, class)| {
            let slo = objectives.get(name)?;
            let rows = by_due(class.requests.rows());
            // Copies are quicker to go through, and a page never has so many that they would not fit.
            Some(match cfg!(target_arch = "wasm32") {
                true => Self::of_class(step, name, samples(&rows).collect::<Vec<_>>().iter().copied(), slo),
                false => Self::of_class(step, name, samples(&rows), slo),
            })
        });
        each.reduce(Self::and).unwrap_or_default()
    }

    /// `samples` are in the order of falling due.
    pub fn of_class(step: &StepSummary, name: &str, samples: impl Samples, slo: &Slo) -> Self {
        let judge = Judge::new(step.kind);
        let latency = mean(samples.clone().map(|sample| sample.age)).unwrap_or_default();
        let least_doubt_of_a_pass = match step.window().filter(|window| step.is_whole() && !window.is_zero())
        {
            Some(window)
                if !step.kind.has_steady_arrivals() || has_settled(samples.clone()) != Some(false) =>
            {
                (latency * LATENCIES_FOR_A_PASS).div_duration_f64(window)
            }
            _ => f64::INFINITY,
        };
        let each = slo.objectives().iter().map(|&objective| {
            let is_implied = slo.is_implied(objective);
            let count = match objective {
                Objective::Latency { metric: Metric::Itl, percentile, limit } => {
                    Count::of_gaps(judge, &step.classes[name], samples.clone(), objective, percentile, limit)
                }
                _ => Count::of_requests(judge, samples.clone(), objective),
            };
            Self::of_objective(name, objective, count, is_implied, least_doubt_of_a_pass)
        });
        let all = each.reduce(Self::and).unwrap_or_default();
        Self { conforming: judge.conforming(samples, slo), latency, ..all }
    }

    fn of_objective(
        class: &str,
        objective: Objective,
        Count { tally, observed_ms, clumping, verdict }: Count,
        is_implied: bool,
        least_doubt_of_a_pass: f64,
    ) -> Self {
        let doubt = match verdict {
            // Nobody asked for proof of an objective that goes without saying.
            Some(Verdict::Pass) if is_implied && tally.missed == 0 => Some(least_doubt_of_a_pass),
            Some(Verdict::Pass) => Some(doubt(tally, objective, clumping).max(least_doubt_of_a_pass)),
            Some(Verdict::Fail) => Some(doubt(tally, objective, clumping)),
            Some(Verdict::Invalid) | None => None,
        };
        let mut judged = Self { verdict, doubt, ..Self::default() };
        judged.objectives.push(ObjectiveReport {
            class: class.into(),
            objective,
            observed_ms,
            missed: tally.missed,
            determined: tally.determined(),
            met: tally.meets(objective),
            confident: judged.confident(),
            clumping,
        });
        judged
    }

    /// Whether `step` has no verdict for want of a measurement, and not only of a class's requests.
    pub(crate) fn is_blind(&self, step: &StepSummary) -> bool {
        let is_unmeasured = |found: &ObjectiveReport| {
            found.met.is_none() && !step.classes[&found.class].requests.fates().is_empty()
        };
        self.verdict.is_none() && self.objectives.iter().any(is_unmeasured)
    }

    pub(crate) fn confident(&self) -> Option<bool> {
        self.doubt.map(|doubt| doubt <= 1.0)
    }

    /// A pass is as doubtful as its weakest part, and a fail as sure as its plainest.
    fn and(self, other: Self) -> Self {
        let verdict = Verdict::of_all([self.verdict, other.verdict]);
        let doubts = [&self, &other].into_iter().filter(|part| part.verdict == verdict);
        let pick = if verdict == Some(Verdict::Pass) { f64::max } else { f64::min };
        Self {
            conforming: self.conforming.plus(other.conforming),
            verdict,
            doubt: doubts.filter_map(|part| part.doubt).reduce(pick),
            latency: self.latency.max(other.latency),
            objectives: [self.objectives, other.objectives].concat(),
        }
    }
}
