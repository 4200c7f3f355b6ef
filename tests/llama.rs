//! Against a real server: llama.cpp with a small chat model, which `scripts/llama-server` sets up.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{Process, TestDir, finish, free_port, number, wait_for};

/// The model that `scripts/llama-server` serves.
const TOKENIZER: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

fn llama_server() -> (Process, String) {
    llama_server_with("")
}

fn llama_server_with(flags: &str) -> (Process, String) {
    let port = free_port().to_string();
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/llama-server"));
    command
        .args(["--port", &port])
        .args("--parallel 4 --ctx-size 8192 --threads 1 --cache-ram 0 --metrics".split(' '))
        .args(flags.split_whitespace());
    let mut server = Process(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let url = format!("127.0.0.1:{port}");
    wait_for(600, || {
        assert_eq!(server.0.try_wait().unwrap(), None, "run scripts/llama-server to see why it ended");
        is_healthy(&url).unwrap_or(false)
    });
    (server, url)
}

fn is_healthy(url: &str) -> std::io::Result<bool> {
    let (mut socket, mut reply) = (TcpStream::connect(url)?, [0; 12]);
    socket.write_all(b"GET /health HTTP/1.1\r\nhost: test\r\n\r\n")?;
    socket.read_exact(&mut reply)?;
    Ok(reply.ends_with(b"200"))
}

#[test]
#[ignore = "needs llama-server"]
fn every_request_to_llama_server_gives_a_good_record() {
    let (_server, url) = llama_server();
    for flags in ["", "--api completions", "--no-stream"] {
        let dir = TestDir::new();
        dir.run(&format!(
            "run {url} --concurrency 2 --requests 20 --input-tokens 48 --output-tokens 8 --out run {flags}"
        ))
        .exits(0);
        let records = dir.records();
        assert_eq!(records.len(), 20);
        let step = &dir.report()["steps"][0];
        assert!(
            number(&step["budget"][0]["observed_ms"]) > 0.0 && step["budget"][0]["stage"] == "execution",
            "{step}"
        );
        assert!(
            number(&step["server_tpot_ms"]["p50"]) > 0.0
                && dir.read("run/events.jsonl").contains("\"running\"")
        );
        for record in records {
            assert!(
                record["outcome"] == "ok"
                    && record["output_tokens"] == 8
                    && record["token_source"] == "usage",
                "{record}"
            );
            // Without a chat template, the prompt is about as long as asked, and no more than its salt is cached.
            if flags.contains("completions") {
                assert!((48.0..=50.0).contains(&number(&record["input_tokens"])), "{record}");
                assert!(number(&record["cached_tokens"]) <= 7.0, "{record}");
            }
        }
    }
}

#[test]
#[ignore = "needs llama-server"]
fn a_sweep_of_llama_server_finds_a_capacity_with_no_failure() {
    let (_server, url) = llama_server();
    let flags = "--effort quick --steps 2 --input-tokens 16 --output-tokens 8 --max-time 8m --out run";
    let sweep = || {
        let dir = TestDir::new();
        dir.run(&format!("sweep {url} {flags}")).exits(0);
        assert!(dir.records().iter().all(|record| record["outcome"] != "error"));
        dir.report()
    };
    let mut report = sweep();
    // On a shared CPU the server's speed wanders, and may happen to rise through every level of one sweep.
    if report["warnings"].to_string().contains("throughput still rose") {
        report = sweep();
    }
    assert!(
        number(&report["capacity"]["rps"]) > 0.0 && report["capacity"]["saturated"] == true,
        "{}",
        report["warnings"]
    );
}

/// The records of a run of one user.
fn one_user(url: &str, flags: &str) -> Vec<Value> {
    let dir = TestDir::new();
    dir.run(&format!("run {url} --concurrency 1 --output-tokens 4 --out run {flags}")).exits(0);
    dir.records()
}

#[test]
#[ignore = "needs llama-server and the Hugging Face hub"]
fn llama_server_counts_a_prompt_as_long_as_it_was_asked_to_be() {
    let (_server, url) = llama_server();
    let exact = one_user(
        &url,
        &format!("--api completions --tokenizer {TOKENIZER} --input-tokens 1..200 --requests 30"),
    );
    assert!(
        exact.len() == 30
            && exact.iter().all(|record| record["input_tokens"] == record["planned_input_tokens"])
    );
    let calibrated = one_user(&url, "--api completions --input-tokens 512 --requests 2");
    assert!(calibrated.iter().all(|record| (number(&record["input_tokens"]) / 512.0 - 1.0).abs() < 0.05));
}

#[test]
#[ignore = "needs llama-server"]
fn llama_server_finds_prefixes_and_earlier_turns_in_its_cache_and_nothing_else() {
    let (_server, url) = llama_server();
    let cached = |flags: &str| {
        one_user(&url, flags).iter().map(|record| number(&record["cached_tokens"])).collect::<Vec<_>>()
    };
    let (plain, template) = ("--input-tokens 100 --requests 1", 32.0);
    assert!(cached(plain)[0] < template && cached(plain)[0] < template);
    let prefixed = cached("--prefix-tokens 200 --input-tokens 20 --requests 3");
    assert!(prefixed[0] < template && prefixed[1] >= 200.0 && prefixed[2] >= 200.0, "{prefixed:?}");
    let turns = cached("--turns 3 --input-tokens 100 --requests 3");
    assert!(turns[0] < template && turns[1] >= 100.0 && turns[2] >= 200.0, "{turns:?}");
}

#[test]
#[ignore = "needs llama-server"]
fn llama_server_takes_later_turns_in_each_api() {
    let (_server, url) = llama_server();
    for api in ["completions", "responses", "messages"] {
        let turns = one_user(&url, &format!("--api {api} --turns 2 --input-tokens 40 --requests 2"));
        assert!(turns[1]["outcome"] == "ok" && number(&turns[1]["cached_tokens"]) >= 40.0, "{}", turns[1]);
    }
}

#[test]
#[ignore = "needs llama-server, and a Python with Transformers"]
fn transformers_and_llama_server_do_the_same_work_in_one_table() {
    let (dir, (_server, url)) = (TestDir::new(), llama_server());
    let batch = |rest: &str| {
        let mut command = dir.command(&format!(
            "batch hf=transformers:{TOKENIZER} --engine-option hf.dtype=float32 --repeats 1 --json {rest}"
        ));
        finish(
            command
                .args(["--python", concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/transformers-python")]),
        )
    };
    // Uneven lengths are padded, and the padding must not count.
    let report = batch(&format!("llama={url} --batch-size 1,3 --input-tokens 8..40 --output-tokens 2..12"))
        .exits(0)
        .json();
    for pair in report["batch"].as_array().unwrap().chunks(2) {
        assert!(["tokens", "input_tokens"].iter().all(|key| pair[0][key] == pair[1][key]), "{pair:?}");
        assert!(pair.iter().all(|row| {
            ["tps", "prefill_tps", "decode_tps", "ratio"].iter().all(|key| number(&row[key]) > 0.0)
        }));
    }
    assert!(report["meta"]["engines"][0]["description"].as_str().unwrap().starts_with("transformers "));

    dir.write("one.txt", "Say only the word yes.");
    let unforced = batch("--data one.txt --salt none --batch-size 1 --output-tokens 200 --no-ignore-eos")
        .exits(0)
        .json();
    assert!(number(&unforced["batch"][0]["tokens"]) < 200.0, "{unforced}");
    batch("--engine-option hf.no_such_option=1").exits(1).prints("no_such_option");
}

#[test]
#[ignore = "needs llama-server"]
fn a_real_model_answers_most_canaries_in_every_api() {
    let (_server, url) = llama_server();
    for api in ["chat", "completions", "messages", "responses"] {
        let dir = TestDir::new();
        let flags = r#"--concurrency 2 --requests 4 --input-tokens 48 --canaries 100% --salt a --extra-body {"temperature":0}"#;
        dir.run(&format!("run {url} {flags} --output-tokens 8 --api {api} --out run")).exits(0);
        let quality = &dir.report()["quality"];
        assert!(quality["graded"] == 4 && number(&quality["correct"]) >= 2.0, "{api}: {quality}");
    }
}

#[test]
#[ignore = "needs llama-server"]
fn llama_server_accepts_transcripts_with_tools_in_each_api() {
    let (_server, url) = llama_server();
    for api in ["chat", "responses", "messages"] {
        let dir = TestDir::new();
        dir.write("rows.jsonl", &crate::agents::transcripts().map(|row| format!("{row}\n")).concat());
        dir.run(&format!(
            "run {url} --api {api} --data rows.jsonl --turns all --concurrency 1 --requests 15 --out run"
        ))
        .exits(0);
        let step = &dir.report()["steps"][0];
        assert_eq!(
            (&step["requests"]["ok"], &step["sessions"]["finished"]),
            (&15.into(), &5.into()),
            "{api}"
        );
    }
}

#[test]
#[ignore = "needs llama-server"]
fn llama_server_embeds_each_text_of_a_request() {
    let (dir, (_server, url)) = (TestDir::new(), llama_server_with("--embeddings --pooling mean"));
    let flags = format!(
        "--inputs 8 --input-tokens 16 --tokenizer {TOKENIZER} --concurrency 2 --requests 4 --out run"
    );
    dir.run(&format!("run {url}/v1/embeddings {flags}")).exits(0);
    let records = dir.records();
    assert!(
        records.len() == 4
            && records.iter().all(|record| record["items"] == 8 && record["input_tokens"] == 128),
        "{records:?}"
    );
}
