//! Replies in each API that think, sign their thinking, and call two tools.

use serde_json::{Value, json};

use crate::support::mock::{Action, followed_by, json_reply};

/// The reply to the request with this `number`, as a stream or whole.
pub fn calling_tools(api: &str, number: usize, is_streamed: bool) -> Vec<Action> {
    let ids = [format!("live{number}a"), format!("live{number}b")];
    let (whole, events) = match api {
        "chat" => chat(&ids),
        "responses" => responses(&ids),
        _ => messages(&ids),
    };
    if !is_streamed {
        return json_reply(200, &whole);
    }
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";
    let events = events.iter().map(|event| Action::Write(format!("data: {event}\n\n")));
    followed_by(vec![Action::Write(head.into())], events.chain([Action::Close]))
}

const ARGUMENTS: &str = r#"{"path": "a.rs"}"#;

fn chat(ids: &[String; 2]) -> (Value, Vec<Value>) {
    let call = |nth: usize, arguments: &str| {
        json!({"index": nth, "id": ids[nth], "type": "function", "function": {"name": "read", "arguments": arguments},
               "extra_content": {"signature": "signed"}})
    };
    let message = json!({"content": null, "reasoning_content": "Let me look.", "tool_calls": [call(0, ARGUMENTS), call(1, ARGUMENTS)]});
    let mut deltas = Vec::from(["Let", " me", " look."].map(|piece| json!({"reasoning_content": piece})));
    for nth in 0..2 {
        deltas.push(json!({"tool_calls": [call(nth, "")]}));
        deltas.extend(
            ARGUMENTS
                .split_inclusive(' ')
                .map(|piece| json!({"tool_calls": [{"index": nth, "function": {"arguments": piece}}]})),
        );
    }
    let events = deltas.into_iter().map(|delta| json!({"choices": [{"delta": delta}]}));
    let end = json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]});
    (json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]}), events.chain([end]).collect())
}

fn responses(ids: &[String; 2]) -> (Value, Vec<Value>) {
    let reasoning = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "signed"});
    let call = |nth: usize, arguments: &str| json!({"type": "function_call", "id": format!("fc_{nth}"), "call_id": ids[nth], "name": "read", "arguments": arguments});
    let whole = json!({"status": "completed", "output": [reasoning, call(0, ARGUMENTS), call(1, ARGUMENTS)]});
    let mut events = vec![json!({"type": "response.output_item.done", "output_index": 0, "item": reasoning})];
    for nth in 0..2 {
        events.extend([
            json!({"type": "response.output_item.added", "output_index": nth + 1, "item": call(nth, "")}),
            json!({"type": "response.function_call_arguments.delta", "output_index": nth + 1, "delta": ARGUMENTS}),
            json!({"type": "response.output_item.done", "output_index": nth + 1, "item": call(nth, ARGUMENTS)}),
        ]);
    }
    events.push(json!({"type": "response.completed", "response": whole}));
    (whole, events)
}

fn messages(ids: &[String; 2]) -> (Value, Vec<Value>) {
    let call = |nth: usize, input: Value| json!({"type": "tool_use", "id": ids[nth], "name": "read", "input": input});
    let thinking = json!({"type": "thinking", "thinking": "Let me look.", "signature": "signed"});
    let content = [thinking, call(0, json!({"path": "a.rs"})), call(1, json!({"path": "a.rs"}))];
    let start = |index: usize, block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta =
        |index: usize, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let mut events = vec![start(0, json!({"type": "thinking", "thinking": ""}))];
    events.extend(
        ["Let me", " look."].map(|piece| delta(0, json!({"type": "thinking_delta", "thinking": piece}))),
    );
    events.push(delta(0, json!({"type": "signature_delta", "signature": "signed"})));
    for nth in 0..2 {
        events.extend([
            start(nth + 1, call(nth, json!({}))),
            delta(nth + 1, json!({"type": "input_json_delta", "partial_json": ARGUMENTS})),
        ]);
    }
    events.extend([
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}),
        json!({"type": "message_stop"}),
    ]);
    (json!({"content": content, "stop_reason": "tool_use"}), events)
}
