//! The request settings that a row can have, such as tools and sampling parameters.

use loadline_shared::analysis::warning::files::RowChange;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::endpoint::Api;
use loadline_wire::{offered_tools, tools};
use serde_json::{Map, Value, json};

use super::number::parse_number;
use super::row::{Row, is_blank, matches_any, names_match};
use super::{Notes, Result};

/// The type of a setting's value. A field with a setting's name and another type is not sent.
#[derive(Clone, Copy)]
enum Kind {
    Number,
    Integer,
    Boolean,
    /// A list or an object.
    Json,
    /// A string, a list or an object.
    TextOrJson,
}

/// The settings that are taken from an ordinary row. From a batch file's `body`, every field is taken.
const SETTINGS: [(&str, Kind); 30] = [
    ("tools", Kind::Json),
    ("tool_choice", Kind::TextOrJson),
    ("parallel_tool_calls", Kind::Boolean),
    ("response_format", Kind::TextOrJson),
    ("temperature", Kind::Number),
    ("top_p", Kind::Number),
    ("top_k", Kind::Integer),
    ("min_p", Kind::Number),
    ("seed", Kind::Integer),
    ("stop", Kind::TextOrJson),
    ("stop_sequences", Kind::Json),
    ("stop_token_ids", Kind::Json),
    ("min_tokens", Kind::Integer),
    ("frequency_penalty", Kind::Number),
    ("presence_penalty", Kind::Number),
    ("repetition_penalty", Kind::Number),
    ("logit_bias", Kind::Json),
    ("logprobs", Kind::Boolean),
    ("top_logprobs", Kind::Integer),
    ("reasoning_effort", Kind::TextOrJson),
    ("chat_template_kwargs", Kind::Json),
    ("add_generation_prompt", Kind::Boolean),
    ("continue_final_message", Kind::Boolean),
    ("skip_special_tokens", Kind::Boolean),
    ("structured_outputs", Kind::Json),
    ("guided_json", Kind::Json),
    ("guided_choice", Kind::Json),
    ("guided_regex", Kind::TextOrJson),
    ("guided_grammar", Kind::TextOrJson),
    ("mm_processor_kwargs", Kind::Json),
];
/// The request fields that loadline sets itself, and that a row cannot change.
const RESERVED_FIELDS: [&str; 5] = ["model", "stream", "stream_options", "ignore_eos", "n"];

/// Takes the known settings out of a row.
pub fn take_known(row: &mut Row, api: Api, notes: &mut Notes) -> Result<Map<String, Value>> {
    let mut settings = Map::new();
    for (name, value) in row.fields.iter_mut().filter(|(_, value)| !is_blank(value)) {
        let Some(&(known, kind)) = SETTINGS.iter().find(|(known, _)| names_match(name, known)) else {
            continue;
        };
        let Some(setting) = kind.read(known, value)? else {
            notes.add(RowChange::SettingOfWrongType, row.position);
            continue;
        };
        *value = Value::Null;
        let setting = if known == "tools" { tool_list(setting) } else { setting };
        if setting.as_array().is_some_and(Vec::is_empty) {
            continue;
        }
        if settings.insert(known.to_owned(), setting.clone()).is_some_and(|other| other != setting) {
            return Err(Invalid::new(format!("two fields are named \"{known}\""), "Rename or remove one"));
        }
    }
    offered_tools::translate(&mut settings, api);
    Ok(settings)
}

/// Takes every setting out of a row that is a whole request body, except for the fields in `kept`.
pub fn take_all(row: &mut Row, api: Api, kept: &[&str], notes: &mut Notes) -> Result<Map<String, Value>> {
    if row.take(&["n"])?.is_some_and(|(_, replies)| replies != 1) {
        notes.add(RowChange::SingleReply, row.position);
    }
    let is_sent = |name: &str| !matches_any(name, &RESERVED_FIELDS) && !matches_any(name, kept);
    let sent = row.fields.iter_mut().filter(|(name, value)| !value.is_null() && is_sent(name));
    let mut settings: Map<String, Value> =
        sent.map(|(name, value)| (name.to_string(), value.take())).collect();
    if let Some(given) = settings.get_mut("tools") {
        *given = tool_list(parse_embedded_json("tools", given.take())?);
    }
    settings.retain(|name, value| name != "tools" || *value != json!([]));
    offered_tools::translate(&mut settings, api);
    Ok(settings)
}

