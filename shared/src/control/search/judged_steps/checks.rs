//! Chooses the steps that check a sweep's model near the SLO load, and fits the model again as they come in.

use std::time::Duration;

use super::Resources;
use super::builder::StepBuilder;
use crate::analysis::slo_load::Review;
use crate::analysis::slo_load::modelled::{self, CheckedModel};
use crate::control::search::effort::Modelling;
use crate::load::step::Step;
use crate::log::model::{Fallback, Fit};
use crate::model::{Aim, Choice, Detail, Fitter, Goal, Segment, curve};
use crate::plan::slo::{Objective, Objectives};
use crate::summary::{StepSummary, Summary};
use crate::verdict::Verdict;
use crate::verdict::judgement::Judgement;

/// The time that is kept free for a fit, so that a fit cannot make the run overshoot `max_time`.
pub const FIT_TIME: Duration = Duration::from_secs(3);
/// The number of possible steps among which a check is chosen.
const CHOICES: u32 = 8;
/// A check stays below this share of the highest rate, since a short step near capacity never settles.
const MAX_SHARE_OF_TOP: f64 = 0.98;
/// If the interval is still wider than this share of the SLO load after the last check, the model is given up.
const MAX_WIDTH: f64 = 0.35;
/// An answer needs a step that passes. If none has, these shares of the SLO load are tried in turn.
const PASSING_SHARES: [f64; 3] = [0.8, 0.65, 0.5];

/// What the checks need to know of the sweep to choose its next step.
pub struct Situation<'a> {
    pub summary: &'a Summary,
    pub review: &'a Review,
    pub judgements: &'a [Judgement],
    pub objectives: &'a Objectives,
    pub builder: &'a StepBuilder,
    /// The highest rate that may be sent.
    pub top: f64,
    pub available: Resources,
    /// The first key of random draws that no step has used.
    pub next_draws: u32,
}

impl Situation<'_> {
    /// Whether any step that counts has this verdict.
    fn has(&self, verdict: Verdict) -> bool {
        let mut steps = self.judgements.iter().enumerate();
        steps.any(|(index, judged)| self.review.counts(index) && judged.verdict == Some(verdict))
    }
}

/// A step as it should be, as the limits allow it, and the key of its random draws.
pub struct NextStep {
    pub wanted: Step,
    pub step: Option<Step>,
    pub draws: u32,
}

#[derive(Debug)]
pub struct Checks {
    modelling: Modelling,
    fitter: Fitter,
    fit: Fit,
    /// The steps and the detail of `fit`.
    fitted: (Vec<usize>, Detail),
    /// Whether `fit` has changed since it was last taken.
    is_fit_new: bool,
    /// The numbers of checks, and of steps that were meant to pass, so far.
    pub count: usize,
    passing_tries: usize,
}

impl Checks {
    pub fn new(fitter: Fitter, modelling: Modelling) -> Self {
        let (fit, fitted) = (fitter.fit(&[], Detail::Draft), (Vec::new(), Detail::Draft));
        Self { modelling, fitter, fit, fitted, is_fit_new: true, count: 0, passing_tries: 0 }
    }

    /// The fit, if it has changed since the last call.
    pub fn take_fit(&mut self) -> Option<Fit> {
        std::mem::take(&mut self.is_fit_new).then(|| self.fit.clone())
    }

    /// The model, its latest fit, and the indexes of the steps that it was fitted to.
    pub fn into_model(self) -> (Fitter, Fit, Vec<usize>) {
        (self.fitter, self.fit, self.fitted.0)
    }

    /// Whether the model has the slowest requests of `step` too, so that no disturbance is needed to explain them.
    pub fn model_explains(&self, step: &StepSummary) -> bool {
        step.extremes.errors == 0
            && Segment::new(&[step], usize::MAX).are_extremes_explained_by(&self.fit.engine)
    }

