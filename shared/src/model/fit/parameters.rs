//! The numbers that the fit varies, and the moves by which it varies them.

use super::baseline::Baseline;
use crate::log::model::{EngineModel, Scheduling};

/// The fit keeps the fixed time of a pass above this share of the unloaded pass.
const MIN_PASS_SHARE: f64 = 0.1;
const MAX_LOOKAHEAD: f64 = 1.5;
/// The most that the cost of a token of context may be higher in an empty engine, as a multiple of the cost in a full one.
const MAX_BEND: f64 = 1.5;

/// A number in an [`EngineModel`]. Its field there says what it means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Parameter {
    Pass,
    Sequence,
    ContextToken,
    ContextBend,
    PrefillPass,
    Prompt,
    PromptToken,
    AttentionPair,
    Overhead,
    Lookahead,
    TokenBudget,
    KvTokens,
}

use Parameter::{
    AttentionPair, ContextBend, ContextToken, KvTokens, Lookahead, Overhead, Pass, PrefillPass, Prompt,
    PromptToken, Sequence, TokenBudget,
};

/// A change of one parameter, with a change of another that keeps the full server's throughput about the same. Such a
/// move can be large without upsetting the replay of a long queue.
#[derive(Debug, Clone, Copy)]
pub(super) struct Move {
    main: (Parameter, f64),
    balance: Option<(Parameter, f64)>,
}

impl Parameter {
    /// The parameters that have an effect in the shape of `engine`.
    pub fn of(engine: &EngineModel, baseline: &Baseline) -> Vec<Self> {
        let mut parameters = vec![Pass, ContextToken, PrefillPass, PromptToken, Overhead];
        if engine.scheduling != Scheduling::Slots {
            parameters.extend([Sequence, ContextBend, Lookahead]);
            parameters.extend(baseline.has_distinct_prompts.then_some(AttentionPair));
            parameters.extend(engine.kv_tokens.map(|_| KvTokens));
        }
        if engine.scheduling.shares_passes() {
            parameters.extend([Prompt, TokenBudget]);
        }
        parameters
    }

    fn field(self, engine: &mut EngineModel) -> &mut f64 {
        let costs = &mut engine.costs;
        match self {
            Pass => &mut costs.pass_ms,
            Sequence => &mut costs.sequence_ms,
            ContextToken => &mut costs.context_token_ms,
            ContextBend => &mut costs.context_bend_ms,
            PrefillPass => &mut costs.prefill_pass_ms,
            Prompt => &mut costs.prompt_ms,
            PromptToken => &mut costs.prompt_token_ms,
            AttentionPair => &mut costs.attention_pair_ms,
            Overhead => &mut costs.overhead_ms,
            Lookahead => &mut engine.lookahead,
            TokenBudget => &mut engine.token_budget,
            KvTokens => engine.kv_tokens.get_or_insert(1.0),
        }
    }

    fn may_be_negative(self) -> bool {
        matches!(self, PrefillPass | ContextBend)
    }

