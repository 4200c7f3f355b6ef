//! Every attempt of a step, measured or not, in the form that a model of the server replays.

use serde::{Deserialize, Serialize};

use super::Sample;
use crate::base::units::to_ms;
use crate::log::check::RequestKind;
use crate::log::record::{Outcome, Record, per_token};

/// A step keeps this many attempts at most. The first ones are enough, since a replay starts from an empty server.
const MAX_OBSERVATIONS: usize = 8000;

/// How an attempt ended, as far as a model of the server is concerned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Served {
    /// The reply was streamed whole.
    Streamed,
    /// The reply arrived, but its chunks do not show when its tokens were made.
    Untimed,
    /// The server refused the request, which was not retried.
    Refused,
    /// The attempt failed in another way, or was retried.
    Failed,
    /// loadline gave the attempt up.
    Cancelled,
}

/// One attempt. Times are in milliseconds, and are zero where the attempt has none.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Observation {
    pub served: Served,
    /// The index of the request's class in the plan.
    pub class: u16,
    pub is_measured: bool,
    pub is_canary: bool,
    /// Whether the reply began with reasoning, so that its answer came after its first token.
    pub has_reasoning: bool,
    /// When the request was sent, from the start of the run.
    pub sent_ms: f64,
    pub delay_ms: f32,
    pub ttft_ms: f32,
    pub tpot_ms: f32,
    pub e2el_ms: f32,
    pub stall_ms: f32,
    pub planned_input_tokens: u32,
    pub reusable_tokens: u32,
    pub max_tokens: u32,
    pub input_tokens: u32,
    pub cached_tokens: Option<u32>,
    pub output_tokens: u32,
    pub chunks: u32,
}

impl Observation {
    /// When the first token arrived.
    pub fn first_ms(&self) -> f64 {
        self.sent_ms + f64::from(self.ttft_ms)
    }

    /// The time from the first token to the last.
    pub fn decode_ms(&self) -> f64 {
        f64::from(self.tpot_ms) * f64::from(self.output_tokens.saturating_sub(1))
    }

    /// When the reply ended, which may be a little after its last token.
    pub fn ended_ms(&self) -> f64 {
        self.sent_ms + f64::from(self.e2el_ms)
    }

    /// When the last token arrived.
    pub fn last_ms(&self) -> f64 {
        self.first_ms() + self.decode_ms()
    }
}

/// The attempts of one step, in the order in which they ended.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Observations {
    pub(crate) attempts: Vec<Observation>,
    /// When the earliest of the attempts that were not kept was sent, in milliseconds.
    pub(crate) incomplete_from_ms: Option<f64>,
}

impl Observations {
    /// Adds an attempt. `sample` must have been made from `record`.
    pub(super) fn add(&mut self, record: &Record, sample: &Sample, class: usize) {
        let sent_ms = to_ms(sample.tried());
        let has_gaps = sample.latency.stall.is_some() && record.is_buffered() != Some(true);
        let is_timed = sample.latency.ttft.is_some() && (has_gaps || record.output_tokens == Some(1));
        // A reply whose first chunks came together has no TPOT, but its last token is still timed.
        let tpot = record.tpot.or_else(|| per_token(record.gaps.iter().sum(), record.output_tokens?));
        let served = match record.outcome {
            Outcome::Ok if is_timed => Served::Streamed,
            Outcome::Ok => Served::Untimed,
            Outcome::Error if sample.is_shed() && record.is_last() => Served::Refused,
            Outcome::Error => Served::Failed,
            Outcome::Cancelled | Outcome::Abandoned => Served::Cancelled,
        };
        if self.attempts.len() >= MAX_OBSERVATIONS {
            self.incomplete_from_ms = Some(self.incomplete_from_ms.map_or(sent_ms, |from| from.min(sent_ms)));
            return;
        }
        let ms = |time| Option::map_or(time, 0.0, to_ms) as f32;
        self.attempts.push(Observation {
            served,
            class: class as u16,
            is_measured: record.measured,
            is_canary: record.kind == RequestKind::Canary,
            has_reasoning: sample.latency.answer != sample.latency.ttft,
            sent_ms,
            delay_ms: ms(sample.delay),
            ttft_ms: ms(sample.latency.ttft),
            tpot_ms: ms(tpot),
            e2el_ms: ms(sample.latency.e2el),
            stall_ms: ms(sample.latency.stall),
            planned_input_tokens: record.planned_input_tokens,
            reusable_tokens: record.reusable_tokens,
            max_tokens: record.max_tokens,
            input_tokens: sample.input_tokens.unwrap_or(1),
            cached_tokens: sample.cached_tokens,
            output_tokens: record.output_tokens.unwrap_or(record.max_tokens),
            chunks: record.chunks,
        });
    }

    /// The number of attempts that ended in this way.
    pub(crate) fn count(&self, served: Served) -> usize {
        self.attempts.iter().filter(|attempt| attempt.served == served).count()
    }
}
