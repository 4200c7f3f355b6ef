//! The chat API, and the rules that all APIs share.

use loadline_shared::plan::endpoint::Api;
use serde_json::{Value, json};

use crate::{Case, data, reply};

const TOKEN: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"語\"},\"finish_reason\":null}]}\n\n";
const FINISH: &str = "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\n";
const DONE: &str = "data: [DONE]\n\n";

fn chat(pieces: &[&str]) -> Case {
    reply(Api::Chat, pieces)
}

fn delta(delta: Value) -> String {
    data(json!({"choices": [{"delta": delta}]}))
}

fn usage(usage: Value) -> String {
    data(json!({"choices": [], "usage": usage}))
}

#[test]
fn only_generated_output_starts_the_clock() {
    for nothing in [
        ": ping\n\n",
        "event: ping\ndata: 12:00\n\n",
        "data:\n\n",
        &data(json!({"id": "", "choices": [], "prompt_filter_results": []})),
        &data(json!({"choices": null, "error": null, "usage": null})),
        &data(json!({"choices": [{"delta": null, "finish_reason": ""}]})),
        &delta(json!({"role": "assistant", "content": "", "tool_calls": [], "reasoning": ""})),
        &delta(json!({"content": null, "tool_calls": null, "refusal": null})),
        &delta(json!({"content": [{"type": "text", "text": ""}]})),
        &delta(
            json!({"function_call": {"name": "", "arguments": ""}, "tool_calls": [{"index": 0, "function": {}}]}),
        ),
        &data(json!({"type": "status", "message": "queued"})),
        &delta(json!({"reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}]})),
    ] {
        chat(&[nothing, TOKEN, DONE]).gives(json!({"ttft_ms": 20, "chunks": 1}));
    }
}

#[test]
fn text_and_tool_calls_are_the_answer_and_reasoning_is_not() {
    for (first, answer) in [
        (json!({"content": " "}), 10),
        (json!({"content": [{"type": "text", "text": "a"}]}), 10),
        (json!({"refusal": "no"}), 10),
        (json!({"tool_calls": [{"index": 0, "function": {"name": "f"}}]}), 10),
        (json!({"function_call": {"arguments": "1"}}), 10),
        (json!({"reasoning": "a", "content": "b"}), 10),
        (json!({"reasoning": "a"}), 20),
        (json!({"reasoning_content": "a", "content": null}), 20),
        (json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "a"}]}]}), 20),
        (json!({"reasoning_details": [{"type": "reasoning.text", "text": "a"}]}), 20),
    ] {
        chat(&[&delta(first), TOKEN, DONE]).gives(json!({"ttft_ms": 10, "answer_ms": answer, "tpot_ms": 10}));
    }
}

#[test]
fn line_ends_and_spacing_change_nothing() {
    for (from, to) in
        [("\n", "\r\n"), ("\n", "\r"), ("data: ", "data:"), ("data: ", "id: 1\nevent: message\ndata: ")]
    {
        let [token, done] = [TOKEN, DONE].map(|piece| piece.replace(from, to));
        chat(&[&token, &token, &done]).gives(json!({"ttft_ms": 10, "tpot_ms": 10, "token_source": "chunks"}));
    }
}

#[test]
fn usage_is_found_wherever_it_comes() {
    let counts = json!({"prompt_tokens": 7, "completion_tokens": 3});
    let zeros = usage(json!({"prompt_tokens": 0, "completion_tokens": 0}));
    for pieces in [
        [usage(counts.clone()), FINISH.into()],
        [zeros.clone(), usage(counts.clone())],
        [usage(counts.clone()), zeros],
        [usage(json!({"prompt_tokens": 7, "completion_tokens": 2})), usage(json!({"completion_tokens": 3}))],
        [
            FINISH.into(),
            usage(json!({"prompt_tokens": "7", "completion_tokens": 3.0, "prompt_tokens_details": 0})),
        ],
        [FINISH.into(), usage(json!({"input_tokens": 7, "output_tokens": 3, "completion_tokens": 0}))],
        [FINISH.into(), data(json!({"choices": [{"delta": {}}], "usage": counts}))],
        [FINISH.into(), data(json!({"choices": [{"delta": {}, "usage": counts}]}))],
        [FINISH.into(), data(json!({"choices": [], "x_groq": {"usage": counts}}))],
    ] {
        chat(&[TOKEN, TOKEN, &pieces[0], &pieces[1], DONE])
            .gives(json!({"input_tokens": 7, "output_tokens": 3, "token_source": "usage", "tpot_ms": 5}));
    }
}

