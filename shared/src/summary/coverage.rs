//! How completely a step was measured, which decides what its requests can prove.

use std::time::Duration;

use super::{Sample, StepSummary, Summary};
use crate::base::units::Time;
use crate::log::event::Pause;
use crate::log::step::StepKind;
use crate::log::workload_info::StatedLimit;

/// Pauses of the generator spoil a step if they take this share of its window, which is enough to move a p99.
const SPOILING_SHARE: f64 = 0.01;
/// A stated limit with a longer period than this is a quota, which says nothing about the rate that a server takes.
const MAX_RATE_PERIOD_S: f64 = 3600.0;
/// A throughput of up to this many times a stated limit's rate still agrees with that limit.
pub(crate) const RATE_LIMIT_TOLERANCE: f64 = 1.03;

/// How completely one step was measured.
#[derive(Debug, Clone, Default)]
pub struct Coverage {
    /// The length of the step's window. A window that was never closed runs to the latest time that is known.
    pub window: Duration,
    /// Whether nothing cut the window short, and every measured request was seen to its end.
    pub is_whole: bool,
    /// The number of requests that may belong to the step and have no record, as after a kill.
    pub unrecorded: u64,
    /// Whether the server stopped serving for good before the step was over.
    pub server_died: bool,
    /// Whether the step's rate is more than the server's stated rate limit can sustain, and the step was too short to
    /// use up that limit's burst.
    pub relies_on_burst: bool,
    /// The pauses of the generator that may have affected the step's requests.
    pub generator_pauses: Vec<Pause>,
}

impl Coverage {
    /// The total length of the generator's pauses.
    pub fn paused(&self) -> Duration {
        self.generator_pauses.iter().map(|pause| pause.length()).sum()
    }

    /// Whether the generator paused for so long that the step's figures are not the server's own.
    pub fn is_spoiled(&self) -> bool {
        spoils(self.paused().as_secs_f64(), self.window.as_secs_f64())
    }

    /// Whether a request was in flight during a pause of the generator, or met the backlog that the pause left.
    pub(crate) fn met_a_pause(&self, sample: &Sample) -> bool {
        self.generator_pauses.iter().any(|pause| pause.with_backlog().overlaps(sample.due, sample.ended()))
    }
}

/// Whether a generator that paused for `paused_s` has spoiled the figures of a window of `window_s`.
pub(crate) fn spoils(paused_s: f64, window_s: f64) -> bool {
    paused_s > 0.0 && paused_s >= window_s * SPOILING_SHARE
}

/// The stated limit that sustains the lowest rate. Quotas are left out.
pub(crate) fn tightest_rate_limit(limits: &[StatedLimit]) -> Option<StatedLimit> {
    let on_rates = limits.iter().copied().filter(|limit| limit.period_s <= MAX_RATE_PERIOD_S);
    on_rates.min_by(|a, b| a.sustained_rps().total_cmp(&b.sustained_rps()))
}

impl Summary {
    /// How completely the step at `index` was measured.
    pub fn coverage(&self, index: usize) -> Coverage {
        let step = &self.steps[index];
        let unrecorded = self.unrecorded(index);
        Coverage {
            window: self.window(step),
            is_whole: step.is_whole() && unrecorded == 0,
            unrecorded,
            server_died: self.died_in(step),
            relies_on_burst: self.relies_on_burst(step),
            generator_pauses: self.pauses_in(step, &self.generator_pauses),
        }
    }

    /// The pauses among `pauses` that may have affected the measured requests of `step`.
    pub(crate) fn pauses_in(&self, step: &StepSummary, pauses: &[Pause]) -> Vec<Pause> {
        if pauses.is_empty() {
            return Vec::new();
        }
        let last_end = step.samples().map(|sample| sample.ended()).fold(self.bounds(step).1, Time::max);
        // Other steps start on a drained server, but a segment inherits the backlog of the one before it.
        let reach = |pause: Pause| if step.kind == StepKind::Pattern { pause.with_backlog() } else { pause };
        pauses.iter().copied().filter(|&pause| reach(pause).overlaps(step.began, last_end)).collect()
    }

    /// The part of a step's window in which its load was on.
    pub(crate) fn loaded_time(&self, step: &StepSummary) -> Duration {
        let (from, until) = self.bounds(step);
        let idle = step.idle_in(&self.generator_pauses).iter().filter_map(|pause| pause.within(from, until));
        (until - from).saturating_sub(idle.map(Pause::length).sum())
    }

    /// Whether a steady step of a `run` took more than the stated rate limit can sustain, but no more than the limit's
    /// burst explains. A sweep uses up that burst before its steps.
    fn relies_on_burst(&self, step: &StepSummary) -> bool {
        let is_steady = !self.setup.is_sweep && matches!(step.kind, StepKind::Rate | StepKind::Concurrency);
        let Some(limit) = tightest_rate_limit(&self.setup.workload_info.rate_limits).filter(|_| is_steady)
        else {
            return false;
        };
        let (requests, seconds) = (step.requests() as f64, self.window(step).as_secs_f64());
        let rate = step.rate.unwrap_or(requests / seconds);
        rate > limit.sustained_rps() * RATE_LIMIT_TOLERANCE
            && requests <= limit.requests + limit.sustained_rps() * seconds
    }

    /// The number of requests that may belong to the step at `index` and have no record.
    fn unrecorded(&self, index: usize) -> u64 {
        if self.ended.is_some() {
            let lost = self.records_written.unwrap_or(0).saturating_sub(self.records);
            return if self.is_damaged() { lost } else { 0 };
        }
        // A run with no end lacks the requests that were in flight when it was last alive. All of a step's requests
        // have ended before the next step begins. A segment's are known to have ended only once a later segment's were
        // served.
        let step = &self.steps[index];
        let was_overtaken = match step.kind {
            StepKind::Pattern => step.end.is_some_and(|(until, _)| self.last_served >= until),
            _ => false,
        };
        let is_settled = index + 1 < self.steps.len() && step.kind != StepKind::Pattern;
        let in_flight = self.started.saturating_sub(self.requests);
        if is_settled || was_overtaken { 0 } else { in_flight }
    }
}
