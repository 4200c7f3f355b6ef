//! A run second by second, folded from its ticks and records.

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

/// The latest hour is kept.
pub const MOST_SECONDS: usize = 3600;
/// Records are saved up to a tick or two after they end, and so not quite in order.
const DISORDER: Duration = Duration::from_millis(300);

/// From one tick to the next.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Second {
    /// Counted from zero, so that a viewer can ask for those that it lacks.
    pub nth: u64,
    /// In seconds of the run: when it ended or, in a run that is over, its middle.
    pub at: f64,
    /// Requests a second.
    pub sent: f64,
    pub completed: f64,
    pub failed: u64,
    pub in_flight: u64,
    pub lag_ms: f64,
    /// The p50 and p99 of the successes that ended in it, in milliseconds.
    pub latency: BTreeMap<Metric, [f64; 2]>,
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

#[derive(Debug, Clone, Default)]
pub struct Timeline {
    seconds: VecDeque<Second>,
    /// The tick that ended the latest of those.
    closed: Tick,
    /// Later ticks, whose records may be yet to come, and the records that have.
    ticks: VecDeque<Tick>,
    ended: Vec<(Time, Judge, Sample)>,
    /// For each step. Latencies are drawn against their limits, so they are taken as they are judged.
    judges: Vec<Judge>,
    left: Option<Duration>,
}

impl Timeline {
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

    /// The events up to the record's end must have been added.
    pub fn add_record(&mut self, record: &Record) {
        self.close_before(record.ended.saturating_sub(DISORDER));
        let judge = self.judges.get(record.step as usize);
        self.ended.extend(judge.map(|&judge| (record.ended, judge, record.into())));
    }

    /// Says that all there is has been added. Only the last tick's records may then still be on their way.
    pub fn catch_up(&mut self) {
        self.close_before(self.ticks.back().map_or(Time::ZERO, |last| last.at));
    }

    pub fn seconds(&self) -> impl DoubleEndedIterator<Item = &Second> {
        self.seconds.iter()
    }

    /// Those from the `nth` on, with what the server said in each.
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

    fn close_before(&mut self, time: Time) {
        while let Some(tick) = self.ticks.pop_front_if(|tick| tick.at < time) {
            let ended: Vec<_> = self.ended.extract_if(.., |(at, ..)| *at <= tick.at).collect();
            let successes = || ended.iter().filter(|(.., sample)| sample.outcome == SampleOutcome::Ok);
            // Two ticks may come close together, after a slow start or a stall.
            let length = tick.at.saturating_sub(self.closed.at).as_secs_f64().max(0.5);
            self.seconds.push_back(Second {
                nth: self.seconds.back().map_or(0, |last| last.nth + 1),
                at: tick.at.as_secs_f64(),
                sent: tick.sent.saturating_sub(self.closed.sent) as f64 / length,
                completed: successes().count() as f64 / length,
                failed: ended
                    .iter()
                    .filter(|(.., sample)| {
                        matches!(sample.outcome, SampleOutcome::Failed | SampleOutcome::ClientFault)
                    })
                    .count() as u64,
                in_flight: tick.in_flight,
                lag_ms: to_ms(tick.lag),
                latency: latencies(|metric| {
                    successes().filter_map(move |(_, judge, sample)| judge.value(sample, metric))
                }),
                server: ServerFigures::default(),
            });
            self.closed = tick;
            if self.seconds.len() > MOST_SECONDS {
                self.seconds.pop_front();
            }
        }
    }
}
