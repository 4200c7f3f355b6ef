//! The judged steps of a sweep: evenly spaced loads up to capacity, and then those that refine the
//! SLO load, each with a window that fits the time left.

use std::collections::VecDeque;
use std::time::Duration;

use super::early_stop::EarlyStop;
use super::effort::{Refining, Times};
use super::refine::Seen;
use super::{Decision, Tick, expected_time, window};
use crate::arrival::Pace;
use crate::confidence::{LATENCIES_FOR_A_PASS, least_requests};
use crate::event::Capacity;
use crate::judgement::Judgement;
use crate::plan::{By, MOST_IN_FLIGHT, Plan};
use crate::slo::{Objectives, Slo};
use crate::slo_load::{self, SloLoad};
use crate::step::{Load, Step, StepKind, Users, Window};
use crate::summary::Summary;
use crate::units::Time;

/// Short of time, the even steps of a sweep with an SLO get one part in this many.
const EVEN_PART: u32 = 4;
/// Short of time, refining shortens its steps so as to have this many.
const FEWEST_REFINING: usize = 5;
/// Whatever `--duration` makes of their length.
const MOST_REFINING: usize = 60;
/// A step is stretched to at most this many times its length, to hold the requests that a pass needs.
const LONGEST_FOR_A_PASS: u32 = 6;
/// More users than fill the server only queue. The search follows them up to this many times as many.
const MOST_QUEUEING: f64 = 8.0;

pub struct Ladder {
    plan: Plan,
    objectives: Objectives,
    times: Times,
    capacity: Capacity,
    /// The even steps to come.
    even: VecDeque<Step>,
    refines: bool,
    /// The loads of the refining steps so far, and the time that they were to take.
    refined: Vec<f64>,
    refining_time: Duration,
    /// Of each step that is over.
    judgements: Vec<Judgement>,
    early_stop: Option<EarlyStop>,
    /// `max_time` has cost it a step, or part of one.
    pub is_hurried: bool,
}

impl Ladder {
    /// With `refines`, it seeks the SLO load. It has the time from `now` until the plan's `max_time`.
    pub fn new(plan: &Plan, times: Times, capacity: Capacity, refines: bool, now: Option<Time>) -> Self {
        let mut ladder = Self {
            plan: plan.clone(),
            objectives: plan.objectives(),
            times,
            capacity,
            even: VecDeque::new(),
            refines,
            refined: Vec::new(),
            refining_time: Duration::ZERO,
            judgements: Vec::new(),
            early_stop: None,
            is_hurried: false,
        };
        let left = now.map_or(Duration::MAX, |now| ladder.allowed(now));
        let allowed = left.saturating_sub(ladder.time_left()).max(left / EVEN_PART);
        let wanted = ladder.even_steps(plan.load.steps());
        let fitting = (1..=plan.load.steps()).rev().find_map(|count| {
            let steps = ladder.even_steps(count);
            let whole: Duration = steps.iter().map(|step| ladder.time_of(step)).sum();
            let share = allowed.div_duration_f64(whole).min(1.0);
            steps.iter().map(|&step| ladder.fitted(step, ladder.time_of(&step).mul_f64(share))).collect()
        });
        ladder.even = fitting.unwrap_or_default();
        ladder.is_hurried = ladder.even != wanted;
        ladder
    }

    pub fn next_step(&mut self, summary: &Summary) -> Option<Step> {
        let unjudged = summary.steps.iter().skip(self.judgements.len());
        self.judgements.extend(unjudged.map(|step| match step.kind.is_judged() {
            true => Judgement::of_step(step, &self.objectives),
            false => Judgement::default(),
        }));
        let wanted = self.even.pop_front();
        let even = wanted.and_then(|step| self.fitted(step, self.allowed(summary.latest)));
        self.is_hurried |= even != wanted;
        let step = even.or_else(|| self.refining_step(summary))?;
        self.early_stop = EarlyStop::new(&step, self.times.step, &self.objectives);
        Some(step)
    }

