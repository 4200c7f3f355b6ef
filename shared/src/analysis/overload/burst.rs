//! The burst of a pattern, and the server's recovery from it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::outage::Outage;
use super::recovery::{Aftermath, Recovery};
use crate::base::units::Time;
use crate::log::step::StepKind;
use crate::plan::slo::Objectives;
use crate::summary::{StepSummary, Summary};

/// A pattern's highest segment. If several segments have that rate, it is the last of them that ran.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Burst {
    /// The index of the segment among the steps.
    pub step: usize,
    /// When the burst ended, in seconds from the start of the run.
    pub ended_s: f64,
    /// For how many seconds the pattern went on after the burst.
    pub watched_s: f64,
    /// Whether the server recovered from the burst, and how soon.
    #[serde(flatten)]
    pub recovery: Recovery,
}

/// The burst of a pattern, and the recovery from it. Returns `None` if there is no burst, or the run ended before it.
pub fn after_burst(summary: &Summary, objectives: &Objectives, outages: &[Outage]) -> Option<Burst> {
    let is_burst = |step: &StepSummary| {
        step.kind == StepKind::Pattern && step.rate == summary.setup.burst_rate && step.requests() > 0
    };
    let step = summary.steps.iter().rposition(is_burst)?;
    let ((began, ended), (_, last)) =
        (summary.bounds(&summary.steps[step]), summary.bounds(summary.steps.last()?));
    let aftermath = Aftermath::new(summary, 0..summary.steps.len(), objectives);
    let mut recovery = aftermath.recovery([began, ended, Time::MAX]);
    // Misses that a later outage caused are not the burst's fault.
    let later_outage = outages.iter().find(|outage| outage.bounds().1 > ended);
    if let Some(outage) = later_outage.filter(|_| recovery == Recovery::NEVER) {
        recovery = aftermath.recovery([began, ended, outage.first_due]).or_unknown();
    }
    Some(Burst {
        step,
        ended_s: ended.as_secs_f64(),
        watched_s: last.saturating_sub(ended).as_secs_f64(),
        recovery,
    })
}
