//! The step that measures a load: its window, the time that it takes, and how it is shortened.

use std::time::Duration;

use crate::arrival::Pace;
use crate::confidence::{LATENCIES_FOR_A_PASS, least_requests};
use crate::plan::{By, LoadPlan, Plan};
use crate::search::effort::Times;
use crate::search::{expected_time, window};
use crate::slo::Slo;
use crate::step::{Load, Step, StepKind, Users, Window};

/// A step is stretched to at most this many times its length, to hold the requests that a pass needs.
const LONGEST_FOR_A_PASS: u32 = 6;

pub struct Rungs {
    load: LoadPlan,
    times: Times,
    /// In requests a second.
    capacity: f64,
    requests_for_a_pass: f64,
}

impl Rungs {
    pub fn new(plan: &Plan, times: Times, capacity: f64) -> Self {
        let requests_for_a_pass =
            plan.objectives().values().flat_map(Slo::stated).map(least_requests).fold(0.0, f64::max);
        Self { load: plan.load.clone(), times, capacity, requests_for_a_pass }
    }

    pub fn step(&self, level: f64, refines: bool) -> Step {
        let Times { latency, step_warmup, step, refining, .. } = self.times;
        let (warmup, length) = if refines { (refining.warmup, refining.step) } else { (step_warmup, step) };
        let (kind, load, window) = match self.load.by.unwrap_or_default() {
            By::Rate => {
                let pace = Pace::Steady { rate: level, arrival: self.load.arrival };
                (StepKind::Rate, Load::Open(pace), window(&self.load, warmup, length))
            }
            By::Concurrency => {
                let count = level.round().max(1.0) as u64;
                let loaded = self.latency_with(count);
                let length = length.max(if refines { self.time_for_a_pass(count) } else { loaded * 4 });
                let window = window(&self.load, warmup.max(loaded * 2), length);
                let spread = loaded.min(window.warmup().unwrap_or_default());
                (StepKind::Concurrency, Load::Closed(Users { count, spread, pause: latency }), window)
            }
        };
        Step { kind, load, window, refines }
    }

    /// A refining step below a number of users that has passed. It is run only in order to be confident.
    pub fn long_step(&self, users: f64) -> Step {
        let mut step = self.step(users, true);
        if let (Window::Timed { length, .. }, None) = (&mut step.window, self.load.duration) {
            *length = (*length).max(self.times.refining.step * LONGEST_FOR_A_PASS / 2);
        }
        step
    }

    /// About the most that a reply takes among this many users: its own time, and its turn.
    fn latency_with(&self, users: u64) -> Duration {
        self.times.latency + Duration::from_secs_f64((users - 1) as f64 / self.capacity)
    }

    /// Only confident verdicts bound a number of users, so its step is long enough for one, within reason.
    fn time_for_a_pass(&self, users: u64) -> Duration {
        let latencies = self.requests_for_a_pass / users as f64;
        let (latency, most) = (self.latency_with(users), self.times.refining.step * LONGEST_FOR_A_PASS);
        latency
            .mul_f64((latencies * 1.05).min(most.div_duration_f64(latency)))
            .max(latency * (LATENCIES_FOR_A_PASS + 1))
    }

    fn latency_at(&self, load: Load) -> Duration {
        load.concurrency().map_or(self.times.latency, |users| self.latency_with(users))
    }

    fn rate_of(&self, load: Load) -> f64 {
        load.rate().unwrap_or(load.concurrency().unwrap_or(1) as f64 / self.latency_at(load).as_secs_f64())
    }

    pub fn time_of(&self, step: &Step) -> Duration {
        expected_time(step.window, self.rate_of(step.load), self.latency_at(step.load))
    }

    /// `step`, shortened to take no more than `time`; `None` if too little is left of it.
    pub fn fitted(&self, mut step: Step, time: Duration) -> Option<Step> {
        let whole = self.time_of(&step);
        if whole < time.saturating_add(Duration::from_millis(1)) {
            return Some(step);
        }
        let (Window::Timed { warmup, .. } | Window::Counted { warmup, .. }) = &mut step.window else {
            return None;
        };
        *warmup = (*warmup).min((time / 3).max(self.times.refining.warmup));
        let excess = self.time_of(&step).saturating_sub(time);
        let left = match &mut step.window {
            Window::Timed { length, .. } => {
                *length = length.saturating_sub(excess);
                *length
            }
            Window::Counted { requests, .. } => {
                let rate = self.rate_of(step.load);
                *requests = requests.saturating_sub((excess.as_secs_f64() * rate).ceil() as u64);
                Duration::from_secs_f64(*requests as f64 / rate)
            }
            Window::Steered => return None,
        };
        (left >= (self.times.latency * 4).max(Duration::from_secs(2))).then_some(step)
    }
}
