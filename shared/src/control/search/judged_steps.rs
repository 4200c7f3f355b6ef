//! The judged steps of a sweep. First come evenly spaced loads up to capacity, and then the steps that check the
//! model or, without one, refine the SLO load. Each step's window is shortened to fit what is left of the limits.

mod builder;
mod checks;
mod resources;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use self::builder::StepBuilder;
pub use self::checks::FIT_TIME;
use self::checks::{Checks, Situation};
pub use self::resources::Resources;
use super::early_stop::EarlyStop;
use super::effort::{PhaseTimes, Refining};
use super::refine::StepResults;
use super::{Decision, Tick};
use crate::analysis::slo_load::{Review, SloLoad};
use crate::base::units::Time;
use crate::load::step::{Step, Window};
use crate::log::event::Capacity;
use crate::log::model::{Fallback, Fit, ModelState};
use crate::model::Fitter;
use crate::plan::slo::Objectives;
use crate::plan::{By, Limits, MAX_IN_FLIGHT, Method, Plan, SweepOptions};
use crate::summary::Summary;
use crate::verdict::judgement::Judgement;

/// Under a tight limit, the even steps of a sweep with an SLO get 1 / `EVEN_STEPS_DIVISOR` of what is left.
const EVEN_STEPS_DIVISOR: u32 = 4;
/// Under a tight limit, refining shortens its steps so that this many fit.
const MIN_REFINING_STEPS: usize = 5;
/// With an SLO, a load is tried only if the limit on requests allows this many steps at that load.
const MIN_STEPS_WITH_SLO: f64 = 3.0;
/// Without an SLO, a load is tried only if the limit on requests allows this many steps at that load.
const MIN_STEPS_WITHOUT_SLO: f64 = 1.5;
/// Refining steps are expected at this share of the highest load.
const USUAL_SLO_SHARE: f64 = 0.7;
/// The lowest rate that is tried is the sync rate divided by this. If that fails, the server is too slow even when
/// idle.
const MIN_RATE_DIVISOR: f64 = 16.0;
/// The limit on refining steps, however short `--duration` makes them.
const MAX_REFINING_STEPS: usize = 60;
/// The search tries up to this many times the users that fill the server. The extra users only queue.
const MAX_USERS_FACTOR: f64 = 8.0;

/// The first key for the random draws of judged steps. It is far above the step numbers, which key the earlier steps.
const FIRST_DRAWS: u32 = 1 << 20;

pub struct JudgedSteps {
    limits: Limits,
    by: By,
    objectives: Objectives,
    times: PhaseTimes,
    capacity: Capacity,
    /// The highest rate that can be measured within the limits on requests and tokens.
    affordable_rate: f64,
    builder: StepBuilder,
    /// The evenly spaced steps that are still to run.
    even: VecDeque<Step>,
    refines: bool,
    /// Whether the steps after the even ones are expected to be checks of a model, or refining steps.
    method: Method,
    checks: Option<Checks>,
    /// Why the model was given up, until [`take_model`](Self::take_model) has returned that.
    fallback: Option<Fallback>,
    /// The loads of the refining steps so far.
    refined: Vec<f64>,
    /// The planned time of the refining steps so far.
    refining_time: Duration,
    /// The judgement of each step that has ended.
    judgements: Vec<Judgement>,
    /// The key of each step's random draws, by step number. Keys count up without gaps and a repeated step keeps its
    /// key, so a disturbance changes neither that step's requests nor those of later steps.
    draws: BTreeMap<usize, u32>,
    early_stop: Option<EarlyStop>,
    /// Whether a limit has removed or shortened a step.
    pub is_hurried: bool,
}

