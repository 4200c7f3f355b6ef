//! One request, as far as judging it goes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::units::Time;
use crate::log::record::{ErrorKind, Outcome, Record};
use crate::plan::metric::PerMetric;

/// An outcome, with the generator's own failures set apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub enum SampleOutcome {
    #[default]
    Ok,
    Failed,
    ClientFault,
    Cancelled,
}

/// How a server failed an attempt, as far as overload goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ServerFailure {
    /// It refused the load, as only a server that is up does.
    Refused,
    /// A 503, which may mean that it is full or that it is down.
    Unavailable,
    TimedOut,
    Broken,
}

impl ServerFailure {
    pub(super) const ALL: [Self; 4] = [Self::Refused, Self::Unavailable, Self::TimedOut, Self::Broken];

    pub fn of(record: &Record) -> Option<Self> {
        let failure = record.error.as_ref()?;
        Some(match (failure.kind, failure.status) {
            (ErrorKind::Client, _) => return None,
            (ErrorKind::Overload, Some(503)) => Self::Unavailable,
            (ErrorKind::Overload, _) => Self::Refused,
            (ErrorKind::Timeout, _) | (_, Some(408 | 504)) => Self::TimedOut,
            _ => Self::Broken,
        })
    }
}

/// One row: what judging a request needs of its record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Sample {
    pub outcome: SampleOutcome,
    pub server_failure: Option<ServerFailure>,
    pub attempt: u32,
    pub due: Time,
    /// From falling due to the end, whatever that was.
    pub age: Duration,
    /// `None` if it was never written.
    pub delay: Option<Duration>,
    pub lag: Duration,
    pub read_lag: Duration,
    /// The request's value of each metric. A pooled metric has none, and only a success has a TPOT or an E2EL.
    pub latency: PerMetric<Option<Duration>>,
    pub turn: u32,
    /// The prompt's length as the server counted it, or else as it was planned.
    pub input_tokens: Option<u32>,
    pub cached_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
}

/// Samples that can be gone through more than once.
pub trait Samples: Iterator<Item = Sample> + Clone {}
impl<T: Iterator<Item = Sample> + Clone> Samples for T {}

impl Sample {
    /// How long it was at the server.
    pub fn served(&self) -> Option<Duration> {
        Some(self.age.saturating_sub(self.delay?))
    }

    /// From being written to its first token, or without a stream to its end.
    pub(crate) fn first_output(&self) -> Option<Duration> {
        self.latency.ttft.or(self.served())
    }

    pub fn ended(&self) -> Time {
        self.due + self.age
    }

    /// When it was written, or else given up.
    pub fn tried(&self) -> Time {
        self.due + self.delay.unwrap_or(self.age)
    }

    /// From falling due to its first output, or without one to its end.
    pub fn wait(&self) -> Duration {
        self.delay.zip(self.latency.ttft).map_or(self.age, |(delay, ttft)| delay + ttft)
    }

    pub(crate) fn is_shed(&self) -> bool {
        matches!(self.server_failure, Some(ServerFailure::Refused | ServerFailure::Unavailable))
    }
}

impl From<&Record> for Sample {
    fn from(record: &Record) -> Self {
        let outcome = match record.outcome {
            Outcome::Ok => SampleOutcome::Ok,
            Outcome::Error if record.failed_with(ErrorKind::Client) => SampleOutcome::ClientFault,
            Outcome::Error => SampleOutcome::Failed,
            Outcome::Cancelled => SampleOutcome::Cancelled,
        };
        let Record { attempt, due, lag, read_lag, ttft, answer, turn, output_tokens, .. } = *record;
        let cached_tokens = record.cached_tokens.filter(|&cached| Some(cached) <= record.input_tokens);
        let input_tokens =
            record.input_tokens.or(Some(record.planned_input_tokens).filter(|&planned| planned > 0));
        let delay = record.delay();
        // A success's own E2EL is kept as it is, though the file rounds each time separately.
        let age =
            delay.zip(record.e2el).map_or(record.ended.saturating_sub(due), |(delay, e2el)| delay + e2el);
        Self {
            outcome,
            server_failure: ServerFailure::of(record),
            attempt,
            read_lag,
            due,
            age,
            delay,
            lag,
            latency: PerMetric {
                ttft,
                answer,
                tpot: record.token_tpot().filter(|_| record.is_ok()),
                itl: None,
                stall: record.stall(),
                e2el: e2el(outcome, age, delay),
            },
            turn,
            input_tokens,
            cached_tokens,
            output_tokens,
        }
    }
}

/// E2EL = age − delay, for a success.
#[inline]
pub(super) fn e2el(outcome: SampleOutcome, age: Duration, delay: Option<Duration>) -> Option<Duration> {
    delay.filter(|_| outcome == SampleOutcome::Ok).map(|delay| age.saturating_sub(delay))
}
