//! Brings the tool calls and results of a recorded conversation into the chat API's form, from Anthropic's, from that of
//! the Responses API, and from ShareGPT's.

use std::collections::{HashSet, VecDeque};

use loadline_wire::prompt::{self, IS_ERROR, THINKING_BLOCKS, items};
use loadline_wire::tools;
use serde_json::{Value, json};

use super::row::{as_written, holds_nothing};

/// The result that stands in for one that a recording lacks. Servers refuse a call without a result.
const MISSING_RESULT: &str = "No result.";

/// Whether a message calls tools.
pub fn has_calls(message: &Value) -> bool {
    items(&message["tool_calls"]).next().is_some()
}

fn calling(content: Value, calls: Vec<Value>) -> Value {
    json!({"role": "assistant", "content": content, "tool_calls": calls})
}

/// A call from an object that has its `name` and its `arguments`, and perhaps an `id`.
fn call_of(id: &Value, function: &Value) -> Option<Value> {
    let arguments = ["arguments", "parameters", "input"].iter().find_map(|&name| function.get(name));
    Some(tools::call(
        id.as_str().unwrap_or_default(),
        function["name"].as_str()?,
        arguments.unwrap_or(&Value::Null),
    ))
}

/// Converts an item of the Responses API that is a call or a result. Any other value is returned as it is.
pub fn from_response_item(item: Value) -> Value {
    match item["type"].as_str() {
        Some("function_call") => calling(Value::Null, call_of(&item["call_id"], &item).into_iter().collect()),
        Some("function_call_output") => tools::result(&item["call_id"], item["output"].clone()),
        _ => item,
    }
}

/// Converts a message of ShareGPT's assistant whose text is one call or several: as JSON, or in `<tool_call>` tags.
pub fn from_sharegpt(message: &Value, is_all_calls: bool) -> Option<Value> {
    let text = message["content"].as_str()?;
    let (said, written): (&str, Vec<&str>) = match text.split_once("<tool_call>") {
        Some((said, calls)) => {
            (said, calls.split("<tool_call>").filter_map(|call| call.split("</tool_call>").next()).collect())
        }
        None if is_all_calls => ("", vec![text]),
        None => return None,
    };
    let functions = written.into_iter().flat_map(|text| match tools::parsed(text.into()) {
        Value::Array(functions) => functions,
        function => vec![function],
    });
    let calls: Vec<Value> =
        functions.map(|function| call_of(&Value::Null, &function)).collect::<Option<_>>()?;
    let content = if said.trim().is_empty() { Value::Null } else { said.trim().into() };
    (!calls.is_empty()).then(|| calling(content, calls))
}

/// The results in one message of ShareGPT's that answers this many `calls`.
pub fn sharegpt_results(content: &Value, calls: usize) -> Vec<Value> {
    let text = as_written(content);
    let tagged =
        text.split("<tool_response>").skip(1).filter_map(|result| result.split("</tool_response>").next());
    let tagged: Vec<String> = tagged.map(|result| result.trim().into()).collect();
    let results = match tools::parsed(content.clone()) {
        Value::Array(results) if calls > 1 && results.len() == calls => {
            results.iter().map(as_written).collect()
        }
        _ if tagged.is_empty() => vec![text],
        _ => tagged,
    };
    results.into_iter().map(|result| tools::result(&Value::Null, result.into())).collect()
}

/// Converts a message whose content has Anthropic's blocks of calls, results or thinking. Each result becomes a message.
pub fn from_blocks(mut message: Value) -> Vec<Value> {
    let is_special = |block: &Value| {
        matches!(block["type"].as_str(), Some("tool_use" | "tool_result" | "thinking" | "redacted_thinking"))
    };
    let Some(blocks) = message["content"].as_array_mut().filter(|blocks| blocks.iter().any(is_special))
    else {
        return vec![message];
    };
    blocks.iter_mut().for_each(convert_image);
    let (special, others): (Vec<Value>, Vec<Value>) =
        std::mem::take(blocks).into_iter().partition(is_special);
    let (mut results, mut calls, mut thinking) = (Vec::new(), Vec::new(), Vec::new());
    for block in special {
        if block["type"] == "tool_use" {
            calls.extend(call_of(&block["id"], &block));
        } else if block["type"] == "tool_result" {
            let mut content = block.get("content").cloned().unwrap_or("".into());
            content.as_array_mut().into_iter().flatten().for_each(convert_image);
            let result = results.push_mut(tools::result(&block["tool_use_id"], content));
            for name in [IS_ERROR, "cache_control"].into_iter().filter(|&name| block.get(name).is_some()) {
                result[name] = block[name].clone();
            }
        } else {
            thinking.push(block);
        }
    }
    let has_rest = !others.is_empty() || results.is_empty();
    message["content"] = match others.is_empty() {
        true if calls.is_empty() => "".into(),
        true => Value::Null,
        false => others.into(),
    };
    for (name, list) in [("tool_calls", calls), (THINKING_BLOCKS, thinking)] {
        if !list.is_empty() {
            message[name] = list.into();
        }
    }
    results.extend(has_rest.then_some(message));
    results
}