impl JudgedSteps {
    /// If `refines` is true, the steps also search for the SLO load, by `method`. `available` is what is left of the plan's limits.
    pub fn new(
        plan: &Plan,
        options: &SweepOptions,
        times: PhaseTimes,
        capacity: Capacity,
        (refines, method): (bool, Method),
        available: Resources,
    ) -> Self {
        let builder = StepBuilder::new(plan, options, times, capacity);
        let fewest = if refines { MIN_STEPS_WITH_SLO } else { MIN_STEPS_WITHOUT_SLO };
        let mut judged_steps = Self {
            limits: plan.limits.clone(),
            by: options.by,
            objectives: plan.objectives(),
            times,
            capacity,
            affordable_rate: builder.affordable_rate(available.requests / fewest),
            builder,
            even: VecDeque::new(),
            refines,
            method,
            checks: None,
            fallback: None,
            refined: Vec::new(),
            refining_time: Duration::ZERO,
            judgements: Vec::new(),
            draws: BTreeMap::new(),
            early_stop: None,
            is_hurried: false,
        };
        if judged_steps.affordable_rate < times.sync_rate().min(capacity.rps) / MIN_RATE_DIVISOR {
            (judged_steps.refines, judged_steps.is_hurried) = (false, true);
            return judged_steps;
        }
        let (left, refining) = (judged_steps.allowed(available), judged_steps.time_left());
        let refining_rate = capacity.rps.min(judged_steps.affordable_rate) * USUAL_SLO_SHARE;
        let for_refining = Resources { time: refining, requests: refining.as_secs_f64() * refining_rate };
        let allowed = left.beyond(for_refining, left.part(EVEN_STEPS_DIVISOR));
        let wanted = judged_steps.even_steps(options.steps);
        let fitting = (1..=options.steps).rev().find_map(|count| {
            let steps = judged_steps.even_steps(count);
            let whole = steps
                .iter()
                .map(|step| judged_steps.builder.cost_of(step))
                .fold(Resources::default(), Resources::plus);
            let share = allowed.share_of(whole);
            steps
                .iter()
                .map(|&step| {
                    judged_steps.builder.fitted(step, judged_steps.builder.time_of(&step).mul_f64(share))
                })
                .collect()
        });
        judged_steps.even = fitting.unwrap_or_default();
        judged_steps.is_hurried = judged_steps.even != wanted || judged_steps.affordable_rate < capacity.rps;
        judged_steps
    }

    /// The same steps, with a model to check.
    pub fn with_model(self, fitter: Fitter) -> Self {
        Self { checks: Some(Checks::new(fitter, self.times.modelling)), ..self }
    }

    /// The state of the model, if that has changed since the last call.
    pub fn take_model(&mut self) -> Option<ModelState> {
        let fitted =
            self.checks.as_mut().and_then(Checks::take_fit).map(|fit| ModelState::Fitted(Box::new(fit)));
        fitted.or(self.fallback.take().map(ModelState::Unsuitable))
    }

    /// Takes the model out, unless it was given up. [`Checks::into_model`] describes the parts.
    pub fn take_checked_model(&mut self) -> Option<(Fitter, Fit, Vec<usize>)> {
        self.checks.take().map(Checks::into_model)
    }

    /// The next step. Its warm-up is longer by `extra_warmup`, which is the wait for a rate limit to renew.
    pub fn next_step(
        &mut self,
        summary: &Summary,
        available: Resources,
        extra_warmup: Duration,
    ) -> Option<Step> {
        let of_warmup =
            Resources { time: extra_warmup, requests: extra_warmup.as_secs_f64() * self.capacity.rps };
        let available = available.beyond(of_warmup, Resources::default());
        let unjudged = self.judgements.len()..summary.steps.len();
        self.judgements.extend(unjudged.map(|index| match summary.steps[index].kind.is_judged() {
            true => Judgement::of_step(summary, index, &self.objectives),
            false => Judgement::default(),
        }));
        let (review, available) = (Review::new(summary, &self.judgements), self.allowed(available));
        let is_unexplained = |&index: &usize| {
            !self.checks.as_ref().is_some_and(|checks| checks.model_explains(&summary.steps[index]))
        };
        let to_repeat = review.to_repeat.or_else(|| review.suspects.iter().copied().find(is_unexplained));
        let disturbed = to_repeat.map(|index| &summary.steps[index]);
        let repeat = disturbed.and_then(|step| {
            let is_check = step.refines && self.checks.is_some();
            let again = if is_check {
                self.builder.check(step.level()?)
            } else {
                self.builder.step(step.level()?, step.refines)
            };
            self.builder.within(again, available)
        });
        let next = self.draws.values().max().map_or(FIRST_DRAWS, |highest| highest + 1);
        let repeated = to_repeat.and_then(|index| self.draws.get(&index).copied()).unwrap_or(next);
        let (mut step, draws) = (repeat.map(|step| (step, repeated)))
            .or_else(|| Some((self.even_step(available)?, next)))
            .or_else(|| self.checking_step(summary, &review, available, next))
            .or_else(|| Some((self.refining_step(summary, &review, available)?, next)))?;
        if let Window::Timed { warmup, .. } | Window::Counted { warmup, .. } = &mut step.window {
            *warmup += extra_warmup;
        }
        self.draws.insert(summary.steps.len(), draws);
        self.early_stop = EarlyStop::new(&step, self.times.step, &self.objectives);
        Some(step)
    }

