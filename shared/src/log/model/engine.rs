//! The parameters of a model of an inference engine. `docs/methods/model.md` describes the model.

use serde::{Deserialize, Serialize};

/// More replicas than this are never fitted.
const MAX_REPLICAS: u32 = 64;

keywords! {
    /// How an engine schedules prompts among running replies.
    pub enum Scheduling: "a kind of scheduling" {
        /// Continuous batching, in which prompts share passes with running replies.
        ChunkedPrefill = "chunked_prefill",
        /// Continuous batching, in which running replies stop while prompts are processed.
        PrefillFirst = "prefill_first",
        /// Continuous batching, with other workers that process the prompts.
        PrefillApart = "prefill_apart",
        /// A fixed number of slots, whose requests do not slow each other.
        Slots = "slots",
    }
}

impl Scheduling {
    /// Whether prompts are processed in the passes of the engine that also decodes.
    pub(crate) fn shares_passes(self) -> bool {
        matches!(self, Self::ChunkedPrefill | Self::PrefillFirst)
    }
}

keywords! {
    /// How requests are spread over replicas.
    pub enum Routing: "a kind of routing" {
        /// Each replica gets a request in turn.
        RoundRobin = "round_robin",
        /// The replica with the fewest requests gets the next one.
        LeastLoaded = "least_loaded",
    }
}

/// The point from which a server refuses requests, for all its replicas together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueLimit {
    /// This many requests are in flight.
    InFlight(u32),
    /// This many requests have no first token yet.
    Waiting(u32),
}

/// The times that an engine's work takes, in milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct Costs {
    /// The fixed time of a pass.
    pub pass_ms: f64,
    /// The time that each running reply adds to a pass.
    pub sequence_ms: f64,
    /// The time that each token of context adds to a pass, when the engine is full.
    pub context_token_ms: f64,
    /// How much more than `context_token_ms` a token of context adds when the engine is nearly empty. It may be negative.
    pub context_bend_ms: f64,
    /// The time that any prefill adds to a pass. It may be negative, since the first tokens of a pass are nearly free.
    pub prefill_pass_ms: f64,
    /// The time that each prompt adds to the pass that finishes it.
    pub prompt_ms: f64,
    /// The time that each token adds to a pass that has prefill.
    pub prompt_token_ms: f64,
    /// The time of the attention between one pair of prompt tokens.
    pub attention_pair_ms: f64,
    /// The time that a request spends outside the engine before its first token.
    pub overhead_ms: f64,
}

/// A scheduler and its costs. Limits are those of one replica.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct EngineModel {
    /// How prompts are scheduled.
    pub scheduling: Scheduling,
    /// The number of replicas, or with [`Scheduling::PrefillApart`] of prefill workers.
    pub replicas: u32,
    /// How requests are spread over the replicas.
    pub routing: Routing,
    /// The most requests that run at once.
    pub max_sequences: Option<u32>,
    /// The tokens that the KV cache holds.
    pub kv_tokens: Option<f64>,
    /// Whether the newest request is sent back to the queue when the KV cache is full. Otherwise the engine has reserved
    /// room for replies to grow, and `kv_tokens` only limits which requests it admits.
    pub preempts: bool,
    /// When requests are refused.
    pub queue_limit: Option<QueueLimit>,
    /// The most tokens in one pass.
    pub token_budget: f64,
    /// How many passes ahead the engine schedules, which a new request must wait for. With
    /// [`Scheduling::PrefillApart`], the time to hand a request over, as a share of its prefill.
    pub lookahead: f64,
    /// The tokens of context at which the engine counts as full, for `context_bend_ms`.
    pub full_context: f64,
    /// Whether a pass gives each reply one chunk, as in speculative decoding. Otherwise it gives each one token.
    pub has_pass_per_chunk: bool,
    /// Whether the engine skips the part of a prompt that it has seen before.
    pub caches_prefixes: bool,
    /// The times that its work takes.
    pub costs: Costs,
}

impl EngineModel {
    /// The smallest token budget.
    pub(crate) const MIN_TOKEN_BUDGET: f64 = 16.0;

    /// The number of replicas that decode.
    pub fn decoders(&self) -> u32 {
        if self.scheduling == Scheduling::PrefillApart { 1 } else { self.replicas }
    }

    /// Whether every figure is within its range, so that a replay is sure to end.
    pub(crate) fn is_possible(&self) -> bool {
        let costs = self.costs;
        let sizes = [costs.sequence_ms, costs.context_token_ms, costs.prompt_ms, costs.prompt_token_ms];
        let more_sizes = [costs.attention_pair_ms, costs.overhead_ms, self.lookahead];
        let signed = [costs.context_bend_ms, costs.prefill_pass_ms].map(f64::abs);
        let positive = [costs.pass_ms, self.full_context, self.kv_tokens.unwrap_or(1.0)];
        [&sizes[..], &more_sizes, &signed].concat().iter().all(|figure| (0.0..1e12).contains(figure))
            && positive.iter().all(|figure| (1e-9..1e15).contains(figure))
            && costs.context_bend_ms >= -costs.context_token_ms
            && self.token_budget >= Self::MIN_TOKEN_BUDGET
            && (1..=MAX_REPLICAS).contains(&self.replicas)
            && self.max_sequences != Some(0)
    }
}
