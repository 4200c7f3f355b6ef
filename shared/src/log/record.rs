//! What happened to one attempt at a request: a line of `requests.jsonl`.

mod buffering;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::buffering::AT_ONCE;
use super::check::{Check, Digests, RequestKind, SavedReply, Texts};
use super::session::SessionTurn;
use super::tokens::Tokens;
use crate::base::units::{Time, millis};

/// The finish reasons, in each API, of a reply that the server cut at a limit.
const AT_A_LIMIT: [&str; 4] = ["length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"];
/// The words, in lower case, by which vLLM, SGLang, llama.cpp, Dynamo, OpenAI and Anthropic refuse too long a prompt.
const BEYOND_CONTEXT: [&str; 6] = [
    "context length",
    "context size",
    "context window",
    "context limit",
    "prompt is too long",
    "maximum allowed length",
];

keywords! {
    /// How an attempt at a request ended.
    #[derive(Default)]
    pub enum Outcome: "an outcome" {
        /// The whole reply arrived.
        Ok = "ok",
        /// The attempt failed.
        Error = "error",
        /// loadline gave the attempt up before it ended.
        #[default]
        Cancelled = "cancelled",
        /// The request's user hung up before it ended.
        Abandoned = "abandoned",
    }
}

keywords! {
    /// Why a user hung up. Each reason has the name of its setting.
    pub enum HangUp: "a reason to hang up" {
        /// The request was one of those that are cancelled after a time.
        Cancel = "cancel",
        /// No token had come within the user's patience.
        Patience = "patience",
    }
}

keywords! {
    /// The ways in which an attempt can fail. `docs/reference/metrics.md` has the exact rules.
    pub enum ErrorKind: "a kind of error" {
        /// No connection could be made.
        Connect = "connect",
        /// The reply did not end within the time-out.
        Timeout = "timeout",
        /// The server refused the request because of its load or a rate limit.
        Overload = "overload",
        /// The reply had another status than success.
        Http = "http",
        /// The server sent an error in the middle of the stream.
        Stream = "stream",
        /// The reply broke off.
        Truncated = "truncated",
        /// The reply had no output.
        Empty = "empty",
        /// The reply is not in the format of the API.
        Malformed = "malformed",
        /// The reply was far longer than was asked for.
        TooLarge = "too_large",
        /// The generator's own machine ran out of some resource.
        Client = "client",
    }
}

keywords! {
    /// Where the count of a reply's output tokens comes from.
    pub enum TokenSource: "a source of token counts" {
        /// The server's usage gave the count.
        Usage = "usage",
        /// loadline counted the reply's text with a tokenizer.
        Tokenizer = "tokenizer",
        /// Each chunk was counted as one token.
        Chunks = "chunks",
    }
}

keywords! {
    /// Which clock noted when a reply's bytes arrived.
    pub enum Clock: "a clock" {
        /// The kernel stamped each packet.
        Kernel = "kernel",
        /// loadline took the time itself when it read the socket, which may be later than the arrival.
        Process = "process",
    }
}

/// Why an attempt failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// The kind of failure.
    pub kind: ErrorKind,
    /// The server's message, or a description of what went wrong.
    pub message: String,
    /// The HTTP status, if it was not one of success.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// The wait that the server asked for in `Retry-After`.
    #[serde(
        rename = "retry_after_ms",
        with = "millis::optional",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub retry_after: Option<Duration>,
}

impl Failure {
    /// Makes a failure without a status.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), status: None, retry_after: None }
    }

    /// Whether the server said that the request does not fit the model's context window.
    pub fn is_beyond_context(&self) -> bool {
        let message = self.message.to_lowercase();
        BEYOND_CONTEXT.iter().any(|words| message.contains(words))
    }
}