/// Converts a block that is an image in Anthropic's form.
fn convert_image(block: &mut Value) {
    let field = |name: &str| block["source"][name].as_str();
    let inline =
        field("media_type").zip(field("data")).map(|(kind, data)| format!("data:{kind};base64,{data}"));
    if let Some(url) = inline.or(field("url").map(Into::into)).filter(|_| block["type"] == "image") {
        *block = json!({"type": "image_url", "image_url": {"url": url}});
    }
}

/// Converts a message in the chat API's old form, with `function_call` or the role `function`.
pub fn from_function_message(message: Value) -> Value {
    match call_of(&Value::Null, &message["function_call"]) {
        Some(call) => calling(message["content"].clone(), vec![call]),
        None if message["role"] == "function" => tools::result(&Value::Null, message["content"].clone()),
        None => message,
    }
}

/// Makes a conversation with calls one that every API takes. The pieces of one reply become one message, every call gets
/// an id of its own, and every call that the conversation goes on from gets a result.
pub fn pair_calls_with_results(messages: Vec<Value>) -> Vec<Value> {
    // Each unanswered call has its recorded id, and the id that it is sent with.
    let (mut paired, mut unanswered) = (Vec::<Value>::new(), VecDeque::<(Value, Value)>::new());
    let mut used_ids = HashSet::new();
    for (position, mut message) in messages.into_iter().enumerate() {
        let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
        let mut ids = Vec::new();
        for (nth, call) in calls.filter(|call| call.is_object()).enumerate() {
            complete(call);
            let recorded = call["id"].clone();
            if holds_nothing(&recorded) || !used_ids.insert(recorded.to_string()) {
                call["id"] = tools::call_id(position, nth).into();
            }
            ids.push((recorded, call["id"].clone()));
        }
        if message["role"] == "tool" {
            let named = &message["tool_call_id"];
            let answered = unanswered.iter().position(|(recorded, _)| {
                holds_nothing(named) || holds_nothing(recorded) || recorded == named
            });
            match answered.and_then(|answered| unanswered.remove(answered)) {
                Some((_, id)) => message["tool_call_id"] = id,
                // Servers refuse a result that answers no call.
                None => message = json!({"role": "user", "content": message["content"]}),
            }
        }
        match paired.last_mut() {
            Some(last)
                if last["role"] == "assistant"
                    && message["role"] == "assistant"
                    && (has_calls(last) || !ids.is_empty()) =>
            {
                join_replies(last, message)
            }
            _ if message["role"] == "tool" => paired.push(message),
            _ => {
                paired.extend(unanswered.drain(..).map(|(_, id)| tools::result(&id, MISSING_RESULT.into())));
                paired.push(message);
            }
        }
        unanswered.extend(ids);
    }
    paired
}

/// Gives a call the type and the text of arguments that chat templates let a dataset leave out.
fn complete(call: &mut Value) {
    let Some(Value::Object(whole)) = call_of(&call["id"], call.get("function").unwrap_or(call)) else {
        return;
    };
    let extra_content = call.get("extra_content").map(|extra| ("extra_content".to_owned(), extra.clone()));
    *call = whole.into_iter().chain(extra_content).collect();
}

fn join_replies(first: &mut Value, second: Value) {
    prompt::texts(&second["content"]).for_each(|text| prompt::append(first, text));
    for name in ["tool_calls", THINKING_BLOCKS].into_iter().filter(|&name| second.get(name).is_some()) {
        first[name] = items(&first[name]).chain(items(&second[name])).cloned().collect();
    }
}
