//! The figures of one request that are needed to judge it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::CacheLookup;
use crate::base::stats::ratio;
use crate::base::units::Time;
use crate::log::check::{Check, Grade, RequestKind};
use crate::log::record::{ErrorKind, HangUp, Outcome, Record};
use crate::plan::metric::{Metric, PerMetric};

/// A player buffers about this much before it starts, so a shorter underrun is not heard.
const AUDIBLE_UNDERRUN: Duration = Duration::from_millis(20);

/// How an attempt ended, with the generator's own failures set apart from the server's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub enum SampleOutcome {
    /// The attempt succeeded.
    #[default]
    Ok,
    /// The server or the network failed the attempt.
    Failed,
    /// The generator's own machine failed the attempt.
    ClientFault,
    /// loadline gave the attempt up.
    Cancelled,
    /// The user hung up after a set time.
    HungUp,
    /// The user hung up because no token had come.
    OutOfPatience,
}

impl SampleOutcome {
    /// Whether the attempt was ended from outside while nothing was wrong with it, so that it would have gone on.
    #[inline]
    pub fn is_interrupted(self) -> bool {
        matches!(self, Self::Cancelled | Self::HungUp)
    }

    /// Whether the server failed the attempt, or sent no token for as long as its user would wait.
    pub fn is_unserved(self) -> bool {
        matches!(self, Self::Failed | Self::OutOfPatience)
    }
}

/// How a server failed an attempt, in the classes that matter for telling overload from an outage.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ServerFailure {
    /// The server refused the load, which only a server that is up does.
    Refused,
    /// The status was 503, which may mean that the server is full or that it is down.
    Unavailable,
    /// The attempt timed out, in loadline or in a proxy.
    TimedOut,
    /// The attempt failed in any other way.
    Broken,
}

impl ServerFailure {
    pub(super) const ALL: [Self; 4] = [Self::Refused, Self::Unavailable, Self::TimedOut, Self::Broken];

    /// How the server failed the attempt of `record`. Returns `None` if the server did not fail it.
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

/// The figures of one attempt that are needed to judge it. It is a row of [`Columns`](super::Columns).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Sample {
    /// How the attempt ended.
    pub outcome: SampleOutcome,
    /// How the server failed the attempt, if it did.
    pub server_failure: Option<ServerFailure>,
    /// The number of the attempt, from zero.
    pub attempt: u32,
    /// When the request fell due.
    pub due: Time,
    /// The time from falling due to the end of the attempt, whatever its outcome.
    pub age: Duration,
    /// The time from falling due to being written, or `None` if the request was never written.
    pub delay: Option<Duration>,
    /// The generator's own lateness in sending the request and in reading its first output.
    pub lag: Duration,
    /// The longest that the generator was late for a read that then could not time its chunks.
    pub read_lag: Duration,
    /// The request's value of each metric. A pooled metric has none, and only a success has a TPOT or an E2EL. Only the
    /// sample of a whole session has a value of `session`.
    pub latency: PerMetric<Option<Duration>>,
    /// The turn within the conversation, from zero.
    pub turn: u32,
    /// The wait since the last reply of the same conversation.
    pub pause: Option<Duration>,
    /// What the server's cache held of the conversation's earlier turns.
    pub cache_lookup: Option<CacheLookup>,
    /// The prompt tokens that no cache could have held.
    pub new_tokens: Option<u32>,
    /// The prompt's length as the server counted it, or else as it was planned.
    pub input_tokens: Option<u32>,
    /// The prompt tokens that the server found in its cache.
    pub cached_tokens: Option<u32>,
    /// The output tokens.
    pub output_tokens: Option<u32>,
    /// The number of texts that were embedded or reranked.
    pub items: Option<u32>,
    /// The length of the audio that was transcribed or spoken.
    pub audio: Option<Duration>,
    /// What the request is for, besides making load.
    pub kind: RequestKind,
    /// The request is a canary that took the place of a dataset's row or a trace's entry.
    pub replaces_recorded: bool,
    /// What tells a question from the others of its kind: its row, or without a dataset its conversation.
    pub question: Option<u32>,
    /// What was found in the reply's text, if it was checked.
    pub check: Option<Check>,
}

/// An iterator over samples that can be cloned, and so be gone through more than once.
pub trait Samples: Iterator<Item = Sample> + Clone {}
impl<T: Iterator<Item = Sample> + Clone> Samples for T {}

