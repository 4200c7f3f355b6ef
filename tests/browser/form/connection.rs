//! The form's check of the server, and the messages about it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::{KEY_FIELD, REFUSAL, open_form, open_server, server_with_a_key, wait_until_gone};
use crate::browser::start;
use crate::support::mock::{Mock, json_reply, stream, with_header, with_model_list};
use crate::support::{TestDir, wait_for};

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_key_is_asked_for_and_goes_to_no_other_server() {
    let guarded = Mock::start(|request| {
        match (request.head.contains("Bearer right"), request.head.starts_with("GET")) {
            (false, _) => json_reply(401, &json!({"error": "<b id=hit>no key</b>"})),
            (true, true) => json_reply(200, &json!({"data": [{"id": "a"}, {"id": "<i id=hit>b"}]})),
            (true, false) => stream(&[1, 1]),
        }
    });
    let (dir, other) = (TestDir::new(), Mock::start(|_| json_reply(404, &json!({}))));
    let (ui, browser) = start(&dir);
    browser.go(&ui.link);
    browser.fill("#target", &format!("{}\t", guarded.url()));
    browser.wait_for_text("#connection", "<b id=hit>no key</b>");
    browser.fill(".check [type=password]", "right\n");
    browser.click(".check option", "<i id=hit>b");
    browser.wait_for_text(".check", "TTFT");
    browser.wait_for_text(".command", "--model '<i id=hit>b'");
    assert!(browser.texts("#hit").is_empty() && !dir.path("results").exists());

    browser.click("summary", "Advanced");
    browser.fill("#header", "X-Api-Key: secret\nX-Team: a");
    browser.fill("#target", &format!("{}\t", other.url()));
    browser.wait_for_text("#connection", "HTTP 404");
    browser.wait_for_text("#cleared-secrets", "");
    let heads: String = other.requests().into_iter().map(|request| request.head).collect();
    assert!(heads.contains("x-team") && !heads.contains("authorization") && !heads.contains("x-api-key"));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn enter_in_the_url_field_checks_the_connection() {
    let (dir, server) = (TestDir::new(), open_server());
    let (_ui, browser) = open_form(&dir);
    browser.fill("#target", &format!("{}\n", server.url()));
    wait_for(60, || !server.posts().is_empty());
    browser.wait_for_text(".check.good", "TTFT");
    assert_eq!(browser.texts("#start"), ["Start"]);
    assert!(!dir.path("results").exists());
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn enter_in_any_other_field_starts_no_run() {
    let dir = TestDir::new();
    let (_ui, browser) = open_form(&dir);
    for field in ["#output-tokens", super::TTFT_LIMIT, "[name=mode]"] {
        browser.send(field, "\n");
        assert_eq!(browser.texts("#start"), ["Start"], "{field}");
    }
    assert!(!dir.path("results").exists());
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_401_goes_away_after_the_right_key() {
    let (dir, server) = (TestDir::new(), server_with_a_key());
    let (_ui, browser) = open_form(&dir);
    browser.fill("#target", &format!("{}\n", server.url()));
    browser.wait_for_text("#connection", "401");
    browser.click("#start", "");
    browser.wait_for_text(REFUSAL, "401");
    browser.fill(KEY_FIELD, "right\n");
    browser.wait_for_text(".check.good", "");
    assert!(!browser.texts("main")[0].contains("HTTP 401") && browser.texts(REFUSAL).is_empty());
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_connection_and_the_refusal_follow_a_server_that_goes_down_and_comes_back() {
    let is_down = Arc::new(AtomicBool::new(false));
    let (answer, seen_down) = (with_model_list(|_| stream(&[1, 1])), is_down.clone());
    let server = Mock::start(move |request| match seen_down.load(Ordering::Relaxed) {
        true => json_reply(404, &json!({})),
        false => answer(request),
    });
    let dir = TestDir::new();
    let (_ui, browser) = open_form(&dir);
    browser.fill("#target", &format!("{}\n", server.url()));
    wait_for(60, || !server.posts().is_empty());
    browser.wait_for_text(".check.good", "TTFT");
    is_down.store(true, Ordering::Relaxed);
    browser.click("#start", "");
    browser.wait_for_text(REFUSAL, "404");
    browser.wait_for_text("#connection", "404");
    is_down.store(false, Ordering::Relaxed);
    browser.click(".check button", "");
    browser.wait_for_text(".check.good", "");
    wait_until_gone(&browser, REFUSAL);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_messages_about_another_run_come_and_go_with_that_run() {
    let dir = TestDir::new();
    let (ui, browser) = open_form(&dir);
    let _run = dir.start("run sim --rate 2 --duration 5m --out results/one");
    browser.wait_for_text("#running a", "The simulated server");
    browser.click("#start", "");
    browser.wait_for_text(REFUSAL, "");
    ui.request("POST /api/runs/one/stop").json();
    wait_until_gone(&browser, "#running");
    wait_until_gone(&browser, REFUSAL);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_form_leads_to_a_paid_apis_limit() {
    let paid = Mock::start(with_model_list(|_| with_header("x-ratelimit-remaining-tokens: 9", stream(&[0]))));
    let dir = TestDir::new();
    let (_ui, browser) = open_form(&dir);
    browser.fill("#target", &format!("{}\t", paid.url()));
    browser.click("#metered button", "");
    assert_eq!(browser.eval("document.activeElement.id"), "max-total-tokens");
    browser.fill("#max-total-tokens", "20k");
    browser.wait_for_text(".command", "--max-total-tokens 20000");
    assert!(browser.texts("#metered").is_empty());
}
