//! What is learnt of a workload before the run: from its files, its tokenizer and the probe.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::warning::WarningText;

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadInfo {
    pub lengths: Lengths,
    /// What each file holds, in words.
    pub files: Vec<String>,
    /// The digest of the rows that were read from each class's dataset, by the class's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub data_digests: BTreeMap<String, String>,
    /// The digest of the requests that were read from the trace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_digest: Option<String>,
    /// Some of the trace's rows give their own text, which is as private as a dataset's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub trace_has_text: bool,
    pub warnings: Vec<WarningText>,
    /// What the requests before the run used.
    pub probe_tokens: u64,
    /// The rate limits that the server's headers state, each converted to requests of this workload.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rate_limits: Vec<StatedLimit>,
    /// The server is a recognised engine at a private address, so a sweep of it needs no limit.
    #[serde(skip)]
    pub is_private_engine: bool,
}

/// A rate limit, in requests of the run's workload. A full period's allowance may be used in one burst.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct StatedLimit {
    /// The number of requests that one period allows.
    pub requests: f64,
    /// The length of the period, in seconds.
    pub period_s: f64,
}

impl StatedLimit {
    /// The requests a second that the limit allows once its burst is spent.
    pub fn sustained_rps(self) -> f64 {
        self.requests / self.period_s
    }
}

keywords! {
    /// How a synthetic prompt comes by its length.
    #[derive(Default)]
    pub enum Basis: "a basis of lengths" {
        /// A word is taken to be a token.
        #[default]
        Words = "words",
        /// The server's usage said how many tokens a word is.
        Calibrated = "calibrated",
        Tokenizer = "tokenizer",
    }
}

/// An asked length never counts the chat template or special tokens.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Lengths {
    pub basis: Basis,
    /// Its name on the hub, or its file's or folder's.
    pub tokenizer: Option<String>,
    pub tokens_per_word: Option<f64>,
    /// What the server adds to a prompt of one message, if the probe showed that.
    pub template_tokens: Option<u32>,
}
