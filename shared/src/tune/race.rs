//! Chooses a tune's next sweep from what has been measured, so a resumed tune goes on where it stopped.
//!
//! Every candidate is screened. Those that cannot be told apart from the leader are refined, and the leader is confirmed.

use std::time::Duration;

use super::progress::{Purpose, Tune};
use crate::base::units::mean;
use crate::control::cutoff::Cutoff;
use crate::plan::PlanFile;
use crate::report::ranking::{Place, Ranking};

/// A screening sweep ends once its interval is no wider than this share of its load.
const SCREENING_WIDTH: f64 = 0.2;
/// The evenly spaced steps of a screening sweep, unless the user has chosen a number.
const SCREENING_STEPS: u32 = 3;
/// The evenly spaced steps of the leader's last sweep. Their loads lie between those of a screening sweep.
const CONFIRMING_STEPS: u32 = 2;
/// A lead of this share over a confirmed candidate is not worth another sweep.
const NEGLIGIBLE_LEAD: f64 = 0.02;
/// Until all are screened, one candidate in this many is expected to be refined.
const CANDIDATES_FOR_A_REFINEMENT: usize = 5;
/// The usual time of a sweep for each purpose, as a share of what a screening sweep would take if it ran to its end.
const USUAL_TIMES: [(Purpose, f64); 3] =
    [(Purpose::Screen, 0.55), (Purpose::Refine, 0.75), (Purpose::Confirm, 1.0)];

/// The next sweep of a tune.
#[derive(Debug, Clone, PartialEq)]
pub struct Assignment {
    /// The index of the candidate.
    pub candidate: usize,
    /// Why the candidate is swept.
    pub purpose: Purpose,
    /// When the sweep may end early.
    pub cutoff: Option<Cutoff>,
    /// The purposes of this sweep and of those that are expected after it.
    outlook: Vec<Purpose>,
}

/// The next sweep, or `None` if the tune is done. A candidate is swept at most once for each purpose.
pub fn next(tune: &Tune) -> Option<Assignment> {
    next_within(tune, None)
}

/// Like [`next`], but leaves out the refinements for which `time_left` is too short. A refinement with less time than a
/// screening sweep would show less than that did.
pub fn next_within(tune: &Tune, time_left: Option<Duration>) -> Option<Assignment> {
    let ranking = tune.ranking();
    let untried: Vec<usize> =
        (0..tune.candidates.len()).filter(|&index| tune.candidates[index].is_untried()).collect();
    let is_rough =
        |&index: &usize| tune.candidates[index].sweeps.iter().all(|sweep| sweep.purpose == Purpose::Screen);
    let leader = ranking.best().map(|best| best.index);
    let close: Vec<usize> =
        ranking.with(Place::Tied).map(|standing| standing.index).filter(is_rough).collect();
    // The leader is refined first, because its narrower interval may spare the others their refinement. A leader that was
    // confirmed under a time limit may still be too vague to choose.
    let rough_leader = leader.filter(|index| match ranking.is_unsure() {
        true => !tune.candidates[*index].has_had(Purpose::Refine),
        false => is_rough(index) && !close.is_empty(),
    });
    // A sweep may end without a verdict through no fault of its server, as when loadline itself was paused.
    let was_inconclusive =
        |&index: &usize| tune.candidates[index].failure.is_none() && !untried.contains(&index);
    let inconclusive =
        ranking.with(Place::Failed).map(|standing| standing.index).filter(was_inconclusive).filter(is_rough);
    let affordable = time_left
        .zip(mean_time(tune, Purpose::Screen))
        .map(|(left, each)| left.div_duration_f64(each) as usize);
    let max_refinements = affordable.map_or(usize::MAX, |sweeps| sweeps.saturating_sub(1));
    let to_refine: Vec<usize> = inconclusive.chain(rough_leader).chain(close).take(max_refinements).collect();
    let to_confirm = leader.filter(|index| is_rough(index) || !is_confirmed(tune, &ranking));

    let (candidate, purpose) = (untried.first().map(|&index| (index, Purpose::Screen)))
        .or(to_refine.first().map(|&index| (index, Purpose::Refine)))
        .or(to_confirm.map(|index| (index, Purpose::Confirm)))?;
    let refinements = if untried.is_empty() {
        to_refine.len()
    } else {
        tune.candidates.len() / CANDIDATES_FOR_A_REFINEMENT
    };
    let outlook =
        [vec![Purpose::Screen; untried.len()], vec![Purpose::Refine; refinements], vec![Purpose::Confirm]];
    let floor = floor(tune, &ranking, candidate);
    let cutoff = match purpose {
        Purpose::Screen => Some(Cutoff { floor, width: SCREENING_WIDTH }),
        Purpose::Refine => Some(Cutoff { floor, width: 0.0 }),
        Purpose::Confirm => None,
    };
    Some(Assignment { candidate, purpose, cutoff, outlook: outlook.concat() })
}

