//! What a chunk costs, from its bytes to its time.

use std::time::Duration;

use divan::counter::ItemsCount;
use divan::{AllocProfiler, Bencher};
use loadline_shared::plan::endpoint::Api;
use loadline_wire::Reply;

#[global_allocator]
static ALLOCATIONS: AllocProfiler = AllocProfiler::system();

const CHUNKS: usize = 1000;

fn main() {
    divan::main();
}

/// Decodes a stream of chat chunks as vLLM writes them. `extra_fields` gives each chunk's further fields.
fn decode(bencher: Bencher<'_, '_>, extra_fields: fn(usize) -> String) {
    let chunk = |nth: usize| {
        let id = r#""id":"chatcmpl-8a1c7f0e5b6d4c29","object":"chat.completion.chunk","created":1700000000"#;
        let delta = format!(r#""delta":{{"content":" word{nth}"}}"#);
        let choice =
            format!(r#"{{"index":0,{delta},"logprobs":null,"finish_reason":null,"token_ids":null}}"#);
        format!("data: {{{id},\"model\":\"Qwen/Qwen3-8B\",\"choices\":[{choice}]{}}}\n\n", extra_fields(nth))
    };
    let chunks: Vec<String> = (0..CHUNKS).map(chunk).collect();
    bencher.counter(ItemsCount::new(CHUNKS)).bench(|| {
        let mut reply = Reply::new(Api::Chat);
        for (chunk, at) in chunks.iter().zip(0..) {
            reply.feed(chunk.as_bytes(), Duration::from_millis(at)).expect("the chunk is good");
        }
        assert_eq!(reply.timing.chunks() as usize, CHUNKS);
    });
}

#[divan::bench]
fn chunks_that_differ_only_in_their_text(bencher: Bencher<'_, '_>) {
    decode(bencher, |_| String::new());
}

#[divan::bench]
fn chunks_that_each_must_be_parsed(bencher: Bencher<'_, '_>) {
    decode(bencher, |nth| format!(r#","obfuscation":"{nth:x}""#));
}
