//! What the form keeps, and the credentials that it never stores.

use serde_json::json;

use super::{
    KEY_FIELD, TTFT_LIMIT, choose_kind, open_form, open_server, server_with_a_key, value, wait_until_gone,
};
use crate::support::browser::Browser;
use crate::support::mock::{Mock, json_reply, stream};
use crate::support::ui::Ui;
use crate::support::{TestDir, wait_for};

const CLASS: &str = "[aria-label=Class] label";
const SERVER_KIND: &str = "[aria-label='Kind of server'] label";
const MISSING: &str = "#missing-secrets";

/// The value of every control on the page.
fn controls(browser: &Browser) -> serde_json::Value {
    browser.wait_for_text("#start", "");
    browser.eval("[...document.querySelectorAll('input, textarea, select')].map((it) => [it.id, it.value, it.checked])")
}

/// All that the browser has stored for the app.
fn stored(browser: &Browser) -> String {
    browser
        .eval("JSON.stringify([localStorage, sessionStorage, document.cookie, history.state, location.href])")
        .to_string()
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_reload_back_and_another_page_keep_every_field() {
    let dir = TestDir::new();
    dir.write("rows.txt", "one\ntwo\n");
    let (_ui, browser) = open_form(&dir);
    choose_kind(&browser, "Batch");
    browser.fill("#engine", "one=sim\ntwo=vllm:");
    browser.fill("#batch-size", "1,x");
    browser.click("#add-class", "");
    browser.click(".choices label", "From a file");
    browser.send("#data-upload", dir.path("rows.txt").to_str().unwrap());
    browser.wait_for_text("#data-findings", "2 prompts");
    browser.click("summary", "Advanced");
    browser.fill("#extra-body", r#"{"max_tokens": 5, "top_p": "#);
    browser.fill("#tokenizer", "./half-typed");
    let typed = controls(&browser);

    browser.reload();
    assert_eq!(controls(&browser), typed);
    browser.wait_for_text("#data-findings", "2 prompts");
    browser.click("nav a", "Runs");
    browser.wait_for_text("h1", "Runs");
    browser.back();
    assert_eq!(controls(&browser), typed);
    browser.click("nav a", "Compare");
    browser.wait_for_text("h1", "Compare");
    browser.click("nav a", "New run");
    assert_eq!(controls(&browser), typed);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn an_objective_that_is_not_valid_yet_is_kept_across_classes_and_a_reload() {
    let dir = TestDir::new();
    let (_ui, browser) = open_form(&dir);
    browser.click("#add-class", "");
    browser.fill(TTFT_LIMIT, "soon");
    browser.click(CLASS, "default");
    browser.wait_for_text("#class-name-error", "class-2");
    assert_eq!(value(&browser, TTFT_LIMIT), "450");
    browser.reload();
    browser.click(CLASS, "class-2");
    wait_for(60, || value(&browser, TTFT_LIMIT) == "soon");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn no_credential_reaches_the_browsers_storage() {
    let dir = TestDir::new();
    let (_ui, browser) = open_form(&dir);
    let server = server_with_a_key();
    browser.fill("#target", &format!("http://me:PRIVATE1@{}/v1?team=a&sig=PRIVATE2\n", server.url()));
    browser.fill(KEY_FIELD, "PRIVATE3-the-key");
    browser.click("summary", "Advanced");
    browser.fill("#header", "X-Team: a\nX-Api-Key: PRIVATE4\nAuthorization PRIVATE5");
    browser.fill("#extra-body", r#"{"top_p": 1, "api_key": "PRIVATE6"#);
    browser.fill("#metrics-url", "http://me:PRIVATE7");
    browser.fill("#label", "note=PRIVATE3-the-key\nlast=1");
    wait_for(60, || stored(&browser).contains("last=1"));
    assert!(!stored(&browser).contains("PRIVATE"), "{}", stored(&browser));

    browser.reload();
    assert_eq!(value(&browser, "#target"), format!("http://{}/v1?team=a", server.url()));
    assert_eq!(value(&browser, "#header"), "X-Team: a");
    for name in ["API key", "X-Api-Key", "user and password", "sig"] {
        browser.wait_for_text(MISSING, name);
    }
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_choice_of_the_runners_key_outlives_a_reload_but_not_a_change_of_server() {
    let (dir, server, other) = (TestDir::new(), server_with_a_key(), server_with_a_key());
    let ui = Ui::spawn(dir.command("ui --no-open --port 0").env("LOADLINE_API_KEY", "right"));
    let browser = Browser::start(&dir.path("downloads"));
    browser.go(&ui.link);
    browser.fill("#target", &format!("{}\n", server.url()));
    browser.click(".check [type=checkbox]", "");
    browser.wait_for_text(".check.good", "");
    browser.reload();
    browser.wait_for_text(".check.good", "");
    browser.fill("#target", &other.url());
    browser.reload();
    browser.wait_for_text("#connection", "401");
    assert!(other.requests().iter().all(|request| !request.head.contains("right")));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_damaged_stored_form_gives_the_default_form() {
    let dir = TestDir::new();
    let (_ui, browser) = open_form(&dir);
    browser.wait_for_text(".check.good", "");
    let default = controls(&browser);
    for damaged in ["{\"mode\": \"sw", "{\"mode\": \"sweep\", \"classes\": 7}"] {
        browser.eval(&format!("localStorage.form = sessionStorage.form = {}", json!(damaged)));
        browser.reload();
        browser.wait_for_text(".check.good", "");
        assert_eq!(controls(&browser), default);
    }
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_reset_gives_the_default_form_even_after_a_reload() {
    let dir = TestDir::new();
    let (_ui, browser) = open_form(&dir);
    browser.fill(TTFT_LIMIT, "1");
    browser.click("#add-class", "");
    browser.click("#reset", "");
    browser.answer_dialog(true);
    wait_until_gone(&browser, CLASS);
    browser.reload();
    assert_eq!(value(&browser, TTFT_LIMIT), "450");
    assert!(browser.texts(CLASS).is_empty());
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_switch_to_the_simulator_and_back_keeps_the_url_the_model_and_the_workload() {
    let server = Mock::start(|request| match request.head.starts_with("GET") {
        true => json_reply(200, &json!({"data": [{"id": "small"}, {"id": "large"}]})),
        false => stream(&[1, 1]),
    });
    let dir = TestDir::new();
    let (_ui, browser) = open_form(&dir);
    browser.fill("#target", &format!("{}\n", server.url()));
    browser.click(".check option", "large");
    browser.click("[aria-label='Workload presets'] label", "Quick look");
    browser.wait_for_text(".command", "128..384");
    let command = browser.texts(".command").remove(0);
    browser.click(SERVER_KIND, "Simulated");
    browser.wait_for_text(".command", "sweep sim");
    browser.reload();
    browser.click(SERVER_KIND, "URL");
    browser.wait_for_text(".command", &command);
    assert!(command.contains("--model large"));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_batch_starts_from_the_url_that_was_connected() {
    let (dir, server) = (TestDir::new(), open_server());
    let (_ui, browser) = open_form(&dir);
    browser.fill("#target", &format!("{}\n", server.url()));
    choose_kind(&browser, "Batch");
    assert_eq!(value(&browser, "#engine"), format!("a={}", server.url()));
}

/// Opens the form by "Run again" on a run that sent a secret header.
fn run_again(dir: &TestDir) -> (Ui, Browser) {
    dir.run(
        "run sim --concurrency 1 --requests 1 --header X-Api-Key:PRIVATE --header X-Team:a --out results/one",
    )
    .exits(0);
    let (ui, browser) = open_form(dir);
    browser.click("nav a", "Runs");
    browser.click("a", "Run again");
    browser.wait_for_text(".command", "--concurrency 1");
    (ui, browser)
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn run_again_names_a_secret_header_until_it_is_typed_again() {
    let dir = TestDir::new();
    let (_ui, browser) = run_again(&dir);
    browser.wait_for_text(MISSING, "X-Api-Key");
    browser.reload();
    browser.wait_for_text(MISSING, "X-Api-Key");
    browser.send("#header", "x-api-key: new");
    wait_until_gone(&browser, MISSING);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn edits_after_run_again_outlive_a_reload() {
    let dir = TestDir::new();
    let (_ui, browser) = run_again(&dir);
    browser.fill("#concurrency", "7");
    browser.reload();
    browser.wait_for_text(".check.good", "");
    assert_eq!(value(&browser, "#concurrency"), "7");
}
