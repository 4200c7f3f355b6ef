//! The lines of `events.jsonl`, which hold everything about a run that is not the record of a request.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::batch::{EngineState, Round};
use super::import::{Given, Source};
use super::job::{Loss, Task};
use super::metrics::Reading;
use super::model::ModelState;
use super::record::Record;
use super::step::StepKind;
use super::workload_info::WorkloadInfo;
use crate::base::text::Invalid;
use crate::base::units::{Time, millis};
use crate::plan::metric::Metric;

keywords! {
    /// Why a step or a run ended.
    pub enum Cause: "a cause" {
        /// It ran as planned.
        Done = "done",
        /// A sweep ended the step early, because so many requests had missed that it could no longer pass.
        PlainlyFailed = "plainly_failed",
        /// A tune ended the sweep early, because it knew enough about its candidate.
        Decided = "decided",
        /// `max_time` was reached.
        MaxTime = "max_time",
        /// `max_requests` was reached.
        MaxRequests = "max_requests",
        /// `max_total_tokens` was reached.
        MaxTotalTokens = "max_total_tokens",
        /// `max_cost` was reached.
        MaxCost = "max_cost",
        /// More requests failed than `max_errors` allows.
        MaxErrors = "max_errors",
        /// The server could no longer be connected to.
        Unreachable = "unreachable",
        /// The server stopped sending anything.
        Silent = "silent",
        /// One request after another failed.
        NothingSucceeds = "nothing_succeeds",
        /// The generator fell too far behind to go on.
        Generator = "generator",
        /// A sweep with no limit saw a rate-limit header that no trial request had shown, so the server may bill.
        PaidApi = "paid_api",
        /// A task of the job died, or was cut off.
        TaskLost = "task_lost",
        /// The run folder could not be written.
        Disk = "disk",
        /// The user interrupted the run.
        Interrupted = "interrupted",
    }
}

keywords! {
    /// How a run ended. If several apply, the latest variant counts.
    pub enum Status: "a status" {
        /// The run ended as planned, or at one of its limits.
        Complete = "complete",
        /// A fault of the server or of loadline ended the run.
        Failed = "failed",
        /// The run was interrupted, or has no recorded end.
        Interrupted = "interrupted",
    }
}

impl Cause {
    /// Whether a limit on time, requests, tokens or cost was reached.
    pub(crate) fn is_limit(self) -> bool {
        matches!(self, Self::MaxTime | Self::MaxRequests | Self::MaxTotalTokens | Self::MaxCost)
    }

    /// Whether the server stopped serving.
    pub(crate) fn is_death(self) -> bool {
        matches!(self, Self::Unreachable | Self::Silent | Self::NothingSucceeds)
    }

    /// The status of a run that ends for this cause.
    pub fn status(self) -> Status {
        match self {
            Self::Done
            | Self::PlainlyFailed
            | Self::Decided
            | Self::MaxTime
            | Self::MaxRequests
            | Self::MaxTotalTokens
            | Self::MaxCost => Status::Complete,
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
        /// The search had used up its share of `max_requests`, `max_total_tokens` or `max_cost`.
        Allowance = "allowance",
        /// The server took more than its stated rate limit can sustain, and the limit's burst was not used up.
        RateLimit = "rate_limit",
        /// The server kept up with `max_rate`.
        MaxRate = "max_rate",
        /// The search reached `max_concurrency`.
        MaxConcurrency = "max_concurrency",
        /// The generator could make no more load.
        Generator = "generator",
        /// The server stopped serving before the search had ended.
        Died = "died",
        /// Replies had become too slow to go on before the search had found the peak.
        Latency = "latency",
        /// The server took all the users of `--peak fixed` without slowing much.
        FixedConcurrency = "fixed_concurrency",
    }
}

/// A stretch of the run's time in which the server or the generator did no work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    /// The start of the pause.
    #[serde(rename = "from_ms", with = "millis")]
    pub from: Time,
    /// The end of the pause.
    #[serde(rename = "until_ms", with = "millis")]
    pub until: Time,
}

impl Pause {
    /// The backlog of a pause is taken to last this many times as long as the pause. A server at 90% of its capacity
    /// needs that long to catch up: 0.9 / (1 − 0.9) = 9.
    const CATCH_UP: u32 = 9;

    /// The length of the pause.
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

/// A search's estimate of the server's capacity so far.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct Capacity {
    /// The most requests a second that the server completes.
    pub rps: f64,
    /// The lower end of the 95% interval.
    pub low: Option<f64>,
    /// The upper end of the 95% interval. A lower bound has none.
    pub high: Option<f64>,
    /// The output tokens a second at capacity.
    pub output_tps: Option<f64>,
    /// The number of requests in flight at which the capacity was found.
    pub users: Option<u64>,
    /// Why `rps` is only a lower bound. It is `None` if the server was saturated.
    pub bound: Option<Bound>,
}

