//! Reading a server's metrics beside the load.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;

use crate::support::fixture::{Fixture, Shared};
use crate::support::mock::{Action, Mock, json_reply, stream};
use crate::support::{Outcome, TestDir, finish, free_port, number, warning_codes};
use crate::wording;

const RUN: &str = "--model m --rate 10 --duration 4s --output-tokens 2 --out run";

fn page(text: &str) -> Vec<Action> {
    vec![Action::Write(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{text}", text.len()))]
}

/// A server whose metrics page is `metrics(n)` at the scrape with the number `n`.
fn server_with_metrics(metrics: impl Fn(u64) -> Vec<Action> + Send + Sync + 'static) -> Mock {
    let scrapes = AtomicU64::new(0);
    Mock::start_with_metrics(move |request| match request.head.split(' ').nth(1).unwrap() {
        path if path.contains("/metrics") => metrics(scrapes.fetch_add(1, Relaxed)),
        path if path.ends_with("/models") => json_reply(404, &json!({})),
        _ => stream(&[5, 5]),
    })
}

#[test]
fn the_targets_metrics_are_found_from_its_url_alone_and_fill_the_worksheet() {
    let queue = "vllm:request_queue_time_seconds";
    let mock = server_with_metrics(move |nth| {
        page(&format!("vllm:num_requests_waiting 3\n{queue}_sum {nth}\n{queue}_count {}\n", nth * 4))
    });
    let dir = TestDir::new();
    dir.run(&format!("run {}/team/v1 {RUN}", mock.url())).exits(0).prints(wording::SERVER_QUEUE);
    let rows = dir.report()["steps"][0]["budget"].take();
    // At a rate, a stall of the machine puts a row for the delay ahead of the server's stages.
    let row = rows.as_array().unwrap().iter().find(|row| row["stage"] != "delay").unwrap();
    assert_eq!(
        json!([row["stage"], row["observed_ms"], row["metrics_mean_ms"]]),
        json!(["queue", null, 250.0])
    );
    assert!(mock.scrapes().iter().all(|request| request.head.starts_with("GET /team/metrics ")));
}

#[test]
fn a_target_without_metrics_is_asked_once_at_each_path_and_with_no_metrics_never() {
    for (flag, asked) in [("", 2), ("--no-metrics", 0)] {
        let (mock, dir) = (server_with_metrics(|_| json_reply(404, &json!({}))), TestDir::new());
        dir.run(&format!("run {} {RUN} {flag}", mock.url())).exits(0);
        assert!(mock.scrapes().len() == asked && !warning_codes(&dir.report()).contains(&"metrics_failed"));
    }
}

#[test]
fn tensorrt_llms_metrics_are_found_at_their_own_path() {
    let mock = Mock::start_with_metrics(|request| match request.head.split(' ').nth(1).unwrap() {
        "/prometheus/metrics" => page("trtllm_num_requests_waiting 3\n"),
        "/metrics" | "/v1/models" => json_reply(200, &json!([])),
        _ => stream(&[5, 5]),
    });
    let dir = TestDir::new();
    dir.run(&format!("run {} {RUN}", mock.url())).exits(0);
    assert_eq!(dir.report()["steps"][0]["server"]["waiting"], 3.0);
    assert!(!warning_codes(&dir.report()).contains(&"metrics_failed"));
}

struct Sources {
    outcome: Outcome,
    target: Mock,
    gpus: Mock,
    hung_url: String,
    closed_url: String,
}

/// A run that reads metrics from its target, from DCGM, from a server that hangs, and from a closed port.
static SOURCES: Shared<Sources> = Shared::new(|| {
    Fixture::new(|dir| {
        let target = server_with_metrics(|_| page("tgi_queue_size 1"));
        let gpus = server_with_metrics(|_| page("DCGM_FI_DEV_POWER_USAGE{UUID=\"a\"} 300"));
        let gpus_url = format!("me:hunter22@{}/metrics?token=abcdefgh", gpus.url());
        let hung_url = server_with_metrics(|_| vec![Action::Wait(60_000)]).url();
        let closed_url = format!("127.0.0.1:{}", free_port());
        let flags = [&target.url(), &gpus_url, &hung_url, &closed_url]
            .map(|url| format!(" --metrics-url {url}"))
            .concat();
        let mut command = dir.command(&format!("run {} {RUN} --header X-Tenant:acme{flags}", target.url()));
        let outcome = finish(command.env("LOADLINE_API_KEY", "sk-0123456789"));
        Sources { outcome, target, gpus, hung_url, closed_url }
    })
});

#[test]
fn a_source_that_fails_is_only_warned_of() {
    let Sources { outcome, hung_url, closed_url, .. } = &SOURCES.value;
    let warnings = SOURCES.dir().report()["warnings"].to_string();
    assert!(warnings.contains(hung_url) && warnings.contains("metrics_failed"));
    outcome.clone().exits(0).prints(&wording::scrapes_failed(closed_url));
}

#[test]
fn several_sources_fill_one_report() {
    let server = &SOURCES.dir().report()["steps"][0]["server"];
    assert_eq!([number(&server["waiting"]), number(&server["gpu_watts"])], [1.0, 300.0]);
}

#[test]
fn only_the_target_gets_the_key_and_the_headers() {
    assert!(SOURCES.value.target.scrapes()[0].head.contains("Bearer sk-0123456789"));
    let head = &SOURCES.value.gpus.scrapes()[0].head;
    assert!(
        head.contains("authorization: Basic ") && !head.contains("sk-0") && !head.contains("acme"),
        "{head}"
    );
}

#[test]
fn the_credentials_of_a_metrics_url_are_not_saved() {
    let dir = SOURCES.dir();
    for file in ["plan.toml", "events.jsonl", "report.json"].map(|name| dir.read(&format!("run/{name}"))) {
        assert!(!file.contains("hunter22") && !file.contains("abcdefgh"), "{file}");
    }
}
