//! The choice among tools, and their calls and results, in any API's form.

use serde_json::{Map, Value, json};

/// What a request demands of the model's use of its tools.
#[derive(Clone, Copy)]
pub(crate) enum ToolChoice<'a> {
    Auto,
    None,
    Required,
    Named(&'a str),
}

impl<'a> ToolChoice<'a> {
    /// Reads a choice in any API's form. Returns `None` for one that has further fields, which only its own API knows.
    pub(crate) fn read(choice: &'a Value) -> Option<Self> {
        let name = choice["name"].as_str().or(choice["function"]["name"].as_str());
        let fields = choice.as_object().map_or(1, Map::len);
        match (choice.as_str().or(choice["type"].as_str())?, name, fields) {
            ("auto", None, 1) => Some(Self::Auto),
            ("none", None, 1) => Some(Self::None),
            ("required" | "any", None, 1) => Some(Self::Required),
            ("function" | "tool", Some(name), 2) => Some(Self::Named(name)),
            _ => None,
        }
    }

    /// The choice in OpenAI's form. `named` writes that of one tool, in which its two APIs differ.
    pub(crate) fn of_openai(self, named: impl FnOnce(&str) -> Value) -> Value {
        match self {
            Self::Auto => "auto".into(),
            Self::None => "none".into(),
            Self::Required => "required".into(),
            Self::Named(name) => named(name),
        }
    }
}

/// The value that a JSON text stands for. Any other value is returned as it is.
pub fn parsed(value: Value) -> Value {
    value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value)
}

/// A call's arguments as an object. Servers refuse a call with any other arguments, as a reply that was cut off has.
/// Such arguments become the value of one field, so that they keep their length.
pub(crate) fn arguments_object(arguments: &Value) -> Value {
    match parsed(arguments.clone()) {
        object @ Value::Object(_) => object,
        Value::Null => json!({}),
        other if other == "" => json!({}),
        other => json!({"input": other}),
    }
}

/// A call in the chat API's form. `arguments` are an object, or its JSON text.
pub fn call(id: &str, name: &str, arguments: &Value) -> Value {
    // A text is kept as the model wrote it, so that the server's cache matches.
    let is_object_text = arguments.is_string() && parsed(arguments.clone()).is_object();
    let arguments =
        if is_object_text { arguments.clone() } else { arguments_object(arguments).to_string().into() };
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

/// The message that has the result of the call with this `id`.
pub fn result(id: &Value, content: Value) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": content})
}

/// An id for a call that has none. It has nine letters and digits, which is what Mistral demands and all others allow.
pub fn call_id(turn: usize, nth: usize) -> String {
    format!("c{:05}{:03}", turn % 100_000, nth % 1000)
}
