//! Totals over a step's successes of what is not output tokens: texts, audio, prompt tokens and forward passes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::log::record::Record;

/// The work in the successes that ended in a window. A total is `None` if some success did not count that work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Completed {
    /// The texts that were embedded or reranked.
    pub items: Option<u64>,
    /// The audio that was transcribed or spoken.
    pub audio: Option<Duration>,
    /// The prompt tokens, as the server counted them.
    pub input_tokens: Option<u64>,
}

impl Default for Completed {
    fn default() -> Self {
        Self { items: Some(0), audio: Some(Duration::ZERO), input_tokens: Some(0) }
    }
}

impl Completed {
    pub(super) fn add(&mut self, success: &Record) {
        let plus = |total: Option<u64>, more: Option<u32>| Some(total? + u64::from(more?));
        self.items = plus(self.items, success.items);
        self.audio = self.audio.zip(success.audio).map(|(total, more)| total.saturating_add(more));
        self.input_tokens = plus(self.input_tokens, success.input_tokens);
    }
}

/// The tokens after the first of some replies, and the forward passes that made them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Passes {
    /// The number of tokens.
    pub tokens: u64,
    /// The number of passes, in which a pass that serves several replies counts once for each.
    pub passes: u64,
}

/// What the measured successes show of speculative decoding.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct DecodePasses {
    /// The passes by the server's count of accepted tokens. Each pass adds one token of the model's own to those.
    pub by_count: Passes,
    /// Whether any reply had such a count. llama.cpp leaves it out of a reply for which nothing was drafted.
    pub has_counts: bool,
    /// The passes if each chunk is one pass.
    pub by_chunks: Passes,
}

impl DecodePasses {
    pub(super) fn add(&mut self, success: &Record) {
        let Some(tokens @ 2..) = success.output_tokens.filter(|_| success.has_usage()) else { return };
        let later_tokens = u64::from(tokens - 1);
        let accepted = success.accepted_draft_tokens.unwrap_or(0);
        self.has_counts |= success.accepted_draft_tokens.is_some();
        self.by_count.tokens += later_tokens;
        self.by_count.passes += later_tokens.saturating_sub(accepted.into()).max(1);
        // Hidden reasoning has tokens without chunks, and a buffering proxy may join chunks.
        if success.tpot.is_some() && success.reasoning_tokens.unwrap_or(0) == 0 && success.chunks > 1 {
            self.by_chunks.tokens += later_tokens;
            self.by_chunks.passes += u64::from(success.chunks - 1);
        }
    }
}
