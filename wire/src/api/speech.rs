//! OpenAI's speech. A reply is the bytes of the audio, which need no dialect, or else events that hold them in Base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_shared::plan::{Class, Target};
use serde::Deserialize;
use serde_json::Value;

use super::{DONE, Dialect, Field, Message, SimulatedReply};
use crate::counts::Counts;
use crate::error;
use crate::json::{self, Any};
use crate::prompt::flattened;
use crate::wav::{self, Layout};

/// OpenAI's first voice, which most other servers accept too.
const DEFAULT_VOICE: &str = "alloy";
/// The simulated server speaks each word as 0.3 seconds of silence, in 16-bit samples.
const SIMULATED_SAMPLE_RATE: u32 = 8000;
const SIMULATED_BYTES_PER_WORD: usize = 4800;

pub struct Speech;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    audio: Option<String>,
    sample_rate: Any<'a>,
    channels: Any<'a>,
    usage: Any<'a>,
    r#type: Any<'a>,
    object: Any<'a>,
    error: Any<'a>,
}

impl Dialect for Speech {
    fn prompt(&self, messages: Vec<Value>, _: &Target) -> Vec<Field> {
        vec![("input", flattened(&messages).into())]
    }

    /// WAV is the one format that states its sample rate and needs no decoder.
    fn class_fields(&self, class: &Class) -> Vec<Field> {
        vec![
            ("voice", class.voice.as_deref().unwrap_or(DEFAULT_VOICE).into()),
            ("response_format", "wav".into()),
        ]
    }

    fn event<'a>(&self, _: &str, data: &'a str) -> Result<Message<'a>, Failure> {
        if data == DONE {
            return Ok(Message { is_last: true, ..Message::default() });
        }
        let event: Event<'a> = json::parse(data)?;
        let kind = event.r#type.as_str().map(|kind| kind.trim_start_matches("speech.audio."));
        error::check(data, event.error, [kind, event.object.as_str()])?;
        let bytes = event.audio.map(|audio| BASE64.decode(audio)).transpose();
        let bytes =
            bytes.map_err(|_| Failure::new(ErrorKind::Malformed, "the audio of an event is not Base64"))?;
        let stated = event
            .sample_rate
            .count()
            .and_then(|rate| Layout::of_samples(rate, event.channels.count().unwrap_or(1)));
        Ok(Message {
            audio: bytes.map(|bytes| (bytes, stated)),
            counts: Counts::of(event.usage),
            needs_terminator: kind == Some("delta"),
            is_last: kind == Some("done"),
            ..Message::default()
        })
    }

    fn whole<'a>(&self, text: &'a str) -> Result<Message<'a>, Failure> {
        let reply: Event<'a> = json::parse(text)?;
        error::check(text, reply.error, [reply.r#type.as_str(), reply.object.as_str()])?;
        Err(Failure::new(ErrorKind::Malformed, "the reply is JSON, and not audio"))
    }

    /// Speech is never JSON.
    fn simulated_whole(&self, _: &SimulatedReply) -> Value {
        Value::Null
    }

    fn simulated_start(&self) -> (&'static str, Vec<u8>) {
        ("audio/wav", wav::header(SIMULATED_SAMPLE_RATE, wav::UNKNOWN_LENGTH))
    }

    fn simulated_token(&self, _: &SimulatedReply, _: &str) -> String {
        "\0".repeat(SIMULATED_BYTES_PER_WORD)
    }
}
