//! How far the lengths of a question's requests are from those that were measured, and the error that this brings.

use crate::base::stats::{average, select};
use crate::log::model::Ensemble;
use crate::model::{Forecast, Request};
use crate::plan::arrival::Arrival;
use crate::summary::{Served, Summary};

/// The requests from which a profile is made.
const PROFILE_REQUESTS: usize = 4000;
/// The quantile of the lengths that stands for the long ones.
const TAIL: f64 = 0.99;
/// The relative error of the model's speed, for each unit of |ln(predicted / measured length)| of the prompts.
const PROMPT_ERROR: f64 = 0.03;
/// The relative error of the model's speed, for each unit of |ln(predicted / measured length)| of the replies.
const REPLY_ERROR: f64 = 0.035;
/// Multiplies `PROMPT_ERROR` and `REPLY_ERROR` if the sweep had no steps of other lengths. It also applies with
/// speculative decoding, whose drafted tokens make a large batch slower than the model predicts.
const LOOSE_FACTOR: f64 = 3.0;
/// The further error for each factor of e in the length of prompts or replies, as a multiple of the model's worst loss.
const LOSS_ERROR: f64 = 0.4;
/// The further error for each factor of e beyond the prompts that were sent, divided by the logarithm of their range.
const UNSEEN_ERROR: f64 = 0.2;
/// The cap on the error from `UNSEEN_ERROR`. It is reached if all prompts had one length.
const MAX_UNSEEN_ERROR: f64 = 0.8;

/// The mean of some lengths, and the length that only `1 - TAIL` of them exceed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Spread {
    pub mean: f64,
    pub long: f64,
}

impl Spread {
    fn of(requests: &[Request], tokens: fn(&Request) -> u32) -> Self {
        let mut all: Vec<f64> = requests.iter().map(|request| tokens(request).into()).collect();
        Self {
            mean: average(all.iter().copied()).unwrap_or(1.0),
            long: select(&mut all, TAIL).unwrap_or(1.0),
        }
    }

    /// The larger |logarithm| of the ratios of the two means and of the two long lengths.
    pub fn distance(self, other: Self) -> f64 {
        (self.mean / other.mean).ln().abs().max((self.long / other.long).ln().abs())
    }
}

/// The lengths of a workload's requests, as the server counts them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct LengthProfile {
    pub input: Spread,
    pub output: Spread,
    pub total: Spread,
    /// The mean tokens of a prompt that earlier prompts had too.
    pub cached: f64,
}

impl LengthProfile {
    pub fn of(forecast: &Forecast) -> Self {
        Self::of_requests(&forecast.long_run(Arrival::Constant).take(PROFILE_REQUESTS).collect::<Vec<_>>())
    }

    pub fn of_requests(requests: &[Request]) -> Self {
        Self {
            input: Spread::of(requests, |request| request.input),
            output: Spread::of(requests, |request| request.output),
            total: Spread::of(requests, |request| request.input.saturating_add(request.output)),
            cached: average(requests.iter().map(|request| request.cached.into())).unwrap_or(0.0),
        }
    }

    /// The one of `profiles` that is most like this one.
    pub fn nearest(self, profiles: &[Self]) -> Self {
        let distance =
            |other: &Self| self.input.distance(other.input).hypot(self.output.distance(other.output));
        profiles.iter().copied().min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(self)
    }

    /// The relative error of the model's speed with these lengths, at 95%. The `ensemble` was fitted to the `measured`
    /// profile and the `seen` lengths.
    pub fn speed_error(self, measured: Self, seen: SeenLengths, ensemble: &Ensemble) -> f64 {
        let is_loose = ensemble.likely.has_pass_per_chunk || !seen.has_other_lengths;
        let factor = if is_loose { LOOSE_FACTOR } else { 1.0 };
        let (prompts, replies) = (self.input.distance(measured.input), self.output.distance(measured.output));
        let unseen =
            (self.input.long / seen.longest_input).max(seen.shortest_input / self.input.mean).ln().max(0.0);
        let range = (seen.longest_input / seen.shortest_input).ln();
        let errors = [
            prompts * PROMPT_ERROR * factor,
            replies * REPLY_ERROR * factor,
            prompts.hypot(replies) * ensemble.worst_loss * LOSS_ERROR,
            unseen * (UNSEEN_ERROR / range).min(MAX_UNSEEN_ERROR),
        ];
        errors.into_iter().fold(0.0, f64::hypot)
    }
}

/// The extremes among all the requests that the server answered, in tokens.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct SeenLengths {
    pub shortest_input: f64,
    pub longest_input: f64,
    pub longest_output: f64,
    /// Whether any of the requests were in a step of other lengths than its run's workload.
    pub has_other_lengths: bool,
}

impl SeenLengths {
    pub fn of<'a>(runs: impl Iterator<Item = &'a Summary>) -> Self {
        let steps = runs.flat_map(|run| &run.steps);
        let attempts =
            steps.flat_map(|step| step.observations.attempts.iter().map(|attempt| (step.kind, attempt)));
        let none = Self {
            shortest_input: f64::MAX,
            longest_input: 1.0,
            longest_output: 1.0,
            has_other_lengths: false,
        };
        attempts.filter(|(_, attempt)| attempt.served == Served::Streamed).fold(
            none,
            |seen, (kind, reply)| Self {
                has_other_lengths: seen.has_other_lengths || kind.has_other_lengths(),
                shortest_input: seen.shortest_input.min(reply.input_tokens.max(1).into()),
                longest_input: seen.longest_input.max(reply.input_tokens.into()),
                longest_output: seen.longest_output.max(reply.output_tokens.into()),
            },
        )
    }
}
