//! How prompts come by their lengths: from a tokenizer, or from the server's count.

mod hub;

use serde_json::{Value, json};

use crate::support::mock::{Mock, listing, stream, whole};
use crate::support::{Desk, finish, number, warning_codes};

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
        let desk = Desk::new();
        desk.write("model/tokenizer.json", &letters(merges));
        let mut tokenizer: tokenizers::Tokenizer = letters(merges).parse().unwrap();
        tokenizer.with_truncation(None).unwrap();
        for (flags, tokens) in [
            ("--input-tokens 1", 1),
            ("--input-tokens 97", 97),
            ("--input-tokens 9 --prefix-tokens 300", 309),
        ] {
            for body in desk.bodies(&format!("--tokenizer model --concurrency 1 --requests 5 {flags}")) {
                assert_eq!(tokenizer.encode(prompt(&body), false).unwrap().len(), tokens);
            }
        }
    }
}

#[test]
fn a_name_is_fetched_from_the_hub_and_counts_replies_that_have_no_usage() {
    let server = Mock::start(|request| match request.head.split(' ').nth(1).unwrap() {
        "/org/model/resolve/main/tokenizer.json" if request.head.contains("Bearer hub-key") => {
            whole(200, &letters(false).parse().unwrap())
        }
        "/v1/chat/completions" => stream(&[0, 5, 5]),
        _ => whole(404, &json!({})),
    });
    let desk = Desk::new();
    let run = |name: &str| {
        let mut command = desk.command(&format!(
            "run {} --model m --concurrency 1 --requests 2 --tokenizer {name} --out run",
            server.url()
        ));
        finish(
            command
                .env("HF_ENDPOINT", format!("http://{}", server.url()))
                .env("HF_TOKEN", "hub-key")
                .env("HF_HUB_CACHE", desk.path("cache")),
        )
    };
    run("org/other").exits(2).says("HF_TOKEN");
    run("missing/tokenizer.json").exits(2).says("Check the path");
    run("org/model").exits(0);
    assert!(
        desk.records()
            .iter()
            .all(|record| record["output_tokens"] == 6 && record["token_source"] == "tokenizer")
    );
    assert_eq!(desk.report()["meta"]["lengths"]["tokenizer"], "org/model");
    assert!(server.posts().iter().all(|post| !post.head.contains("hub-key")));

    desk.write("cache/models--org--other/refs/main", "abc");
    desk.write("cache/models--org--other/snapshots/abc/tokenizer.json", "{}");
    std::fs::remove_dir_all(desk.path("run")).unwrap();
    run("org/other").exits(2).says("it is no tokenizer");
}

#[test]
fn a_model_without_a_tokenizer_json_is_told_to_go_without() {
    let desk = Desk::new();
    desk.write("model/tiktoken.model", "YQ== 0\n");
    for tokenizer in ["model", "model/tiktoken.model"] {
        desk.run(&format!("run sim --rate 1 --dry-run --tokenizer {tokenizer}"))
            .exits(2)
            .says("leave out --tokenizer");
    }
}

#[test]
fn without_one_the_servers_count_sets_the_length_and_its_template_is_told_apart() {
    let server = Mock::start(listing(|request| {
        let usage = json!({"prompt_tokens": 30 + prompt(&request.body).len() / 3, "completion_tokens": 1});
        whole(200, &json!({"choices": [{"message": {"content": "a"}}], "usage": usage}))
    }));
    let desk = Desk::new();
    desk.run(&format!(
        "run {} --concurrency 1 --requests 10 --input-tokens 512 --output-tokens 1 --out run",
        server.url()
    ))
    .exits(0);
    assert!(
        desk.records().iter().all(|record| (number(&record["input_tokens"]) - 30.0 - 512.0).abs() < 25.0)
    );
    desk.write("rows.txt", "a prompt");
    let of_rows = desk
        .run(&format!("run {} --concurrency 1 --requests 1 --data rows.txt --json", server.url()))
        .exits(0)
        .json();
    assert_eq!(of_rows["meta"]["lengths"]["template_tokens"], 30);
    let lengths = &desk.report()["meta"]["lengths"];
    assert!(
        lengths["basis"] == "calibrated" && (number(&lengths["template_tokens"]) - 30.0).abs() <= 1.0,
        "{lengths}"
    );
}

#[test]
fn what_cannot_fit_the_context_is_said_before_the_trial() {
    let server = Mock::start(|request| match request.head.starts_with("GET ") {
        true => whole(200, &json!({"data": [{"id": "m", "max_model_len": 100}]})),
        false => stream(&[0]),
    });
    for (flags, warns) in [("--turns 2", false), ("--turns 2 --prefix-tokens 1", true)] {
        let desk = Desk::new();
        let lengths = "--input-tokens 40 --output-tokens 5..10";
        let outcome = desk.run(&format!(
            "run {} --model m --concurrency 1 --requests 1 {lengths} {flags} --out run",
            server.url()
        ));
        assert_eq!(
            outcome.exits(0).stderr.contains("may take 101 tokens, and the model’s context is 100"),
            warns
        );
        assert_eq!(warning_codes(&desk.report()).contains(&"beyond_context"), warns);
    }
}