    /// The next step, or `None` if the model has its answer. An error says why the model must be given up.
    pub fn next_step(&mut self, at: &Situation<'_>) -> Result<Option<NextStep>, Fallback> {
        let steps = modelled::steps_to_explain(at.summary, at.review, at.judgements.len())?;
        let objectives =
            modelled::objectives_by_class(at.summary, at.objectives, self.fit.engine.queue_limit.is_some());
        let after_fit = Resources { time: at.available.time.saturating_sub(FIT_TIME), ..at.available };
        let is_affordable = |rps: f64| at.builder.within(at.builder.check(rps), after_fit).is_some();
        let may_check = self.uncorrected_load(&objectives, at.top).is_some_and(is_affordable);
        let must_check = may_check && self.count < self.modelling.min_checks;
        if self.passing_tries == 0 && !after_fit.time.is_zero() {
            self.refit(
                at.summary,
                &steps,
                &objectives,
                if must_check { Detail::Draft } else { Detail::Final },
            )?;
        }
        let aimed_at = self.uncorrected_load(&objectives, at.top);
        if aimed_at.is_none() && !objectives.is_empty() {
            return Err(Fallback::NothingPasses);
        }
        let model = match CheckedModel::new(&self.fit, at.summary, &steps) {
            Err(Fallback::Unchecked) if must_check => None,
            model => Some(model?),
        };
        let Some(aimed_at) = aimed_at else { return Ok(None) };
        let Some(model) = model.filter(|_| !must_check) else {
            let choice = self.choose(&objectives, aimed_at, at, after_fit);
            return Ok(choice.map(|choice| self.check(&choice, at, after_fit)));
        };
        let loads = model.loads(at.objectives)?;
        let load = modelled::slo_load(&loads).ok_or(Fallback::NothingPasses)?.load;
        let is_too_wide = load.width() > self.modelling.width;
        // The diagnosis is best made from a step that fails, but near capacity no short step may fail.
        let lacks_a_failure = loads.iter().any(|each| each.load.gives_way) && !at.has(Verdict::Fail);
        let may_check_again = may_check && self.count < self.modelling.max_checks && self.passing_tries == 0;
        if may_check_again
            && (is_too_wide || lacks_a_failure)
            && let Some(choice) = self.choose(&objectives, aimed_at, at, after_fit)
            && (is_too_wide || !choice.misses_aim)
        {
            return Ok(Some(self.check(&choice, at, after_fit)));
        }
        if load.width() > MAX_WIDTH {
            return Err(Fallback::Uncertain);
        }
        if at.has(Verdict::Pass) {
            return Ok(None);
        }
        let share = PASSING_SHARES.get(self.passing_tries).ok_or(Fallback::NothingPasses)?;
        self.passing_tries += 1;
        let wanted = Step { refines: true, ..at.builder.step(load.value.min(at.top) * share, false) };
        Ok(Some(NextStep { wanted, step: at.builder.within(wanted, after_fit), draws: at.next_draws }))
    }

    fn refit(
        &mut self,
        summary: &Summary,
        steps: &[usize],
        objectives: &[(usize, Objective)],
        detail: Detail,
    ) -> Result<(), Fallback> {
        if steps != self.fitted.0 {
            self.fitter
                .refit(summary, &steps.iter().map(|&index| &summary.steps[index]).collect::<Vec<_>>())?;
        } else if detail == self.fitted.1 {
            return Ok(());
        }
        (self.fit, self.fitted, self.is_fit_new) =
            (self.fitter.fit(objectives, detail), (steps.to_vec(), detail), true);
        Ok(())
    }

    /// The SLO load by the model alone. Returns `None` if there are no `objectives`, or one fails at any load.
    fn uncorrected_load(&self, objectives: &[(usize, Objective)], top: f64) -> Option<f64> {
        let each = objectives
            .iter()
            .map(|&(class, objective)| curve::crossing(&self.fit.curve, class, objective, 1.0).rps);
        each.reduce(f64::min).filter(|&rps| rps > 0.0).map(|rps| rps.min(top * MAX_SHARE_OF_TOP))
    }

    /// Chooses the next check. Checks should fail and pass in turn, once a step has failed.
    fn choose(
        &self,
        objectives: &[(usize, Objective)],
        slo_rps: f64,
        at: &Situation<'_>,
        available: Resources,
    ) -> Option<Choice> {
        let goal = Goal {
            aim: if self.count.is_multiple_of(2) || !at.has(Verdict::Fail) { Aim::Fail } else { Aim::Pass },
            objectives,
            slo_rps,
            max_rps: at.top * MAX_SHARE_OF_TOP,
            step_at: &|rps: f64| self.affordable_check(rps, at, available).unwrap_or(at.builder.check(rps)),
        };
        self.fitter.aim(&goal, at.next_draws..at.next_draws + CHOICES)
    }

    /// Counts `choice` as a check, and returns its step.
    fn check(&mut self, choice: &Choice, at: &Situation<'_>, available: Resources) -> NextStep {
        let step = self.affordable_check(choice.rps, at, available);
        self.count += 1;
        NextStep { wanted: at.builder.check(choice.rps), step, draws: choice.draws }
    }

    /// The next check at `rps`, as the limits allow it. Under a tight limit, each check gets an equal part of what is left.
    fn affordable_check(&self, rps: f64, at: &Situation<'_>, available: Resources) -> Option<Step> {
        let parts = self.modelling.min_checks.saturating_sub(self.count).max(1) as u32;
        (1..=parts).rev().find_map(|parts| at.builder.within(at.builder.check(rps), available.part(parts)))
    }
}
