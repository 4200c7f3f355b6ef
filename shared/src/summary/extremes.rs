//! The worst values among the requests of a step, including its warm-up.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Sample, SampleOutcome, ServerFailure};

/// The worst values among some requests. A disturbance shows in these even if it fell in a warm-up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Extremes {
    /// The two highest TPOTs among the successes, the highest first.
    pub tpot: [Option<Duration>; 2],
    /// The two longest stalls among the successes, the longest first.
    pub stall: [Option<Duration>; 2],
    /// The tokens of the longest prompt.
    pub longest_prompt: Option<u32>,
    /// The number of attempts that failed, other than by a refusal or a time-out.
    pub errors: u64,
}

impl Extremes {
    pub(super) fn add(&mut self, sample: &Sample) {
        let of_success =
            |value: Option<Duration>| [value.filter(|_| sample.outcome == SampleOutcome::Ok), None];
        *self = self.and(Self {
            tpot: of_success(sample.latency.tpot),
            stall: of_success(sample.latency.stall),
            longest_prompt: sample.input_tokens,
            errors: u64::from(sample.server_failure == Some(ServerFailure::Broken)),
        });
    }

    /// Combines the extremes of two sets of requests.
    pub fn and(self, other: Self) -> Self {
        let highest_two =
            |[a, b]: [Option<Duration>; 2], [c, d]: [Option<Duration>; 2]| [a.max(c), a.min(c).max(b).max(d)];
        Self {
            tpot: highest_two(self.tpot, other.tpot),
            stall: highest_two(self.stall, other.stall),
            longest_prompt: self.longest_prompt.max(other.longest_prompt),
            errors: self.errors + other.errors,
        }
    }
}
