//! How flags and plans combine: settings without effect, saved plans, and the extra body.

use serde_json::json;

use crate::formats::saved_sweep;
use crate::support::mock::{Mock, json_reply, stream};
use crate::support::{TestDir, json_lines};
use crate::wording;

const ONE_REQUEST: &str = "--rate inf --requests 1";

#[test]
fn a_typed_flag_without_effect_is_refused_by_name() {
    let dir = TestDir::new();
    for (command, flag) in [
        ("run sim --rate 1", "--gpus 2"),
        ("run sim --concurrency 1", "--arrival poisson"),
        ("run sim --rate 1", "--think 1s"),
        ("run sim --rate 1", "--speed 2"),
        ("run sim --rate 1", "--shuffle"),
        ("run sim --rate 1", "--insecure"),
        ("run sim --rate 1", "--python python3"),
        ("run sim --rate 1 --retries 0", "--backoff 1s"),
        ("run sim --rate 1 --no-stream", "--no-stream-options"),
        ("run sim --rate 1 --api embeddings", "--output-tokens 9"),
        ("run sim --pattern 1:1s", "--duration 1s"),
        ("sweep sim", "--shortfall 10%"),
        ("sweep sim --peak fixed", "--doubling 9s"),
        ("sweep sim --steps 0", "--warmup 1s"),
        ("batch a=sim", "--no-metrics"),
        ("batch a=sim", "--slo ttft=1s"),
        ("batch vllm:m", "--http2"),
    ] {
        let name = flag.split(' ').next().unwrap();
        dir.run(&format!("{command} --dry-run")).exits(0);
        dir.run(&format!("{command} --dry-run {flag}")).exits(2).prints(&wording::no_effect(name));
    }
    dir.run("sim --max-queue 1").exits(2).prints(&wording::no_effect("--max-queue"));
}

#[test]
fn a_plans_key_without_effect_gets_a_note_and_is_not_saved() {
    let dir = TestDir::new();
    dir.write("plan.toml", "load.steps = 3\ntarget.backoff = '1s'");
    dir.run(&format!("run sim --plan plan.toml {ONE_REQUEST} --out run"))
        .exits(0)
        .prints(&wording::no_effect("load.steps"))
        .prints(&wording::no_effect("target.backoff"));
    assert!(!dir.read("run/plan.toml").contains("steps"));
}

#[test]
fn report_refuses_a_flag_that_its_output_would_not_show() {
    let dir = saved_sweep();
    dir.run(&format!("run sim {ONE_REQUEST} --out fixed")).exits(0);
    for flags in
        ["fixed --demand 5", "run --slo none --gpus 2", "run --export csv --gpus 2", "run --json --step 1"]
    {
        dir.run(&format!("report {flags}")).exits(2).prints(wording::NO_EFFECT);
    }
}

#[test]
fn a_saved_plan_takes_its_api_from_a_new_url_unless_one_was_chosen() {
    for (chosen, field) in [("", "input"), ("--api completions", "prompt")] {
        let (dir, unused_server) = (TestDir::new(), Mock::start(|_| stream(&[0])));
        dir.run(&format!("run sim {ONE_REQUEST} {chosen} --out run")).exits(0);
        let again =
            dir.run(&format!("run {}/v1/embeddings --plan run/plan.toml --dry-run", unused_server.url()));
        assert!(json_lines(&again.exits(0).stdout)[0].get(field).is_some(), "{field}");
    }
}

#[test]
fn a_saved_plan_asks_another_server_for_its_own_model() {
    let [first, second] = ["first", "second"].map(|model| {
        Mock::start(move |request| match request.head.starts_with("GET ") {
            true => json_reply(200, &json!({"data": [{"id": model}]})),
            false => stream(&[0]),
        })
    });
    let dir = TestDir::new();
    dir.run(&format!("run {} {ONE_REQUEST} --out run", first.url())).exits(0);
    dir.run(&format!("run {} --plan run/plan.toml", second.url())).exits(0);
    assert_eq!(second.posts()[0].body["model"], "second");
}

#[test]
fn a_repeat_is_warned_of_a_withheld_header_until_it_is_given_again() {
    let (dir, header) = (TestDir::new(), "--header X-Tenant:q7Zt29mKpL04xWv8");
    dir.run(&format!("run sim {ONE_REQUEST} {header} --out run")).exits(0);
    let is_warned = |flags: &str| {
        dir.run(&format!("run --plan run/plan.toml --dry-run {flags}")).exits(0).stderr.contains("X-Tenant")
    };
    assert_eq!(["", header].map(is_warned), [true, false]);
}

#[test]
fn the_extra_body_merges_the_flags_fields_with_the_plans_and_with_loadlines_own() {
    let dir = TestDir::new();
    dir.write("plan.toml", "[[class]]\nextra_body = { kwargs = { a = 1, b = 1 }, top_p = 1 }");
    let extra = r#"{"kwargs":{"b":2},"top_p":null,"stream_options":{"each":true}}"#;
    let body = &dir.bodies(&format!("--plan plan.toml {ONE_REQUEST} --extra-body {extra}"))[0];
    assert_eq!(body["kwargs"], json!({"a": 1, "b": 2}));
    assert_eq!(body["stream_options"], json!({"include_usage": true, "each": true}));
    assert!(body.get("top_p").is_none());
}
