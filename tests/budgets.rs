//! Stage times, ceilings and tracing, from a server's headers to the report.

use serde_json::{Value, json};

use crate::support::mock::{Mock, Request, listing, stream, with_header};
use crate::support::{Desk, warning_codes};

pub const BUDGET: &str =
    "--slo ttft=20s --budget auth=100ms,route=25ms --budget-note route=<b>Platform|Shorten";

/// A run of six requests, on two replicas.
pub fn timed_run(desk: &Desk, flags: &str) -> Mock {
    let turn = std::sync::atomic::AtomicUsize::new(0);
    let mock = Mock::start(listing(move |_| {
        let replica = ["<i>a", "b"][turn.fetch_add(1, std::sync::atomic::Ordering::Relaxed) % 2];
        let headers =
            format!("Server-Timing: auth;dur=20, Route;dur=30, prefill;dur=5\r\nX-Replica: {replica}");
        with_header(&headers, stream(&[60, 1, 1]))
    }));
    desk.run(&format!("run {} --concurrency 1 --requests 6 --output-tokens 3 --out run {flags}", mock.url()))
        .exits(0);
    mock
}

fn header<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

fn column(report: &Value, key: &str) -> Value {
    report["steps"][0]["budget"].as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn server_timing_fills_the_worksheet_and_report_changes_its_ceilings() {
    let desk = Desk::new();
    timed_run(&desk, BUDGET);
    let saved = desk.report();
    assert_eq!(column(&saved, "stage"), json!(["auth", "route", "execution", "unexplained"]));
    assert_eq!(column(&saved, "headroom_ms"), json!([80.0, -5.0, 19870.0, null]));
    assert_eq!(saved["cold_start"]["measured"], false);
    desk.run("report run")
        .exits(0)
        .says("route first breaks its ceiling at 1 user")
        .says("<b>Platform")
        .says("rendering is not included");

    let other = desk.run("report run --budget route=40ms --json").exits(0).json();
    assert_eq!(
        (column(&other, "ceiling_ms"), &column(&other, "owner")[1]),
        (json!([null, 40.0, 19960.0, null]), &json!("<b>Platform"))
    );
    desk.run("report run --step 1 --budget-margin 10%")
        .exits(0)
        .says("--budget 'auth=22ms,route=33ms'")
        .says("Slowest requests");
    desk.run("report run --step 1 --budget-margin 100%").exits(0).says("auth=40ms,route=60ms");
    desk.run("report run --budget route=20s").exits(2).says("leaves nothing");
    desk.run("report run --step 7").exits(2).says("not a step of this run");
    assert!(warning_codes(&desk.run("report run --slo ttft=125ms --json").json()).contains(&"budget_spent"));
    desk.run("report run --export markdown").exits(0).says(
        "| route | Access to replica chosen | Server | 25 | 30.0 | −5.00 | Over, 120% | &lt;b&gt;Platform |",
    );
    assert_eq!(desk.report(), saved);
}

#[test]
fn each_request_has_an_id_of_its_own_that_the_server_and_the_record_share() {
    let desk = Desk::new();
    let mock = timed_run(&desk, "--no-probe --record-header X-Replica");
    for (request, record) in mock.posts().iter().zip(desk.records()) {
        let parts: Vec<&str> = header(request, "traceparent").unwrap().split('-').collect();
        assert_eq!(parts.iter().map(|part| part.len()).collect::<Vec<_>>(), [2, 32, 16, 2]);
        assert_eq!(
            (record["request_id"].as_str(), header(request, "x-request-id")),
            (Some(parts[1]), Some(parts[1]))
        );
    }
    let ids: std::collections::BTreeSet<String> =
        desk.records().iter().map(|record| record["request_id"].to_string()).collect();
    let step = &desk.report()["steps"][0];
    assert!(ids.len() == 6 && ids.contains(&step["slowest"][0]["request_id"].to_string()));
    let splits = step["by_header"]["x-replica"].as_array().unwrap().iter();
    assert_eq!(
        splits.map(|own| json!([own["value"], own["requests"]["ok"]])).collect::<Value>(),
        json!([["<i>a", 3], ["b", 3]])
    );
}

#[test]
fn the_users_own_id_goes_first_and_ids_can_be_turned_off() {
    let own = timed_run(&Desk::new(), "--header X-Request-Id:mine");
    assert!(
        own.posts().iter().all(|request| header(request, "x-request-id") == Some("mine")
            && header(request, "traceparent").is_some())
    );
    let none = timed_run(&Desk::new(), "--no-request-ids");
    assert!(
        none.posts()
            .iter()
            .all(|request| header(request, "x-request-id").or(header(request, "traceparent")).is_none())
    );
}
