//! OpenAI's Responses API.

use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_shared::log::timing::Output;
use loadline_shared::plan::Target;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    DONE, Dialect, Field, Message, ReplyText, SimulatedReply, combined_output, json_text, strings,
    typed_event,
};
use crate::counts::Counts;
use crate::error;
use crate::json::{self, Any};
use crate::prompt::{RESPONSE_ITEMS, image_url, items, parts_mut, texts};
use crate::reply_text::CallPiece;
use crate::tools::ToolChoice;

const ITEM_DONE: &str = "response.output_item.done";

pub struct Responses;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    r#type: Any<'a>,
    object: Any<'a>,
    delta: Any<'a>,
    item: Any<'a>,
    response: Any<'a>,
    error: Any<'a>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Response<'a> {
    r#type: Any<'a>,
    object: Any<'a>,
    status: Any<'a>,
    model: Any<'a>,
    incomplete_details: Option<Incomplete<'a>>,
    output: Option<Vec<Item<'a>>>,
    usage: Any<'a>,
    metrics: Any<'a>,
    error: Any<'a>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Incomplete<'a> {
    reason: Any<'a>,
}

/// An item of the output, or a part of one.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Item<'a> {
    r#type: Any<'a>,
    content: Any<'a>,
    summary: Any<'a>,
    text: Any<'a>,
    refusal: Any<'a>,
}

impl Item<'_> {
    fn is_call(&self) -> bool {
        self.r#type.as_str().is_some_and(|kind| kind.ends_with("_call"))
    }

    fn output(&self) -> Option<Output> {
        let lists = [self.content, self.summary].into_iter().filter_map(Any::read::<Vec<Item<'_>>>);
        let has_text = lists.flatten().any(|part| part.text.is_filled() || part.refusal.is_filled());
        match self.r#type.as_str() {
            Some("reasoning") => has_text.then_some(Output::Reasoning),
            _ => (has_text || self.is_call()).then_some(Output::Answer),
        }
    }
}

/// The kind of output in an event of the type `response.….delta`.
fn output_of(kind: &str) -> Output {
    match kind {
        _ if kind.contains(".reasoning_summary") => Output::Summary,
        _ if kind.contains(".reasoning") => Output::Reasoning,
        _ => Output::Answer,
    }
}

/// The input items that stand for one message of the chat API.
fn input_items(mut message: Value) -> Vec<Value> {
    if let Some(Value::Array(as_received)) = message.get_mut(RESPONSE_ITEMS).map(Value::take) {
        return as_received;
    }
    let kind = if message["role"] == "assistant" { "output_text" } else { "input_text" };
    for part in parts_mut(&mut message) {
        if let Some(url) = image_url(part) {
            let detail = part["image_url"]["detail"].as_str().unwrap_or("auto");
            *part = json!({"type": "input_image", "image_url": url, "detail": detail});
        } else if let Some(fields) =
            part.as_object_mut().filter(|fields| fields.get("type").is_some_and(|kind| kind == "text"))
        {
            fields.insert("type".into(), kind.into());
            fields.shift_remove("cache_control");
        }
    }
    let content = message["content"].take();
    if message["role"] == "tool" {
        let mut result = json!({"type": "function_call_output", "call_id": message["tool_call_id"]});
        result["output"] = if content.is_null() { "".into() } else { content };
        return vec![result];
    }
    let calls: Vec<Value> = items(&message["tool_calls"])
        .map(|call| {
            let (name, arguments) = (&call["function"]["name"], &call["function"]["arguments"]);
            json!({"type": "function_call", "call_id": call["id"], "name": name, "arguments": arguments})
        })
        .collect();
    let has_text = calls.is_empty() || texts(&content).any(|text| !text.trim().is_empty());
    // llama.cpp needs the type, although OpenAI does not.
    let text = Value::from_iter([
        ("role", message["role"].take()),
        ("content", content),
        ("type", "message".into()),
    ]);
    has_text.then_some(text).into_iter().chain(calls).collect()
}

impl Dialect for Responses {
    fn prompt(&self, mut messages: Vec<Value>, _: &Target) -> Vec<Field> {
        if let [only] = &mut messages[..]
            && only["role"] == "user"
            && only["content"].is_string()
        {
            return vec![("input", only["content"].take())];
        }
        vec![("input", messages.into_iter().flat_map(input_items).collect())]
    }

    fn tool_choice(&self, choice: ToolChoice<'_>) -> Value {
        choice.of_openai(|name| json!({"type": "function", "name": name}))
    }

