//! Judges a whole step against its objectives. A page does this again at each keystroke, so each request is compared
//! with each objective only once.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::confidence::{
    LATENCIES_FOR_A_PASS, ShareEstimate, clumping, clumping_of_the_slow, has_settled, length_factor,
    share_within,
};
use crate::base::stats::{one_percentile, ratio};
use crate::base::units::{Share, mean};
use crate::log::check::{Grade, RequestKind};
use crate::log::step::StepKind;
use crate::plan::MAX_IN_FLIGHT;
use crate::plan::metric::{Metric, PerMetric};
use crate::plan::slo::{DEFAULT_ERRORS, Objective, Objectives, Slo};
use crate::summary::{
    ClassSummary, Coverage, NamedClass, Sample, SampleOutcome, Samples, Session, StepSummary, Summary,
    by_due, samples,
};
use crate::verdict::{Judge, Tally, Verdict};

/// The result of one class against one objective in one step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectiveReport {
    /// The name of the class.
    pub class: String,
    /// The objective.
    pub objective: Objective,
    /// The successes' value at the objective's percentile, including `delay` where that is judged. The verdict does
    /// not come from this value but from the count of misses, which includes failed requests.
    pub observed_ms: Option<f64>,
    /// For `correct`, the share of the graded requests that got a correct reply. A failed request got none.
    pub observed_share: Option<ShareEstimate>,
    /// The number of requests that missed the objective. For `itl`, the number of chunk gaps, and for
    /// `session` that of sessions.
    pub missed: u64,
    /// The number of requests, or chunk gaps, that are known to have met or missed the objective.
    pub determined: u64,
    /// Whether the objective is met. `None` if too little was measured, or the step was cut short before it could
    /// prove a pass.
    pub met: Option<bool>,
    /// Whether the result holds at 95% confidence.
    pub confident: Option<bool>,
    /// The number of consecutive requests that hold as much information as one independent request.
    pub clumping: f64,
}

impl ObjectiveReport {
    /// `missed / determined`.
    pub fn missed_share(&self) -> Option<f64> {
        ratio(self.missed as f64, self.determined as f64)
    }
}

/// The result of a step, or of one class in it, against all its objectives.
#[derive(Debug, Clone, Default)]
pub struct Judgement {
    /// The requests that met every limit, and those that did not.
    pub conforming: Tally,
    /// The verdict, or `None` if there are no objectives or too little was measured.
    pub verdict: Option<Verdict>,
    /// For a pass or a fail, how many times as long the step would have to be for the verdict to be confident. It is
    /// infinite if no length would do, at the share of misses that was seen.
    pub length_factor: Option<f64>,
    /// The mean time from falling due to the end, in the slowest class.
    pub latency: Duration,
    /// The result for each objective, ordered by class and then by objective. The order is the same in every step of a
    /// run.
    pub objectives: Vec<ObjectiveReport>,
}

/// The misses of one objective.
#[derive(Debug, Clone, Copy)]
struct Misses {
    tally: Tally,
    observed_ms: Option<f64>,
    clumping: f64,
    verdict: Option<Verdict>,
}

fn values(judge: Judge, samples: impl Samples, metric: Metric) -> Vec<Duration> {
    let successes = samples.filter(|sample| sample.outcome == SampleOutcome::Ok);
    successes.filter_map(|sample| judge.value(&sample, metric)).collect()
}

impl Misses {
    fn of_requests(judge: Judge, coverage: &Coverage, samples: impl Samples, objective: Objective) -> Self {
        let misses = judge.misses(samples.clone(), objective);
        let (observed_ms, hidden_clumping) = match objective {
            Objective::Latency { metric, percentile, limit } => {
                let values = values(judge, samples.clone(), metric);
                let observed = one_percentile(values.iter().copied(), percentile.fraction());
                (observed, clumping_of_the_slow(&values, limit))
            }
            Objective::Errors(_) | Objective::Correct(_) => (None, 1.0),
        };
        let tally = Tally::of_misses(&misses);
        let verdict = tally.verdict(objective, || {
            // A request that a pause of the generator may have affected counts as within the limit.
            let affected = samples.clone().filter(|sample| coverage.met_a_pause(sample)).count() as u64;
            let others = samples.filter(|sample| !coverage.met_a_pause(sample));
            judge.excusing().tally(others, objective).plus(Tally { within: affected, missed: 0 })
        });
        Self { tally, observed_ms, clumping: clumping(&misses).max(hidden_clumping), verdict }
    }

