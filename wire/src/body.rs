//! The body of a request.

use loadline_shared::plan::{Class, Plan, Target, merge_fields};
use serde_json::{Map, Value, json};

use crate::api::{Dialect, dialect};
use crate::prompt::{CacheMarks, Prompt};
use crate::{multipart, offered_tools};

const IGNORE_EOS: &str = "ignore_eos";
/// The fields that could keep a model from simply answering a question, besides those that begin with `guided_`.
const REPLY_CONSTRAINTS: [&str; 17] = [
    IGNORE_EOS,
    "min_tokens",
    "stop",
    "stop_sequences",
    "tools",
    "tool_choice",
    "functions",
    "function_call",
    "parallel_tool_calls",
    "response_format",
    "text",
    "output_format",
    "output_config",
    "structured_outputs",
    "json_schema",
    "grammar",
    "regex",
];

/// The request body of a class, with the prompt and the output length left open.
pub struct BodyShape {
    dialect: &'static dyn Dialect,
    /// The fields that loadline sets.
    fields: Map<String, Value>,
    length_field: Option<&'static str>,
    /// The user's extra body. It is merged last, so it overrides a dataset row's settings.
    extra: Map<String, Value>,
    sends_cache_marks: bool,
    target: Target,
}

impl BodyShape {
    /// The body for `class`. It has no sampling setting unless the user added one.
    pub fn new(plan: &Plan, class: &Class) -> Self {
        let (dialect, target) = (dialect(plan.api()), &plan.target);
        let length_field = dialect.length_field(target);
        let mut fields =
            Map::from_iter([("model".into(), json!(class.model.as_ref().or(target.model.as_ref())))]);
        if let Some(length) = length_field {
            fields.insert(length.into(), json!(0));
            fields.insert("stream".into(), json!(target.stream));
            fields
                .insert(IGNORE_EOS.into(), json!((target.ignore_eos && !class.is_graded()).then_some(true)));
        }
        if target.stream && plan.api().can_stream() {
            fields.insert("stream".into(), json!(true));
        }
        let others = dialect.option(target).into_iter().chain(dialect.class_fields(class));
        fields.extend(others.map(|(name, value)| (name.into(), value)));
        fields.retain(|_, value| !value.is_null());
        let mut extra = class.extra_body.clone().map(|extra| extra.0).unwrap_or_default();
        offered_tools::translate(&mut extra, plan.api());
        let sends_cache_marks = target.cache_marks && !extra.contains_key("cache_control");
        Self { dialect, fields, length_field, extra, sends_cache_marks, target: target.clone() }
    }

    /// The body of a canary of the same class. Its reply ends by itself, and has no schema or tools to follow.
    pub fn for_canary(mut self) -> Self {
        self.fields.shift_remove(IGNORE_EOS);
        self.extra
            .retain(|name, _| !REPLY_CONSTRAINTS.contains(&name.as_str()) && !name.starts_with("guided_"));
        self
    }

    /// The settings of a request with this `prompt`: its row's, and then the extra body.
    pub fn settings(&self, prompt: &Prompt) -> Map<String, Value> {
        let mut settings = prompt.fields.clone();
        merge_fields(&mut settings, &self.extra);
        settings
    }

    /// Whether the body sets `field`.
    pub fn has(&self, field: &str) -> bool {
        self.extra.get(field).map_or(self.fields.contains_key(field), |value| !value.is_null())
    }

    /// The lowest output limit that the API accepts.
    pub fn min_output_tokens(&self) -> u32 {
        self.dialect.min_output_tokens()
    }

    /// The body of one request. It is multipart if the prompt has an upload, and otherwise JSON.
    pub fn render(&self, mut prompt: Prompt, output_tokens: u32) -> Vec<u8> {
        // A request may have only four marks, so a row that has its own gets none.
        let is_marked =
            || prompt.messages.iter().chain(prompt.fields.values()).chain(self.extra.values()).any(has_mark);
        if self.sends_cache_marks && prompt.cache_marks != CacheMarks::default() && !is_marked() {
            self.dialect.mark_for_cache(&mut prompt.messages, &prompt.cache_marks);
        }
        let mut fields = self.fields.clone();
        if let Some(length) = self.length_field.and_then(|name| fields.get_mut(name)) {
            *length = output_tokens.into();
        }
        merge_fields(&mut fields, &prompt.fields);
        merge_fields(&mut fields, &self.extra);
        fields.extend(
            self.dialect
                .prompt(prompt.messages, &self.target)
                .into_iter()
                .map(|(name, value)| (name.into(), value)),
        );
        match prompt.upload {
            Some(upload) => multipart::write(&fields, &upload),
            None => Value::Object(fields).to_string().into_bytes(),
        }
    }
}

/// Whether `value` has a `cache_control` at any depth.
fn has_mark(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_mark),
        Value::Object(fields) => fields.contains_key("cache_control") || fields.values().any(has_mark),
        _ => false,
    }
}
