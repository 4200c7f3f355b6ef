//! The raw replies of real servers. `docs/reference/servers.md` has their versions.

use loadline_shared::plan::endpoint::Api::{
    self, Chat, Completions, Embeddings, Messages, Rerank, Responses, Transcriptions,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::Case;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/captures");

fn ok(input: u32, output: u32, chunks: u32) -> Value {
    json!({"input_tokens": input, "output_tokens": output, "chunks": chunks, "token_source": "usage"})
}

fn timed(mut expected: Value, stages: Value) -> Value {
    expected["server_ms"] = stages;
    expected
}

fn failed(kind: &str, says: &str) -> Value {
    json!({"error": kind, "says": says})
}

fn captures() -> Vec<(&'static str, Api, Value)> {
    vec![
        ("llama-server/chat-stream-unicode", Chat, ok(51, 24, 9)),
        (
            "llama-server/chat-stream",
            Chat,
            timed(ok(42, 4, 4), json!({"decode": 64.901, "prefill": 288.792})),
        ),
        ("llama-server/chat", Chat, ok(42, 4, 0)),
        ("llama-server/completions-stream", Completions, ok(5, 4, 4)),
        ("llama-server/context-full-midstream", Completions, ok(241, 15, 15)),
        ("llama-server/embeddings", Embeddings, json!({"input_tokens": 26, "output_tokens": null})),
        ("llama-server/embeddings-overflow", Embeddings, failed("http", "input (602 tokens) is larger")),
        ("llama-server/rerank", Rerank, json!({"input_tokens": 50, "output_tokens": null})),
        ("llama-server/rerank-texts", Rerank, json!({"input_tokens": null})),
        ("transformers/transcription", Transcriptions, json!({"ttft_ms": null, "output_tokens": null})),
        ("transformers/transcription-events", Transcriptions, json!({"ttft_ms": 10, "output_tokens": null})),
        ("llama-server/error-midstream", Completions, failed("stream", "Context size has been")),
        ("llama-server/overflow-stream", Chat, failed("http", "request (2531 tokens) exceeds")),
        ("llama-server/wrong-model", Chat, ok(42, 2, 0)),
        ("ollama/chat-stream-unicode", Chat, ok(30, 24, 24)),
        ("ollama/chat-stream", Chat, ok(21, 4, 4)),
        ("ollama/chat", Chat, ok(21, 4, 0)),
        ("ollama/completions-stream", Completions, ok(14, 4, 4)),
        ("ollama/overflow-stream", Chat, ok(512, 1, 0)),
        ("ollama/wrong-model", Chat, failed("http", "model 'nope' not found")),
        ("transformers/chat-stream-unicode", Chat, ok(51, 24, 9)),
        ("transformers/chat-stream", Chat, ok(42, 4, 4)),
        ("transformers/chat", Chat, ok(42, 4, 0)),
        ("transformers/completions-stream", Completions, ok(5, 4, 4)),
        ("transformers/ignore-eos", Chat, failed("http", "Unexpected fields in the")),
        ("transformers/overflow-stream", Chat, failed("http", "The prompt has 2531")),
        ("transformers/wrong-model", Chat, failed("http", "Server is pinned to")),
        ("vllm/chat-stream-reasoning", Chat, ok(37, 4, 4)),
        ("vllm/chat-stream-unicode", Chat, ok(61, 24, 9)),
        ("vllm/chat-stream", Chat, ok(37, 4, 4)),
        ("vllm/chat", Chat, ok(37, 4, 0)),
        (
            "vllm/completions-stream-metrics",
            Completions,
            timed(
                ok(5, 4, 4),
                json!({"decode": 271.05649600002835, "prefill": 118.6702789998435, "queue": 2284.546988000102}),
            ),
        ),
        ("vllm/completions-stream", Completions, ok(5, 4, 4)),
        ("vllm/context-full-midstream", Completions, ok(1020, 4, 4)),
        ("vllm/error-midstream", Completions, failed("stream", "EngineCore encountered an issue.")),
        ("vllm/messages-stream", Messages, ok(37, 4, 4)),
        ("vllm/overflow-stream", Chat, failed("http", "This model's maximum context")),
        ("vllm/queue-full-stream", Chat, failed("overload", "The engine is currently")),
        ("vllm/responses-stream", Responses, ok(37, 4, 4)),
        ("vllm/wrong-model", Chat, failed("http", "The model `no-such-model` does")),
    ]
}

/// Reads a capture. Each HTTP chunk arrives 10 ms after the one before.
fn load(name: &str, api: Api) -> Case {
    let raw = std::fs::read_to_string(format!("{FOLDER}/{name}.http")).unwrap();
    let (head, body) = raw.split_once("\r\n\r\n").unwrap();
    let pieces: Vec<&str> = match head.to_lowercase().contains("transfer-encoding: chunked") {
        true => body.split("\r\n").skip(1).step_by(2).collect(),
        false => vec![body],
    };
    crate::reply(api, &pieces).with_status(head[9..12].parse().unwrap())
}

#[test]
fn each_capture_gives_its_record() {
    for (name, api, expected) in captures() {
        println!("{name}");
        load(name, api).gives(expected);
    }
}

#[test]
fn a_stream_that_is_cut_at_any_byte_before_its_finish_is_a_failure() {
    for (name, api, _) in captures().into_iter().filter(|capture| capture.0.ends_with("-stream")) {
        let case = load(name, api);
        let body: Vec<u8> = case.script.iter().flat_map(|(_, piece)| piece).copied().collect();
        let finishes = ["\"length\"", "\"stop\"", "\"max_tokens\"", "\"incomplete\""];
        let text = String::from_utf8_lossy(&body);
        for end in 0..finishes.iter().find_map(|finish| text.find(finish)).unwrap_or(body.len()) {
            let cut = Case { script: vec![(10, body[..end].into())], ..case.clone() };
            assert!(!cut.record(usize::MAX).is_ok(), "{name}, cut at {end}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_capture_gives_the_same_record_wherever_it_is_split(
        (name, api, _) in prop::sample::select(captures()),
        cuts in prop::collection::vec(any::<prop::sample::Index>(), 1..8),
    ) {
        let case = load(name, api);
        let mut split = case.clone();
        for cut in cuts {
            let nth = cut.index(split.script.len());
            let (at, piece) = &mut split.script[nth];
            let rest = (*at, piece.split_off(cut.index(piece.len() + 1)));
            split.script.insert(nth + 1, rest);
        }
        prop_assert_eq!(split.record(usize::MAX), case.record(usize::MAX));
    }
}
