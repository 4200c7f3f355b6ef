//! Builds the step that measures a load: its window, its expected time, and how it is shortened under a limit.

use std::time::Duration;

use super::Resources;
use crate::control::search::effort::PhaseTimes;
use crate::control::search::{expected_time, window};
use crate::load::arrivals::Pace;
use crate::load::step::{Load, Step, Users, Window};
use crate::load::workload::shares;
use crate::log::event::Capacity;
use crate::log::step::StepKind;
use crate::plan::slo::{Objective, Slo};
use crate::plan::{By, Class, Plan, SweepOptions};
use crate::verdict::confidence::{LATENCIES_FOR_A_PASS, least_requests};

/// A step is stretched to at most this many times its length, to hold the requests that a confident pass needs.
const MAX_STRETCH_FOR_PASS: u32 = 6;

/// A step is stretched to hold this many conversations of each class.
const MIN_CONVERSATIONS: f64 = 20.0;
/// A step is stretched for its conversations to at most this many times the length of an even step.
const MAX_STRETCH_FOR_MIX: f64 = 8.0;

pub struct StepBuilder {
    options: SweepOptions,
    times: PhaseTimes,
    /// The server's capacity, in requests a second.
    capacity: f64,
    /// Whether the server was seen to saturate. If not, `capacity` is a lower bound.
    is_saturated: bool,
    /// The requests that a step needs for a confident pass.
    requests_for_a_pass: f64,
}

impl StepBuilder {
    pub fn new(plan: &Plan, options: &SweepOptions, times: PhaseTimes, capacity: Capacity) -> Self {
        let of_class = |(class, share): (&Class, f64)| {
            let graded =
                if class.is_graded() || class.canaries.is_none() { 1.0 } else { class.canary_share() };
            let needed = |objective: Objective| {
                let turns = if objective.is_on_sessions() { times.mix.turns } else { 1.0 };
                least_requests(objective) * turns / if objective.is_on_correctness() { graded } else { 1.0 }
            };
            class.slo.iter().flat_map(Slo::stated).map(needed).fold(0.0, f64::max) / share
        };
        let requests_for_a_pass = plan.classes.iter().zip(shares(plan)).map(of_class).fold(0.0, f64::max);
        Self {
            options: options.clone(),
            times,
            capacity: capacity.rps,
            is_saturated: capacity.bound.is_none(),
            requests_for_a_pass,
        }
    }

    pub fn step(&self, level: f64, refines: bool) -> Step {
        let PhaseTimes { step_warmup, step, refining, .. } = self.times;
        let (warmup, length) = if refines { (refining.warmup, refining.step) } else { (step_warmup, step) };
        self.sized(level, refines, warmup, length)
    }

    /// The step that checks a model at `rate`.
    pub fn check(&self, rate: f64) -> Step {
        self.sized(rate, true, self.times.modelling.check_warmup, self.times.modelling.check)
    }

    fn sized(&self, level: f64, refines: bool, warmup: Duration, length: Duration) -> Step {
        let PhaseTimes { latency, mix, .. } = self.times;
        let (kind, load, window) = match self.options.by {
            By::Rate => {
                let pace = Pace::Steady { rate: level, arrival: self.options.arrival };
                let window =
                    window(self.options.timing, warmup + mix.lead_in, self.stretched_for_mix(length, level));
                (StepKind::Rate, Load::Open(pace), window)
            }
            By::Concurrency => {
                let count = level.round().max(1.0) as u64;
                let loaded = self.latency_with(count);
                let length = length.max(if refines { self.time_for_a_pass(count) } else { loaded * 4 });
                let cycle = loaded + mix.think;
                let conversation = cycle.mul_f64(mix.turns);
                let length =
                    self.stretched_for_mix(length.max(conversation), count as f64 / cycle.as_secs_f64());
                let lead_in = mix.lead_in + mix.think + (loaded - latency) * (mix.depth - 1);
                let window = window(self.options.timing, warmup.max(loaded * 2) + lead_in, length);
                let spread = conversation.min(window.warmup().unwrap_or_default());
                (StepKind::Concurrency, Load::Closed(Users { count, spread, pause: latency }), window)
            }
        };
        Step { refines, ..Step::new(kind, load, window) }
    }

    /// `length`, stretched if a window of that length at `rate` would hold too few conversations of some class.
    fn stretched_for_mix(&self, length: Duration, rate: f64) -> Duration {
        let PhaseTimes { mix, step, .. } = self.times;
        if mix.rarest == 1.0 {
            return length;
        }
        let wanted = (MIN_CONVERSATIONS / (rate * mix.rarest)).min(step.as_secs_f64() * MAX_STRETCH_FOR_MIX);
        // The window holds a whole number of conversation starts, so that it has exactly the planned rate.
        let gap = mix.turns / rate;
        Duration::from_secs_f64((wanted.max(length.as_secs_f64()) / gap).ceil() * gap)
    }

