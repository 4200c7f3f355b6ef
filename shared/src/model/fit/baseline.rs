//! What the records show directly, with no fit. The fit starts from these figures, and sizes its steps by them.

use crate::base::stats::{average, ratio, select};
use crate::log::model::{Costs, QueueLimit};
use crate::model::request::Request;
use crate::model::segment::Segment;
use crate::summary::Observation;

/// With this many tokens in a mean chunk, a pass is taken to make one chunk. Fewer may come from tokens without text.
const SEVERAL_TOKENS_PER_CHUNK: f64 = 1.15;
/// The number of moments at which the running replies are counted.
const MOMENTS: usize = 300;
/// Tokens that arrive within this share of a pass of each other come from the same pass.
const SAME_PASS_SHARE: f64 = 0.3;
/// Two prompts show the time of a prompt token if one is this many times as long as the other.
const DISTINCT_LENGTHS: f64 = 1.2;
/// At least this share of the unloaded TTFT is taken to depend on the prompt's length.
const MIN_PREFILL_SHARE: f64 = 0.1;
/// By the server's metrics, the KV cache is the limit from the first of these shares, and is not below the second.
const KV_FULL: f64 = 0.9;
const KV_NOT_FULL: f64 = 0.6;
/// A smaller share than this shows the size of the KV cache too roughly.
const KV_MEASURABLE: f64 = 0.02;
/// Of memory and the number of sequences, one is clearly the limit if the other varies this many times as much.
const CLEARLY_STEADIER: f64 = 2.5;

/// The replies that run at one moment, in all replicas together.
#[derive(Debug, Clone, Copy, Default)]
pub(in crate::model) struct Occupancy {
    pub sequences: f64,
    /// The tokens of their prompts and of their output so far.
    pub context: f64,
    /// The part of `context` that is not shared prefixes.
    pub unshared: f64,
}

#[derive(Debug, Clone)]
pub(in crate::model) struct Baseline {
    /// The mean tokens of a prompt that no cache holds.
    pub prompt_tokens: f64,
    /// The mean pairs of tokens between which a prompt needs attention.
    pub attention_pairs: f64,
    /// The mean passes of a reply.
    pub passes: f64,
    pub tokens_per_chunk: f64,
    /// Whether prompts differ enough in length to show the time of a prompt token.
    pub has_distinct_prompts: bool,
    /// Whether prompts share prefixes, and the server does not say how much of them it had cached.
    pub is_cache_unknown: bool,
    /// The TTFT of a mean prompt on the idle server, and the part of it that each prompt token adds if that shows.
    pub unloaded_ttft_ms: f64,
    pub prompt_token_ms: Option<f64>,
    /// The time of a pass on the idle server, and on the full server.
    pub unloaded_pass_ms: f64,
    pub full_pass_ms: f64,
    /// The occupancy of the full server at its median and at its 95th percentile, and the highest that was seen.
    pub full: Occupancy,
    pub nearly_most: Occupancy,
    pub most: Occupancy,
    /// The requests that the full server began in each millisecond.
    pub full_rate: f64,
    /// Whether the full server's memory varied less than its number of sequences did.
    pub is_memory_steadier: bool,
    /// Whether the KV cache is what limits the server, if its metrics say so or its occupancy clearly shows it.
    pub is_kv_limited: Option<bool>,
    /// Whether a full KV cache can be told from a cap on sequences. That takes metrics, or requests of different sizes.
    pub can_tell_kv_from_cap: bool,
    /// The tokens that the KV cache holds in all replicas together, if the server's metrics show that it was far from full.
    pub kv_tokens_by_metrics: Option<f64>,
    pub queue_limit: Option<QueueLimit>,
}

fn quantile(values: impl Iterator<Item = f64>, quantile: f64) -> Option<f64> {
    select(&mut values.collect::<Vec<f64>>(), quantile)
}

fn uncached(attempt: &Observation) -> f64 {
    let request = Request::of(attempt, 0.0);
    f64::from(request.input - request.cached)
}