    /// The key of the latest step's draws.
    pub fn draws(&self) -> Option<u32> {
        self.draws.values().next_back().copied()
    }

    pub fn tick(&mut self, tick: &Tick<'_>) -> Decision {
        self.early_stop.as_mut().map_or(Decision::GoOn, |stop| stop.tick(tick, &self.objectives))
    }

    /// The expected time after the step that is running. Refining may end sooner, if the interval is narrow.
    pub fn time_left(&self) -> Duration {
        let even: Duration = self.even.iter().map(|step| self.builder.time_of(step)).sum();
        let level = self.refined.last().copied().unwrap_or(self.top() * USUAL_SLO_SHARE);
        if self.method == Method::Model {
            let done = self.checks.as_ref().map_or(0, |checks| checks.count);
            let checks = if self.refines { self.times.modelling.min_checks.saturating_sub(done) } else { 0 };
            return even
                + (self.builder.time_of(&self.builder.check(level)) + FIT_TIME) * checks as u32
                + FIT_TIME;
        }
        let each = self.builder.time_of(&self.builder.step(level, true));
        let refining = &self.times.refining;
        let steps = refining.enough_steps.saturating_sub(self.refined.len()) as u32;
        let time = match self.by {
            By::Rate => refining.enough_time.saturating_sub(self.refining_time),
            By::Concurrency => Duration::ZERO,
        };
        even + if self.refines {
            (each * steps).max(time).min(each * MAX_REFINING_STEPS as u32)
        } else {
            Duration::ZERO
        }
    }

    /// The highest load to measure: capacity, or less if the limits do not allow that much.
    fn top(&self) -> f64 {
        match self.by {
            By::Rate => self.capacity.rps.min(self.affordable_rate),
            By::Concurrency if self.affordable_rate < self.capacity.rps => {
                let cycle = self.times.latency + self.times.mix.think;
                (self.affordable_rate * cycle.as_secs_f64()).floor().max(1.0)
            }
            By::Concurrency => {
                // The hold's users had no think time, so the users who would be thinking are added.
                let users = self.capacity.users.unwrap_or(1) + self.builder.thinking_users().round() as u64;
                users.min(self.limits.concurrency_cap()).min(MAX_IN_FLIGHT) as f64
            }
        }
    }

    fn even_steps(&self, count: u32) -> VecDeque<Step> {
        let (top, sync_rate) = (self.top(), self.times.sync_rate());
        let lowest = if self.by == By::Rate && top >= 2.0 * sync_rate { sync_rate } else { 0.0 };
        let level = |index: u32| top - (top - lowest) * f64::from(count - index) / f64::from(count);
        let mut steps: Vec<Step> = (1..=count).map(|index| self.builder.step(level(index), false)).collect();
        steps.dedup();
        steps.into()
    }

    fn even_step(&mut self, available: Resources) -> Option<Step> {
        let wanted = self.even.pop_front()?;
        let step = self.builder.within(wanted, available);
        self.is_hurried |= step != Some(wanted);
        step
    }

