//! Patterns and retries on the real clock.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::json;

use crate::support::fixture::{Fixture, Shared};
use crate::support::mock::{Mock, Request, json_reply, stream, with_header, with_model_list};
use crate::support::{Outcome, TestDir, sim};
use crate::wording;

const PATTERN: &str =
    "--pattern 4:1s,60:1s,4:8s --arrival constant --output-tokens 1 --slo ttft=1s --warmup 0s";

#[test]
fn a_pattern_has_a_step_for_each_segment_and_the_recovery_on_the_last() {
    let (dir, (_server, url)) = (TestDir::new(), sim("--slots 2 --ttft-ms 100"));
    dir.run(&format!("run {url} {PATTERN} --out run"))
        .exits(3)
        .prints(wording::AFTER_THE_BURST)
        .prints(wording::UNBOUNDED_QUEUE);
    let report = dir.report();
    let steps = report["steps"].as_array().unwrap();
    assert_eq!(
        steps.iter().map(|step| json!([step["kind"], step["requests"]["ok"]])).collect::<Vec<_>>(),
        [4, 60, 32].map(|ok| json!(["pattern", ok]))
    );
    // `shared/tests/logic/end_to_end.rs` checks the time of this recovery in virtual time.
    assert!(steps[2]["recovery_s"].is_number(), "{}", steps[2]);
}

#[test]
fn the_dry_run_of_a_pattern_has_every_segment() {
    let dir = TestDir::new();
    assert_eq!(dir.bodies(PATTERN).len(), 96);
}

struct Retried {
    outcome: Outcome,
    posts: Vec<Request>,
    arrivals: Vec<Instant>,
}

/// A run of two requests. The first attempt is told to come back in a second, which misses the SLO.
static RETRIED: Shared<Retried> = Shared::new(|| {
    Fixture::new(|dir| {
        let arrivals = Arc::new(Mutex::new(Vec::new()));
        let log = arrivals.clone();
        let mock = Mock::start(with_model_list(move |_| {
            let mut log = log.lock().unwrap();
            log.push(Instant::now());
            if log.len() == 1 {
                with_header("Retry-After: 1", json_reply(429, &json!({})))
            } else {
                stream(&[1, 1])
            }
        }));
        let flags = "--concurrency 1 --requests 2 --no-probe --retries 2 --backoff 1ms --slo ttft=900ms";
        let outcome = dir.run(&format!("run {} {flags} --out run", mock.url()));
        Retried { outcome, posts: mock.posts(), arrivals: arrivals.lock().unwrap().clone() }
    })
});

#[test]
fn a_retry_waits_as_long_as_the_server_asked() {
    let arrivals = &RETRIED.value.arrivals;
    assert!((arrivals[1] - arrivals[0]).as_secs_f64() >= 1.0);
}

#[test]
fn a_retry_repeats_the_body_under_a_new_id() {
    let posts = &RETRIED.value.posts;
    assert_eq!(posts[0].body, posts[1].body);
    assert_ne!(posts[0].head, posts[1].head);
}

#[test]
fn each_attempt_has_a_record() {
    let records = RETRIED.dir().records();
    let attempts = records.iter().map(|record| json!([record["id"], record["attempt"], record["outcome"]]));
    assert_eq!(
        attempts.collect::<Vec<_>>(),
        [json!([0, 0, "error"]), json!([0, 1, "ok"]), json!([1, 0, "ok"])]
    );
}

#[test]
fn a_retried_request_counts_once_and_its_wait_misses_the_slo() {
    RETRIED.value.outcome.clone().exits(3).prints(wording::ONE_RETRY);
    let step = &RETRIED.dir().report()["steps"][0];
    assert_eq!([&step["requests"]["ok"], &step["requests"]["error"], &step["attempts"]["shed"]], [2, 0, 1]);
    assert_eq!(step["attainment"], 0.5);
}

#[test]
fn a_replay_leaves_out_the_retries() {
    assert_eq!(RETRIED.dir().bodies("--trace run/requests.jsonl").len(), 2);
}
