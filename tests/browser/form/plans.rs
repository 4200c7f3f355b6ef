//! Plan files, and the kinds of run that the form sets up.

use std::fs;

use super::{TTFT_LIMIT, choose_kind, open_form, value, wait_until_gone};
use crate::browser::{TPOT_LIMIT, downloaded, start};
use crate::support::TestDir;
use crate::wording;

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
    // The estimate of the run's time may still appear above the button.
    browser.press_button("Save plan.toml");
    downloaded(&dir, "plan.toml");
    dir.run("run --plan downloads/plan.toml --dry-run").exits(0);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_error_of_a_plan_file_goes_away_when_the_form_is_edited() {
    let dir = TestDir::new();
    dir.write("plan.toml", "sede = 1");
    let (_ui, browser) = open_form(&dir);
    browser.send("[type=file]", dir.path("plan.toml").to_str().unwrap());
    browser.wait_for_text(".notice", "plan.toml");
    browser.fill("#output-tokens", "9");
    wait_until_gone(&browser, ".notice");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_new_class_starts_with_the_current_objectives() {
    let dir = TestDir::new();
    let (_ui, browser) = open_form(&dir);
    browser.fill(TTFT_LIMIT, "777");
    browser.click("#add-class", "");
    browser.wait_for_text("[aria-label=Class] label:has(:checked)", "class-2");
    assert_eq!([TTFT_LIMIT, TPOT_LIMIT].map(|limit| value(&browser, limit)), ["777", "40"]);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_batch_takes_a_list_of_input_lengths() {
    let dir = TestDir::new();
    let (_ui, browser) = open_form(&dir);
    choose_kind(&browser, "Batch");
    browser.fill("#input-tokens", "16, 32");
    browser.wait_for_text(".command", "--input-tokens '16,32'");
    choose_kind(&browser, "Sweep");
    browser.wait_for_text("#input-tokens-error", "batch");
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
    browser.wait_for_text("[aria-labelledby=budget]", "queue goes over its ceiling at");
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
    browser.wait_for_text("#engine-error", "the same name");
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