impl Sample {
    /// Whether the request's value of `metric` stands for the workload. A canary's reply is too short for any figure
    /// but its first output. Even that is too slow if it replaces a recorded prompt, part of which may have been cached.
    /// A reference's whole prompt may have been cached.
    #[inline]
    pub fn counts_for(&self, metric: Metric) -> bool {
        match self.kind {
            _ if metric == Metric::Session => self.latency.session.is_some(),
            RequestKind::Ordinary | RequestKind::Question => true,
            RequestKind::Canary if self.replaces_recorded => false,
            RequestKind::Canary => {
                metric == Metric::Ttft
                    || (metric == Metric::Answer && self.latency.answer == self.latency.ttft)
            }
            RequestKind::Reference => !metric.starts_at_send(),
        }
    }

    /// The request's value of `metric`, if that [counts](Self::counts_for) in the figures of its step.
    #[inline]
    pub fn figure(&self, metric: Metric) -> Option<Duration> {
        self.latency[metric].filter(|_| self.counts_for(metric))
    }

    /// The output tokens, unless the request is a canary, whose reply is shorter than the workload's.
    pub fn reply_length(&self) -> Option<u32> {
        self.output_tokens.filter(|_| self.kind != RequestKind::Canary)
    }

    /// The reply's grade, if it got one.
    #[inline]
    pub fn grade(&self) -> Option<Grade> {
        self.check?.grade
    }

    /// The time from being written to the end of the attempt.
    pub fn served(&self) -> Option<Duration> {
        Some(self.age.saturating_sub(self.delay?))
    }

    /// Whether a listener would hear a gap. Returns `None` unless the reply is speech.
    pub fn has_audible_gap(&self) -> Option<bool> {
        Some(self.latency.underrun? >= AUDIBLE_UNDERRUN)
    }

    /// The seconds of audio that were transcribed or spoken in each second of a success's E2EL.
    pub fn real_time_speed(&self) -> Option<f64> {
        ratio(self.audio?.as_secs_f64(), self.latency.e2el?.as_secs_f64())
    }

    /// The time from being written to the first token or the first audio of a stream.
    pub fn streamed_first(&self) -> Option<Duration> {
        self.latency.ttft.or(self.latency.ttfa)
    }

    /// The time from being written to the first output, or without a stream to the end.
    pub(crate) fn first_output(&self) -> Option<Duration> {
        self.streamed_first().or(self.served())
    }

    /// When the attempt ended.
    pub fn ended(&self) -> Time {
        self.due + self.age
    }

    /// When the request was written, or else when it was given up.
    pub fn tried(&self) -> Time {
        self.due + self.delay.unwrap_or(self.age)
    }

    /// The time from falling due to the first output, or if there was none, to the end.
    pub fn wait(&self) -> Duration {
        self.delay.zip(self.streamed_first()).map_or(self.age, |(delay, first)| delay + first)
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
            Outcome::Abandoned if record.hang_up == Some(HangUp::Patience) => SampleOutcome::OutOfPatience,
            Outcome::Abandoned => SampleOutcome::HungUp,
        };
        let Record { attempt, due, lag, read_lag, ttft, answer, turn, output_tokens, .. } = *record;
        let cached_tokens = record.cached_tokens.filter(|&cached| Some(cached) <= record.input_tokens);
        let is_upload = record.audio.is_some() && record.ttfa.is_none();
        let input_tokens = record
            .input_tokens
            .or(Some(record.planned_input_tokens).filter(|&planned| planned > 0 && !is_upload));
        let delay = record.delay();
        // A record rounds each time separately. The age of a success is built from its E2EL, so that the E2EL stays
        // exact.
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
                tpot: record.unbuffered_tpot().filter(|_| record.is_ok()),
                itl: None,
                stall: record.stall(),
                ttfa: record.ttfa,
                underrun: record.underrun,
                e2el: e2el(outcome, age, delay),
                session: None,
            },
            turn,
            pause: record.session.and_then(|session| session.pause),
            cache_lookup: None,
            new_tokens: None,
            input_tokens,
            cached_tokens,
            output_tokens,
            items: record.items,
            audio: record.audio,
            kind: record.kind,
            replaces_recorded: record.replaces_recorded,
            question: record.kind.has_answer().then(|| record.row.unwrap_or(record.conversation as u32)),
            check: record.check.filter(|_| record.is_ok()),
        }
    }
}

/// E2EL = age − delay, for a success.
#[inline]
pub(super) fn e2el(outcome: SampleOutcome, age: Duration, delay: Option<Duration>) -> Option<Duration> {
    delay.filter(|_| outcome == SampleOutcome::Ok).map(|delay| age.saturating_sub(delay))
}
