//! Setting up a run.

use std::fs;

use serde_json::json;

use super::{TPOT_LIMIT, downloaded, start};
use crate::support::mock::{Mock, json_reply, stream, with_header, with_model_list};
use crate::support::{TestDir, wait_for};
use crate::wording;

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
    browser.wait_for_text(".check", "Trial TTFT");
    browser.wait_for_text(".command", "--model '<i id=hit>b'");
    assert!(browser.texts("#hit").is_empty() && !dir.path("results").exists());

    browser.click("summary", "Advanced");
    browser.fill("#header", "X-Api-Key: secret\nX-Team: a");
    browser.fill("#target", &format!("{}\t", other.url()));
    browser.wait_for_text("#connection", "HTTP 404");
    browser.wait_for_text(".note", "have been cleared");
    let heads: String = other.requests().into_iter().map(|request| request.head).collect();
    assert!(heads.contains("x-team") && !heads.contains("authorization") && !heads.contains("x-api-key"));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_plan_file_opens_however_an_editor_saved_it() {
    let dir = TestDir::new();
    let (ui, browser) = start(&dir);
    browser.go(&ui.link);
    let plan = |seed: u8| {
        format!(
            "\u{feff}seed = {seed}\r\nsalt = 'é'\r\n[target]\r\nurl = 'SIM'\r\n[load]\r\nrate = '1, 2'\r\n"
        )
    };
    for (bytes, place, text) in [
        (plan(1).into_bytes(), ".command", "--seed 1"),
        (
            plan(2).encode_utf16().flat_map(u16::to_le_bytes).collect(),
            ".command",
            "--seed 2 \\\n  --salt 'é'",
        ),
        (b"salt = '\xe9'".to_vec(), ".notice", "not Unicode"),
        (b"\n\nsede = 1".to_vec(), ".notice", "line 3"),
        (vec![b' '; (1 << 20) + 1], ".notice", wording::PLAN_TOO_LARGE),
    ] {
        fs::write(dir.path("plan.toml"), bytes).unwrap();
        browser.send("[type=file]", dir.path("plan.toml").to_str().unwrap());
        browser.wait_for_text(place, text);
    }
    browser.click("button", "Save plan.toml");
    downloaded(&dir, "plan.toml");
    dir.run("run --plan downloads/plan.toml --dry-run").exits(0);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_file_is_uploaded_for_a_second_class_which_the_result_names_and_judges_apart() {
    let dir = TestDir::new();
    dir.write("bad.csv", "id,question\n1,a\n");
    dir.write("rows.csv", "prompt;output_tokens\n<b>one</b>;9\ntwo;9\n");
    let (ui, browser) = start(&dir);
    browser.go(&ui.link);
    browser.click(".choices label", "Concurrency");
    browser.fill("#concurrency", "4");
    browser.fill("#duration", "3s");
    browser.click("#add-class", "");
    browser.fill("#class-name", "docs");
    browser.click(".choices label", "From a file");
    browser.send("#data-upload", dir.path("bad.csv").to_str().unwrap());
    browser.wait_for_text("#findings .error", "--prompt-field question");
    browser.send("#data-upload", dir.path("rows.csv").to_str().unwrap());
    browser.wait_for_text("#findings", "rows.csv: 2 prompts");
    browser.click("#add-objective", "");
    browser.fill("[aria-label='TTFT limit in milliseconds']", "1");
    browser.click("button[type=submit]", "Start");

    browser.wait_for_text("#answer", "docs");
    browser.wait_for_text("[aria-label='Class docs'] td.text", "Fail");
    browser.wait_for_text("[aria-label='Class default'] td.text", "Pass");
    browser.fill("[aria-label='TTFT limit in milliseconds']", "9000");
    browser.wait_for_text("[aria-label='Class docs'] td.text", "Pass");
    browser.click("[aria-label='Class default'] th button", "");
    browser.fill(TPOT_LIMIT, "1");
    browser.reload();
    browser.wait_for_text("[aria-label='Class default'] td.text", "Fail");
    browser.wait_for_text("[aria-label='Class docs'] td.text", "Pass");
    browser.click("a", "Run again");
    browser.wait_for_text("#findings", "rows.csv: 2 prompts");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_pattern_with_a_budget_and_retries_is_set_up_in_the_form_and_shows_its_recovery() {
    let dir = TestDir::new();
    let (ui, browser) = start(&dir);
    browser.go(&ui.link);
    browser.wait_for_text("#connection", "Connected");
    browser.click("[aria-label='Kind of load'] label", "Pattern");
    browser.fill("#pattern", "10:1s,120:2s,10:8s");
    browser.fill(TPOT_LIMIT, "500");
    browser.click("summary", "Advanced");
    browser.fill("#retries", "2");
    browser.fill("#budget", "queue=450ms");
    browser.wait_for_text("#budget-error", wording::BUDGET_SPENT);
    browser.fill("[aria-label='TTFT limit in milliseconds']", "600");
    browser.wait_for_text(".command", "--budget 'queue=450ms'");
    browser.click("button", "Start");
    browser.wait_for_text(".live h3", "Requests in the server");
    browser.wait_for_text("#overload", "after the burst of 120 req/s");
    browser.wait_for_text("[aria-labelledby=budget]", "queue first breaks its ceiling at");
    browser.wait_for_text(".live h3", "Requests in the server");
    assert!(ui.request("GET /api/runs").body.contains("burst of 120"));
}

#[test]
#[ignore = "needs Chromium"]
fn a_batch_is_set_up_in_the_form_and_its_page_has_the_table_and_the_bars() {
    let dir = TestDir::new();
    let (ui, browser) = start(&dir);
    browser.go(&ui.link);
    browser.click(".cards label", "Batch");
    browser.fill("#engine", "one=sim\none=sim");
    browser.wait_for_text("#engine-error", "one name");
    browser.fill("#engine", "one=sim\n<i>two=sim");
    browser.fill("#batch-size", "1,3");
    browser.fill("#output-tokens", "4");
    browser.wait_for_text(".command", "loadline batch 'one=sim'");
    browser.click("button", "Start");
    browser.wait_for_text("#answer", "At a batch of 3");
    browser.wait_for_text("main", "TPS is throughput, not latency");
    assert_eq!(browser.texts("tbody th"), ["one", "<i>two"].repeat(2));
    assert!(browser.texts("rect.bar").len() == 4 && browser.texts("main i").is_empty());
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_form_leads_to_a_paid_apis_limit_and_to_a_run_that_is_going() {
    let paid = Mock::start(with_model_list(|_| with_header("x-ratelimit-remaining-tokens: 9", stream(&[0]))));
    let dir = TestDir::new();
    let (ui, browser) = start(&dir);
    browser.go(&ui.link);
    browser.fill("#target", &format!("{}\t", paid.url()));
    browser.click("#metered button", "Limit its tokens");
    assert_eq!(browser.eval("document.activeElement.id"), "max-total-tokens");
    browser.fill("#max-total-tokens", "20k");
    browser.wait_for_text(".command", "--max-total-tokens 20000");
    assert!(browser.texts("#metered").is_empty());

    let _run = dir.start("run sim --rate 2 --duration 5m --out results/one");
    wait_for(60, || ui.request("GET /api/runs").body.contains("running"));
    browser.reload();
    browser.wait_for_text("#running a", "The simulated server");
}
