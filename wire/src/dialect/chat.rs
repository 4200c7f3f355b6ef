//! OpenAI's chat completions.

use loadline_shared::log::record::Failure;
use loadline_shared::log::timing::Output;
use loadline_shared::plan::Target;
use serde::Deserialize;
use serde_json::Value;

use super::{Dialect, Field, Message, choices, strings, together};
use crate::json::Any;
use crate::prompt::{items, texts};
use crate::transcript::ReplyText;

pub struct Chat;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Said<'a> {
    pub role: Any<'a>,
    pub content: Any<'a>,
    refusal: Any<'a>,
    tool_calls: Any<'a>,
    function_call: Any<'a>,
    audio: Any<'a>,
    reasoning: Any<'a>,
    reasoning_content: Any<'a>,
    reasoning_details: Any<'a>,
}

/// A piece of Mistral's `content`, or of OpenRouter's `reasoning_details`.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Piece<'a> {
    text: Any<'a>,
    thinking: Any<'a>,
    summary: Any<'a>,
}

/// A tool call, or the function within one.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Call<'a> {
    function: Any<'a>,
    custom: Any<'a>,
    name: Any<'a>,
    arguments: Any<'a>,
    input: Any<'a>,
}

impl Call<'_> {
    /// Gateways put an empty call in chunks that have none.
    fn is_filled(&self) -> bool {
        let mut inner = [self.function, self.custom].into_iter().filter_map(Any::read::<Call<'_>>);
        self.has_text() || inner.any(|call| call.has_text())
    }

    fn has_text(&self) -> bool {
        [self.name, self.arguments, self.input].into_iter().any(Any::is_filled)
    }
}

impl<'a> Said<'a> {
    /// The fields of which only one tends to change from chunk to chunk.
    pub fn texts(&self) -> [Any<'a>; 3] {
        [self.content, self.reasoning_content, self.reasoning]
    }

    fn output(&self) -> Option<Output> {
        let pieces: Option<Vec<Piece<'_>>> = self.content.read();
        let details: Vec<Piece<'_>> = self.reasoning_details.read().unwrap_or_default();
        let calls: Vec<Call<'_>> = self.tool_calls.read().unwrap_or_default();
        let answers = [self.refusal, self.audio].into_iter().any(Any::is_filled)
            || calls.iter().chain(&self.function_call.read()).any(Call::is_filled)
            || pieces
                .as_ref()
                .map_or(self.content.is_filled(), |pieces| pieces.iter().any(|piece| piece.text.is_filled()));
        let reasons = [self.reasoning, self.reasoning_content].into_iter().any(Any::is_filled)
            || pieces.iter().flatten().any(|piece| piece.thinking.is_filled())
            || details.iter().any(|detail| detail.text.is_filled());
        let thought = match details.iter().any(|detail| detail.summary.is_filled()) {
            true => Some(Output::Summary),
            false => reasons.then_some(Output::Reasoning),
        };
        together([thought, answers.then_some(Output::Answer)])
    }
}

impl Dialect for Chat {
    fn prompt(&self, messages: Vec<Value>) -> Vec<Field> {
        vec![("messages", messages.into())]
    }

    fn length_field(&self, target: &Target) -> Option<&'static str> {
        Some(if target.use_max_completion_tokens { "max_completion_tokens" } else { "max_tokens" })
    }

    fn option(&self, target: &Target) -> Option<Field> {
        choices::stream_options(target)
    }

    fn event<'a>(&self, _: &str, data: &'a str) -> Result<Message<'a>, Failure> {
        // A last chunk may repeat the whole message beside an empty delta.
        choices::read(data, |choice| choice.delta.as_ref().or(choice.message.as_ref())?.output())
    }

    fn whole<'a>(&self, text: &'a str) -> Result<Message<'a>, Failure> {
        choices::read(text, |choice| choice.message.as_ref().or(choice.delta.as_ref())?.output())
    }

    fn transcribe(&self, said: &Value, spoken: &mut ReplyText) {
        let choice = &said["choices"][0];
        let said = if choice["delta"].is_object() { &choice["delta"] } else { &choice["message"] };
        let calls = items(&said["tool_calls"]).map(|call| &call["function"]).chain([&said["function_call"]]);
        spoken.answer.extend(texts(&said["content"]).chain(said["refusal"].as_str()));
        spoken.answer.extend(calls.flat_map(|call| strings(call, &["name", "arguments"])));
        // Some servers send the same under both names.
        spoken
            .reasoning
            .extend(strings(said, &["reasoning_content", "reasoning"]).find(|text| !text.is_empty()));
        spoken.reasoning.extend(items(&said["content"]).flat_map(|piece| texts(&piece["thinking"])));
    }
}
