//! Estimates the SLO load, the highest load that meets the objectives, from all of a sweep's steps together.
//!
//! Each objective of each class gets a load and an interval of its own. The lowest of these is the SLO load.

mod contradiction;
mod disturbance;
mod filling;
mod fit;
pub(crate) mod modelled;
mod recurrence;
mod users;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::disturbance::Review;
pub use self::disturbance::{Disturbance, DisturbanceKind};
use crate::base::stats::average;
use crate::log::step::StepKind;
use crate::plan::By;
use crate::plan::slo::{Objective, Objectives};
use crate::summary::{Sample, StepSummary, Summary};
use crate::verdict::Verdict;
use crate::verdict::judgement::{Judgement, ObjectiveReport};

/// The SLO load is confident if its interval is no wider than this share of its value.
const CONFIDENT_WIDTH: f64 = 0.2;

/// A step that fails above this share of an estimated load may fail by chance, and does not contradict the estimate.
pub(crate) const CHANCE_FAILURE_SHARE: f64 = 0.8;

/// A load with its 95% interval, in requests a second or in users.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Estimate {
    /// The most likely load.
    pub value: f64,
    /// The lower end of the interval. It is zero if the steps set no lower bound.
    pub low: f64,
    /// The upper end of the interval. If the steps set no upper bound, it is the top of capacity's interval, or else
    /// `None`.
    pub high: Option<f64>,
}

impl Estimate {
    /// The width of the interval, as a share of the value.
    pub fn width(self) -> f64 {
        self.high.map_or(f64::INFINITY, |high| (high - self.low) / self.value)
    }

    /// The load and both ends of its interval, multiplied by `factor`.
    pub fn scaled(self, factor: f64) -> Self {
        Self { value: self.value * factor, low: self.low * factor, high: self.high.map(|high| high * factor) }
    }

    fn least(self, other: Self) -> Self {
        let high = self.high.into_iter().chain(other.high).reduce(f64::min);
        Self { value: self.value.min(other.value), low: self.low.min(other.low), high }
    }
}

keywords! {
    /// What an SLO load rests on.
    pub enum LoadBasis: "a basis of an SLO load" {
        /// A model that was fitted to the server, and that measured steps agree with.
        Model = "model",
        /// The misses that were counted in measured steps.
        Steps = "steps",
        /// Such a model, played with a workload or with replicas that were not measured. Only a prediction has this basis.
        Prediction = "prediction",
    }
}

/// The highest load that meets all the objectives.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SloLoad {
    /// Whether the load is a rate or a number of users.
    pub by: By,
    /// Whether the load comes from a fitted model, or from the steps alone.
    pub basis: LoadBasis,
    /// The load and its interval.
    #[serde(flatten)]
    pub load: Estimate,
    /// Whether the interval is narrow enough to size by.
    pub confident: bool,
    /// The load of each objective, in the order in which they fail as the load rises.
    pub objectives: Vec<ObjectiveLoad>,
}

/// The highest load that meets one objective of one class.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectiveLoad {
    /// The name of the class.
    pub class: String,
    /// The objective.
    pub objective: Objective,
    /// The load and its interval.
    #[serde(flatten)]
    pub load: Estimate,
    /// Whether the objective failed at some load. If not, `value` is only the highest load that the steps can vouch
    /// for.
    pub gives_way: bool,
}

impl SloLoad {
    /// Combines the `loads` of the objectives. Returns `None` if there are none.
    pub(crate) fn of(by: By, basis: LoadBasis, mut loads: Vec<ObjectiveLoad>) -> Option<Self> {
        // A failed request misses every objective. So if the limit on errors fails within 1% of another objective, it is
        // listed first.
        let place = |entry: &ObjectiveLoad| {
            entry.load.value * if entry.objective.is_on_errors() { 0.99 } else { 1.0 }
        };
        loads.sort_by(|a, b| b.gives_way.cmp(&a.gives_way).then(place(a).total_cmp(&place(b))));
        let load = loads.iter().map(|entry| entry.load).reduce(Estimate::least)?;
        // Users are whole numbers, so an interval of one user is as narrow as it can be.
        let confident =
            load.width() <= CONFIDENT_WIDTH || (by == By::Concurrency && load.high == Some(load.low + 1.0));
        Some(Self { by, basis, load, confident, objectives: loads })
    }

