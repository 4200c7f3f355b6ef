//! The bodies and headers that a run sends.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::mock::{Mock, json_reply, stream};
use crate::support::{TestDir, finish, json_lines};

fn dry_run(flags: &str) -> Vec<Value> {
    let dir = TestDir::new();
    let bodies = json_lines(&dir.run(&format!("{flags} --dry-run")).exits(0).stdout);
    assert!(!dir.path("results").exists());
    bodies
}

fn words(body: &Value) -> Vec<&str> {
    body["messages"][0]["content"].as_str().unwrap().split(' ').collect()
}

#[test]
fn a_body_has_the_asked_lengths_and_no_sampling_setting() {
    let mut body = dry_run("run sim --rate 1 --requests 1 --input-tokens 40 --output-tokens 9").remove(0);
    assert_eq!(words(&body).len(), 40);
    body["messages"].take();
    let expected = json!({"model": "sim", "messages": null, "max_tokens": 9, "ignore_eos": true,
        "stream": true, "stream_options": {"include_usage": true}});
    assert_eq!(body, expected);
}

#[test]
fn an_extra_body_adds_and_removes_fields() {
    let flags = r#"--api completions --no-stream --extra-body {"temperature":0,"ignore_eos":null}"#;
    let mut body = dry_run(&format!("run sim --rate 1 --requests 1 {flags}")).remove(0);
    assert!(body["prompt"].take().is_string());
    assert_eq!(
        body,
        json!({"model": "sim", "prompt": null, "max_tokens": 16, "stream": false, "temperature": 0})
    );
}

/// The bodies of two steps of three requests.
fn two_steps(flags: &str) -> Vec<Value> {
    dry_run(&format!("run sim --rate 1,2 --requests 3 --input-tokens 32 {flags}"))
}

/// A salt is so many words at the start of a prompt.
const SALT_WORDS: usize = 4;

fn distinct_salts(bodies: &[Value]) -> usize {
    bodies.iter().map(|body| words(body)[..SALT_WORDS].join(" ")).collect::<BTreeSet<_>>().len()
}

#[test]
fn each_step_has_one_salt_of_its_own() {
    let bodies = two_steps("");
    assert_eq!((distinct_salts(&bodies[..3]), distinct_salts(&bodies)), (1, 2));
}

#[test]
fn two_runs_differ_in_their_salts_alone() {
    let (first, second) = (two_steps(""), two_steps(""));
    assert!(first.iter().zip(&second).all(|(a, b)| words(a)[SALT_WORDS..] == words(b)[SALT_WORDS..]));
    assert_eq!(distinct_salts(&[first, second].concat()), 4);
}

#[test]
fn a_fixed_salt_repeats_a_run() {
    assert_eq!(two_steps("--salt fixed"), two_steps("--salt fixed"));
}

#[test]
fn without_a_salt_prompts_share_no_start_and_follow_the_seed() {
    assert_eq!(distinct_salts(&two_steps("--salt none")), 6);
    assert_ne!(two_steps("--salt none"), two_steps("--salt none --seed 1"));
}

#[test]
fn a_run_sends_what_its_dry_run_printed_on_any_number_of_threads() {
    let sorted = |bodies: Vec<Value>| bodies.iter().map(Value::to_string).collect::<BTreeSet<_>>();
    for load in ["--rate 300,400", "--concurrency 5"] {
        for threads in [1, 3, 9] {
            let mock = Mock::start(|_| stream(&[0]));
            let flags =
                "--model m --no-probe --requests 20 --salt s --input-tokens 8..30 --output-tokens 20~5";
            let run = format!("run {} {load} {flags} --threads {threads}", mock.url());
            let planned = dry_run(&run);
            assert!(mock.requests().is_empty());
            TestDir::new().run(&run).exits(0);
            assert_eq!(
                sorted(mock.requests().into_iter().map(|request| request.body).collect()),
                sorted(planned)
            );
        }
    }
}

#[test]
fn a_dry_run_shows_a_whole_timed_step() {
    assert_eq!(dry_run("run sim --rate 4 --arrival constant --duration 3s").len(), 12);
}

#[test]
fn a_dry_run_shows_a_sample_of_a_sweep() {
    assert_eq!(dry_run("sweep sim").len(), 10);
}

#[test]
fn the_key_and_the_headers_are_sent_with_their_placeholders_filled() {
    let (dir, mock) = (TestDir::new(), Mock::start(|_| stream(&[0])));
    let flags = "--model m --no-probe --concurrency 1 --requests 3 --api-key-env KEY --header X-Id:{conversation}/{request}";
    finish(dir.command(&format!("run {} {flags}", mock.url())).env("KEY", "sk-sesame")).exits(0);
    let requests = mock.requests();
    assert!(requests.iter().all(|request| request.head.contains("authorization: Bearer sk-sesame\r\n")));
    let ids: BTreeSet<_> = requests
        .iter()
        .filter_map(|request| request.head.lines().find(|line| line.starts_with("x-id")))
        .collect();
    assert!(ids.len() == 3 && ids.iter().all(|id| !id.contains('{')));
}

#[test]
fn each_api_gets_its_own_body_route_and_headers() {
    let messages = json!([{"role": "user", "content": "TEXT"}]);
    for (api, body) in [
        ("responses", json!({"input": "TEXT", "max_output_tokens": 9, "stream": true, "ignore_eos": true})),
        ("messages", json!({"messages": messages, "max_tokens": 9, "stream": true, "ignore_eos": true})),
        ("embeddings", json!({"input": "TEXT"})),
    ] {
        let mock = Mock::start(|_| json_reply(500, &json!({})));
        let length = if api == "embeddings" { "" } else { "--output-tokens 9" };
        let flags = format!("--model m --no-probe --rate 1 --requests 1 {length}");
        TestDir::new().run(&format!("run {} --api {api} {flags}", mock.url())).exits(1);
        let mut request = mock.requests().remove(0);
        let place = if api == "messages" { "/messages/0/content" } else { "/input" };
        *request.body.pointer_mut(place).unwrap() = "TEXT".into();
        assert_eq!(request.body.as_object_mut().unwrap().remove("model").unwrap(), "m");
        assert_eq!(request.body, body);
        assert!(request.head.starts_with(&format!("POST /v1/{api} ")));
        assert_eq!(request.head.contains("anthropic-version: 2023-06-01"), api == "messages");
    }
}
