//! A summary with only a sample of its requests, which is fit for charts and for no figure.

use super::{ClassSummary, StepSummary, Summary};
use crate::base::draw::{Key, Purpose};
use crate::base::stats::ratio;

impl Summary {
    /// How many attempts its columns hold.
    pub fn rows(&self) -> usize {
        self.steps.iter().flat_map(StepSummary::attempts).count()
    }

    /// Each step keeps an equal share of `most` requests, or all that it has. Its classes keep their proportions.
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
            ..*step
        };
        Self {
            setup: self.setup.clone(),
            steps: self.steps.iter().map(step).collect(),
            failures: self.failures.clone(),
            replies: self.replies.clone(),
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
    /// At random, since every nth request might be the same turn, or the same row of a file.
    fn thinned(&self, share: f64) -> Self {
        let (all, mut rng) = (self.requests.outcomes().len(), Key::new(0).rng(Purpose::Shuffle, 0));
        let mut rows =
            rand::seq::index::sample(&mut rng, all, (all as f64 * share).round() as usize).into_vec();
        rows.sort_unstable();
        Self {
            requests: self.requests.only(&rows),
            retried: self.retried.only(&[]),
            slowest: self.slowest.clone(),
            gaps: self.gaps.clone(),
            excused_gaps: self.excused_gaps.clone(),
            ..*self
        }
    }
}
