//! Fits the engines that predict other workloads, to all the traffic of one or more runs of a server.
//!
//! A real engine has both a cap on sequences and a limit on memory, though one workload meets only one of them. So each
//! shape is tried with either limit and with both. A limit that makes the fit no better was not seen: it may lie anywhere
//! above the most that the server held.

use super::baseline::{Baseline, Occupancy};
use super::least_squares::{Candidate, Target, improve};
use super::ranking::{in_rounds, rank, require_a_good_fit, rivals};
use super::targets::{MAX_FITTED, Targets};
use crate::log::model::{Costs, EngineModel, Ensemble, Fallback, Scheduling};
use crate::model::segment::Segment;
use crate::summary::{StepSummary, Summary};

/// The requests of a run's judged steps that are fitted.
const JUDGED_REQUESTS: usize = 2000;
/// A step of other lengths counts this much as the traffic that filled the server, but each of its requests at most
/// `MAX_WEIGHT` times as much.
const OTHER_LENGTHS_WEIGHT: f32 = 0.7;
const MAX_WEIGHT: f32 = 8.0;
/// The number of shapes that are fitted.
const MAX_SHAPES: usize = 3;
/// For each round of a shape's fit: the number of candidates that are kept, and the iterations that each one gets.
const BEST_SHAPE_ROUNDS: [(usize, usize); 4] = [(usize::MAX, 0), (4, 1), (2, 2), (1, 1)];
const OTHER_SHAPE_ROUNDS: [(usize, usize); 2] = [(usize::MAX, 0), (1, 4)];
/// The sizes of the KV cache that are tried at the end, as multiples of the fitted one, and the rounds that they get.
const MEMORY_FACTORS: [f64; 9] = [1.0, 0.88, 0.92, 0.95, 0.98, 1.02, 1.05, 1.08, 1.12];
const MEMORY_ROUNDS: [(usize, usize); 2] = [(usize::MAX, 0), (1, 3)];
/// A limit was seen if the loss without it is over this many times as high, plus `SEEN_MARGIN`. A limit that the
/// server never met can lower the loss a little by chance.
const SEEN_FACTOR: f64 = 1.25;
const SEEN_MARGIN: f64 = 0.004;
/// A preempted reply seems to be running, so a full KV cache may be this share of the most that seemed to be in it.
const PREEMPTING_SHARE: f64 = 0.94;
/// The KV cache may be this share of the size that the server's metrics imply.
const METRICS_SHARE: f64 = 0.85;
/// The most that the bend in the cost of context is taken to reach, as a multiple of the most context that was seen.
const MAX_BEND_REACH: f64 = 2.0;

/// What the runs give to fit to.
struct Evidence {
    /// The baseline of the first run.
    baseline: Baseline,
    targets: Vec<Target>,
    /// The most that the server held in any run.
    most: Occupancy,
}

impl Evidence {
    fn new(runs: &[(&Summary, &[usize])]) -> Result<Self, Fallback> {
        let (mut baselines, mut targets, mut filled) = (Vec::new(), Vec::new(), Vec::new());
        for &(summary, judged) in runs {
            let mut of_run = Targets::of_fill(summary)?;
            of_run.set_steps(
                &judged.iter().map(|&index| &summary.steps[index]).collect::<Vec<_>>(),
                JUDGED_REQUESTS,
            );
            let pauses = [&summary.server_pauses[..], &summary.generator_pauses].concat();
            let is_usable = |step: &&StepSummary| {
                step.kind.has_other_lengths() && summary.pauses_in(step, &pauses).is_empty()
            };
            let others = summary.steps.iter().filter(is_usable).map(|step| Segment::new(&[step], MAX_FITTED));
            for segment in others.filter(|segment| segment.served().next().is_some()) {
                let weight = of_run.weight_to_match_the_fill(segment.attempts.len()) * OTHER_LENGTHS_WEIGHT;
                filled.push(segment.clone());
                targets.push(Target::new(segment, weight.min(MAX_WEIGHT)));
            }
            targets.extend(of_run.all());
            filled.push(of_run.full.segment);
            baselines.push(of_run.baseline);
        }
        let mut baseline = baselines.into_iter().next().ok_or(Fallback::Unchecked)?;
        baseline.has_distinct_prompts |= filled.len() > 1;
        let most = Occupancy::highest(filled.iter(), baseline.unloaded_pass_ms).ok_or(Fallback::PoorFit)?;
        Ok(Self { baseline, targets, most })
    }

