//! What a summary keeps about the whole run, measured or not: its counts by the second, its attempts and its first
//! requests.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Sample, SampleOutcome, ServerFailure};
use crate::base::stats::ratio;
use crate::base::units::Time;
use crate::log::record::{Outcome, Record};
use crate::log::tokens::Tokens;

/// Words, in lower case, by which a refusal says that it comes from a rate limit or a quota.
const LIMIT_WORDS: [&str; 6] = ["rate limit", "rate_limit", "rate-limit", "ratelimit", "quota", "per minute"];

/// The run's counters at one tick.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct TickCounts {
    /// When the counters were read.
    pub at: Time,
    /// The requests written since the start.
    pub sent: u64,
    /// The requests in flight.
    pub in_flight: u64,
    /// The useful output tokens since the start.
    pub tokens: i64,
}

/// The number of attempts that ended in one second.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Endings {
    /// The attempts that succeeded.
    pub ok: u64,
    /// The attempts that failed.
    pub failed: u64,
}

/// The attempts at some requests, including retries.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Attempts {
    /// The first attempts, of which each request has one.
    pub first: u64,
    /// The later attempts.
    pub retries: u64,
    /// The mean number of attempts for each request.
    pub amplification: Option<f64>,
    /// The attempts that the server refused because of its load.
    pub shed: u64,
    /// The attempts that timed out.
    pub timed_out: u64,
}

/// The first request of a class that the server answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct FirstRequest {
    /// The id of the request, or `None` for a trial request.
    pub id: Option<u64>,
    /// Whether the request also counts in a step's figures.
    pub is_measured: bool,
    /// The tokens of its prompt.
    pub input_tokens: u32,
    /// The length of its audio.
    pub audio: Option<Duration>,
    /// Its time to the first token.
    pub ttft: Option<Duration>,
    /// Its time to the first audio.
    pub ttfa: Option<Duration>,
    /// Its time per output token.
    pub tpot: Option<Duration>,
    /// Its end-to-end latency.
    pub e2el: Option<Duration>,
}

/// Counts over the whole run, including warm-ups and drains.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct RunHistory {
    /// The counters at each tick.
    pub ticks: Vec<TickCounts>,
    /// The attempts that ended in each second of the run.
    pub endings: BTreeMap<u64, Endings>,
    /// All the attempts.
    pub attempts: Attempts,
    /// The tokens that the run may be billed for.
    pub used_tokens: Tokens,
    /// Some attempt was refused with status 429.
    pub refused_with_429: bool,
    /// Of the attempts that the server failed, the latest was a refusal of load.
    pub last_failure_is_refusal: bool,
    /// The message of some refusal speaks of a rate limit or a quota.
    pub refusal_names_a_limit: bool,
    /// The first answered request of each class, by the class's index in the plan.
    pub first_requests: BTreeMap<usize, FirstRequest>,
}

impl Attempts {
    /// Counts one attempt.
    pub fn add(&mut self, sample: &Sample) {
        let Sample { attempt, server_failure, .. } = *sample;
        // A retry that was cancelled while it waited was never made.
        let was_made = sample.delay.is_some() || sample.outcome != SampleOutcome::Cancelled;
        self.first += u64::from(attempt == 0);
        self.retries += u64::from(attempt > 0 && was_made);
        self.amplification = ratio(self.total() as f64, self.first as f64);
        self.shed += u64::from(sample.is_shed());
        self.timed_out += u64::from(server_failure == Some(ServerFailure::TimedOut));
    }

    /// The number of all attempts.
    pub fn total(self) -> u64 {
        self.first + self.retries
    }

    /// `some` as a share of all attempts, or zero if there were none.
    pub fn share(self, some: u64) -> f64 {
        ratio(some as f64, self.total() as f64).unwrap_or(0.0)
    }
}

impl RunHistory {
    pub(super) fn add(&mut self, record: &Record, sample: &Sample, class: usize) {
        self.attempts.add(sample);
        self.used_tokens += record.billed_tokens();
        if let Some(refusal) =
            record.error.as_ref().filter(|_| sample.server_failure == Some(ServerFailure::Refused))
        {
            let message = refusal.message.to_lowercase();
            self.refused_with_429 |= refusal.status == Some(429);
            self.refusal_names_a_limit |= LIMIT_WORDS.iter().any(|word| message.contains(word));
        }
        if let Some(failure) = sample.server_failure {
            self.last_failure_is_refusal = failure == ServerFailure::Refused;
        }
        let endings = self.endings.entry(record.ended.as_secs()).or_default();
        endings.ok += u64::from(record.is_ok());
        endings.failed += u64::from(record.outcome == Outcome::Error);
        if record.is_ok() {
            self.note_first(record, class, Some(record.id));
        }
    }

    pub(super) fn note_first(&mut self, success: &Record, class: usize, id: Option<u64>) {
        if self.first_requests.get(&class).is_none_or(|first| id < first.id) {
            let Record { measured, audio, ttft, ttfa, tpot, e2el, .. } = *success;
            let input_tokens = success.input_tokens.unwrap_or(success.planned_input_tokens);
            self.first_requests.insert(
                class,
                FirstRequest { id, is_measured: measured, input_tokens, audio, ttft, ttfa, tpot, e2el },
            );
        }
    }
}