    /// The move that raises this parameter by enough to show in a replay, which is rough at a finer scale.
    pub fn step(self, engine: &EngineModel, baseline: &Baseline) -> Move {
        let Baseline { unloaded_pass_ms, full_pass_ms, prompt_tokens, .. } = *baseline;
        let decoders = f64::from(engine.decoders());
        let (sequences, context) = (baseline.full.sequences / decoders, baseline.full.context / decoders);
        let prefill_ms = baseline.prefill_ms(&engine.costs).max(0.2 * baseline.unloaded_ttft_ms);
        // The change in the cost of a token of context that takes this time off a pass of the full engine.
        let from_context = |ms: f64| Some((ContextToken, -ms / context));
        let shares_passes = engine.scheduling.shares_passes();
        let (size, balance) = match (self, engine.scheduling) {
            (Pass, Scheduling::Slots) => (0.01 * unloaded_pass_ms, None),
            (ContextToken, Scheduling::Slots) => {
                let ms = 0.02 * unloaded_pass_ms;
                (ms * sequences / context, Some((Pass, -ms)))
            }
            (Pass, _) => (0.04 * unloaded_pass_ms, from_context(0.04 * unloaded_pass_ms)),
            // Between them, these two can also change the throughput.
            (Sequence, _) => (0.01 * full_pass_ms / sequences, None),
            (ContextToken, _) => {
                (0.05 * full_pass_ms / context, Some((Sequence, -0.05 * full_pass_ms / sequences)))
            }
            (ContextBend, _) => {
                let emptiness = (1.0 - context / engine.full_context).max(0.0);
                (0.1 * full_pass_ms / context, from_context(0.1 * full_pass_ms * emptiness))
            }
            (PrefillPass, _) => {
                let ms = 0.05 * prefill_ms;
                (ms, from_context(ms * sequences / baseline.passes).filter(|_| shares_passes))
            }
            (Prompt, _) => (0.2 * prefill_ms, Some((PrefillPass, -0.2 * prefill_ms))),
            (PromptToken, _) => (0.1 * prefill_ms / prompt_tokens, Some((PrefillPass, -0.1 * prefill_ms))),
            (AttentionPair, _) => (
                0.1 * prefill_ms / baseline.attention_pairs,
                Some((PromptToken, -0.1 * prefill_ms / prompt_tokens)),
            ),
            (Overhead, _) => (0.05 * baseline.unloaded_ttft_ms, None),
            (Lookahead, _) => (0.25, None),
            (TokenBudget, _) => (0.2 * engine.token_budget, None),
            (KvTokens, _) => (0.02 * engine.kv_tokens.unwrap_or(0.0), None),
        };
        Move { main: (self, size), balance }
    }
}

impl Move {
    /// How many times the move can be taken backward before its parameter reaches zero.
    pub fn room_backward(self, mut engine: EngineModel) -> f64 {
        let (parameter, size) = self.main;
        if parameter.may_be_negative() { f64::INFINITY } else { *parameter.field(&mut engine) / size }
    }

    /// Takes the move so many `times`, which may be negative.
    pub fn apply(self, engine: &mut EngineModel, times: f64) {
        let times = times.max(-self.room_backward(*engine).max(0.0));
        for (parameter, size) in [self.main].into_iter().chain(self.balance) {
            *parameter.field(engine) += times * size;
        }
    }
}

/// Brings each parameter back into its range. Costs of context and of sequences stand in for each other, so what one of
/// them lacks is taken from the other.
pub(super) fn within_bounds(mut engine: EngineModel, baseline: &Baseline) -> EngineModel {
    let (costs, context_per_sequence) = (&mut engine.costs, baseline.full.context / baseline.full.sequences);
    if engine.scheduling != Scheduling::Slots {
        let per_sequence_ms = (costs.sequence_ms + costs.context_token_ms * context_per_sequence).max(0.0);
        costs.sequence_ms = costs.sequence_ms.clamp(0.0, per_sequence_ms);
        costs.context_token_ms = (per_sequence_ms - costs.sequence_ms) / context_per_sequence;
    }
    for parameter in [ContextToken, Prompt, PromptToken, AttentionPair, Overhead, Lookahead] {
        let value = parameter.field(&mut engine);
        *value = value.max(0.0);
    }
    let costs = &mut engine.costs;
    costs.pass_ms = costs.pass_ms.max(baseline.unloaded_pass_ms * MIN_PASS_SHARE);
    costs.context_bend_ms =
        costs.context_bend_ms.clamp(-costs.context_token_ms, costs.context_token_ms * MAX_BEND);
    EngineModel {
        lookahead: engine.lookahead.min(MAX_LOOKAHEAD),
        token_budget: engine.token_budget.max(EngineModel::MIN_TOKEN_BUDGET),
        kv_tokens: engine.kv_tokens.map(|tokens| tokens.max(1.0)),
        ..engine
    }
}