/// One attempt at a request. `docs/reference/metrics.md` defines each figure. What was not measured is `None`.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Record {
    /// The number of the request, in the order of starting.
    pub id: u64,
    /// The rank of the task that sent the request, in a distributed run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<u32>,
    /// The number of the step in which the request fell due.
    pub step: u32,
    /// The name of the request's class.
    pub class: String,
    /// The number of the conversation within its traffic.
    pub conversation: u64,
    /// The turn within the conversation, from zero.
    pub turn: u32,
    /// The replica that the request was sent to, if the run has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica: Option<String>,
    /// The request's place in its session, if its class has conversations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionTurn>,
    /// What the request is for, besides making load.
    #[serde(default, skip_serializing_if = "RequestKind::is_ordinary")]
    pub kind: RequestKind,
    /// The index of the request's row among those that were read from the dataset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<u32>,
    /// Where a canary's code stands, in percent: 0 is the start of the turn's text, and 100 its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub depth: Option<u8>,
    /// The request is a canary that took the place of a dataset's row or a trace's entry.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaces_recorded: bool,
    /// The number of the attempt, from zero. All attempts at one request have the same `id` and `due`.
    pub attempt: u32,
    /// The wait before the next attempt, or `None` if this is the last.
    #[serde(rename = "retry_in_ms", with = "millis::optional", default)]
    pub retry_in: Option<Duration>,
    /// The id that was sent as `x-request-id`, and as the trace id in `traceparent`.
    #[serde(default)]
    pub request_id: Option<String>,
    /// The request was written a second time, because the server had just closed the kept connection.
    #[serde(default)]
    pub resent: bool,
    /// The request fell due in its step's window, and so counts in the step's figures.
    pub measured: bool,
    /// How the attempt ended.
    pub outcome: Outcome,
    /// Why the attempt failed, if it did.
    pub error: Option<Failure>,
    /// Why the user hung up, if the request was abandoned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hang_up: Option<HangUp>,
    /// When the schedule wanted the request to be sent.
    #[serde(rename = "due_ms", with = "millis")]
    pub due: Time,
    /// When the request was written, or `None` if it never was.
    #[serde(rename = "sent_ms", with = "millis::optional")]
    pub sent: Option<Time>,
    /// When the attempt succeeded, failed or was cancelled.
    #[serde(rename = "ended_ms", with = "millis")]
    pub ended: Time,
    /// The generator's own lateness in sending the request and in reading its first output.
    #[serde(rename = "lag_ms", with = "millis")]
    pub lag: Duration,
    /// The longest that the generator was late for a read that then could not tell its chunks' times apart.
    #[serde(rename = "read_lag_ms", with = "millis", default)]
    pub read_lag: Duration,
    /// The time from `sent` to the first output.
    #[serde(rename = "ttft_ms", with = "millis::optional")]
    pub ttft: Option<Duration>,
    /// The time from `sent` to the first output that is not reasoning.
    #[serde(rename = "answer_ms", with = "millis::optional")]
    pub answer: Option<Duration>,
    /// The time per output token, after the first.
    #[serde(rename = "tpot_ms", with = "millis::optional")]
    pub tpot: Option<Duration>,
    /// The time from `sent` to the end of a successful reply.
    #[serde(rename = "e2el_ms", with = "millis::optional")]
    pub e2el: Option<Duration>,
    /// The time from `sent` to the first audio of a reply that is speech.
    #[serde(rename = "ttfa_ms", with = "millis::optional", default, skip_serializing_if = "Option::is_none")]
    pub ttfa: Option<Duration>,
    /// The time for which a listener to that speech waited for more of it.
    #[serde(
        rename = "underrun_ms",
        with = "millis::optional",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub underrun: Option<Duration>,
    /// The length of the audio that was sent for a transcription, or that came as speech.
    #[serde(
        rename = "audio_ms",
        with = "millis::optional",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub audio: Option<Duration>,
    /// The number of texts that were sent to be embedded or reranked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub items: Option<u32>,
    /// The gaps between the chunks that had output.
    #[serde(rename = "gaps_ms", with = "millis::list")]
    pub gaps: Vec<Duration>,
    /// The number of chunks that had output.
    pub chunks: u32,
    /// The prompt's length as it was made, with earlier turns and without the server's chat template.
    #[serde(default)]
    pub planned_input_tokens: u32,
    /// The number of tokens at the start of the prompt that the step had sent before. A perfect cache would hold
    /// these.
    #[serde(default)]
    pub reusable_tokens: u32,
    /// The output tokens that were asked for.
    pub max_tokens: u32,
    /// The prompt tokens, as the server counted them.
    pub input_tokens: Option<u32>,
    /// The output tokens, as `token_source` counted them.
    pub output_tokens: Option<u32>,
    /// The reasoning tokens, as the server counted them.
    pub reasoning_tokens: Option<u32>,
    /// The prompt tokens that the server found in its cache.
    pub cached_tokens: Option<u32>,
    /// The output tokens that came from a draft, as the server counted them under speculative decoding.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted_draft_tokens: Option<u32>,
    /// Where `output_tokens` comes from.
    pub token_source: Option<TokenSource>,
    /// Why the server ended the reply, in its own word.
    pub finish_reason: Option<String>,
    /// The clock that timed the chunks.
    pub clock: Option<Clock>,
    /// The time of each stage that the server reported, in milliseconds.
    pub server_ms: BTreeMap<String, f64>,
    /// The reply headers that the plan asks to record.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// The model that the reply named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// What was found in the reply's text, if it was checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    /// The digests of a prompt at temperature 0 that another run may send too, and of its reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digests: Option<Digests>,
    /// The texts on their way to `replies.jsonl`. They are never written with the record.
    #[serde(skip)]
    pub texts: Option<Box<Texts>>,
}

