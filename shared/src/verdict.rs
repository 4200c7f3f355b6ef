//! Decides whether requests and steps meet their objectives.
//!
//! A verdict on TTFT, TPOT or any other figure of a request is decided in three stages:
//! 1. [`Judge::against`] compares one request with one objective's limit.
//! 2. [`Tally::verdict`] compares the share of misses with the share that the objective allows.
//! 3. [`judgement`] withholds a pass that the step cannot prove, adds the confidence, and combines objectives and
//!    classes.
//!
//! ITL differs in the first stage: [`judgement`] counts its misses among the pooled gaps of the step.

pub mod confidence;
mod goodput;
pub mod judgement;

use std::time::Duration;

use crate::base::stats::Gaps;
use crate::base::units::Share;
use crate::log::check::Grade;
use crate::log::step::StepKind;
use crate::plan::metric::Metric;
use crate::plan::slo::Objective;
use crate::summary::{Sample, SampleOutcome, Samples};

keywords! {
    /// Whether a step met its objectives.
    pub enum Verdict: "a verdict" {
        /// Few enough requests missed each objective.
        Pass = "pass",
        /// Too many requests missed some objective.
        Fail = "fail",
        /// The step fails only through the generator's own lag or faults, or the generator lost a task.
        Invalid = "invalid",
    }
}

impl Verdict {
    /// Combines verdicts that must all pass. A fail outranks an invalid verdict, which outranks no verdict, which
    /// outranks a pass.
    pub(crate) fn of_all(verdicts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        let rank = |verdict: &Option<Self>| match verdict {
            Some(Self::Pass) => 0,
            None => 1,
            Some(Self::Invalid) => 2,
            Some(Self::Fail) => 3,
        };
        verdicts.into_iter().max_by_key(rank).flatten()
    }
}

/// How one request compares with one limit, or with all the limits of an SLO. When limits are combined, `Undetermined`
/// outranks `Violates`, which outranks `Conforms`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Conformance {
    /// The request is within the limit.
    Conforms,
    /// The request is over the limit, or failed.
    Violates,
    /// The request lacks the measurement, is not held to the limit, or was interrupted while it was still within the limit.
    Undetermined,
}

/// The number of requests within a limit and over it. Undetermined requests are in neither count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Tally {
    /// The requests that conform.
    pub within: u64,
    /// The requests that violate the limit.
    pub missed: u64,
}

impl Tally {
    /// The number of all the counted requests.
    pub fn determined(self) -> u64 {
        self.within + self.missed
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self { within: self.within + other.within, missed: self.missed + other.missed }
    }

    /// Whether few enough requests missed `objective`. Returns `None` if no request was determined.
    pub fn meets(self, objective: Objective) -> Option<bool> {
        (self.determined() > 0).then(|| objective.allowed().covers(self.missed, self.determined()))
    }

    /// The verdict on `objective`. `excused` gives the tally without the generator's lag and faults; if that tally
    /// would not fail, the verdict is invalid.
    pub fn verdict(self, objective: Objective, excused: impl FnOnce() -> Self) -> Option<Verdict> {
        Some(match self.meets(objective)? {
            true => Verdict::Pass,
            false if excused().meets(objective) == Some(false) => Verdict::Fail,
            false => Verdict::Invalid,
        })
    }

    pub(crate) fn of_gaps(gaps: &Gaps, limit: Duration) -> Self {
        let missed = gaps.beyond(limit);
        Self { within: gaps.count() - missed, missed }
    }

    pub(crate) fn of_misses(misses: &[bool]) -> Self {
        let missed = misses.iter().filter(|&&is_miss| is_miss).count() as u64;
        Self { within: misses.len() as u64 - missed, missed }
    }

    fn of(requests: impl Iterator<Item = Conformance>) -> Self {
        let mut tally = Self::default();
        requests.for_each(|request| tally.count(request));
        tally
    }

    #[inline]
    fn count(&mut self, request: Conformance) {
        self.within += u64::from(request == Conformance::Conforms);
        self.missed += u64::from(request == Conformance::Violates);
    }
}

/// Whether `objective` applies to the request at all.
#[inline]
fn is_held_to(sample: &Sample, objective: Objective) -> bool {
    match objective {
        Objective::Latency { metric, .. } => sample.counts_for(metric),
        Objective::Errors(_) => true,
        Objective::Correct(_) => sample.kind.has_answer() || sample.grade().is_some(),
    }
}

/// The rules by which the requests of one step are compared with limits.
#[derive(Debug, Clone, Copy)]
pub struct Judge {
    /// The wait before sending counts, as it does in an open load.
    adds_delay: bool,
    /// The generator's lag is subtracted, and its faults are overlooked.
    excuses_generator: bool,
}

impl Judge {
    /// The rules for a step of this kind.
    pub fn new(kind: StepKind) -> Self {
        Self { adds_delay: kind.is_open(), excuses_generator: false }
    }

