//! Patterns and retries on the real clock.

use std::sync::Mutex;
use std::time::Instant;

use serde_json::json;

use crate::support::mock::{Mock, listing, stream, whole, with_header};
use crate::support::{Desk, number, sim};

#[test]
fn a_pattern_is_a_step_for_each_segment_with_the_recovery_on_the_last() {
    let (desk, (_server, url)) = (Desk::new(), sim("--slots 2 --ttft-ms 100"));
    let load = "--pattern 4:1s,60:1s,4:8s --arrival constant --output-tokens 1 --slo ttft=1s --warmup 0s";
    desk.run(&format!("run {url} {load} --out run"))
        .exits(3)
        .says("after the burst of 60 req/s")
        .says("queues without bound");
    let report = desk.report();
    let steps = report["steps"].as_array().unwrap();
    assert_eq!(
        steps.iter().map(|step| json!([step["kind"], step["requests"]["ok"]])).collect::<Vec<_>>(),
        [4, 60, 32].map(|ok| json!(["pattern", ok]))
    );
    // The backlog of 40 falls by 16 a second, to the 18 that the limit allows.
    assert!((1.0..4.0).contains(&number(&steps[2]["recovery_s"])), "{}", steps[2]["recovery_s"]);
    assert_eq!(desk.bodies(load).len(), 96);
}

#[test]
fn a_retry_waits_as_the_server_asked_and_repeats_the_body_under_a_new_id() {
    let times = std::sync::Arc::new(Mutex::new(Vec::new()));
    let seen = times.clone();
    let mock = Mock::start(listing(move |_| {
        let mut seen = seen.lock().unwrap();
        seen.push(Instant::now());
        if seen.len() == 1 { with_header("Retry-After: 1", whole(429, &json!({}))) } else { stream(&[1, 1]) }
    }));
    let desk = Desk::new();
    let flags =
        "--concurrency 1 --requests 2 --no-probe --retries 2 --backoff 1ms --slo ttft=900ms --out run";
    desk.run(&format!("run {} {flags}", mock.url())).exits(3).says("1 on top of 2 first attempts");
    let (times, posts, records) = (times.lock().unwrap(), mock.posts(), desk.records());
    assert!(
        (times[1] - times[0]).as_secs_f64() >= 1.0
            && posts[0].body == posts[1].body
            && posts[0].head != posts[1].head
    );
    let lines: Vec<_> =
        records.iter().map(|own| json!([own["id"], own["attempt"], own["outcome"]])).collect();
    assert_eq!(lines, [json!([0, 0, "error"]), json!([0, 1, "ok"]), json!([1, 0, "ok"])]);
    let step = &desk.report()["steps"][0];
    assert_eq!(
        json!([
            step["requests"]["ok"],
            step["requests"]["error"],
            step["attempts"]["shed"],
            step["attainment"]
        ]),
        json!([2, 0, 1, 0.5])
    );
    assert_eq!(desk.bodies("--trace run/requests.jsonl").len(), 2);
}

#[test]
fn flags_that_contradict_each_other_or_would_keep_a_secret_are_refused() {
    for (flags, cause) in [
        ("--pattern 5:1s --duration 3s", "a pattern says how long"),
        ("--pattern 5:1s,50:1s --max-rate 10", "above max_rate"),
        ("--rate 1 --no-retry-jitter", "no effect without --retries"),
        ("--rate 1 --retries 101", "retries is too large"),
        ("--rate 1 --record-header Set-Cookie", "may hold a credential"),
        ("--rate 1 --record-header x-api-key", "may hold a credential"),
        ("--rate 5 --max-rate 5 --retries 1", "no room for retries"),
        ("--rate 1 --metrics-url ftp://x", "a metrics URL cannot be read"),
        ("--rate 1 --metrics-url x:1 --metrics-url x:1/metrics", "twice"),
        ("--rate 1 --slo ttft=1s --budget other:auth=1ms", "not a class"),
    ] {
        Desk::new().run(&format!("run sim --dry-run {flags}")).exits(2).says(cause);
    }
}
