//! Reads a list of messages, in the chat API's format or in ShareGPT's, and divides it into turns.

use loadline_shared::analysis::warning::files::{FieldScope, RowChange};
use loadline_shared::base::text::Invalid;
use loadline_wire::prompt::{self, is_system};
use serde_json::{Map, Value};

use super::row::{Position, as_written, holds_nothing, is_blank, matches_any};
use super::{Notes, Result};

/// Each role of the chat API, with the words that datasets use for it.
const ROLES: [(&str, &[&str]); 6] = [
    ("user", &["user", "human", "prompter", "observation", "function_response"]),
    ("assistant", &["assistant", "gpt", "chatgpt", "bing", "bard", "bot", "model", "ai", "function_call"]),
    ("system", &["system"]),
    ("developer", &["developer"]),
    ("tool", &["tool"]),
    ("function", &["function"]),
];

/// The fields of a message, other than its role and its content, that are sent to the server.
const FORWARDED_FIELDS: [&str; 9] = [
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

/// The messages that one request adds to its conversation, and the file's reply to them.
#[derive(Debug, Default)]
pub struct DatasetTurn {
    pub messages: Vec<Value>,
    pub reply: Option<Value>,
    /// The output length that the file asks for.
    pub output_tokens: Option<u32>,
}

impl DatasetTurn {
    /// A turn with one user message.
    pub fn of(text: String) -> Self {
        Self { messages: vec![prompt::message("user", text)], ..Self::default() }
    }
}

/// Reads a list of messages as turns. It is one turn unless `should_divide` is set or the list is in ShareGPT's format. The
/// result is empty if the list has no prompt.
pub fn dataset_turns(
    list: Vec<Value>,
    should_divide: bool,
    position: Position,
    notes: &mut Notes,
) -> Result<Vec<DatasetTurn>> {
    let has_from = |message: &Map<String, Value>| message.keys().any(|name| matches_any(name, &["from"]));
    let should_divide = should_divide || list.first().and_then(Value::as_object).is_some_and(has_from);
    let mut messages: Vec<Value> =
        list.into_iter().map(|value| message(value, notes)).collect::<Result<_>>()?;
    if should_divide {
        return Ok(turns(messages, position, notes));
    }
    let mut reply = None;
    while let Some(last) = messages.pop_if(|last| last["role"] == "assistant") {
        reply = Some(last);
    }
    let has_prompt =
        messages.iter().any(|message| !is_system(message) && !holds_nothing(&message["content"]));
    Ok(has_prompt.then_some(DatasetTurn { messages, reply, output_tokens: None }).into_iter().collect())
}

/// Converts a message to the chat API's format. Other fields, such as a training weight, are dropped because a server
/// might refuse them.
fn message(value: Value, notes: &mut Notes) -> Result<Value> {
    let Value::Object(fields) = value else {
        return Err(Invalid::value(
            &as_written(&value),
            "a message",
            r#"Write it as {"role": "user", "content": "…"}"#,
        ));
    };
    let (mut role, mut content, mut forwarded, mut is_sharegpt) = (Value::Null, None, Map::new(), false);
    for (name, value) in fields {
        if matches_any(&name, &["role", "from"]) {
            (role, is_sharegpt) = (value, matches_any(&name, &["from"]));
        } else if matches_any(&name, &["content", "value"]) {
            content = Some(value);
        } else if matches_any(&name, &FORWARDED_FIELDS) {
            // Parquet writers give an empty list where there are no tool calls, and servers refuse an empty list.
            let value = if value.as_array().is_some_and(Vec::is_empty) { Value::Null } else { value };
            forwarded.extend((!value.is_null()).then_some((name, value)));
        } else if !is_blank(&value) {
            notes.add_unused(FieldScope::Message, &name);
        }
    }
    let role = match self::role(&role)? {
        // ShareGPT has no ids of tool calls, and a server would refuse a tool's result without one.
        "tool" | "function" if is_sharegpt => "user",
        role => role,
    };
    let content = match content {
        Some(content @ (Value::String(_) | Value::Array(_) | Value::Null)) => content,
        None if role == "assistant" && !forwarded.is_empty() => Value::Null,
        _ => {
            return Err(Invalid::new(
                "a message has no content",
                "Give each a text or a list of parts as its \"content\"",
            ));
        }
    };
    Ok([("role".into(), role.into()), ("content".into(), content)].into_iter().chain(forwarded).collect())
}

/// The chat API's name for a role.
pub fn role(word: &Value) -> Result<&'static str> {
    let known = ROLES.iter().find(|(_, words)| word.as_str().is_some_and(|word| matches_any(word, words)));
    known.map(|&(role, _)| role).ok_or_else(|| {
        Invalid::value(
            &as_written(word),
            "a role",
            "Give each message a role: system, user, assistant or tool",
        )
    })
}

/// Divides messages into turns. Each assistant message ends a turn, and is replaced by the server's reply during the
/// run. A tool call that is followed by its result stays inside the turn.
fn turns(messages: Vec<Value>, position: Position, notes: &mut Notes) -> Vec<DatasetTurn> {
    let (mut turns, mut current) = (Vec::<DatasetTurn>::new(), Vec::<Value>::new());
    let mut messages = messages.into_iter().peekable();
    while let Some(message) = messages.next() {
        let has_result =
            messages.peek().is_some_and(|next| next["role"] == "tool" || next["role"] == "function");
        if message["role"] == "assistant" && !has_result {
            if current.iter().all(is_system) {
                notes.add(RowChange::ReplyWithoutPrompt, position);
            } else {
                turns.push(DatasetTurn {
                    messages: std::mem::take(&mut current),
                    reply: Some(message),
                    output_tokens: None,
                });
            }
        } else if message["role"] == "user" && holds_nothing(&message["content"]) {
            notes.add(RowChange::EmptyMessage, position);
        } else if let Some(last) =
            current.last_mut().filter(|last| last["role"] == "user" && message["role"] == "user")
            && let (Value::String(earlier), Some(text)) = (&mut last["content"], message["content"].as_str())
        {
            // Many chat templates refuse two user messages in a row.
            notes.add(RowChange::PromptsJoined, position);
            earlier.extend(["\n\n", text]);
        } else {
            current.push(message);
        }
    }
    turns.extend(
        (!current.iter().all(is_system))
            .then_some(DatasetTurn { messages: current, ..DatasetTurn::default() }),
    );
    turns
}
