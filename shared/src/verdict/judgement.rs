//! All that the objectives make of one step. A page works it out anew at each keystroke, so each
//! request is set against each objective once.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::confidence::{LATENCIES_FOR_A_PASS, clumping, clumping_of_the_slow, doubt, has_settled};
use crate::base::stats::{one_percentile, ratio};
use crate::base::units::{Share, mean};
use crate::plan::MAX_IN_FLIGHT;
use crate::plan::metric::Metric;
use crate::plan::slo::{DEFAULT_ERRORS, Objective, Objectives, Slo};
use crate::summary::{
    ClassSummary, Coverage, NamedClass, Sample, SampleOutcome, Samples, StepSummary, Summary, by_due, samples,
};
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
    /// `None` if too little was measured, or the step was cut short before it could prove a pass.
    pub met: Option<bool>,
    pub confident: Option<bool>,
    /// How many neighbouring requests tell as much as one independent request would.
    pub clumping: f64,
}

impl ObjectiveReport {
    pub fn missed_share(&self) -> Option<f64> {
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
    let successes = samples.filter(|sample| sample.outcome == SampleOutcome::Ok);
    successes.filter_map(|sample| judge.value(&sample, metric)).collect()
}

impl Count {
    fn of_requests(judge: Judge, coverage: &Coverage, samples: impl Samples, objective: Objective) -> Self {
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
        let verdict = tally.verdict(objective, || {
            // A request that felt a pause of the generator counts as within the limit.
            let felt = samples.clone().filter(|sample| coverage.felt_a_pause(sample)).count() as u64;
            let others = samples.filter(|sample| !coverage.felt_a_pause(sample));
            judge.excusing().tally(others, objective).plus(Tally { within: felt, missed: 0 })
        });
        Self { tally, observed_ms, clumping: clumping(&misses).max(hidden_clumping), verdict }
    }

    /// A histogram has lost their order, so all the gaps of a reply are taken to tell as much as one.
    /// A request that failed has no gaps in it; `missing` requests miss with every gap of a usual reply.
    fn of_gaps(
        judge: Judge,
        coverage: &Coverage,
        class: &ClassSummary,
        samples: impl Samples,
        (percentile, limit): (Share, Duration),
        missing: u64,
    ) -> Self {
        let objective = Objective::Latency { metric: Metric::Itl, percentile, limit };
        let (gaps, excused) = (&class.gaps, class.excused_gaps.as_ref().unwrap_or(&class.gaps));
        let stalls = values(judge, samples, Metric::Stall);
        let gaps_per_reply = ratio(gaps.count() as f64, stalls.len() as f64).unwrap_or(1.0);
        let of_missing = Tally { within: 0, missed: (missing as f64 * gaps_per_reply).ceil() as u64 };
        let tally = Tally::of_gaps(gaps, limit).plus(of_missing);
        // The gaps that followed a pause of the generator cannot be told from the others.
        let without_generator =
            || if coverage.is_spoiled() { Tally::default() } else { Tally::of_gaps(excused, limit) };
        Self {
            tally,
            observed_ms: gaps.percentile(percentile.fraction()),
            clumping: gaps_per_reply * clumping_of_the_slow(&stalls, limit),
            verdict: tally.verdict(objective, without_generator),
        }
    }

    /// See [`Judgement::doubt`].
    fn doubt(self, objective: Objective, proof: Proof) -> Option<f64> {
        let by_chance = || doubt(self.tally, objective, self.clumping);
        match self.verdict? {
            // Nobody asked for proof of an objective that goes without saying.
            Verdict::Pass if proof.is_implied && self.tally.missed == 0 => Some(proof.least_doubt),
            Verdict::Pass => Some(by_chance().max(proof.least_doubt)),
            Verdict::Fail => Some(by_chance()),
            Verdict::Invalid => None,
        }
    }
}

/// What a confident pass of one objective takes, beside a low share of misses.
#[derive(Debug, Clone, Copy)]
struct Proof {
    /// The objective is the limit on errors that holds without being stated.
    is_implied: bool,
    /// The doubt that comes from a window that is short or a queue that has not settled.
    least_doubt: f64,
}

/// One class in one step, ready to be judged.
struct Subject<'a, S> {
    step: &'a StepSummary,
    coverage: &'a Coverage,
    name: &'a str,
    /// In the order of falling due.
    samples: S,
}

