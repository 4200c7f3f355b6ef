//! What a summary keeps of the whole run, measured or not: its seconds, its attempts and its first requests.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Sample, SampleOutcome, ServerFailure};
use crate::base::stats::ratio;
use crate::base::units::Time;
use crate::log::record::{Outcome, Record};

/// Words, in lower case, by which a refusal says that it comes from a rate limit or a quota.
const LIMIT_WORDS: [&str; 6] = ["rate limit", "rate_limit", "rate-limit", "ratelimit", "quota", "per minute"];

/// The counters at a tick.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct TickCounts {
    pub at: Time,
    pub sent: u64,
    pub in_flight: u64,
    pub tokens: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Endings {
    pub ok: u64,
    pub failed: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Attempts {
    pub first: u64,
    pub retries: u64,
    /// Attempts for each request.
    pub amplification: Option<f64>,
    /// Attempts that the server refused for its load.
    pub shed: u64,
    pub timed_out: u64,
}

/// The first request of a class that the server answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct FirstRequest {
    /// `None` for a trial request.
    pub id: Option<u64>,
    pub is_measured: bool,
    pub input_tokens: u32,
    pub ttft: Option<Duration>,
    pub tpot: Option<Duration>,
    pub e2el: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct RunHistory {
    pub ticks: Vec<TickCounts>,
    /// The attempts that ended in each second of the run.
    pub endings: BTreeMap<u64, Endings>,
    pub attempts: Attempts,
    pub used_tokens: u64,
    /// Some attempt was refused with status 429.
    pub refused_with_429: bool,
    /// The message of some refusal speaks of a rate limit or a quota.
    pub refusal_names_a_limit: bool,
    /// By the class's place in the plan.
    pub first_requests: BTreeMap<usize, FirstRequest>,
}

impl Attempts {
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

    pub fn total(self) -> u64 {
        self.first + self.retries
    }

    pub fn share(self, some: u64) -> f64 {
        ratio(some as f64, self.total() as f64).unwrap_or(0.0)
    }
}

impl RunHistory {
    pub(super) fn add(&mut self, record: &Record, sample: &Sample, class: usize) {
        self.attempts.add(sample);
        self.used_tokens += record.used_tokens();
        if let Some(refusal) =
            record.error.as_ref().filter(|_| sample.server_failure == Some(ServerFailure::Refused))
        {
            let message = refusal.message.to_lowercase();
            self.refused_with_429 |= refusal.status == Some(429);
            self.refusal_names_a_limit |= LIMIT_WORDS.iter().any(|word| message.contains(word));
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
            let Record { measured, ttft, tpot, e2el, .. } = *success;
            let input_tokens = success.input_tokens.unwrap_or(success.planned_input_tokens);
            self.first_requests
                .insert(class, FirstRequest { id, is_measured: measured, input_tokens, ttft, tpot, e2el });
        }
    }
}
