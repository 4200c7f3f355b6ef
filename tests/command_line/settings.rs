//! How flags and plans combine: settings without effect, saved plans, and the extra body.

use serde_json::json;

use crate::formats::{desk_with, in_project};
use crate::support::mock::{Mock, stream, whole};
use crate::support::{Desk, json_lines};

const ONE_REQUEST: &str = "--rate inf --requests 1";

#[test]
fn a_typed_flag_without_effect_is_refused_by_name() {
    let desk = Desk::new();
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
        desk.run(&format!("{command} --dry-run")).exits(0);
        desk.run(&format!("{command} --dry-run {flag}")).exits(2).says(&format!("{name} has no effect"));
    }
    desk.run("sim --max-queue 1").exits(2).says("--max-queue has no effect");
}

#[test]
fn a_plans_key_without_effect_gets_a_note_and_is_not_saved() {
    let desk = Desk::new();
    desk.write("plan.toml", "load.steps = 3\ntarget.backoff = '1s'");
    desk.run(&format!("run sim --plan plan.toml {ONE_REQUEST} --out run"))
        .exits(0)
        .says("load.steps has no effect")
        .says("target.backoff has no effect");
    assert!(!desk.read("run/plan.toml").contains("steps"));
}

#[test]
fn report_refuses_a_flag_that_its_output_would_not_show() {
    let desk = desk_with(&in_project("tests/formats/1/runs/sweep"));
    desk.run(&format!("run sim {ONE_REQUEST} --out fixed")).exits(0);
    for flags in
        ["fixed --demand 5", "run --slo none --gpus 2", "run --export csv --gpus 2", "run --json --step 1"]
    {
        desk.run(&format!("report {flags}")).exits(2).says("has no effect");
    }
}

#[test]
fn a_saved_plan_takes_its_api_from_a_new_url_unless_one_was_chosen() {
    for (chosen, field) in [("", "input"), ("--api completions", "prompt")] {
        let (desk, unused_server) = (Desk::new(), Mock::start(|_| stream(&[0])));
        desk.run(&format!("run sim {ONE_REQUEST} {chosen} --out run")).exits(0);
        let again =
            desk.run(&format!("run {}/v1/embeddings --plan run/plan.toml --dry-run", unused_server.url()));
        assert!(json_lines(&again.exits(0).stdout)[0].get(field).is_some(), "{field}");
    }
}

#[test]
fn a_saved_plan_asks_another_server_for_its_own_model() {
    let [first, second] = ["first", "second"].map(|model| {
        Mock::start(move |request| match request.head.starts_with("GET ") {
            true => whole(200, &json!({"data": [{"id": model}]})),
            false => stream(&[0]),
        })
    });
    let desk = Desk::new();
    desk.run(&format!("run {} {ONE_REQUEST} --out run", first.url())).exits(0);
    desk.run(&format!("run {} --plan run/plan.toml", second.url())).exits(0);
    assert_eq!(second.posts()[0].body["model"], "second");
}

#[test]
fn a_repeat_is_warned_of_a_withheld_header_until_it_is_given_again() {
    let (desk, header) = (Desk::new(), "--header X-Tenant:q7Zt29mKpL04xWv8");
    desk.run(&format!("run sim {ONE_REQUEST} {header} --out run")).exits(0);
    let is_warned = |flags: &str| {
        desk.run(&format!("run --plan run/plan.toml --dry-run {flags}")).exits(0).stderr.contains("X-Tenant")
    };
    assert_eq!(["", header].map(is_warned), [true, false]);
}

#[test]
fn the_extra_body_merges_the_flags_fields_with_the_plans_and_with_loadlines_own() {
    let desk = Desk::new();
    desk.write("plan.toml", "[[class]]\nextra_body = { kwargs = { a = 1, b = 1 }, top_p = 1 }");
    let extra = r#"{"kwargs":{"b":2},"top_p":null,"stream_options":{"each":true}}"#;
    let body = &desk.bodies(&format!("--plan plan.toml {ONE_REQUEST} --extra-body {extra}"))[0];
    assert_eq!(body["kwargs"], json!({"a": 1, "b": 2}));
    assert_eq!(body["stream_options"], json!({"include_usage": true, "each": true}));
    assert!(body.get("top_p").is_none());
}
