//! The searches, which choose the next step of a run. A search knows only what a client can observe.
//!
//! `sweep` finds capacity and the SLO load, `series` runs the loads that the user listed, and `rounds` runs batches.

mod capacity_phase;
mod early_stop;
mod effort;
mod fill;
mod fixed;
mod hold;
mod judged_steps;
mod other_lengths;
mod ramp;
mod rate_limit;
mod refine;
mod rounds;
mod series;
mod server_pause;
mod shortfall;
mod spending;
mod suitability;
mod sweep;
mod sync;
mod throughput;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::units::Time;
use crate::load::step::{Step, Users, Window};
use crate::load::workload::{Mix, Workload};
use crate::log::event::{Capacity, Cause, Pause};
use crate::log::model::ModelState;
use crate::log::record::Record;
use crate::log::step::StepKind;
use crate::log::workload_info::WorkloadInfo;
use crate::plan::{Plan, RunKind, StepTiming};
use crate::summary::Summary;

/// What the conductor tells a search at each tick, ten times a second.
#[derive(Debug, Clone, Copy)]
pub struct Tick<'a> {
    /// The time of this tick.
    pub now: Time,
    /// Whether this tick comes so long after the last that the generator may have paused.
    pub is_late: bool,
    /// When the current load was set.
    pub began: Time,
    /// The requests that have fallen due since the start of the run.
    pub started: u64,
    /// The requests that have started and not ended.
    pub in_flight: u64,
    /// The requests in flight that have had their first token.
    pub streaming: u64,
    /// The output tokens since the start of the run. The tokens of a request that fails are subtracted again.
    pub tokens: i64,
    /// When `started` and `tokens` were read.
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

/// What a search asks of the conductor at a tick.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    /// Changes nothing.
    GoOn,
    /// Opens the window of a steered step.
    Measure {
        /// When the window opens.
        from: Time,
    },
    /// Ends the step, and begins a steered one at this load without a drain.
    SetLoad {
        /// The kind of the new step.
        kind: StepKind,
        /// The users of the new step.
        users: Users,
    },
    /// Changes the load of a steered step to these users, and keeps the step.
    SetUsers(Users),
    /// Closes the step's window now, for this reason.
    EndStep(Cause),
    /// Stops sending in a step whose window has closed, without waiting for its measured requests to end.
    StopSending,
    /// Ends the run.
    Finish(Cause),
}

/// A way to choose the steps of a run.
pub trait Search {
    /// The step to run now that the server has drained, or `None` if the search is over.
    fn next_step(&mut self, summary: &Summary) -> Option<Step>;

    /// The key of the random draws for the step that `next_step` has just returned. `None` uses the step's number.
    fn draws(&self) -> Option<u32> {
        None
    }

    /// The next segment of a pattern, which follows a timed window without a drain.
    fn next_segment(&mut self) -> Option<Step> {
        None
    }

    /// Ticks continue while a step finishes and drains, but then the conductor obeys only `StopSending` and `Finish`.
    fn tick(&mut self, _tick: &Tick<'_>) -> Decision {
        Decision::GoOn
    }

    /// The capacity found so far.
    fn capacity(&self) -> Option<Capacity> {
        None
    }

    /// The state of the search's model of the server, if that has changed since the last call.
    fn take_model(&mut self) -> Option<ModelState> {
        None
    }

    /// The pauses of the server that the search has detected since the last call.
    fn take_server_pauses(&mut self) -> Vec<Pause> {
        Vec::new()
    }

    /// Whether the search has left something out in order to stay within a limit on time, requests or tokens.
    fn is_hurried(&self) -> bool {
        false
    }

    /// An estimate of the time that the search needs after the timed or counted step that is running now.
    fn time_left(&self) -> Option<Duration>;
}

/// The search that `plan` asks for. `trials` holds the latency of each class's trial request, if trials were sent.
pub(crate) fn for_plan(
    plan: &Plan,
    workload: &Arc<Workload>,
    trials: &[Duration],
    workload_info: &WorkloadInfo,
) -> Box<dyn Search> {
    match &plan.kind {
        RunKind::Batch(_) => Box::new(rounds::Rounds::new(plan)),
        RunKind::Sweep(options) => Box::new(sweep::Sweep::new(plan, options, workload, workload_info)),
        _ => Box::new(series::Series::new(plan, &workload.mix, trials)),
    }
}

/// About how long the whole run takes, on a server whose unloaded replies take `latency`.
pub fn expected_run_time(plan: &Plan, mix: &Mix, latency: Duration) -> Option<Duration> {
    let workload = &Arc::new(Workload::with_mix(plan, mix));
    let planned = match &plan.kind {
        RunKind::Batch(_) => None,
        RunKind::Sweep(options) => sweep::Sweep::expected_time(plan, options, workload, latency),
        _ => {
            for_plan(plan, workload, &vec![latency; mix.classes.len()], &WorkloadInfo::default()).time_left()
        }
    };
    Some(planned?.min(plan.limits.deadline()))
}

/// The steps that do not depend on what the server does: every step of a `run`, and the first step of a sweep. A
/// pattern is represented by its first segment.
pub fn steps_known_ahead(plan: &Plan, mix: &Mix) -> Vec<Step> {
    let workload = &Arc::new(Workload::with_mix(plan, mix));
    let (mut search, nothing) = (for_plan(plan, workload, &[], &WorkloadInfo::default()), Summary::new(plan));
    std::iter::from_fn(|| {
        let step = search.next_step(&nothing);
        while search.next_segment().is_some() {}
        step
    })
    .collect()
}

/// The window that the plan's `timing` asks for. `warmup` and `length` are the defaults.
fn window(timing: StepTiming, warmup: Duration, length: Duration) -> Window {
    let asked = timing.warmup;
    match timing.requests() {
        Some(requests) => Window::Counted { warmup: asked.unwrap_or_default(), requests: requests.get() },
        None => {
            Window::Timed { warmup: asked.unwrap_or(warmup), length: timing.duration().unwrap_or(length) }
        }
    }
}

/// About how long a step takes at `rate`, including its last replies and the drain.
fn expected_time(window: Window, rate: f64, latency: Duration, lead_in: Duration) -> Duration {
    match window {
        // The last sessions begin as the window closes, and take up to `lead_in` to reach their last turns.
        Window::Timed { warmup, length } => warmup + length + lead_in + latency * 3,
        Window::Counted { warmup, requests } => {
            warmup + Duration::from_secs_f64((requests as f64 / rate).min(1e9)) + latency
        }
        Window::Sessions { entries, .. } => {
            Duration::from_secs_f64((entries as f64 / rate).min(1e9)) + latency
        }
        Window::Steered => Duration::ZERO,
    }
}

/// When counters were read. The tasks of a job are read at slightly different times.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadAt {
    /// The earliest reading. A request that ended after it may be missing from the counters.
    pub first: Time,
    /// The mean of the readings, which is the time that the summed counters stand for.
    pub mean: Time,
}

impl ReadAt {
    /// All counters were read at `now`, as in a run of one task.
    pub fn once(now: Time) -> Self {
        Self { first: now, mean: now }
    }
}
