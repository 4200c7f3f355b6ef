//! The Compare screen, and its saved page.

use super::{downloaded, file_url, start};
use crate::comparisons::nightly_runs;
use crate::formats::{RUN_FILES, saved_sweep};
use crate::wording;

#[test]
#[ignore = "needs Chromium"]
fn runs_are_compared_on_a_screen_that_saves_as_one_page() {
    let dir = nightly_runs(&[("results/a", 10.0), ("results/b", 10.0), ("results/c", 12.0)]);
    let (ui, browser) = start(&dir);
    browser.go(&ui.view_link);
    browser.click("nav a", "Compare");
    for choice in ["a as base", "b as base", "c as run"] {
        browser.click(&format!("[aria-label='{choice}']"), "");
    }
    browser.wait_for_text("h1", "c against 2 earlier runs");
    browser.fill("#max-regression", "30%\t");
    browser.wait_for_text("#answer", "No regression beyond 30%");
    browser.fill("#max-regression", "5%\t");
    browser.wait_for_text("#answer", "A regression: TPOT");
    browser.reload();
    browser.wait_for_text("#answer", "A regression: TPOT");
    browser.click("button", "Save page");
    downloaded(&dir, "comparison.html");
    drop(ui);

    browser.go(&file_url(&dir, "downloads/comparison.html"));
    browser.wait_for_text("#answer", "+20.0%");
    ["Load lines", wording::HISTORY, "What differs"]
        .into_iter()
        .for_each(|title| browser.wait_for_text("h2", title));
    assert!(browser.texts(".chart .series.tint1").len() == 4 && browser.texts("#hit").is_empty());
    assert_eq!(browser.eval("performance.getEntriesByType('resource').length"), 0);
    browser.click("button", "Markdown");
    assert!(downloaded(&dir, "comparison.md").contains("| TPOT p50, ms | 10.0 | 12.0 | +20.0% |"));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn sweeps_are_priced_on_the_screen_and_the_saved_page_stands_alone() {
    let dir = saved_sweep();
    for (name, file) in ["a", "b"].into_iter().flat_map(|name| RUN_FILES.map(|file| (name, file))) {
        dir.write(&format!("results/{name}/{file}"), &dir.read(&format!("run/{file}")));
    }
    let (ui, browser) = start(&dir);
    browser.go(&ui.link.replace("/#", "/compare#"));
    for choice in ["a as base", "b as run"] {
        browser.click(&format!("[aria-label='{choice}']"), "");
    }
    browser.fill("#cost-per-hour", "6,9\t");
    browser.wait_for_text(".notice", "is not a price");
    browser.fill("#cost-per-hour", "6 9\t");
    browser.wait_for_text("tr", "Cost an hour in all90.00135");
    browser.click("button", "Save page");
    downloaded(&dir, "comparison.html");
    browser.go(&file_url(&dir, "downloads/comparison.html"));
    browser.wait_for_text("tr", "Cost an hour in all90.00135");
    browser.wait_for_text(".facts", "ttft.p50=200ms");
}
