//! From a reply's bytes to its timing, and to whether it succeeded.

use http::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName};
use http::response::Parts;
use loadline_shared::base::units::Time;
use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_shared::log::timing::{Timing, Usage};
use loadline_shared::plan::endpoint::Api;

use crate::bounds::{Bounds, Received};
use crate::counts::Counts;
use crate::dialect::{self, Dialect, Message};
use crate::error::{self, Refusal};
use crate::json;
use crate::sse::{self, Decoder, Event};
use crate::stages::{self, Stages};
use crate::template::Template;
use crate::transcript::Transcript;

/// The most that is kept of a body that only serves to explain a failure.
const LONGEST_EXPLANATION: usize = 64 << 10;
/// Finish reasons with which a server gives up.
const ABORTS: [&str; 7] =
    ["abort", "aborted", "error", "failed", "cancelled", "timeout", "insufficient_system_resource"];
/// A gateway that streams single characters sends fewer chunks than this for each token.
const MOST_CHUNKS_A_TOKEN: u32 = 8;
/// Events whose data need not be JSON.
const PINGS: [&str; 4] = ["ping", "keepalive", "keep-alive", "heartbeat"];

#[derive(Debug, Default)]
enum Body {
    /// Only blanks so far. Servers ignore `stream` and mislabel replies, so the bytes decide.
    #[default]
    Unknown,
    Events(Decoder),
    Whole,
    Refusal(Refusal),
}

pub struct Reply {
    pub timing: Timing,
    pub finish_reason: Option<String>,
    /// The server's name for its own build.
    pub fingerprint: Option<String>,
    pub stages: Stages,
    /// Its text is kept only if the caller puts one here.
    pub transcript: Option<Transcript>,
    /// The caller puts the request's here. Otherwise only those of any request apply.
    pub bounds: Bounds,
    dialect: &'static dyn Dialect,
    counts: Counts,
    /// How many chunks had come when the server last counted the output.
    counted_at: u32,
    body: Body,
    template: Template,
    /// A whole reply, a refusal, or the start of a stream that has had no event yet.
    kept: Vec<u8>,
    received: Received,
    /// When the first and the latest bytes arrived.
    first: Option<Time>,
    latest: Time,
    is_labelled_as_events: bool,
    has_events: bool,
    is_terminated: bool,
}

impl Reply {
    pub fn new(api: Api) -> Self {
        Self {
            timing: Timing::default(),
            finish_reason: None,
            fingerprint: None,
            stages: Stages::new(),
            transcript: None,
            bounds: Bounds::default(),
            dialect: dialect::of(api),
            counts: Counts::default(),
            counted_at: 0,
            body: Body::Unknown,
            template: Template::default(),
            kept: Vec::new(),
            received: Received::default(),
            first: None,
            latest: Time::ZERO,
            is_labelled_as_events: false,
            has_events: false,
            is_terminated: false,
        }
    }

    pub fn begin(&mut self, head: &Parts) -> Result<(), Failure> {
        let header = |name: HeaderName| head.headers.get(name).and_then(|value| value.to_str().ok());
        self.is_labelled_as_events = header(CONTENT_TYPE).is_some_and(|kind| kind.contains("event-stream"));
        self.stages = stages::in_headers(&head.headers);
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
            || (matches!(self.body, Body::Refusal(_)) && self.kept.len() >= LONGEST_EXPLANATION)
    }

