//! The figures from a server's Prometheus metrics, over any stretch of a run.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::stats::{average, ratio};
use crate::base::units::Time;
use crate::log::metrics::{Reading, Series};

/// If counters fall more often than this, they are not being reset: the URL leads to one replica after another.
const MAX_RESETS: usize = 2;
/// If two scrapes lie further apart than this, the rise between them may belong to an earlier step, and is left out.
const MAX_INTERVAL: Duration = Duration::from_secs(5);

/// The KV cache is under pressure from this mean use.
const FULL_CACHE: f64 = 0.9;
/// The KV cache is also under pressure from this many preemptions for each request.
const PREEMPTIONS_PER_REQUEST: f64 = 0.01;

/// The scrapes of one metrics URL.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Source {
    /// The values of each series, in order of time. A total is kept as its rise since the scrape before.
    series: BTreeMap<Series, Vec<(Time, f64)>>,
    last: Reading,
    last_at: Time,
    /// The number of scrapes that succeeded.
    pub scrapes: u64,
    resets: usize,
    /// The number of scrapes that failed.
    pub failures: u64,
    /// Why the first failed scrape failed.
    pub first_failure: Option<String>,
}

/// The scrapes of all of a run's metrics URLs, by each URL's index in the plan.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Metrics(BTreeMap<u32, Source>);

/// The server's own figures, over all sources of metrics and all the server's clients.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct ServerFigures {
    /// The mean number of requests being served.
    pub running: Option<f64>,
    /// The mean number of requests in the queue.
    pub waiting: Option<f64>,
    /// The mean use of the KV cache in the fullest engine, from 0 to 1.
    pub kv_use: Option<f64>,
    /// The share of prompt tokens that the prefix cache held.
    pub cache_hit_rate: Option<f64>,
    /// The number of preemptions.
    pub preemptions: Option<f64>,
    /// The mean time that a request spent in the queue.
    pub queue_ms: Option<f64>,
    /// The mean time that a request spent in prefill.
    pub prefill_ms: Option<f64>,
    /// The mean tokens that a request gained in one forward pass. It is null without speculative decoding.
    pub tokens_per_pass: Option<f64>,
    /// The mean use of the GPUs, from 0 to 1.
    pub gpu_use: Option<f64>,
    /// The mean power that all the GPUs drew together.
    pub gpu_watts: Option<f64>,
}

impl ServerFigures {
    /// Whether the KV cache was full, or preempted some of this many `requests`.
    pub(crate) fn is_kv_cache_full(self, requests: f64) -> bool {
        let preempts =
            self.preemptions.is_some_and(|count| count >= (requests * PREEMPTIONS_PER_REQUEST).max(1.0));
        preempts || self.kv_use.is_some_and(|used| used >= FULL_CACHE)
    }
}

impl Source {
    /// Adds the scrape that was made at `at`.
    pub fn add(&mut self, at: Time, reading: &Reading) {
        let has_fallen =
            |(series, value): (&Series, &f64)| series.is_total() && self.last.get(series) > Some(value);
        let is_reset = reading.iter().any(has_fallen);
        for (&series, &value) in reading {
            // A total may cover several engines, of which only some have restarted. So the rise across a reset is
            // unknown.
            let rise = self
                .last
                .get(&series)
                .filter(|_| !is_reset && at <= self.last_at + MAX_INTERVAL)
                .map(|last| value - last);
            let kept = if series.is_total() { rise } else { Some(value) };
            self.series.entry(series).or_default().extend(kept.map(|value| (at, value)));
        }
        self.last.clone_from(reading);
        self.last_at = at;
        self.scrapes += 1;
        self.resets += usize::from(is_reset);
    }

    /// Notes a scrape that failed.
    pub fn fail(&mut self, why: &str) {
        self.failures += 1;
        self.first_failure.get_or_insert_with(|| why.into());
    }

    /// Whether the totals come from several servers in turn, and so mean nothing.
    pub(crate) fn is_erratic(&self) -> bool {
        self.resets > MAX_RESETS
    }

    /// The mean of a gauge, or the rise of a total, from `from` to `until`. The outer `None` means that this source
    /// lacks the series, and the inner one that it has no value in that time.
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
    /// The source with this index, which is added if it is new.
    pub fn source(&mut self, number: u32) -> &mut Source {
        self.0.entry(number).or_default()
    }

    /// Each source that has been scraped, with its index.
    pub fn sources(&self) -> impl Iterator<Item = (usize, &Source)> {
        self.0.iter().map(|(&number, source)| (number as usize, source))
    }

    /// Each scrape's time, with the requests that the server was serving or had queued. It is empty unless a single source
    /// counts them, because the scrapes of several sources have different times.
    pub(crate) fn requests_held(&self) -> Vec<(Time, f64)> {
        let counting = self.0.values().filter_map(|source| {
            source.series.get(&Series::Running).zip(source.series.get(&Series::Waiting))
        });
        let [(running, waiting)] = counting.collect::<Vec<_>>()[..] else { return Vec::new() };
        running.iter().zip(waiting).filter(|(a, b)| a.0 == b.0).map(|(a, b)| (a.0, a.1 + b.1)).collect()
    }

    /// The figures from `from` to `until`. A figure is missing if any source that has its series gave no scrape in
    /// that time.
    pub fn over(&self, from: Time, until: Time) -> ServerFigures {
        let joined = |series: Series, join: fn(f64, f64) -> f64| {
            let each = self.0.values().filter_map(|source| source.over(series, from, until));
            each.reduce(|a, b| Some(join(a?, b?))).flatten()
        };
        let sum = |series: Series| joined(series, |a, b| a + b);
        let per = |part: Series, whole: Series| ratio(sum(part)?, sum(whole)?);
        // A frontend counts the same requests as the engines behind it, so its series are used only if the engines'
        // are missing.
        let is_reported = |series: Series| self.0.values().any(|source| source.series.contains_key(&series));
        let of_engines_or =
            |engines: Series, frontends: Series| sum(if is_reported(engines) { engines } else { frontends });
        let cache_hit_rate = match is_reported(Series::CacheHits) {
            true => per(Series::CacheHits, Series::CacheQueries),
            false => per(Series::FrontendCacheHits, Series::FrontendCacheQueries),
        };
        // A server that imitates another's metric names may use other units, so a share above 1 is dropped.
        let is_a_share = |share: &f64| *share <= 1.0 + 1e-9;
        // A method such as n-gram lookup has no draft in many passes, so the drafts are only a stand-in for the passes.
        let passes = if is_reported(Series::DecodePasses) { Series::DecodePasses } else { Series::Drafts };
        ServerFigures {
            running: of_engines_or(Series::Running, Series::FrontendRunning),
            waiting: of_engines_or(Series::Waiting, Series::FrontendWaiting),
            kv_use: joined(Series::KvUse, f64::max).filter(is_a_share),
            cache_hit_rate: cache_hit_rate.filter(is_a_share),
            preemptions: sum(Series::Preemptions),
            queue_ms: per(Series::QueueSeconds, Series::Queued).map(|seconds| seconds * 1e3),
            prefill_ms: per(Series::PrefillSeconds, Series::Prefilled).map(|seconds| seconds * 1e3),
            tokens_per_pass: per(Series::AcceptedDraftTokens, passes).map(|accepted| 1.0 + accepted).or_else(
                || {
                    average(
                        self.0
                            .values()
                            .filter_map(|source| source.over(Series::TokensPerPass, from, until)?),
                    )
                },
            ),
            gpu_use: per(Series::GpuUse, Series::Gpus).filter(is_a_share),
            gpu_watts: sum(Series::GpuWatts),
        }
    }
}
