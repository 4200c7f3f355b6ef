//! The highest load that meets the objectives, from all of a sweep's steps together.
//!
//! Each objective of each class gets a load and an interval of its own. The least is the answer.

mod contradiction;
mod disturbance;
mod filling;
mod fit;
mod recurrence;
mod users;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::disturbance::Review;
pub use self::disturbance::{Disturbance, DisturbanceKind};
use crate::log::step::StepKind;
use crate::plan::By;
use crate::plan::slo::{Objective, Objectives};
use crate::summary::{StepSummary, Summary};
use crate::verdict::Verdict;
use crate::verdict::judgement::{Judgement, ObjectiveReport};

/// An interval no wider than this share of its value makes the answer confident.
const CONFIDENT_WIDTH: f64 = 0.2;

/// A step that fails above this share of a load may be showing that very limit.
pub(crate) const BY_CHANCE: f64 = 0.8;

/// A load with its 95% interval. An open side is zero below, and above it is the top of
/// capacity's interval or, where that sets no bound, `None`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: Option<f64>,
}

impl Estimate {
    /// As a share of the value.
    pub fn width(self) -> f64 {
        self.high.map_or(f64::INFINITY, |high| (high - self.low) / self.value)
    }

    fn least(self, other: Self) -> Self {
        let high = self.high.into_iter().chain(other.high).reduce(f64::min);
        Self { value: self.value.min(other.value), low: self.low.min(other.low), high }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SloLoad {
    pub by: By,
    #[serde(flatten)]
    pub load: Estimate,
    pub confident: bool,
    /// In the order in which they give way.
    pub objectives: Vec<ObjectiveLoad>,
}

/// How far one objective of one class holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectiveLoad {
    pub class: String,
    pub objective: Objective,
    #[serde(flatten)]
    pub load: Estimate,
    /// If not, it held at the highest loads that were tried, and `value` is as far as those steps can vouch for.
    pub gives_way: bool,
}

impl SloLoad {
    /// The objective that gives way first; `None` if the highest load that was tried meets them all.
    pub fn first_to_give_way(&self) -> Option<&ObjectiveLoad> {
        self.objectives.first().filter(|first| first.gives_way)
    }
}

/// What one step showed of one objective.
#[derive(Debug, Clone, Copy)]
struct Point<'a> {
    /// Its rate or its users.
    level: f64,
    step: &'a StepSummary,
    found: &'a ObjectiveReport,
}

/// A step's load, if it says something about the server at that load.
pub(crate) fn telling_level(step: &StepSummary, judgement: &Judgement) -> Option<f64> {
    let is_telling =
        step.kind.is_judged() && matches!(judgement.verdict, Some(Verdict::Pass | Verdict::Fail));
    step.level().filter(|&level| level > 0.0 && is_telling)
}

/// The highest load at which a step met an objective, and had run for long enough to show that.
fn highest_vouched(points: &[Point<'_>], by: By, summary: &Summary) -> f64 {
    let vouched = |point: &Point<'_>| match by {
        By::Rate => point.level.min(filling::highest_steady_rate(summary, point.step)),
        By::Concurrency => point.level,
    };
    points.iter().filter(|point| point.found.met == Some(true)).map(vouched).fold(0.0, f64::max)
}

/// From the judgements of the first steps of `summary`. `None` if no load is seen to pass.
fn estimate(judgements: &[Judgement], objectives: &Objectives, summary: &Summary) -> Option<SloLoad> {
    let telling = summary.steps.iter().zip(judgements).filter(|(step, _)| !summary.died_in(step));
    let steps: Vec<(f64, &StepSummary, &Judgement)> =
        telling.filter_map(|(step, judged)| Some((telling_level(step, judged)?, step, judged))).collect();
    let &(_, step, judged) = steps.iter().find(|step| step.2.verdict == Some(Verdict::Pass))?;
    let by = if step.kind == StepKind::Concurrency { By::Concurrency } else { By::Rate };

    let mut loads: Vec<(ObjectiveLoad, f64)> = Vec::new();
    for (nth, ObjectiveReport { class, objective, .. }) in judged.objectives.iter().enumerate() {
        let points =
            steps.iter().map(|&(level, step, judged)| Point { level, step, found: &judged.objectives[nth] });
        let points: Vec<Point<'_>> = points.filter(|point| point.found.met.is_some()).collect();
        let is_implied = objectives.get(class).is_none_or(|slo| slo.is_implied(*objective));
        if is_implied && points.iter().all(|point| point.found.missed == 0) {
            continue;
        }
        let found = match by {
            By::Rate => fit::load(&points, *objective, summary)?,
            By::Concurrency => users::load(&points)?,
        };
        let value = found.value.min(points.iter().map(|point| point.level).fold(0.0, f64::max));
        let gives_way =
            points.iter().any(|point| point.level >= value * BY_CHANCE && point.found.met == Some(false));
        let vouched = highest_vouched(&points, by, summary);
        let load = Estimate { value, low: found.low.min(value).min(vouched), ..found };
        loads.push((ObjectiveLoad { class: class.clone(), objective: *objective, load, gives_way }, vouched));
    }
    // An objective that was never missed is claimed only as far as steps vouch for it, or up to the first that gives way.
    let giving_way = loads.iter().filter(|(own, _)| own.gives_way);
    let first_limit = giving_way.map(|(own, _)| own.load.value).reduce(f64::min).unwrap_or(0.0);
    let claimed = |(mut own, vouched): (ObjectiveLoad, f64)| {
        if !own.gives_way {
            own.load.value = own.load.value.min(vouched.max(first_limit));
        }
        own
    };
    let mut loads: Vec<ObjectiveLoad> = loads.into_iter().map(claimed).collect();
    // A failed request misses every objective, so where failures are as bad, they are the cause.
    let place =
        |own: &ObjectiveLoad| own.load.value * if own.objective.metric().is_none() { 0.99 } else { 1.0 };
    loads.sort_by(|a, b| b.gives_way.cmp(&a.gives_way).then(place(a).total_cmp(&place(b))));
    let load = loads.iter().map(|own| own.load).reduce(Estimate::least)?;
    // Whole users cannot be told apart more finely than by one.
    let confident =
        load.width() <= CONFIDENT_WIDTH || (by == By::Concurrency && load.high == Some(load.low + 1.0));
    Some(SloLoad { by, load, confident, objectives: loads })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_of_two_loads_takes_each_end_from_whichever_is_lower_there() {
        let sharp = Estimate { value: 50.0, low: 48.0, high: Some(52.0) };
        let vague = Estimate { value: 60.0, low: 30.0, high: None };
        assert_eq!([sharp.least(vague), vague.least(sharp)], [Estimate { low: 30.0, ..sharp }; 2]);
    }
}