/// The end of the pass that gave a first token at `first_ms`. One pass may start several replies, whose first tokens then
/// arrive one after another. The running replies must be counted after the last of these tokens.
fn end_of_pass(first_ms: f64, traffic: &Segment, pass_ms: f64) -> f64 {
    let latest_ms = first_ms + pass_ms * SAME_PASS_SHARE;
    traffic.served().map(Observation::first_ms).filter(|&ms| ms <= latest_ms).fold(first_ms, f64::max)
}

impl Occupancy {
    fn at(at_ms: f64, traffic: &Segment, pass_ms: f64) -> Self {
        let running = traffic
            .served()
            .filter(|reply| reply.first_ms() <= at_ms && reply.last_ms() > at_ms - pass_ms * SAME_PASS_SHARE);
        running.fold(Self::default(), |sum, reply| {
            let output =
                f64::from(reply.output_tokens) * ((at_ms - reply.first_ms()) / reply.decode_ms()).min(1.0);
            Self {
                sequences: sum.sequences + 1.0,
                context: sum.context + f64::from(reply.input_tokens) + output,
                unshared: sum.unshared + uncached(reply) + output,
            }
        })
    }

    /// The occupancy at moments throughout `traffic`, each with its time. A pass of the idle server takes `pass_ms`.
    fn throughout(traffic: &Segment, pass_ms: f64) -> Vec<(f64, Self)> {
        let stride = traffic.served().count().div_ceil(MOMENTS).max(1);
        let moments =
            traffic.served().step_by(stride).map(|reply| end_of_pass(reply.first_ms(), traffic, pass_ms));
        moments.map(|at_ms| (at_ms, Self::at(at_ms, traffic, pass_ms))).collect()
    }

    /// The highest value that each figure had in any of the `segments`.
    pub fn highest<'a>(segments: impl Iterator<Item = &'a Segment>, pass_ms: f64) -> Option<Self> {
        let all = segments.flat_map(|segment| Self::throughout(segment, pass_ms));
        Self::quantile(&all.map(|(_, occupancy)| occupancy).collect::<Vec<_>>(), 1.0)
    }

    /// Each figure at its own quantile among `all`.
    fn quantile(all: &[Self], share: f64) -> Option<Self> {
        let of = |figure: fn(&Self) -> f64| Some(quantile(all.iter().map(figure), share)?.max(1.0));
        Some(Self {
            sequences: of(|at| at.sequences)?,
            context: of(|at| at.context)?,
            unshared: of(|at| at.unshared)?,
        })
    }
}