/// One line of `events.jsonl`. Steps are numbered from zero, and times count from the start of the run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// The run begins.
    Start {
        /// The format of the run folder.
        format: u32,
        /// The version of loadline.
        version: String,
        /// The time of day at the start, counted from the Unix epoch.
        #[serde(rename = "unix_ms", with = "millis")]
        since_epoch: Duration,
        /// What the server seems to be, such as `vLLM 0.32.0`.
        server: Option<String>,
        /// The credentials that were left out of the saved plan, such as `the header Authorization`.
        #[serde(default)]
        withheld: Vec<String>,
        /// What was learnt about the workload before the run.
        #[serde(default)]
        workload: Box<WorkloadInfo>,
    },
    /// The time of day has jumped, as it does when a machine sleeps.
    Clock {
        /// The time of day from which the run's times now count.
        #[serde(rename = "unix_ms", with = "millis")]
        since_epoch: Duration,
    },
    /// A step begins, and its load is set.
    Step {
        /// The number of the step.
        step: u32,
        /// When the load was set.
        #[serde(rename = "at_ms", with = "millis")]
        at: Time,
        /// What the step is for.
        kind: StepKind,
        /// The planned requests a second, if the rate is constant and finite.
        rate: Option<f64>,
        /// The number of users, in a closed load.
        concurrency: Option<u64>,
        /// A sweep chose this load to narrow the interval of the SLO load.
        #[serde(default)]
        refines: bool,
        /// The round of a batch that this step is.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        round: Option<Round>,
    },
    /// An engine of a batch has started, or has failed. The event replaces any earlier one for that engine.
    Engine {
        /// The index of the engine among the plan's variants.
        engine: usize,
        /// What is known about the engine.
        #[serde(flatten)]
        state: EngineState,
    },
    /// A step's window opens.
    Window {
        /// The number of the step.
        step: u32,
        /// The start of the window.
        #[serde(rename = "from_ms", with = "millis")]
        from: Time,
    },
    /// A step's window has closed. The window is empty if the step ended in its warm-up.
    StepEnd {
        /// The number of the step.
        step: u32,
        /// The start of the window.
        #[serde(rename = "from_ms", with = "millis")]
        from: Time,
        /// The end of the window.
        #[serde(rename = "until_ms", with = "millis")]
        until: Time,
        /// Why the step ended.
        cause: Cause,
    },
    /// The run's counters, written once a second.
    Tick {
        /// When the counters were read.
        #[serde(rename = "at_ms", with = "millis")]
        at: Time,
        /// The requests written since the start.
        sent: u64,
        /// The requests ended since the start.
        ended: u64,
        /// The requests in flight now.
        in_flight: u64,
        /// The useful output tokens since the start.
        tokens: i64,
        /// The generator's worst lag since the last tick.
        #[serde(rename = "lag_ms", with = "millis")]
        lag: Duration,
        /// An estimate of how much longer the run will take.
        #[serde(rename = "left_ms", with = "millis::optional", default)]
        left: Option<Duration>,
    },
    /// The trial request of a class, which is not among the records.
    Trial(Box<Record>),
    /// One scrape of a server's metrics.
    Metrics {
        /// The index of the source among the plan's metrics URLs.
        source: u32,
        /// When the scrape was made.
        #[serde(rename = "at_ms", with = "millis")]
        at: Time,
        /// The values that were read.
        values: Reading,
    },
    /// A scrape failed.
    NoMetrics {
        /// The index of the source among the plan's metrics URLs.
        source: u32,
        /// Why the scrape failed.
        why: String,
    },
    /// A task of the job has joined. The event replaces any earlier one for that rank.
    Task(Task),
    /// A task was lost, so the step under way lacks that task's requests.
    TaskLost(Loss),
    /// Another tool made the run.
    Imported(Source),
    /// The figures of an imported step that has no records.
    Given {
        /// The number of the step.
        step: u32,
        /// The figures as the other tool gave them.
        figures: Box<Given>,
    },
    /// The search has a new estimate of the capacity, which replaces any earlier one.
    Capacity(Capacity),
    /// A sweep has fitted a model to the server, or has begun or ceased to try. The event replaces any earlier one.
    Model {
        /// The model, or why there is none.
        state: ModelState,
    },
    /// loadline did not run for a while, as when it is suspended, and sent or read requests late.
    GeneratorPause(Pause),
    /// In a sweep, the server served nothing for far longer than its replies explain, or dropped its connections.
    ServerPause(Pause),
    /// A sweep has shortened a phase, so as to stay within a limit on time, requests or tokens.
    Hurried,
    /// The run ends.
    End {
        /// When the run ended.
        #[serde(rename = "at_ms", with = "millis")]
        at: Time,
        /// Why the run ended.
        cause: Cause,
        /// The number of records that the run wrote, all of them before this event.
        #[serde(default)]
        records: Option<u64>,
    },
}

pub(crate) fn impossible_figure() -> Invalid {
    Invalid::new("the event has an impossible figure", "The file is damaged; restore it")
}

impl Event {
    /// Refuses figures that no run can have written.
    pub fn check(&self) -> Result<(), Invalid> {
        let are_sizes =
            |figures: &[Option<f64>]| figures.iter().flatten().all(|figure| (0.0..1e15).contains(figure));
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
                    && Metric::ALL.iter().filter_map(|&metric| latency[metric]).all(|figure| {
                        are_sizes(&[Some(figure.mean), Some(figure.p50), figure.p90, figure.p95, figure.p99])
                    })
            }
            _ => true,
        };
        is_possible.then_some(()).ok_or_else(impossible_figure)
    }

    /// A tick with no counts, which shows that a run is alive before it has sent any load.
    pub fn first_tick(at: Time) -> Self {
        Self::Tick { at, sent: 0, ended: 0, in_flight: 0, tokens: 0, lag: Duration::ZERO, left: None }
    }
}