    /// The next step that the model asks for, with the key of its draws. If the model must be given up, this returns
    /// `None`, and refining takes over.
    fn checking_step(
        &mut self,
        summary: &Summary,
        review: &Review,
        available: Resources,
        next_draws: u32,
    ) -> Option<(Step, u32)> {
        let (top, judgements, objectives, builder) =
            (self.top(), &self.judgements[..], &self.objectives, &self.builder);
        let situation =
            Situation { summary, review, judgements, objectives, builder, top, available, next_draws };
        match self.checks.as_mut()?.next_step(&situation) {
            Ok(next) => {
                let next = next?;
                self.is_hurried |= next.step != Some(next.wanted);
                Some((next.step?, next.draws))
            }
            Err(fallback) => {
                (self.method, self.checks, self.fallback) = (Method::Steps, None, Some(fallback));
                None
            }
        }
    }

    fn refining_step(&mut self, summary: &Summary, review: &Review, available: Resources) -> Option<Step> {
        let (last, judged) = summary
            .steps
            .last()
            .zip(self.judgements.last())
            .filter(|_| self.refines && self.method == Method::Steps)?;
        // If the requests of a refining step lack the metric that the SLO needs, those of later steps would too.
        if last.refines && judged.lacks_a_metric(last) {
            return None;
        }
        let counted = review.counted(&self.judgements);
        let found = review.slo_load(&self.judgements, &self.objectives, summary);
        if self.has_refined_enough(found.as_ref(), summary.latest) {
            return None;
        }
        let (steps, judgements, refined) = (&summary.steps[..], &counted[..], &self.refined[..]);
        let (results, top) = (StepResults { steps, judgements, found: found.as_ref(), refined }, self.top());
        let level = match self.by {
            By::Rate => results.next_rate(self.times.sync_rate().min(top) / MIN_RATE_DIVISOR, top),
            By::Concurrency => {
                let most = (self.limits.user_cap() as f64).min(top * MAX_USERS_FACTOR);
                let Refining { width, deadline, .. } = self.times.refining;
                let confirming =
                    || results.confirming_users(most, width).filter(|_| summary.latest < deadline);
                results.next_users(top, most).or_else(confirming)
            }
        }?;
        let wanted = match found {
            Some(found) if found.by == By::Concurrency && level < found.load.value => {
                self.builder.long_step(level)
            }
            _ => self.builder.step(level, true),
        };
        let fewest = MIN_REFINING_STEPS.saturating_sub(self.refined.len()).max(1) as u32;
        let step = (1..=fewest).rev().find_map(|steps| self.builder.within(wanted, available.part(steps)));
        self.is_hurried |= step != Some(wanted);
        self.refined.push(level);
        self.refining_time += self.builder.time_of(&step?);
        step
    }

    fn has_refined_enough(&self, found: Option<&SloLoad>, now: Time) -> bool {
        let (refining, steps) = (&self.times.refining, self.refined.len());
        let is_narrow = found.is_some_and(|found @ SloLoad { load, .. }| {
            match found.first_to_give_way().is_none() && self.refined.contains(&self.top()) {
                // The SLO holds at the highest load, so no step can narrow the upper side of the interval.
                true => load.low >= load.value * (1.0 - refining.width),
                false => load.width() <= refining.width && steps >= refining.min_steps,
            }
        });
        let will_do = self.refining_time >= refining.enough_time && found.is_none_or(|found| found.confident);
        let is_spent = steps >= refining.enough_steps && (will_do || now >= refining.deadline);
        // A bisection of users ends by itself, and its answer is of little use before then.
        steps >= MAX_REFINING_STEPS || (self.by == By::Rate && (is_narrow || is_spent))
    }

    /// The part of `available` that steps may use. Two latencies are kept back, since a step's time is only an
    /// estimate.
    fn allowed(&self, available: Resources) -> Resources {
        let latency =
            self.judgements.last().map_or(Duration::ZERO, |last| last.latency).max(self.times.latency);
        Resources { time: available.time.saturating_sub(latency * 2), ..available }
    }
}
