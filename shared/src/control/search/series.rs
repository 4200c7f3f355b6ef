//! The steps of `loadline run`: the loads that the user listed, one after another.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Search, expected_time, window};
use crate::load::arrivals::Pace;
use crate::load::step::{Load, Step, Users, Window};
use crate::load::workload::{Mix, Replay};
use crate::log::step::StepKind;
use crate::plan::arrival::Arrival;
use crate::plan::pattern::Segment;
use crate::plan::{Class, Plan, RunKind};
use crate::summary::Summary;

const DEFAULT_LENGTH: Duration = Duration::from_secs(30);
/// The default window of agents lasts this many mean sessions.
const SESSIONS_IN_WINDOW: u32 = 2;
/// A warm-up is left out unless the limits allow this many times its length.
const WARMUPS_IN_LIMIT: f64 = 4.0;
/// The smaller factor for conversations, which without a warm-up would be measured mostly on their first turns.
const WARMUPS_IN_LIMIT_FOR_TURNS: f64 = 1.5;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub struct Series {
    /// The steps that are still to run, each with its expected time.
    steps: VecDeque<(Step, Duration)>,
}

impl Series {
    pub fn new(plan: &Plan, mix: &Mix, trials: &[Duration]) -> Self {
        let latency = trials.iter().max().copied().unwrap_or_default();
        let lead_in = mix.lead_in(|class| trials.get(class).copied().unwrap_or_default());
        let timed = |kind: StepKind, load: Load, window: Window, rate: f64| {
            (Step::new(kind, load, window), expected_time(window, rate, latency, lead_in))
        };
        let cycle = latency + mix.think();
        let conversation = cycle.mul_f64(mix.turns());
        // In a shorter window, most users would begin no session.
        let is_about_sessions = |class: &Class| class.is_agent() || class.limits_sessions();
        let length = match plan.classes.iter().any(is_about_sessions) {
            true => DEFAULT_LENGTH.max(conversation * SESSIONS_IN_WINDOW),
            false => DEFAULT_LENGTH,
        };
        // A warm-up of two latencies fills the server, so that throughput does not include an empty start.
        let window = |rate: f64, lead_in: Duration| {
            window(plan.kind.timing(), affordable(latency * 2 + lead_in, plan, mix, rate), length)
        };
        let at_rate = |rate: f64, arrival: Arrival| {
            let pace = Pace::Steady { rate, arrival };
            timed(StepKind::Rate, Load::Open(pace), window(rate, lead_in), rate)
        };
        let with_users = |count: u64| {
            let rate = (count as f64 / cycle.as_secs_f64()).min(plan.limits.rate_cap());
            let window = window(rate, lead_in + mix.think());
            // If users start evenly over the time of one conversation, they are spread evenly over its turns.
            let warmup = window.warmup().unwrap_or_default();
            let spread = if conversation > latency { conversation.min(warmup) } else { warmup / 2 };
            let users = Users { count, spread, pause: PAUSE_AFTER_FAILURE };
            timed(StepKind::Concurrency, Load::Closed(users), window, rate)
        };
        let replay = |replay: &Replay| {
            let pace = Pace::Replay { speed: replay.speed, rate: replay.rate() };
            timed(StepKind::Trace, Load::Open(pace), replay.window, replay.rate())
        };
        let segment = |index: usize, Segment { rate, length }: Segment, arrival: Arrival| {
            let warmup =
                window(rate, lead_in).warmup().filter(|_| index == 0 && rate > 0.0).unwrap_or_default();
            let load = Load::Open(Pace::Steady { rate, arrival });
            let window = Window::Timed { warmup, length };
            (Step::new(StepKind::Pattern, load, window), warmup + length)
        };
        let steps = match &plan.kind {
            RunKind::Rates { rates, arrival, .. } => {
                rates.0.iter().map(|rate| at_rate(rate.get(), *arrival)).collect()
            }
            RunKind::Users { counts, .. } => counts.0.iter().map(|count| with_users(count.get())).collect(),
            RunKind::Pattern { pattern, arrival, .. } => pattern
                .segments()
                .iter()
                .enumerate()
                .map(|(index, &part)| segment(index, part, *arrival))
                .collect(),
            RunKind::Trace { .. } => mix.replays.iter().map(replay).collect(),
            RunKind::Sweep(_) | RunKind::Batch(_) => VecDeque::new(),
        };
        Self { steps }
    }
}

/// `warmup`, or zero if the limits are so tight that they are better spent on measuring.
fn affordable(warmup: Duration, Plan { limits, cost, .. }: &Plan, mix: &Mix, rate: f64) -> Duration {
    let price = cost.price.map(|prices| prices.of_request(mix.input_tokens(), 0.0, mix.output_tokens()));
    let tokens = mix.input_tokens() + mix.output_tokens();
    let seconds_allowed = [
        limits.max_time.map(|time| time.0.as_secs_f64()),
        limits.max_requests.map(|requests| requests.get() as f64 / rate),
        limits.max_total_tokens.map(|total| total.get() as f64 / tokens / rate),
        limits.max_cost.zip(price).map(|(total, price)| total.get() / price / rate),
    ];
    let least = warmup.as_secs_f64()
        * if mix.has_conversations() { WARMUPS_IN_LIMIT_FOR_TURNS } else { WARMUPS_IN_LIMIT };
    let is_tight = seconds_allowed.into_iter().flatten().any(|allowed| allowed < least);
    if is_tight { Duration::ZERO } else { warmup }
}

impl Search for Series {
    fn next_step(&mut self, _: &Summary) -> Option<Step> {
        self.steps.pop_front().map(|(step, _)| step)
    }

    fn next_segment(&mut self) -> Option<Step> {
        self.steps.pop_front_if(|(step, _)| step.kind == StepKind::Pattern).map(|(step, _)| step)
    }

    fn time_left(&self) -> Option<Duration> {
        Some(self.steps.iter().map(|(_, time)| *time).sum())
    }
}