impl Baseline {
    /// `alone` was sent one request at a time. `traffic` kept the server full from `full_from_ms` until its last reply
    /// began, during which the server's metrics showed this `kv_use`, if it has any. Returns `None` if the segments have
    /// too few replies.
    pub fn new(
        alone: &Segment,
        traffic: &Segment,
        full_from_ms: f64,
        kv_use: Option<f64>,
        queue_limit: Option<QueueLimit>,
    ) -> Option<Self> {
        let mean = |of: &Segment, figure: &dyn Fn(&Observation) -> f64| average(of.served().map(figure));
        // A busy server may merge chunks, so the idle server shows what a pass makes.
        let tokens_per_chunk = mean(alone, &|reply| reply.output_tokens.into())?
            / mean(alone, &|reply| reply.chunks.max(1).into())?;
        let is_speculative = tokens_per_chunk >= SEVERAL_TOKENS_PER_CHUNK;
        let passes =
            |reply: &Observation| f64::from(if is_speculative { reply.chunks } else { reply.output_tokens });
        let pass_ms = |reply: &Observation| reply.decode_ms() / (passes(reply) - 1.0).max(1.0);

        let unloaded_pass_ms = ratio(mean(alone, &Observation::decode_ms)?, mean(alone, &passes)? - 1.0)
            .filter(|&ms| ms > 0.0)?;

        let full_ms = full_from_ms..=traffic.served().map(Observation::first_ms).reduce(f64::max)?;
        let occupancies = Occupancy::throughout(traffic, unloaded_pass_ms);
        let while_full: Vec<Occupancy> =
            occupancies.iter().filter(|(at_ms, _)| full_ms.contains(at_ms)).map(|&(_, at)| at).collect();
        let (full, nearly_most) =
            (Occupancy::quantile(&while_full, 0.5)?, Occupancy::quantile(&while_full, 0.95)?);
        let most = Occupancy::quantile(&occupancies.iter().map(|&(_, at)| at).collect::<Vec<_>>(), 1.0)?;
        let under_full_load = traffic.served().filter(|reply| full_ms.contains(&reply.first_ms()));

        let prompt_tokens = mean(traffic, &uncached)?;
        let (alone_ttft_ms, alone_tokens) =
            (mean(alone, &|reply| reply.ttft_ms.into())?, mean(alone, &uncached)?);
        let most_per_token_ms = alone_ttft_ms / alone_tokens;
        let prompt_token_ms =
            ttft_slope(alone).map(|ms| ms.clamp(most_per_token_ms * MIN_PREFILL_SHARE, most_per_token_ms));
        let [short, long] = [0.1, 0.9].map(|share| quantile(traffic.served().map(uncached), share));
        let size = |reply: &Observation| uncached(reply) + f64::from(reply.output_tokens);
        let [small, large] = [0.1, 0.9].map(|share| quantile(traffic.served().map(size), share));
        let shares_a_prefix = |reply: &Observation| Request::of(reply, 0.0).cached > 0;
        let ceiling = Occupancy::quantile(&while_full, 0.99)?;
        let memory_spread = 1.0 - full.unshared / ceiling.unshared;
        let sequences_spread = 1.0 - full.sequences / ceiling.sequences;
        let is_clear =
            memory_spread.max(sequences_spread) > memory_spread.min(sequences_spread) * CLEARLY_STEADIER;
        let by_metrics =
            kv_use.filter(|used| !(KV_NOT_FULL..KV_FULL).contains(used)).map(|used| used >= KV_FULL);
        Some(Self {
            prompt_tokens,
            attention_pairs: mean(traffic, &|reply| uncached(reply).powi(2) / 2.0)?,
            passes: mean(traffic, &passes)?,
            tokens_per_chunk: if is_speculative { tokens_per_chunk } else { 1.0 },
            has_distinct_prompts: long? >= short? * DISTINCT_LENGTHS.powi(2),
            is_cache_unknown: traffic
                .served()
                .any(|reply| reply.cached_tokens.is_none() && shares_a_prefix(reply)),
            unloaded_ttft_ms: (alone_ttft_ms
                + prompt_token_ms.unwrap_or(0.0) * (prompt_tokens - alone_tokens))
                .max(1e-3),
            prompt_token_ms,
            unloaded_pass_ms,
            full_pass_ms: quantile(under_full_load.clone().map(pass_ms), 0.5).filter(|&ms| ms > 0.0)?,
            full_rate: ratio(under_full_load.count() as f64, full_ms.end() - full_ms.start())?,
            full,
            nearly_most,
            most,
            is_memory_steadier: memory_spread < sequences_spread,
            is_kv_limited: by_metrics.or(is_clear.then_some(memory_spread < sequences_spread)),
            can_tell_kv_from_cap: by_metrics.is_some() || large? >= small? * DISTINCT_LENGTHS,
            kv_tokens_by_metrics: kv_use
                .filter(|used| (KV_MEASURABLE..KV_FULL).contains(used))
                .map(|used| full.unshared / used),
            queue_limit,
        })
    }

    /// The time that a mean prompt adds to an idle engine's pass at these `costs`, without attention.
    pub fn prefill_ms(&self, costs: &Costs) -> f64 {
        costs.prefill_pass_ms + costs.prompt_ms + costs.prompt_token_ms * self.prompt_tokens
    }

    pub fn has_pass_per_chunk(&self) -> bool {
        self.tokens_per_chunk > 1.0
    }
}

/// The median slope of TTFT against the prompt's length, over all pairs of requests that differ enough in length.
fn ttft_slope(alone: &Segment) -> Option<f64> {
    let slopes = alone.served().flat_map(|short| {
        let longer = alone.served().filter(|long| uncached(long) > uncached(short) * DISTINCT_LENGTHS);
        longer.map(|long| f64::from(long.ttft_ms - short.ttft_ms) / (uncached(long) - uncached(short)))
    });
    quantile(slopes, 0.5)
}
