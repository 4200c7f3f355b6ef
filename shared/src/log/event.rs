//! What records cannot say: a line of `events.jsonl`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::batch::{EngineState, Round};
use super::import::{Given, Source};
use super::job::{Loss, Task};
use super::metrics::Reading;
use super::record::Record;
use super::step::StepKind;
use super::workload_info::WorkloadInfo;
use crate::base::text::Invalid;
use crate::base::units::{Time, millis};
use crate::plan::metric::Metric;

keywords! {
    /// Why a step or a run ended.
    pub enum Cause: "a cause" {
        Done = "done",
        /// A step of a sweep, so many of whose requests had missed that the rest could not save it.
        PlainlyFailed = "plainly_failed",
        MaxTime = "max_time",
        MaxRequests = "max_requests",
        MaxTotalTokens = "max_total_tokens",
        MaxErrors = "max_errors",
        Unreachable = "unreachable",
        Silent = "silent",
        NothingSucceeds = "nothing_succeeds",
        /// The generator fell too far behind to go on.
        Generator = "generator",
        /// A sweep with no limit met a rate-limit header, which no trial request had shown.
        PaidApi = "paid_api",
        /// A task of the job died, or was cut off.
        TaskLost = "task_lost",
        /// The run folder could not be written.
        Disk = "disk",
        Interrupted = "interrupted",
    }
}

keywords! {
    /// Later variants outrank earlier ones.
    pub enum Status: "a status" {
        Complete = "complete",
        Failed = "failed",
        Interrupted = "interrupted",
    }
}

impl Cause {
    /// Whether a limit on time, requests or tokens was reached.
    pub(crate) fn is_limit(self) -> bool {
        matches!(self, Self::MaxTime | Self::MaxRequests | Self::MaxTotalTokens)
    }

    /// Whether the server stopped serving.
    pub(crate) fn is_death(self) -> bool {
        matches!(self, Self::Unreachable | Self::Silent | Self::NothingSucceeds)
    }

    pub fn status(self) -> Status {
        match self {
            Self::Done | Self::PlainlyFailed | Self::MaxTime | Self::MaxRequests | Self::MaxTotalTokens => {
                Status::Complete
            }
            Self::MaxErrors
            | Self::Unreachable
            | Self::Silent
            | Self::NothingSucceeds
            | Self::Generator
            | Self::PaidApi
            | Self::TaskLost
            | Self::Disk => Status::Failed,
            Self::Interrupted => Status::Interrupted,
        }
    }
}

keywords! {
    /// Why a capacity is only a lower bound.
    pub enum Bound: "a bound" {
        /// The search had not ended.
        Unfinished = "unfinished",
        /// The search had used up its share of `max_time`.
        MaxTime = "max_time",
        /// The search had used up its share of `max_requests` or `max_total_tokens`.
        Allowance = "allowance",
        /// The server took more than its stated rate limit allows for long, and the limit's burst was not spent.
        RateLimit = "rate_limit",
        MaxRate = "max_rate",
        MaxConcurrency = "max_concurrency",
        Generator = "generator",
        /// The server stopped serving before the search had ended.
        Died = "died",
        /// Replies had become too slow to go on before the search had found the peak.
        Latency = "latency",
        /// The server took the whole flood of `--peak fixed` without slowing much.
        FixedConcurrency = "fixed_concurrency",
    }
}

/// A stretch of the run's time in which the server or the generator did no work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    #[serde(rename = "from_ms", with = "millis")]
    pub from: Time,
    #[serde(rename = "until_ms", with = "millis")]
    pub until: Time,
}

impl Pause {
    /// The backlog of a pause is taken to last this many times as long as the pause. That is how long a server
    /// at 90% of its capacity takes to catch up.
    const CATCH_UP: u32 = 9;

    pub fn length(self) -> Duration {
        self.until.saturating_sub(self.from)
    }

    /// Whether any of the pause lies between `from` and `until`.
    pub(crate) fn overlaps(self, from: Time, until: Time) -> bool {
        self.from <= until && from <= self.until
    }

    /// The part of the pause that lies between `from` and `until`, if any does.
    pub fn within(self, from: Time, until: Time) -> Option<Self> {
        self.overlaps(from, until).then(|| Self { from: self.from.max(from), until: self.until.min(until) })
    }

    /// The pause together with the time that its backlog may last.
    pub(crate) fn with_backlog(self) -> Self {
        Self { until: self.until.saturating_add(self.length().saturating_mul(Self::CATCH_UP)), ..self }
    }
}

