//! The envelope that chat and text completions share.

mod delta;

use loadline_shared::log::record::Failure;
use loadline_shared::log::timing::Output;
use loadline_shared::plan::Target;
use serde::Deserialize;
use serde_json::{Value, json};

use self::delta::Said;
use super::{DONE, Field, Message, SimulatedReply, combined_output};
use crate::counts::Counts;
use crate::error;
use crate::json::{self, Any};

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Envelope<'a> {
    choices: Option<Vec<Choice<'a>>>,
    usage: Any<'a>,
    error: Any<'a>,
    r#type: Any<'a>,
    object: Any<'a>,
    system_fingerprint: Any<'a>,
    model: Any<'a>,
    x_groq: Any<'a>,
    timings: Any<'a>,
    metrics: Any<'a>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Choice<'a> {
    pub delta: Option<Said<'a>>,
    pub message: Option<Said<'a>>,
    pub text: Any<'a>,
    finish_reason: Any<'a>,
    usage: Any<'a>,
    error: Any<'a>,
}

impl<'a> Choice<'a> {
    fn text(&self) -> Option<Any<'a>> {
        self.delta.iter().flat_map(Said::texts).chain([self.text]).find(|text| text.is_text())
    }

    fn is_blank(&self) -> bool {
        let text = self.delta.as_ref().map_or(self.text, |delta| delta.content);
        let is_opening = self.delta.as_ref().is_some_and(|delta| delta.role.is_filled());
        text.as_str() == Some("") && !is_opening && !self.finish_reason.is_filled()
    }
}

#[derive(Deserialize, Default)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Groq<'a> {
    usage: Any<'a>,
    error: Any<'a>,
}

pub fn stream_options(target: &Target) -> Option<Field> {
    (target.stream && target.stream_options).then(|| ("stream_options", json!({"include_usage": true})))
}

/// Reads an event or a whole reply. `output` says what kind of output a choice holds.
pub fn read<'a>(text: &'a str, output: fn(&Choice<'_>) -> Option<Output>) -> Result<Message<'a>, Failure> {
    if text == DONE {
        return Ok(Message { is_last: true, ..Message::default() });
    }
    let envelope: Envelope<'a> = json::parse(text)?;
    error::check(text, envelope.error, [envelope.r#type.as_str(), envelope.object.as_str()])?;
    if envelope.choices.is_none() && !envelope.usage.is_filled() && error::is_error(text) {
        return Err(error::in_body(text));
    }
    let choices = envelope.choices.unwrap_or_default();
    let groq: Groq<'_> = envelope.x_groq.read().unwrap_or_default();
    let mut errors = choices.iter().map(|choice| choice.error).chain([groq.error]);
    if let Some(error) = errors.find(|error| error.is_filled()) {
        return Err(error::in_body(error.as_str().unwrap_or(error.json())));
    }
    let usages = choices.iter().map(|choice| choice.usage).chain([groq.usage, envelope.usage]);
    Ok(Message {
        output: combined_output(choices.iter().map(output)),
        text: choices.first().and_then(Choice::text),
        is_blank: choices.iter().any(Choice::is_blank),
        is_needed_later: choices
            .iter()
            .filter_map(|choice| choice.delta.as_ref())
            .any(Said::may_have_signature),
        finish_reason: choices.iter().find_map(|choice| choice.finish_reason.as_str()),
        counts: usages.map(Counts::of).fold(Counts::default(), Counts::then),
        fingerprint: envelope.system_fingerprint.as_str(),
        model: envelope.model.as_str(),
        times: envelope.timings.or(envelope.metrics),
        ..Message::default()
    })
}

/// A finished reply of the simulated server, whose one choice holds `content`.
pub fn simulated_whole(reply: &SimulatedReply, object: &str, content: Field) -> Value {
    let (input, output) = (reply.input_tokens, reply.output_tokens);
    let total = u64::from(input) + u64::from(output);
    let usage = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": total});
    simulated_envelope(reply, object, content, Some(usage))
}

/// The simulated server's event for one token.
pub fn simulated_token(reply: &SimulatedReply, object: &str, content: Field) -> String {
    format!("data: {}\n\n", simulated_envelope(reply, object, content, None))
}

/// The simulated server's events at the end of a stream.
pub fn simulated_end(reply: &SimulatedReply, object: &str, content: Field) -> String {
    format!("data: {}\n\ndata: {DONE}\n\n", simulated_whole(reply, object, content))
}

/// An envelope with `usage` also gets a finish reason. AIPerf reads no reply without `object`.
fn simulated_envelope(
    reply: &SimulatedReply,
    object: &str,
    (key, content): Field,
    usage: Option<Value>,
) -> Value {
    let choice = json!({"index": 0, "finish_reason": usage.as_ref().map(|_| "length"), key: content});
    let id = format!("sim-{}", reply.id);
    json!({"object": object, "id": id, "model": reply.model, "choices": [choice], "usage": usage})
}
