//! The figures of a run that depend on no objective.

use crate::analysis::overload::{self, Outage};
use crate::analysis::{StepReport, Steps};
use crate::summary::Summary;

/// The part of a report that is costly and depends on no objective. A page works it out once, and makes a new
/// report from it at each change of the objectives.
#[derive(Debug, Clone)]
pub struct Measurements {
    /// The steps, with no verdicts or worksheets.
    pub(super) steps: Steps,
    /// The outages, with no times of recovery.
    pub(super) outages: Vec<Outage>,
}

impl Measurements {
    /// Measures a run that is over.
    pub fn new(summary: &Summary) -> Self {
        let (mut steps, outages) = (step_figures(summary), overload::outages(summary));
        for stretch in summary.stretches() {
            let overload_figures = overload::overload_figures(summary, stretch.clone(), &outages);
            steps[stretch]
                .iter_mut()
                .zip(overload_figures)
                .for_each(|(step, pressure)| step.pressure = pressure);
        }
        Self { steps, outages }
    }
}

/// The figures of each step alone, which is all that a run in progress shows.
pub(super) fn step_figures(summary: &Summary) -> Steps {
    Steps((0..summary.steps.len()).map(|index| StepReport::new(summary, index)).collect())
}
