//! The speed at which one user receives output tokens. This is the figure that vendors quote as tokens a second.

use std::cmp::Ordering;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::analysis::{StepReport, Steps};
use crate::log::step::StepKind;
use crate::verdict::Verdict;

/// The output speed of the median request in one step.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PerUser {
    /// The output tokens a second after the first token: 1000 / the median TPOT in milliseconds.
    pub output_tps: f64,
    /// The index of the step. It has the highest load that meets the objectives, up to the SLO load. If there is no such
    /// step, it has the load nearest to the SLO load, or without an SLO load the highest load that was measured.
    pub step: usize,
}

/// Orders two steps by how well each shows the server at the load that it would be run at. The best has the highest load
/// that passes, up to the SLO load `slo_level`. Next is the load nearest to the SLO load, or without one the highest.
pub(super) fn by_fit_to_slo_load(a: &StepReport, b: &StepReport, slo_level: Option<f64>) -> Ordering {
    let meets_objectives =
        |step: &StepReport| step.has(Verdict::Pass) && slo_level.is_none_or(|level| step.level() <= level);
    let rank = |step: &StepReport| (step.is_judged(), meets_objectives(step));
    let nearness = |step: &StepReport| slo_level.map_or(step.level(), |level| -(step.level() - level).abs());
    rank(a).cmp(&rank(b)).then(nearness(a).total_cmp(&nearness(b)))
}

impl PerUser {
    /// The speed at the load that the server would be run at. `None` if no step has a TPOT.
    pub(super) fn new(steps: &Steps, slo_level: Option<f64>) -> Option<Self> {
        let typical = Self::at_each_load(steps).max_by(|(a, _), (b, _)| by_fit_to_slo_load(a, b, slo_level));
        typical.map(|(_, speed)| speed)
    }

    /// The speed in a sweep's sync step, or else at the lowest load of the run.
    pub fn at_lowest_load(steps: &Steps) -> Option<Self> {
        let rank = |step: &StepReport| (step.kind != StepKind::Sync, !step.is_judged());
        let lowest = Self::at_each_load(steps)
            .min_by(|(a, _), (b, _)| rank(a).cmp(&rank(b)).then(a.level().total_cmp(&b.level())));
        lowest.map(|(_, speed)| speed)
    }

    /// The steps that have one load and a speed that this load explains. A ramp has many loads.
    pub(super) fn at_each_load(steps: &Steps) -> impl Iterator<Item = (&StepReport, PerUser)> {
        steps.iter().enumerate().filter_map(|(index, step)| {
            let has_one_load =
                !matches!(step.kind, StepKind::Ramp | StepKind::Batch) && !step.kind.has_other_lengths();
            let is_undisturbed = step.shows_its_load() && !step.server_died;
            let output_tps = step.figures.output_tps_per_user.filter(|_| has_one_load && is_undisturbed)?;
            Some((step, PerUser { output_tps, step: index }))
        })
    }
}
