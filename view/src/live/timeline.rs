//! The timeline of a run in progress, built from its ticks and records as they arrive.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use loadline_shared::base::stats::{percentile, sorted_ms};
use loadline_shared::base::units::{Time, to_ms};
use loadline_shared::log::event::Event;
use loadline_shared::log::record::Record;
use loadline_shared::plan::metric::Metric;
use loadline_shared::summary::server_metrics::{Metrics, ServerFigures};
use loadline_shared::summary::{Sample, SampleOutcome};
use loadline_shared::verdict::Judge;
use serde::{Deserialize, Serialize};

use super::failures::RecentEndings;

/// The most seconds that a live timeline keeps, which is the latest hour.
pub const MAX_SECONDS: usize = 3600;
/// How far out of order records may be. A record is saved up to a tick or two after its request ends.
const MAX_DISORDER: Duration = Duration::from_millis(300);
/// The shortest time that a rate is taken over. Two ticks may come close together after a slow start or a stall.
pub(super) const MIN_TICK_SECONDS: f64 = 0.5;

/// One point of a timeline, which covers the time from one tick to the next.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Second {
    /// The index of the point, from zero, so that a viewer can ask for the points that it lacks.
    pub nth: u64,
    /// The time in seconds of the run: the end of the interval in a live run, and the middle in a finished one.
    pub at: f64,
    /// The requests sent per second.
    pub sent: f64,
    /// The requests that succeeded per second.
    pub completed: f64,
    /// The requests that failed per second.
    pub failed: f64,
    /// The number of requests in flight.
    pub in_flight: u64,
    /// How far the generator was behind its schedule, in milliseconds. Zero in a finished run.
    pub lag_ms: f64,
    /// The p50 and p99 of each metric over the successful requests, in milliseconds.
    pub latency: BTreeMap<Metric, [f64; 2]>,
    /// The server's own metrics.
    pub server: ServerFigures,
}

/// The p50 and p99 of each metric that has `values`.
pub(super) fn latencies<I: Iterator<Item = Duration>>(
    values: impl Fn(Metric) -> I,
) -> BTreeMap<Metric, [f64; 2]> {
    let spread = |metric: Metric| {
        let sorted = sorted_ms(values(metric));
        Some((metric, [percentile(&sorted, 0.5)?, percentile(&sorted, 0.99)?]))
    };
    Metric::ALL.iter().copied().filter_map(spread).collect()
}

#[derive(Debug, Clone, Copy, Default)]
struct Tick {
    at: Time,
    sent: u64,
    in_flight: u64,
    lag: Duration,
}

/// Turns the events and records of a run in progress into [`Second`]s.
#[derive(Debug, Clone, Default)]
pub struct Timeline {
    seconds: VecDeque<Second>,
    /// The tick that ended the last of `seconds`.
    closed: Tick,
    /// The ticks after `closed`, whose records may not all have arrived.
    ticks: VecDeque<Tick>,
    /// The requests that ended after `closed`, each with its end time.
    ended: Vec<(Time, Judge, Sample)>,
    /// The judge of each step. Latencies are drawn against their limits, so they are taken as they are judged.
    judges: Vec<Judge>,
    left: Option<Duration>,
    pub(super) recent: RecentEndings,
}

impl Timeline {
    /// Adds the next event of the run.
    pub fn add_event(&mut self, event: &Event) {
        match *event {
            Event::Tick { at, sent, in_flight, lag, left, .. } => {
                self.ticks.push_back(Tick { at, sent, in_flight, lag });
                self.left = left;
            }
            Event::Step { kind, .. } => self.judges.push(Judge::new(kind)),
            _ => {}
        }
    }

    /// Adds a request's record. The events up to the request's end must have been added first.
    pub fn add_record(&mut self, record: &Record) {
        self.close_before(record.ended.saturating_sub(MAX_DISORDER));
        self.recent.add(record);
        let judge = self.judges.get(record.step as usize);
        self.ended.extend(judge.map(|&judge| (record.ended, judge, record.into())));
    }

    /// Closes every second but the last. Call this once everything saved so far has been added.
    pub fn catch_up(&mut self) {
        self.close_before(self.ticks.back().map_or(Time::ZERO, |last| last.at));
    }

    /// The closed seconds, the oldest first.
    pub fn seconds(&self) -> impl DoubleEndedIterator<Item = &Second> {
        self.seconds.iter()
    }

    /// The seconds from index `nth` on, with the server's metrics filled in.
    pub fn seconds_from(&self, nth: u64, metrics: &Metrics) -> Vec<Second> {
        let with_server = |second: &Second| {
            let until = Time::from_secs_f64(second.at);
            Second {
                server: metrics.over(until.saturating_sub(Duration::from_secs(1)), until),
                ..second.clone()
            }
        };
        self.seconds().filter(|second| second.nth >= nth).map(with_server).collect()
    }

    pub(crate) fn time_left(&self) -> Option<Duration> {
        self.left
    }

    /// Makes a second from each pending tick before `time`.
    fn close_before(&mut self, time: Time) {
        while let Some(tick) = self.ticks.pop_front_if(|tick| tick.at < time) {
            let ended: Vec<_> = self.ended.extract_if(.., |(at, ..)| *at <= tick.at).collect();
            let successes = || ended.iter().filter(|(.., sample)| sample.outcome == SampleOutcome::Ok);
            let failures = ended.iter().filter(|(.., sample)| {
                matches!(sample.outcome, SampleOutcome::Failed | SampleOutcome::ClientFault)
            });
            let length = tick.at.saturating_sub(self.closed.at).as_secs_f64().max(MIN_TICK_SECONDS);
            self.seconds.push_back(Second {
                nth: self.seconds.back().map_or(0, |last| last.nth + 1),
                at: tick.at.as_secs_f64(),
                sent: tick.sent.saturating_sub(self.closed.sent) as f64 / length,
                completed: successes().count() as f64 / length,
                failed: failures.count() as f64 / length,
                in_flight: tick.in_flight,
                lag_ms: to_ms(tick.lag),
                latency: latencies(|metric| {
                    successes().filter_map(move |(_, judge, sample)| judge.value(sample, metric))
                }),
                server: ServerFigures::default(),
            });
            self.closed = tick;
            if self.seconds.len() > MAX_SECONDS {
                self.seconds.pop_front();
            }
        }
    }
}
