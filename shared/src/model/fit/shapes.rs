//! The shapes of engine that the fit tries, each with first guesses at its costs.

use super::baseline::Baseline;
use crate::log::model::{Costs, EngineModel, Routing, Scheduling};
use crate::model::segment::Segment;

const REPLICAS: [u32; 5] = [2, 3, 4, 6, 8];
const PREFILL_WORKERS: [u32; 3] = [1, 2, 4];
/// The token budgets that are usual: llama.cpp's, and vLLM's on smaller and on larger GPUs.
const TOKEN_BUDGETS: [f64; 3] = [512.0, 2048.0, 8192.0];
/// The first guess at the share of the unloaded TTFT that is spent outside the engine.
const OVERHEAD_SHARE: f64 = 0.05;
/// The first guess at the share of what load adds to a pass that depends on the context, and not on the sequences.
const CONTEXT_SHARE: f64 = 0.7;
/// The first guess is that load adds at least this share to a pass, so that the fit has something to scale.
const MIN_LOAD_SHARE: f64 = 0.02;
/// The first guess is that prefill takes at most this share of what load adds to a pass.
const MAX_PREFILL_SHARE: f64 = 0.8;
const LEVELLING_BISECTIONS: usize = 6;

/// A first guess for every shape that the `baseline` allows.
pub(super) fn all(baseline: &Baseline) -> Vec<EngineModel> {
    use Routing::{LeastLoaded, RoundRobin};
    use Scheduling::{ChunkedPrefill, PrefillApart, PrefillFirst, Slots};
    let [_, usual_budget, large_budget] = TOKEN_BUDGETS;
    let mut shapes = vec![(Slots, 1, RoundRobin, large_budget), (PrefillFirst, 1, RoundRobin, large_budget)];
    shapes.extend(TOKEN_BUDGETS.map(|budget| (ChunkedPrefill, 1, RoundRobin, budget)));
    shapes.extend(PREFILL_WORKERS.map(|workers| (PrefillApart, workers, RoundRobin, large_budget)));
    for replicas in REPLICAS.into_iter().filter(|&replicas| f64::from(replicas) <= baseline.most.sequences) {
        shapes.extend(
            [RoundRobin, LeastLoaded].map(|routing| (ChunkedPrefill, replicas, routing, usual_budget)),
        );
    }
    let guesses = shapes.into_iter().map(|(scheduling, replicas, routing, token_budget)| {
        guess(baseline, scheduling, replicas, routing, token_budget)
    });
    let is_kv_limited = baseline.is_kv_limited.unwrap_or(baseline.is_memory_steadier);
    let mut engines: Vec<EngineModel> = guesses.collect();
    for engine in engines.iter_mut().filter(|engine| is_kv_limited && engine.scheduling != Slots) {
        *engine = limited_by_memory(*engine, baseline, true);
    }
    if !baseline.has_distinct_prompts {
        let with_shared_passes =
            engines.iter().filter(|engine| engine.replicas == 1 && engine.scheduling.shares_passes());
        let others: Vec<EngineModel> =
            with_shared_passes.map(|&engine| with_prefill_by_prompt(engine, baseline)).collect();
        engines.extend(others);
    }
    // A slot is also busy while it processes a prompt, so there may be more slots than running replies.
    let service_ms = baseline.unloaded_ttft_ms + baseline.unloaded_pass_ms * (baseline.passes - 1.0);
    let by_littles_law = (baseline.full_rate * service_ms).round() as u32;
    let slots = engines[0];
    let more_slots = (by_littles_law.saturating_sub(1)..=by_littles_law + 1)
        .filter(|&count| Some(count) > slots.max_sequences);
    engines.extend(more_slots.map(|count| EngineModel { max_sequences: Some(count), ..slots }));
    if baseline.is_cache_unknown {
        engines.extend(engines.clone().into_iter().map(|engine| without_cache(engine, baseline)));
    }
    engines
}

/// A first guess with a cap on sequences.
fn guess(
    baseline: &Baseline,
    scheduling: Scheduling,
    replicas: u32,
    routing: Routing,
    token_budget: f64,
) -> EngineModel {
    let mut engine = EngineModel {
        scheduling,
        replicas,
        routing,
        max_sequences: None,
        kv_tokens: None,
        preempts: false,
        queue_limit: baseline.queue_limit,
        token_budget,
        lookahead: 0.0,
        full_context: 1.0,
        has_pass_per_chunk: baseline.has_pass_per_chunk(),
        caches_prefixes: true,
        costs: Costs::default(),
    };
    let decoders = f64::from(engine.decoders());
    let (sequences, context) = (baseline.full.sequences / decoders, baseline.full.context / decoders);
    engine.full_context = baseline.most.context / decoders;
    let shares_passes = scheduling.shares_passes();
    let prompts_per_pass = if shares_passes { sequences / baseline.passes } else { 0.0 };
    let Baseline { unloaded_ttft_ms, unloaded_pass_ms, full_pass_ms, .. } = *baseline;
    let by_load_ms = (full_pass_ms - unloaded_pass_ms).max(unloaded_pass_ms * MIN_LOAD_SHARE);
    let before_pass_ms =
        unloaded_ttft_ms - if scheduling == Scheduling::Slots { 0.0 } else { unloaded_pass_ms };
    // Some of the unloaded TTFT must lie outside the engine if it would take up too much of the full server's passes.
    let prefill_ms =
        (before_pass_ms * (1.0 - OVERHEAD_SHARE)).min(by_load_ms * MAX_PREFILL_SHARE / prompts_per_pass);
    let costs = &mut engine.costs;
    (costs.pass_ms, costs.overhead_ms) = (unloaded_pass_ms, before_pass_ms - prefill_ms);
    costs.prompt_token_ms = baseline.prompt_token_ms.unwrap_or(prefill_ms.max(0.0) / baseline.prompt_tokens);
    costs.prefill_pass_ms = prefill_ms - costs.prompt_token_ms * baseline.prompt_tokens;
    if shares_passes && costs.prefill_pass_ms > 0.0 {
        // The idle server does not show whether this time is taken by each pass or by each prompt.
        costs.prompt_ms = costs.prefill_pass_ms / 2.0;
        costs.prefill_pass_ms -= costs.prompt_ms;
    }
    if scheduling != Scheduling::Slots {
        let by_replies_ms = by_load_ms - prefill_ms.max(0.0) * prompts_per_pass;
        costs.sequence_ms = by_replies_ms * (1.0 - CONTEXT_SHARE) / sequences;
        costs.context_token_ms = by_replies_ms * CONTEXT_SHARE / context;
        costs.pass_ms = (costs.pass_ms - by_replies_ms / sequences).max(costs.pass_ms / 2.0);
    }
    limited_by_sequences(engine, baseline)
}

