//! From a reply's bytes to its timing, and to whether it succeeded.

use http::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName};
use http::response::Parts;
use loadline_shared::base::units::Time;
use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_shared::log::timing::{Timing, Usage};
use loadline_shared::plan::endpoint::{Api, ApiOutput};

use crate::api::{Dialect, Message, dialect};
use crate::audio::AudioStream;
use crate::bounds::{Bounds, Received};
use crate::counts::Counts;
use crate::error::{self, Refusal};
use crate::json;
use crate::sse::{self, Decoder, Event};
use crate::stages::{self, Stages};
use crate::template::Template;
use crate::transcript::Transcript;

/// The most bytes that are kept of a body that only serves to explain a failure.
const MAX_EXPLANATION_BYTES: usize = 64 << 10;
/// Finish reasons with which a server gives up.
const ABORT_REASONS: [&str; 7] =
    ["abort", "aborted", "error", "failed", "cancelled", "timeout", "insufficient_system_resource"];
/// A gateway that streams single characters sends fewer chunks than this for each token.
const MAX_CHUNKS_PER_TOKEN: u32 = 8;
/// The header in which TEI counts the tokens of a request.
const TEI_TOKENS: HeaderName = HeaderName::from_static("x-compute-tokens");
/// Events whose data need not be JSON.
const PING_EVENTS: [&str; 4] = ["ping", "keepalive", "keep-alive", "heartbeat"];

#[derive(Debug, Default)]
enum Body {
    /// Only whitespace has arrived so far. Servers ignore `stream` and mislabel replies, so the first byte decides.
    #[default]
    Unknown,
    Events(Decoder),
    Whole,
    /// The bytes are the audio itself.
    Audio,
    Refusal(Refusal),
}

/// The decoder of one reply. Call [`begin`](Self::begin), [`feed`](Self::feed) and [`end`](Self::end) in that order.
pub struct Reply {
    /// When the output arrived, and the server's token counts.
    pub timing: Timing,
    /// Why the server ended the reply, in the server's word.
    pub finish_reason: Option<String>,
    /// The server's name for its own build.
    pub fingerprint: Option<String>,
    /// The model that the reply names.
    pub model: Option<String>,
    /// The milliseconds that the server says each of its stages took.
    pub stages: Stages,
    /// The reply's text is kept only if the caller puts a transcript here.
    pub transcript: Option<Transcript>,
    /// The limits of the request, which the caller sets.
    pub bounds: Bounds,
    dialect: &'static dyn Dialect,
    output: ApiOutput,
    /// The audio so far, if the reply is speech. It is boxed, so that a stream of tokens touches less memory.
    audio: Option<Box<AudioStream>>,
    counts: Counts,
    /// How many chunks had come when the server last counted the output.
    counted_at: u32,
    body: Body,
    template: Template,
    /// A whole reply, a refusal, or the start of a stream that has had no event yet.
    buffer: Vec<u8>,
    received: Received,
    /// When the first and the latest bytes arrived.
    first_byte: Option<Time>,
    latest_byte: Time,
    is_labelled_as_events: bool,
    has_events: bool,
    needs_terminator: bool,
    is_terminated: bool,
}

impl Reply {
    /// A decoder for a reply in `api`.
    pub fn new(api: Api) -> Self {
        Self {
            timing: Timing::new(api),
            finish_reason: None,
            fingerprint: None,
            model: None,
            stages: Stages::new(),
            transcript: None,
            bounds: Bounds::default(),
            dialect: dialect(api),
            output: api.output(),
            audio: None,
            counts: Counts::default(),
            counted_at: 0,
            body: Body::Unknown,
            template: Template::default(),
            buffer: Vec::new(),
            received: Received::default(),
            first_byte: None,
            latest_byte: Time::ZERO,
            is_labelled_as_events: false,
            has_events: false,
            needs_terminator: false,
            is_terminated: false,
        }
    }

    /// Takes the status and the headers.
    pub fn begin(&mut self, head: &Parts) -> Result<(), Failure> {
        let header = |name: HeaderName| head.headers.get(name).and_then(|value| value.to_str().ok());
        self.is_labelled_as_events = header(CONTENT_TYPE).is_some_and(|kind| kind.contains("event-stream"));
        self.stages = stages::from_headers(&head.headers);
        if self.output == ApiOutput::Audio {
            self.audio = Some(Box::new(AudioStream::new(&head.headers)));
            // Samples may begin with any byte, so the content type decides.
            let is_text =
                header(CONTENT_TYPE).is_some_and(|kind| kind.contains("json") || kind.starts_with("text/"));
            self.body = if is_text { Body::Unknown } else { Body::Audio };
        } else if self.output == ApiOutput::Items {
            self.counts.total = header(TEI_TOKENS).and_then(|tokens| tokens.parse().ok());
        }
        if !head.status.is_success() {
            self.body = Body::Refusal(Refusal::new(head));
        } else if let Some(coding @ ("gzip" | "br" | "deflate" | "zstd")) = header(CONTENT_ENCODING) {
            return Err(Failure::new(
                ErrorKind::Malformed,
                format!("the reply is compressed ({coding}), which is not read"),
            ));
        }
        Ok(())
    }

