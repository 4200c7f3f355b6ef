//! What a model wrote: its answer, its reasoning and its tool calls.

use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use crate::prompt::{RESPONSE_ITEMS, THINKING_BLOCKS};
use crate::tools;

/// What the model wrote.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ReplyText {
    /// The answer, including the name and the arguments of any tool call.
    pub answer: String,
    /// The reasoning that the server showed.
    pub reasoning: String,
    /// The tool calls.
    pub calls: Vec<ToolCall>,
    /// The parts of `answer` that belong to calls.
    call_spans: Vec<Range<usize>>,
    /// The field under which a chat reply had its reasoning.
    pub(crate) reasoning_field: Option<&'static str>,
    /// OpenRouter's `reasoning_details`, which may hold a signature.
    pub(crate) reasoning_details: Vec<Value>,
    /// The thinking blocks of the Messages API, with their signatures.
    pub(crate) thinking_blocks: Vec<Value>,
    /// The finished output items of the Responses API.
    pub(crate) response_items: Vec<Value>,
}

/// A call of a tool.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ToolCall {
    /// The id that the call's result must have. It is empty if the server gave none.
    pub id: String,
    /// The name of the tool.
    pub name: String,
    /// The arguments, which are meant to be JSON.
    pub arguments: String,
    /// The number by which a stream tells the pieces of parallel calls apart.
    index: Option<u64>,
    /// Gemini's signature of the reasoning behind the call.
    extra_content: Option<Value>,
}

/// What one event adds to a tool call.
pub(crate) struct CallPiece<'a> {
    pub index: &'a Value,
    pub id: &'a Value,
    pub name: &'a Value,
    pub arguments: &'a str,
    pub extra_content: Option<&'a Value>,
}

impl ToolCall {
    fn has_whole_arguments(&self) -> bool {
        serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
    }
}

impl ReplyText {
    /// A reply that has only an answer.
    pub fn of(answer: String) -> Self {
        Self { answer, ..Self::default() }
    }

    /// Appends a piece of a tool call. A name begins a new call, unless the server repeats the name with each piece of
    /// unfinished arguments.
    pub(crate) fn add_to_call(&mut self, piece: CallPiece<'_>) {
        let (index, name) = (piece.index.as_u64(), piece.name.as_str().unwrap_or_default());
        let start = self.answer.len();
        self.answer.extend([name, piece.arguments]);
        self.call_spans.extend(Some(start..self.answer.len()).filter(|span| !span.is_empty()));
        let goes_on = |&nth: &usize| {
            name.is_empty() || (self.calls[nth].name == name && !self.calls[nth].has_whole_arguments())
        };
        let call = match self.calls.iter().rposition(|call| call.index == index).filter(goes_on) {
            Some(nth) => &mut self.calls[nth],
            None if name.is_empty() => return,
            None => self.calls.push_mut(ToolCall { name: name.into(), index, ..ToolCall::default() }),
        };
        call.arguments += piece.arguments;
        if call.id.is_empty() {
            call.id = piece.id.as_str().unwrap_or_default().into();
        }
        call.extra_content = call.extra_content.take().or(piece.extra_content.cloned());
    }

    /// The answer without its tool calls.
    fn text_beside_calls(&self) -> String {
        let (mut text, mut from) = (String::new(), 0);
        for span in &self.call_spans {
            text += &self.answer[from..span.start];
            from = span.end;
        }
        text + &self.answer[from..]
    }

    /// The reply as the assistant's message in a later request, if it calls tools. The message keeps the reasoning,
    /// which several APIs demand back until the calls are answered. `new_id` makes an id for the nth call if that has none.
    pub fn message_with_calls(&self, new_id: impl Fn(usize) -> String) -> Option<Value> {
        if self.calls.is_empty() {
            return None;
        }
        let call = |(nth, call): (usize, &ToolCall)| {
            let id = if call.id.is_empty() { new_id(nth) } else { call.id.clone() };
            let mut sent = tools::call(&id, &call.name, &call.arguments.as_str().into());
            if let Some(extra_content) = &call.extra_content {
                sent["extra_content"] = extra_content.clone();
            }
            sent
        };
        let text = Some(self.text_beside_calls()).filter(|text| !text.trim().is_empty());
        let calls: Vec<Value> = self.calls.iter().enumerate().map(call).collect();
        let mut message: Map<String, Value> =
            [("role", json!("assistant")), ("content", json!(text)), ("tool_calls", calls.into())]
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect();
        message.extend(self.reasoning_field.map(|name| (name.into(), self.reasoning.as_str().into())));
        // A reply that was cut off in a call has no items that a server would take back.
        let finished_calls = self.response_items.iter().filter(|item| item["type"] == "function_call");
        let are_items_whole = finished_calls.count() == self.calls.len()
            && self.calls.iter().all(|call| call.has_whole_arguments() && !call.id.is_empty());
        let lists = [
            ("reasoning_details", &self.reasoning_details[..]),
            (THINKING_BLOCKS, &self.thinking_blocks),
            (RESPONSE_ITEMS, if are_items_whole { &self.response_items } else { &[] }),
        ];
        message.extend(
            lists
                .into_iter()
                .filter(|(_, list)| !list.is_empty())
                .map(|(name, list)| (name.into(), list.into())),
        );
        Some(message.into())
    }
}