    /// Takes bytes that arrived at `at`.
    pub fn feed(&mut self, bytes: &[u8], at: Time) -> Result<(), Failure> {
        self.latest = at;
        self.received.bytes += bytes.len() as u64;
        self.received.elapsed = at.saturating_sub(*self.first.get_or_insert(at));
        let bytes = if matches!(self.body, Body::Unknown) { bytes.trim_ascii_start() } else { bytes };
        let mut body = match (std::mem::take(&mut self.body), bytes.first()) {
            (Body::Unknown, Some(b'{' | b'[')) => Body::Whole,
            (Body::Unknown, Some(_)) => Body::Events(Decoder::default()),
            (body, _) => body,
        };
        let result = match &mut body {
            Body::Unknown => Ok(()),
            Body::Whole if self.kept.len() + bytes.len() > sse::LARGEST => Err(sse::too_large()),
            Body::Whole | Body::Refusal(_) => {
                self.kept.extend_from_slice(bytes);
                Ok(())
            }
            Body::Events(decoder) => {
                if !self.has_events && self.kept.len() < LONGEST_EXPLANATION {
                    self.kept.extend_from_slice(bytes);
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

    /// Judges the reply, now that it has ended. `broke` is why the connection failed, if it did.
    pub fn end(&mut self, broke: Option<&str>) -> Result<(), Failure> {
        let kept = std::mem::take(&mut self.kept);
        let (text, _) = encoding_rs::UTF_8.decode_without_bom_handling(&kept);
        let (is_complete, has_whole_output) = match std::mem::take(&mut self.body) {
            Body::Refusal(refusal) => return Err(refusal.explained_by(&text)),
            Body::Unknown => (broke.is_none(), false),
            Body::Whole if broke.is_some() && json::is_cut_off(&text) => (false, false),
            Body::Whole => (true, self.whole(&text)?),
            Body::Events(decoder) => {
                if broke.is_none() {
                    self.end_events(decoder, &text)?;
                }
                (self.is_terminated || self.finish_reason.is_some(), false)
            }
        };
        if let Some(reason) = self.abort() {
            Err(Failure::new(ErrorKind::Stream, format!("the server ended the reply with \"{reason}\"")))
        } else if !is_complete {
            Err(broke_off(broke.unwrap_or("it had neither a finish reason nor a terminator")))
        } else if self.timing.output_tokens().is_none() && !has_whole_output {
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

    /// Says whether it had output.
    fn whole(&mut self, text: &str) -> Result<bool, Failure> {
        match self.dialect.whole(text) {
            Ok(Message { output: None, finish_reason: None, .. }) | Err(_) if error::is_error(text) => {
                Err(error::inside(text))
            }
            Err(_) if json::is_cut_off(text) => Err(broke_off("its JSON has no end")),
            message => message.map(|message| {
                // A token takes at least one byte of the reply.
                self.note(&message, text, u32::try_from(text.len()).unwrap_or(u32::MAX));
                message.output.is_some()
            }),
        }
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
        if let Some(output) = self.template.output_of(data).filter(|_| name.is_empty()) {
            self.timing.chunk(self.latest, output);
            self.transcript.iter_mut().for_each(|transcript| transcript.keep(data));
            return Ok(());
        }
        self.template.discard();
        if !std::mem::replace(&mut self.has_events, true) {
            self.kept = Vec::new();
        }
        let (data, _) = encoding_rs::UTF_8.decode_without_bom_handling(data);
        match (str::from_utf8(name).unwrap_or_default(), data.trim()) {
            _ if self.is_terminated => {}
            ("error", data) => return Err(error::inside(data)),
            (name, data) if data.is_empty() || PINGS.contains(&name) => self.received.fillers += 1,
            (name, data) => {
                let message = self.dialect.event(name, data)?;
                match message.output {
                    Some(output) => self.timing.chunk(self.latest, output),
                    None if message.is_blank => self.timing.blank(self.latest),
                    None => {}
                }
                self.received.fillers += u64::from(message.output.is_none());
                self.is_terminated = message.is_last;
                self.note(&message, data, Bounds::most_in_chunks(self.timing.chunks()));
                // Once the server has given a count, each later chunk bears on whether that still holds.
                if let Some((text, output)) = message.text.zip(message.output)
                    && self.counts == Counts::default()
                {
                    self.template.take(data, text, output);
                }
            }
        }
        Ok(())
    }

    /// `most_shown` is the most output tokens that the reply so far can hold.
    fn note(&mut self, message: &Message<'_>, text: &str, most_shown: u32) {
        if let (Some(transcript), Some(_)) = (&mut self.transcript, message.output) {
            transcript.keep(text.as_bytes());
        }
        if let Some(reason) =
            message.finish_reason.filter(|reason| !reason.is_empty() && self.abort().is_none())
        {
            self.finish_reason = Some(reason.into());
        }
        if self.fingerprint.is_none() {
            self.fingerprint = message.fingerprint.map(Into::into);
        }
        stages::add_told(&mut self.stages, message.times);
        let chunks = self.timing.chunks();
        if message.counts.usage.output > Some(0) {
            self.counted_at = chunks;
        }
        self.counts = self.counts.then(message.counts);
        let usage = self.bounds.credible(self.dialect.usage(self.counts), most_shown);
        // A running count that the stream has left behind is not the reply's. A last one may be below the
        // number of chunks, since a gateway may split tokens.
        let is_of_the_whole_reply = |&tokens: &u32| {
            tokens >= chunks
                || (self.counted_at == chunks && tokens.saturating_mul(MOST_CHUNKS_A_TOKEN) >= chunks)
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
            .filter(|reason| ABORTS.iter().any(|abort| reason.eq_ignore_ascii_case(abort)))
    }
}

fn broke_off(why: &str) -> Failure {
    Failure::new(ErrorKind::Truncated, format!("the reply broke off: {why}"))
}
