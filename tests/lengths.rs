//! How prompts get their lengths: from a tokenizer, or from the server's count.

mod hub;

use serde_json::{Value, json};

use crate::support::mock::{Mock, json_reply, stream, with_model_list};
use crate::support::{Outcome, TestDir, finish, number, warning_codes};
use crate::wording;

/// A tokenizer of single letters, in which a space joins the letter after it if there are `merges`.
fn letters(merges: bool) -> String {
    let letters = || ('a'..='z').map(String::from);
    let joined = letters().filter(|_| merges).map(|letter| format!(" {letter}"));
    let vocabulary: Value = letters().chain([" ".into()]).chain(joined).zip(0..).collect();
    let merges: Vec<Value> = letters().filter(|_| merges).map(|letter| json!([" ", letter])).collect();
    let truncation = json!({"max_length": 8, "strategy": "LongestFirst", "stride": 0});
    json!({"truncation": truncation, "model": {"type": "BPE", "vocab": vocabulary, "merges": merges}})
        .to_string()
}

fn prompt(body: &Value) -> &str {
    body["messages"][0]["content"].as_str().unwrap()
}

#[test]
fn a_prompt_has_exactly_the_asked_tokens_even_where_no_word_is_one() {
    for merges in [true, false] {
        let dir = TestDir::new();
        dir.write("model/tokenizer.json", &letters(merges));
        let mut tokenizer: tokenizers::Tokenizer = letters(merges).parse().unwrap();
        tokenizer.with_truncation(None).unwrap();
        for (flags, tokens) in [
            ("--input-tokens 1", 1),
            ("--input-tokens 97", 97),
            ("--input-tokens 9 --prefix-tokens 300", 309),
        ] {
            for body in dir.bodies(&format!("--tokenizer model --concurrency 1 --requests 5 {flags}")) {
                assert_eq!(tokenizer.encode(prompt(&body), false).unwrap().len(), tokens);
            }
        }
    }
}

/// A server that is also a hub. The hub has the tokenizer of `org/model`, and the replies have no usage.
fn server_and_hub() -> Mock {
    Mock::start(|request| match request.head.split(' ').nth(1).unwrap() {
        "/org/model/resolve/main/tokenizer.json" if request.head.contains("Bearer hub-key") => {
            json_reply(200, &letters(false).parse().unwrap())
        }
        "/v1/chat/completions" => stream(&[0, 5, 5]),
        _ => json_reply(404, &json!({})),
    })
}

fn run_with_tokenizer(dir: &TestDir, server: &Mock, name: &str) -> Outcome {
    let flags = "--model m --concurrency 1 --requests 2 --out run";
    let mut command = dir.command(&format!("run {} {flags} --tokenizer {name}", server.url()));
    command.env("HF_ENDPOINT", format!("http://{}", server.url()));
    finish(command.env("HF_TOKEN", "hub-key").env("HF_HUB_CACHE", dir.path("cache")))
}

#[test]
fn a_tokenizer_from_the_hub_counts_replies_that_have_no_usage() {
    let (dir, server) = (TestDir::new(), server_and_hub());
    run_with_tokenizer(&dir, &server, "org/model").exits(0);
    for record in dir.records() {
        assert!(record["output_tokens"] == 6 && record["token_source"] == "tokenizer", "{record}");
    }
    assert_eq!(dir.report()["meta"]["lengths"]["tokenizer"], "org/model");
    assert!(server.posts().iter().all(|post| !post.head.contains("hub-key")));
}

#[test]
fn a_tokenizer_that_is_not_found_is_refused() {
    let (dir, server) = (TestDir::new(), server_and_hub());
    run_with_tokenizer(&dir, &server, "org/other").exits(2).prints("HF_TOKEN");
    run_with_tokenizer(&dir, &server, "missing/tokenizer.json").exits(2).prints(wording::CHECK_THE_PATH);
}

#[test]
fn a_cached_file_that_is_no_tokenizer_is_refused() {
    let dir = TestDir::new();
    dir.write("cache/models--org--other/refs/main", "abc");
    dir.write("cache/models--org--other/snapshots/abc/tokenizer.json", "{}");
    run_with_tokenizer(&dir, &server_and_hub(), "org/other").exits(2).prints(wording::NOT_A_TOKENIZER);
}

#[test]
fn a_model_without_a_tokenizer_json_is_told_to_go_without() {
    let dir = TestDir::new();
    dir.write("model/tiktoken.model", "YQ== 0\n");
    for tokenizer in ["model", "model/tiktoken.model"] {
        dir.run(&format!("run sim --rate 1 --dry-run --tokenizer {tokenizer}"))
            .exits(2)
            .prints(wording::GO_WITHOUT_TOKENIZER);
    }
}

/// A server that counts a token for every three bytes of a prompt, and 30 more for its chat template.
fn server_with_a_template() -> Mock {
    Mock::start(with_model_list(|request| {
        let usage = json!({"prompt_tokens": 30 + prompt(&request.body).len() / 3, "completion_tokens": 1});
        json_reply(200, &json!({"choices": [{"message": {"content": "a"}}], "usage": usage}))
    }))
}

#[test]
fn without_a_tokenizer_the_servers_count_sets_the_length() {
    let dir = TestDir::new();
    let flags = "--concurrency 1 --requests 10 --input-tokens 512 --output-tokens 1 --out run";
    dir.run(&format!("run {} {flags}", server_with_a_template().url())).exits(0);
    assert!(dir.records().iter().all(|record| (number(&record["input_tokens"]) - 30.0 - 512.0).abs() < 25.0));
    let lengths = &dir.report()["meta"]["lengths"];
    assert_eq!(lengths["basis"], "calibrated");
    assert!((number(&lengths["template_tokens"]) - 30.0).abs() <= 1.0, "{lengths}");
}

#[test]
fn the_template_is_measured_for_a_dataset_too() {
    let dir = TestDir::new();
    dir.write("rows.txt", "a prompt");
    let run =
        format!("run {} --concurrency 1 --requests 1 --data rows.txt --json", server_with_a_template().url());
    assert_eq!(dir.run(&run).exits(0).json()["meta"]["lengths"]["template_tokens"], 30);
}

#[test]
fn what_cannot_fit_the_context_is_said_before_the_trial() {
    let server = Mock::start(|request| match request.head.starts_with("GET ") {
        true => json_reply(200, &json!({"data": [{"id": "m", "max_model_len": 100}]})),
        false => stream(&[0]),
    });
    for (flags, warns) in [("--turns 2", false), ("--turns 2 --prefix-tokens 1", true)] {
        let dir = TestDir::new();
        let lengths = "--input-tokens 40 --output-tokens 5..10";
        let outcome = dir.run(&format!(
            "run {} --model m --concurrency 1 --requests 1 {lengths} {flags} --out run",
            server.url()
        ));
        assert_eq!(outcome.exits(0).stderr.contains(wording::BEYOND_CONTEXT), warns);
        assert_eq!(warning_codes(&dir.report()).contains(&"beyond_context"), warns);
    }
}