    /// Whether there is no need to read on.
    pub fn is_done(&self) -> bool {
        self.is_terminated
            || (matches!(self.body, Body::Refusal(_)) && self.buffer.len() >= MAX_EXPLANATION_BYTES)
    }

    /// Takes bytes of the body that arrived at the time `at`.
    pub fn feed(&mut self, bytes: &[u8], at: Time) -> Result<(), Failure> {
        self.latest_byte = at;
        self.received.bytes += bytes.len() as u64;
        self.received.elapsed = at.saturating_sub(*self.first_byte.get_or_insert(at));
        let bytes = if matches!(self.body, Body::Unknown) { bytes.trim_ascii_start() } else { bytes };
        let mut body = match (std::mem::take(&mut self.body), bytes.first()) {
            (Body::Unknown, Some(b'{' | b'[')) => Body::Whole,
            (Body::Unknown, Some(_)) => Body::Events(Decoder::default()),
            (body, _) => body,
        };
        let result = match &mut body {
            Body::Unknown => Ok(()),
            Body::Audio => self.add_audio(bytes),
            Body::Whole if self.buffer.len() + bytes.len() > self.bounds.max_whole_bytes() => {
                Err(sse::too_large())
            }
            Body::Whole | Body::Refusal(_) => {
                self.buffer.extend_from_slice(bytes);
                Ok(())
            }
            Body::Events(decoder) => {
                if !self.has_events && self.buffer.len() < MAX_EXPLANATION_BYTES {
                    self.buffer.extend_from_slice(bytes);
                }
                let fed = decoder.feed(bytes, |event| self.event(event));
                self.received.fillers += decoder.take_comment_count();
                fed
            }
        };
        self.body = body;
        result?;
        self.bounds.check(&self.timing, self.received)
    }

    /// Judges the reply, now that it has ended. `connection_error` says why the connection failed, if it did.
    pub fn end(&mut self, connection_error: Option<&str>) -> Result<(), Failure> {
        let buffer = std::mem::take(&mut self.buffer);
        let (text, _) = encoding_rs::UTF_8.decode_without_bom_handling(&buffer);
        let (is_complete, has_whole_output) = match std::mem::take(&mut self.body) {
            Body::Refusal(refusal) => return Err(refusal.explained_by(&text)),
            Body::Unknown | Body::Audio => (connection_error.is_none(), false),
            Body::Whole if connection_error.is_some() && json::is_cut_off(&text) => (false, false),
            Body::Whole => (true, self.whole(&text)?),
            Body::Events(decoder) => {
                if connection_error.is_none() {
                    self.end_events(decoder, &text)?;
                }
                // vLLM gives a finish reason after each piece of a long recording, and Transformers marks no end at all.
                let has_ended = match self.output {
                    ApiOutput::Tokens | ApiOutput::Items => self.finish_reason.is_some(),
                    ApiOutput::Transcript | ApiOutput::Audio => {
                        connection_error.is_none() && !self.needs_terminator
                    }
                };
                (self.is_terminated || has_ended, false)
            }
        };
        // Audio without words has an empty transcript.
        let may_be_empty = self.output == ApiOutput::Transcript && self.has_events;
        let has_output = has_whole_output || self.timing.has_begun() || self.timing.output_tokens().is_some();
        if let Some(reason) = self.abort() {
            Err(Failure::new(ErrorKind::Stream, format!("the server ended the reply with \"{reason}\"")))
        } else if !is_complete {
            Err(broke_off(connection_error.unwrap_or("it had neither a finish reason nor a terminator")))
        } else if !has_output && !may_be_empty {
            Err(Failure::new(ErrorKind::Empty, "the reply had no output"))
        } else if self.finish_reason.is_none() && self.dialect.needs_finish_reason() {
            Err(Failure::new(
                ErrorKind::Stream,
                "the server aborted the reply: it ended without a stop reason",
            ))
        } else {
            Ok(())
        }
    }

    /// Reads a reply that was not streamed, and returns whether it had output.
    fn whole(&mut self, text: &str) -> Result<bool, Failure> {
        match self.dialect.whole(text) {
            Ok(Message { output: None, finish_reason: None, .. }) | Err(_) if error::is_error(text) => {
                Err(error::in_body(text))
            }
            Err(_) if json::is_cut_off(text) => Err(broke_off("its JSON has no end")),
            message => {
                let message = message?;
                // A token takes at least one byte of the reply.
                self.absorb(&message, text, u32::try_from(text.len()).unwrap_or(u32::MAX));
                message.items.map_or(Ok(()), |found| self.bounds.check_items(found))?;
                Ok(message.output.is_some())
            }
        }
    }

