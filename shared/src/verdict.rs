//! Judging requests and steps against objectives.

pub mod confidence;
pub mod judgement;

use std::time::Duration;

use crate::base::stats::Gaps;
use crate::base::units::Share;
use crate::log::step::StepKind;
use crate::plan::metric::Metric;
use crate::plan::slo::{Objective, Slo};
use crate::summary::{Sample, SampleOutcome, Samples};

keywords! {
    pub enum Verdict: "a verdict" {
        Pass = "pass",
        Fail = "fail",
        /// It fails only through the generator's own lag or faults, or the generator lost a task.
        Invalid = "invalid",
    }
}

impl Verdict {
    /// The verdict of several that must all pass. Of none there is none.
    pub(crate) fn of_all(verdicts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        let gravity = |verdict: &Option<Self>| match verdict {
            Some(Self::Pass) => 0,
            None => 1,
            Some(Self::Invalid) => 2,
            Some(Self::Fail) => 3,
        };
        verdicts.into_iter().max_by_key(gravity).flatten()
    }
}

/// How one request stands against one limit, or against all of them. Later variants outrank
/// earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Conformance {
    Conforms,
    Violates,
    Undetermined,
}

/// How many requests were within, and how many were not. Undetermined ones are in neither.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Tally {
    pub within: u64,
    pub missed: u64,
}

impl Tally {
    pub fn determined(self) -> u64 {
        self.within + self.missed
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self { within: self.within + other.within, missed: self.missed + other.missed }
    }

    /// Whether few enough missed `objective`; `None` if nothing was determined.
    pub fn meets(self, objective: Objective) -> Option<bool> {
        (self.determined() > 0).then(|| objective.allowed().covers(self.missed, self.determined()))
    }

    /// `excused` is the same tally with the generator's part taken off.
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
        requests.fold(Self::default(), |Self { within, missed }, request| Self {
            within: within + u64::from(request == Conformance::Conforms),
            missed: missed + u64::from(request == Conformance::Violates),
        })
    }
}

/// The way in which a step's requests are timed for judging.
#[derive(Debug, Clone, Copy)]
pub struct Judge {
    adds_delay: bool,
    /// Takes off the generator's lag and overlooks its faults.
    excuses_generator: bool,
}

impl Judge {
    pub fn new(kind: StepKind) -> Self {
        Self { adds_delay: kind.is_open(), excuses_generator: false }
    }

    /// A request that was retried is judged from when it first fell due, under any load.
    fn adds_delay_of(self, sample: &Sample) -> bool {
        self.adds_delay || sample.attempt > 0
    }

    /// The wait before a request was written, where that is judged.
    pub(crate) fn added_delay(self, sample: &Sample) -> Duration {
        sample.delay.filter(|_| self.adds_delay_of(sample)).unwrap_or_default()
    }

    /// A request's figure as it is judged. For a cancelled one it is the least it could have become.
    #[inline]
    pub fn value(self, sample: &Sample, metric: Metric) -> Option<Duration> {
        if !metric.starts_at_send() {
            let is_excused = self.excuses_generator && metric == Metric::Stall;
            return Some(sample.latency[metric]?.saturating_sub(if is_excused {
                sample.read_lag
            } else {
                Duration::ZERO
            }));
        }
        let so_far =
            (sample.outcome == SampleOutcome::Cancelled).then(|| sample.served().unwrap_or_default());
        let delay = sample.delay.unwrap_or(sample.age);
        // Lateness in sending is part of the delay, so it is taken off only where that was added.
        let (added, lag) = if self.adds_delay_of(sample) {
            (delay, sample.lag)
        } else {
            (Duration::ZERO, sample.lag.saturating_sub(delay))
        };
        let excused = if self.excuses_generator { lag } else { Duration::ZERO };
        Some((sample.latency[metric].or(so_far)? + added).saturating_sub(excused))
    }

    #[inline]
    pub fn against(self, sample: &Sample, objective: Objective) -> Conformance {
        let within = match objective {
            Objective::Latency { metric: Metric::Itl, .. } => return Conformance::Undetermined,
            Objective::Latency { metric, limit, .. } => {
                self.value(sample, metric).map(|value| value <= limit)
            }
            Objective::Errors(_) => Some(true),
        };
        match (sample.outcome, within) {
            (SampleOutcome::ClientFault, _) if self.excuses_generator => Conformance::Undetermined,
            (SampleOutcome::Failed | SampleOutcome::ClientFault, _) | (_, Some(false)) => {
                Conformance::Violates
            }
            (SampleOutcome::Ok, Some(true)) => Conformance::Conforms,
            (SampleOutcome::Ok, None) | (SampleOutcome::Cancelled, _) => Conformance::Undetermined,
        }
    }

    /// A request against all of `limits`. One limit without a measurement leaves it undetermined
    /// even if another is breached; otherwise a workload on which a limit can never be measured
    /// would keep only its breaches.
    pub fn conformance(self, sample: &Sample, limits: &[Objective]) -> Conformance {
        let latencies = limits.iter().filter(|limit| matches!(limit, Objective::Latency { .. }));
        let gravest = latencies.map(|&limit| self.against(sample, limit)).max();
        gravest.unwrap_or_else(|| self.against(sample, Objective::Errors(Share::NONE)))
    }

    /// The tally behind goodput and attainment. A limit on pooled gaps alone says nothing of any one request.
    pub(crate) fn conforming(self, samples: impl Samples, slo: &Slo) -> Tally {
        let limits = slo.request_limits();
        if limits.iter().all(|limit| limit.metric().is_none()) && slo.limit_on(Metric::Itl).is_some() {
            return Tally::default();
        }
        Tally::of(samples.map(|sample| self.conformance(&sample, &limits)))
    }

    /// The same, but with the generator's lag taken off and its faults overlooked.
    pub(crate) fn excusing(self) -> Self {
        Self { excuses_generator: true, ..self }
    }

    pub(crate) fn tally(self, samples: impl Iterator<Item = Sample>, objective: Objective) -> Tally {
        Tally::of(samples.map(|sample| self.against(&sample, objective)))
    }

    /// Whether each determined request misses `objective`. There are none if no success has the
    /// measurement: a stray failure must not decide an objective that the workload cannot measure.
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