    pub fn tick(&mut self, tick: &Tick<'_>) -> Decision {
        self.early_stop.as_mut().map_or(Decision::GoOn, |stop| stop.tick(tick, &self.objectives))
    }

    /// Beyond the step that runs. Refining may end sooner, if the interval is narrow.
    pub fn time_left(&self) -> Duration {
        let even: Duration = self.even.iter().map(|step| self.time_of(step)).sum();
        let level = self.refined.last().copied().unwrap_or(self.top() * 0.7);
        let each = self.time_of(&self.step(level, true));
        let refining = &self.times.refining;
        let steps = refining.enough_steps.saturating_sub(self.refined.len()) as u32;
        let time = match self.by() {
            By::Rate => refining.enough_time.saturating_sub(self.refining_time),
            By::Concurrency => Duration::ZERO,
        };
        even + if self.refines {
            (each * steps).max(time).min(each * MOST_REFINING as u32)
        } else {
            Duration::ZERO
        }
    }

    fn by(&self) -> By {
        self.plan.load.by.unwrap_or_default()
    }

    /// Capacity, as a load.
    fn top(&self) -> f64 {
        match self.by() {
            By::Rate => self.capacity.rps,
            By::Concurrency => {
                self.capacity.users.unwrap_or(1).min(self.plan.limits.most_concurrency()) as f64
            }
        }
    }

    fn even_steps(&self, count: u32) -> VecDeque<Step> {
        let (top, sync_rate) = (self.top(), self.times.sync_rate());
        let lowest = if self.by() == By::Rate && top >= 2.0 * sync_rate { sync_rate } else { 0.0 };
        let level = |nth: u32| top - (top - lowest) * f64::from(count - nth) / f64::from(count);
        let mut steps: Vec<Step> = (1..=count).map(|nth| self.step(level(nth), false)).collect();
        steps.dedup();
        steps.into()
    }

    fn refining_step(&mut self, summary: &Summary) -> Option<Step> {
        let (last, judged) = summary.steps.last().zip(self.judgements.last()).filter(|_| self.refines)?;
        // If a step's requests could not be judged, no later step's could be either.
        if last.refines && judged.verdict.is_none() && last.samples().next().is_some() {
            return None;
        }
        let found = slo_load::estimate(&self.judgements, &self.objectives, summary);
        if self.has_refined_enough(found.as_ref(), summary.latest) {
            return None;
        }
        let (steps, judgements, refined) = (&summary.steps[..], &self.judgements[..], &self.refined[..]);
        let (seen, top) = (Seen { steps, judgements, found: found.as_ref(), refined }, self.top());
        let level = match self.by() {
            By::Rate => seen.next_rate(self.times.sync_rate().min(top) / 16.0, top),
            By::Concurrency => {
                let most = self.plan.limits.most_concurrency().min(MOST_IN_FLIGHT / 2) as f64;
                let (most, Refining { width, last_call, .. }) =
                    (most.min(top * MOST_QUEUEING), self.times.refining);
                let surer = || seen.surer_users(most, width).filter(|_| summary.latest < last_call);
                seen.next_users(top, most).or_else(surer)
            }
        }?;
        let mut wanted = self.step(level, true);
        // Below a number of users that has passed, a step is run only in order to be confident.
        if let (Window::Timed { length, .. }, Some(found)) = (&mut wanted.window, &found)
            && (found.by, self.plan.load.duration) == (By::Concurrency, None)
            && level < found.load.value
        {
            *length = (*length).max(self.times.refining.step * LONGEST_FOR_A_PASS / 2);
        }
        let left = self.allowed(summary.latest);
        let fewest = FEWEST_REFINING.saturating_sub(self.refined.len()).max(1) as u32;
        let step = (1..=fewest).rev().find_map(|steps| self.fitted(wanted, left / steps));
        self.is_hurried |= step != Some(wanted);
        self.refined.push(level);
        self.refining_time += self.time_of(&step?);
        step
    }

