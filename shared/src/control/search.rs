//! What to try next. A search sees only what a client sees.

mod early_stop;
mod effort;
mod fixed;
mod hold;
mod ladder;
mod meter;
mod peak;
mod ramp;
mod rate_limit;
mod refine;
mod rounds;
mod series;
mod server_pause;
mod shortfall;
mod spending;
mod sweep;
mod sync;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::units::Time;
use crate::load::step::{Step, Users, Window};
use crate::load::workload::Mix;
use crate::log::event::{Capacity, Cause, Pause};
use crate::log::record::Record;
use crate::log::step::StepKind;
use crate::log::workload_info::WorkloadInfo;
use crate::plan::{Plan, RunKind, StepTiming};
use crate::summary::Summary;

/// What a search is handed ten times a second.
#[derive(Debug, Clone, Copy)]
pub struct Tick<'a> {
    pub now: Time,
    /// Whether this tick comes so long after the last that the generator may have paused.
    pub is_late: bool,
    /// When the present load was set.
    pub began: Time,
    /// Requests that have fallen due since the start of the run.
    pub started: u64,
    pub in_flight: u64,
    /// Output tokens since the start of the run. Those of a failed request are taken back.
    pub tokens: i64,
    /// When those counts were taken.
    pub read: ReadAt,
    /// The requests that ended since the last tick.
    pub ended: &'a [Record],
}

impl Tick<'_> {
    fn elapsed(&self) -> Duration {
        self.read.mean.saturating_sub(self.began)
    }

    fn successes(&self) -> impl Iterator<Item = &Record> {
        self.ended.iter().filter(|record| record.is_ok())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    GoOn,
    /// Opens a steered window.
    Measure {
        from: Time,
    },
    /// Ends the step, and begins a steered one at this load without a drain.
    SetLoad {
        kind: StepKind,
        users: Users,
    },
    EndStep(Cause),
    /// Takes the load off a step that is finishing, without waiting for its measured requests.
    StopSending,
    /// Gives up the run.
    Finish(Cause),
}

pub trait Search {
    /// The step to run now that the server has drained, or `None` if the search is over.
    fn next_step(&mut self, summary: &Summary) -> Option<Step>;

    /// What keys the draws of the step that it has just given, if not the step's number.
    fn draws(&self) -> Option<u32> {
        None
    }

    /// The segment that follows a timed window at once, in the same traffic.
    fn next_segment(&mut self) -> Option<Step> {
        None
    }

    /// Ticks go on while a step finishes and drains, but then only `StopSending` and `Finish` are acted on.
    fn tick(&mut self, _tick: &Tick<'_>) -> Decision {
        Decision::GoOn
    }

    /// The answer so far.
    fn capacity(&self) -> Option<Capacity> {
        None
    }

    /// The pauses of the server that it has noticed since the last call.
    fn take_server_pauses(&mut self) -> Vec<Pause> {
        Vec::new()
    }

    /// Whether it has left something out, so as to stay within a limit on time, requests or tokens.
    fn is_hurried(&self) -> bool {
        false
    }

    /// A guess at the time that the search needs beyond any timed or counted step now running.
    fn time_left(&self) -> Option<Duration>;
}

/// The search that `plan` asks for. `trials` are the latencies of each class's trial request, if those were sent.
pub(crate) fn for_plan(
    plan: &Plan,
    mix: &Mix,
    trials: &[Duration],
    workload_info: &WorkloadInfo,
) -> Box<dyn Search> {
    match &plan.kind {
        RunKind::Batch(_) => Box::new(rounds::Rounds::new(plan)),
        RunKind::Sweep(options) => Box::new(sweep::Sweep::new(plan, options, mix, workload_info)),
        _ => Box::new(series::Series::new(plan, mix, trials)),
    }
}

/// About how long the whole run takes, on a server whose unloaded replies take `latency`.
pub fn expected_run_time(plan: &Plan, mix: &Mix, latency: Duration) -> Option<Duration> {
    let planned = match &plan.kind {
        RunKind::Batch(_) => None,
        RunKind::Sweep(options) => sweep::Sweep::expected_time(plan, options, mix, latency),
        _ => for_plan(plan, mix, &vec![latency; mix.classes.len()], &WorkloadInfo::default()).time_left(),
    };
    Some(planned?.min(plan.limits.deadline()))
}

/// The steps that do not depend on what the server does: all of a run's, and the first of a sweep's.
/// A pattern's first segment stands for them all.
pub fn steps_known_ahead(plan: &Plan, mix: &Mix) -> Vec<Step> {
    let (mut search, nothing) = (for_plan(plan, mix, &[], &WorkloadInfo::default()), Summary::new(plan));
    std::iter::from_fn(|| {
        let step = search.next_step(&nothing);
        while search.next_segment().is_some() {}
        step
    })
    .collect()
}

/// The window that the plan asks for, with these defaults for what it does not say.
fn window(timing: StepTiming, warmup: Duration, length: Duration) -> Window {
    let asked = timing.warmup;
    match timing.requests() {
        Some(requests) => Window::Counted { warmup: asked.unwrap_or_default(), requests: requests.get() },
        None => {
            Window::Timed { warmup: asked.unwrap_or(warmup), length: timing.duration().unwrap_or(length) }
        }
    }
}

/// About how long a step takes at `rate`, its last replies and the drain included.
fn expected_time(window: Window, rate: f64, latency: Duration) -> Duration {
    match window {
        Window::Timed { warmup, length } => warmup + length + latency * 3,
        Window::Counted { warmup, requests } => {
            warmup + Duration::from_secs_f64((requests as f64 / rate).min(1e9)) + latency
        }
        Window::Steered => Duration::ZERO,
    }
}

/// When the tasks of a job were read, one after another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadAt {
    /// A request that ended later may be missing.
    pub first: Time,
    /// The time that their sums stand for.
    pub mean: Time,
}

impl ReadAt {
    pub fn once(now: Time) -> Self {
        Self { first: now, mean: now }
    }
}
