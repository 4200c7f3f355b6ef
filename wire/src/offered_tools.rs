//! Converts the tools that a request offers to the form of its API.

use loadline_shared::plan::endpoint::Api;
use serde_json::{Map, Value};

use crate::api::dialect;
use crate::tools::{ToolChoice, parsed};

/// Converts the `tools` and the `tool_choice` among the fields of a request to the form that `api` takes.
pub fn translate(fields: &mut Map<String, Value>, api: Api) {
    if let Some(Value::Array(tools)) = fields.get_mut("tools") {
        tools.iter_mut().for_each(|tool| *tool = translated(tool.take(), api));
    }
    if let Some(choice) = fields.get_mut("tool_choice")
        && let Some(translated) = ToolChoice::read(choice).map(|choice| dialect(api).tool_choice(choice))
    {
        *choice = translated;
    }
}

/// Converts a function, bare or in any API's form, to the form of `api`. Any other tool is returned unchanged.
fn translated(tool: Value, api: Api) -> Value {
    let is_function =
        tool["type"].is_null() || tool["type"] == "function" || tool.get("input_schema").is_some();
    let definition = tool.get("function").unwrap_or(&tool).as_object();
    let Some(definition) = definition.filter(|definition| is_function && definition.contains_key("name"))
    else {
        return tool;
    };
    let fields =
        definition.clone().into_iter().filter(|(key, _)| key != "type").map(|(key, value)| match &*key {
            "parameters" | "input_schema" => ("parameters".to_owned(), parsed(value)),
            _ => (key, value),
        });
    // Fields next to a wrapped function, such as `cache_control`, stay with the tool.
    let wrapper = tool.as_object().filter(|tool| tool.contains_key("function")).cloned().unwrap_or_default();
    let outer_fields = wrapper.into_iter().filter(|(key, _)| key != "type" && key != "function");
    dialect(api).function_tool(fields.collect()).into_iter().chain(outer_fields).collect()
}