/// TPOT = span / (tokens − 1), where `span` runs from the first token to the last. A single token has no TPOT.
pub fn per_token(span: Duration, tokens: u32) -> Option<Duration> {
    span.checked_div(tokens.saturating_sub(1))
}

impl Record {
    /// Whether the attempt succeeded.
    pub fn is_ok(&self) -> bool {
        self.outcome == Outcome::Ok
    }

    /// Whether the request's conversation may go on to its next turn. A user who cancels a reply carries on.
    pub fn lets_session_go_on(&self) -> bool {
        self.is_ok() || self.hang_up == Some(HangUp::Cancel)
    }

    /// Whether the request ends with this attempt.
    pub fn is_last(&self) -> bool {
        self.retry_in.is_none()
    }

    /// Whether the attempt failed with this kind of error.
    pub fn failed_with(&self, kind: ErrorKind) -> bool {
        self.error.as_ref().is_some_and(|error| error.kind == kind)
    }

    /// Whether the server counted the output tokens.
    pub fn has_usage(&self) -> bool {
        self.token_source == Some(TokenSource::Usage)
    }

    /// Whether the server ended the reply at a limit on tokens. Returns `None` if it gave no reason.
    pub fn is_at_a_limit(&self) -> Option<bool> {
        self.finish_reason.as_deref().map(|reason| AT_A_LIMIT.contains(&reason))
    }

    /// The record's line of `replies.jsonl`, if its texts were kept.
    pub fn saved_reply(&self) -> Option<SavedReply> {
        Some(SavedReply {
            texts: self.texts.as_deref()?.clone(),
            id: self.id,
            step: self.step,
            class: self.class.clone(),
            kind: self.kind,
            row: self.row,
            model: self.model.clone(),
            finish_reason: self.finish_reason.clone(),
            check: self.check.unwrap_or_default(),
        })
    }

    /// The total of [`billed_tokens`](Self::billed_tokens).
    pub fn used_tokens(&self) -> u64 {
        self.billed_tokens().total()
    }