fn limited_by_sequences(engine: EngineModel, baseline: &Baseline) -> EngineModel {
    let most = (baseline.most.sequences / f64::from(engine.decoders())).ceil();
    EngineModel { max_sequences: Some(most as u32), kv_tokens: None, ..engine }
}

fn limited_by_memory(engine: EngineModel, baseline: &Baseline, preempts: bool) -> EngineModel {
    let occupancy = if preempts { baseline.nearly_most } else { baseline.full };
    let tokens = if engine.caches_prefixes { occupancy.unshared } else { occupancy.context };
    EngineModel {
        max_sequences: None,
        kv_tokens: Some(tokens / f64::from(engine.decoders())),
        preempts,
        ..engine
    }
}

/// The same guess for an engine whose prefill time depends on the number of prompts, and not on their tokens. Prompts of
/// one length do not show which is right.
fn with_prefill_by_prompt(mut engine: EngineModel, baseline: &Baseline) -> EngineModel {
    let costs = &mut engine.costs;
    costs.prompt_ms += std::mem::take(&mut costs.prompt_token_ms) * baseline.prompt_tokens;
    engine
}

/// About the slowest that the server of `engine` can be with longer prompts. Its KV cache holds no more than was seen. If
/// the prompts of the `baseline` had only one length, each cost that may depend on their length is taken to do so.
pub(in crate::model) fn cautious(mut engine: EngineModel, baseline: &Baseline) -> EngineModel {
    engine.kv_tokens = engine.kv_tokens.or(Some(baseline.most.context / f64::from(engine.decoders())));
    if !baseline.has_distinct_prompts {
        let costs = &mut engine.costs;
        let fixed_ms = std::mem::take(&mut costs.prompt_ms) + std::mem::take(&mut costs.prefill_pass_ms);
        costs.prompt_token_ms = (costs.prompt_token_ms + fixed_ms / baseline.prompt_tokens).max(0.0);
        costs.context_token_ms +=
            std::mem::take(&mut costs.sequence_ms) * baseline.full.sequences / baseline.full.context;
    }
    engine
}

/// The same guess for an engine that processes shared prefixes again.
fn without_cache(mut engine: EngineModel, baseline: &Baseline) -> EngineModel {
    let unshared_share = baseline.full.unshared / baseline.full.context;
    engine.costs.prompt_token_ms *= unshared_share;
    EngineModel {
        caches_prefixes: false,
        kv_tokens: engine.kv_tokens.map(|tokens| tokens / unshared_share),
        ..engine
    }
}

/// The engine with each other kind of limit that is possible: a cap on sequences, or memory with or without preemption.
pub(super) fn with_other_limits(engine: EngineModel, baseline: &Baseline) -> Vec<EngineModel> {
    let may_be_memory = engine.scheduling != Scheduling::Slots && baseline.is_kv_limited != Some(false);
    let by_memory = [true, false]
        .into_iter()
        .filter(|_| may_be_memory)
        .map(|preempts| limited_by_memory(engine, baseline, preempts));
    let by_sequences = (baseline.is_kv_limited != Some(true) && engine.kv_tokens.is_some())
        .then(|| limited_by_sequences(engine, baseline));
    let kind = |engine: &EngineModel| engine.kv_tokens.map(|_| engine.preempts);
    by_memory.chain(by_sequences).filter(|other| kind(other) != kind(&engine)).collect()
}

/// Scales what load adds to a pass, until the mean latency of `traffic` is the measured one. Without this, a small error
/// in throughput would build a long queue, and hide how well the shape fits.
pub(super) fn levelled(engine: EngineModel, traffic: &Segment) -> EngineModel {
    let scaled = |log_factor: f64| {
        let (mut scaled, factor) = (engine, log_factor.exp());
        if engine.scheduling == Scheduling::Slots {
            scaled.costs.pass_ms *= factor;
        }
        scaled.costs.sequence_ms *= factor;
        scaled.costs.context_token_ms *= factor;
        scaled
    };
    let reach = if engine.scheduling == Scheduling::Slots { 0.1 } else { 1.0 };
    let (mut low, mut high) = (-reach, reach);
    for _ in 0..LEVELLING_BISECTIONS {
        let middle = f64::midpoint(low, high);
        let pairs = traffic.measured.iter().zip(traffic.replayed(&scaled(middle)));
        let served = pairs.filter(|(measured, _)| !measured.is_refused());
        let excess_ms: f32 = served.map(|(measured, modelled)| modelled.e2el - measured.e2el).sum();
        *(if excess_ms > 0.0 { &mut high } else { &mut low }) = middle;
    }
    scaled(f64::midpoint(low, high))
}
