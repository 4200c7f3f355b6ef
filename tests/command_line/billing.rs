//! A sweep of a server that may bill needs a limit. Every server here is a mock on loopback.

use std::process::Stdio;

use serde_json::json;

use crate::support::job::Job;
use crate::support::mock::{Mock, json_reply, stream, with_header};
use crate::support::{Process, TestDir, finish, wait_for, warning_codes};
use crate::wording;

const KEY: &str = "sk-made-up-0123456789";
const RATE_LIMIT: &str = "x-ratelimit-remaining-tokens: 9";
const NO_HEADER: &str = "x-plain: 1";
/// More requests than any probe sends.
const PAST_THE_PROBE: usize = 5;

/// A server that lists one model under `owner`, and adds `headers` to each completion.
fn server(owner: &'static str, headers: &'static str) -> Mock {
    Mock::start(move |request| match request.head.starts_with("GET ") {
        true => json_reply(200, &json!({"data": [{"id": "m", "owned_by": owner}]})),
        false => with_header(headers, stream(&[20])),
    })
}

/// Checks that a sweep with a key gets past its probe, and then ends the sweep.
#[track_caller]
fn assert_sweeps(mock: &Mock, flags: &str) {
    let dir = TestDir::new();
    let mut command = dir.command(&format!("sweep {} {flags}", mock.url()));
    command.env("LOADLINE_API_KEY", KEY).stdout(Stdio::null()).stderr(Stdio::null());
    let _sweep = Process(command.spawn().unwrap());
    wait_for(60, || mock.posts().len() > PAST_THE_PROBE);
}

#[test]
fn a_sweep_with_a_key_in_the_environment_is_refused_with_an_estimate() {
    let (dir, mock) = (TestDir::new(), server("team", NO_HEADER));
    let mut command =
        dir.command(&format!("sweep {} --input-tokens 80 --output-tokens 20 --out run", mock.url()));
    finish(command.env("LOADLINE_API_KEY", KEY)).exits(2).prints(wording::BILL_ESTIMATE);
    assert!(mock.posts().len() == 1 && !dir.path("run").exists());
}

#[test]
fn a_key_counts_by_any_route_and_without_a_probe() {
    let mock = server("team", NO_HEADER);
    let url = mock.url();
    for target in [
        format!("{url} --api-key-env OTHER"),
        format!("{url} --header api-key:abc"),
        format!("{url} --header X-Tenant:q7Zt29mKpL04xWv8"),
        format!(r#"{url} --extra-body {{"api_key":"abc"}}"#),
        format!("me:secret@{url}"),
        format!("{url}/v1?key=abc"),
        format!("{url}/{KEY}/v1"),
    ] {
        let dir = TestDir::new();
        finish(dir.command(&format!("sweep {target} --no-probe")).env("OTHER", KEY))
            .exits(2)
            .prints(wording::HAS_A_KEY);
    }
    assert!(mock.posts().is_empty());
}

#[test]
fn a_rate_limit_or_a_providers_header_needs_a_limit_even_if_only_a_reply_shows_it() {
    for header in [RATE_LIMIT, "openai-processing-ms: 5"] {
        for flags in ["", "--no-probe"] {
            let mock = server("team", header);
            TestDir::new()
                .run(&format!("sweep {} {flags}", mock.url()))
                .exits(2)
                .prints(wording::TOKENS_A_MINUTE);
            assert_eq!(mock.posts().len(), 1, "{header} {flags}");
        }
    }
}

#[test]
fn a_private_engine_needs_no_limit() {
    for flags in ["", "--model m --no-probe"] {
        assert_sweeps(&server("vllm", RATE_LIMIT), flags);
    }
}

#[test]
fn a_gateway_in_front_of_an_engine_needs_a_limit() {
    let (dir, mock) = (TestDir::new(), server("vllm", "x-litellm-version: 1"));
    finish(dir.command(&format!("sweep {}", mock.url())).env("LOADLINE_API_KEY", KEY)).exits(2);
}

#[test]
fn none_allows_a_sweep_with_no_limit() {
    assert_sweeps(&server("team", RATE_LIMIT), "--max-total-tokens none");
}

#[test]
fn none_in_a_flag_lifts_the_plans_limit_and_is_saved() {
    let dir = TestDir::new();
    dir.write("plan.toml", "limits.max_total_tokens = 1");
    dir.run("run sim --plan plan.toml --rate inf --requests 1 --max-total-tokens none --out run").exits(0);
    assert!(dir.read("run/plan.toml").contains("max_total_tokens = \"none\""));
}

#[test]
fn a_limit_on_requests_is_told_in_tokens() {
    let mock = server("team", RATE_LIMIT);
    let flags = "--input-tokens 80 --output-tokens 20 --max-requests 6";
    TestDir::new().run(&format!("sweep {} {flags}", mock.url())).prints(wording::LIMIT_IN_TOKENS);
    assert!(mock.posts().len() <= 6);
}

#[test]
fn a_run_without_a_limit_is_only_warned_of_groqs_daily_requests() {
    let mock = server("team", "x-groq-region: x\r\nx-ratelimit-limit-requests: 43200");
    let run = TestDir::new().run(&format!("run {} --rate 20 --requests 2 --json", mock.url())).exits(0);
    assert!(warning_codes(&run.json()).contains(&"rate_limit"));
    run.prints(wording::DAILY_LIMIT);
}

#[test]
fn a_job_is_refused_too() {
    let (dir, mock) = (TestDir::new(), server("team", RATE_LIMIT));
    let job = Job::new(&dir, 2, &format!("sweep {}", mock.url()));
    let mut tasks = job.start();
    job.outcome(0, &mut tasks[0]).exits(2).prints(wording::TOKENS_A_MINUTE);
    assert!(job.outcome(1, &mut tasks[1]).status != 0 && mock.posts().len() == 1);
}