    fn fitted(&self, engine: EngineModel, iterations: usize) -> Candidate {
        improve(Candidate::new(engine), &self.baseline, &self.targets, iterations)
    }

    /// The most sequences and the most tokens that one replica of `engine` was seen to hold.
    fn most_in_replica(&self, engine: &EngineModel) -> (u32, f64) {
        let decoders = f64::from(engine.decoders());
        let tokens = if engine.caches_prefixes { self.most.unshared } else { self.most.context };
        ((self.most.sequences / decoders).ceil() as u32, tokens / decoders)
    }

    /// `engine` with each set of limits that may explain the traffic.
    fn with_each_limit(&self, engine: EngineModel) -> Vec<EngineModel> {
        if engine.scheduling == Scheduling::Slots {
            return vec![engine];
        }
        let (sequences, tokens) = self.most_in_replica(&engine);
        let full_context = self.most.context / f64::from(engine.decoders());
        let capped = EngineModel { max_sequences: Some(sequences), kv_tokens: None, full_context, ..engine };
        let own = engine.kv_tokens.map(|tokens| (tokens, engine.preempts));
        let memories =
            [(tokens, true), (tokens * PREEMPTING_SHARE, true), (tokens * PREEMPTING_SHARE, false)];
        let with_both = own.into_iter().chain(memories);
        let with_both =
            with_both.map(|(tokens, preempts)| EngineModel { kv_tokens: Some(tokens), preempts, ..capped });
        [capped].into_iter().chain(with_both).collect()
    }

    /// `best` with and without preemption, each with the size of KV cache that fits best, and ranked. A replay changes in
    /// steps with that size, so a search by small moves can stop short of it.
    fn with_each_memory(&self, best: Candidate) -> Vec<Candidate> {
        let Some(tokens) = best.engine.kv_tokens else { return vec![best] };
        let of_kind = |preempts: bool| {
            let sized = |factor: f64| {
                Candidate::new(EngineModel { kv_tokens: Some(tokens * factor), preempts, ..best.engine })
            };
            let mut candidates = MEMORY_FACTORS.map(sized);
            in_rounds(&mut candidates, &self.baseline, &self.targets, &MEMORY_ROUNDS);
            candidates[0]
        };
        let mut both = vec![of_kind(true), of_kind(false)];
        rank(&mut both);
        both
    }

    /// `best` without each limit that it fits as well without. The simplest engine comes first, and `best` is last.
    /// If either limit is enough, their losses differ by chance, so the one that the `checked` engine has comes first.
    fn without_unseen_limits(&self, best: Candidate, checked: &EngineModel) -> Vec<Candidate> {
        let engine = best.engine;
        if engine.kv_tokens.is_none() || engine.max_sequences.is_none() {
            return vec![best];
        }
        let simpler =
            [EngineModel { kv_tokens: None, ..engine }, EngineModel { max_sequences: None, ..engine }];
        let mut all: Vec<Candidate> = simpler.map(|engine| self.fitted(engine, 1)).into();
        all.retain(|simpler| simpler.loss <= best.loss * SEEN_FACTOR + SEEN_MARGIN);
        all.sort_by_key(|simpler| simpler.engine.kv_tokens.is_some() != checked.kv_tokens.is_some());
        all.push(best);
        all
    }

    /// `engine` with each limit that it lacks, as low as the traffic and the server's metrics allow.
    fn with_lowest_limits(&self, engine: EngineModel) -> EngineModel {
        let (sequences, tokens) = self.most_in_replica(&engine);
        let tokens =
            self.kv_tokens_by_metrics(&engine).map_or(tokens, |size| tokens.max(size * METRICS_SHARE));
        EngineModel {
            max_sequences: engine.max_sequences.or(Some(sequences)),
            kv_tokens: engine.kv_tokens.or(Some(tokens)).filter(|_| engine.scheduling != Scheduling::Slots),
            preempts: engine.preempts || engine.kv_tokens.is_none(),
            ..engine
        }
    }

