//! The JSON Schemas that a request holds its reply to, under the names that each API and server gives them.

use serde_json::{Map, Value};

use crate::prompt::items;

/// The schema that allows any JSON.
const ANY_JSON: &Value = &Value::Bool(true);
/// Where a request may have the format of its reply: in the chat, Responses and Messages APIs.
const FORMAT_PATHS: [(&str, &str); 4] =
    [("response_format", ""), ("text", "/format"), ("output_config", "/format"), ("output_format", "")];
/// Where a request may have a bare schema: in vLLM, in its older versions, and in llama.cpp.
const SCHEMA_PATHS: [(&str, &str); 3] =
    [("structured_outputs", "/json"), ("guided_json", ""), ("json_schema", "")];

/// What a request demands of the form of its reply.
#[derive(Debug, Clone, PartialEq)]
pub struct Formats<'a> {
    /// The schema of the reply's text.
    pub text: Option<&'a Value>,
    /// The name of each tool that the reply may call, with the schema of its arguments.
    pub tools: Vec<(&'a str, &'a Value)>,
    /// Whether the reply must call a tool.
    pub needs_call: bool,
}

impl<'a> Formats<'a> {
    /// Reads the fields of a request's body.
    pub fn of(fields: &'a Map<String, Value>) -> Self {
        let at = |&(name, path): &(&str, &str)| fields.get(name)?.pointer(path);
        let of_format = |format: &'a Value| {
            let schema = format.pointer("/json_schema/schema").or(format.get("schema"));
            format["type"]
                .as_str()
                .filter(|kind| kind.starts_with("json"))
                .map(|_| schema.unwrap_or(ANY_JSON))
        };
        let bare = || SCHEMA_PATHS.iter().filter_map(at).find(|schema| schema.is_object());
        let text = FORMAT_PATHS.iter().filter_map(at).find_map(of_format).or_else(bare);

        let choice = fields.get("tool_choice").unwrap_or(&Value::Null);
        let chosen = function_of(choice)["name"].as_str();
        let tool = |tool: &'a Value| {
            let function = function_of(tool);
            let schema = function.get("parameters").or(function.get("input_schema")).unwrap_or(ANY_JSON);
            Some((
                function["name"].as_str().filter(|&name| chosen.is_none_or(|chosen| chosen == name))?,
                schema,
            ))
        };
        let tools: Vec<_> = fields.get("tools").into_iter().flat_map(items).filter_map(tool).collect();
        let needs_call =
            !tools.is_empty() && (chosen.is_some() || *choice == "required" || choice["type"] == "any");
        Self { text, tools, needs_call }
    }

    /// Whether the request demands nothing.
    pub fn is_empty(&self) -> bool {
        self.text.is_none() && self.tools.is_empty()
    }
}

/// The chat API wraps a function in an object of its own, and the other APIs do not.
fn function_of(tool: &Value) -> &Value {
    tool.get("function").unwrap_or(tool)
}
