//! A list of messages, in the chat API's words or in ShareGPT's, and its division into turns.

use loadline_shared::base::text::Invalid;
use loadline_wire::prompt::{self, is_system};
use serde_json::{Map, Value};

use super::row::{Position, is_any, is_blank, shown};
use super::{Notes, Result};

const ROLES: [(&str, &[&str]); 6] = [
    ("user", &["user", "human", "prompter", "observation", "function_response"]),
    ("assistant", &["assistant", "gpt", "chatgpt", "bing", "bard", "bot", "model", "ai", "function_call"]),
    ("system", &["system"]),
    ("developer", &["developer"]),
    ("tool", &["tool"]),
    ("function", &["function"]),
];

/// The other fields of a message.
const PASSED: [&str; 9] = [
    "name",
    "tool_calls",
    "tool_call_id",
    "function_call",
    "reasoning",
    "reasoning_content",
    "refusal",
    "audio",
    "cache_control",
];

/// What one request adds to its conversation, and the reply that the file has to it.
#[derive(Debug, Default)]
pub struct DatasetTurn {
    pub messages: Vec<Value>,
    pub reply: Option<Value>,
    /// The length that the file asks of the reply.
    pub output_tokens: Option<u32>,
}

impl DatasetTurn {
    pub fn of(text: String) -> Self {
        Self { messages: vec![prompt::message("user", text)], ..Self::default() }
    }
}

/// A list in ShareGPT's words is always `divided` into turns. Empty if nothing is asked.
pub fn dataset_turns(
    list: Vec<Value>,
    divided: bool,
    position: Position,
    notes: &mut Notes,
) -> Result<Vec<DatasetTurn>> {
    let has_from = |message: &Map<String, Value>| message.keys().any(|name| is_any(name, &["from"]));
    let divided = divided || list.first().and_then(Value::as_object).is_some_and(has_from);
    let mut messages: Vec<Value> =
        list.into_iter().map(|value| message(value, notes)).collect::<Result<_>>()?;
    if divided {
        return Ok(turns(messages, position, notes));
    }
    let mut reply = None;
    while let Some(last) = messages.pop_if(|last| last["role"] == "assistant") {
        reply = Some(last);
    }
    let asks = messages.iter().any(|message| !is_system(message) && !is_silent(message));
    Ok(asks.then_some(DatasetTurn { messages, reply, output_tokens: None }).into_iter().collect())
}

/// As the chat API has it. What is not of that API, such as a training weight, a server might refuse.
fn message(value: Value, notes: &mut Notes) -> Result<Value> {
    let Value::Object(fields) = value else {
        return Err(Invalid::value(
            &shown(&value),
            "a message",
            r#"Write it as {"role": "user", "content": "…"}"#,
        ));
    };
    let (mut role, mut content, mut rest, mut is_sharegpt) = (Value::Null, None, Map::new(), false);
    for (name, value) in fields {
        if is_any(&name, &["role", "from"]) {
            (role, is_sharegpt) = (value, is_any(&name, &["from"]));
        } else if is_any(&name, &["content", "value"]) {
            content = Some(value);
        } else if is_any(&name, &PASSED) {
            // Parquet's writers give an empty list for calls that are not there, and servers refuse that.
            let value = if value.as_array().is_some_and(Vec::is_empty) { Value::Null } else { value };
            rest.extend((!value.is_null()).then_some((name, value)));
        } else if !is_blank(&value) {
            notes.add_unused("a message", &name);
        }
    }
    let role = match self::role(&role)? {
        // Without the id of a call, a server would refuse a tool's result.
        "tool" | "function" if is_sharegpt => "user",
        role => role,
    };
    let content = match content {
        Some(content @ (Value::String(_) | Value::Array(_) | Value::Null)) => content,
        None if role == "assistant" && !rest.is_empty() => Value::Null,
        _ => {
            return Err(Invalid::new(
                "a message has no content",
                "Give each a text or a list of parts as its \"content\"",
            ));
        }
    };
    Ok([("role".into(), role.into()), ("content".into(), content)].into_iter().chain(rest).collect())
}

/// The chat API's word for a role.
pub fn role(word: &Value) -> Result<&'static str> {
    let known = ROLES.iter().find(|(_, words)| word.as_str().is_some_and(|word| is_any(word, words)));
    known.map(|&(role, _)| role).ok_or_else(|| {
        Invalid::value(&shown(word), "a role", "Give each message a role: system, user, assistant or tool")
    })
}

fn is_silent(message: &Value) -> bool {
    is_blank(&message["content"]) || message["content"].as_array().is_some_and(Vec::is_empty)
}

/// A turn ends with each reply, in whose place the server's own is sent. A tool's call and its
/// result belong together, so they stay as they are.
fn turns(messages: Vec<Value>, position: Position, notes: &mut Notes) -> Vec<DatasetTurn> {
    let (mut turns, mut open) = (Vec::<DatasetTurn>::new(), Vec::<Value>::new());
    let mut messages = messages.into_iter().peekable();
    while let Some(message) = messages.next() {
        let has_result =
            messages.peek().is_some_and(|next| next["role"] == "tool" || next["role"] == "function");
        if message["role"] == "assistant" && !has_result {
            if open.iter().all(is_system) {
                notes.add("a reply that follows no prompt is left out", position);
            } else {
                turns.push(DatasetTurn {
                    messages: std::mem::take(&mut open),
                    reply: Some(message),
                    output_tokens: None,
                });
            }
        } else if message["role"] == "user" && is_silent(&message) {
            notes.add("an empty message is left out", position);
        } else if let Some(last) =
            open.last_mut().filter(|last| last["role"] == "user" && message["role"] == "user")
            && let (Value::String(earlier), Some(text)) = (&mut last["content"], message["content"].as_str())
        {
            // Many chat templates refuse two in a row.
            notes.add("two prompts in a row are sent as one", position);
            earlier.extend(["\n\n", text]);
        } else {
            open.push(message);
        }
    }
    turns.extend(
        (!open.iter().all(is_system)).then_some(DatasetTurn { messages: open, ..DatasetTurn::default() }),
    );
    turns
}