    /// The same load with a lower end that allows for canaries, whose short replies made the steps lighter than the
    /// workload. A model replays the workload's own lengths, and a number of users keeps the server as full either way.
    pub(crate) fn allowing_for_canaries(self, summary: &Summary) -> Self {
        if (self.by, self.basis) != (By::Rate, LoadBasis::Steps) || !summary.setup.has_canaries {
            return self;
        }
        let mean_output = |length: fn(&Sample) -> Option<u32>| {
            let samples =
                summary.steps.iter().filter(|step| step.kind.is_judged()).flat_map(StepSummary::samples);
            average(samples.filter_map(|sample| length(&sample)).map(f64::from))
        };
        let lengths = mean_output(|sample| sample.output_tokens).zip(mean_output(Sample::reply_length));
        let factor = lengths.map_or(1.0, |(with_canaries, without)| (with_canaries / without).min(1.0));
        let mut loads = self.objectives.clone();
        loads.iter_mut().for_each(|each| each.load.low *= factor);
        Self::of(self.by, self.basis, loads).unwrap_or(self)
    }

    /// The objective that fails first as the load rises, or `None` if the highest load that was tried meets them all.
    pub fn first_to_give_way(&self) -> Option<&ObjectiveLoad> {
        self.objectives.first().filter(|first| first.gives_way)
    }
}

/// What one step showed of one objective.
#[derive(Debug, Clone, Copy)]
struct Point<'a> {
    /// The step's rate, or its number of users.
    level: f64,
    step: &'a StepSummary,
    result: &'a ObjectiveReport,
}

/// The load of a step, if its verdict says something about the server at that load.
pub(crate) fn informative_level(step: &StepSummary, judgement: &Judgement) -> Option<f64> {
    let is_informative =
        step.kind.is_judged() && matches!(judgement.verdict, Some(Verdict::Pass | Verdict::Fail));
    step.level().filter(|&level| level > 0.0 && is_informative)
}

/// The highest load at which a step met an objective, and had run for long enough to show that.
fn highest_vouched(points: &[Point<'_>], by: By, summary: &Summary) -> f64 {
    let vouched = |point: &Point<'_>| match by {
        By::Rate => point.level.min(filling::highest_steady_rate(summary, point.step)),
        By::Concurrency => point.level,
    };
    points.iter().filter(|point| point.result.met == Some(true)).map(vouched).fold(0.0, f64::max)
}

/// Estimates the SLO load from the `judgements` of the first steps of `summary`. Returns `None` if no load passed.
fn estimate(judgements: &[Judgement], objectives: &Objectives, summary: &Summary) -> Option<SloLoad> {
    let alive = summary.steps.iter().zip(judgements).filter(|(step, _)| !summary.died_in(step));
    let steps: Vec<(f64, &StepSummary, &Judgement)> =
        alive.filter_map(|(step, judged)| Some((informative_level(step, judged)?, step, judged))).collect();
    let &(_, step, judged) = steps.iter().find(|step| step.2.verdict == Some(Verdict::Pass))?;
    let by = if step.kind == StepKind::Concurrency { By::Concurrency } else { By::Rate };

    let mut loads: Vec<(ObjectiveLoad, f64)> = Vec::new();
    for (nth, ObjectiveReport { class, objective, .. }) in judged.objectives.iter().enumerate() {
        let points =
            steps.iter().map(|&(level, step, judged)| Point { level, step, result: &judged.objectives[nth] });
        let points: Vec<Point<'_>> = points.filter(|point| point.result.met.is_some()).collect();
        let is_implied = objectives.get(class).is_none_or(|slo| slo.is_implied(*objective));
        if is_implied && points.iter().all(|point| point.result.missed == 0) {
            continue;
        }
        let fitted = match by {
            By::Rate => fit::load(&points, *objective, summary)?,
            By::Concurrency => users::load(&points)?,
        };
        let value = fitted.value.min(points.iter().map(|point| point.level).fold(0.0, f64::max));
        let gives_way = points
            .iter()
            .any(|point| point.level >= value * CHANCE_FAILURE_SHARE && point.result.met == Some(false));
        let vouched = highest_vouched(&points, by, summary);
        let load = Estimate { value, low: fitted.low.min(value).min(vouched), ..fitted };
        loads.push((ObjectiveLoad { class: class.clone(), objective: *objective, load, gives_way }, vouched));
    }
    // An objective that was never missed is claimed only as far as steps vouch for it, or up to the first objective
    // that fails.
    let giving_way = loads.iter().filter(|(entry, _)| entry.gives_way);
    let first_limit = giving_way.map(|(entry, _)| entry.load.value).reduce(f64::min).unwrap_or(0.0);
    let claimed = |(mut entry, vouched): (ObjectiveLoad, f64)| {
        if !entry.gives_way {
            entry.load.value = entry.load.value.min(vouched.max(first_limit));
        }
        entry
    };
    SloLoad::of(by, LoadBasis::Steps, loads.into_iter().map(claimed).collect())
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