#[test]
fn a_count_that_the_stream_left_behind_or_that_is_absurd_is_not_used() {
    for count in [json!(1), json!(-3), json!(1e30), json!("many")] {
        chat(&[&usage(json!({"completion_tokens": count})), TOKEN, TOKEN, TOKEN, DONE])
            .gives(json!({"output_tokens": 3, "token_source": "chunks"}));
    }
}

#[test]
fn cached_tokens_are_found_under_each_of_their_names() {
    for counts in [
        json!({"prompt_tokens": 7, "prompt_tokens_details": {"cached_tokens": 4}}),
        json!({"prompt_tokens": 7, "prompt_cache_hit_tokens": 4}),
        json!({"prompt_tokens": 7, "cached_tokens": 4, "prompt_tokens_details": null}),
    ] {
        chat(&[TOKEN, &usage(counts), DONE]).gives(json!({"input_tokens": 7, "cached_tokens": 4}));
    }
}

#[test]
fn hidden_reasoning_is_output_but_does_not_shrink_tpot() {
    let summary = delta(json!({"reasoning": "a", "reasoning_details": [{"summary": "a"}]}));
    let details = json!({"reasoning_tokens": 2});
    for counts in [
        json!({"completion_tokens": 5, "completion_tokens_details": details}),
        json!({"completion_tokens": 5, "reasoning_tokens": 2}),
        json!({"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 12, "completion_tokens_details": details}),
        json!({"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 12}),
    ] {
        for first in [": thinking\n\n", &summary] {
            chat(&[first, TOKEN, TOKEN, TOKEN, &usage(counts.clone()), DONE])
                .gives(json!({"output_tokens": 5, "reasoning_tokens": 2, "tpot_ms": 10}));
        }
    }
}

#[test]
fn a_reply_of_hidden_reasoning_alone_has_no_ttft() {
    chat(&[FINISH, &usage(json!({"completion_tokens": 2, "reasoning_tokens": 2})), DONE])
        .gives(json!({"output_tokens": 2, "ttft_ms": null, "tpot_ms": null}));
}

#[test]
fn a_total_that_holds_cached_tokens_or_stands_alone_shows_no_reasoning() {
    for counts in [
        json!({"prompt_tokens": 7, "completion_tokens": 3, "cache_read_input_tokens": 5, "total_tokens": 15}),
        json!({"prompt_tokens": 7, "total_tokens": 10}),
        json!({"prompt_tokens": 0, "completion_tokens": 3, "total_tokens": 10}),
    ] {
        chat(&[TOKEN, TOKEN, TOKEN, &usage(counts), DONE])
            .gives(json!({"output_tokens": 3, "reasoning_tokens": null}));
    }
}

#[test]
fn empty_chunks_count_in_tpot_only_as_far_as_the_usage_shows_them_to_be_tokens() {
    let blank = &*delta(json!({"content": ""}));
    for (tokens, tpot) in [(6, 10), (7, 10), (2, 10), (11, 1)] {
        chat(&[blank, TOKEN, TOKEN, blank, blank, blank, &usage(json!({"completion_tokens": tokens})), DONE])
            .gives(json!({"ttft_ms": 20, "chunks": 2, "tpot_ms": tpot}));
    }
}

#[test]
fn a_whole_reply_is_good_however_its_connection_ends() {
    chat(&[r#"{"choices":[{"message":{"content":"a"}}]}"#]).broken().gives(json!({"outcome": "ok"}));
}

#[test]
fn a_finish_reason_completes_a_stream() {
    chat(&[TOKEN, FINISH]).gives(json!({"finish_reason": "stop"}));
    chat(&[TOKEN, FINISH.trim_end()]).gives(json!({"finish_reason": "stop"}));
}

#[test]
fn nothing_after_a_terminator_matters() {
    chat(&[TOKEN, DONE, TOKEN]).broken().gives(json!({"chunks": 1}));
}

#[test]
fn a_whole_reply_has_no_ttft_and_no_made_up_count() {
    chat(&["\n", r#"{"choices":[{"message":"#, r#"{"content":"a b"}}]}"#])
        .gives(json!({"ttft_ms": null, "output_tokens": null}));
}

#[test]
fn a_reply_that_breaks_off_is_truncated() {
    chat(&[TOKEN]).fails("truncated", "neither");
    chat(&[TOKEN]).broken().fails("truncated", "reset");
    chat(&[TOKEN, &FINISH[..40]]).fails("truncated", "neither");
    chat(&[TOKEN, FINISH.trim_end()]).broken().fails("truncated", "reset");
    chat(&["{\"choices\":["]).broken().fails("truncated", "reset");
    chat(&["{\"choices\":["]).fails("truncated", "no end");
}

#[test]
fn a_reply_without_output_is_empty() {
    for pieces in [&[][..], &[DONE], &[FINISH, DONE], &["{}"]] {
        chat(pieces).fails("empty", "no output");
    }
}

#[test]
fn a_reply_that_is_not_the_apis_is_malformed() {
    chat(&[TOKEN, "data: {\"choices\":[{\n\n", DONE]).fails("malformed", "choices");
    chat(&[TOKEN, "data: []\n\n", DONE]).fails("malformed", "[]");
    chat(&["<html>Sign in</html>"]).fails("malformed", "Sign in");
}

#[test]
fn an_error_event_is_a_failure_even_after_the_finish() {
    for error in [
        &data(json!({"error": {"message": "died", "code": 500}})),
        &data(json!({"error": "died", "error_type": "validation"})),
        &data(json!({"object": "error", "message": "died"})),
        &data(json!({"choices": [{"delta": {}, "error": {"message": "died"}}]})),
        &data(json!({"choices": [], "x_groq": {"error": "died"}})),
        &data(json!({"detail": "died"})),
        &data(json!({"type": "error", "message": "died"})),
        &data(json!({"code": 500, "message": "died"})),
        "{\"error\": \"died\"}\n",
        "event: error\ndata: died\n\n",
        "event: error\n: died\n\n",
        "error: {\"message\":\"died\"}\n\n",
    ] {
        chat(&[TOKEN, FINISH, error, DONE]).fails("stream", "died");
        chat(&[TOKEN, FINISH, error.trim_end()]).fails("stream", "died");
    }
}

#[test]
fn a_whole_error_with_status_200_is_a_failure() {
    for whole in
        [json!({"error": "died"}), json!([{"error": {"message": "died"}}]), json!({"detail": "died"})]
    {
        chat(&[&whole.to_string()]).fails("stream", "died");
    }
}

#[test]
fn a_finish_reason_that_gives_up_is_a_failure() {
    for reason in ["abort", "ERROR", "timeout", "insufficient_system_resource"] {
        chat(&[TOKEN, &FINISH.replace("stop", reason), FINISH, DONE]).fails("stream", reason);
    }
}

#[test]
fn overload_is_known_by_the_code_of_an_error() {
    for error in [
        json!({"message": "full", "code": 503}),
        json!({"message": "full", "code": "429"}),
        json!({"message": "full", "code": "rate_limit_exceeded"}),
        json!({"message": "full", "type": "Service Unavailable"}),
        json!({"message": "full", "status": "RESOURCE_EXHAUSTED"}),
        json!({"message": "Model is overloaded", "http_status_code": 422}),
    ] {
        chat(&[&data(json!({"error": error})), DONE]).fails("overload", error["message"].as_str().unwrap());
    }
}

#[test]
fn overload_is_known_by_the_status() {
    for status in [429, 503, 529] {
        chat(&[]).with_status(status).fails("overload", &status.to_string());
    }
}

#[test]
fn a_refusal_has_its_status_and_the_servers_message() {
    for (body, says) in [
        (json!({"detail": "no such field"}), "422 Unprocessable Entity: no such field"),
        (json!({"detail": [{"loc": ["body", "ignore_eos"]}]}), "ignore_eos"),
        (json!({"object": "error", "message": {"detail": [{"loc": ["body", "ignore_eos"]}]}}), "ignore_eos"),
        (json!({"error": {"message": "Unknown parameter", "param": "ignore_eos"}}), "parameter (ignore_eos)"),
    ] {
        chat(&[&body.to_string()]).with_status(422).fails("http", says);
    }
}

#[test]
fn an_html_error_page_gives_its_status_and_title() {
    chat(&["<h1>Bad Gateway</h1>"]).with_status(502).fails("http", "502");
    chat(&["<html><title>Wrong port</title><body>"])
        .with_status(400)
        .fails("http", "Bad Request: Wrong port");
}

#[test]
fn a_redirect_is_a_failure() {
    chat(&[TOKEN, DONE]).with_status(307).fails("http", "307");
}

#[test]
fn a_reply_over_the_limit_is_refused() {
    let mebibyte = "x".repeat(1 << 20);
    for start in ["data: ", "{\"a\":\""] {
        let record = chat(&[&[start][..], &[mebibyte.as_str(); 17]].concat()).record(usize::MAX);
        assert_eq!(record.error.unwrap().kind.to_string(), "too_large");
    }
}
