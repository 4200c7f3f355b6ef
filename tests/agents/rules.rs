//! The rules by which each API refuses a request's tools and tool messages.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

type Checked = Result<(), String>;

fn demand(holds: bool, rule: &str, value: &Value) -> Checked {
    if holds { Ok(()) } else { Err(format!("{rule}: {value}")) }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn has_only(value: &Value, fields: &[&str]) -> Checked {
    demand(
        value.as_object().unwrap().keys().all(|key| fields.contains(&key.as_str())),
        "unknown field",
        value,
    )
}

fn is_object_text(text: &Value) -> bool {
    text.as_str()
        .and_then(|text| serde_json::from_str::<Value>(text).ok())
        .is_some_and(|value| value.is_object())
}

/// Checks a body of `api`. Calls that this server made have ids that begin with `live`, and need their reasoning back.
pub fn check(api: &str, body: &Value) -> Checked {
    match api {
        "chat" => chat(body),
        "responses" => responses(body),
        _ => messages(body),
    }
}

fn is_live(id: &Value) -> bool {
    id.as_str().is_some_and(|id| id.starts_with("live"))
}

fn chat(body: &Value) -> Checked {
    for tool in list(&body["tools"]) {
        demand(tool["type"] == "function" && tool["function"]["parameters"].is_object(), "bad tool", tool)?;
    }
    demand(
        body["tool_choice"].is_null() || body["tool_choice"] == "required",
        "bad choice",
        &body["tool_choice"],
    )?;
    let mut open = BTreeSet::new();
    for message in list(&body["messages"]) {
        has_only(message, &["role", "content", "tool_calls", "tool_call_id", "reasoning_content"])?;
        demand(list(&message["content"]).iter().all(|part| part["type"] == "text"), "bad part", message)?;
        if message["role"] == "tool" {
            demand(open.remove(&message["tool_call_id"].to_string()), "a result without a call", message)?;
            continue;
        }
        demand(open.is_empty(), "a call without a result, before", message)?;
        for call in list(&message["tool_calls"]) {
            let is_whole = call["type"] == "function" && is_object_text(&call["function"]["arguments"]);
            demand(is_whole && call["id"] != "" && open.insert(call["id"].to_string()), "bad call", call)?;
            let is_signed = message["reasoning_content"] == "Let me look."
                && call["extra_content"]["signature"] == "signed";
            demand(is_signed || !is_live(&call["id"]), "the reasoning is missing", message)?;
        }
    }
    demand(open.is_empty(), "a call without a result", &body["messages"])
}

fn responses(body: &Value) -> Checked {
    for tool in list(&body["tools"]) {
        demand(
            tool["type"] == "function" && tool["name"].is_string() && tool["parameters"].is_object(),
            "bad tool",
            tool,
        )?;
    }
    demand(
        body["tool_choice"].is_null() || body["tool_choice"] == "required",
        "bad choice",
        &body["tool_choice"],
    )?;
    let (mut open, mut has_reasoning) = (BTreeSet::new(), false);
    for item in list(&body["input"]) {
        match item["type"].as_str().unwrap_or_default() {
            "reasoning" => has_reasoning = item["encrypted_content"] == "signed",
            "function_call" => {
                has_only(item, &["type", "id", "call_id", "name", "arguments"])?;
                demand(
                    is_object_text(&item["arguments"]) && open.insert(item["call_id"].to_string()),
                    "bad call",
                    item,
                )?;
                demand(has_reasoning || !is_live(&item["call_id"]), "the reasoning is missing", item)?;
            }
            "function_call_output" => {
                has_reasoning = false;
                demand(open.remove(&item["call_id"].to_string()), "a result without a call", item)?;
                demand(
                    item["output"].is_string()
                        || list(&item["output"]).iter().all(|part| part["type"] == "input_text"),
                    "bad output",
                    item,
                )?;
            }
            kind => {
                has_only(item, &["type", "role", "content"])?;
                demand(
                    kind == "message" && item["role"] != "tool" && !item["content"].is_null(),
                    "bad item",
                    item,
                )?;
                demand(open.is_empty(), "a call without a result, before", item)?;
            }
        }
    }
    demand(open.is_empty(), "a call without a result", &body["input"])
}

fn messages(body: &Value) -> Checked {
    for tool in list(&body["tools"]) {
        has_only(tool, &["name", "description", "input_schema"])?;
    }
    demand(
        body["tool_choice"].is_null() || body["tool_choice"]["type"] == "any",
        "bad choice",
        &body["tool_choice"],
    )?;
    demand(body.to_string().matches("cache_control").count() <= 4, "too many cache marks", body)?;
    let (mut open, mut used_ids) = (BTreeSet::new(), HashSet::new());
    for (nth, message) in list(&body["messages"]).iter().enumerate() {
        has_only(message, &["role", "content"])?;
        demand(message["role"] == ["user", "assistant"][nth % 2], "roles must alternate", message)?;
        let blocks = list(&message["content"]);
        let results = blocks.iter().take_while(|block| block["type"] == "tool_result");
        let answered: BTreeSet<String> = results.map(|result| result["tool_use_id"].to_string()).collect();
        demand(answered == std::mem::take(&mut open), "the results must open the next message", message)?;
        for block in &blocks[answered.len()..] {
            demand(block["type"] != "tool_result" && block["text"] != "", "bad block", block)?;
            if block["type"] == "tool_use" {
                let id = block["id"].as_str().unwrap_or_default();
                let is_valid =
                    !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
                demand(is_valid && used_ids.insert(id) && block["input"].is_object(), "bad call", block)?;
                let is_signed = blocks[0]["thinking"] == "Let me look." && blocks[0]["signature"] == "signed";
                demand(is_signed || !is_live(&block["id"]), "the thinking is missing", message)?;
                open.insert(block["id"].to_string());
            }
        }
    }
    demand(open.is_empty(), "a call without a result", &body["messages"])
}
