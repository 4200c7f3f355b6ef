//! What a request allows of its reply: how long the reply may run, and which token counts can be true.

use std::cell::OnceCell;
use std::time::Duration;

use loadline_shared::base::format::count;
use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_shared::log::timing::{MAX_TOKENS_PER_CHUNK, Timing, Usage};
use loadline_shared::plan::length::Length;
use serde::Deserialize;

use crate::json::Any;
use crate::sse::MAX_EVENT_BYTES;

/// Some servers ignore the output limit, so a stream is cut off only past `limit × OVERRUN_FACTOR + SPARE_CHUNKS`
/// chunks.
const OVERRUN_FACTOR: u32 = 4;
const SPARE_CHUNKS: u32 = 1024;
/// The most reasoning tokens beyond the output limit. Some servers do not count reasoning against the limit.
const MAX_EXTRA_REASONING_TOKENS: u32 = 1 << 17;
/// Speculative decoding and an end-of-text token may take a count this far past the output limit.
const MAX_OVERSHOOT_TOKENS: u32 = 16;
/// The most tokens that a chat template and a gateway's own prompt add to a request.
const MAX_ADDED_TOKENS: u32 = 1 << 15;
/// Keep-alive messages may come at this rate until the request times out.
const KEEP_ALIVES_PER_SECOND: u64 = 10;
/// A stream may have `SPARE_BYTES + BYTES_PER_CHUNK × chunks` bytes.
const SPARE_BYTES: u64 = 32 << 20;
const BYTES_PER_CHUNK: u64 = 16 << 10;
/// A vector of 8,192 numbers takes less than this as text.
const BYTES_PER_ITEM: usize = 256 << 10;
/// A reply of speech may have this many more bytes, which is three hours of audio at 48 kHz.
const AUDIO_BYTES: u64 = 1 << 30;
/// A request that contains one of these may make the server read more input than the request holds. A reranker reads
/// its query once for each document.
const OUTSIDE_INPUT_MARKERS: [&str; 7] = [
    "url\"",
    "\"tools\"",
    "\"file_id\"",
    "\"web_search",
    "\"previous_response_id\"",
    "\"image\"",
    "\"query\"",
];

/// The fields of a request that set the length of its reply.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct LengthFields<'a> {
    max_tokens: Any<'a>,
    max_completion_tokens: Any<'a>,
    max_output_tokens: Any<'a>,
    n: Any<'a>,
    best_of: Any<'a>,
    top_n: Any<'a>,
    top_k: Any<'a>,
}

/// How much of a reply has arrived, apart from its output.
#[derive(Debug, Clone, Copy, Default)]
pub struct Received {
    pub bytes: u64,
    pub has_audio: bool,
    /// The number of comments and of events without output.
    pub fillers: u64,
    /// The time since the reply's first byte.
    pub elapsed: Duration,
}

/// The limits that a request puts on its reply. The default has only the limits that hold for any request.
///
/// The limits come from the body as it was sent, since `--extra-body` and a dataset's rows may change or remove the
/// output limit. The body is parsed only for a reply that is long enough to be in doubt.
#[derive(Default)]
pub struct Bounds {
    request: Option<Box<dyn AsRef<[u8]>>>,
    /// The number of texts that were sent to be embedded or reranked.
    items: Option<u32>,
    output_limit: OnceCell<u32>,
    has_outside_input: OnceCell<bool>,
}

impl Bounds {
    /// The limits of the request that has this JSON body.
    pub fn of_request(body: impl AsRef<[u8]> + 'static) -> Self {
        Self { request: Some(Box::new(body)), ..Self::default() }
    }

    /// The same limits, for a request with so many texts to embed or to rerank.
    pub fn with_items(self, items: Option<u32>) -> Self {
        Self { items, ..self }
    }

