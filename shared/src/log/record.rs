//! What happened to one attempt at a request: a line of `requests.jsonl`.

mod buffering;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::buffering::AT_ONCE;
use crate::base::units::{Time, millis};

keywords! {
    #[derive(Default)]
    pub enum Outcome: "an outcome" {
        Ok = "ok",
        Error = "error",
        /// Given up by the generator before it ended.
        #[default]
        Cancelled = "cancelled",
    }
}

keywords! {
    pub enum ErrorKind: "a kind of error" {
        Connect = "connect",
        Timeout = "timeout",
        Overload = "overload",
        Http = "http",
        Stream = "stream",
        Truncated = "truncated",
        Empty = "empty",
        Malformed = "malformed",
        TooLarge = "too_large",
        /// The generator's own fault.
        Client = "client",
    }
}

keywords! {
    pub enum TokenSource: "a source of token counts" {
        Usage = "usage",
        Tokenizer = "tokenizer",
        Chunks = "chunks",
    }
}

keywords! {
    /// Who noted when a reply's bytes arrived.
    pub enum Clock: "a clock" {
        Kernel = "kernel",
        Process = "process",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: ErrorKind,
    pub message: String,
    /// The status of a reply that was not a success.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// How long the server asked to be left alone.
    #[serde(
        rename = "retry_after_ms",
        with = "millis::optional",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), status: None, retry_after: None }
    }
}

/// `docs/metrics.md` defines each figure. What was not measured is `None`.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Record {
    pub id: u64,
    /// The rank of the task that sent it, in a distributed run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<u32>,
    pub step: u32,
    pub class: String,
    pub conversation: u64,
    pub turn: u32,
    /// From zero. The attempts at one request have one `id` and one `due`.
    pub attempt: u32,
    /// The wait before the next attempt; `None` if this is the last.
    #[serde(rename = "retry_in_ms", with = "millis::optional", default)]
    pub retry_in: Option<Duration>,
    /// Sent as `x-request-id`, and as the trace's id in `traceparent`.
    #[serde(default)]
    pub request_id: Option<String>,
    /// It was written a second time, since the kept connection that it first went on had just been closed.
    #[serde(default)]
    pub resent: bool,
    pub measured: bool,
    pub outcome: Outcome,
    pub error: Option<Failure>,
    #[serde(rename = "due_ms", with = "millis")]
    pub due: Time,
    #[serde(rename = "sent_ms", with = "millis::optional")]
    pub sent: Option<Time>,
    /// When it succeeded, failed or was cancelled.
    #[serde(rename = "ended_ms", with = "millis")]
    pub ended: Time,
    #[serde(rename = "lag_ms", with = "millis")]
    pub lag: Duration,
    /// The latest that the generator was for a read which then could not tell its chunks' times apart.
    #[serde(rename = "read_lag_ms", with = "millis", default)]
    pub read_lag: Duration,
    #[serde(rename = "ttft_ms", with = "millis::optional")]
    pub ttft: Option<Duration>,
    #[serde(rename = "answer_ms", with = "millis::optional")]
    pub answer: Option<Duration>,
    #[serde(rename = "tpot_ms", with = "millis::optional")]
    pub tpot: Option<Duration>,
    #[serde(rename = "e2el_ms", with = "millis::optional")]
    pub e2el: Option<Duration>,
    #[serde(rename = "gaps_ms", with = "millis::list")]
    pub gaps: Vec<Duration>,
    pub chunks: u32,
    /// The prompt's length as it was made, with earlier turns and without the server's chat template.
    #[serde(default)]
    pub planned_input_tokens: u32,
    /// How many of those, at its start, the step had sent before: what a perfect cache would hold.
    #[serde(default)]
    pub reusable_tokens: u32,
    /// The output tokens that were asked for.
    pub max_tokens: u32,
    pub input_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
    pub reasoning_tokens: Option<u32>,
    pub cached_tokens: Option<u32>,
    pub token_source: Option<TokenSource>,
    pub finish_reason: Option<String>,
    pub clock: Option<Clock>,
    pub server_ms: BTreeMap<String, f64>,
    /// Those of the reply that were to be recorded.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
}

/// The TPOT of so many tokens, from the first of which to the last there is `span`. One has none.
pub fn per_token(span: Duration, tokens: u32) -> Option<Duration> {
    span.checked_div(tokens.saturating_sub(1))
}

