//! What the threads of a shard have in common for one traffic.

use std::sync::Arc;

use crate::base::units::Time;
use crate::load::limiter::{Limiter, Permits};
use crate::load::shard::Shard;
use crate::load::step::{Load, Window};
use crate::load::workload::{Script, Starts};

/// The part of a traffic's schedule that all the threads of a shard share.
#[derive(Debug)]
pub struct Timetable {
    pub(super) start: Time,
    pub(super) load: Load,
    pub(super) starts: Option<Starts>,
    pub(super) shard: Shard,
    pub(super) limiter: Arc<Limiter>,
    pub(super) quota: Option<Quota>,
    /// A refused user sends the same request again. Otherwise a server's limit on tokens would let only short requests
    /// through.
    pub(super) repeats_refused: bool,
}

/// The number of requests at which a counted step ends.
#[derive(Debug)]
pub(super) struct Quota {
    /// The end of the warm-up, from which requests count.
    pub from: Time,
    /// The shard's part of the step's requests.
    pub requests: u64,
    /// Users and later turns have no fixed order of due times, so threads take a permit for each request.
    permits: Permits,
}

impl Timetable {
    /// Makes a timetable that starts at time zero. [`later_by`](Self::later_by) moves it.
    pub fn new(script: &Script, limiter: Arc<Limiter>, shard: Shard) -> Self {
        let step = script.traffic.step;
        let quota = match step.window {
            Window::Counted { warmup, requests } => {
                // A trace has no spare arrivals, so a shard's part is exactly the arrivals of the window that it owns.
                let starts = script.starts().filter(|_| shard != Shard::WHOLE).into_iter().flatten();
                let before = starts.take_while(|&(due, _)| due < warmup).count() as u64;
                let requests = shard.part(before + requests, step.load) - shard.part(before, step.load);
                Some(Quota { from: warmup, requests, permits: Permits::new(requests) })
            }
            Window::Timed { .. } | Window::Sessions { .. } | Window::Steered => None,
        };
        let (start, repeats_refused) = (Time::ZERO, step.kind.evens_out_lengths());
        Self { start, load: step.load, starts: script.starts(), shard, limiter, quota, repeats_refused }
    }

    /// Moves the start later by `time`.
    pub fn later_by(self, time: Time) -> Self {
        let quota = self.quota.map(|quota| Quota { from: quota.from + time, ..quota });
        Self { start: self.start + time, quota, ..self }
    }

    /// Whether the quota lets a request fall due at `due`. If so, the request is counted.
    pub(super) fn permits(&self, due: Time) -> bool {
        self.quota.as_ref().is_none_or(|quota| due < quota.from || quota.permits.take(1))
    }
}
