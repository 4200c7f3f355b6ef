//! OpenAI's transcriptions. The audio is the prompt's upload. A stream has OpenAI's events, vLLM's chunks, an object
//! with a `text` for each segment, or the plain text that Transformers sends.

use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_shared::log::timing::Output;
use loadline_shared::plan::Target;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{DONE, Dialect, Field, Message, ReplyText, SimulatedReply, chat, typed_event};
use crate::counts::Counts;
use crate::error;
use crate::json::{self, Any};

const DELTA_EVENT: &str = "transcript.text.delta";
const DONE_EVENT: &str = "transcript.text.done";

pub struct Transcriptions;

/// A whole reply, or one of OpenAI's events.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Transcription<'a> {
    text: Any<'a>,
    delta: Any<'a>,
    choices: Any<'a>,
    usage: Any<'a>,
    r#type: Any<'a>,
    object: Any<'a>,
    error: Any<'a>,
}

fn read(text: &str) -> Result<Transcription<'_>, Failure> {
    let reply: Transcription<'_> = json::parse(text)?;
    error::check(text, reply.error, [reply.r#type.as_str(), reply.object.as_str()])?;
    Ok(reply)
}

impl Dialect for Transcriptions {
    fn prompt(&self, _: Vec<Value>, _: &Target) -> Vec<Field> {
        Vec::new()
    }

    fn event<'a>(&self, name: &str, data: &'a str) -> Result<Message<'a>, Failure> {
        if !data.starts_with('{') {
            let is_last = data == DONE;
            return Ok(Message {
                output: (!is_last).then_some(Output::Answer),
                is_plain_text: true,
                is_last,
                ..Message::default()
            });
        }
        let event = read(data)?;
        if event.choices.is_filled() {
            return Ok(Message { needs_terminator: true, ..chat::Chat.event(name, data)? });
        }
        let is_last = event.r#type.as_str() == Some(DONE_EVENT);
        let output = (!is_last && event.delta.or(event.text).is_text()).then_some(Output::Answer);
        Ok(Message {
            output,
            counts: Counts::of(event.usage),
            is_needed_later: is_last,
            needs_terminator: event.r#type.as_str().is_some(),
            is_last,
            ..Message::default()
        })
    }

    /// An empty text is a right answer to audio without words.
    fn whole<'a>(&self, text: &'a str) -> Result<Message<'a>, Failure> {
        let reply = read(text)?;
        match reply.text.as_str() {
            Some(_) => Ok(Message {
                output: Some(Output::Answer),
                counts: Counts::of(reply.usage),
                ..Message::default()
            }),
            None => Err(Failure::new(ErrorKind::Malformed, "the reply has no field \"text\"")),
        }
    }

    /// OpenAI's last event repeats the whole transcript.
    fn transcribe(&self, json: &Value, text: &mut ReplyText) {
        if json["type"] == DONE_EVENT && json["text"].is_string() {
            text.answer.clear();
        }
        // Segments are whole phrases, and a server may trim the space between them.
        if !text.answer.is_empty() && json["text"].as_str().is_some_and(|segment| !segment.starts_with(' ')) {
            text.answer.push(' ');
        }
        let pieces = [&json["text"], &json["delta"], &json["choices"][0]["delta"]["content"]];
        text.answer.extend(pieces.into_iter().find_map(Value::as_str));
    }

    fn simulated_whole(&self, reply: &SimulatedReply) -> Value {
        json!({"text": reply.text()})
    }

    fn simulated_token(&self, _: &SimulatedReply, text: &str) -> String {
        typed_event(DELTA_EVENT, json!({"delta": text}))
    }

    fn simulated_end(&self, reply: &SimulatedReply) -> String {
        typed_event(DONE_EVENT, self.simulated_whole(reply))
    }
}
