//! The envelope that chat and text completions share.

use loadline_shared::log::record::Failure;
use loadline_shared::log::timing::Output;
use loadline_shared::plan::Target;
use serde::Deserialize;
use serde_json::json;

use super::chat::Said;
use super::{DONE, Field, Message, together};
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

/// An event, or a whole reply.
pub fn read<'a>(text: &'a str, output: fn(&Choice<'_>) -> Option<Output>) -> Result<Message<'a>, Failure> {
    if text == DONE {
        return Ok(Message { is_last: true, ..Message::default() });
    }
    let envelope: Envelope<'a> = json::parse(text)?;
    error::check(text, envelope.error, [envelope.r#type.as_str(), envelope.object.as_str()])?;
    if envelope.choices.is_none() && !envelope.usage.is_filled() && error::is_error(text) {
        return Err(error::inside(text));
    }
    let (choices, groq) = (envelope.choices.unwrap_or_default(), envelope.x_groq.read().unwrap_or_default());
    let Groq { usage, error } = groq;
    if let Some(error) =
        choices.iter().map(|choice| choice.error).chain([error]).find(|error| error.is_filled())
    {
        return Err(error::inside(error.as_str().unwrap_or(error.json())));
    }
    let usages = choices.iter().map(|choice| choice.usage).chain([usage, envelope.usage]);
    Ok(Message {
        output: together(choices.iter().map(output)),
        text: choices.first().and_then(Choice::text),
        is_blank: choices.iter().any(Choice::is_blank),
        finish_reason: choices.iter().find_map(|choice| choice.finish_reason.as_str()),
        counts: usages.map(Counts::of).fold(Counts::default(), Counts::then),
        fingerprint: envelope.system_fingerprint.as_str(),
        times: envelope.timings.or(envelope.metrics),
        is_last: false,
    })
}
