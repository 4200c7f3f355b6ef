//! The wording of the ways in which a prediction goes beyond what was measured.

use loadline_shared::base::format::{count, number};
use loadline_shared::report::prediction::{Extrapolation, Prediction, Side};
use serde::Serialize;

use crate::words::model::about_tokens;

/// One way in which a prediction goes beyond what was measured.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ExtrapolationText {
    /// A word for programs, which does not change.
    pub code: &'static str,
    /// What was not measured, and what that means for the intervals.
    pub message: String,
    /// The side on which the true load may differ from the prediction, if it is only one.
    pub side: Option<Side>,
    /// Whether nothing bounds the intervals on that side.
    pub open: bool,
}

/// Words each extrapolation of a prediction.
pub fn extrapolations(prediction: &Prediction) -> Vec<ExtrapolationText> {
    prediction.extrapolations.iter().copied().map(text).collect()
}

fn lengths(what: &str, factor: f64, long: u32, longest_seen: u32) -> String {
    let beyond = (long > longest_seen).then(|| {
        format!(
            " The longest 1% have {} or more, and the server was sent none over {}.",
            count(long.into(), "token"),
            number(longest_seen.into())
        )
    });
    format!(
        "The {what} are {} times as long as the measured ones, on average.{}",
        number(factor),
        beyond.unwrap_or_default()
    )
}

fn text(extrapolation: Extrapolation) -> ExtrapolationText {
    let (code, mut message) = match extrapolation {
        Extrapolation::Prompts { factor, long, longest_seen } => ("prompt_lengths", lengths("prompts", factor, long, longest_seen)),
        Extrapolation::Replies { factor, long, longest_seen } => ("reply_lengths", lengths("replies", factor, long, longest_seen)),
        Extrapolation::ContextWindow { long, window } => (
            "context_window",
            format!(
                "The longest 1% of the requests have {} or more, and the server takes only {}. It would refuse them.",
                count(long.into(), "token"),
                number(window as f64)
            ),
        ),
        Extrapolation::KvCache { tokens } => (
            "kv_cache",
            format!(
                "This workload could use more KV cache than the server is known to have, which is {}. The low end assumes \
                 that it has no more.",
                about_tokens(tokens)
            ),
        ),
        Extrapolation::Sequences { sequences } => (
            "sequences",
            format!(
                "This workload could run more than the {} that were seen at once. The low end assumes a cap at that number.",
                count(sequences.into(), "sequence")
            ),
        ),
        Extrapolation::RivalModel => (
            "rival_model",
            "Another model explains the measurements as well, and gives another answer here. The intervals cover both.".into(),
        ),
        Extrapolation::PrefixCache => (
            "prefix_cache",
            "These shared prefixes were not measured. The estimate counts on no cache hits, and the high end on all.".into(),
        ),
        Extrapolation::WholeReplies => (
            "whole_replies",
            "The measured replies ended early. These are taken to have the whole length that is asked for.".into(),
        ),
        Extrapolation::Arrivals { measured } => ("arrivals", format!("Only {measured} arrivals were measured.")),
        Extrapolation::Replicas => (
            "replicas",
            "One replica was measured. The others are taken to be just as fast, and the balancer to add no delay.".into(),
        ),
    };
    let open = extrapolation.open_side().is_some();
    if open {
        message += " The intervals are open on the low side: the server may take any amount less.";
    }
    ExtrapolationText { code, message, side: extrapolation.uncertain_side(), open }
}
