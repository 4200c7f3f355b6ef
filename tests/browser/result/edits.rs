//! The editors of a result: what they accept, and what is in force while their text is invalid.

use crate::browser::{TTFT_LIMIT, downloaded, file_url, wait_for_address};
use crate::budgets::{BUDGET, timed_run};
use crate::formats::saved_sweep;
use crate::support::TestDir;
use crate::support::browser::Browser;
use crate::wording;

const ROUTE_CEILING: &str = "[aria-label='route ceiling in milliseconds']";

fn open_page(dir: &TestDir) -> Browser {
    let browser = Browser::start(&dir.path("downloads"));
    browser.go(&file_url(dir, "run/report.html"));
    browser
}

/// The page of a sweep whose objective is `ttft.p50=200ms`.
fn sweep_page() -> (TestDir, Browser) {
    let dir = saved_sweep();
    dir.run("report run").exits(0);
    let browser = open_page(&dir);
    (dir, browser)
}

/// The page of a run that has the ceilings of [`BUDGET`].
fn budget_page() -> (TestDir, Browser) {
    let dir = TestDir::new();
    timed_run(&dir, BUDGET);
    let browser = open_page(&dir);
    (dir, browser)
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn an_invalid_limit_leaves_the_one_from_before_the_edit_in_the_address_and_the_exports() {
    let (dir, browser) = sweep_page();
    browser.fill(TTFT_LIMIT, "150\t");
    browser.fill(TTFT_LIMIT, "1,2");
    browser.wait_for_text(".objectives .error", "150 ms");
    wait_for_address(&browser, "#slo=ttft.p50=150ms");
    browser.click("button", "CSV");
    assert_eq!(
        downloaded(&dir, "report.csv"),
        dir.run("report run --slo ttft.p50=150ms --export csv").stdout
    );
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn numbers_are_accepted_as_the_page_prints_them() {
    let (_dir, browser) = sweep_page();
    for (typed, kept) in [("1,200", "1200ms"), ("1.5 s", "1500ms")] {
        browser.fill(TTFT_LIMIT, typed);
        wait_for_address(&browser, &format!("#slo=ttft.p50={kept}"));
    }
    browser.fill("#demand", "2,500 req/s");
    browser.fill("#cost-per-hour", "€1,200");
    browser.wait_for_text(".command", "--demand 2500");
    browser.wait_for_text(".command", "--cost-per-hour '€1200'");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn an_invalid_price_leaves_the_one_from_before_the_edit_in_the_address_and_the_exports() {
    let (dir, browser) = sweep_page();
    browser.fill("#cost-per-hour", "$7\t");
    browser.fill("#cost-per-hour", "12,5");
    browser.wait_for_text("#cost-per-hour-error", "$7");
    wait_for_address(&browser, "#cost-per-hour=%247");
    browser.wait_for_text(".sizing dd", "$");
    browser.click("button", "Markdown");
    assert_eq!(
        downloaded(&dir, "report.md"),
        dir.run("report run --cost-per-hour $7 --export markdown").stdout
    );
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn an_invalid_ceiling_leaves_the_one_from_before_the_edit_in_force() {
    let (_dir, browser) = budget_page();
    browser.fill(ROUTE_CEILING, "1,500\t");
    // The first is no time, and the second leaves nothing of the objective of 20 s.
    for (invalid, message) in [("4,5", "4,5"), ("40000", wording::BUDGET_SPENT)] {
        browser.fill(ROUTE_CEILING, invalid);
        browser.wait_for_text("#budget-error", message);
        wait_for_address(&browser, "#budget=auth=100ms,route=1500ms");
    }
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn reproduce_offers_a_plan_that_runs_when_the_ceilings_exceed_an_edited_objective() {
    let (dir, browser) = budget_page();
    browser.fill(TTFT_LIMIT, "90");
    browser.wait_for_text(".command", "ttft=90ms");
    browser.wait_for_text("[aria-label=Reproduce] .note", "125 ms");
    let command = browser.texts(".command").concat().replace(['\\', '\''], "");
    let without_note: Vec<&str> = command.lines().filter(|line| !line.contains("--budget-note")).collect();
    dir.run(&format!("{} --dry-run", without_note.concat().trim_start_matches("loadline"))).exits(0);
    browser.click("button", "Save plan.toml");
    downloaded(&dir, "plan.toml");
    dir.run("run --plan downloads/plan.toml --dry-run").exits(0);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_worksheets_fit_a_phone_and_name_each_figure() {
    let (_dir, browser) = budget_page();
    browser.resize(390, 800);
    browser.wait_for_text(".sheet th", "route");
    let overflows = "[...document.querySelectorAll('.sheet')].map((sheet) => sheet.parentNode.scrollWidth > sheet.parentNode.clientWidth)";
    let overflows: Vec<bool> = serde_json::from_value(browser.eval(overflows)).unwrap();
    assert_eq!(overflows, [false; 3]);
    let label = format!(
        "getComputedStyle(document.querySelector(\"{ROUTE_CEILING}\").parentNode, '::before').content"
    );
    assert!(browser.eval(&label).as_str().unwrap().contains("Ceiling"));
}
