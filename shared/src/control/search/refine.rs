//! Chooses the loads that refine the SLO load.

use crate::analysis::slo_load::{SloLoad, informative_level};
use crate::summary::StepSummary;
use crate::verdict::Verdict;
use crate::verdict::judgement::Judgement;

/// While the ratio between a failing and a passing rate is above this, the search bisects instead of trusting the fit.
const BISECTION_RATIO: f64 = 1.25;
/// The smallest relative distance of a refining step from the estimate.
const MIN_OFFSET: f64 = 0.04;
/// The largest relative distance of a refining step from the estimate.
const MAX_OFFSET: f64 = 0.15;
/// The bisection of users ends at a gap of one user, or of this share of the users.
const USERS_RESOLUTION: f64 = 0.01;

/// The steps so far and their verdicts, from which the next load is chosen.
pub struct StepResults<'a> {
    pub steps: &'a [StepSummary],
    pub judgements: &'a [Judgement],
    /// The current estimate of the SLO load, if any step has passed.
    pub found: Option<&'a SloLoad>,
    /// The loads of the refining steps.
    pub refined: &'a [f64],
}

impl StepResults<'_> {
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

    /// The load to try while nothing has passed: half of the lowest so far, and from the fourth try a quarter.
    fn lower(&self, top: f64) -> f64 {
        let lowest = self.refined.iter().copied().chain(self.obstacle_above(0.0)).fold(top, f64::min);
        lowest / if self.refined.len() < 3 { 2.0 } else { 4.0 }
    }

    /// The next rate to try. `None` if nothing has passed down to `floor`, since the server is then too slow even when
    /// idle.
    pub fn next_rate(&self, floor: f64, capacity: f64) -> Option<f64> {
        let Some(found) = self.found else { return Some(self.lower(capacity)).filter(|&rate| rate >= floor) };
        let passed = self.levels(Verdict::Pass).fold(0.0, f64::max);
        // An invalid step shows that the generator cannot deliver its rate, or that the server cannot accept it.
        let undelivered = self.levels(Verdict::Invalid).filter(|&rate| rate > passed);
        let ceiling = undelivered.map(|rate| rate * (1.0 - MIN_OFFSET)).fold(capacity, f64::min);
        let above = self.obstacle_above(passed).unwrap_or(ceiling);
        if found.first_to_give_way().is_none() {
            return Some(if above > passed * BISECTION_RATIO { passed.midpoint(above) } else { ceiling });
        }
        if above > passed * BISECTION_RATIO && found.load.value >= passed {
            return Some(passed.midpoint(above));
        }
        // Steps alternate between both sides of the estimate, which shows the slope. The wider the interval, the
        // farther apart they are.
        let side = (found.load.width() / 4.0).clamp(MIN_OFFSET, MAX_OFFSET);
        let turn = if self.refined.len().is_multiple_of(2) { -side } else { side };
        Some((found.load.value * turn.exp()).min(ceiling))
    }

    /// The next number of users in the bisection. It starts below `top`, and goes up to `max_users` while the SLO
    /// holds.
    pub fn next_users(&self, top: f64, max_users: f64) -> Option<f64> {
        let users = match self.found.map(|found| (found.load.value, self.obstacle_above(found.load.value))) {
            None => self.lower(top).floor().max(1.0),
            Some((value, None)) if value < top => top,
            Some((value, None)) => (value * 2.0).min(max_users),
            Some((value, Some(above))) if above - value > (value * USERS_RESOLUTION).max(1.0) => {
                value.midpoint(above).floor()
            }
            Some(_) => return None,
        };
        (!self.refined.contains(&users)).then_some(users)
    }

    /// The next number of users after the bisection. The verdicts next to the answer may not be confident, so this
    /// moves outward from the answer to confident ones, until the interval is within `width`.
    pub fn confirming_users(&self, max_users: f64, width: f64) -> Option<f64> {
        let load = self.found?.load;
        let (low, value, high) = (load.low, load.value, load.high.unwrap_or(max_users + 1.0));
        let strides = || (0..20).map(|power| (value * width / 4.0).max(1.0) * f64::from(1 << power));
        let is_new = |users: &f64| low < *users && *users < high && !self.refined.contains(users);
        let down = [value].into_iter().chain(strides().map(|stride| (value - stride).round())).find(is_new);
        let up = strides().map(|stride| (value + stride).round()).find(is_new);
        let next = if value - low >= high - value { down.or(up) } else { up.or(down) };
        next.filter(|_| (high - low) / value > width)
    }
}
