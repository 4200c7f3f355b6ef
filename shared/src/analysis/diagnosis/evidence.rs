//! What the rules of the diagnosis can find, with the figures that show it.

use serde::{Deserialize, Serialize};

use crate::analysis::overload::Outage;
use crate::analysis::{CacheLoss, CacheLossCause};
use crate::plan::metric::Metric;
use crate::plan::stage::{DECODE, EXECUTION, QUEUE};

/// A run without strain still has failures as its bottleneck if at least this share of its requests failed.
/// A step is strained by the same share of failed attempts.
pub(super) const FAILING_SHARE: f64 = 0.01;

keywords! {
    /// What limits a server first.
    pub enum Bottleneck: "a cause" {
        /// Requests wait for a place in the batch.
        Queueing = "queueing",
        /// Processing prompts takes the time, or interrupts other streams.
        Prefill = "prefill",
        /// Generating tokens is slow.
        Decode = "decode",
        /// The KV cache is full.
        KvPressure = "kv_pressure",
        /// The prefix cache drops sessions between their turns, so their prompts are processed again.
        CacheEviction = "cache_eviction",
        /// A router sends the turns of a session to different replicas, so their prompts are processed again.
        Routing = "routing",
        /// Later turns miss the prefix cache for another reason, or an unknown one.
        CacheMisses = "cache_misses",
        /// The server refuses requests when it is full.
        Shedding = "shedding",
        /// The server refuses requests above a rate limit.
        RateLimit = "rate_limit",
        /// Something between the server and loadline holds chunks back.
        Buffering = "buffering",
        /// loadline itself was the limit.
        Generator = "generator",
        /// Another stage that the server times, such as `auth`.
        Stage = "stage",
        /// One of several replicas is slower than the others.
        Replica = "replica",
        /// The server stopped serving for a while.
        Outage = "outage",
        /// Requests fail or time out.
        Errors = "errors",
        /// Replies arrive, and too many of them are wrong.
        Quality = "quality",
        /// The figures fit several causes.
        Undecided = "undecided",
        /// No load that was measured strained the server.
        Nothing = "nothing",
    }
}

/// What one class in one step shows about the bottleneck.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum Evidence {
    /// Even the highest load strained nothing. `meets_objectives` says that this was judged by the objectives, and
    /// not by comparing latencies. Of the whole run's `requests`, `failed` did.
    NoStrain { meets_objectives: bool, failed: u64, requests: u64 },
    /// Throughput stopped rising, though replies were hardly slower and none failed.
    ThroughputFlat,
    /// No request ended before the step was cut short.
    NothingEnded,
    /// The SLO is missed only through the generator's lag or faults.
    GeneratorLag,
    /// The server showed no strain, and the generator could make no more load.
    GeneratorAtLimit,
    /// This outage accounts for most of the misses.
    Outage(Outage),
    /// The server refused attempts because of its rate limit.
    RateLimited,
    /// The server refused attempts because it was full.
    Shedding,
    /// Too few replies were correct.
    WrongReplies,
    /// This many attempts failed, other than by a refusal or a time-out.
    FailedAttempts(u64),
    /// This many attempts failed on the generator's machine.
    ClientFaults(u64),
    /// This many attempts timed out.
    TimedOut(u64),
    /// The users of this many attempts hung up because no token had come.
    OutOfPatience(u64),
    /// The chunks of this share of the streams arrived together.
    Bursts(f64),
    /// Tokens arrived more slowly than the server made them. `made_ms` is the server's mean TPOT, and `arrived_ms` is
    /// the mean that loadline measured.
    HeldUp { made_ms: f64, arrived_ms: f64 },
    /// Streams pause for no known reason. `over_limit` is as in [`Slowdown`].
    Pauses { pauses: Pauses, over_limit: Option<u64> },
    /// Requests were sent `delay_ms` after they fell due. `over_limit` is as in [`Slowdown`].
    SentLate { delay_ms: f64, over_limit: Option<u64>, cause: DelayCause },
    /// The first output is late. The `metric` is TTFT, TTFA, or E2EL if a reply is taken as a whole. With `at_any_load`, it
    /// is late even unloaded.
    SlowFirstOutput { slowdown: Slowdown, metric: Metric, at_any_load: bool, cause: FirstOutputCause },
    /// The tokens after the first are late. The slowdown is of TPOT.
    SlowDecode { slowdown: Slowdown, cause: DecodeCause },
    /// Transcripts or speech arrive too slowly: `rest_ms` after the first output, for `audio_ms` of audio. `over_limit` is
    /// as in [`Slowdown`].
    SlowAudio { rest_ms: f64, audio_ms: f64, over_limit: Option<u64> },
    /// The median E2EL of the replica `name` is `factor` times that of the others.
    SlowReplica { name: String, factor: f64 },
    /// The server's metrics show a full KV cache, or preemptions, behind this other evidence.
    KvPressure(Box<Evidence>),
    /// Cache misses made the server process `prefill_factor` times the prompt tokens that it had to.
    CacheMisses { loss: CacheLoss, prefill_factor: f64 },
    /// Sessions miss their limit although the server takes only `server_share` of their time.
    LongWaits { server_share: f64 },
}