    /// Counts the chunk gaps over a limit. The histogram has lost their order, so all the gaps of a reply are taken to
    /// hold as much information as one. Each of the `missing` requests counts as a usual reply in which every gap
    /// missed.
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
        // The gaps that followed a pause of the generator cannot be told from the others, so a spoiled step excuses
        // them all.
        let without_generator =
            || if coverage.is_spoiled() { Tally::default() } else { Tally::of_gaps(excused, limit) };
        Self {
            tally,
            observed_ms: gaps.percentile(percentile.fraction()),
            clumping: gaps_per_reply * clumping_of_the_slow(&stalls, limit),
            verdict: tally.verdict(objective, without_generator),
        }
    }

    /// The value of [`Judgement::length_factor`] for this objective.
    fn length_factor(self, objective: Objective, requirement: PassRequirement) -> Option<f64> {
        let by_chance = || length_factor(self.tally, objective, self.clumping);
        match self.verdict? {
            // The default limit on errors needs no statistical proof if no request failed, because the user did not
            // ask for it.
            Verdict::Pass if requirement.is_implied && self.tally.missed == 0 => {
                Some(requirement.min_length_factor)
            }
            Verdict::Pass => Some(by_chance().max(requirement.min_length_factor)),
            Verdict::Fail => Some(by_chance()),
            Verdict::Invalid => None,
        }
    }
}

/// What a confident pass of one objective needs, besides a low share of misses.
#[derive(Debug, Clone, Copy)]
struct PassRequirement {
    /// The objective is the default limit on errors, which the user did not state.
    is_implied: bool,
    /// The length factor that a short window, or a queue that has not settled, calls for by itself.
    min_length_factor: f64,
}

/// One class in one step, ready to be judged.
struct ClassInStep<'a, S> {
    step: &'a StepSummary,
    coverage: &'a Coverage,
    name: &'a str,
    /// The class's measured requests, or its measured sessions, in the order of falling due.
    samples: S,
}