    /// How many users are thinking at any time, at capacity.
    pub fn thinking_users(&self) -> f64 {
        self.capacity * self.times.mix.think.as_secs_f64()
    }

    /// A longer refining step, for a number of users below one that has passed. Its only purpose is a confident
    /// verdict.
    pub fn long_step(&self, users: f64) -> Step {
        let mut step = self.step(users, true);
        if let (Window::Timed { length, .. }, None) = (&mut step.window, self.options.timing.duration()) {
            *length = (*length).max(self.times.refining.step * MAX_STRETCH_FOR_PASS / 2);
        }
        step
    }

    /// An upper estimate of a reply's latency with this many users: the unloaded latency plus the wait in the queue.
    fn latency_with(&self, users: u64) -> Duration {
        self.times.latency
            + Duration::from_secs_f64(((users - 1) as f64 - self.thinking_users()).max(0.0) / self.capacity)
    }

    /// A window long enough for a confident pass, up to a limit. Only confident verdicts bound the interval of users.
    fn time_for_a_pass(&self, users: u64) -> Duration {
        let latencies = self.requests_for_a_pass / users as f64;
        let (latency, most) = (self.latency_with(users), self.times.refining.step * MAX_STRETCH_FOR_PASS);
        let cycle = latency + self.times.mix.think;
        cycle
            .mul_f64((latencies * 1.05).min(most.div_duration_f64(cycle)))
            .max(latency * (LATENCIES_FOR_A_PASS + 1))
    }

    fn latency_at(&self, load: Load) -> Duration {
        load.concurrency().map_or(self.times.latency, |users| self.latency_with(users))
    }

    fn rate_of(&self, load: Load) -> f64 {
        let cycle = self.latency_at(load) + self.times.mix.think;
        load.rate().unwrap_or(load.concurrency().unwrap_or(1) as f64 / cycle.as_secs_f64())
    }

    /// The highest rate that `load` may reach. A server that was not seen to saturate may serve any number of users at
    /// its unloaded latency.
    fn max_rate_of(&self, load: Load) -> f64 {
        let cycle = (self.times.latency + self.times.mix.think).as_secs_f64();
        let users = load.concurrency().filter(|_| !self.is_saturated);
        users.map_or_else(|| self.rate_of(load), |users| users as f64 / cycle)
    }

    pub fn time_of(&self, step: &Step) -> Duration {
        expected_time(
            step.window,
            self.rate_of(step.load),
            self.latency_at(step.load),
            self.times.mix.lead_in,
        )
    }

    /// The expected time of `step`, and an upper estimate of its requests.
    pub fn cost_of(&self, step: &Step) -> Resources {
        let time = self.time_of(step);
        Resources { time, requests: time.as_secs_f64() * self.max_rate_of(step.load) }
    }

    /// The highest rate at which the shortest possible step sends no more than so many `requests`.
    pub fn affordable_rate(&self, requests: f64) -> f64 {
        let PhaseTimes { latency, refining, mix, .. } = self.times;
        // The window has one extra latency as a margin, so that such a step is sure to fit.
        let window =
            Window::Timed { warmup: refining.warmup + mix.lead_in, length: self.shortest_window() + latency };
        requests / expected_time(window, self.capacity, latency, mix.lead_in).as_secs_f64()
    }

    fn shortest_window(&self) -> Duration {
        (self.times.latency * 4).max(Duration::from_secs(2))
    }

    /// `step`, shortened to fit in `available`. `None` if its window would become too short.
    pub fn within(&self, step: Step, available: Resources) -> Option<Step> {
        self.fitted(step, available.time_at(self.max_rate_of(step.load)))
    }

    /// `step`, shortened to last no longer than `time`. `None` if its window would become too short.
    pub fn fitted(&self, mut step: Step, time: Duration) -> Option<Step> {
        let whole = self.time_of(&step);
        if whole < time.saturating_add(Duration::from_millis(1)) {
            return Some(step);
        }
        let (Window::Timed { warmup, .. } | Window::Counted { warmup, .. }) = &mut step.window else {
            return None;
        };
        *warmup = (*warmup).min((time / 3).max(self.times.refining.warmup + self.times.mix.lead_in));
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
            Window::Sessions { .. } | Window::Steered => return None,
        };
        (left >= self.shortest_window()).then_some(step)
    }
}