/// A mean latency under load, against the same latency on the idle server.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Slowdown {
    /// The mean under load.
    pub mean_ms: f64,
    /// The mean that the same requests would have on the idle server.
    pub unloaded_ms: f64,
    /// The number of replies over the limit, if the mean is only of those.
    pub over_limit: Option<u64>,
    /// Whether some request had the server to itself. If not, `unloaded_ms` is only the best that was seen.
    pub is_anchored: bool,
}

/// Streams that pause now and then, and are otherwise as fast as on the idle server.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Pauses {
    /// The mean of each reply's longest gap.
    pub stall_ms: f64,
    /// The median gap between chunks.
    pub usual_gap_ms: f64,
}

/// Why requests were sent late.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DelayCause {
    /// Earlier attempts were refused.
    RetriedRefusals,
    /// Earlier attempts failed or timed out.
    RetriedFailures,
    /// The generator was short of CPU.
    GeneratorLag,
    /// `--max-concurrency` held the requests back.
    ConcurrencyCap,
    /// Connecting was slow, through the network or the server.
    Connecting,
}

/// Why the first output is late.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum FirstOutputCause {
    /// The server's own times put `mean_ms` in this stage.
    Stage { name: String, mean_ms: f64 },
    /// The server's metrics give this mean time in its queue, in milliseconds.
    QueueTime(f64),
    /// The server's metrics show requests waiting.
    Waiting,
    /// The slow requests arrived when the server was serving this many, the most that it took at once.
    SlotsFull(f64),
    /// The wait kept growing, to a backlog of this many requests.
    Backlog(u64),
    /// By the server's metrics, prefill took longer than in a lighter step.
    PrefillRose { before_ms: f64, now_ms: f64 },
    /// The server's metrics give this mean time for prefill, in milliseconds.
    PrefillTime(f64),
    /// Streams pause for about as long as a prompt takes to prefill.
    PrefillPauses { pauses: Pauses, prefill_ms: f64 },
    /// The slow requests have prompts of `tokens`, while the shortest prompts take `shortest_ms`.
    LongPrompts { tokens: f64, shortest_ms: f64 },
    /// By the fitted model, the slow requests wait for the KV cache, which is full at this many tokens.
    ModelledMemory(u64),
    /// By the fitted model, the slow requests wait because the server runs no more than this many at once.
    ModelledSequences(u32),
    /// By the fitted model, the slow requests wait while other requests' prompts are processed.
    ModelledPrefill,
    /// Nothing tells the possible causes apart.
    Unknown,
}

/// Why the tokens after the first are late.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum DecodeCause {
    /// Streams pause for about as long as a prompt takes to prefill.
    PrefillPauses { pauses: Pauses, prefill_ms: f64 },
    /// By the fitted model, streams pause because they are preempted when the KV cache is full at this many tokens.
    ModelledMemory(u64),
    /// By the fitted model, streams pause while other requests' prompts are processed.
    ModelledPrefill,
    /// Even the idle server decodes too slowly for the limit.
    AtAnyLoad,
    /// The load adds `added_ms` to a reply's decoding, and `first_token_added_ms` to its first token.
    Load { added_ms: f64, first_token_added_ms: f64 },
}

