//! What a run folder says of a run that another tool made.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::outcomes::Requests;
use crate::base::stats::Distribution;
use crate::plan::metric::PerMetric;

/// Where an imported run came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    /// The tool and its version, such as `GuideLLM 0.8.1`.
    pub tool: String,
    /// The names of the imported files, without their folders.
    pub files: Vec<String>,
    /// Whether the files say when each request fell due.
    pub has_delays: bool,
}

/// A step's figures as another tool worked them out. They are used where the tool's file lacks the single requests.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Given {
    /// The number of requests, by outcome.
    pub requests: Requests,
    /// The successes a second.
    pub achieved_rps: Option<f64>,
    /// The output tokens a second.
    pub output_tps: Option<f64>,
    /// The time to the first token.
    pub ttft_ms: Option<Distribution>,
    /// The time to the first token that is not reasoning.
    pub answer_ms: Option<Distribution>,
    /// The time per output token.
    pub tpot_ms: Option<Distribution>,
    /// The gaps between chunks.
    pub itl_ms: Option<Distribution>,
    /// The end-to-end latency.
    pub e2el_ms: Option<Distribution>,
    /// The lengths of the prompts.
    pub input_tokens: Option<Distribution>,
    /// The lengths of the replies.
    pub output_tokens: Option<Distribution>,
    /// The mean lengths of the prompts and of the replies, which a file may give without their distributions.
    pub mean_tokens: [Option<f64>; 2],
}

impl Given {
    /// The distribution of each metric that the tool gave.
    pub(crate) fn latency(&self) -> PerMetric<Option<Distribution>> {
        let Self { ttft_ms: ttft, answer_ms: answer, tpot_ms: tpot, itl_ms: itl, e2el_ms: e2el, .. } = *self;
        PerMetric { ttft, answer, tpot, itl, e2el, ..PerMetric::default() }
    }

    /// The mean lengths of the prompts and of the replies, from the distributions or else from `mean_tokens`.
    pub fn mean_lengths(&self) -> [Option<f64>; 2] {
        let of = |spread: Option<Distribution>| Some(spread?.mean);
        [of(self.input_tokens).or(self.mean_tokens[0]), of(self.output_tokens).or(self.mean_tokens[1])]
    }
}
