//! Picks the traffic of a run that a model is fitted to, and how much each part of it counts.

use super::baseline::Baseline;
use super::least_squares::Target;
use super::queue_limit::queue_limit;
use crate::base::units::to_ms;
use crate::log::model::Fallback;
use crate::log::step::StepKind;
use crate::model::segment::Segment;
use crate::summary::{Served, StepSummary, Summary};

/// The most requests of the sync phase that are fitted.
const MAX_ALONE: usize = 16;
/// The full server is fitted for this many times its requests in flight, or for `MIN_FULL` requests if that is more.
const FULL_ROUNDS: usize = 4;
const MIN_FULL: usize = 600;
/// A fit to more requests than this would take too long.
pub(in crate::model) const MAX_FITTED: usize = 6000;
/// More replies without the times of their tokens than this share leave too little to fit.
const MAX_UNTIMED_SHARE: f64 = 0.05;

#[derive(Debug)]
pub(in crate::model) struct Targets {
    pub baseline: Baseline,
    /// The requests that were sent one at a time, and those that filled the server.
    alone: Target,
    pub full: Target,
    /// The judged steps.
    steps: Vec<Target>,
}

impl Targets {
    /// The sync phase, and the last ramp with the holds that followed it.
    pub fn of_fill(summary: &Summary) -> Result<Self, Fallback> {
        let ramp =
            summary.steps.iter().rposition(|step| step.kind == StepKind::Ramp).ok_or(Fallback::Unchecked)?;
        let is_filling = |step: &&StepSummary| matches!(step.kind, StepKind::Ramp | StepKind::Hold);
        let filling: Vec<&StepSummary> = summary.steps[ramp..].iter().take_while(is_filling).collect();
        let [ramp, first_hold, .., last_hold] = filling[..] else { return Err(Fallback::Unchecked) };
        let count =
            |served: Served| filling.iter().map(|step| step.observations.count(served)).sum::<usize>() as f64;
        if count(Served::Untimed) > count(Served::Streamed) * MAX_UNTIMED_SHARE {
            return Err(Fallback::NotStreamed);
        }
        let while_full =
            (first_hold.concurrency.unwrap_or(1) as usize).saturating_mul(FULL_ROUNDS).max(MIN_FULL);
        let fitted = while_full.saturating_add(ramp.observations.attempts.len());
        if fitted > MAX_FITTED {
            return Err(Fallback::TooLarge);
        }
        let alone = Segment::new(&[&summary.steps[0]], MAX_ALONE).without_first();
        let full = Segment::new(&filling, fitted);
        let kv_use = summary.metrics.over(first_hold.began, summary.bounds(last_hold).1).kv_use;
        // A rate limit may begin to refuse after the part that is fitted, once its burst is spent.
        let queue_limit = queue_limit(&Segment::new(&filling, usize::MAX))?;
        let baseline = Baseline::new(&alone, &full, to_ms(first_hold.began), kv_use, queue_limit)
            .ok_or(Fallback::PoorFit)?;
        Ok(Self { baseline, alone: Target::new(alone, 1.0), full: Target::new(full, 1.0), steps: Vec::new() })
    }

    /// Takes about `requests` of the judged `steps`. Each check weighs at least as much as the traffic that filled the
    /// server, and so do the other steps together.
    pub fn set_steps(&mut self, steps: &[&StepSummary], requests: usize) {
        let most = (requests / steps.len().max(1)).max(self.baseline.most.sequences as usize * FULL_ROUNDS);
        let segments: Vec<(bool, Segment)> =
            steps.iter().map(|step| (step.refines, Segment::new(&[step], most))).collect();
        let in_even_steps: usize =
            segments.iter().filter(|(is_check, _)| !is_check).map(|(_, step)| step.attempts.len()).sum();
        let weighted = segments.into_iter().map(|(is_check, segment)| {
            let requests = if is_check { segment.attempts.len() } else { in_even_steps };
            Target::new(segment, self.weight_to_match_the_fill(requests).max(1.0))
        });
        self.steps = weighted.collect();
    }

    /// The weight at which so many `requests` count as much as the traffic that filled the server.
    pub fn weight_to_match_the_fill(&self, requests: usize) -> f32 {
        self.full.segment.attempts.len() as f32 / requests.max(1) as f32
    }

    /// The traffic that filled the server, and the judged steps.
    pub fn under_load(&self) -> impl Iterator<Item = &Target> {
        [&self.full].into_iter().chain(&self.steps)
    }

    pub fn all(&self) -> Vec<Target> {
        [&self.alone].into_iter().chain(self.under_load()).cloned().collect()
    }
}
