//! Reduces a summary to a sample of its requests. The result is good for charts, but no figure may be worked out from
//! it.

use super::{ClassSummary, Observations, StepSummary, Summary};
use crate::base::draw::{Key, Purpose};
use crate::base::stats::ratio;

impl Summary {
    /// The number of attempts in all the steps' columns.
    pub fn rows(&self) -> usize {
        self.steps.iter().flat_map(StepSummary::attempts).count()
    }

    /// Keeps about `most` requests. Each step keeps an equal part of them, or all that it has, and its classes keep
    /// their proportions.
    pub(crate) fn thinned(&self, most: usize) -> Self {
        let each = most / self.steps.len().max(1);
        let classes = |step: &StepSummary| {
            let share = ratio(each as f64, step.rows().count() as f64).map_or(1.0, |share| share.min(1.0));
            step.classes.iter().map(|(name, class)| (name.clone(), class.thinned(share))).collect()
        };
        let step = |step: &StepSummary| StepSummary {
            classes: classes(step),
            totals: step.totals.clone(),
            given: step.given.clone(),
            observations: Observations::default(),
            ..*step
        };
        Self {
            setup: self.setup.clone(),
            steps: self.steps.iter().map(step).collect(),
            model: self.model.clone(),
            failures: self.failures.clone(),
            replies: self.replies.clone(),
            checks: self.checks.clone(),
            clocks: self.clocks.clone(),
            history: self.history.clone(),
            metrics: self.metrics.clone(),
            engines: self.engines.clone(),
            tasks: self.tasks.clone(),
            generator_pauses: self.generator_pauses.clone(),
            server_pauses: self.server_pauses.clone(),
            ..*self
        }
    }
}

impl ClassSummary {
    /// Keeps a random `share` of the requests. Keeping every nth request might keep only one turn, or one row of a
    /// file.
    fn thinned(&self, share: f64) -> Self {
        let (all, mut rng) = (self.requests.outcomes().len(), Key::new(0).rng(Purpose::Shuffle, 0));
        let mut rows =
            rand::seq::index::sample(&mut rng, all, (all as f64 * share).round() as usize).into_vec();
        rows.sort_unstable();
        Self {
            requests: self.requests.only(&rows),
            retried: self.retried.only(&[]),
            slowest: self.slowest.clone(),
            recordings: self.recordings.clone(),
            sessions: self.sessions.examples_only(),
            abandoned: Vec::new(),
            gaps: self.gaps.clone(),
            excused_gaps: self.excused_gaps.clone(),
            ..*self
        }
    }
}