/// A search's answer so far.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct Capacity {
    pub rps: f64,
    /// Its 95% interval. A lower bound has no `high`.
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub output_tps: Option<f64>,
    /// The requests in flight at which it was found.
    pub users: Option<u64>,
    /// `None` if the server was saturated.
    pub bound: Option<Bound>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Start {
        format: u32,
        version: String,
        #[serde(rename = "unix_ms", with = "millis")]
        since_epoch: Duration,
        server: Option<String>,
        /// The credentials that the saved plan lacks, such as `the header Authorization`.
        #[serde(default)]
        withheld: Vec<String>,
        #[serde(default)]
        workload: Box<WorkloadInfo>,
    },
    /// The time of day has jumped, as it does when a machine sleeps. The run's times now count from this one.
    Clock {
        #[serde(rename = "unix_ms", with = "millis")]
        since_epoch: Duration,
    },
    /// The load is set. Steps are numbered from zero, in order.
    Step {
        step: u32,
        #[serde(rename = "at_ms", with = "millis")]
        at: Time,
        kind: StepKind,
        rate: Option<f64>,
        concurrency: Option<u64>,
        /// A sweep chose its load to narrow the SLO load.
        #[serde(default)]
        refines: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        round: Option<Round>,
    },
    /// An engine of a batch has been started, or has failed. It replaces any earlier one of that engine.
    Engine {
        engine: usize,
        #[serde(flatten)]
        state: EngineState,
    },
    /// The step's window opens.
    Window {
        step: u32,
        #[serde(rename = "from_ms", with = "millis")]
        from: Time,
    },
    /// The step's window is final. It is empty if the step ended in its warm-up.
    StepEnd {
        step: u32,
        #[serde(rename = "from_ms", with = "millis")]
        from: Time,
        #[serde(rename = "until_ms", with = "millis")]
        until: Time,
        cause: Cause,
    },
    /// Once a second. The counts are totals since the start; `lag` is the worst since the last tick.
    Tick {
        #[serde(rename = "at_ms", with = "millis")]
        at: Time,
        sent: u64,
        ended: u64,
        in_flight: u64,
        tokens: i64,
        #[serde(rename = "lag_ms", with = "millis")]
        lag: Duration,
        /// A guess at how long the run will go on.
        #[serde(rename = "left_ms", with = "millis::optional", default)]
        left: Option<Duration>,
    },
    /// A class's trial request, which has no line among the records.
    Trial(Box<Record>),
    /// What a source of metrics said. Sources are numbered from zero, as the plan lists them.
    Metrics {
        source: u32,
        #[serde(rename = "at_ms", with = "millis")]
        at: Time,
        values: Reading,
    },
    NoMetrics {
        source: u32,
        why: String,
    },
    /// A task of the job that makes the load. It replaces any earlier one of that rank.
    Task(Task),
    /// The step under way lacks its requests.
    TaskLost(Loss),
    /// Another tool made the run.
    Imported(Source),
    /// The figures of an imported step that has no records.
    Given {
        step: u32,
        figures: Box<Given>,
    },
    /// Replaces any earlier one.
    Capacity(Capacity),
    /// loadline did not run for a while, as when it is suspended, and sent or read requests late.
    GeneratorPause(Pause),
    /// In a sweep, the server served nothing for far longer than its replies explain, or dropped its connections.
    ServerPause(Pause),
    /// A sweep has shortened a phase, so as to stay within a limit on time, requests or tokens.
    Hurried,
    End {
        #[serde(rename = "at_ms", with = "millis")]
        at: Time,
        cause: Cause,
        /// How many were written, all of them before this.
        #[serde(default)]
        records: Option<u64>,
    },
}

impl Event {
    /// Refuses figures that no run can have written.
    pub fn check(&self) -> Result<(), Invalid> {
        let are_sizes =
            |figures: &[Option<f64>]| figures.iter().flatten().all(|own| (0.0..1e15).contains(own));
        let is_possible = match *self {
            Self::Step { rate, .. } => are_sizes(&[rate]),
            Self::StepEnd { from, until, .. }
            | Self::GeneratorPause(Pause { from, until })
            | Self::ServerPause(Pause { from, until }) => from <= until,
            Self::Capacity(Capacity { rps, low, high, output_tps, .. }) => {
                are_sizes(&[Some(rps), low, output_tps])
                    && low.zip(high).is_none_or(|(low, high)| low <= high)
            }
            Self::Given { ref figures, .. } => {
                let latency = figures.latency();
                are_sizes(&[figures.achieved_rps, figures.output_tps])
                    && Metric::ALL
                        .iter()
                        .filter_map(|&metric| latency[metric])
                        .all(|own| are_sizes(&[Some(own.mean), Some(own.p50), own.p90, own.p95, own.p99]))
            }
            _ => true,
        };
        is_possible.then_some(()).ok_or_else(|| {
            Invalid::new("the event has an impossible figure", "The file is damaged; restore it")
        })
    }

    /// A sign of life from a run that has sent no load yet.
    pub fn first_tick(at: Time) -> Self {
        Self::Tick { at, sent: 0, ended: 0, in_flight: 0, tokens: 0, lag: Duration::ZERO, left: None }
    }
}
