//! The text of a reply, as it is checked or as a later turn carries it.

use std::time::Duration;

use loadline_shared::plan::endpoint::Api;
use loadline_wire::{Reply, ReplyText, Transcript};
use serde_json::{Value, json};

use crate::data;

pub fn transcribe(api: Api, body: &str) -> ReplyText {
    let mut reply = Reply::new(api);
    reply.transcript = Some(Transcript::new(api));
    body.as_bytes().chunks(3).for_each(|part| reply.feed(part, Duration::ZERO).unwrap());
    reply.end(None).unwrap();
    reply.transcript.unwrap().read()
}

fn calls(text: &ReplyText) -> Vec<(&str, &str)> {
    text.calls.iter().map(|call| (call.name.as_str(), call.arguments.as_str())).collect()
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
            let text = transcribe(api, &body);
            assert_eq!((&*text.reasoning, &*text.answer), ("hm", "é\n\"a\"f[1]"), "{api}: {body}");
            assert_eq!(calls(&text), [("f", "[1]")], "{api}: {body}");
        }
    }
}

#[test]
fn a_completion_gives_its_text() {
    let text = |text: &str| data(json!({"choices": [{"text": text}]}));
    assert_eq!(transcribe(Api::Completions, &(text(" a") + &text("b") + "data: [DONE]\n\n")).answer, " ab");
}

#[test]
fn the_pieces_of_parallel_calls_are_told_apart() {
    let piece = |(index, name, arguments): (u32, &str, &str)| {
        let call = json!({"index": index, "function": {"name": name, "arguments": arguments}});
        data(json!({"choices": [{"delta": {"tool_calls": [call]}}]}))
    };
    let by_index = [(0, "f", "[1"), (1, "f", "[2"), (0, "", "]"), (1, "f", "]")].map(piece).concat();
    let under_one_index = [(0, "f", "[1]"), (0, "f", "[2]")].map(piece).concat();
    for stream in [by_index, under_one_index] {
        assert_eq!(
            calls(&transcribe(Api::Chat, &(stream + "data: [DONE]\n\n"))),
            [("f", "[1]"), ("f", "[2]")]
        );
    }
}