    fn has_refined_enough(&self, found: Option<&SloLoad>, now: Time) -> bool {
        let (refining, steps) = (&self.times.refining, self.refined.len());
        let is_narrow = found.is_some_and(|found| {
            let holds_at_the_top = found.first_to_give_way().is_none() && self.refined.contains(&self.top());
            found.load.width() <= refining.width && (steps >= refining.least_steps || holds_at_the_top)
        });
        let will_do = self.refining_time >= refining.enough_time && found.is_none_or(|found| found.confident);
        let is_spent = steps >= refining.enough_steps && (will_do || now >= refining.last_call);
        // A bisection of users comes to an end by itself, and is of little use before.
        steps >= MOST_REFINING || (self.by() == By::Rate && (is_narrow || is_spent))
    }

    fn step(&self, level: f64, refines: bool) -> Step {
        let Times { latency, step_warmup, step, refining, .. } = self.times;
        let (warmup, length) = if refines { (refining.warmup, refining.step) } else { (step_warmup, step) };
        let (kind, load, window) = match self.by() {
            By::Rate => {
                let pace = Pace::Steady { rate: level, arrival: self.plan.load.arrival };
                (StepKind::Rate, Load::Open(pace), window(&self.plan.load, warmup, length))
            }
            By::Concurrency => {
                let count = level.round().max(1.0) as u64;
                let loaded = self.latency_with(count);
                let length = length.max(if refines { self.time_for_a_pass(count) } else { loaded * 4 });
                let window = window(&self.plan.load, warmup.max(loaded * 2), length);
                let spread = loaded.min(window.warmup().unwrap_or_default());
                (StepKind::Concurrency, Load::Closed(Users { count, spread, pause: latency }), window)
            }
        };
        Step { kind, load, window, refines }
    }

    /// About the most that a reply takes among this many users: its own time, and its turn.
    fn latency_with(&self, users: u64) -> Duration {
        self.times.latency + Duration::from_secs_f64((users - 1) as f64 / self.capacity.rps)
    }

    /// Only confident verdicts bound a number of users, so its step is long enough for one, within reason.
    fn time_for_a_pass(&self, users: u64) -> Duration {
        let stated = self.objectives.values().flat_map(Slo::stated);
        let latencies = stated.map(|objective| least_requests(objective) / users as f64).fold(0.0, f64::max);
        let (latency, most) = (self.latency_with(users), self.times.refining.step * LONGEST_FOR_A_PASS);
        latency
            .mul_f64((latencies * 1.05).min(most.div_duration_f64(latency)))
            .max(latency * (LATENCIES_FOR_A_PASS + 1))
    }

    fn time_of(&self, step: &Step) -> Duration {
        let latency = step.load.concurrency().map_or(self.times.latency, |users| self.latency_with(users));
        let rate =
            step.load.rate().unwrap_or(step.load.concurrency().unwrap_or(1) as f64 / latency.as_secs_f64());
        expected_time(step.window, rate, latency)
    }

    /// The time from `now` that steps may take. A little is kept back, since each is only expected.
    fn allowed(&self, now: Time) -> Duration {
        let left = self.plan.limits.deadline().saturating_sub(now);
        let latency =
            self.judgements.last().map_or(Duration::ZERO, |last| last.latency).max(self.times.latency);
        left.saturating_sub(latency * 2)
    }

    /// `step`, with its window shortened to take no more than `time`; `None` if too little is left of it.
    fn fitted(&self, mut step: Step, time: Duration) -> Option<Step> {
        let excess = self.time_of(&step).saturating_sub(time);
        if excess < Duration::from_millis(1) {
            return Some(step);
        }
        let Window::Timed { length, .. } = &mut step.window else { return None };
        *length = length.saturating_sub(excess);
        (*length >= (self.times.latency * 4).max(Duration::from_secs(2))).then_some(step)
    }
}
