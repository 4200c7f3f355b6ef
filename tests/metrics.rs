//! Reading a server's metrics beside the load.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;

use crate::support::mock::{Act, Mock, stream, whole};
use crate::support::{Desk, finish, free_port, number, warning_codes};

const RUN: &str = "--model m --rate 10 --duration 4s --output-tokens 2 --out run";

fn page(text: &str) -> Vec<Act> {
    vec![Act::Write(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{text}", text.len()))]
}

fn serving(metrics: impl Fn(u64) -> Vec<Act> + Send + Sync + 'static) -> Mock {
    let scrapes = AtomicU64::new(0);
    Mock::start_with_metrics(move |request| match request.head.split(' ').nth(1).unwrap() {
        path if path.contains("/metrics") => metrics(scrapes.fetch_add(1, Relaxed)),
        path if path.ends_with("/models") => whole(404, &json!({})),
        _ => stream(&[5, 5]),
    })
}

#[test]
fn the_targets_metrics_are_found_from_its_url_alone_and_fill_the_worksheet() {
    let queue = "vllm:request_queue_time_seconds";
    let mock = serving(move |nth| {
        page(&format!("vllm:num_requests_waiting 3\n{queue}_sum {nth}\n{queue}_count {}\n", nth * 4))
    });
    let desk = Desk::new();
    desk.run(&format!("run {}/team/v1 {RUN}", mock.url())).exits(0).says("3 waiting, 250 ms in the queue");
    let rows = desk.report()["steps"][0]["budget"].take();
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
        let (mock, desk) = (serving(|_| whole(404, &json!({}))), Desk::new());
        desk.run(&format!("run {} {RUN} {flag}", mock.url())).exits(0);
        assert!(mock.scrapes().len() == asked && !warning_codes(&desk.report()).contains(&"metrics_failed"));
    }
}

#[test]
fn tensorrt_llms_metrics_are_found_at_their_own_path() {
    let mock = Mock::start_with_metrics(|request| match request.head.split(' ').nth(1).unwrap() {
        "/prometheus/metrics" => page("trtllm_num_requests_waiting 3\n"),
        "/metrics" | "/v1/models" => whole(200, &json!([])),
        _ => stream(&[5, 5]),
    });
    let desk = Desk::new();
    desk.run(&format!("run {} {RUN}", mock.url())).exits(0);
    assert_eq!(desk.report()["steps"][0]["server"]["waiting"], 3.0);
    assert!(!warning_codes(&desk.report()).contains(&"metrics_failed"));
}

#[test]
fn no_source_fails_the_run_or_gets_a_key_that_is_not_its_own() {
    let target = serving(|_| page("tgi_queue_size 1"));
    let gpus = serving(|_| page("DCGM_FI_DEV_POWER_USAGE{UUID=\"a\"} 300"));
    let (hung, desk) = (serving(|_| vec![Act::Wait(60_000)]), Desk::new());
    let urls = [
        target.url(),
        format!("me:hunter22@{}/metrics?token=abcdefgh", gpus.url()),
        hung.url(),
        format!("127.0.0.1:{}", free_port()),
    ];
    let flags: String = urls.iter().map(|url| format!(" --metrics-url {url}")).collect();
    let mut command = desk.command(&format!("run {} {RUN} --header X-Tenant:acme{flags}", target.url()));
    finish(command.env("LOADLINE_API_KEY", "sk-0123456789"))
        .exits(0)
        .says(&format!("of the metrics of {} failed", urls[3]));

    let report = desk.report();
    assert!(report["warnings"].to_string().contains(&format!("metrics of {}", hung.url())));
    assert_eq!(
        [
            number(&report["steps"][0]["server"]["waiting"]),
            number(&report["steps"][0]["server"]["gpu_watts"])
        ],
        [1.0, 300.0]
    );
    assert!(target.scrapes()[0].head.contains("Bearer sk-0123456789"));
    let other = &gpus.scrapes()[0].head;
    assert!(
        other.contains("authorization: Basic ") && !other.contains("sk-0") && !other.contains("acme"),
        "{other}"
    );
    for file in ["plan.toml", "events.jsonl", "report.json"].map(|name| desk.read(&format!("run/{name}"))) {
        assert!(!file.contains("hunter22") && !file.contains("abcdefgh"), "{file}");
    }
}