    /// The size of one replica's KV cache by the server's metrics, unless the replica was seen to hold more.
    fn kv_tokens_by_metrics(&self, engine: &EngineModel) -> Option<f64> {
        let size = self.baseline.kv_tokens_by_metrics? / f64::from(engine.decoders());
        (engine.scheduling != Scheduling::Slots && size > self.most_in_replica(engine).1).then_some(size)
    }

    fn worst_loss(&self, engine: EngineModel) -> f64 {
        let loss = |target: &[Target]| improve(Candidate::new(engine), &self.baseline, target, 0).loss;
        self.targets.chunks(1).map(loss).fold(0.0, f64::max)
    }
}

/// What no fit can change in an engine, apart from its limits.
fn shape(engine: &EngineModel) -> impl PartialEq + use<> {
    (engine.scheduling, engine.replicas, engine.routing, engine.caches_prefixes)
}

/// `engine` with the same costs up to the most context that was seen. Beyond that, the bend in the cost of context might
/// end at once, or go on until the cost stops rising. It is continued to the geometric mean of those two points.
fn with_bend_continued(engine: EngineModel) -> EngineModel {
    let Costs { context_token_ms, context_bend_ms, .. } = engine.costs;
    if context_bend_ms == 0.0 {
        return engine;
    }
    let when_empty_ms = context_token_ms + context_bend_ms;
    let until_flat =
        if context_bend_ms > 0.0 { when_empty_ms / (2.0 * context_bend_ms) } else { f64::INFINITY };
    let reach = until_flat.clamp(1.0, MAX_BEND_REACH).sqrt();
    let context_bend_ms = context_bend_ms * reach;
    EngineModel {
        full_context: engine.full_context * reach,
        costs: Costs { context_token_ms: when_empty_ms - context_bend_ms, context_bend_ms, ..engine.costs },
        ..engine
    }
}

/// Fits an ensemble to `runs`, each of which comes with the indexes of its judged steps that count. The fit begins at
/// `starts`, of which the first is the most promising.
pub(crate) fn ensemble(starts: &[EngineModel], runs: &[(&Summary, &[usize])]) -> Result<Ensemble, Fallback> {
    let evidence = Evidence::new(runs)?;
    let mut shapes: Vec<Candidate> = Vec::new();
    for start in starts {
        if shapes.len() == MAX_SHAPES || shapes.iter().any(|other| shape(&other.engine) == shape(start)) {
            continue;
        }
        let mut candidates: Vec<Candidate> =
            evidence.with_each_limit(*start).into_iter().map(Candidate::new).collect();
        let rounds: &[_] = if shapes.is_empty() { &BEST_SHAPE_ROUNDS } else { &OTHER_SHAPE_ROUNDS };
        in_rounds(&mut candidates, &evidence.baseline, &evidence.targets, rounds);
        shapes.push(candidates[0]);
    }
    rank(&mut shapes);
    require_a_good_fit(&shapes)?;
    let memories = evidence.with_each_memory(shapes[0]);
    let mut simplest =
        evidence.without_unseen_limits(memories[0], &starts[0]).into_iter().map(|candidate| candidate.engine);
    let seen = with_bend_continued(simplest.next().ok_or(Fallback::PoorFit)?);
    let likely = match (seen.kv_tokens, evidence.kv_tokens_by_metrics(&seen)) {
        (None, Some(size)) => EngineModel { kv_tokens: Some(size), preempts: true, ..seen },
        _ => seen,
    };
    // If either limit alone explains the traffic, the other choice is an alternative too.
    let other_limit = simplest.filter(|engine| engine.kv_tokens.is_none() || engine.max_sequences.is_none());
    let other_shapes = rivals(&shapes).skip(1).map(|rival| rival.engine);
    let other_memory =
        rivals(&memories).skip(1).map(|rival| rival.engine).filter(|_| seen.kv_tokens.is_some());
    let others = other_limit.chain(other_memory).chain(other_shapes).map(with_bend_continued);
    let alternatives = [evidence.with_lowest_limits(seen)].into_iter().chain(others);
    let alternatives = alternatives.filter(|engine| *engine != likely && engine.is_possible());
    Ok(Ensemble {
        likely,
        alternatives: alternatives.take(Ensemble::MAX_ALTERNATIVES).collect(),
        worst_loss: evidence.worst_loss(likely),
    })
}