    fn add_audio(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        if let Some(length) = self.audio.get_or_insert_default().feed(bytes)? {
            self.timing.audio(self.latest_byte, length);
            self.received.has_audio = true;
        }
        Ok(())
    }

    fn end_events(&mut self, decoder: Decoder, start: &str) -> Result<(), Failure> {
        // A last event may lack its blank line. One that cannot be read was cut off.
        match decoder.finish(|event| self.event(event)) {
            Err(failure) if failure.kind != ErrorKind::Malformed => Err(failure),
            _ if self.has_events || self.is_labelled_as_events => Ok(()),
            _ => Err(Failure::new(ErrorKind::Malformed, format!("neither JSON nor events: {start}"))),
        }
    }

    fn event(&mut self, Event { name, data }: Event<'_>) -> Result<(), Failure> {
        if let Some((output, text)) = self.template.output_of(data).filter(|_| name.is_empty()) {
            self.timing.chunk(self.latest_byte, output);
            self.transcript.iter_mut().for_each(|transcript| transcript.keep_piece(output, text, data));
            return Ok(());
        }
        self.template.discard();
        if !std::mem::replace(&mut self.has_events, true) {
            self.buffer = Vec::new();
        }
        let (untrimmed, _) = encoding_rs::UTF_8.decode_without_bom_handling(data);
        match (str::from_utf8(name).unwrap_or_default(), untrimmed.trim()) {
            _ if self.is_terminated => {}
            ("error", data) => return Err(error::in_body(data)),
            (name, data) if data.is_empty() || PING_EVENTS.contains(&name) => self.received.fillers += 1,
            (name, data) => {
                let message = self.dialect.event(name, data)?;
                match message.output {
                    Some(output) => self.timing.chunk(self.latest_byte, output),
                    None if message.is_blank => self.timing.blank(self.latest_byte),
                    None => {}
                }
                if let Some((bytes, stated)) = &message.audio {
                    let stream = self.audio.get_or_insert_default();
                    stream.stated = stream.stated.or(*stated);
                    self.add_audio(bytes)?;
                }
                self.received.fillers += u64::from(message.output.is_none() && message.audio.is_none());
                self.needs_terminator |= message.needs_terminator;
                self.is_terminated = message.is_last;
                self.absorb(
                    &message,
                    if message.is_plain_text { &untrimmed } else { data },
                    Bounds::max_tokens_in_chunks(self.timing.chunks()),
                );
                // A template is used only until the server gives a count. Each later chunk decides whether that count
                // holds.
                if let Some((text, output)) = message.text.zip(message.output)
                    && self.counts == Counts::default()
                    && !message.is_needed_later
                {
                    self.template.take(data, text, output);
                }
            }
        }
        Ok(())
    }

    /// Takes in all that a message says apart from its timing. `max_output` is the most output tokens that the reply
    /// so far can hold.
    fn absorb(&mut self, message: &Message<'_>, text: &str, max_output: u32) {
        if let Some(transcript) =
            self.transcript.as_mut().filter(|_| message.output.is_some() || message.is_needed_later)
        {
            if message.is_plain_text { transcript.keep_plain(text) } else { transcript.keep(text.as_bytes()) }
        }
        if let Some(reason) =
            message.finish_reason.filter(|reason| !reason.is_empty() && self.abort().is_none())
        {
            self.finish_reason = Some(reason.into());
        }
        if self.fingerprint.is_none() {
            self.fingerprint = message.fingerprint.map(Into::into);
        }
        if self.model.is_none() {
            self.model = message.model.filter(|model| !model.is_empty()).map(Into::into);
        }
        stages::add_from_body(&mut self.stages, message.times);
        self.timing.accepted_draft_tokens =
            stages::accepted_draft_tokens(message.times).or(self.timing.accepted_draft_tokens);
        let chunks = self.timing.chunks();
        if message.counts.usage.output > Some(0) {
            self.counted_at = chunks;
        }
        self.counts = self.counts.then(message.counts);
        let usage = self.bounds.credible(self.dialect.usage(self.counts), max_output);
        // A running count that later chunks have overtaken is not the reply's total. A final count may be below the
        // number of chunks, since a gateway may split tokens.
        let is_of_the_whole_reply = |&tokens: &u32| {
            tokens >= chunks
                || (self.counted_at == chunks && tokens.saturating_mul(MAX_CHUNKS_PER_TOKEN) >= chunks)
        };
        self.timing.usage = Usage {
            input: usage.input.filter(|&tokens| tokens > 0),
            output: usage.output.filter(is_of_the_whole_reply),
            ..usage
        };
    }

    fn abort(&self) -> Option<&str> {
        self.finish_reason
            .as_deref()
            .filter(|reason| ABORT_REASONS.iter().any(|abort| reason.eq_ignore_ascii_case(abort)))
    }
}

fn broke_off(why: &str) -> Failure {
    Failure::new(ErrorKind::Truncated, format!("the reply broke off: {why}"))
}
