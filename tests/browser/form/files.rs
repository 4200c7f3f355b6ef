//! Uploads, and what the form says of them.

use super::{TTFT_LIMIT, choose_kind, open_form, wait_until_gone};
use crate::browser::{TPOT_LIMIT, start};
use crate::support::TestDir;
use crate::support::browser::Browser;

const TRACE: &str = "timestamp,input_length,output_length\n0,10,2\n1,10,2\n2,10,2\n";

fn upload(browser: &Browser, dir: &TestDir, field: &str, (name, text): (&str, &str)) {
    dir.write(name, text);
    browser.send(&format!("#{field}-upload"), dir.path(name).to_str().unwrap());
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
    browser.wait_for_text("#data-findings .error", "question");
    browser.send("#data-upload", dir.path("rows.csv").to_str().unwrap());
    browser.wait_for_text("#data-findings", "rows.csv: 2 prompts");
    browser.fill(TTFT_LIMIT, "1");
    browser.click("#start", "Start");

    browser.wait_for_text("#answer", "docs");
    browser.wait_for_text("[aria-label='Class docs'] td.text", "Fail");
    browser.wait_for_text("[aria-label='Class default'] td.text", "Pass");
    browser.fill(TTFT_LIMIT, "9000");
    browser.wait_for_text("[aria-label='Class docs'] td.text", "Pass");
    browser.click("[aria-label='Class default'] th button", "");
    browser.fill(TPOT_LIMIT, "1");
    browser.reload();
    browser.wait_for_text("[aria-label='Class default'] td.text", "Fail");
    browser.wait_for_text("[aria-label='Class docs'] td.text", "Pass");
    browser.click("a", "Run again");
    browser.click("[aria-label=Class] label", "docs");
    browser.wait_for_text("#data-findings", "rows.csv: 2 prompts");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_dataset_is_described_in_every_kind_of_run() {
    let dir = TestDir::new();
    let (_ui, browser) = open_form(&dir);
    browser.click(".choices label", "From a file");
    for kind in ["Batch", "Sweep", "Fixed rate", "Concurrency", "Pattern"] {
        choose_kind(&browser, kind);
        let name = format!("{}.txt", kind.replace(' ', "-"));
        upload(&browser, &dir, "data", (&name, "one\ntwo\n"));
        browser.wait_for_text("#data-findings .note", &format!("{name}: 2 prompts"));
    }
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn an_upload_is_described_while_other_fields_have_errors() {
    let dir = TestDir::new();
    let (_ui, browser) = open_form(&dir);
    browser.fill("#target", "not a URL");
    browser.click(".choices label", "From a file");
    browser.fill("#output-tokens", "many");
    upload(&browser, &dir, "data", ("rows.txt", "one\ntwo\n"));
    browser.wait_for_text("#data-findings .note", "rows.txt: 2 prompts");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_trace_is_described_beside_its_field_in_a_replay_and_in_a_sweep() {
    let dir = TestDir::new();
    let (_ui, browser) = open_form(&dir);
    choose_kind(&browser, "Trace");
    upload(&browser, &dir, "trace", ("day.csv", TRACE));
    browser.wait_for_text("[aria-label=Load] #trace-findings .note", "3 requests");
    browser.wait_for_text("#estimate", "");
    choose_kind(&browser, "Sweep");
    browser.wait_for_text("details[open] #trace-findings .note", "3 requests");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn each_upload_shows_only_its_own_error() {
    let dir = TestDir::new();
    let (_ui, browser) = open_form(&dir);
    choose_kind(&browser, "Batch");
    browser.click("summary", "Advanced");
    upload(&browser, &dir, "tokenizer", ("tokenizer.json", "nonsense"));
    browser.click(".choices label", "From a file");
    upload(&browser, &dir, "data", ("empty.txt", " "));
    browser.wait_for_text("#tokenizer-findings .error", "tokenizer.json");
    browser.wait_for_text("#data-findings .error", "empty.txt");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_error_of_a_dataset_stays_in_view_while_another_class_is_shown() {
    let dir = TestDir::new();
    let (_ui, browser) = open_form(&dir);
    browser.click(".choices label", "From a file");
    upload(&browser, &dir, "data", ("empty.txt", " "));
    browser.wait_for_text("#data-findings .error", "empty.txt");
    browser.click("#add-class", "");
    browser.wait_for_text(".hidden-file", "empty.txt");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_error_of_a_failed_upload_goes_away_when_a_path_is_typed() {
    let dir = TestDir::new();
    dir.write("results/rows.txt", "one\n");
    let (_ui, browser) = open_form(&dir);
    browser.click(".choices label", "From a file");
    let too_long = format!("{}.txt", "a".repeat(210));
    upload(&browser, &dir, "data", (&too_long, "one\n"));
    browser.wait_for_text(".upload + .error", "aaaa");
    browser.fill("#data", "results/rows.txt\n");
    wait_until_gone(&browser, ".upload + .error:not(:empty)");
    browser.wait_for_text("#data-findings .note", "rows.txt: 1 prompt");
}