impl<S: Samples> ClassInStep<'_, S> {
    fn count(&self, samples: impl Samples, objective: Objective, missing: u64) -> Misses {
        let judge = Judge::new(self.step.kind);
        match objective {
            Objective::Latency { metric: Metric::Itl, percentile, limit } => {
                let class = &self.step.classes[self.name];
                Misses::of_gaps(judge, self.coverage, class, samples, (percentile, limit), missing)
            }
            _ => Misses::of_requests(judge, self.coverage, samples, objective),
        }
    }

    /// The count as it would be if every request that was cancelled or has no record had failed.
    fn worst_case(&self, objective: Objective) -> Misses {
        let cancelled =
            self.samples.clone().filter(|sample| sample.outcome == SampleOutcome::Cancelled).count() as u64;
        // This sample is held to every objective.
        let failure = Sample {
            outcome: SampleOutcome::Failed,
            kind: RequestKind::Question,
            latency: PerMetric { session: Some(Duration::ZERO), ..PerMetric::default() },
            ..Sample::default()
        };
        let recorded = self.samples.clone().map(move |sample| {
            if sample.outcome == SampleOutcome::Cancelled {
                Sample { kind: sample.kind, ..failure }
            } else {
                sample
            }
        });
        let unrecorded = self.coverage.unrecorded.min(MAX_IN_FLIGHT);
        let all = recorded.chain(std::iter::repeat_n(failure, unrecorded as usize));
        self.count(all, objective, cancelled + unrecorded)
    }

    /// Whether most successes lack the objective's metric, as streams do that a proxy has buffered. The rest would
    /// then be no fair sample. Replies of one token are left out, because they have no gap to measure.
    fn is_mostly_unmeasured(&self, objective: Objective) -> bool {
        let Some(metric) = objective.metric() else { return false };
        let metric = metric.per_request();
        let is_measurable = |sample: &Sample| {
            sample.outcome == SampleOutcome::Ok
                && sample.output_tokens != Some(1)
                && sample.counts_for(metric)
        };
        let (all, measured) =
            self.samples.clone().filter(is_measurable).fold((0, 0), |(all, measured), sample| {
                (all + 1, measured + u64::from(sample.latency[metric].is_some()))
            });
        measured * 2 < all
    }

    /// Whether an objective on correct replies would be missed if the replies that ran out of tokens were wrong.
    fn depends_on_cut_replies(&self, objective: Objective, tally: Tally) -> bool {
        let cut = || {
            self.samples.clone().filter(|sample| sample.grade() == Some(Grade::OutOfTokens)).count() as u64
        };
        objective.is_on_correctness()
            && tally.plus(Tally { within: 0, missed: cut() }).meets(objective) == Some(false)
    }

    /// Judges the class against one objective, and withholds a pass that the step cannot prove.
    fn judge_objective(&self, objective: Objective, requirement: PassRequirement) -> Judgement {
        let count = self.count(self.samples.clone(), objective, 0);
        let (mut verdict, mut length_factor) = (count.verdict, count.length_factor(objective, requirement));
        let mut met = count.tally.meets(objective);
        let Coverage { is_whole, server_died, relies_on_burst, .. } = *self.coverage;
        if verdict == Some(Verdict::Pass)
            && (server_died
                || relies_on_burst
                || self.is_mostly_unmeasured(objective)
                || self.depends_on_cut_replies(objective, count.tally))
        {
            (verdict, length_factor, met) = (None, None, None);
        }
        // A step that was cut short lacks its slowest requests, so it must pass confidently even if they had all
        // failed. The same holds for a closed load whose users a paused generator kept from sending.
        let lacks_requests = !is_whole || (self.coverage.is_spoiled() && !self.step.kind.is_open());
        if verdict == Some(Verdict::Pass) && lacks_requests {
            let worst = self.worst_case(objective);
            let could_pass = worst.verdict == Some(Verdict::Pass);
            length_factor = worst
                .length_factor(objective, requirement)
                .filter(|&length_factor| could_pass && length_factor <= 1.0);
            if length_factor.is_none() {
                (verdict, met) = (None, None);
            }
        }
        let mut judged = Judgement { verdict, length_factor, ..Judgement::default() };
        judged.objectives.push(ObjectiveReport {
            class: self.name.into(),
            objective,
            observed_ms: count.observed_ms,
            observed_share: share_within(count.tally, count.clumping)
                .filter(|_| objective.is_on_correctness()),
            missed: count.tally.missed,
            determined: count.tally.determined(),
            met,
            confident: judged.confident(),
            clumping: count.clumping,
        });
        judged
    }

    /// Judges the class's sessions. One that was cut short counts as a request that was cancelled does.
    fn judge_sessions(&self, objective: Objective, requirement: PassRequirement) -> Judgement {
        let sessions: Vec<Sample> =
            self.step.classes[self.name].sessions.measured().iter().map(Session::sample).collect();
        let has_missed =
            |session: &Sample| matches!(objective, Objective::Latency { limit, .. } if session.age > limit);
        let are_whole =
            sessions.iter().all(|session| session.outcome != SampleOutcome::Cancelled || has_missed(session));
        let coverage = Coverage { is_whole: self.coverage.is_whole && are_whole, ..self.coverage.clone() };
        ClassInStep {
            step: self.step,
            coverage: &coverage,
            name: self.name,
            samples: sessions.iter().copied(),
        }
        .judge_objective(objective, requirement)
    }

    fn against_slo(&self, slo: &Slo) -> Judgement {
        let (Self { step, coverage, .. }, samples) = (self, || self.samples.clone());
        let latency = mean(samples().map(|sample| sample.age)).unwrap_or_default();
        let is_steady = !step.kind.has_steady_arrivals() || has_settled(samples()) != Some(false);
        let min_length_factor = match is_steady && !coverage.window.is_zero() {
            true => (latency * LATENCIES_FOR_A_PASS).div_duration_f64(coverage.window),
            false => f64::INFINITY,
        };
        let each = slo.objectives().iter().map(|&objective| {
            let requirement = PassRequirement { is_implied: slo.is_implied(objective), min_length_factor };
            match objective.is_on_sessions() {
                true => self.judge_sessions(objective, requirement),
                false => self.judge_objective(objective, requirement),
            }
        });
        let all = each.reduce(Judgement::and).unwrap_or_default();
        Judgement { conforming: Judge::new(step.kind).conforming(samples(), slo), latency, ..all }
    }

    /// Judges a class without objectives, which is held only to the default limit on errors. It adds nothing to
    /// goodput, but if it breaks that limit, its failures lower the step's attainment.
    fn against_errors(&self) -> Judgement {
        let judged = self.judge_objective(
            Objective::Errors(DEFAULT_ERRORS),
            PassRequirement { is_implied: true, min_length_factor: 0.0 },
        );
        match self.samples.clone().next() {
            Some(_) if judged.verdict == Some(Verdict::Fail) => {
                let missed = judged.objectives.iter().map(|result| result.missed).sum();
                Judgement { conforming: Tally { within: 0, missed }, ..judged }
            }
            Some(_) => judged,
            None => Judgement { verdict: Some(Verdict::Pass), length_factor: Some(0.0), ..judged },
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

    /// Judges `classes` in a step. Each class is judged by itself, never pooled, and they pass if each one does.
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
            // Copies of the samples are faster to go through, and a page never has so many that they would not fit in
            // memory.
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
        // For classes without objectives, having few errors is no pass.
        let verdict = all.verdict.filter(|&verdict| verdict != Verdict::Pass);
        Self { verdict, length_factor: verdict.and(all.length_factor), conforming: Tally::default(), ..all }
    }

    /// Judges one class in a step. `samples` must be in the order of falling due.
    pub fn of_class(
        step: &StepSummary,
        coverage: &Coverage,
        name: &str,
        samples: impl Samples,
        slo: Option<&Slo>,
    ) -> Self {
        ClassInStep { step, coverage, name, samples }.judge(slo)
    }

    /// Whether `step` has no verdict because its replies lack a metric, and not merely because a class had no
    /// requests, or by chance no canary.
    pub(crate) fn lacks_a_metric(&self, step: &StepSummary) -> bool {
        let is_unmeasured = |result: &ObjectiveReport| {
            let may_have_it =
                |sample: Sample| !result.objective.is_on_correctness() || sample.kind.has_answer();
            let class = &step.classes[&result.class];
            // The sync step is too short for whole sessions, so it cannot show that there are none.
            let may_have_sessions = step.kind == StepKind::Sync || !class.sessions.is_empty();
            let may_come = result.objective.is_on_sessions() && may_have_sessions;
            result.determined == 0 && !may_come && class.requests.iter().any(may_have_it)
        };
        self.verdict.is_none() && self.objectives.iter().any(is_unmeasured)
    }

    /// Whether the verdict holds at 95% confidence, for a pass or a fail.
    pub fn confident(&self) -> Option<bool> {
        self.length_factor.map(|length_factor| length_factor <= 1.0)
    }

    /// Combines two judgements. A pass is as confident as its least confident part, and a fail as its most confident
    /// one.
    fn and(self, other: Self) -> Self {
        let verdict = Verdict::of_all([self.verdict, other.verdict]);
        let deciding_parts = [&self, &other].into_iter().filter(|part| part.verdict == verdict);
        let pick = if verdict == Some(Verdict::Pass) { f64::max } else { f64::min };
        Self {
            conforming: self.conforming.plus(other.conforming),
            verdict,
            length_factor: deciding_parts.filter_map(|part| part.length_factor).reduce(pick),
            latency: self.latency.max(other.latency),
            objectives: [self.objectives, other.objectives].concat(),
        }
    }
}
