//! Writes a prompt as the `system` and the `messages` of Anthropic's API.

use serde_json::{Value, json};

use crate::api::Field;
use crate::prompt::{
    CacheMarks, IS_ERROR, THINKING_BLOCKS, flattened, image_url, is_system, items, parts_mut,
};
use crate::tools;

const CACHE_CONTROL: &str = "cache_control";

pub fn prompt(mut messages: Vec<Value>) -> Vec<Field> {
    for part in messages.iter_mut().flat_map(parts_mut) {
        if let Some(url) = image_url(part) {
            *part = image(url);
        }
    }
    let (system, others): (Vec<Value>, Vec<Value>) = messages.into_iter().partition(is_system);
    let (mut messages, mut follows_result) = (Vec::<Value>::new(), false);
    for message in others {
        let is_result = message["role"] == "tool";
        match messages.last_mut().and_then(|last| last["content"].as_array_mut()) {
            // All the results of a reply's calls go into one message, with any text of the user's after them.
            Some(results) if follows_result && message["role"] != "assistant" => {
                results.extend(blocks(message))
            }
            _ if is_result => messages.push(json!({"role": "user", "content": blocks(message)})),
            _ if message.as_object().is_some_and(|fields| fields.len() > 2) => {
                messages.push(json!({"role": message["role"].clone(), "content": blocks(message)}))
            }
            _ => messages.push(message),
        }
        follows_result = is_result;
    }
    let has_mark = |message: &Value| {
        items(&message["content"]).chain([message]).any(|part| part.get(CACHE_CONTROL).is_some())
    };
    let system = match system.iter().any(has_mark) {
        true => Some(system.into_iter().flat_map(blocks).collect()),
        false => (!system.is_empty()).then(|| flattened(&system).into()),
    };
    system.map(|system| ("system", system)).into_iter().chain([("messages", messages.into())]).collect()
}

/// A message's thinking, content and tool calls as blocks. Its cache mark goes to the last block.
fn blocks(mut message: Value) -> Vec<Value> {
    let mut blocks: Vec<Value> = items(&message[THINKING_BLOCKS]).cloned().collect();
    match message["content"].take() {
        content if message["role"] == "tool" => {
            let result =
                blocks.push_mut(json!({"type": "tool_result", "tool_use_id": id(&message["tool_call_id"])}));
            result["content"] = if content.is_null() { "".into() } else { content };
            if message[IS_ERROR] == true {
                result[IS_ERROR] = true.into();
            }
        }
        Value::Array(parts) => blocks.extend(parts),
        Value::String(text) if !text.trim().is_empty() => blocks.push(text_block(text)),
        _ => {}
    }
    blocks.extend(items(&message["tool_calls"]).map(|call| {
        let (name, input) =
            (&call["function"]["name"], tools::arguments_object(&call["function"]["arguments"]));
        json!({"type": "tool_use", "id": id(&call["id"]), "name": name, "input": input})
    }));
    if let Some((last, mark)) =
        blocks.last_mut().and_then(Value::as_object_mut).zip(message.get(CACHE_CONTROL))
    {
        last.insert(CACHE_CONTROL.into(), mark.clone());
    }
    blocks
}

fn text_block(text: String) -> Value {
    Value::from_iter([("type", Value::from("text")), ("text", text.into())])
}

/// A call's id with only the characters that Anthropic allows.
fn id(id: &Value) -> String {
    id.as_str().unwrap_or_default().replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn image(url: &str) -> Value {
    let source = match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
        Some((kind, data)) => json!({"type": "base64", "media_type": kind, "data": data}),
        None => json!({"type": "url", "url": url}),
    };
    json!({"type": "image", "source": source})
}

/// Marks the end of the shared text, and in a conversation also the system prompt and the last message.
///
/// Anthropic finds a cached prefix only where a block ends, so the first message is divided at each shared end.
pub fn mark_for_cache(messages: &mut [Value], marks: &CacheMarks) {
    let mark = || json!({"type": "ephemeral"});
    if let Some(content) = messages.first_mut().map(|first| &mut first["content"])
        && let Some(&shared_bytes) = marks.shared_ends.last()
    {
        let mut rest = match content.take() {
            Value::String(text) => vec![text_block(text)],
            Value::Array(parts) => parts,
            _ => Vec::new(),
        };
        let mut divided = Vec::new();
        if let Some(Value::String(text)) = rest.first_mut().and_then(|first| first.get_mut("text"))
            && text.is_char_boundary(shared_bytes)
        {
            let starts = [0].into_iter().chain(marks.shared_ends.iter().copied());
            divided.extend(
                starts.zip(&marks.shared_ends).map(|(start, &end)| text_block(text[start..end].into())),
            );
            divided.last_mut().into_iter().for_each(|last| last[CACHE_CONTROL] = mark());
            text.drain(..shared_bytes);
        }
        rest.retain(|part| part["text"].as_str().is_none_or(|text| !text.trim().is_empty()));
        *content = divided.into_iter().chain(rest).collect();
    }
    if marks.is_conversation {
        let system = messages.iter().rposition(is_system);
        for nth in system.into_iter().chain(messages.len().checked_sub(1)) {
            messages[nth][CACHE_CONTROL] = mark();
        }
    }
}
