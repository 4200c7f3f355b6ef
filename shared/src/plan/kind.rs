//! The kinds of run, each with only its own settings.

use std::time::Duration;

use super::arrival::Arrival;
use super::engines::Engine;
use super::file::PlanFile;
use super::load::LoadPlan;
use super::pattern::{Pattern, Segment};
use super::values::{By, Effort, LoadKind, Method, Mode, Peak};
use crate::base::text::List;
use crate::base::units::{Count, Rate, Share, Span, Speed};

/// What load a run offers.
#[derive(Debug, Clone, PartialEq)]
pub enum RunKind {
    /// A search for the capacity and the SLO load.
    Sweep(SweepOptions),
    /// An open load, with a step for each rate.
    Rates {
        /// The rates, in requests a second. An imported run may have none.
        rates: List<Rate>,
        /// How the gaps between requests vary.
        arrival: Arrival,
        /// The warm-up and the length of each step.
        timing: StepTiming,
    },
    /// A closed load, with a step for each number of users.
    Users {
        /// The numbers of users.
        counts: List<Count>,
        /// The arrivals that the tool of an imported run reported. loadline itself does not pace users.
        imported_arrival: Arrival,
        /// The path of a trace whose sessions the users send one after another.
        trace: Option<String>,
        /// The warm-up and the length of each step.
        timing: StepTiming,
    },
    /// Rates that follow each other without a drain.
    Pattern {
        /// The rates, and how long each lasts.
        pattern: Pattern,
        /// How the gaps between requests vary.
        arrival: Arrival,
        /// The warm-up before the first rate, or `None` to go by the server's latency.
        warmup: Option<Duration>,
    },
    /// The replay of recorded requests, with a step for each speed.
    Trace {
        /// The path of the trace.
        path: String,
        /// How many times faster than recorded each replay is, or `None` for one replay at the recorded pace.
        speeds: Option<List<Speed>>,
        /// The part of the trace that is measured.
        timing: StepTiming,
    },
    /// The same prompts, sent at once to each of several engines in turn.
    Batch(BatchOptions),
}

/// The settings of a sweep.
#[derive(Debug, Clone, PartialEq)]
pub struct SweepOptions {
    /// The number of loads that are measured up to capacity.
    pub steps: u32,
    /// Whether the steps vary the rate or the concurrency.
    pub by: By,
    /// How the SLO load is found, or `None` for the default.
    pub method: Option<Method>,
    /// How capacity is found.
    pub peak: Peak,
    /// How much time is spent on narrowing the confidence intervals.
    pub effort: Effort,
    /// How often the ramp doubles its rate, or `None` to go by the server's latency.
    pub doubling: Option<Duration>,
    /// How far completions must fall short to end [`Peak::Ramp`], or `None` for the search's default.
    pub shortfall: Option<Share>,
    /// Whether the sweep leaves out its steps of shorter and longer prompts.
    pub skip_other_lengths: bool,
    /// The path of a trace whose requests are sent at the sweep's own rates.
    pub trace: Option<String>,
    /// How the gaps between requests vary.
    pub arrival: Arrival,
    /// The warm-up and the length of each step.
    pub timing: StepTiming,
}

/// The settings of a batch.
#[derive(Debug, Clone, PartialEq)]
pub struct BatchOptions {
    /// The engines, in the order in which they are measured.
    pub engines: Vec<Engine>,
    /// The numbers of prompts that are sent at once.
    pub sizes: Vec<u64>,
    /// How often each size is measured, after one warm-up.
    pub repeats: u64,
}

/// The warm-up and the length of a step. What is `None` is left to the search, which knows the server's latency.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct StepTiming {
    /// How long the load runs before it is measured.
    pub warmup: Option<Duration>,
    /// How much of the load is measured.
    pub length: Option<StepLength>,
}

/// How much of a step's load is measured.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StepLength {
    /// The requests that fall due within this time.
    Duration(Duration),
    /// Exactly this many requests.
    Requests(Count),
}

impl StepTiming {
    /// The length of a step, if it is given as a time.
    pub fn duration(self) -> Option<Duration> {
        match self.length? {
            StepLength::Duration(duration) => Some(duration),
            StepLength::Requests(_) => None,
        }
    }

    /// The length of a step, if it is given as a number of requests.
    pub fn requests(self) -> Option<Count> {
        match self.length? {
            StepLength::Requests(requests) => Some(requests),
            StepLength::Duration(_) => None,
        }
    }
}

/// No load at all.
impl Default for RunKind {
    fn default() -> Self {
        Self::of(&PlanFile::default())
    }
}

