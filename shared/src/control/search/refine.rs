//! Refine: the loads to try near the limit of the SLO.

use crate::analysis::slo_load::{SloLoad, informative_level};
use crate::summary::StepSummary;
use crate::verdict::Verdict;
use crate::verdict::judgement::Judgement;

/// Rates that are farther apart than this are bisected, before any fit is trusted.
const WIDE: f64 = 1.25;
/// The least and the most by which a step lies beside the estimate.
const SIDES: (f64, f64) = (0.04, 0.15);
/// Users are bisected down to one, or to this share of them.
const FINEST_USERS: f64 = 0.01;

/// What the steps so far have shown.
pub struct Seen<'a> {
    pub steps: &'a [StepSummary],
    pub judgements: &'a [Judgement],
    pub found: Option<&'a SloLoad>,
    /// The loads of the refining steps among them.
    pub refined: &'a [f64],
}

impl Seen<'_> {
    fn levels(&self, verdict: Verdict) -> impl Iterator<Item = f64> {
        let steps =
            self.steps.iter().zip(self.judgements).filter(move |step| step.1.verdict == Some(verdict));
        steps.filter_map(move |(step, judged)| match verdict {
            Verdict::Invalid => step.level().filter(|_| step.kind.is_judged()),
            Verdict::Pass | Verdict::Fail => informative_level(step, judged),
        })
    }

    /// The lowest load above `level` that did not pass.
    fn obstacle_above(&self, level: f64) -> Option<f64> {
        let obstacles = self.levels(Verdict::Fail).chain(self.levels(Verdict::Invalid));
        obstacles.filter(|&obstacle| obstacle > level).reduce(f64::min)
    }

    /// The load to try while nothing has passed: ever further down.
    fn lower(&self, top: f64) -> f64 {
        let lowest = self.refined.iter().copied().chain(self.obstacle_above(0.0)).fold(top, f64::min);
        lowest / if self.refined.len() < 3 { 2.0 } else { 4.0 }
    }

    /// If no rate above `floor` passes, the server is too slow even when idle.
    pub fn next_rate(&self, floor: f64, capacity: f64) -> Option<f64> {
        let Some(found) = self.found else { return Some(self.lower(capacity)).filter(|&rate| rate >= floor) };
        let passed = self.levels(Verdict::Pass).fold(0.0, f64::max);
        // The generator cannot deliver more than this, or the server cannot take it.
        let undelivered = self.levels(Verdict::Invalid).filter(|&rate| rate > passed);
        let ceiling = undelivered.map(|rate| rate * (1.0 - SIDES.0)).fold(capacity, f64::min);
        let above = self.obstacle_above(passed).unwrap_or(ceiling);
        if found.first_to_give_way().is_none() {
            return Some(if above > passed * WIDE { passed.midpoint(above) } else { ceiling });
        }
        if above > passed * WIDE && found.load.value >= passed {
            return Some(passed.midpoint(above));
        }
        // Steps on both sides show the slope. The vaguer the answer, the farther apart they must be.
        let side = (found.load.width() / 4.0).clamp(SIDES.0, SIDES.1);
        let turn = if self.refined.len().is_multiple_of(2) { -side } else { side };
        Some((found.load.value * turn.exp()).min(ceiling))
    }

    /// The next number of users while they are bisected. That starts below `top`, and goes on up to
    /// `most` while the SLO holds.
    pub fn next_users(&self, top: f64, most: f64) -> Option<f64> {
        let users = match self.found.map(|found| (found.load.value, self.obstacle_above(found.load.value))) {
            None => self.lower(top).floor().max(1.0),
            Some((value, None)) if value < top => top,
            Some((value, None)) => (value * 2.0).min(most),
            Some((value, Some(above))) if above - value > (value * FINEST_USERS).max(1.0) => {
                value.midpoint(above).floor()
            }
            Some(_) => return None,
        };
        (!self.refined.contains(&users)).then_some(users)
    }

    /// The verdicts beside a number of users may not be confident. This goes outward from it to
    /// those that are, until the interval is within `width`.
    pub fn surer_users(&self, most: f64, width: f64) -> Option<f64> {
        let load = self.found?.load;
        let (low, value, high) = (load.low, load.value, load.high.unwrap_or(most + 1.0));
        let strides = || (0..20).map(|power| (value * width / 4.0).max(1.0) * f64::from(1 << power));
        let is_new = |users: &f64| low < *users && *users < high && !self.refined.contains(users);
        let down = [value].into_iter().chain(strides().map(|stride| (value - stride).round())).find(is_new);
        let up = strides().map(|stride| (value + stride).round()).find(is_new);
        let next = if value - low >= high - value { down.or(up) } else { up.or(down) };
        next.filter(|_| (high - low) / value > width)
    }
}
