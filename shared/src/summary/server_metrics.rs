//! What a server says of itself in its Prometheus metrics, over any stretch of a run.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::stats::ratio;
use crate::base::units::Time;
use crate::log::metrics::{Reading, Series};

/// A counter that falls this often is not being reset: its URL leads to one replica after another.
const MOST_RESETS: usize = 2;
/// A rise over a longer time may belong to an earlier step.
const LONGEST_INTERVAL: Duration = Duration::from_secs(5);

/// One URL.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Source {
    /// In order of time. A total is kept as its rise since the scrape before.
    series: BTreeMap<Series, Vec<(Time, f64)>>,
    last: Reading,
    last_at: Time,
    pub scrapes: u64,
    resets: usize,
    pub failures: u64,
    pub first_failure: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Metrics(BTreeMap<u32, Source>);

/// Over all sources, and for all the server's clients. Each is a mean unless it says otherwise.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct ServerFigures {
    pub running: Option<f64>,
    pub waiting: Option<f64>,
    /// Of the fullest engine.
    pub kv_use: Option<f64>,
    pub cache_hit_rate: Option<f64>,
    /// How many there were.
    pub preemptions: Option<f64>,
    pub queue_ms: Option<f64>,
    pub prefill_ms: Option<f64>,
    pub gpu_use: Option<f64>,
    /// Of all GPUs together.
    pub gpu_watts: Option<f64>,
}

impl Source {
    pub fn add(&mut self, at: Time, reading: &Reading) {
        let has_fallen =
            |(series, value): (&Series, &f64)| series.is_total() && self.last.get(series) > Some(value);
        let is_reset = reading.iter().any(has_fallen);
        for (&series, &value) in reading {
            // Only some of the engines behind a total may have started anew, so the rise across a reset is unknown.
            let rise = self
                .last
                .get(&series)
                .filter(|_| !is_reset && at <= self.last_at + LONGEST_INTERVAL)
                .map(|last| value - last);
            let kept = if series.is_total() { rise } else { Some(value) };
            self.series.entry(series).or_default().extend(kept.map(|value| (at, value)));
        }
        self.last.clone_from(reading);
        self.last_at = at;
        self.scrapes += 1;
        self.resets += usize::from(is_reset);
    }

    pub fn fail(&mut self, why: &str) {
        self.failures += 1;
        self.first_failure.get_or_insert_with(|| why.into());
    }

    /// Whether its totals come from several servers in turn, and so mean nothing.
    pub(crate) fn is_erratic(&self) -> bool {
        self.resets > MOST_RESETS
    }

    /// The mean of a level, or the rise of a total. The outer `None` is for a series that it does not have.
    fn over(&self, series: Series, from: Time, until: Time) -> Option<Option<f64>> {
        let points = self.series.get(&series)?;
        let first_after = |time: Time| points.partition_point(|point| point.0 <= time);
        let within = &points[first_after(from)..first_after(until).max(first_after(from))];
        let sum: f64 = within.iter().map(|point| point.1).sum();
        Some(match series.is_total() {
            true => Some(sum).filter(|_| !within.is_empty() && !self.is_erratic()),
            false => ratio(sum, within.len() as f64),
        })
    }
}

impl Metrics {
    pub fn source(&mut self, number: u32) -> &mut Source {
        self.0.entry(number).or_default()
    }

    pub fn sources(&self) -> impl Iterator<Item = (usize, &Source)> {
        self.0.iter().map(|(&number, source)| (number as usize, source))
    }

    /// A figure is missing if any source that has it gave no scrape in that time.
    pub fn over(&self, from: Time, until: Time) -> ServerFigures {
        let joined = |series: Series, join: fn(f64, f64) -> f64| {
            let each = self.0.values().filter_map(|source| source.over(series, from, until));
            each.reduce(|a, b| Some(join(a?, b?))).flatten()
        };
        let sum = |series: Series| joined(series, |a, b| a + b);
        let per = |part: Series, whole: Series| ratio(sum(part)?, sum(whole)?);
        // A frontend counts the same requests as the engines behind it, so its series stand in only for missing ones.
        let is_told = |series: Series| self.0.values().any(|source| source.series.contains_key(&series));
        let of_engines_or = |own: Series, frontends: Series| sum(if is_told(own) { own } else { frontends });
        let cache_hit_rate = match is_told(Series::CacheHits) {
            true => per(Series::CacheHits, Series::CacheQueries),
            false => per(Series::FrontendCacheHits, Series::FrontendCacheQueries),
        };
        // A server that imitates another's names may have other units.
        let is_a_share = |share: &f64| *share <= 1.0 + 1e-9;
        ServerFigures {
            running: of_engines_or(Series::Running, Series::FrontendRunning),
            waiting: of_engines_or(Series::Waiting, Series::FrontendWaiting),
            kv_use: joined(Series::KvUse, f64::max).filter(is_a_share),
            cache_hit_rate: cache_hit_rate.filter(is_a_share),
            preemptions: sum(Series::Preemptions),
            queue_ms: per(Series::QueueSeconds, Series::Queued).map(|seconds| seconds * 1e3),
            prefill_ms: per(Series::PrefillSeconds, Series::Prefilled).map(|seconds| seconds * 1e3),
            gpu_use: per(Series::GpuUse, Series::Gpus).filter(is_a_share),
            gpu_watts: sum(Series::GpuWatts),
        }
    }
}
