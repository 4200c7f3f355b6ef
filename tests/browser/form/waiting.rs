//! A run that waits for its server.

use serde_json::json;

use super::{open_form, wait_until_gone};
use crate::browser::start;
use crate::support::mock::{Mock, json_reply};
use crate::support::{Process, TestDir};

const WAITING: &str = ".runs .waiting";

/// A server that is still loading its model.
fn loading_server() -> Mock {
    Mock::start(|_| json_reply(503, &json!({"error": "loading"})))
}

fn wait_in_a_terminal(dir: &TestDir, server: &Mock) -> Process {
    dir.start(&format!("sweep {} --wait 5m", server.url()))
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_waiting_start_is_listed_after_a_reload_and_can_be_cancelled() {
    let (dir, server) = (TestDir::new(), loading_server());
    let (ui, browser) = open_form(&dir);
    browser.fill("#target", &format!("{}\n", server.url()));
    browser.click("summary", "Advanced");
    browser.fill("#wait", "5m");
    browser.click("#start", "");
    browser.wait_for_text(".launch button", "Cancel");
    browser.reload();
    browser.wait_for_text("#waiting", &server.url());
    browser.click("nav a", "Runs");
    browser.wait_for_text(WAITING, &server.url());
    browser.click(".waiting button", "Cancel");
    browser.wait_for_text(".empty", "");
    assert_eq!(ui.request("GET /api/starting").json(), json!([]));
    assert!(server.posts().is_empty() && !dir.path("results").exists());
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_start_from_a_terminal_is_listed_and_can_be_cancelled() {
    let (dir, server) = (TestDir::new(), loading_server());
    let mut run = wait_in_a_terminal(&dir, &server);
    let (_ui, browser) = open_form(&dir);
    browser.click("nav a", "Runs");
    browser.click(".waiting button", "Cancel");
    assert_eq!(run.status_within(60), Some(130));
    wait_until_gone(&browser, WAITING);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_form_names_a_waiting_start_and_cancels_it() {
    let (dir, server) = (TestDir::new(), loading_server());
    let mut run = wait_in_a_terminal(&dir, &server);
    let (_ui, browser) = open_form(&dir);
    browser.click("#waiting button", "Cancel");
    assert_eq!(run.status_within(60), Some(130));
    wait_until_gone(&browser, "#waiting");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_viewer_sees_a_waiting_start_but_cannot_cancel_it() {
    let (dir, server) = (TestDir::new(), loading_server());
    let _run = wait_in_a_terminal(&dir, &server);
    let (ui, browser) = start(&dir);
    browser.go(&ui.view_link);
    browser.wait_for_text(WAITING, &server.url());
    assert!(browser.texts(".waiting button").is_empty());
}
