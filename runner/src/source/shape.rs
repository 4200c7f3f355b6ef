//! The shapes that a dataset's row may have, and what each asks of a server.

use loadline_shared::plan::Class;
use loadline_shared::text::Invalid;
use loadline_wire::prompt::{self, is_system};
use serde_json::{Map, Value};

use super::dialogue::{self, DatasetTurn};
use super::row::{Row, is_any, is_blank, is_named, listed, shown};
use super::{Notes, Result};

/// The fields that may hold the prompt. The first that a row fills in is taken.
pub const PROMPTS: [&str; 9] = [
    "messages",
    "conversations",
    "conversation",
    "instruction",
    "prompt",
    "prompts",
    "text",
    "turns",
    "text_input",
];
/// Those of them that may hold a list in a table's cell.
const LISTS: [&str; 4] = ["messages", "conversations", "conversation", "turns"];
const LENGTHS: [&str; 9] = [
    "output_tokens",
    "output_length",
    "output_len",
    "output_tokens_count",
    "expected_output_len",
    "max_completion_tokens",
    "max_output_tokens",
    "max_tokens",
    "max_new_tokens",
];
const REPLIES: [&str; 4] = ["output", "response", "completion", "answer"];
/// What is passed through of a row that is not a whole request.
const PASSED: [&str; 4] = ["tools", "tool_choice", "parallel_tool_calls", "response_format"];
/// What the measurement itself decides, of a row that is one.
const OURS: [&str; 5] = ["model", "stream", "stream_options", "ignore_eos", "n"];

#[derive(Debug, Default)]
pub struct Shaped {
    /// Empty if the row asks nothing.
    pub dataset_turns: Vec<DatasetTurn>,
    pub fields: Map<String, Value>,
    pub output_tokens: Option<u32>,
    /// The model that a batch file names.
    pub model: Option<Value>,
}

/// The error for a row or a header with only these names.
pub fn lacking(class: &Class, names: &[&str]) -> Invalid {
    let has = listed(names.iter().copied());
    if let Some(field) = &class.prompt_field {
        let cause = format!("there is no field {}", listed([field.as_str()].into_iter()));
        return Invalid::new(cause, format!("The line has {has}. Name one of those with --prompt-field"));
    }
    let likely = names
        .iter()
        .find(|name| is_any(name, &["question", "input", "query", "content", "problem", "article", "body"]));
    let remedy = format!(
        r#"Expected "prompt", "text", "messages", "conversations" or "instruction"; the line has {has}. Try --prompt-field {}"#,
        likely.unwrap_or(&"NAME")
    );
    Invalid::new("no prompt found", remedy)
}

pub fn shape(mut row: Row, class: &Class, notes: &mut Notes) -> Result<Shaped> {
    let (position, chosen) = (row.position, class.prompt_field.as_deref());
    let body = row.fields.iter_mut().find(|(name, value)| is_named(name, "body") && value.is_object());
    let (is_request, mut row) = match body.filter(|_| chosen.is_none()) {
        Some((_, body)) => (true, Row::of(position, body.take())?),
        None => (false, row),
    };
    // Under such a name, what is no list is an id or a count.
    let is_other = |name: &str| {
        is_any(name, &LISTS)
            && row.fields.iter().any(|(own, value)| is_named(own, name) && !may_be_a_list(value))
    };
    let known: Vec<&str> = PROMPTS.into_iter().filter(|name| !is_other(name)).collect();
    let wanted = match &chosen {
        Some(name) => std::slice::from_ref(name),
        None if is_request => &["messages", "prompt", "input"],
        None => &known[..],
    };
    if !row.has(wanted) {
        return Err(lacking(class, &row.names().collect::<Vec<_>>()));
    }
    let Some((name, value)) = row.take(wanted)?.filter(|(_, value)| !is_fence(value)) else {
        return Ok(Shaped::default());
    };
    let mut dataset_turns = match if is_any(name, &LISTS) { unquoted(name, value)? } else { value } {
        Value::String(mut text) => {
            if let Some((_, more)) =
                row.take(&["input", "context"])?.filter(|_| chosen.is_none() && name == "instruction")
            {
                text.extend(["\n\n", &shown(&more)]);
            }
            vec![DatasetTurn::of(text)]
        }
        Value::Array(list) if list.iter().all(Value::is_string) && (!is_request || list.len() == 1) => {
            list.iter().map(|text| DatasetTurn::of(shown(text))).collect()
        }
        Value::Array(list) if list.iter().any(Value::is_object) => {
            let divided = class.turns.is_some() || name.starts_with("conversation");
            dialogue::dataset_turns(list, divided, position, notes)?
        }
        other => {
            return Err(
                Invalid::value(&shown(&other), "a prompt", "Give a text, or a list of messages").at(name)
            );
        }
    };
    if let Some(first) = dataset_turns.first_mut() {
        if let Some((_, system)) =
            row.take(&["system", "system_prompt"])?.filter(|_| !first.messages.iter().any(is_system))
        {
            first.messages.insert(0, prompt::message("system", prompt::texts(&system).collect()));
        }
        let reply = row.take(&REPLIES)?.map(|(_, reply)| prompt::message("assistant", shown(&reply)));
        first.reply = first.reply.take().or(reply);
    }
    let output_tokens = row.take_tokens(&LENGTHS)?;
    if output_tokens == Some(0) {
        return Err(Invalid::new("the output length is 0", "Give one from 1 up, or leave it blank"));
    }
    let unsent = row.take(&["image", "images", "history"])?;
    if unsent.is_some_and(|(_, value)| value.as_array().is_none_or(|list| !list.is_empty())) {
        notes.add("an image or a history beside the messages is not sent", position);
    }
    let model = row.take(&["model"])?.filter(|_| is_request).map(|(_, model)| model);
    Ok(Shaped { dataset_turns, fields: own_fields(row, is_request, notes)?, output_tokens, model })
}

fn may_be_a_list(value: &Value) -> bool {
    value.is_array() || is_blank(value) || value.as_str().is_some_and(|text| text.starts_with('['))
}

/// What stands around a file that was copied from a chat or a README.
fn is_fence(value: &Value) -> bool {
    value
        .as_str()
        .and_then(|text| text.strip_prefix("```"))
        .is_some_and(|kind| kind.chars().all(char::is_alphabetic))
}

/// What is sent of the rest of a row.
fn own_fields(mut row: Row, is_request: bool, notes: &mut Notes) -> Result<Map<String, Value>> {
    if row.take(&["n"])?.is_some_and(|(_, replies)| is_request && replies != 1) {
        notes.add("one reply is asked for in place of several", row.position);
    }
    let mut fields = Map::new();
    for name in PASSED {
        let value = row.take(&[name])?.map(|(_, value)| unquoted(name, value)).transpose()?;
        let value = value.filter(|value| value.as_array().is_none_or(|list| !list.is_empty()));
        fields.extend(value.map(|value| (name.into(), value)));
    }
    let rest = row.fields.into_iter().filter(|(name, value)| {
        is_request && !value.is_null() && !is_any(name, &OURS) && !is_any(name, &LENGTHS)
    });
    fields.extend(rest.map(|(name, value)| (name.to_string(), value)));
    Ok(fields)
}

/// A table's cell holds a list or an object as JSON.
fn unquoted(name: &str, value: Value) -> Result<Value> {
    match value.as_str().filter(|text| text.starts_with(['[', '{'])) {
        Some(json) => serde_json::from_str(json).map_err(|error| {
            Invalid::new(format!("{name} is not valid JSON: {error}"), "Write it as JSON, with double quotes")
        }),
        None => Ok(value),
    }
}
