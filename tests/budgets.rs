//! Stage times, ceilings and tracing, from a server's headers to the report.

use serde_json::{Value, json};

use crate::support::fixture::{Fixture, Shared};
use crate::support::mock::{Mock, Request, stream, with_header, with_model_list};
use crate::support::{TestDir, warning_codes};
use crate::wording;

pub const BUDGET: &str =
    "--slo ttft=20s --budget auth=100ms,route=25ms --budget-note route=<b>Platform|Shorten";

/// Runs six requests against a server that times its stages, and that names two replicas in turn.
pub fn timed_run(dir: &TestDir, flags: &str) -> Mock {
    let turn = std::sync::atomic::AtomicUsize::new(0);
    let mock = Mock::start(with_model_list(move |_| {
        let replica = ["<i>a", "b"][turn.fetch_add(1, std::sync::atomic::Ordering::Relaxed) % 2];
        let headers =
            format!("Server-Timing: auth;dur=20, Route;dur=30, prefill;dur=5\r\nX-Replica: {replica}");
        with_header(&headers, stream(&[60, 1, 1]))
    }));
    dir.run(&format!("run {} --concurrency 1 --requests 6 --output-tokens 3 --out run {flags}", mock.url()))
        .exits(0);
    mock
}

fn header<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

fn column(report: &Value, key: &str) -> Value {
    report["steps"][0]["budget"].as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

static BUDGETED: Shared<Mock> = Shared::new(|| Fixture::new(|dir| timed_run(dir, BUDGET)));

#[test]
fn server_timing_fills_the_worksheet() {
    let saved = BUDGETED.dir().report();
    assert_eq!(column(&saved, "stage"), json!(["auth", "route", "execution", "unexplained"]));
    assert_eq!(column(&saved, "headroom_ms"), json!([80.0, -5.0, 19870.0, null]));
    assert_eq!(saved["cold_start"]["measured"], false);
}

#[test]
fn the_terminal_names_the_stage_over_its_ceiling_and_its_owner() {
    let dir = BUDGETED.dir();
    dir.run("report run")
        .exits(0)
        .prints(wording::CEILING_BROKEN)
        .prints("<b>Platform")
        .prints(wording::END_OF_TIMING);
}

#[test]
fn report_takes_other_ceilings_and_keeps_the_owners() {
    let dir = BUDGETED.dir();
    let other = dir.run("report run --budget route=40ms --json").exits(0).json();
    assert_eq!(
        (column(&other, "ceiling_ms"), &column(&other, "owner")[1]),
        (json!([null, 40.0, 19960.0, null]), &json!("<b>Platform"))
    );
}

#[test]
fn a_margin_suggests_ceilings_from_one_step() {
    let dir = BUDGETED.dir();
    dir.run("report run --step 1 --budget-margin 10%")
        .exits(0)
        .prints("--budget 'auth=22ms,route=33ms'")
        .prints(wording::SLOWEST_REQUESTS);
    dir.run("report run --step 1 --budget-margin 100%").exits(0).prints("auth=40ms,route=60ms");
}

#[test]
fn ceilings_that_fill_the_slo_are_refused() {
    let dir = BUDGETED.dir();
    dir.run("report run --budget route=20s").exits(2).prints(wording::BUDGET_SPENT);
}

#[test]
fn an_unknown_step_is_refused() {
    let dir = BUDGETED.dir();
    dir.run("report run --step 7").exits(2).prints(wording::UNKNOWN_STEP);
}

#[test]
fn an_slo_that_the_saved_ceilings_fill_is_warned_of() {
    let dir = BUDGETED.dir();
    assert!(warning_codes(&dir.run("report run --slo ttft=125ms --json").json()).contains(&"budget_spent"));
}

#[test]
fn the_worksheet_is_exported_as_markdown() {
    let dir = BUDGETED.dir();
    dir.run("report run --export markdown").exits(0).prints(wording::WORKSHEET_ROW);
}

#[test]
fn other_ceilings_leave_the_saved_report_as_it_was() {
    let dir = BUDGETED.dir();
    let saved = dir.report();
    for flags in
        ["--budget route=40ms", "--step 1 --budget-margin 10%", "--slo ttft=125ms", "--export markdown"]
    {
        dir.run(&format!("report run {flags}"));
        assert_eq!(dir.report(), saved, "{flags}");
    }
}

static TRACED: Shared<Mock> =
    Shared::new(|| Fixture::new(|dir| timed_run(dir, "--no-probe --record-header X-Replica")));

#[test]
fn the_server_and_the_record_share_a_requests_id() {
    let (dir, mock) = (TRACED.dir(), &TRACED.value);
    for (request, record) in mock.posts().iter().zip(dir.records()) {
        let parts: Vec<&str> = header(request, "traceparent").unwrap().split('-').collect();
        assert_eq!(parts.iter().map(|part| part.len()).collect::<Vec<_>>(), [2, 32, 16, 2]);
        assert_eq!(
            (record["request_id"].as_str(), header(request, "x-request-id")),
            (Some(parts[1]), Some(parts[1]))
        );
    }
}

#[test]
fn ids_are_unique_and_name_the_slowest_requests() {
    let dir = TRACED.dir();
    let ids: std::collections::BTreeSet<String> =
        dir.records().iter().map(|record| record["request_id"].to_string()).collect();
    let step = &dir.report()["steps"][0];
    assert!(ids.len() == 6 && ids.contains(&step["slowest"][0]["request_id"].to_string()));
}

#[test]
fn a_recorded_header_splits_the_figures() {
    let step = &TRACED.dir().report()["steps"][0];
    let splits = step["by_header"]["x-replica"].as_array().unwrap().iter();
    assert_eq!(
        splits.map(|split| json!([split["value"], split["requests"]["ok"]])).collect::<Value>(),
        json!([["<i>a", 3], ["b", 3]])
    );
}

#[test]
fn the_users_request_id_replaces_loadlines() {
    let mock = timed_run(&TestDir::new(), "--header X-Request-Id:mine");
    assert!(
        mock.posts().iter().all(|request| header(request, "x-request-id") == Some("mine")
            && header(request, "traceparent").is_some())
    );
}

#[test]
fn request_ids_can_be_turned_off() {
    let mock = timed_run(&TestDir::new(), "--no-request-ids");
    assert!(
        mock.posts()
            .iter()
            .all(|request| header(request, "x-request-id").or(header(request, "traceparent")).is_none())
    );
}
