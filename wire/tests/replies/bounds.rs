//! Replies that run far past their limit, and counts that cannot be true.

use loadline_shared::log::record::{ErrorKind, Record};
use loadline_shared::plan::endpoint::Api;
use serde_json::{Value, json};

use crate::{Case, data, reply};

const TOKEN: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n";
const THOUGHT: &str = "data: {\"choices\":[{\"delta\":{\"reasoning\":\"a\"}}]}\n\n";
const DONE: &str = "data: [DONE]\n\n";

/// Four chunks, 10 ms apart, for a request of four tokens.
fn with_usage(usage: Value) -> Case {
    let usage = data(json!({"choices": [], "usage": usage}));
    reply(Api::Chat, &[TOKEN, TOKEN, TOKEN, TOKEN, &usage, DONE]).answering(json!({"max_tokens": 4}))
}

/// Decodes a stream that repeats `piece` every 10 ms, and then ends as a chat stream should.
fn repeating(api: Api, piece: &str, times: usize, request: Value) -> Record {
    let pieces = [vec![piece; times], vec![TOKEN, DONE]].concat();
    reply(api, &pieces).answering(request).record(usize::MAX)
}

#[test]
fn a_stream_far_past_its_limit_is_cut_off_in_every_api() {
    for (api, limit, event) in [
        (Api::Chat, "max_completion_tokens", json!({"choices": [{"delta": {"content": "a"}}]})),
        (Api::Completions, "max_tokens", json!({"choices": [{"text": "a"}]})),
        (Api::Responses, "max_output_tokens", json!({"type": "response.output_text.delta", "delta": "a"})),
        (Api::Messages, "max_tokens", json!({"type": "content_block_delta", "delta": {"text": "a"}})),
    ] {
        let record = repeating(api, &data(event), 2000, json!({limit: 4}));
        assert!(record.failed_with(ErrorKind::TooLarge), "{api}");
        assert_eq!(record.chunks, 4 * 4 + 1024 + 1);
    }
}

#[test]
fn a_long_stream_that_its_request_allows_is_read_to_its_end() {
    for request in [json!({"max_tokens": 500}), json!({"max_tokens": 100, "n": 20}), json!({})] {
        assert!(repeating(Api::Chat, TOKEN, 2000, request).is_ok());
    }
}

#[test]
fn reasoning_may_run_further_past_the_limit_but_not_for_ever() {
    let thinking = |chunks| repeating(Api::Chat, THOUGHT, chunks, json!({"max_tokens": 4}));
    assert!(thinking(30_000).is_ok());
    assert!(thinking(140_000).failed_with(ErrorKind::TooLarge));
}

#[test]
fn a_flood_of_comments_or_empty_events_is_cut_off() {
    let empty = [json!({"choices": [{"delta": {"content": ""}}]}), json!({"choices": []})].map(data);
    for piece in [": ping\n\n", ": ping\n", "event: ping\ndata: 1\n\n", &empty[0], &empty[1]] {
        assert!(repeating(Api::Chat, piece, 2000, json!({"max_tokens": 4})).failed_with(ErrorKind::TooLarge));
    }
}

#[test]
fn a_flood_of_blanks_is_cut_off() {
    let record = repeating(Api::Embeddings, &" ".repeat(1 << 20), 33, json!({}));
    assert!(record.failed_with(ErrorKind::TooLarge));
}

#[test]
fn keep_alive_comments_may_go_on_for_an_hour() {
    let mut case = reply(Api::Chat, &[vec![": ping\n\n"; 3600], vec![TOKEN, DONE]].concat());
    case.script.iter_mut().for_each(|(at, _)| *at *= 100);
    assert!(case.answering(json!({"max_tokens": 4})).record(usize::MAX).is_ok());
}

#[test]
fn an_output_count_that_neither_the_limit_nor_the_stream_allows_is_not_used() {
    for count in [u32::MAX, 1_000_000, 400] {
        with_usage(json!({"prompt_tokens": 7, "completion_tokens": count}))
            .gives(json!({"input_tokens": 7, "output_tokens": 4, "token_source": "chunks", "tpot_ms": 10}));
    }
}

#[test]
fn a_count_past_the_limit_is_used_if_the_stream_bears_it_out() {
    let usage = data(json!({"usage": {"completion_tokens": 200}}));
    reply(Api::Chat, &[vec![TOKEN; 100], vec![&usage, DONE]].concat())
        .answering(json!({"max_tokens": 4}))
        .gives(json!({"output_tokens": 200, "token_source": "usage"}));
}

#[test]
fn a_count_far_below_the_chunks_is_not_used() {
    let usage = data(json!({"usage": {"completion_tokens": 2}}));
    reply(Api::Chat, &[vec![TOKEN; 100], vec![&usage, DONE]].concat())
        .gives(json!({"output_tokens": 100, "token_source": "chunks"}));
}

#[test]
fn a_whole_reply_has_no_more_tokens_past_its_limit_than_bytes() {
    let whole = json!({"choices": [{"message": {"content": "a"}}], "usage": {"completion_tokens": 1000}});
    reply(Api::Chat, &[&whole.to_string()])
        .answering(json!({"max_tokens": 4}))
        .gives(json!({"output_tokens": null}));
}

#[test]
fn an_impossible_count_does_not_stand_in_for_output() {
    reply(Api::Chat, &[&data(json!({"usage": {"completion_tokens": u32::MAX}})), DONE])
        .fails("empty", "no output");
}

#[test]
fn impossible_reasoning_or_an_impossible_total_leaves_the_output_as_counted() {
    for more in [
        json!({"reasoning_tokens": u32::MAX}),
        json!({"reasoning_tokens": 9}),
        json!({"total_tokens": u32::MAX}),
    ] {
        let mut usage = more;
        (usage["prompt_tokens"], usage["completion_tokens"]) = (7.into(), 4.into());
        with_usage(usage)
            .gives(json!({"output_tokens": 4, "reasoning_tokens": null, "token_source": "usage"}));
    }
}

#[test]
fn a_prompt_has_no_more_tokens_than_its_request_can_hold() {
    let counted = |tokens: u32| with_usage(json!({"prompt_tokens": tokens}));
    counted(20_000).gives(json!({"input_tokens": 20_000}));
    counted(1_000_000).gives(json!({"input_tokens": null}));
    let with_image = json!({"messages": [{"content": [{"image_url": {"url": "http://h/a.png"}}]}]});
    counted(100_000).answering(with_image.clone()).gives(json!({"input_tokens": 100_000}));
    counted(u32::MAX).answering(with_image).gives(json!({"input_tokens": null}));
}

#[test]
fn no_more_tokens_are_cached_than_the_prompt_has() {
    for (cached, kept) in [(256, json!(256)), (257, Value::Null)] {
        with_usage(json!({"prompt_tokens": 256, "cached_tokens": cached}))
            .gives(json!({"input_tokens": 256, "cached_tokens": kept}));
    }
}
