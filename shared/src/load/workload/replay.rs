//! The step that replays a trace at one speed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Trace;
use crate::base::format::number;
use crate::base::stats::ratio;
use crate::base::text::Invalid;
use crate::base::units::Span;
use crate::load::step::Window;
use crate::plan::Plan;

/// A step that replays a trace.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    /// The factor by which the trace is replayed faster than it was recorded.
    pub speed: f64,
    /// The number of requests that were recorded in the measured time.
    pub requests: u64,
    /// The time over which those requests were recorded, divided by the speed.
    pub length: Duration,
    /// Which requests are measured.
    pub window: Window,
}

impl Replay {
    /// The replay of the part of `trace` that the plan asks for.
    pub(super) fn new(trace: &Trace, Plan { kind, limits, .. }: &Plan, speed: f64) -> Result<Self, Invalid> {
        let timing = kind.timing();
        let warmup = timing.warmup.unwrap_or_default();
        let longest = timing.duration().unwrap_or(Duration::MAX);
        let dues = || (0..).map_while(|entry| trace.due(entry, speed));
        let after_warmup = dues().filter_map(|due| due.checked_sub(warmup));
        let within = after_warmup.take(timing.requests().map_or(usize::MAX, |most| most.get() as usize));
        let (requests, last) =
            within.take_while(|&due| due < longest).fold((0, Duration::ZERO), |(n, _), due| (n + 1, due));
        let goes_on = trace.due(trace.entries().len() - 1, speed) >= Some(longest.saturating_add(warmup));
        let window = if trace.has_sessions() {
            let entries = dues().take_while(|&due| due < warmup).count() as u64 + requests;
            Window::Sessions { warmup, entries, sessions: trace.sessions_within(entries) }
        } else {
            Window::Counted { warmup, requests }
        };
        let replay = Self { speed, requests, length: if goes_on { longest } else { last }, window };
        let refusal = |what: String, remedy: &str| {
            Err(Invalid::new(format!("at speed {speed} the trace {what}"), remedy))
        };
        if requests == 0 {
            refusal(
                "has no request in the time that is measured".into(),
                "Shorten --warmup, or lengthen --duration",
            )
        } else if replay.length > Span::MAX {
            refusal(
                "lasts over 30 days".into(),
                "Raise --speed, or replay its start with --duration or --requests",
            )
        } else if replay.rate() > limits.rate_cap() {
            let what = format!("averages more than the rate limit of {} req/s", number(limits.rate_cap()));
            refusal(what, "Lower --speed, or raise --max-rate")
        } else {
            Ok(replay)
        }
    }

    /// The mean requests a second, as they were recorded. It is infinite if all the requests come at once.
    pub fn rate(self) -> f64 {
        ratio(self.requests as f64, self.length.as_secs_f64()).unwrap_or(f64::INFINITY)
    }
}