impl<S: Samples> Subject<'_, S> {
    fn count(&self, samples: impl Samples, objective: Objective, missing: u64) -> Count {
        let judge = Judge::new(self.step.kind);
        match objective {
            Objective::Latency { metric: Metric::Itl, percentile, limit } => {
                let class = &self.step.classes[self.name];
                Count::of_gaps(judge, self.coverage, class, samples, (percentile, limit), missing)
            }
            _ => Count::of_requests(judge, self.coverage, samples, objective),
        }
    }

    /// The count if every request that was cancelled or has no record had failed.
    fn worst_case(&self, objective: Objective) -> Count {
        let cancelled =
            self.samples.clone().filter(|sample| sample.outcome == SampleOutcome::Cancelled).count() as u64;
        let failure = Sample { outcome: SampleOutcome::Failed, ..Sample::default() };
        let recorded = self
            .samples
            .clone()
            .map(move |sample| if sample.outcome == SampleOutcome::Cancelled { failure } else { sample });
        let unrecorded = self.coverage.unrecorded.min(MAX_IN_FLIGHT);
        let all = recorded.chain(std::iter::repeat_n(failure, unrecorded as usize));
        self.count(all, objective, cancelled + unrecorded)
    }

    /// Whether most of the successes lack the objective's figure, as streams do that a proxy has buffered.
    /// The others would then be no fair sample. A reply of one token has no gap to measure.
    fn is_mostly_unmeasured(&self, objective: Objective) -> bool {
        let Some(metric) = objective.metric() else { return false };
        let metric = metric.per_request();
        let is_measurable =
            |sample: &Sample| sample.outcome == SampleOutcome::Ok && sample.output_tokens != Some(1);
        let (all, measured) =
            self.samples.clone().filter(is_measurable).fold((0, 0), |(all, measured), sample| {
                (all + 1, measured + u64::from(sample.latency[metric].is_some()))
            });
        measured * 2 < all
    }

    fn against(&self, objective: Objective, proof: Proof) -> Judgement {
        let count = self.count(self.samples.clone(), objective, 0);
        let (mut verdict, mut doubt) = (count.verdict, count.doubt(objective, proof));
        let mut met = count.tally.meets(objective);
        let Coverage { is_whole, server_died, relies_on_burst, .. } = *self.coverage;
        if verdict == Some(Verdict::Pass)
            && (server_died || relies_on_burst || self.is_mostly_unmeasured(objective))
        {
            (verdict, doubt, met) = (None, None, None);
        }
        // A step that was cut short lacks its slowest requests, so it has to prove its pass without them.
        // So does one whose users a paused generator kept from sending.
        let lacks_requests = !is_whole || (self.coverage.is_spoiled() && !self.step.kind.is_open());
        if verdict == Some(Verdict::Pass) && lacks_requests {
            let worst = self.worst_case(objective);
            let could_pass = worst.verdict == Some(Verdict::Pass);
            doubt = worst.doubt(objective, proof).filter(|&doubt| could_pass && doubt <= 1.0);
            if doubt.is_none() {
                (verdict, met) = (None, None);
            }
        }
        let mut judged = Judgement { verdict, doubt, ..Judgement::default() };
        judged.objectives.push(ObjectiveReport {
            class: self.name.into(),
            objective,
            observed_ms: count.observed_ms,
            missed: count.tally.missed,
            determined: count.tally.determined(),
            met,
            confident: judged.confident(),
            clumping: count.clumping,
        });
        judged
    }

    fn against_slo(&self, slo: &Slo) -> Judgement {
        let (Self { step, coverage, .. }, samples) = (self, || self.samples.clone());
        let latency = mean(samples().map(|sample| sample.age)).unwrap_or_default();
        let is_steady = !step.kind.has_steady_arrivals() || has_settled(samples()) != Some(false);
        let least_doubt = match is_steady && !coverage.window.is_zero() {
            true => (latency * LATENCIES_FOR_A_PASS).div_duration_f64(coverage.window),
            false => f64::INFINITY,
        };
        let each = slo.objectives().iter().map(|&objective| {
            self.against(objective, Proof { is_implied: slo.is_implied(objective), least_doubt })
        });
        let all = each.reduce(Judgement::and).unwrap_or_default();
        Judgement { conforming: Judge::new(step.kind).conforming(samples(), slo), latency, ..all }
    }

    /// A class without objectives is held only to the limit on errors. It adds nothing to goodput, but if it breaks
    /// that limit, its failures lower the step's attainment.
    fn against_errors(&self) -> Judgement {
        let judged =
            self.against(Objective::Errors(DEFAULT_ERRORS), Proof { is_implied: true, least_doubt: 0.0 });
        match self.samples.clone().next() {
            Some(_) if judged.verdict == Some(Verdict::Fail) => {
                let missed = judged.objectives.iter().map(|found| found.missed).sum();
                Judgement { conforming: Tally { within: 0, missed }, ..judged }
            }
            Some(_) => judged,
            None => Judgement { verdict: Some(Verdict::Pass), doubt: Some(0.0), ..judged },
        }
    }

    fn judge(&self, slo: Option<&Slo>) -> Judgement {
        slo.map_or_else(|| self.against_errors(), |slo| self.against_slo(slo))
    }
}

