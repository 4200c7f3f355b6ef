//! Editing a comparison that was saved as a page.

use std::fs;

use super::{PRICE_OF_B, TTFT_LIMIT, two_sweeps};
use crate::browser::{downloaded, file_url};
use crate::support::TestDir;
use crate::support::browser::Browser;

const COMPARE: &str = "compare results/a results/b";

fn open(dir: &TestDir, page: &str) -> Browser {
    dir.write("page.html", page);
    let browser = Browser::start(&dir.path("downloads"));
    browser.go(&file_url(dir, "page.html"));
    browser
}

/// Checks that the page exports the same Markdown as `loadline compare` with `flags`.
#[track_caller]
fn assert_compared_as(browser: &Browser, dir: &TestDir, flags: &str) {
    browser.click("button", "Markdown");
    assert_eq!(
        downloaded(dir, "comparison.md"),
        dir.run(&format!("{COMPARE} {flags} --export markdown")).stdout
    );
    fs::remove_file(dir.path("downloads/comparison.md")).unwrap();
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_saved_comparison_is_edited_and_saved_again_with_the_figures_of_the_terminal() {
    let dir = two_sweeps();
    let browser = open(&dir, &dir.run(&format!("{COMPARE} --cost-per-hour $6 --export html")).stdout);
    assert_compared_as(&browser, &dir, "--cost-per-hour $6");
    for (field, text) in [
        (PRICE_OF_B, "$9"),
        ("[aria-label='GPUs of a']", "4"),
        ("#demand", "1,000"),
        ("#max-regression", "10"),
        (TTFT_LIMIT, "120"),
    ] {
        browser.fill(field, text);
    }
    let flags = "--cost-per-hour $6 --cost-per-hour $9 --gpus 4 --gpus 1 --demand 1000 --max-regression 10% --slo ttft.p50=120ms";
    assert_compared_as(&browser, &dir, flags);
    browser.click("button", "Save page");
    downloaded(&dir, "comparison.html");
    browser.reload();
    assert_compared_as(&browser, &dir, flags);
    browser.go(&file_url(&dir, "downloads/comparison.html"));
    browser.wait_for_text(".facts", "120 ms");
    assert_compared_as(&browser, &dir, flags);
    assert_eq!(browser.eval("performance.getEntriesByType('resource').length"), 0);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_page_without_the_requests_keeps_its_objectives_and_takes_other_prices() {
    let dir = two_sweeps();
    let page = dir.run(&format!("{COMPARE} --export html")).stdout;
    let snapshots = page.split_once("id=\"runs\">").unwrap().1.split_once('<').unwrap().0;
    let browser = open(&dir, &page.replace(snapshots, ""));
    browser.fill(PRICE_OF_B, "9");
    assert_compared_as(&browser, &dir, "--cost-per-hour 2 --cost-per-hour 9");
    assert_eq!(browser.eval(&format!("document.querySelector(\"{TTFT_LIMIT}\").matches(':disabled')")), true);
}
