//! The Compare screen, and its saved page.

mod picker;
mod saved;

use std::collections::BTreeSet;

use super::{TTFT_LIMIT, downloaded, file_url, start};
use crate::comparisons::nightly_runs;
use crate::formats::{RUN_FILES, saved_sweep};
use crate::support::browser::Browser;
use crate::support::ui::Ui;
use crate::support::{TestDir, wait_for};
use crate::wording;

const A_AND_B: &str = r#"{"base":["a"],"runs":["b"]}"#;
const PRICE_OF_B: &str = "[aria-label='Price per hour of b']";

/// A results folder with the same sweep as `a` and as `b`. It needs 15 replicas, at a price of 2.
fn two_sweeps() -> TestDir {
    let dir = saved_sweep();
    for (name, file) in ["a", "b"].into_iter().flat_map(|name| RUN_FILES.map(|file| (name, file))) {
        dir.write(&format!("results/{name}/{file}"), &dir.read(&format!("run/{file}")));
    }
    dir
}

/// Opens the Compare page at an address that holds these `choices`.
fn open_comparison(dir: &TestDir, choices: &str) -> (Ui, Browser) {
    let (ui, browser) = start(dir);
    let choices: String = url::form_urlencoded::byte_serialize(choices.as_bytes()).collect();
    browser.go(&format!("{}&of={choices}", ui.link.replace("/#", "/compare#")));
    (ui, browser)
}

#[track_caller]
fn wait_for_total_costs(browser: &Browser, cells: &str) {
    browser.wait_for_text("tr", &format!("{}{cells}", wording::TOTAL_COST));
}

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
    browser.wait_for_text("#answer", "more than 30% worse");
    browser.fill("#max-regression", "5%\t");
    browser.wait_for_text("#answer", "Regression: TPOT");
    browser.reload();
    browser.wait_for_text("#answer", "Regression: TPOT");
    browser.click("button", "Save page");
    downloaded(&dir, "comparison.html");
    drop(ui);

    browser.go(&file_url(&dir, "downloads/comparison.html"));
    browser.wait_for_text("#answer", "rose by 20.0%");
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
fn a_price_follows_its_run_when_base_and_run_are_swapped() {
    let dir = two_sweeps();
    let (_ui, browser) = open_comparison(&dir, A_AND_B);
    browser.fill("[aria-label='Price per hour of a']", "$6");
    browser.fill(PRICE_OF_B, "$9");
    wait_for_total_costs(&browser, "$90.00$135");
    browser.click("button", "Swap");
    browser.wait_for_text("h1", "a against b");
    wait_for_total_costs(&browser, "$135$90.00");
    assert_eq!(browser.eval(&format!("document.querySelector(\"{PRICE_OF_B}\").value")), "$9");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_first_click_on_save_after_typing_saves_what_was_typed() {
    let dir = two_sweeps();
    let (ui, browser) = open_comparison(&dir, A_AND_B);
    browser.fill(TTFT_LIMIT, "190");
    browser.fill(PRICE_OF_B, "9");
    browser.click("button", "Save page");
    downloaded(&dir, "comparison.html");
    drop(ui);
    browser.go(&file_url(&dir, "downloads/comparison.html"));
    browser.wait_for_text(".facts", "190 ms");
    browser.wait_for_text("tr", "cost-per-hour29");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn an_invalid_value_leaves_the_one_from_before_the_edit_in_force() {
    let dir = two_sweeps();
    let (_ui, browser) = open_comparison(&dir, A_AND_B);
    browser.fill(PRICE_OF_B, "9\t");
    for field in [PRICE_OF_B, TTFT_LIMIT, "#demand", "#max-regression"] {
        browser.fill(field, "1,5");
    }
    wait_for(60, || browser.texts(".error:not(:empty)").len() == 4);
    browser.reload();
    wait_for_total_costs(&browser, "30.00135");
    browser.click("button", "Markdown");
    let expected =
        dir.run("compare results/a results/b --cost-per-hour 2 --cost-per-hour 9 --export markdown");
    assert_eq!(downloaded(&dir, "comparison.md"), expected.stdout);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_table_with_one_side_missing_says_why() {
    let dir = two_sweeps();
    dir.write("results/b/plan.toml", &dir.read("results/b/plan.toml").replace("cost_per_hour = 2.0", ""));
    let (_ui, browser) = open_comparison(&dir, A_AND_B);
    browser.wait_for_text(".section header .note", "Cost is missing for b: no price is given.");
    browser.wait_for_text(".section header .note", "Costs are missing for b: no price is given.");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn twelve_lines_have_their_own_colours_and_numbers_and_can_be_highlighted() {
    let names: Vec<String> = (1..=12).map(|nth| format!("run{nth}")).collect();
    let dir = nightly_runs(&names.iter().map(|name| (name.as_str(), 10.0)).collect::<Vec<_>>());
    dir.write("page.html", &dir.run(&format!("compare {} --export html", names.join(" "))).stdout);
    let browser = Browser::start(&dir.path("downloads"));
    browser.go(&file_url(&dir, "page.html"));
    browser.click(".keys button", "run12");
    browser.wait_for_text(".keys [aria-pressed=true]", "run12");
    let of_each = |selector: &str, property: &str| -> Vec<String> {
        let all = format!("[...document.querySelector('.chart').querySelectorAll('{selector}')]");
        serde_json::from_value(browser.eval(&format!("{all}.map((each) => String({property}))"))).unwrap()
    };
    let distinct = |values: Vec<String>| values.into_iter().collect::<BTreeSet<_>>().len();
    assert_eq!(distinct(of_each(".series", "getComputedStyle(each).stroke")), 12);
    assert_eq!(distinct(of_each("text[class*=tint]", "Math.floor(each.getAttribute('y') / 12)")), 12);
    let is_opaque = of_each(".series", "getComputedStyle(each).opacity == 1");
    assert_eq!(is_opaque, [vec!["false"; 11], vec!["true"]].concat());
}