impl RunKind {
    /// Takes the keys that the file's kind of run uses, and ignores the others.
    pub(super) fn of(file: &PlanFile) -> Self {
        let (load, arrival) = (file.load.clone(), file.load.arrival);
        let warmup = load.warmup.map(|span| span.0);
        let duration = load.duration.map(|span| StepLength::Duration(span.0));
        let timing = StepTiming { warmup, length: load.requests.map(StepLength::Requests).or(duration) };
        match (file.mode(), load) {
            (Some(Mode::Batch), load) => Self::Batch(BatchOptions {
                engines: file.engines.clone(),
                sizes: load.batch_sizes(),
                repeats: load.repeats(),
            }),
            (Some(Mode::Sweep), load) => Self::Sweep(SweepOptions {
                steps: load.sweep_steps(),
                by: load.by.unwrap_or_default(),
                method: load.method,
                peak: load.peak.unwrap_or_default(),
                effort: load.effort.unwrap_or_default(),
                doubling: load.doubling.map(|span| span.0),
                shortfall: load.shortfall,
                skip_other_lengths: load.skip_other_lengths,
                trace: load.trace,
                arrival,
                timing,
            }),
            (_, LoadPlan { rate: Some(rates), .. }) => Self::Rates { rates, arrival, timing },
            (_, LoadPlan { concurrency: Some(counts), trace, .. }) => {
                Self::Users { counts, imported_arrival: arrival, trace, timing }
            }
            (_, LoadPlan { pattern: Some(pattern), .. }) => Self::Pattern { pattern, arrival, warmup },
            (_, LoadPlan { trace: Some(path), speed: speeds, .. }) => Self::Trace { path, speeds, timing },
            _ => Self::Rates { rates: List(Vec::new()), arrival, timing },
        }
    }

    /// The `[load]` table that describes this run.
    pub(super) fn to_table(&self) -> LoadPlan {
        let timing = self.timing();
        let common = LoadPlan {
            trace: self.trace().map(Into::into),
            arrival: self.arrival(),
            duration: timing.duration().map(Span),
            requests: timing.requests(),
            warmup: timing.warmup.map(Span),
            ..LoadPlan::default()
        };
        match self.clone() {
            Self::Sweep(sweep) => LoadPlan {
                kind: Some(LoadKind::Sweep),
                steps: Some(sweep.steps),
                by: Some(sweep.by),
                method: sweep.method,
                peak: Some(sweep.peak),
                effort: Some(sweep.effort),
                doubling: sweep.doubling.map(Span),
                shortfall: sweep.shortfall,
                skip_other_lengths: sweep.skip_other_lengths,
                ..common
            },
            Self::Rates { rates, .. } => LoadPlan { rate: (!rates.0.is_empty()).then_some(rates), ..common },
            Self::Users { counts, .. } => LoadPlan { concurrency: Some(counts), ..common },
            Self::Pattern { pattern, .. } => LoadPlan { pattern: Some(pattern), ..common },
            Self::Trace { speeds, .. } => LoadPlan { speed: speeds, ..common },
            Self::Batch(batch) => LoadPlan {
                batch_size: Some(List(batch.sizes.into_iter().filter_map(Count::new).collect())),
                repeats: Count::new(batch.repeats),
                ..common
            },
        }
    }

    /// How the gaps between requests vary. A run that does not pace its requests has the default.
    pub fn arrival(&self) -> Arrival {
        match self {
            Self::Sweep(SweepOptions { arrival, .. })
            | Self::Rates { arrival, .. }
            | Self::Users { imported_arrival: arrival, .. }
            | Self::Pattern { arrival, .. } => *arrival,
            Self::Trace { .. } | Self::Batch(_) => Arrival::default(),
        }
    }

    /// The warm-up and the length that the user gave the steps.
    pub fn timing(&self) -> StepTiming {
        match self {
            Self::Sweep(SweepOptions { timing, .. })
            | Self::Rates { timing, .. }
            | Self::Users { timing, .. }
            | Self::Trace { timing, .. } => *timing,
            Self::Pattern { warmup, .. } => StepTiming { warmup: *warmup, length: None },
            Self::Batch(_) => StepTiming::default(),
        }
    }

    /// The path of the trace that the requests come from.
    pub fn trace(&self) -> Option<&str> {
        match self {
            Self::Sweep(SweepOptions { trace, .. }) | Self::Users { trace, .. } => trace.as_deref(),
            Self::Trace { path, .. } => Some(path),
            _ => None,
        }
    }

    /// The pattern, if the run is one.
    pub(crate) fn pattern(&self) -> Option<&Pattern> {
        let Self::Pattern { pattern, .. } = self else { return None };
        Some(pattern)
    }

    /// The segments of a pattern. Other kinds have none.
    pub(crate) fn segments(&self) -> &[Segment] {
        self.pattern().map_or(&[], Pattern::segments)
    }

    /// The speed of each replay of a trace. Other kinds have none.
    pub fn speeds(&self) -> Vec<f64> {
        match self {
            Self::Trace { speeds: Some(List(speeds)), .. } => {
                speeds.iter().map(|speed| speed.get()).collect()
            }
            Self::Trace { speeds: None, .. } => vec![1.0],
            _ => Vec::new(),
        }
    }

    /// The highest rate that the user listed, in requests a second.
    pub fn highest_rate(&self) -> Option<f64> {
        match self {
            Self::Rates { rates, .. } => rates.0.iter().map(|rate| rate.get()).reduce(f64::max),
            _ => self.segments().iter().map(|segment| segment.rate).reduce(f64::max),
        }
    }

    /// The number of steps that the user listed. A sweep and a batch list none.
    pub fn listed_steps(&self) -> usize {
        self.to_table().listed_steps()
    }
}