    fn transcribe(&self, json: &Value, reply_text: &mut ReplyText) {
        // A finished item repeats the output of its deltas.
        if json["type"] == ITEM_DONE {
            return reply_text.response_items.push(json["item"].clone());
        }
        reply_text.response_items.extend(items(&json["output"]).cloned());
        for item in items(&json["output"]).chain([&json["item"], json]) {
            let kind = item["type"].as_str().unwrap_or_default();
            if kind.contains("function_call") {
                reply_text.add_to_call(CallPiece {
                    index: &json["output_index"],
                    id: &item["call_id"],
                    name: &item["name"],
                    arguments: &json_text(item.get("delta").unwrap_or(&item["arguments"])),
                    extra_content: None,
                });
                continue;
            }
            let is_reasoning = kind.contains("reasoning");
            let text = if is_reasoning { &mut reply_text.reasoning } else { &mut reply_text.answer };
            text.extend(texts(&item["content"]).chain(strings(item, &["delta", "name", "arguments"])));
        }
    }

    fn length_field(&self, _: &Target) -> Option<&'static str> {
        Some("max_output_tokens")
    }

    fn min_output_tokens(&self) -> u32 {
        16
    }

    fn function_tool(&self, definition: Map<String, Value>) -> Map<String, Value> {
        [("type".into(), "function".into())].into_iter().chain(definition).collect()
    }

    fn event<'a>(&self, name: &str, data: &'a str) -> Result<Message<'a>, Failure> {
        if data == DONE {
            return Ok(Message::default());
        }
        let event: Event<'a> = json::parse(data)?;
        let kind = event.r#type.as_str().unwrap_or(name);
        error::check(data, event.error, [Some(kind), event.object.as_str()])?;
        let output = match kind {
            "" => return Err(error::untyped(data)),
            // The final response repeats all the output, which has already been counted.
            "response.completed" | "response.incomplete" => {
                return Ok(Message { output: None, is_last: true, ..read(event.response.json())? });
            }
            // Azure may give the reason in an event that follows, so this is not the last.
            "response.failed" => {
                let counts = read(event.response.json())?.counts;
                return Ok(Message { finish_reason: Some("failed"), counts, ..Message::default() });
            }
            // A call's name is generated before its arguments, and has no delta.
            "response.output_item.added" => event.item.read().filter(Item::is_call).map(|_| Output::Answer),
            // A delta that is not a string is a tool's own output.
            _ if kind.ends_with(".delta") => {
                event.delta.as_str().filter(|text| !text.is_empty()).map(|_| output_of(kind))
            }
            _ => None,
        };
        let (is_blank, is_needed_later) =
            (event.delta.as_str() == Some(""), event.r#type.as_str() == Some(ITEM_DONE));
        Ok(Message { output, is_blank, is_needed_later, ..Message::default() })
    }

    fn whole<'a>(&self, text: &'a str) -> Result<Message<'a>, Failure> {
        match read(text)? {
            Message { finish_reason: Some(status @ ("queued" | "in_progress")), .. } => {
                Err(Failure::new(ErrorKind::Truncated, format!("the response was still {status}")))
            }
            message => Ok(message),
        }
    }

    fn simulated_whole(&self, reply: &SimulatedReply) -> Value {
        json!({
            "status": "incomplete",
            "incomplete_details": {"reason": "max_output_tokens"},
            "output": [{"type": "message", "content": [{"type": "output_text", "text": reply.text()}]}],
            "usage": reply.input_output_usage(),
        })
    }

    fn simulated_token(&self, _: &SimulatedReply, text: &str) -> String {
        typed_event("response.output_text.delta", json!({"delta": text}))
    }

    fn simulated_end(&self, reply: &SimulatedReply) -> String {
        typed_event("response.incomplete", json!({"response": reply.whole()}))
    }
}

fn read(text: &str) -> Result<Message<'_>, Failure> {
    let response: Response<'_> = json::parse(text)?;
    error::check(text, response.error, [response.r#type.as_str(), response.object.as_str()])?;
    let (status, details) = (response.status.as_str(), response.incomplete_details);
    Ok(Message {
        output: combined_output(response.output.iter().flatten().map(Item::output)),
        finish_reason: details
            .filter(|_| status != Some("failed"))
            .and_then(|details| details.reason.as_str())
            .or(status),
        counts: Counts::of(response.usage),
        model: response.model.as_str(),
        times: response.metrics,
        ..Message::default()
    })
}
