//! Estimates the SLO load from the fitted model, as far as the measured steps agree with it.

use super::{Estimate, LoadBasis, ObjectiveLoad, Review, SloLoad};
use crate::base::stats::{average, ratio};
use crate::base::units::to_ms;
use crate::log::model::{EngineModel, Fallback, Fit, Pauses};
use crate::log::step::StepKind;
use crate::model::correction::{self, Slowdown};
use crate::model::{Segment, curve};
use crate::plan::By;
use crate::plan::metric::Metric;
use crate::plan::slo::{Objective, Objectives, in_effect};
use crate::summary::{Observation, Served, Summary};

/// The steps disagree with the model if their mean [`Segment::misfit`] is above this.
const MAX_MISFIT: f64 = 0.15;
/// The steps disagree with the model if the objective that fails first needs a larger |ln slowdown| than this.
const MAX_LOG_SLOWDOWN: f64 = 0.12;
/// A miss is unexplained if the model would not have it even when this many times slower than the checks show.
const EXPLAINING_SLOWDOWN: f64 = 1.15;
/// Fewer unexplained misses than this may be chance.
const MIN_UNEXPLAINED: usize = 3;
/// An objective is compared on the checks within this |ln(rate / load)|, and on the other steps within half of it.
const REACH: f64 = 0.5;
/// An objective is compared on at least this many steps, however far they are from its load.
const MIN_STEPS: usize = 2;
/// The relative error of a load that no check can show.
const MIN_ERROR: f64 = 0.025;
/// The least relative error of a slowdown. It matters where a latency hardly depends on the load.
const MIN_SLOWDOWN_ERROR: f64 = 0.005;
/// A correction of the load may itself be wrong by this share of it.
const CORRECTION_ERROR: f64 = 0.5;
/// The error of a load, as a multiple of [`Fit::wander`].
const WANDER_ERROR: f64 = 1.4;
/// A speed that wanders causes more misses than a steady one, so the load may also be lower by this multiple.
const WANDER_LOSS: f64 = 1.6;
/// Pauses that the model lacks may lower a load by this share, for each multiple of the allowed misses that they cause.
const PAUSE_ERROR: f64 = 0.25;
/// The error of a load, as a multiple of its |ln(load / rate)| from the nearest step.
const EXTRAPOLATION_ERROR: f64 = 0.15;
/// The error of a load for each factor of e by which the steps are too short to expect one miss.
const UNSEEN_TAIL_ERROR: f64 = 0.03;

/// A step that the model can replay.
#[derive(Debug)]
pub(crate) struct ReplayedStep {
    pub index: usize,
    pub rps: f64,
    /// Whether the sweep aimed the step at the SLO load.
    pub is_check: bool,
    pub segment: Segment,
}

/// The load of one objective by the model, and the slowdown that corrected it.
#[derive(Debug, Clone)]
pub(crate) struct ModelledLoad {
    pub class: usize,
    pub load: ObjectiveLoad,
    pub slowdown: f64,
}

/// A model whose replay agrees with the measured steps.
#[derive(Debug)]
pub(crate) struct CheckedModel<'a> {
    pub fit: &'a Fit,
    pub steps: Vec<ReplayedStep>,
    summary: &'a Summary,
}

/// The indexes of the steps that a model must explain, among the first `judged`. A step that a pause has touched is left
/// out, as long as the `review` excuses that pause.
pub(crate) fn steps_to_explain(
    summary: &Summary,
    review: &Review,
    judged: usize,
) -> Result<Vec<usize>, Fallback> {
    if review.disturbances.iter().any(|disturbance| !disturbance.excused) {
        return Err(Fallback::Pauses);
    }
    let pauses = [&summary.server_pauses[..], &summary.generator_pauses].concat();
    let counts = |&index: &usize| {
        let step = &summary.steps[index];
        let is_sound = !review.replaced.contains(&index) && summary.pauses_in(step, &pauses).is_empty();
        step.kind == StepKind::Rate
            && step.requests() > 0
            && step.is_whole()
            && !summary.died_in(step)
            && is_sound
    };
    let steps: Vec<usize> = (0..judged).filter(counts).collect();
    match steps.iter().any(|&index| summary.steps[index].observations.count(Served::Failed) > 0) {
        true => Err(Fallback::Errors),
        false if summary.is_rate_limited() => Err(Fallback::RateLimit),
        false => Ok(steps),
    }
}

