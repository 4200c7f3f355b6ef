//! `loadline run`: the loads that the user listed, one after another.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Search, expected_time, window};
use crate::arrival::Pace;
use crate::plan::Plan;
use crate::step::{Load, Step, StepKind, Users};
use crate::summary::Summary;

const DEFAULT_LENGTH: Duration = Duration::from_secs(30);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub struct Series {
    /// Each with its expected time.
    steps: VecDeque<(Step, Duration)>,
}

impl Series {
    pub fn new(plan: &Plan, trial: Option<Duration>) -> Self {
        let latency = trial.unwrap_or_default();
        let step = |kind: StepKind, rate: f64, load: &dyn Fn(Duration) -> Load| {
            let window = window(&plan.load, default_warmup(plan, rate, latency), DEFAULT_LENGTH);
            let warmup = window.warmup().unwrap_or_default();
            (Step { kind, load: load(warmup), window, refines: false }, expected_time(window, rate, latency))
        };
        let rates = plan.load.rates().map(|rate| {
            step(StepKind::Rate, rate, &|_| Load::Open(Pace::Steady { rate, arrival: plan.load.arrival }))
        });
        let concurrencies = plan.load.concurrencies().map(|count| {
            let rate = (count as f64 / latency.as_secs_f64()).min(plan.limits.most_rate());
            // All users are under way by the middle of the warm-up.
            step(StepKind::Concurrency, rate, &|warmup| {
                Load::Closed(Users { count, spread: warmup / 2, pause: PAUSE_AFTER_FAILURE })
            })
        });
        Self { steps: rates.chain(concurrencies).collect() }
    }
}

/// Two latencies fill the server, so that throughput does not count an empty start. A run under
/// a tight limit spends its allowance on measuring instead.
fn default_warmup(plan: &Plan, rate: f64, latency: Duration) -> Duration {
    let limits = &plan.limits;
    let class = &plan.classes[0];
    let tokens = class.input_tokens.mean() + class.output_length().mean();
    let seconds_allowed = [
        limits.max_time.map(|time| time.0.as_secs_f64()),
        limits.max_requests.map(|requests| requests.get() as f64 / rate),
        limits.max_total_tokens.map(|total| total.get() as f64 / tokens / rate),
    ];
    let warmup = latency * 2;
    let is_tight = seconds_allowed.into_iter().flatten().any(|allowed| allowed < 4.0 * warmup.as_secs_f64());
    if is_tight { Duration::ZERO } else { warmup }
}

impl Search for Series {
    fn next_step(&mut self, _: &Summary) -> Option<Step> {
        self.steps.pop_front().map(|(step, _)| step)
    }

    fn time_left(&self) -> Option<Duration> {
        Some(self.steps.iter().map(|(_, time)| *time).sum())
    }
}
