//! The `[load]` table of a plan file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arrival::Arrival;
use super::pattern::{Pattern, Segment};
use super::values::{By, Effort, LoadKind, Method, Peak};
use crate::base::text::{List, some_number};
use crate::base::units::{Count, Rate, Share, Span, Speed};

const DEFAULT_SWEEP_STEPS: u32 = 8;
const DEFAULT_BATCH_SIZES: [u64; 3] = [1, 4, 16];
const DEFAULT_REPEATS: u64 = 3;

/// The load to offer. One of `kind`, `rate`, `concurrency`, `pattern` and `trace` says what the load is. A sweep
/// may also have a trace, whose requests it sends at its own rates.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LoadPlan {
    /// `sweep` finds the capacity and the SLO load.
    pub kind: Option<LoadKind>,
    /// Requests a second, with a step for each rate. `inf` sends all of `requests` at once.
    pub rate: Option<List<Rate>>,
    /// Numbers of users, with a step for each number. A user sends again when its reply ends.
    pub concurrency: Option<List<Count>>,
    /// Rates that follow each other without a drain: `20:10s,200:5s,20:30s`.
    pub pattern: Option<Pattern>,
    /// A file of requests to replay.
    pub trace: Option<String>,
    /// How many times faster than recorded the trace is replayed, with a step for each speed.
    pub speed: Option<List<Speed>>,
    /// The number of loads that a sweep measures up to capacity.
    #[serde(deserialize_with = "some_number")]
    pub steps: Option<u32>,
    /// What a sweep’s steps vary, and so the unit of its SLO load.
    pub by: Option<By>,
    /// How a sweep finds the SLO load.
    pub method: Option<Method>,
    /// How a sweep finds capacity.
    pub peak: Option<Peak>,
    /// How much time a sweep spends on narrowing its confidence intervals.
    pub effort: Option<Effort>,
    /// How often the ramp doubles its rate.
    pub doubling: Option<Span>,
    /// How far completions must fall short to end the ramp of `peak = "ramp"`, such as `25%`.
    pub shortfall: Option<Share>,
    /// Whether a sweep leaves out its last two steps, whose shorter and longer prompts make predictions more exact.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub skip_other_lengths: bool,
    /// How the gaps between requests vary: `poisson`, `constant` or `gamma:SHAPE`.
    pub arrival: Arrival,
    /// How long each step is measured.
    pub duration: Option<Span>,
    /// How many requests each step measures, in place of a duration.
    pub requests: Option<Count>,
    /// How long the load runs unmeasured before each step.
    pub warmup: Option<Span>,
    /// How many prompts a batch sends at once, with a round for each size.
    pub batch_size: Option<List<Count>>,
    /// How often each batch is measured, after one warm-up.
    pub repeats: Option<Count>,
}

impl LoadPlan {
    pub(crate) fn is_sweep(&self) -> bool {
        self.kind == Some(LoadKind::Sweep)
    }

    pub(super) fn sweep_steps(&self) -> u32 {
        self.steps.unwrap_or(DEFAULT_SWEEP_STEPS)
    }

    pub(super) fn batch_sizes(&self) -> Vec<u64> {
        match &self.batch_size {
            Some(List(sizes)) => sizes.iter().map(|size| size.get()).collect(),
            None => DEFAULT_BATCH_SIZES.into(),
        }
    }

    /// How often each batch is measured, with the default filled in.
    pub fn repeats(&self) -> u64 {
        self.repeats.map_or(DEFAULT_REPEATS, Count::get)
    }

    /// The number of steps that the keys list. A sweep lists none, since it chooses its loads as it runs.
    pub fn listed_steps(&self) -> usize {
        self.rates().count() + self.segments().len() + self.concurrencies().count() + self.replays()
    }

    /// The number of times that the trace is replayed.
    pub(super) fn replays(&self) -> usize {
        match &self.speed {
            _ if self.trace.is_none() || self.is_sweep() || self.concurrency.is_some() => 0,
            Some(List(speeds)) => speeds.len(),
            None => 1,
        }
    }

    pub(super) fn segments(&self) -> &[Segment] {
        self.pattern.as_ref().map_or(&[], Pattern::segments)
    }

    pub(super) fn rates(&self) -> impl Iterator<Item = f64> {
        self.rate.iter().flat_map(|list| &list.0).map(|rate| rate.get())
    }

    pub(super) fn concurrencies(&self) -> impl Iterator<Item = u64> {
        self.concurrency.iter().flat_map(|list| &list.0).map(|count| count.get())
    }
}
