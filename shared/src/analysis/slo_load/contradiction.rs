//! Whether higher loads contradict a step's failure, so that the step's load cannot be the cause.

use std::time::Duration;

use super::CHANCE_FAILURE_SHARE;
use crate::base::units::Time;
use crate::log::event::Pause;
use crate::log::step::StepKind;
use crate::summary::{Extremes, StepSummary, Summary};
use crate::verdict::judgement::Judgement;
use crate::verdict::{Conformance, Judge, Verdict};

/// A failed step is contradicted by this many passes at clearly higher loads.
const CONTRADICTING_PASSES: usize = 2;
/// A failed step is also contradicted if it had this many errors and higher loads had none.
const MIN_ERRORS: u64 = 2;
/// A failed step is also contradicted if two of its streams had a TPOT or a stall this many times the worst at higher
/// loads.
const FAR_SLOWER_FACTOR: u32 = 2;
/// Such a stall must also exceed the worst at higher loads by this much.
const MIN_EXTRA_STALL: Duration = Duration::from_millis(100);
/// A prompt this many times as long as any at a higher load may hold up the other streams by itself.
const LONGER_PROMPT: f64 = 1.5;

/// A step of a sweep whose load was chosen to be judged.
#[derive(Clone, Copy)]
pub(super) struct JudgedStep<'a> {
    pub index: usize,
    pub level: f64,
    pub step: &'a StepSummary,
    pub judgement: &'a Judgement,
}

/// Whether a step's requests failed, or streamed far slower, in a way that no request among the `others` did.
fn far_exceeds(step: Extremes, others: Extremes) -> bool {
    let Some(longest_prompt) = others.longest_prompt else { return false };
    let has_usual_prompts =
        f64::from(step.longest_prompt.unwrap_or(0)) <= f64::from(longest_prompt) * LONGER_PROMPT;
    let exceeds =
        |[_, second]: [Option<Duration>; 2], [worst, _]: [Option<Duration>; 2], margin: Duration| {
            second
                .zip(worst)
                .is_some_and(|(second, worst)| second > (worst * FAR_SLOWER_FACTOR).max(worst + margin))
        };
    let is_far_slower =
        exceeds(step.tpot, others.tpot, Duration::ZERO) || exceeds(step.stall, others.stall, MIN_EXTRA_STALL);
    (is_far_slower && has_usual_prompts) || (step.errors >= MIN_ERRORS && others.errors == 0)
}

/// The steps of a sweep that neither the generator nor a pause of the server disturbed.
pub(super) struct OtherSteps<'a> {
    tried: &'a [JudgedStep<'a>],
    /// The extremes of the steps in which the sweep loaded the server fully.
    at_capacity: Extremes,
}

impl JudgedStep<'_> {
    pub fn has(&self, verdict: Verdict) -> bool {
        self.judgement.verdict == Some(verdict)
    }

    /// The later steps that have exactly the same load.
    pub fn repeats<'a>(&self, all: &'a [JudgedStep<'a>]) -> impl Iterator<Item = &'a JudgedStep<'a>> {
        all.iter().filter(|other| other.index > self.index && other.level == self.level)
    }

    /// The time from when the first request that missed fell due, until the last such request had its first output.
    pub fn stretch_of_misses(&self, summary: &Summary) -> Pause {
        let judge = Judge::new(self.step.kind);
        let missed = self.judgement.objectives.iter().filter(|result| result.met == Some(false));
        let misses = missed.flat_map(|result| {
            let requests = self.step.classes[&result.class].requests.iter();
            requests.filter(move |sample| judge.against(sample, result.objective) == Conformance::Violates)
        });
        let times = misses.map(|sample| (sample.due, sample.due + sample.wait()));
        let (from, until) = times
            .reduce(|a, b| (Time::min(a.0, b.0), Time::max(a.1, b.1)))
            .unwrap_or_else(|| summary.bounds(self.step));
        Pause { from, until }
    }
}

impl<'a> OtherSteps<'a> {
    pub fn new(summary: &Summary, tried: &'a [JudgedStep<'a>]) -> Self {
        let full =
            summary.steps.iter().filter(|step| matches!(step.kind, StepKind::Hold | StepKind::Throughput));
        Self { tried, at_capacity: full.map(|step| step.extremes).fold(Extremes::default(), Extremes::and) }
    }

    /// Whether `step` is worth running again, because higher loads contradict its failure.
    pub fn contradict(&self, step: &JudgedStep<'_>) -> bool {
        let passes = self.passes_well_above(step);
        let is_between = |other: &&JudgedStep<'_>| {
            other.index != step.index
                && passes.is_some_and(|highest| (step.level..=highest).contains(&other.level))
        };
        let fails_alone = !self.tried.iter().filter(is_between).any(|other| other.has(Verdict::Fail));
        (passes.is_some() && fails_alone) || self.did_far_worse(step)
    }

    /// Whether the failure of `step` is contradicted, and did not recur when its load was run again.
    pub fn show_a_disturbance(&self, step: &JudgedStep<'_>) -> bool {
        let Some(again) = step.repeats(self.tried).next() else { return false };
        // Near the SLO load the repeat may fail too, by chance. It would not show the same extremes, though.
        (again.has(Verdict::Pass) && self.passes_well_above(step).is_some()) || self.did_far_worse(step)
    }

    /// If `step` failed confidently and enough loads well above it passed, the highest load among the nearest of those
    /// passes.
    fn passes_well_above(&self, step: &JudgedStep<'_>) -> Option<f64> {
        let above = self
            .tried
            .iter()
            .filter(|other| other.has(Verdict::Pass) && other.level * CHANCE_FAILURE_SHARE >= step.level);
        let mut levels: Vec<f64> = above.map(|other| other.level).collect();
        levels.sort_by(f64::total_cmp);
        let has_plainly_failed = step.has(Verdict::Fail) && step.judgement.confident() == Some(true);
        levels.get(CONTRADICTING_PASSES - 1).copied().filter(|_| has_plainly_failed)
    }

    /// Whether `step` failed, and its requests did far worse than any at the same or a higher load.
    fn did_far_worse(&self, step: &JudgedStep<'_>) -> bool {
        let higher = self.tried.iter().filter(|other| other.index != step.index && other.level >= step.level);
        let others = higher.map(|other| other.step.extremes).fold(self.at_capacity, Extremes::and);
        step.has(Verdict::Fail) && far_exceeds(step.step.extremes, others)
    }
}
