//! What is learnt about a workload before the run, from its files, its tokenizer and the probe.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tokens::Tokens;
use super::warning::WarningText;

/// What is known about a run's workload at its start.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadInfo {
    /// How the lengths of prompts were counted.
    pub lengths: Lengths,
    /// What each file holds, in words.
    pub files: Vec<String>,
    /// The digest of the rows that were read from each class's dataset, by the class's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub data_digests: BTreeMap<String, String>,
    /// The names of the classes whose datasets have images, audio or video.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub classes_with_media: BTreeSet<String>,
    /// The digest of the requests that were read from the trace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_digest: Option<String>,
    /// Some of the trace's rows give their own text, which is as private as a dataset's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub trace_has_text: bool,
    /// The warnings that were given before the run.
    pub warnings: Vec<WarningText>,
    /// The tokens that the probe's requests used.
    pub probe_tokens: u64,
    /// The part of `probe_tokens` that was in replies.
    pub probe_output_tokens: u64,
    /// The rate limits that the server's headers state, each converted to requests of this workload.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rate_limits: Vec<StatedLimit>,
    /// The most tokens of a prompt and its reply, if the server states that for the model of every class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_window: Option<u64>,
    /// The server is a recognised engine at a private address, so a sweep of it needs no limit.
    #[serde(skip)]
    pub is_private_engine: bool,
}

impl WorkloadInfo {
    /// The tokens that the probe may be billed for.
    pub fn billed_for_probe(&self) -> Tokens {
        let output = self.probe_output_tokens;
        Tokens { input: self.probe_tokens.saturating_sub(output), cached: 0, output }
    }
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
    /// How the length of a synthetic prompt is counted.
    #[derive(Default)]
    pub enum Basis: "a basis of lengths" {
        /// Each word is taken to be one token.
        #[default]
        Words = "words",
        /// The server's usage showed how many tokens a word is.
        Calibrated = "calibrated",
        /// A tokenizer counts the tokens exactly.
        Tokenizer = "tokenizer",
    }
}

/// How the lengths of prompts were counted. A length that a plan asks for never includes the chat template or special
/// tokens.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Lengths {
    /// The method of counting.
    pub basis: Basis,
    /// The tokenizer's name on the hub, or the name of its file or folder.
    pub tokenizer: Option<String>,
    /// The tokens in one synthetic word, if the probe measured that.
    pub tokens_per_word: Option<f64>,
    /// The tokens that the server adds to a prompt of one message, if the probe showed that.
    pub template_tokens: Option<u32>,
}