impl Judgement {
    pub(crate) fn of_step(summary: &Summary, index: usize, objectives: &Objectives) -> Self {
        let step = &summary.steps[index];
        Self::of_classes(step, &summary.coverage(index), &step.classes.iter().collect::<Vec<_>>(), objectives)
    }

    /// The classes pass when each of them does. They are never pooled.
    pub fn of_classes(
        step: &StepSummary,
        coverage: &Coverage,
        classes: &[NamedClass<'_>],
        objectives: &Objectives,
    ) -> Self {
        if step.lost_task {
            return Self { verdict: Some(Verdict::Invalid), ..Self::default() };
        }
        if objectives.is_empty() {
            return Self::default();
        }
        let each = classes.iter().map(|&(name, class)| {
            let (slo, rows) = (objectives.get(name), by_due(class.requests.rows()));
            // Copies are quicker to go through, and a page never has so many that they would not fit.
            match cfg!(target_arch = "wasm32") {
                true => {
                    let copies: Vec<Sample> = samples(&rows).collect();
                    Self::of_class(step, coverage, name, copies.iter().copied(), slo)
                }
                false => Self::of_class(step, coverage, name, samples(&rows), slo),
            }
        });
        let all = each.reduce(Self::and).unwrap_or_default();
        if classes.iter().any(|(name, _)| objectives.contains_key(*name)) {
            return all;
        }
        // Having few errors is no pass by itself.
        let verdict = all.verdict.filter(|&verdict| verdict != Verdict::Pass);
        Self { verdict, doubt: verdict.and(all.doubt), conforming: Tally::default(), ..all }
    }

    /// `samples` are in the order of falling due.
    pub fn of_class(
        step: &StepSummary,
        coverage: &Coverage,
        name: &str,
        samples: impl Samples,
        slo: Option<&Slo>,
    ) -> Self {
        Subject { step, coverage, name, samples }.judge(slo)
    }

    /// Whether `step` has no verdict for want of a measurement, and not only of a class's requests.
    pub(crate) fn is_blind(&self, step: &StepSummary) -> bool {
        let is_unmeasured = |found: &ObjectiveReport| {
            found.determined == 0 && !step.classes[&found.class].requests.outcomes().is_empty()
        };
        self.verdict.is_none() && self.objectives.iter().any(is_unmeasured)
    }

    pub fn confident(&self) -> Option<bool> {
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