/// The mean time of the tune's sweeps for this purpose, with their servers' starts.
fn mean_time(tune: &Tune, purpose: Purpose) -> Option<Duration> {
    mean(tune.sweeps().filter(|sweep| sweep.purpose == purpose).map(|sweep| sweep.time))
}

/// Whether the leader has been confirmed, or has overtaken a confirmed candidate by too little to matter.
fn is_confirmed(tune: &Tune, ranking: &Ranking) -> bool {
    let mut confirmed =
        ranking.standings.iter().filter(|standing| tune.candidates[standing.index].has_had(Purpose::Confirm));
    let least =
        ranking.best().and_then(|best| best.score).map_or(0.0, |score| score.value * (1.0 - NEGLIGIBLE_LEAD));
    confirmed.any(|standing| standing.score.is_some_and(|score| score.value >= least))
}

/// The load at which `candidate` would score the low end of the leader's interval. It is zero for the leader itself.
fn floor(tune: &Tune, ranking: &Ranking, candidate: usize) -> f64 {
    let leading = ranking.best().filter(|best| best.index != candidate).and_then(|best| best.score);
    let divisor = ranking.basis.divisor(tune.candidates[candidate].cost);
    leading.zip(divisor).map_or(0.0, |(score, divisor)| score.low * divisor)
}

impl Assignment {
    /// Leaves out of the candidate's `plan` the steps that this sweep does not need.
    pub fn shorten(&self, plan: &mut PlanFile) {
        let steps = match self.purpose {
            Purpose::Screen => SCREENING_STEPS,
            Purpose::Refine if plan.classes.iter().any(|class| class.slo.is_some()) => 0,
            Purpose::Refine => SCREENING_STEPS,
            Purpose::Confirm => CONFIRMING_STEPS,
        };
        plan.load.steps.get_or_insert(steps);
        // The leader keeps the steps of other lengths, so that `predict` can use its folder.
        plan.load.skip_other_lengths |= self.purpose != Purpose::Confirm;
    }

    /// The part of what is left of the tune's limits that this sweep may use.
    pub fn share(&self) -> f64 {
        1.0 / self.outlook.len() as f64
    }

    /// About how long the tune needs from the start of this sweep's server. `overhead` is the time to start and stop a
    /// server, and `sweep` the time of this sweep if it ran to its end.
    pub fn expected_time(&self, tune: &Tune, overhead: Duration, sweep: Duration) -> Duration {
        let usual = |purpose: Purpose| {
            USUAL_TIMES.iter().find(|usual| usual.0 == purpose).map_or(1.0, |usual| usual.1)
        };
        let whole_screen =
            if self.purpose == Purpose::Screen { sweep } else { sweep.div_f64(usual(self.purpose)) };
        let time_for = |&purpose: &Purpose| {
            mean_time(tune, purpose).unwrap_or(overhead + whole_screen.mul_f64(usual(purpose)))
        };
        self.outlook.iter().map(time_for).sum()
    }
}
