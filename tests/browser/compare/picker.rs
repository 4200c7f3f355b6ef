//! The list in which runs are ticked.

use std::fs;

use super::{open_comparison, two_sweeps};
use crate::browser::start;
use crate::comparisons::nightly_runs;
use crate::support::wait_for;

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_deleted_run_can_be_unticked() {
    let dir = nightly_runs(&[("results/a", 10.0), ("results/b", 10.0), ("results/c", 12.0)]);
    let (_ui, browser) = open_comparison(&dir, r#"{"base":["a"],"runs":["b","c"]}"#);
    browser.wait_for_text("h1", "b, c against a");
    fs::remove_dir_all(dir.path("results/b")).unwrap();
    browser.reload();
    browser.wait_for_text(".notice", "\"b\"");
    browser.click("[aria-label='b as run']", "");
    browser.wait_for_text("#answer", "20.0%");
    assert!(browser.texts(".notice").is_empty() && browser.texts("[aria-label='b as run']").is_empty());
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_picker_is_filtered_by_the_kind_that_it_shows_and_keeps_ticked_runs() {
    let dir = two_sweeps();
    dir.run("run sim --rate 40 --requests 2 --output-tokens 7 --out results/c").exits(0);
    let (ui, browser) = start(&dir);
    browser.go(&ui.link.replace("/#", "/compare#"));
    browser.wait_for_text(".picker td", "Sweep · prompts of 16 tokens");
    browser.click("[aria-label='a as base']", "");
    browser.fill("#filter", "FIXED rate");
    wait_for(60, || browser.texts(".picker tbody a") == ["c", "a"]);
}
