//! What load is offered, and how its steps are sized.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arrival::Arrival;
use super::pattern::{Pattern, Segment};
use super::{By, Effort, LoadKind, Peak};
use crate::base::text::{List, some_number};
use crate::base::units::{Count, Rate, Share, Span, Speed};

/// One of `kind`, `rate`, `concurrency`, `pattern` and `trace` says what the load is. A sweep may have a
/// trace too, whose requests it sends at its own rates.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LoadPlan {
    /// `sweep` finds the capacity and the SLO load.
    pub kind: Option<LoadKind>,
    /// Requests a second, a step for each. `inf` sends `requests` at once.
    pub rate: Option<List<Rate>>,
    /// Users who each send again when their reply ends, a step for each.
    pub concurrency: Option<List<Count>>,
    /// Rates that follow each other without a drain: `20:10s,200:5s,20:30s`.
    pub pattern: Option<Pattern>,
    /// A file of requests to replay.
    pub trace: Option<String>,
    /// How many times faster than recorded the trace is replayed, a step for each.
    pub speed: Option<List<Speed>>,
    /// The loads that a sweep measures up to capacity.
    #[serde(deserialize_with = "some_number")]
    pub steps: Option<u32>,
    /// What a sweep’s steps vary, and so the unit of its SLO load.
    pub by: Option<By>,
    /// How a sweep finds capacity.
    pub peak: Option<Peak>,
    /// How much time a sweep spends on a narrower interval.
    pub effort: Option<Effort>,
    /// How often the ramp doubles its rate.
    pub doubling: Option<Span>,
    /// How far completions must fall short to end the ramp of `peak = "ramp"`, such as `25%`.
    pub shortfall: Option<Share>,
    /// `poisson`, `constant` or `gamma:SHAPE`.
    pub arrival: Arrival,
    /// How long each step is measured.
    pub duration: Option<Span>,
    /// How many requests each step measures, in place of a duration.
    pub requests: Option<Count>,
    /// Unmeasured load before each step.
    pub warmup: Option<Span>,
    /// The prompts that a batch sends at once, a round for each.
    pub batch_size: Option<List<Count>>,
    /// How often each batch is measured, after one warm-up.
    pub repeats: Option<Count>,
}

impl LoadPlan {
    pub fn is_sweep(&self) -> bool {
        self.kind == Some(LoadKind::Sweep)
    }

    pub fn steps(&self) -> u32 {
        self.steps.unwrap_or(8)
    }

    pub fn is_of_a_batch(&self) -> bool {
        self.batch_size.is_some() || self.repeats.is_some()
    }

    pub fn batch_sizes(&self) -> Vec<u64> {
        self.batch_size.as_ref().map_or(vec![1, 4, 16], |list| list.0.iter().map(|size| size.get()).collect())
    }

    pub fn repeats(&self) -> u64 {
        self.repeats.map_or(3, Count::get)
    }

    pub fn listed_steps(&self) -> usize {
        self.rates().count() + self.segments().len() + self.concurrencies().count() + self.speeds().len()
    }

    pub fn segments(&self) -> &[Segment] {
        self.pattern.as_ref().map_or(&[], Pattern::segments)
    }

    /// The speeds at which a trace is replayed, a step for each.
    pub fn speeds(&self) -> Vec<f64> {
        match &self.speed {
            _ if self.trace.is_none() || self.is_sweep() => Vec::new(),
            Some(list) => list.0.iter().map(|speed| speed.get()).collect(),
            None => vec![1.0],
        }
    }

    pub fn rates(&self) -> impl Iterator<Item = f64> {
        self.rate.iter().flat_map(|list| &list.0).map(|rate| rate.get())
    }

    pub(crate) fn concurrencies(&self) -> impl Iterator<Item = u64> {
        self.concurrency.iter().flat_map(|list| &list.0).map(|count| count.get())
    }
}