impl Kind {
    /// Converts `value` to what a server expects, or returns `None` if it is not of this kind. In a table, every value
    /// is text.
    fn read(self, name: &str, value: &Value) -> Result<Option<Value>> {
        let text = value.as_str().map(str::trim);
        let number =
            || value.as_f64().or_else(|| parse_number(text?, '.').or_else(|| parse_number(text?, ',')));
        Ok(match self {
            Self::Number | Self::Integer if value.is_i64() || value.is_u64() => Some(value.clone()),
            Self::Number => number().map(Value::from),
            Self::Integer => {
                let whole = || number().filter(|number| number.fract() == 0.0).map(|number| number as i64);
                text.and_then(|text| text.parse().ok()).or_else(whole).map(Value::from)
            }
            Self::Boolean => value.as_bool().or_else(|| text?.to_lowercase().parse().ok()).map(Value::from),
            Self::Json => Some(parse_embedded_json(name, value.clone())?)
                .filter(|value| value.is_array() || value.is_object()),
            // A schema is always JSON, but a stop word or a pattern may start with a bracket and be plain text.
            Self::TextOrJson if name == "response_format" => Some(parse_embedded_json(name, value.clone())?),
            Self::TextOrJson if name == "guided_regex" => Some(value.clone()),
            Self::TextOrJson if value.is_boolean() || value.is_number() => None,
            Self::TextOrJson => {
                Some(parse_embedded_json(name, value.clone()).unwrap_or_else(|_| value.clone()))
            }
        })
    }
}

/// Parses a list or an object that is stored as JSON text, as in a table's cell. Any other value is returned as it is.
pub fn parse_embedded_json(name: &str, value: Value) -> Result<Value> {
    match value.as_str().filter(|text| text.starts_with(['[', '{'])) {
        Some(json) => serde_json::from_str(json).map_err(|error| {
            Invalid::new(format!("{name} is not valid JSON: {error}"), "Write it as JSON, with double quotes")
        }),
        None => Ok(value),
    }
}

/// A list of tools, or a single tool, as a list. A table's cell may hold each tool as JSON text.
fn tool_list(tools: Value) -> Value {
    match tools {
        Value::Array(list) => list.into_iter().map(tools::parsed).collect(),
        single => json!([tools::parsed(single)]),
    }
}

/// A list with more opening brackets than this must be written as JSON.
const MAX_BRACKETS_IN_CELL: usize = 127;

/// The list in `value`, if that is a table's cell with a list, as JSON or Python writes it. Any other value is returned
/// as it is.
pub fn list_in_cell(name: &str, value: Value) -> Result<Value> {
    let text = value.as_str().unwrap_or_default().trim();
    let within = |open: char, close: char| Some(text.strip_prefix(open)?.strip_suffix(close)?.trim());
    let are_numbers =
        |items: &str| items.contains(',') && items.chars().all(|c| matches!(c, '0'..='9' | ',' | ' '));
    let of_list = within('[', ']')
        .filter(|items| items.is_empty() || items.starts_with(['"', '\'', '“', '{']) || are_numbers(items));
    let of_tuple = within('(', ')').filter(|items| items.starts_with('\'') && items.contains("',"));
    let Some(items) = of_list.or(of_tuple) else { return Ok(value) };
    let error = || {
        let cause = format!("{name} looks like a list, but is not quoted texts with commas between them");
        Invalid::new(cause, r#"Write it as ["a", "b"], or save the file as JSON Lines or Parquet"#)
    };
    // The parser has no limit on nesting of its own.
    let list =
        Some(format!("[{items}]")).filter(|list| list.matches(['[', '{']).count() <= MAX_BRACKETS_IN_CELL);
    serde_json::from_str(text).ok().or_else(|| json5::from_str(&list?).ok()).ok_or_else(error)
}
