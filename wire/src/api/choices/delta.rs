//! What a choice holds in the chat API, under all the names that servers give it.

use loadline_shared::log::timing::Output;
use serde::Deserialize;

use crate::api::combined_output;
use crate::json::Any;

/// The `delta` or the `message` of a choice.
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
    /// Whether this is a real call. Gateways put an empty call in chunks that have none.
    fn is_filled(&self) -> bool {
        let mut inner = [self.function, self.custom].into_iter().filter_map(Any::read::<Call<'_>>);
        self.has_text() || inner.any(|call| call.has_text())
    }

    fn has_text(&self) -> bool {
        [self.name, self.arguments, self.input].into_iter().any(Any::is_filled)
    }
}

impl<'a> Said<'a> {
    /// The fields that may hold a chunk's text. Usually only one of them changes from chunk to chunk.
    pub fn texts(&self) -> [Any<'a>; 3] {
        [self.content, self.reasoning_content, self.reasoning]
    }

    /// Whether the delta has a field in which a server may sign its reasoning.
    pub fn may_have_signature(&self) -> bool {
        self.reasoning_details.is_filled() || self.tool_calls.is_filled()
    }

    pub fn output(&self) -> Option<Output> {
        let pieces: Option<Vec<Piece<'_>>> = self.content.read();
        let details: Vec<Piece<'_>> = self.reasoning_details.read().unwrap_or_default();
        let calls: Vec<Call<'_>> = self.tool_calls.read().unwrap_or_default();
        let has_text = match &pieces {
            Some(pieces) => pieces.iter().any(|piece| piece.text.is_filled()),
            None => self.content.is_filled(),
        };
        let has_answer = has_text
            || self.refusal.is_filled()
            || self.audio.is_filled()
            || calls.iter().chain(&self.function_call.read()).any(Call::is_filled);
        let has_reasoning = self.reasoning.is_filled()
            || self.reasoning_content.is_filled()
            || pieces.iter().flatten().any(|piece| piece.thinking.is_filled())
            || details.iter().any(|detail| detail.text.is_filled());
        let reasoning = match details.iter().any(|detail| detail.summary.is_filled()) {
            true => Some(Output::Summary),
            false => has_reasoning.then_some(Output::Reasoning),
        };
        combined_output([reasoning, has_answer.then_some(Output::Answer)])
    }
}
