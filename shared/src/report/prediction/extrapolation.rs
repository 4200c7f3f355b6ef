//! The ways in which a question can go beyond what was measured.

use serde::{Deserialize, Serialize};

use super::lengths::{LengthProfile, SeenLengths};
use crate::plan::arrival::Arrival;

/// Lengths differ from the measured ones if the |logarithm| of their ratio is above this.
const NOTABLE_DISTANCE: f64 = 0.1;
/// Nothing bounds a prediction from below once the long prompts, or the long replies, are this many times the longest
/// that the server was sent.
const MAX_PROMPT_REACH: f64 = 3.5;
const MAX_REPLY_REACH: f64 = 5.0;

keywords! {
    /// A side of an interval.
    pub enum Side: "a side of an interval" {
        /// The server may take less load than the prediction says.
        Low = "low",
        /// The server may take more load than the prediction says.
        High = "high",
    }
}

/// One way in which a question goes beyond what was measured. Lengths are in tokens, as the server counts them.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum Extrapolation {
    /// The mean prompt is `factor` times as long as the measured one. The longest 1% have `long` tokens or more, and the
    /// server was sent at most `longest_seen`.
    Prompts { factor: f64, long: u32, longest_seen: u32 },
    /// The same for replies.
    Replies { factor: f64, long: u32, longest_seen: u32 },
    /// The longest 1% of the requests have `long` tokens or more, which exceeds the server's context `window`.
    ContextWindow { long: u32, window: u64 },
    /// The workload could use more KV cache than the `tokens` that the server is known to have.
    KvCache { tokens: u64 },
    /// The workload could use more sequences at once than the `sequences` that the server was seen to run.
    Sequences { sequences: u32 },
    /// Another model explains the measurements as well, and gives another answer.
    RivalModel,
    /// Prompts share prefixes in a way that was not measured.
    PrefixCache,
    /// The measured replies ended early, but the question's replies are taken to have their whole length.
    WholeReplies,
    /// Requests arrive in another way than the `measured` one.
    Arrivals { measured: Arrival },
    /// One server was measured, and several are simulated.
    Replicas,
}

impl Extrapolation {
    /// The side of the intervals that nothing bounds, if this leaves one open.
    pub fn open_side(self) -> Option<Side> {
        let is_open = match self {
            Self::Prompts { long, longest_seen, .. } => {
                f64::from(long) > f64::from(longest_seen) * MAX_PROMPT_REACH
            }
            Self::Replies { long, longest_seen, .. } => {
                f64::from(long) > f64::from(longest_seen) * MAX_REPLY_REACH
            }
            Self::ContextWindow { .. } => true,
            _ => false,
        };
        is_open.then_some(Side::Low)
    }

    /// The side that the measurements leave uncertain, if it is only one.
    pub fn uncertain_side(self) -> Option<Side> {
        match self {
            Self::KvCache { .. } | Self::Sequences { .. } => Some(Side::Low),
            Self::PrefixCache | Self::WholeReplies => Some(Side::High),
            _ => self.open_side(),
        }
    }

    /// How the `asked` lengths go beyond the `measured` ones, on a server with this context `window`.
    pub(super) fn of_lengths(
        asked: LengthProfile,
        measured: LengthProfile,
        seen: SeenLengths,
        window: Option<u64>,
    ) -> impl Iterator<Item = Self> {
        let prompts = (asked.input.distance(measured.input) > NOTABLE_DISTANCE).then_some(Self::Prompts {
            factor: asked.input.mean / measured.input.mean,
            long: asked.input.long as u32,
            longest_seen: seen.longest_input as u32,
        });
        let replies = (asked.output.distance(measured.output) > NOTABLE_DISTANCE).then_some(Self::Replies {
            factor: asked.output.mean / measured.output.mean,
            long: asked.output.long as u32,
            longest_seen: seen.longest_output as u32,
        });
        let exceeded = window.filter(|&window| asked.total.long > window as f64);
        let context = exceeded.map(|window| Self::ContextWindow { long: asked.total.long as u32, window });
        [prompts, replies, context].into_iter().flatten()
    }
}