    fn length_fields(&self) -> LengthFields<'_> {
        self.body().and_then(|body| serde_json::from_slice(body).ok()).unwrap_or_default()
    }

    /// The most bytes of a reply that is not streamed.
    pub(crate) fn max_whole_bytes(&self) -> usize {
        MAX_EVENT_BYTES + self.bytes_for_items()
    }

    /// The further bytes that a reply may have for its vectors or scores.
    fn bytes_for_items(&self) -> usize {
        BYTES_PER_ITEM * self.items.unwrap_or(0) as usize
    }

    /// Fails a reply that does not have an item for each text, or for the best few if the request asks only for those.
    pub(crate) fn check_items(&self, found: usize) -> Result<(), Failure> {
        let Some(sent) = self.items.filter(|&sent| sent as usize != found) else { return Ok(()) };
        let fields = self.length_fields();
        if fields.top_n.or(fields.top_k).count().is_some_and(|best| best < sent && best as usize == found) {
            return Ok(());
        }
        Err(Failure::new(
            ErrorKind::Malformed,
            format!("the reply has {} for {}", count(found as u64, "result"), count(sent.into(), "text")),
        ))
    }

    fn body(&self) -> Option<&[u8]> {
        self.request.as_deref().map(AsRef::as_ref)
    }

    /// The output tokens that were asked for, over all choices. A request without a limit gets the largest possible.
    fn output_limit(&self) -> u32 {
        *self.output_limit.get_or_init(|| {
            let fields = self.length_fields();
            let largest = |fields: &[Any<'_>]| fields.iter().filter_map(|field| field.count()).max();
            let limit = largest(&[fields.max_tokens, fields.max_completion_tokens, fields.max_output_tokens]);
            let choices = largest(&[fields.n, fields.best_of]).unwrap_or(1).max(1);
            limit.map_or(Length::MAX, |limit| limit.saturating_mul(choices).min(Length::MAX))
        })
    }

    /// Fails a reply that has run far past its limit.
    pub(crate) fn check(&self, timing: &Timing, received: Received) -> Result<(), Failure> {
        let (chunks, answer_chunks) = (timing.chunks(), timing.answer_chunks());
        // A stream may have a comment or an empty event beside each chunk.
        let usual_fillers = 2 * u64::from(chunks) + KEEP_ALIVES_PER_SECOND * received.elapsed.as_secs();
        let fillers = received.fillers.saturating_sub(usual_fillers);
        let max_chunks = || self.output_limit() * OVERRUN_FACTOR + SPARE_CHUNKS;
        let of_items = self.bytes_for_items() as u64;
        let of_audio = if received.has_audio { AUDIO_BYTES } else { 0 };
        let excess =
            if received.bytes > SPARE_BYTES + BYTES_PER_CHUNK * u64::from(chunks) + of_items + of_audio {
                format!("{} MiB", received.bytes >> 20)
            } else if fillers > SPARE_CHUNKS.into() && fillers > max_chunks().into() {
                format!("{} comments or events without output", received.fillers)
            } else if chunks > SPARE_CHUNKS
                && (answer_chunks > max_chunks() || chunks > max_chunks() + MAX_EXTRA_REASONING_TOKENS)
            {
                format!("{chunks} chunks")
            } else {
                return Ok(());
            };
        let message = format!("the reply ran far past its limit, and was cut off after {excess}");
        Err(Failure::new(ErrorKind::TooLarge, message))
    }

    /// Returns `usage` without the counts that cannot be true. `max_output` is the most output tokens that the reply
    /// as it arrived can hold.
    pub fn credible(&self, usage: Usage, max_output: u32) -> Usage {
        let reasoning = usage.reasoning.filter(|&reasoning| {
            usage.output.is_none_or(|output| reasoning <= output)
                && (reasoning <= MAX_EXTRA_REASONING_TOKENS
                    || reasoning <= self.output_limit() + MAX_EXTRA_REASONING_TOKENS)
        });
        // A count beyond the limit is believed only if the reply is long enough to hold that many tokens.
        let output = usage.output.filter(|&output| {
            let visible = output.saturating_sub(reasoning.unwrap_or(0));
            visible <= max_output.min(Length::MAX) || visible <= self.output_limit() + MAX_OVERSHOOT_TOKENS
        });
        let input = usage.input.filter(|&input| self.can_be_input(input));
        let cached = usage
            .cached
            .filter(|&cached| self.can_be_input(cached) && input.is_none_or(|input| cached <= input));
        Usage { input, output, reasoning: reasoning.filter(|_| output == usage.output), cached }
    }

    /// The most tokens that a stream of so many chunks can plausibly hold.
    pub(crate) fn max_tokens_in_chunks(chunks: u32) -> u32 {
        chunks.saturating_mul(MAX_TOKENS_PER_CHUNK)
    }

    /// Whether the request could hold so many tokens. A token of text takes at least one byte.
    fn can_be_input(&self, tokens: u32) -> bool {
        let fits = |body: &[u8]| {
            let has = |marker: &&str| memchr::memmem::find(body, marker.as_bytes()).is_some();
            tokens.saturating_sub(MAX_ADDED_TOKENS) as usize <= body.len()
                || *self.has_outside_input.get_or_init(|| OUTSIDE_INPUT_MARKERS.iter().any(has))
        };
        tokens <= Length::MAX && self.body().is_none_or(fits)
    }
}
