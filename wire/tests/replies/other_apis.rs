//! The completions, Responses and Messages APIs.

use loadline_shared::plan::endpoint::Api::{self, Completions, Messages, Responses};
use serde_json::{Value, json};

use crate::{data, reply};

const DONE: &str = "data: [DONE]\n\n";

fn event(kind: &str, mut fields: Value) -> String {
    fields["type"] = kind.into();
    format!("event: {kind}\n{}", data(fields))
}

#[test]
fn completions_have_text_and_may_count_zero_until_the_end() {
    let chunk =
        |text, count| data(json!({"choices": [{"text": text}], "usage": {"completion_tokens": count}}));
    reply(Completions, &[&chunk("", 0), &chunk("a", 0), &chunk("b", 0), &chunk("", 3), DONE])
        .gives(json!({"ttft_ms": 20, "tpot_ms": 5, "output_tokens": 3}));
}

fn response_delta(kind: &str) -> String {
    event(&format!("response.{kind}.delta"), json!({"delta": "a"}))
}

fn response_end(kind: &str, response: Value) -> String {
    event(&format!("response.{kind}"), json!({"response": response}))
}

#[test]
fn a_response_starts_at_its_first_output_and_ends_with_its_usage() {
    let created = event("response.created", json!({"response": {"status": "in_progress", "error": null}}));
    let added = |kind| event("response.output_item.added", json!({"item": {"type": kind}}));
    let (text, repeat) =
        (response_delta("output_text"), event("response.output_text.done", json!({"text": "aa"})));
    let response = json!({
        "status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"},
        "output": [{"type": "message", "content": [{"text": "aa"}]}],
        "usage": {"input_tokens": 7, "input_tokens_details": {"cached_tokens": 4}, "output_tokens": 2},
    });
    for (first, answer) in [
        (text.clone(), 30),
        (response_delta("refusal"), 30),
        (response_delta("function_call_arguments"), 30),
        (added("function_call"), 30),
        (response_delta("reasoning_text"), 40),
        (response_delta("reasoning_summary_text"), 40),
    ] {
        for end in ["completed", "incomplete"].map(|kind| response_end(kind, response.clone())) {
            reply(Responses, &[&created, &added("message"), &first, &text, &repeat, &end, DONE]).gives(
                json!({
                    "ttft_ms": 30, "answer_ms": answer, "tpot_ms": 10, "chunks": 2, "input_tokens": 7,
                    "cached_tokens": 4, "finish_reason": "max_output_tokens",
                }),
            );
        }
    }
}

#[test]
fn a_responses_summary_of_its_reasoning_does_not_shrink_tpot() {
    let usage = json!({"output_tokens": 902, "output_tokens_details": {"reasoning_tokens": 900}});
    let (summary, text) = (response_delta("reasoning_summary_text"), response_delta("output_text"));
    reply(Responses, &[&summary, &text, &text, &response_end("completed", json!({"usage": usage}))])
        .gives(json!({"ttft_ms": 10, "tpot_ms": 10, "reasoning_tokens": 900}));
}

#[test]
fn a_response_that_fails_or_has_no_end_is_a_failure() {
    let after_text =
        |rest: &[&str]| reply(Responses, &[&[response_delta("output_text").as_str()], rest].concat());
    let failed = |error| response_end("failed", json!({"status": "failed", "error": error}));
    let limited = json!({"code": "rate_limit_exceeded", "message": "slow down"});
    after_text(&[DONE]).fails("truncated", "neither");
    after_text(&[&failed(json!({"code": "server_error", "message": "died"}))]).fails("stream", "died");
    after_text(&[&failed(Value::Null)]).fails("stream", "failed");
    after_text(&[&failed(limited.clone())]).fails("overload", "slow down");
    after_text(&[&failed(Value::Null), &data(json!({"error": limited}))]).fails("overload", "slow down");
    after_text(&[&data(json!({"type": "error", "message": "died"}))]).fails("stream", "died");
    after_text(&[&response_end("completed", json!({"status": "cancelled"}))]).fails("stream", "cancelled");
}

fn block_delta(delta: Value) -> String {
    event("content_block_delta", json!({"delta": delta}))
}

/// A message of two chunks, with this usage at its start and at its end.
fn message(first: &str, at_start: Value, at_end: Value) -> crate::Case {
    let start = event("message_start", json!({"message": {"content": [], "usage": at_start}}))
        + &event("content_block_start", json!({"content_block": {"type": "text", "text": ""}}))
        + &block_delta(json!({"type": "signature_delta", "signature": "x"}))
        + &event("ping", json!({}));
    let end = event("message_delta", json!({"delta": {"stop_reason": "max_tokens"}, "usage": at_end}));
    let text = block_delta(json!({"type": "text_delta", "text": "a"}));
    reply(Messages, &[&start, first, &text, &end, &event("message_stop", json!({}))])
}

