//! Anthropic's Messages API.

mod request;

use loadline_shared::log::record::Failure;
use loadline_shared::log::timing::{Output, Usage};
use loadline_shared::plan::Target;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    DONE, Dialect, Field, Message, ReplyText, SimulatedReply, combined_output, json_text, typed_event,
};
use crate::counts::Counts;
use crate::error;
use crate::json::{self, Any};
use crate::prompt::{CacheMarks, items};
use crate::reply_text::CallPiece;
use crate::tools::ToolChoice;

pub struct Messages;

/// An event, or a whole message.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Wire<'a> {
    r#type: Any<'a>,
    object: Any<'a>,
    message: Any<'a>,
    model: Any<'a>,
    content_block: Option<Block<'a>>,
    delta: Option<Block<'a>>,
    content: Option<Vec<Block<'a>>>,
    stop_reason: Any<'a>,
    usage: Any<'a>,
    error: Any<'a>,
}

/// A block of content, or a delta.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Block<'a> {
    r#type: Any<'a>,
    text: Any<'a>,
    partial_json: Any<'a>,
    thinking: Any<'a>,
    stop_reason: Any<'a>,
}

impl Block<'_> {
    /// Whether this opens a thinking block, or signs one.
    fn is_about_thinking(&self) -> bool {
        matches!(self.r#type.as_str(), Some("thinking" | "redacted_thinking" | "signature_delta"))
    }

    fn output(&self) -> Option<Output> {
        // A tool's name is generated before its input, and has no delta.
        let is_call = self.r#type.as_str().is_some_and(|kind| kind.ends_with("tool_use"));
        let answers = is_call || self.text.is_filled() || self.partial_json.is_filled();
        // Claude streams a summary of its thinking, and bills all of it.
        answers.then_some(Output::Answer).or(self.thinking.is_filled().then_some(Output::Summary))
    }
}

fn parse(text: &str) -> Result<Wire<'_>, Failure> {
    let wire: Wire<'_> = json::parse(text)?;
    error::check(text, wire.error, [wire.r#type.as_str(), wire.object.as_str()]).map(|()| wire)
}

/// Adds `block` to the thinking blocks if it is one, or to the last of them if it is a delta of one.
fn add_to_thinking(blocks: &mut Vec<Value>, block: &Value) {
    let field = match block["type"].as_str() {
        Some("thinking" | "redacted_thinking") => return blocks.push(block.clone()),
        Some("thinking_delta") => "thinking",
        Some("signature_delta") => "signature",
        _ => return,
    };
    let more = block[field].as_str().unwrap_or_default();
    match blocks.last_mut().map(|last| &mut last[field]) {
        Some(Value::String(text)) => *text += more,
        Some(missing) => *missing = more.into(),
        None => {}
    }
}

impl Dialect for Messages {
    fn prompt(&self, messages: Vec<Value>, _: &Target) -> Vec<Field> {
        request::prompt(messages)
    }

    fn mark_for_cache(&self, messages: &mut [Value], marks: &CacheMarks) {
        request::mark_for_cache(messages, marks);
    }

    fn tool_choice(&self, choice: ToolChoice<'_>) -> Value {
        match choice {
            ToolChoice::Auto => json!({"type": "auto"}),
            ToolChoice::None => json!({"type": "none"}),
            ToolChoice::Required => json!({"type": "any"}),
            ToolChoice::Named(name) => json!({"type": "tool", "name": name}),
        }
    }

    fn length_field(&self, _: &Target) -> Option<&'static str> {
        Some("max_tokens")
    }

    fn function_tool(&self, definition: Map<String, Value>) -> Map<String, Value> {
        let rename = |key: String| if key == "parameters" { "input_schema".into() } else { key };
        let mut tool: Map<String, Value> =
            definition.into_iter().map(|(key, value)| (rename(key), value)).collect();
        tool.entry("input_schema").or_insert(json!({"type": "object"}));
        tool
    }

    fn event<'a>(&self, name: &str, data: &'a str) -> Result<Message<'a>, Failure> {
        let nothing = Message::default();
        if data == DONE {
            return Ok(nothing);
        }
        let event = parse(data)?;
        Ok(match event.r#type.as_str().unwrap_or(name) {
            "message_start" => {
                let Some(start) = event.message.read::<Wire<'_>>() else { return Ok(nothing) };
                let mut counts = Counts::of(start.usage);
                // The output count is about 1 here, although nothing has been generated yet.
                counts.usage.output = None;
                Message { counts, model: start.model.as_str(), ..nothing }
            }
            "content_block_start" | "content_block_delta" => Message {
                is_blank: event.delta.as_ref().is_some_and(|delta| delta.text.as_str() == Some("")),
                is_needed_later: event.content_block.iter().chain(&event.delta).any(Block::is_about_thinking),
                output: event.content_block.or(event.delta).and_then(|block| block.output()),
                ..nothing
            },
            "message_delta" => Message {
                finish_reason: event.delta.and_then(|delta| delta.stop_reason.as_str()),
                counts: Counts::of(event.usage),
                ..nothing
            },
            "" => return Err(error::untyped(data)),
            kind => Message { is_last: kind == "message_stop", ..nothing },
        })
    }

    fn whole<'a>(&self, text: &'a str) -> Result<Message<'a>, Failure> {
        let message = parse(text)?;
        Ok(Message {
            output: combined_output(message.content.iter().flatten().map(Block::output)),
            finish_reason: message.stop_reason.as_str(),
            counts: Counts::of(message.usage),
            model: message.model.as_str(),
            ..Message::default()
        })
    }

    fn transcribe(&self, json: &Value, reply_text: &mut ReplyText) {
        for block in items(&json["content"]).chain([&json["content_block"], &json["delta"]]) {
            reply_text.answer.extend(block["text"].as_str());
            reply_text.add_to_call(CallPiece {
                index: &json["index"],
                id: &block["id"],
                name: &block["name"],
                arguments: &json_text(block.get("partial_json").unwrap_or(&block["input"])),
                extra_content: None,
            });
            reply_text.reasoning.extend(block["thinking"].as_str());
            add_to_thinking(&mut reply_text.thinking_blocks, block);
        }
    }

    /// vLLM ends an aborted reply like any other, but with no stop reason.
    fn needs_finish_reason(&self) -> bool {
        true
    }

    /// `input_tokens` leaves out what was read from the cache, and what was written to it.
    fn usage(&self, Counts { usage, written_to_cache, .. }: Counts) -> Usage {
        let parts = [usage.input, usage.cached, written_to_cache];
        Usage { input: parts.into_iter().flatten().reduce(u32::saturating_add), ..usage }
    }

    fn simulated_whole(&self, reply: &SimulatedReply) -> Value {
        let block = json!({"type": "text", "text": reply.text()});
        json!({"content": [block], "stop_reason": "max_tokens", "usage": reply.input_output_usage()})
    }

    fn simulated_token(&self, _: &SimulatedReply, text: &str) -> String {
        typed_event("content_block_delta", json!({"delta": {"type": "text_delta", "text": text}}))
    }

    fn simulated_end(&self, reply: &SimulatedReply) -> String {
        let end = json!({"delta": {"stop_reason": "max_tokens"}, "usage": reply.input_output_usage()});
        typed_event("message_delta", end) + &typed_event("message_stop", json!({}))
    }
}