impl Record {
    pub fn is_ok(&self) -> bool {
        self.outcome == Outcome::Ok
    }

    /// Whether the request ends with this attempt.
    pub fn is_last(&self) -> bool {
        self.retry_in.is_none()
    }

    pub fn failed_with(&self, kind: ErrorKind) -> bool {
        self.error.as_ref().is_some_and(|error| error.kind == kind)
    }

    /// What it may be billed for: the server's count, or else all that was asked or that came. A request
    /// that was never sent, or was turned away, is free.
    pub fn used_tokens(&self) -> u64 {
        let status = self.error.as_ref().and_then(|failure| failure.status);
        let is_refused = status.is_some_and(|status| {
            self.failed_with(ErrorKind::Overload) || ((400..500).contains(&status) && status != 408)
        });
        if self.sent.is_none() || is_refused {
            return 0;
        }
        let counted =
            self.output_tokens.filter(|_| self.is_ok() && self.token_source == Some(TokenSource::Usage));
        let input = self.input_tokens.unwrap_or(self.planned_input_tokens);
        u64::from(input) + u64::from(counted.unwrap_or(self.max_tokens.max(self.chunks)))
    }

    pub fn delay(&self) -> Option<Duration> {
        Some(self.sent?.saturating_sub(self.due))
    }

    pub fn stall(&self) -> Option<Duration> {
        self.token_gaps().max()
    }

    /// The work that this request adds to a search's token counter. A failure adds none, and
    /// a reply of unknown length is taken to be as long as was asked.
    pub fn useful_tokens(&self) -> u32 {
        match self.outcome {
            Outcome::Ok => self.output_tokens.unwrap_or(self.max_tokens),
            Outcome::Cancelled => self.chunks,
            Outcome::Error => 0,
        }
    }

    /// What to add to that counter at the end, if it has counted a token for each chunk.
    pub fn uncounted_tokens(&self) -> i64 {
        i64::from(self.useful_tokens()) - i64::from(self.chunks)
    }

    /// Puts a tokenizer's count of a success's output in place of its chunks'.
    pub fn recount(&mut self, tokens: u32) {
        self.tpot = self.tpot.and(per_token(self.gaps.iter().sum(), tokens));
        (self.output_tokens, self.token_source) = (Some(tokens), Some(TokenSource::Tokenizer));
    }

    /// When the first token arrived. Unstreamed ones all arrive at the end.
    pub fn first_token(&self) -> Time {
        self.sent.zip(self.ttft).map_or(self.ended, |(sent, ttft)| sent + ttft)
    }

    /// When the last token arrived. That is after the last chunk if the reply ends in tokens without text.
    pub(crate) fn last_token(&self) -> Time {
        let by_cadence = self.first_token() + self.decoding().unwrap_or_default();
        self.chunk_times().fold(by_cadence, Time::max).min(self.ended)
    }

    /// From the first token to the last, going by the TPOT.
    fn decoding(&self) -> Option<Duration> {
        self.tpot?.checked_mul(self.output_tokens?.checked_sub(1)?)
    }

    /// When each chunk arrived. A whole reply is one.
    pub(crate) fn chunk_times(&self) -> impl Iterator<Item = Time> {
        let first = self.first_token();
        let later = self.gaps.iter().scan(first, |at, gap| {
            *at += *gap;
            Some(*at)
        });
        [first].into_iter().chain(later)
    }

    /// The output tokens that arrived from `from` to `until`, spread evenly over the chunks. Where
    /// only the first and the last were timed, they are spread evenly over the time between.
    pub fn tokens_within(&self, from: Time, until: Time) -> f64 {
        if self.gaps.is_empty()
            && let (first, last) = (self.first_token(), self.last_token())
            && last > first
        {
            let tokens = f64::from(self.output_tokens.unwrap_or(0));
            let nth = |at: Time| {
                at.clamp(first, last).abs_diff(first).div_duration_f64(last - first) * (tokens - 1.0)
            };
            return if from > last || until < first {
                0.0
            } else {
                nth(until).floor() - nth(from).ceil() + 1.0
            };
        }
        // Rounding each gap to a microsecond must not carry the last chunk past the reply's end.
        let within = self.chunk_times().filter(|&at| (from..=until).contains(&at.min(self.ended)));
        f64::from(self.output_tokens.unwrap_or(0)) * within.count() as f64 / (self.gaps.len() + 1) as f64
    }
}
