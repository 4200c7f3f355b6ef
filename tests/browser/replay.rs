//! The replay of a request, and the examples of failing replies.

use crate::browser::{file_url, start};
use crate::quality::answering;
use crate::support::browser::Browser;
use crate::support::{TestDir, wait_for};

fn words_in_replies(browser: &Browser) -> Vec<usize> {
    browser.texts(".reply").iter().map(|text| text.split_whitespace().count()).collect()
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_replay_shows_a_word_for_each_token_and_fills_in_this_browsers_rendering() {
    let dir = TestDir::new();
    dir.run("run sim --concurrency 2 --requests 10 --slo ttft=9s --budget rendering=2s --out run");
    let browser = Browser::start(&dir.path("downloads"));
    browser.go(&file_url(&dir, "run/report.html"));
    browser.press_button("Play");
    browser.wait_for_text("[aria-label^=Streaming]", "This browser");
    browser.wait_for_text("[aria-labelledby=budget]", "This browser");
    assert_eq!(words_in_replies(&browser), [16]);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_comparison_replays_both_runs_side_by_side() {
    let dir = TestDir::new();
    for name in ["base", "run"] {
        dir.run(&format!("run sim --concurrency 2 --requests 10 --out {name}")).exits(0);
    }
    dir.write("page.html", &dir.run("compare base run --export html").stdout);
    let browser = Browser::start(&dir.path("downloads"));
    browser.go(&file_url(&dir, "page.html"));
    browser.press_button("Play");
    wait_for(60, || words_in_replies(&browser) == [16, 16]);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_app_shows_failing_replies_as_text() {
    let (dir, mock) = (TestDir::new(), answering(0, |_| "<i>I forget</i>".into()));
    dir.run(&format!(
        "run {} --concurrency 2 --requests 4 --canaries 100% --save-replies --out results/run",
        mock.url()
    ))
    .exits(0);
    let (ui, browser) = start(&dir);
    browser.go(&ui.link.replace("/#", "/runs/run#"));
    browser.wait_for_text("main", "<i>I forget</i>");
}
