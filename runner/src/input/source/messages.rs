//! Reads a list of messages, in the format of any API or in ShareGPT's, and divides it into turns.

use loadline_shared::analysis::warning::files::{FieldScope, RowChange};
use loadline_shared::base::text::Invalid;
use loadline_wire::prompt::{self, is_system};
use loadline_wire::tools;
use serde_json::{Map, Value};

use super::row::{Position, as_written, holds_nothing, is_blank, matches_any};
use super::{Notes, Result, tool_messages};

/// Each role of the chat API, with the words that datasets use for it.
const ROLES: [(&str, &[&str]); 6] = [
    ("user", &["user", "human", "prompter"]),
    ("assistant", &["assistant", "gpt", "chatgpt", "bing", "bard", "bot", "model", "ai", "function_call"]),
    ("system", &["system"]),
    ("developer", &["developer"]),
    ("tool", &["tool", "observation", "function_response", "ipython"]),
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
    /// The messages begin with the recorded reply to the turn before, which takes the place of the server's.
    pub has_recorded_reply: bool,
}

impl DatasetTurn {
    /// A turn with one user message.
    pub fn of(text: String) -> Self {
        Self { messages: vec![prompt::message("user", text)], ..Self::default() }
    }
}

/// How finely a list of messages is divided into turns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Division {
    /// The list is one turn.
    Whole,
    /// Each answer ends a turn. A call in `tool_calls` stays inside its turn, together with its result.
    AtAnswers,
    /// Each message of the assistant ends a turn, also if it calls tools.
    AtCalls,
}

/// Reads a list of messages as turns. A list in ShareGPT's format is always divided. The result is empty if the list has
/// no prompt.
pub fn dataset_turns(
    list: Vec<Value>,
    division: Division,
    position: Position,
    notes: &mut Notes,
) -> Result<Vec<DatasetTurn>> {
    let has_from = |message: &Map<String, Value>| message.keys().any(|name| matches_any(name, &["from"]));
    let should_divide =
        division > Division::Whole || list.first().and_then(Value::as_object).is_some_and(has_from);
    let has_own_calls =
        |message: &Value| ["tool_calls", "function_call"].iter().any(|&name| !holds_nothing(&message[name]));
    let keeps_calls_in_turns = division < Division::AtCalls && list.iter().any(has_own_calls);
    let mut messages = chat_messages(list, should_divide && !keeps_calls_in_turns, notes)?;
    if should_divide {
        let is_transcript = !keeps_calls_in_turns && messages.iter().any(tool_messages::has_calls);
        return Ok(if is_transcript { transcript_turns(messages) } else { turns(messages, position, notes) });
    }
    let mut reply = None;
    while let Some(last) = messages.pop_if(|last| last["role"] == "assistant") {
        reply = Some(last);
    }
    let has_prompt =
        messages.iter().any(|message| !is_system(message) && !holds_nothing(&message["content"]));
    Ok(has_prompt.then_some(DatasetTurn { messages, reply, ..DatasetTurn::default() }).into_iter().collect())
}

/// Converts a list of messages to the chat API's format. Calls in that API's old form are kept unless the list
/// `is_divided` into turns, since a row that is sent whole may offer `functions` for them.
fn chat_messages(list: Vec<Value>, is_divided: bool, notes: &mut Notes) -> Result<Vec<Value>> {
    let mut messages: Vec<Value> = Vec::new();
    // The reasoning items of the Responses API are tied to the response that made them.
    for value in list.into_iter().filter(|value| value["type"] != "reasoning") {
        let sender =
            value.as_object().and_then(|fields| fields.iter().find(|(name, _)| matches_any(name, &["from"])));
        let sender = sender.map(|(_, sender)| as_written(sender));
        let mut message = message(tool_messages::from_response_item(value), notes)?;
        let Some(sender) = sender else {
            let message = if is_divided { tool_messages::from_function_message(message) } else { message };
            messages.extend(tool_messages::from_blocks(message));
            continue;
        };
        let last_calls = messages.iter().rfind(|earlier| earlier["role"] != "tool");
        let last_calls = last_calls.map_or(0, |last| prompt::items(&last["tool_calls"]).count());
        match message["role"].as_str() {
            Some("assistant") => messages.push(
                tool_messages::from_sharegpt(&message, matches_any(&sender, &["function_call"]))
                    .unwrap_or(message),
            ),
            Some("tool" | "function") if last_calls > 0 => {
                messages.extend(tool_messages::sharegpt_results(&message["content"], last_calls))
            }
            Some("tool" | "function") => {
                message["role"] = "user".into();
                messages.push(message);
            }
            _ => messages.push(message),
        }
    }
    let has_tools =
        messages.iter().any(|message| tool_messages::has_calls(message) || message["role"] == "tool");
    Ok(if has_tools { tool_messages::pair_calls_with_results(messages) } else { messages })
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
    let (mut role, mut content, mut forwarded) = (Value::Null, None, Map::new());
    for (name, value) in fields {
        if matches_any(&name, &["role", "from"]) {
            role = value;
        } else if matches_any(&name, &["content", "value"]) {
            content = Some(value);
        } else if matches_any(&name, &FORWARDED_FIELDS) {
            // Parquet writers give an empty list where there are no tool calls, and servers refuse an empty list.
            let value = if name == "tool_calls" { tools::parsed(value) } else { value };
            let value = if value.as_array().is_some_and(Vec::is_empty) { Value::Null } else { value };
            forwarded.extend((!value.is_null()).then_some((name, value)));
        } else if !is_blank(&value) {
            notes.add_unused(FieldScope::Message, &name);
        }
    }
    let role = self::role(&role)?;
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

/// Divides a transcript with tool calls into a turn before each assistant message. Each turn begins with the recorded
/// reply to the one before, because the recorded results answer that reply's calls.
fn transcript_turns(messages: Vec<Value>) -> Vec<DatasetTurn> {
    let (mut turns, mut current) = (Vec::<DatasetTurn>::new(), Vec::<Value>::new());
    let has_prompt = |messages: &[Value]| {
        messages.iter().any(|message| !is_system(message) && message["role"] != "assistant")
    };
    let turn = |messages: Vec<Value>, reply: Option<Value>, has_recorded_reply: bool| DatasetTurn {
        messages,
        reply,
        output_tokens: None,
        has_recorded_reply,
    };
    for message in messages {
        if message["role"] == "assistant" && has_prompt(&current) {
            turns.push(turn(std::mem::take(&mut current), Some(message.clone()), !turns.is_empty()));
        }
        current.push(message);
    }
    if has_prompt(&current) {
        turns.push(turn(current, None, !turns.is_empty()));
    }
    turns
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
                    ..DatasetTurn::default()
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