    /// The tokens that the attempt may be billed for: the server's count, or else the larger of what was asked for and
    /// what came. A request that was never sent, or was refused, costs nothing.
    pub fn billed_tokens(&self) -> Tokens {
        let status = self.error.as_ref().and_then(|failure| failure.status);
        let is_refused = status.is_some_and(|status| {
            self.failed_with(ErrorKind::Overload) || ((400..500).contains(&status) && status != 408)
        });
        if self.sent.is_none() || is_refused {
            return Tokens::default();
        }
        let counted = self.output_tokens.filter(|_| self.is_ok() && self.has_usage());
        let input = self.input_tokens.unwrap_or(self.planned_input_tokens);
        Tokens {
            input: input.into(),
            cached: self.cached_tokens.filter(|&cached| cached <= input).unwrap_or(0).into(),
            output: counted.unwrap_or(self.max_tokens.max(self.token_chunks())).into(),
        }
    }

    /// The time from falling due to being written.
    pub fn delay(&self) -> Option<Duration> {
        Some(self.sent?.saturating_sub(self.due))
    }

    /// The longest gap between two chunks.
    pub fn stall(&self) -> Option<Duration> {
        self.token_gaps().max()
    }

    /// The work that this request adds to a search's token counter. A failure adds none. A reply of unknown length is
    /// taken to be as long as was asked for.
    pub fn useful_tokens(&self) -> u32 {
        match self.outcome {
            Outcome::Ok => self.output_tokens.unwrap_or(self.max_tokens),
            Outcome::Cancelled | Outcome::Abandoned => self.token_chunks(),
            Outcome::Error => 0,
        }
    }

    /// The correction for the search's token counter, which has counted one token for each chunk while the reply came.
    pub fn uncounted_tokens(&self) -> i64 {
        i64::from(self.useful_tokens()) - i64::from(self.token_chunks())
    }

    /// The number of chunks that held generated tokens. The pieces of a transcript do not count as such.
    pub(crate) fn token_chunks(&self) -> u32 {
        if self.token_source.is_some() { self.chunks } else { 0 }
    }

    /// Whether any text or audio of a stream arrived.
    pub fn has_begun(&self) -> bool {
        self.chunks > 0 || self.ttfa.is_some()
    }

    /// Replaces the count of a success's chunks with a tokenizer's count of its output, and corrects its TPOT.
    pub fn recount(&mut self, tokens: u32) {
        self.tpot = self.tpot.and(per_token(self.gaps.iter().sum(), tokens));
        (self.output_tokens, self.token_source) = (Some(tokens), Some(TokenSource::Tokenizer));
    }

    /// When the first token arrived. Without a stream, all tokens arrive at the end.
    pub fn first_token(&self) -> Time {
        self.sent.zip(self.ttft).map_or(self.ended, |(sent, ttft)| sent + ttft)
    }

    /// When the last token arrived. That is after the last chunk if the reply ends in tokens without text.
    pub(crate) fn last_token(&self) -> Time {
        let by_cadence = self.first_token() + self.decoding().unwrap_or_default();
        self.chunk_times().fold(by_cadence, Time::max).min(self.ended)
    }

    /// The time from the first token to the last: TPOT × (output tokens − 1).
    fn decoding(&self) -> Option<Duration> {
        self.tpot?.checked_mul(self.output_tokens?.checked_sub(1)?)
    }

    /// When each chunk arrived. A reply without a stream is one chunk.
    pub(crate) fn chunk_times(&self) -> impl Iterator<Item = Time> {
        let first = self.first_token();
        let later = self.gaps.iter().scan(first, |at, gap| {
            *at += *gap;
            Some(*at)
        });
        [first].into_iter().chain(later)
    }

    /// The number of output tokens that arrived from `from` to `until`. The tokens are spread evenly over the chunks
    /// or, if only the first and the last token were timed, over the time between those two.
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
        // Each gap is rounded to a microsecond, and the sum must not carry the last chunk past the reply's end.
        let within = self.chunk_times().filter(|&at| (from..=until).contains(&at.min(self.ended)));
        f64::from(self.output_tokens.unwrap_or(0)) * within.count() as f64 / (self.gaps.len() + 1) as f64
    }
}
