//! The settings that a row gives its request: tools, sampling and the like.

use loadline_shared::base::text::Invalid;
use loadline_shared::plan::endpoint::Api;
use serde_json::{Map, Value, json};

use super::number::with_mark;
use super::row::{Row, is_any, is_blank, is_named};
use super::{Notes, Result};

/// What the value of a setting is. A field with a setting's name and another kind of value is no setting.
#[derive(Clone, Copy)]
enum Kind {
    Number,
    Whole,
    Flag,
    /// A list or an object.
    Json,
    /// A text, a list or an object.
    TextOrJson,
}

/// The fields that are sent of any row. Of a batch file's `body`, all are.
const SETTINGS: [(&str, Kind); 30] = [
    ("tools", Kind::Json),
    ("tool_choice", Kind::TextOrJson),
    ("parallel_tool_calls", Kind::Flag),
    ("response_format", Kind::TextOrJson),
    ("temperature", Kind::Number),
    ("top_p", Kind::Number),
    ("top_k", Kind::Whole),
    ("min_p", Kind::Number),
    ("seed", Kind::Whole),
    ("stop", Kind::TextOrJson),
    ("stop_sequences", Kind::Json),
    ("stop_token_ids", Kind::Json),
    ("min_tokens", Kind::Whole),
    ("frequency_penalty", Kind::Number),
    ("presence_penalty", Kind::Number),
    ("repetition_penalty", Kind::Number),
    ("logit_bias", Kind::Json),
    ("logprobs", Kind::Flag),
    ("top_logprobs", Kind::Whole),
    ("reasoning_effort", Kind::TextOrJson),
    ("chat_template_kwargs", Kind::Json),
    ("add_generation_prompt", Kind::Flag),
    ("continue_final_message", Kind::Flag),
    ("skip_special_tokens", Kind::Flag),
    ("structured_outputs", Kind::Json),
    ("guided_json", Kind::Json),
    ("guided_choice", Kind::Json),
    ("guided_regex", Kind::TextOrJson),
    ("guided_grammar", Kind::TextOrJson),
    ("mm_processor_kwargs", Kind::Json),
];
/// The fields of a request that the measurement itself decides.
const OURS: [&str; 5] = ["model", "stream", "stream_options", "ignore_eos", "n"];

/// Takes the known settings out of a row.
pub fn take_known(row: &mut Row, api: Api, notes: &mut Notes) -> Result<Map<String, Value>> {
    let mut settings = Map::new();
    for (name, value) in row.fields.iter_mut().filter(|(_, value)| !is_blank(value)) {
        let Some(&(known, kind)) = SETTINGS.iter().find(|(known, _)| is_named(name, known)) else { continue };
        let Some(setting) = kind.read(known, value)? else {
            notes.add("a setting with the wrong kind of value is not sent", row.position);
            continue;
        };
        *value = Value::Null;
        let setting = if known == "tools" { tools(setting, api) } else { setting };
        if setting.as_array().is_some_and(Vec::is_empty) {
            continue;
        }
        if settings.insert(known.to_owned(), setting.clone()).is_some_and(|other| other != setting) {
            return Err(Invalid::new(format!("two fields are named \"{known}\""), "Rename or remove one"));
        }
    }
    Ok(settings)
}

/// Takes all the settings out of a row that is a request's body, but for those `kept` in it.
pub fn take_all(row: &mut Row, api: Api, kept: &[&str], notes: &mut Notes) -> Result<Map<String, Value>> {
    if row.take(&["n"])?.is_some_and(|(_, replies)| replies != 1) {
        notes.add("one reply is asked for in place of several", row.position);
    }
    let is_sent = |name: &str| !is_any(name, &OURS) && !is_any(name, kept);
    let sent = row.fields.iter_mut().filter(|(name, value)| !value.is_null() && is_sent(name));
    let mut settings: Map<String, Value> =
        sent.map(|(name, value)| (name.to_string(), value.take())).collect();
    if let Some(given) = settings.get_mut("tools") {
        *given = tools(unquoted("tools", given.take())?, api);
    }
    settings.retain(|name, value| name != "tools" || *value != json!([]));
    Ok(settings)
}

impl Kind {
    /// `value` as a server takes it, if it is of this kind. A table has every value as text.
    fn read(self, name: &str, value: &Value) -> Result<Option<Value>> {
        let text = value.as_str().map(str::trim);
        let number = || value.as_f64().or_else(|| with_mark(text?, '.').or_else(|| with_mark(text?, ',')));
        Ok(match self {
            Self::Number | Self::Whole if value.is_i64() || value.is_u64() => Some(value.clone()),
            Self::Number => number().map(Value::from),
            Self::Whole => {
                let whole = || number().filter(|number| number.fract() == 0.0).map(|number| number as i64);
                text.and_then(|text| text.parse().ok()).or_else(whole).map(Value::from)
            }
            Self::Flag => value.as_bool().or_else(|| text?.to_lowercase().parse().ok()).map(Value::from),
            Self::Json => {
                Some(unquoted(name, value.clone())?).filter(|value| value.is_array() || value.is_object())
            }
            // A stop word or a pattern may open with a bracket, and a schema is JSON.
            Self::TextOrJson if name == "response_format" => Some(unquoted(name, value.clone())?),
            Self::TextOrJson if name == "guided_regex" => Some(value.clone()),
            Self::TextOrJson if value.is_boolean() || value.is_number() => None,
            Self::TextOrJson => Some(unquoted(name, value.clone()).unwrap_or_else(|_| value.clone())),
        })
    }
}

/// A table's cell holds a list or an object as JSON.
pub fn unquoted(name: &str, value: Value) -> Result<Value> {
    match value.as_str().filter(|text| text.starts_with(['[', '{'])) {
        Some(json) => serde_json::from_str(json).map_err(|error| {
            Invalid::new(format!("{name} is not valid JSON: {error}"), "Write it as JSON, with double quotes")
        }),
        None => Ok(value),
    }
}

/// A list of tools, or a single one, as `api` takes them.
fn tools(tools: Value, api: Api) -> Value {
    match tools {
        Value::Array(list) => list.into_iter().map(|each| tool(each, api)).collect(),
        single => json!([tool(single, api)]),
    }
}

/// A function may be bare, or in the form of any API. Any other tool is left as it is.
fn tool(tool: Value, api: Api) -> Value {
    let parsed = |value: Value| unquoted("a tool", value.clone()).unwrap_or(value);
    let tool = parsed(tool);
    let is_function = tool["type"].is_null() || tool["type"] == "function";
    let definition = tool.get("function").unwrap_or(&tool).as_object();
    let Some(definition) = definition.filter(|definition| is_function && definition.contains_key("name"))
    else {
        return tool;
    };
    let schema_key = if api == Api::Messages { "input_schema" } else { "parameters" };
    let fields =
        definition.clone().into_iter().filter(|(key, _)| key != "type").map(|(key, value)| match &*key {
            "parameters" | "input_schema" => (schema_key.to_owned(), parsed(value)),
            _ => (key, value),
        });
    // What stands beside a wrapped function, such as `cache_control`, stays with the tool.
    let wrapper = tool.as_object().filter(|tool| tool.contains_key("function")).cloned().unwrap_or_default();
    let beside = wrapper.into_iter().filter(|(key, _)| key != "type" && key != "function");
    let kind = [("type".to_owned(), json!("function"))].into_iter();
    match api {
        Api::Messages => fields.chain(beside).collect(),
        Api::Responses => kind.chain(fields).chain(beside).collect(),
        _ => kind.chain([("function".to_owned(), fields.collect())]).chain(beside).collect(),
    }
}