#[test]
fn a_message_starts_at_its_first_output() {
    for (first, answer) in [
        (block_delta(json!({"type": "text_delta", "text": "a"})), 20),
        (block_delta(json!({"type": "input_json_delta", "partial_json": "{"})), 20),
        (event("content_block_start", json!({"content_block": {"type": "tool_use", "name": "f"}})), 20),
        (block_delta(json!({"type": "thinking_delta", "thinking": "a"})), 30),
    ] {
        message(&first, json!({"output_tokens": 1}), json!({"output_tokens": 3})).gives(json!({
            "ttft_ms": 20, "answer_ms": answer, "tpot_ms": 5, "output_tokens": 3, "finish_reason": "max_tokens",
        }));
    }
}

#[test]
fn a_messages_input_includes_the_cache_and_its_counts_are_replaced_and_never_added() {
    let text = block_delta(json!({"text": "a"}));
    let split = json!({"input_tokens": 70, "cache_read_input_tokens": 256, "cache_creation_input_tokens": 4});
    for (at_start, at_end, cached) in [
        (split.clone(), json!({}), 256),
        (split.clone(), json!({"input_tokens": 70, "cache_read_input_tokens": null}), 256),
        (split.clone(), json!({"input_tokens": 0}), 256),
        (json!({"input_tokens": 330, "output_tokens": 5}), split, 256),
        (json!({"input_tokens": 330}), json!({"input_tokens": 0, "cache_read_input_tokens": 330}), 330),
        (
            json!({"input_tokens": 330}),
            json!({"input_tokens": 0, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 330}),
            0,
        ),
        (
            json!({"input_tokens": 0, "cache_creation_input_tokens": 330}),
            json!({"cache_read_input_tokens": 330, "cache_creation_input_tokens": 0}),
            330,
        ),
    ] {
        message(&text, at_start, at_end)
            .gives(json!({"input_tokens": 330, "cached_tokens": cached, "output_tokens": 2}));
    }
}

#[test]
fn a_message_that_fails_or_has_no_end_is_a_failure() {
    let text = block_delta(json!({"text": "a"}));
    let error = |kind| event("error", json!({"error": {"type": kind, "message": "sorry"}}));
    reply(Messages, &[&text, &error("overloaded_error")]).fails("overload", "sorry");
    reply(Messages, &[&text, &error("api_error")]).fails("stream", "sorry");
    reply(Messages, &[&text, &event("content_block_stop", json!({})), DONE]).fails("truncated", "neither");
    reply(Messages, &[&event("message_stop", json!({}))]).fails("empty", "no output");
}

#[test]
fn a_message_that_ends_without_a_stop_reason_was_aborted() {
    let end = event("message_delta", json!({"delta": {"stop_reason": null}, "usage": {"output_tokens": 1}}));
    reply(Messages, &[&block_delta(json!({"text": "a"})), &end, &event("message_stop", json!({}))])
        .fails("stream", "stop reason");
    reply(Messages, &[&json!({"content": [{"text": "a"}]}).to_string()]).fails("stream", "stop reason");
}

#[test]
fn whole_replies_are_read_in_each_api() {
    let usage = json!({"input_tokens": 7, "output_tokens": 2});
    for (api, mut whole) in [
        (Completions, json!({"choices": [{"text": "a"}]})),
        (
            Responses,
            json!({"status": "completed", "output": [{"type": "message", "content": [{"text": "a"}]}]}),
        ),
        (Responses, json!({"status": "completed", "output": [{"type": "function_call"}]})),
        (Messages, json!({"content": [{"type": "text", "text": "a"}], "stop_reason": "end_turn"})),
    ] {
        reply(api, &[&whole.to_string()]).gives(json!({"ttft_ms": null, "output_tokens": null}));
        whole["usage"] = usage.clone();
        reply(api, &[&whole.to_string()]).gives(json!({"input_tokens": 7, "output_tokens": 2}));
        reply(api, &[r#"{"error":{"message":"died"}}"#]).fails("stream", "died");
    }
}

#[test]
fn an_unfinished_response_is_truncated() {
    let queued = json!({"status": "in_progress", "output": [{"type": "function_call"}]});
    reply(Responses, &[&queued.to_string()]).fails("truncated", "in_progress");
}

#[test]
fn the_stream_of_another_api_is_a_failure() {
    for api in [Responses, Messages] {
        reply(api, &[&data(json!({"choices": []})), DONE]).fails("malformed", "another API");
        reply(api, &[&data(json!({"detail": "died"}))]).fails("stream", "died");
    }
}

#[test]
fn each_shape_of_an_error_is_one_in_every_api() {
    for error in [
        json!({"object": "error", "type": "ServiceUnavailableError", "code": 503, "message": "full"}),
        json!({"type": "error", "code": 503, "message": "full"}),
        json!({"error": {"code": 503, "message": "full"}}),
    ] {
        for &api in Api::ALL {
            reply(api, &[&data(error.clone())])
                .with_header("content-type", "text/event-stream")
                .fails("overload", "full");
            reply(api, &[&error.to_string()])
                .with_header("content-type", "application/json")
                .fails("overload", "full");
        }
    }
}
