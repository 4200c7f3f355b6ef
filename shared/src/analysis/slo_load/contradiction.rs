//! Whether higher loads contradict a step's failure, so that its load cannot be the cause.

use std::time::Duration;

use super::BY_CHANCE;
use crate::base::units::Time;
use crate::log::event::Pause;
use crate::log::step::StepKind;
use crate::summary::{Extremes, StepSummary, Summary};
use crate::verdict::judgement::Judgement;
use crate::verdict::{Conformance, Judge, Verdict};

/// A failed step is contradicted by this many passes at clearly higher loads.
const CONTRADICTING_PASSES: usize = 2;
/// It is also contradicted by this many errors where higher loads had none, or by two streams that were far slower.
const FEWEST_ERRORS: u64 = 2;
/// A stream is far slower if its TPOT or its longest gap is this many times as long, and that gap by `LEAST_GAP` too.
const FAR_SLOWER: u32 = 2;
const LEAST_GAP: Duration = Duration::from_millis(100);
/// A prompt this many times as long as any at a higher load may hold up the other streams by itself.
const LONGER_PROMPT: f64 = 1.5;

/// A step at a load that the sweep chose to judge.
#[derive(Clone, Copy)]
pub(super) struct Tried<'a> {
    pub index: usize,
    pub level: f64,
    pub step: &'a StepSummary,
    pub judgement: &'a Judgement,
}

/// Whether a step's requests failed, or streamed far slower, in a way that none of those behind `others` did.
fn far_exceeds(own: Extremes, others: Extremes) -> bool {
    let Some(longest_prompt) = others.longest_prompt else { return false };
    let has_usual_prompts =
        f64::from(own.longest_prompt.unwrap_or(0)) <= f64::from(longest_prompt) * LONGER_PROMPT;
    let exceeds =
        |[_, second]: [Option<Duration>; 2], [worst, _]: [Option<Duration>; 2], margin: Duration| {
            second.zip(worst).is_some_and(|(second, worst)| second > (worst * FAR_SLOWER).max(worst + margin))
        };
    let is_far_slower =
        exceeds(own.tpot, others.tpot, Duration::ZERO) || exceeds(own.stall, others.stall, LEAST_GAP);
    (is_far_slower && has_usual_prompts) || (own.errors >= FEWEST_ERRORS && others.errors == 0)
}

/// The steps of a sweep that neither the generator nor a pause of the server disturbed.
pub(super) struct OtherSteps<'a> {
    tried: &'a [Tried<'a>],
    /// Of the steps in which the sweep loaded the server fully.
    at_capacity: Extremes,
}

impl Tried<'_> {
    pub fn has(&self, verdict: Verdict) -> bool {
        self.judgement.verdict == Some(verdict)
    }

    /// The other steps at the very same load that ran later.
    pub fn repeats<'a>(&self, all: &'a [Tried<'a>]) -> impl Iterator<Item = &'a Tried<'a>> {
        all.iter().filter(|other| other.index > self.index && other.level == self.level)
    }

    /// From when the first request that missed fell due, until the last of them had its first output.
    pub fn stretch_of_misses(&self, summary: &Summary) -> Pause {
        let judge = Judge::new(self.step.kind);
        let missed = self.judgement.objectives.iter().filter(|found| found.met == Some(false));
        let misses = missed.flat_map(|found| {
            let requests = self.step.classes[&found.class].requests.iter();
            requests.filter(move |sample| judge.against(sample, found.objective) == Conformance::Violates)
        });
        let times = misses.map(|sample| (sample.due, sample.due + sample.wait()));
        let (from, until) = times
            .reduce(|a, b| (Time::min(a.0, b.0), Time::max(a.1, b.1)))
            .unwrap_or_else(|| summary.bounds(self.step));
        Pause { from, until }
    }
}

impl<'a> OtherSteps<'a> {
    pub fn new(summary: &Summary, tried: &'a [Tried<'a>]) -> Self {
        let full =
            summary.steps.iter().filter(|step| matches!(step.kind, StepKind::Hold | StepKind::Throughput));
        Self { tried, at_capacity: full.map(|step| step.extremes).fold(Extremes::default(), Extremes::and) }
    }

    /// Whether `own` is worth running again, since higher loads contradict its failure.
    pub fn contradict(&self, own: &Tried<'_>) -> bool {
        let passes = self.passes_well_above(own);
        let is_between = |other: &&Tried<'_>| {
            other.index != own.index
                && passes.is_some_and(|highest| (own.level..=highest).contains(&other.level))
        };
        let fails_alone = !self.tried.iter().filter(is_between).any(|other| other.has(Verdict::Fail));
        (passes.is_some() && fails_alone) || self.did_far_better(own)
    }

    /// Whether the failure of `own` was contradicted, and did not come again when its load was run again.
    pub fn show_a_disturbance(&self, own: &Tried<'_>) -> bool {
        let Some(again) = own.repeats(self.tried).next() else { return false };
        // Beside the SLO load a second step may fail by chance, but not in the same way.
        (again.has(Verdict::Pass) && self.passes_well_above(own).is_some()) || self.did_far_better(own)
    }

    /// If `own` plainly failed and enough loads well above it passed, the highest of the nearest such loads.
    fn passes_well_above(&self, own: &Tried<'_>) -> Option<f64> {
        let above = self
            .tried
            .iter()
            .filter(|other| other.has(Verdict::Pass) && other.level * BY_CHANCE >= own.level);
        let mut levels: Vec<f64> = above.map(|other| other.level).collect();
        levels.sort_by(f64::total_cmp);
        let has_plainly_failed = own.has(Verdict::Fail) && own.judgement.confident() == Some(true);
        levels.get(CONTRADICTING_PASSES - 1).copied().filter(|_| has_plainly_failed)
    }

    /// Whether `own` failed, and its requests did far worse than any at the same or a higher load.
    fn did_far_better(&self, own: &Tried<'_>) -> bool {
        let higher = self.tried.iter().filter(|other| other.index != own.index && other.level >= own.level);
        let others = higher.map(|other| other.step.extremes).fold(self.at_capacity, Extremes::and);
        own.has(Verdict::Fail) && far_exceeds(own.step.extremes, others)
    }
}
