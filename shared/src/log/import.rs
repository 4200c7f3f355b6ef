//! What a run that another tool made has beside its records, or in place of them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::outcomes::Requests;
use crate::base::stats::Distribution;
use crate::plan::metric::PerMetric;

/// Where an imported run came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    /// Such as `GuideLLM 0.8.1`.
    pub tool: String,
    /// Their names alone.
    pub files: Vec<String>,
    /// Whether they say when each request fell due.
    pub has_delays: bool,
}

/// A step's figures as the tool worked them out, where its file lacks the requests.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Given {
    pub requests: Requests,
    pub achieved_rps: Option<f64>,
    pub output_tps: Option<f64>,
    pub ttft_ms: Option<Distribution>,
    pub answer_ms: Option<Distribution>,
    pub tpot_ms: Option<Distribution>,
    pub itl_ms: Option<Distribution>,
    pub e2el_ms: Option<Distribution>,
    pub input_tokens: Option<Distribution>,
    pub output_tokens: Option<Distribution>,
    /// Of prompts and of replies, which a file may give without their distributions.
    pub mean_tokens: [Option<f64>; 2],
}

impl Given {
    /// The distribution of each metric that the tool gave.
    pub(crate) fn latency(&self) -> PerMetric<Option<Distribution>> {
        let Self { ttft_ms: ttft, answer_ms: answer, tpot_ms: tpot, itl_ms: itl, e2el_ms: e2el, .. } = *self;
        PerMetric { ttft, answer, tpot, itl, e2el, ..PerMetric::default() }
    }

    pub fn mean_lengths(&self) -> [Option<f64>; 2] {
        let of = |spread: Option<Distribution>| Some(spread?.mean);
        [of(self.input_tokens).or(self.mean_tokens[0]), of(self.output_tokens).or(self.mean_tokens[1])]
    }
}
