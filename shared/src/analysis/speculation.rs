//! How many tokens a forward pass gives a request under speculative decoding.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::stats::ratio;
use crate::summary::server_metrics::ServerFigures;
use crate::summary::{DecodePasses, Passes, StepSummary};

/// Fewer tokens in a chunk than this may only be characters that take several tokens.
const MIN_SPECULATED_TOKENS: f64 = 1.2;

keywords! {
    /// What a figure on speculative decoding comes from.
    pub enum SpeculationSource: "a source of figures on speculative decoding" {
        /// The server's metrics, which cover all its clients.
        Metrics = "metrics",
        /// The count of accepted tokens in each reply.
        Replies = "replies",
        /// The tokens in each chunk. A server that holds tokens back to send fewer chunks looks the same.
        Chunks = "chunks",
    }
}

/// The gain from speculative decoding in one step.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Speculation {
    /// The mean tokens that a request gained in one forward pass: the accepted tokens of the draft, and one more.
    pub tokens_per_pass: f64,
    /// What the figure comes from.
    pub source: SpeculationSource,
}

impl Speculation {
    /// The figure from the best source that has one. Returns `None` if nothing shows speculative decoding.
    pub(super) fn find(step: &StepSummary, server: ServerFigures) -> Option<Self> {
        let all = || step.classes.values().map(|class| class.passes);
        let per_pass = |of: fn(DecodePasses) -> Passes| {
            ratio(
                all().map(|each| of(each).tokens as f64).sum(),
                all().map(|each| of(each).passes as f64).sum(),
            )
        };
        let by_count = per_pass(|each| each.by_count).filter(|_| all().any(|each| each.has_counts));
        let by_chunks = per_pass(|each| each.by_chunks).filter(|&tokens| tokens >= MIN_SPECULATED_TOKENS);
        // The replies come first, because llama.cpp's metrics leave out the passes that had no draft.
        let sources = [
            (by_count, SpeculationSource::Replies),
            (server.tokens_per_pass, SpeculationSource::Metrics),
            (by_chunks, SpeculationSource::Chunks),
        ];
        sources.into_iter().find_map(|(tokens, source)| Some(Self { tokens_per_pass: tokens?, source }))
    }
}
