//! The text of a reply, as a later turn carries it.

use std::time::Duration;

use loadline_shared::plan::endpoint::Api;
use loadline_wire::{Reply, Transcript};
use serde_json::{Value, json};

use crate::data;

/// The reasoning and the answer in a body.
fn transcribe(api: Api, body: &str) -> (String, String) {
    let mut reply = Reply::new(api);
    reply.transcript = Some(Transcript::new(api));
    body.as_bytes().chunks(3).for_each(|part| reply.feed(part, Duration::ZERO).unwrap());
    reply.end(None).unwrap();
    let text = reply.transcript.unwrap().read();
    (text.reasoning, text.answer)
}

#[test]
fn each_api_gives_its_reasoning_and_its_answer_once_streamed_or_whole() {
    let delta = |delta: Value| json!({"choices": [{"delta": delta}]});
    let block = |delta: Value| json!({"type": "content_block_delta", "delta": delta});
    let response = json!({"status": "completed", "output": [
        {"type": "reasoning", "content": [{"text": "hm"}]},
        {"type": "message", "content": [{"text": "é\n\"a\""}]},
        {"type": "function_call", "name": "f", "arguments": "[1]"},
    ]});
    let cases = [
        (
            Api::Chat,
            vec![
                delta(json!({"reasoning": "hm", "reasoning_content": "hm"})),
                delta(json!({"content": "é\n"})),
                delta(json!({"content": "\"a\""})),
                delta(json!({"tool_calls": [{"function": {"name": "f", "arguments": "[1]"}}]})),
                json!({"choices": [{"delta": {}, "message": {"content": "again"}, "finish_reason": "stop"}]}),
            ],
            json!({"choices": [{"message": {"reasoning": "hm", "content": "é\n\"a\"", "tool_calls": [{"function": {"name": "f", "arguments": "[1]"}}]}}]}),
        ),
        (
            Api::Messages,
            vec![
                block(json!({"thinking": "hm"})),
                block(json!({"text": "é\n\"a\""})),
                json!({"type": "content_block_start", "content_block": {"type": "tool_use", "name": "f", "input": {}}}),
                block(json!({"partial_json": "[1]"})),
                json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}),
            ],
            json!({"content": [{"thinking": "hm"}, {"text": "é\n\"a\""}, {"type": "tool_use", "name": "f", "input": [1]}], "stop_reason": "tool_use"}),
        ),
        (
            Api::Responses,
            vec![
                json!({"type": "response.reasoning_text.delta", "delta": "hm"}),
                json!({"type": "response.output_text.delta", "delta": "é\n\"a\""}),
                json!({"type": "response.output_item.added", "item": {"type": "function_call", "name": "f", "arguments": ""}}),
                json!({"type": "response.function_call_arguments.delta", "delta": "[1]"}),
                json!({"type": "response.completed", "response": response}),
            ],
            response.clone(),
        ),
    ];
    for (api, events, whole) in cases {
        for body in [events.into_iter().map(data).collect(), whole.to_string()] {
            assert_eq!(transcribe(api, &body), ("hm".into(), "é\n\"a\"f[1]".into()), "{api}: {body}");
        }
    }
}

#[test]
fn a_completion_gives_its_text() {
    let text = |text: &str| data(json!({"choices": [{"text": text}]}));
    assert_eq!(transcribe(Api::Completions, &(text(" a") + &text("b") + "data: [DONE]\n\n")).1, " ab");
}
