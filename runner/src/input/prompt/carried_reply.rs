//! A server's reply, as the later turns of its conversation repeat it.

use loadline_shared::load::workload::ReplySize;
use loadline_shared::log::record::Record;
use loadline_wire::{ReplyText, prompt, tools};
use serde_json::Value;

/// A reply, as the later turns of its conversation repeat it. The default stands for a reply that none repeats.
#[derive(Debug, Default)]
pub struct CarriedReply {
    /// The assistant's message.
    pub(super) message: Option<Value>,
    pub(super) size: ReplySize,
}

impl CarriedReply {
    /// Takes the answer without the reasoning, as a chat client would. A reply that was cut off while reasoning has no
    /// answer, so its reasoning is taken. A reply that calls tools is taken whole, unless its user
    /// cancelled it.
    pub fn new(text: ReplyText, record: &Record) -> Self {
        let (tokens, prompt_tokens) = (record.useful_tokens(), record.input_tokens);
        let with_calls = text.message_with_calls(|nth| tools::call_id(record.turn as usize, nth));
        if let Some(message) = with_calls.filter(|_| record.is_ok()) {
            let size = ReplySize { tokens, calls: text.calls.len() as u32, prompt_tokens };
            return Self { message: Some(message), size };
        }
        let ReplyText { answer, reasoning, .. } = text;
        let (text, tokens) = match (answer.trim(), reasoning.trim()) {
            // Some servers refuse an empty message.
            ("", "") => ("…".into(), 1),
            ("", _) => (reasoning, tokens),
            _ => {
                // Without a count from the server: reasoning tokens = tokens × reasoning bytes / all bytes.
                let by_length =
                    u64::from(tokens) * reasoning.len() as u64 / (reasoning.len() + answer.len()) as u64;
                let reasoning_tokens =
                    record.reasoning_tokens.filter(|&tokens| tokens > 0).unwrap_or(by_length as u32);
                (answer, tokens.saturating_sub(reasoning_tokens))
            }
        };
        Self { size: ReplySize { tokens, calls: 0, prompt_tokens }, ..Self::of(text, tokens) }
    }

    /// A reply that is only this `text`.
    pub(super) fn of(text: String, tokens: u32) -> Self {
        Self {
            message: Some(prompt::message("assistant", text)),
            size: ReplySize { tokens, ..ReplySize::default() },
        }
    }

    /// The ids of the reply's tool calls.
    pub(super) fn call_ids(&self) -> impl Iterator<Item = &Value> {
        self.message.iter().flat_map(|message| prompt::items(&message["tool_calls"])).map(|call| &call["id"])
    }
}
