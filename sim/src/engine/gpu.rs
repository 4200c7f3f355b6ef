//! The settings of a simulated GPU server, and the time that one of its passes takes.
//!
//! This server tests the model that a sweep fits, so it shares no code with that model, and differs from it on
//! purpose. Its passes follow a roofline over padded batches, it preempts requests, and its frontend adds a random delay.

use std::time::Duration;

/// The time that the host needs for each pass, and for each sequence in it, in milliseconds.
const HOST_MS: f64 = 0.9;
const HOST_MS_PER_SEQUENCE: f64 = 0.01;
/// A pass with a prompt in it cannot use a captured CUDA graph, which costs this many milliseconds.
const EAGER_MS: f64 = 1.2;
/// The time to draft one token for a whole batch, in milliseconds.
const DRAFT_MS: f64 = 0.7;
/// Attention between this many pairs of prompt tokens takes as long as computing one token.
const PAIRS_PER_TOKEN: f64 = 20_000.0;
/// Batches of up to this many tokens are padded to a power of two. Larger ones are padded to a multiple of it.
const PADDING: u32 = 16;

/// How a GPU server schedules prompts among running replies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Prefill {
    /// Prompts are cut into chunks, which share passes with the running replies, as in vLLM.
    Chunked,
    /// Running replies stop while any prompt can be processed, as in SGLang.
    First,
    /// This many other workers process the prompts, and send their KV cache to the one replica.
    Apart(usize),
    /// Like `First`, but requests are admitted only after this many decode passes, and the shortest prompts first.
    InBursts(u32),
}

/// How requests are spread over replicas.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Balancer {
    /// Each replica gets a request in turn.
    RoundRobin,
    /// The replica with the fewest requests gets the next one.
    LeastLoaded,
}

/// The hardware and the settings of a GPU server.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Gpu {
    /// The time to read the model's weights, which is the least that a pass takes.
    pub weights: Duration,
    /// The time to read the KV cache of 1,000 tokens.
    pub per_thousand_cached: Duration,
    /// The size of the KV cache at which reading it takes half as long for each token. `None` is a constant speed.
    pub faster_reads_at: Option<u32>,
    /// The most tokens in one pass.
    pub token_budget: u32,
    /// The tokens that a replica's KV cache holds. When they run out, the newest request is preempted. `None` is no limit.
    pub kv_tokens: Option<u32>,
    /// How prompts are scheduled.
    pub prefill: Prefill,
    /// Whether a pass is scheduled while the one before it runs, so that a new request waits one pass longer.
    pub schedules_ahead: bool,
    /// The tokens that speculative decoding drafts for each request in each pass.
    pub drafts: u32,
    /// The number of replicas.
    pub replicas: usize,
    /// How requests are spread over the replicas.
    pub balancer: Balancer,
}

/// The work in one pass.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Work {
    /// The replies that get a token.
    pub sequences: u32,
    /// The tokens that those replies hold in the KV cache.
    pub context: f64,
    pub prompt_tokens: u32,
    /// The pairs of tokens between which the prompts need attention.
    pub pairs: f64,
}

impl Gpu {
    /// One large GPU, about as fast as an H100 with a model of 8 billion parameters.
    pub const LARGE: Self = Self {
        weights: Duration::from_millis(6),
        per_thousand_cached: Duration::from_micros(48),
        faster_reads_at: None,
        token_budget: 2048,
        kv_tokens: None,
        prefill: Prefill::Chunked,
        schedules_ahead: false,
        drafts: 0,
        replicas: 1,
        balancer: Balancer::RoundRobin,
    };

    /// The seconds that a pass takes, if computing one token takes `per_token` seconds.
    pub(super) fn pass_seconds(&self, work: Work, per_token: f64) -> f64 {
        let tokens = work.sequences * (1 + self.drafts) + work.prompt_tokens;
        let padded =
            if tokens <= PADDING { tokens.next_power_of_two() } else { tokens.next_multiple_of(PADDING) };
        // The slower of memory and compute sets the pace, and the 4-norm rounds the corner between the two.
        let (memory, compute) = (self.weights.as_secs_f64(), per_token * f64::from(padded));
        let matrices = (memory.powi(4) + compute.powi(4)).sqrt().sqrt();
        let speedup = self.faster_reads_at.map_or(1.0, |size| 1.0 + work.context / f64::from(size));
        let attention = self.per_thousand_cached.as_secs_f64() * work.context / 1e3 / speedup
            + per_token * work.pairs / PAIRS_PER_TOKEN;
        let host_ms = HOST_MS
            + HOST_MS_PER_SEQUENCE * f64::from(work.sequences)
            + DRAFT_MS * f64::from(self.drafts)
            + if work.prompt_tokens > 0 { EAGER_MS } else { 0.0 };
        matrices + attention + host_ms / 1e3
    }
}