    /// Whether the request's wait before sending counts. For a retried request it always does, under any load.
    fn adds_delay_of(self, sample: &Sample) -> bool {
        self.adds_delay || sample.attempt > 0
    }

    /// The wait before the request was written, or zero if that wait is not judged.
    pub(crate) fn added_delay(self, sample: &Sample) -> Duration {
        sample.delay.filter(|_| self.adds_delay_of(sample)).unwrap_or_default()
    }

    /// The request's value of `metric`, as it is judged. For an interrupted request it is the least that the value could
    /// have become.
    #[inline]
    pub fn value(self, sample: &Sample, metric: Metric) -> Option<Duration> {
        if !sample.counts_for(metric) {
            return None;
        }
        if !metric.starts_at_send() {
            let excused = match metric {
                Metric::Stall | Metric::Underrun if self.excuses_generator => sample.read_lag,
                Metric::Session if self.excuses_generator => sample.lag,
                _ => Duration::ZERO,
            };
            return Some(sample.latency[metric]?.saturating_sub(excused));
        }
        let so_far = sample.outcome.is_interrupted().then(|| sample.served().unwrap_or_default());
        let delay = sample.delay.unwrap_or(sample.age);
        // Lateness in sending is part of the delay, so it is subtracted only where the delay was added.
        let (added, lag) = if self.adds_delay_of(sample) {
            (delay, sample.lag)
        } else {
            (Duration::ZERO, sample.lag.saturating_sub(delay))
        };
        let excused = if self.excuses_generator { lag } else { Duration::ZERO };
        Some((sample.latency[metric].or(so_far)? + added).saturating_sub(excused))
    }

    /// Compares one request with one objective. A failed request violates every objective that it is held to, but
    /// for one on ITL, which no single request decides. A user who ran out of patience violates those on latency.
    #[inline]
    pub fn against(self, sample: &Sample, objective: Objective) -> Conformance {
        let within = match objective {
            Objective::Latency { metric: Metric::Itl, .. } => return Conformance::Undetermined,
            _ if !is_held_to(sample, objective) => return Conformance::Undetermined,
            Objective::Latency { metric, limit, .. } => {
                self.value(sample, metric).map(|value| value <= limit)
            }
            Objective::Errors(_) => Some(true),
            Objective::Correct(_) => sample
                .grade()
                .filter(|&grade| grade != Grade::OutOfTokens)
                .map(|grade| grade == Grade::Correct),
        };
        match (sample.outcome, within) {
            (SampleOutcome::ClientFault, _) if self.excuses_generator => Conformance::Undetermined,
            (SampleOutcome::Failed | SampleOutcome::ClientFault, _) | (_, Some(false)) => {
                Conformance::Violates
            }
            (SampleOutcome::OutOfPatience, _) if objective.metric().is_some() => Conformance::Violates,
            (SampleOutcome::Ok, Some(true)) => Conformance::Conforms,
            // The first output came before the user hung up, so its time is final.
            (SampleOutcome::HungUp, Some(true))
                if objective
                    .metric()
                    .is_some_and(|metric| metric.starts_at_send() && sample.latency[metric].is_some()) =>
            {
                Conformance::Conforms
            }
            _ => Conformance::Undetermined,
        }
    }

    /// Compares one request with all of `limits`. If one limit has no measurement, the request is undetermined even if
    /// it violates another. Otherwise, where a limit can never be measured, only the violations would be counted.
    pub fn conformance(self, sample: &Sample, limits: &[Objective]) -> Conformance {
        let held_to = limits.iter().filter(|&&limit| !limit.is_on_errors() && is_held_to(sample, limit));
        let worst = held_to.map(|&limit| self.against(sample, limit)).max();
        worst.unwrap_or_else(|| self.against(sample, Objective::Errors(Share::NONE)))
    }

    /// The same rules, but with the generator's lag subtracted and its faults overlooked.
    pub(crate) fn excusing(self) -> Self {
        Self { excuses_generator: true, ..self }
    }

    pub(crate) fn tally(self, samples: impl Iterator<Item = Sample>, objective: Objective) -> Tally {
        Tally::of(samples.map(|sample| self.against(&sample, objective)))
    }

    /// Whether each determined request misses `objective`, in order. The list is empty if no success has the
    /// measurement, because a stray failure must not decide an objective that the workload cannot measure.
    pub fn misses(self, samples: impl Samples, objective: Objective) -> Vec<bool> {
        let mut successes = samples.clone().filter(|sample| sample.outcome == SampleOutcome::Ok).peekable();
        let is_blank = |sample: Sample| self.against(&sample, objective) == Conformance::Undetermined;
        if successes.peek().is_some() && successes.all(is_blank) {
            return Vec::new();
        }
        let each = samples.map(|sample| self.against(&sample, objective));
        each.filter(|&each| each != Conformance::Undetermined)
            .map(|each| each == Conformance::Violates)
            .collect()
    }
}
