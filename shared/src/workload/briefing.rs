//! What is learnt of a workload before the run: from its files, its tokenizer and the probe.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::warning::Warning;

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Briefing {
    pub lengths: Lengths,
    /// What each file holds, in words.
    pub files: Vec<String>,
    pub warnings: Vec<Warning>,
    /// What the requests before the run used.
    pub probe_tokens: u64,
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