/// Each objective that the classes are held to, with the index of its class. The default limit on errors is left out
/// unless the server `refuses` requests.
pub(crate) fn objectives_by_class(
    summary: &Summary,
    objectives: &Objectives,
    refuses: bool,
) -> Vec<(usize, Objective)> {
    let names = || summary.setup.classes.iter().map(|class| class.name.as_str());
    let held_to = in_effect(objectives, names());
    let of_class = |(class, name): (usize, &str)| {
        let is_stated =
            |&objective: &Objective| objectives.get(name).is_some_and(|slo| !slo.is_implied(objective));
        let all = held_to.get(name).into_iter().flat_map(|slo| slo.objectives().iter().copied());
        all.filter(|objective| refuses || is_stated(objective))
            .map(|objective| (class, objective))
            .collect::<Vec<_>>()
    };
    names().enumerate().flat_map(of_class).collect()
}

impl<'a> CheckedModel<'a> {
    /// Compares `fit` with the steps at these `indexes`.
    pub fn new(fit: &'a Fit, summary: &'a Summary, indexes: &[usize]) -> Result<Self, Fallback> {
        let replayed = |&index: &usize| {
            let step = &summary.steps[index];
            let segment =
                Some(Segment::new(&[step], usize::MAX)).filter(|segment| !segment.attempts.is_empty())?;
            Some(ReplayedStep { index, rps: step.rate?, is_check: step.refines, segment })
        };
        let steps: Vec<ReplayedStep> = indexes.iter().filter_map(replayed).collect();
        let model = Self { fit, steps, summary };
        let has_refusals = model.attempts().any(|attempt| attempt.served == Served::Refused);
        match model.misfit() {
            None => Err(Fallback::Unchecked),
            Some(misfit) if misfit <= MAX_MISFIT && (fit.engine.queue_limit.is_some() || !has_refusals) => {
                Ok(model)
            }
            Some(_) => Err(Fallback::Disagrees),
        }
    }

    fn attempts(&self) -> impl Iterator<Item = &Observation> {
        self.steps.iter().flat_map(|step| &step.segment.attempts)
    }

    /// The mean misfit of the steps' requests.
    pub fn misfit(&self) -> Option<f64> {
        let of_step =
            |step: &ReplayedStep| step.segment.misfit(&self.fit.engine) * step.segment.attempts.len() as f64;
        ratio(self.steps.iter().map(of_step).sum(), self.attempts().count() as f64)
    }

    /// The relative error that any load by this model has, at 95%.
    pub fn common_error(&self) -> f64 {
        MIN_ERROR.hypot(self.fit.wander * WANDER_ERROR).hypot(self.fit.length_error)
    }

    /// Whether the model can give the load of `objective`.
    pub fn supports(&self, objective: Objective) -> bool {
        let has_reasoning =
            || self.attempts().any(|attempt| attempt.has_reasoning && attempt.served == Served::Streamed);
        curve::supports(objective) && !(objective.metric() == Some(Metric::Answer) && has_reasoning())
    }

    /// How much slower than `engine` the server is for `objective`, in the steps near that objective's load.
    pub fn slowdown_of(&self, engine: &EngineModel, class: usize, objective: Objective) -> Option<Slowdown> {
        let rps = curve::crossing(&self.fit.curve, class, objective, 1.0).rps.max(self.fit.curve[0].rps);
        let segments: Vec<&Segment> = self.steps_near(rps).into_iter().map(|step| &step.segment).collect();
        correction::slowdown(engine, &segments, class, objective)
    }

    /// How much lower the load of `objective` may be because the server pauses, or because its speed wanders.
    pub fn unsteadiness(&self, objective: Objective) -> f64 {
        (self.used_by_pauses(objective) * PAUSE_ERROR).hypot(self.fit.wander * WANDER_LOSS)
    }

    /// The load of each objective. There is at least one if there are `objectives`.
    pub fn loads(&self, objectives: &Objectives) -> Result<Vec<ModelledLoad>, Fallback> {
        let all = objectives_by_class(self.summary, objectives, self.fit.engine.queue_limit.is_some());
        if !all.iter().all(|&(_, objective)| self.supports(objective)) {
            return Err(Fallback::Objective);
        }
        let loads: Vec<ModelledLoad> = all
            .into_iter()
            .map(|(class, objective)| self.load(class, objective))
            .collect::<Result<_, _>>()?;
        let first_to_fail = loads
            .iter()
            .filter(|each| each.load.gives_way)
            .min_by(|a, b| a.load.load.value.total_cmp(&b.load.load.value));
        let needs_too_much = first_to_fail.is_some_and(|first| first.slowdown.ln().abs() > MAX_LOG_SLOWDOWN);
        match needs_too_much || loads.iter().any(|each| self.has_unexplained_misses(each)) {
            true => Err(Fallback::Disagrees),
            false => Ok(loads),
        }
    }