impl Evidence {
    /// The bottleneck that this evidence points to.
    pub fn bottleneck(&self) -> Bottleneck {
        match self {
            Self::NoStrain { failed, requests, .. } if *failed as f64 / *requests as f64 >= FAILING_SHARE => {
                Bottleneck::Errors
            }
            Self::NoStrain { .. } => Bottleneck::Nothing,
            Self::ThroughputFlat | Self::NothingEnded | Self::Pauses { .. } => Bottleneck::Undecided,
            Self::GeneratorLag | Self::GeneratorAtLimit | Self::ClientFaults(_) => Bottleneck::Generator,
            Self::Outage(_) => Bottleneck::Outage,
            Self::RateLimited => Bottleneck::RateLimit,
            Self::Shedding => Bottleneck::Shedding,
            Self::WrongReplies => Bottleneck::Quality,
            Self::FailedAttempts(_) | Self::TimedOut(_) => Bottleneck::Errors,
            Self::OutOfPatience(_) => Bottleneck::Undecided,
            Self::Bursts(_) | Self::HeldUp { .. } => Bottleneck::Buffering,
            Self::SentLate { cause, .. } => match cause {
                DelayCause::RetriedRefusals => Bottleneck::Shedding,
                DelayCause::RetriedFailures => Bottleneck::Errors,
                DelayCause::GeneratorLag | DelayCause::ConcurrencyCap => Bottleneck::Generator,
                DelayCause::Connecting => Bottleneck::Undecided,
            },
            Self::SlowFirstOutput { cause, .. } => cause.bottleneck(),
            Self::SlowDecode {
                cause: DecodeCause::PrefillPauses { .. } | DecodeCause::ModelledPrefill,
                ..
            } => Bottleneck::Prefill,
            Self::SlowDecode { cause: DecodeCause::ModelledMemory(_), .. } => Bottleneck::KvPressure,
            Self::SlowDecode { .. } | Self::SlowAudio { .. } => Bottleneck::Decode,
            Self::SlowReplica { .. } => Bottleneck::Replica,
            Self::KvPressure(_) => Bottleneck::KvPressure,
            Self::CacheMisses { loss, .. } => match loss.cause {
                CacheLossCause::Eviction => Bottleneck::CacheEviction,
                CacheLossCause::Scattering => Bottleneck::Routing,
                CacheLossCause::NoCache | CacheLossCause::Undecided => Bottleneck::CacheMisses,
            },
            Self::LongWaits { .. } => Bottleneck::Undecided,
        }
    }
}

impl FirstOutputCause {
    pub(super) fn bottleneck(&self) -> Bottleneck {
        match self {
            Self::Stage { name, .. } => match name.as_str() {
                QUEUE => Bottleneck::Queueing,
                EXECUTION => Bottleneck::Prefill,
                DECODE => Bottleneck::Decode,
                _ => Bottleneck::Stage,
            },
            Self::QueueTime(_)
            | Self::Waiting
            | Self::SlotsFull(_)
            | Self::Backlog(_)
            | Self::ModelledSequences(_) => Bottleneck::Queueing,
            Self::PrefillRose { .. }
            | Self::PrefillTime(_)
            | Self::PrefillPauses { .. }
            | Self::LongPrompts { .. }
            | Self::ModelledPrefill => Bottleneck::Prefill,
            Self::ModelledMemory(_) => Bottleneck::KvPressure,
            Self::Unknown => Bottleneck::Undecided,
        }
    }
}

/// A value of a recorded header that nearly all the slow replies have, and most other replies lack.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CommonHeader {
    /// The header's name.
    pub name: String,
    /// The value that marks the slow replies.
    pub value: String,
    /// The share of the slow replies that have the value.
    pub share_of_slow: f64,
    /// The share of all replies that have the value.
    pub share_of_all: f64,
}
