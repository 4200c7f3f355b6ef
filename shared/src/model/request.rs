//! A request as the model sees it, and the latencies that it had.

use crate::base::units::to_ms;
use crate::load::workload::SALT_WORDS;
use crate::log::model::EngineModel;
use crate::plan::metric::Metric;
use crate::plan::slo::Objective;
use crate::summary::{Observation, Served};

/// The metrics that the model predicts.
pub(crate) const METRICS: [Metric; 4] = [Metric::Ttft, Metric::Tpot, Metric::Stall, Metric::E2el];

/// A request's arrival and its lengths in tokens.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Request {
    pub at_ms: f64,
    pub input: u32,
    /// The part of `input` that a prefix cache holds, if the engine has one.
    pub cached: u32,
    pub output: u32,
    pub chunks: u32,
    pub class: u16,
    /// Whether the real server refused the request.
    pub was_refused: bool,
}

impl Request {
    /// The request of an attempt, in a replay that starts at `start_ms`.
    pub fn of(attempt: &Observation, start_ms: f64) -> Self {
        let shared = if attempt.reusable_tokens > SALT_WORDS { attempt.reusable_tokens } else { 0 };
        let (input, output) = (attempt.input_tokens.max(1), attempt.output_tokens.max(1));
        Self {
            at_ms: attempt.sent_ms - start_ms,
            input,
            cached: attempt.cached_tokens.unwrap_or(shared).min(input - 1),
            output,
            chunks: attempt.chunks.clamp(1, output),
            class: attempt.class,
            was_refused: attempt.served == Served::Refused,
        }
    }

    /// The prompt tokens that `engine` need not process.
    pub fn skipped(&self, engine: &EngineModel) -> f64 {
        if engine.caches_prefixes { self.cached.into() } else { 0.0 }
    }

    /// The passes that `engine` needs after the one that gives the first token.
    pub fn decode_passes(&self, engine: &EngineModel) -> u32 {
        if engine.has_pass_per_chunk { self.chunks - 1 } else { self.output - 1 }
    }

    /// The tokens after the first, but at least one, so that a time can be divided by them.
    pub fn later_tokens(&self) -> f64 {
        f64::from(self.output.max(2) - 1)
    }
}

/// The latencies of one request. Those of a refused request are infinite, so that it misses every limit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Latency {
    pub ttft: f32,
    pub tpot: f32,
    pub stall: f32,
    pub e2el: f32,
}

impl Latency {
    pub const REFUSED: Self =
        Self { ttft: f32::INFINITY, tpot: f32::INFINITY, stall: f32::INFINITY, e2el: f32::INFINITY };

    /// The measured latencies of an attempt. In an open load, they include its wait before sending.
    pub fn of(attempt: &Observation, is_open: bool) -> Self {
        let delay = if is_open { attempt.delay_ms } else { 0.0 };
        let Observation { ttft_ms, tpot_ms, stall_ms, e2el_ms, .. } = *attempt;
        match attempt.served {
            Served::Refused => Self::REFUSED,
            _ => Self { ttft: ttft_ms + delay, tpot: tpot_ms, stall: stall_ms, e2el: e2el_ms + delay },
        }
    }

    pub fn is_refused(self) -> bool {
        self.ttft.is_infinite()
    }

    /// Whether the request misses `objective`.
    pub fn misses(self, objective: Objective) -> bool {
        match objective {
            Objective::Latency { metric, limit, .. } => self.get(metric) > to_ms(limit),
            Objective::Errors(_) | Objective::Correct(_) => self.is_refused(),
        }
    }

    /// The value of one of [`METRICS`].
    pub fn get(self, metric: Metric) -> f64 {
        f64::from(match metric {
            Metric::Ttft | Metric::Answer | Metric::Ttfa => self.ttft,
            Metric::Tpot => self.tpot,
            Metric::Stall | Metric::Itl | Metric::Underrun => self.stall,
            Metric::E2el | Metric::Session => self.e2el,
        })
    }
}
