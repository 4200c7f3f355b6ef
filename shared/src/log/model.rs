//! The model that a sweep fits to its server, as the run folder holds it. The `model` layer makes and uses it.

mod curve;
mod engine;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::curve::{ClassLatencies, CurvePoint, MISS_SHARES};
pub use self::engine::{Costs, EngineModel, QueueLimit, Routing, Scheduling};

/// How far a sweep has come with its model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelState {
    /// The sweep is collecting requests to fit a model to.
    Collecting,
    /// The sweep has this model.
    Fitted(Box<Fit>),
    /// The sweep has no model, and searches by steps.
    Unsuitable(Fallback),
}

keywords! {
    /// Why an answer does not rest on a model of the server.
    pub enum Fallback: "a reason not to use a model" {
        /// The sweep varies the number of users.
        Concurrency = "concurrency",
        /// The capacity is found by another method than the hold.
        OtherPeak = "other_peak",
        /// Requests are turns of conversations.
        Conversations = "conversations",
        /// Some users hang up, and the server may or may not go on with their requests.
        UsersLeave = "users_leave",
        /// Prompts share prefixes in a way that depends on what the server's cache evicts.
        SharedPrefixes = "shared_prefixes",
        /// The API does not generate text from a prompt.
        Api = "api",
        /// Replies do not arrive token by token, or are too short to show the speed of decoding.
        NotStreamed = "not_streamed",
        /// An objective has a metric that the model lacks, or allows too few misses.
        Objective = "objective",
        /// The server has a rate limit.
        RateLimit = "rate_limit",
        /// The run's own limits leave too little to fill the server and check a model.
        Limits = "limits",
        /// The generator could not keep up.
        Generator = "generator",
        /// Requests failed or were retried, other than by a refusal from a full queue.
        Errors = "errors",
        /// The server or the generator paused more than once.
        Pauses = "pauses",
        /// The server admitted every request at once, however many there were.
        NeverFull = "never_full",
        /// The server takes so many requests that a fit would be slow, and that steps are exact.
        TooLarge = "too_large",
        /// The server's throughput falls as its queue grows.
        SlowsWithQueue = "slows_with_queue",
        /// No scheduler that the model knows explains the latencies and the throughput that were measured.
        PoorFit = "poor_fit",
        /// The model's replay of the steps differs from what the steps measured.
        Disagrees = "disagrees",
        /// By the model or by the steps, the objectives are missed even at a low load.
        NothingPasses = "nothing_passes",
        /// The checks left the model's interval too wide.
        Uncertain = "uncertain",
        /// The run ended before a step could check the model.
        Unchecked = "unchecked",
    }
}

/// A fitted model, with the latencies that it predicts for the run's workload.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fit {
    /// The scheduler and the costs that explain the measured requests best.
    pub engine: EngineModel,
    /// The properties of `engine` that the measurements tell apart from others.
    pub findings: Findings,
    /// The standard deviation of ln(measured TPOT / modelled TPOT) between stretches of the run. It shows how much the
    /// server's speed wanders.
    pub wander: f64,
    /// The pauses of the whole server that were measured, and that the model does not have.
    pub pauses: Pauses,
    /// The relative error of the mean reply length, at 95%. It is zero unless the server chooses the lengths.
    pub length_error: f64,
    /// The long-run latencies by rising rate, up to nearly the engine's capacity.
    pub curve: Vec<CurvePoint>,
    /// The engines that predict other workloads. A sweep fits them at its end, so it is `None` until then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ensemble: Option<Ensemble>,
}

/// The engines that explain all of a sweep's requests, including those with shorter and longer prompts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ensemble {
    /// The simplest engine that explains the requests well. It has only the limits that were seen.
    pub likely: EngineModel,
    /// Other engines that the requests do not rule out. One has each unseen limit just above the most that was seen.
    pub alternatives: Vec<EngineModel>,
    /// About the mean error of ln TTFT and of 3 × ln TPOT, in the part of the traffic that `likely` explains worst.
    pub worst_loss: f64,
}

impl Ensemble {
    /// The most alternatives that a fit keeps.
    pub(crate) const MAX_ALTERNATIVES: usize = 4;

    fn is_possible(&self) -> bool {
        self.alternatives.len() <= Self::MAX_ALTERNATIVES
            && self.alternatives.iter().chain([&self.likely]).all(EngineModel::is_possible)
            && (0.0..1e12).contains(&self.worst_loss)
    }
}

/// Short times in which all running replies stood still.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Pauses {
    /// The share of the time that they took.
    pub share: f64,
    /// Their mean length, in milliseconds.
    pub ms: f64,
}

/// What a model shows of the server. A property is `None` unless every model that fits about as well agrees on it.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Findings {
    /// How the server schedules prompts among running replies.
    pub scheduling: Option<Scheduling>,
    /// The number of replicas behind the server's address.
    pub replicas: Option<u32>,
    /// How requests are spread over several replicas.
    pub routing: Option<Routing>,
    /// The most requests that run at once, in all replicas together.
    pub max_sequences: Option<u32>,
    /// The tokens at which the KV cache is full, in all replicas together.
    pub kv_tokens: Option<u64>,
    /// The requests in flight from which the server refuses more.
    pub refuses_at_in_flight: Option<u32>,
    /// The requests without a first token from which the server refuses more.
    pub refuses_at_waiting: Option<u32>,
    /// The mean tokens in a chunk, if a chunk often holds several.
    pub tokens_per_chunk: Option<f64>,
}

impl Fit {
    /// Whether the figures are such as a sweep can have written for this many classes.
    pub(crate) fn is_possible(&self, classes: usize) -> bool {
        self.engine.is_possible()
            && self.ensemble.as_ref().is_none_or(Ensemble::is_possible)
            && [self.wander, self.length_error, self.pauses.share, self.pauses.ms]
                .iter()
                .all(|figure| (0.0..1e12).contains(figure))
            && self.curve.len() >= 2
            && self.curve.is_sorted_by(|lower, higher| lower.rps < higher.rps)
            && self.curve.iter().all(|point| point.is_possible(classes))
    }
}