    /// The steps that show most about the load `rps`, with the nearest first.
    fn steps_near(&self, rps: f64) -> Vec<&ReplayedStep> {
        let distance = |step: &ReplayedStep| (step.rps / rps).ln().abs();
        let mut steps: Vec<&ReplayedStep> = self.steps.iter().collect();
        steps.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
        let is_near = |step: &ReplayedStep| distance(step) <= if step.is_check { REACH } else { REACH / 2.0 };
        steps
            .into_iter()
            .enumerate()
            .filter(|&(nth, step)| nth < MIN_STEPS || is_near(step))
            .map(|(_, step)| step)
            .collect()
    }

    fn load(&self, class: usize, objective: Objective) -> Result<ModelledLoad, Fallback> {
        let crossing = |slowdown: f64| curve::crossing(&self.fit.curve, class, objective, slowdown);
        let uncorrected = Some(crossing(1.0).rps).filter(|&rps| rps > 0.0).ok_or(Fallback::NothingPasses)?;
        let steps = self.steps_near(uncorrected);
        let Slowdown { value: slowdown, low: fastest, high: slowest, requests } =
            self.slowdown_of(&self.fit.engine, class, objective).ok_or(Fallback::Unchecked)?;
        let corrected =
            Some(crossing(slowdown)).filter(|crossing| crossing.rps > 0.0).ok_or(Fallback::NothingPasses)?;
        let distance = |rps: f64| (rps / corrected.rps).ln().abs();
        let nearest = steps.iter().map(|step| distance(step.rps)).fold(f64::INFINITY, f64::min);
        let expected_misses = requests as f64 * objective.allowed().fraction();
        let errors = [
            corrected.error,
            distance(uncorrected) * CORRECTION_ERROR,
            nearest * EXTRAPOLATION_ERROR,
            (-expected_misses.ln()).max(0.0) * UNSEEN_TAIL_ERROR,
        ];
        let error = errors.into_iter().fold(self.common_error(), f64::hypot);
        let margin = |bound: f64, least: f64| error.hypot(distance(crossing(bound * least.exp()).rps));
        let capacity = self.summary.capacity;
        let value = corrected.rps.min(capacity.map_or(f64::INFINITY, |capacity| capacity.rps));
        let low = value / margin(slowest, MIN_SLOWDOWN_ERROR).hypot(self.unsteadiness(objective)).exp();
        let high = corrected.gives_way.then(|| value * margin(fastest, -MIN_SLOWDOWN_ERROR).exp());
        let load = Estimate {
            value,
            low: capacity.and_then(|capacity| capacity.low).map_or(low, |of_capacity| low.min(of_capacity)),
            high: high.into_iter().chain(capacity.and_then(|capacity| capacity.high)).reduce(f64::min),
        };
        let name = self.summary.setup.classes[class].name.clone();
        Ok(ModelledLoad {
            class,
            load: ObjectiveLoad { class: name, objective, load, gives_way: corrected.gives_way },
            slowdown,
        })
    }

    /// The share of the misses that `objective` allows which pauses may use up. They are too rare for a few steps to show
    /// their effect. A pause matters in proportion to its length, as a share of the time that the limit allows.
    pub fn used_by_pauses(&self, objective: Objective) -> f64 {
        let Objective::Latency { metric, limit, .. } = objective else { return 0.0 };
        let tokens = average(self.attempts().map(|attempt| attempt.output_tokens.into()))
            .filter(|_| metric == Metric::Tpot);
        let Pauses { share, ms } = self.fit.pauses;
        let effect = (ms / (to_ms(limit) * tokens.unwrap_or(1.0))).min(1.0);
        (effect * share / objective.allowed().fraction()).min(1.0)
    }

    /// Whether the steps up to an objective's load missed it too often in ways that the model does not have.
    fn has_unexplained_misses(&self, ModelledLoad { class, load, slowdown }: &ModelledLoad) -> bool {
        let (mut unexplained, mut requests) = (0, 0);
        for ReplayedStep { segment, .. } in self.steps.iter().filter(|step| step.rps <= load.load.value) {
            let misses = |latencies: &[_]| correction::misses(segment, latencies, *class, load.objective);
            let measured = misses(&segment.measured);
            if measured > 0 {
                let modelled = segment.predicted(&self.fit.engine, slowdown.max(1.0) * EXPLAINING_SLOWDOWN);
                unexplained += measured.saturating_sub(misses(&modelled));
            }
            requests +=
                segment.attempts.iter().filter(|attempt| usize::from(attempt.class) == *class).count();
        }
        unexplained >= MIN_UNEXPLAINED
            && !load.objective.allowed().covers(unexplained as u64, requests as u64)
    }
}

/// The SLO load that the objectives' `loads` give together. Returns `None` if there are none.
pub(crate) fn slo_load(loads: &[ModelledLoad]) -> Option<SloLoad> {
    SloLoad::of(By::Rate, LoadBasis::Model, loads.iter().map(|each| each.load.clone()).collect())
}
