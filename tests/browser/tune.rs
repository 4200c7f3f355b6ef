//! The pages of a tune.

use crate::browser::{TTFT_LIMIT, downloaded, file_url, start};
use crate::support::TestDir;
use crate::support::browser::Browser;
use crate::support::ui::Ui;
use crate::tunes::saved_tune;

/// Makes the first candidate so cheap that it wins, and then sets an objective that no candidate meets.
fn rank_anew(browser: &Browser) {
    browser.wait_for_text("#frontier", "Frontier");
    for (nth, price) in ["$0.01", "$9", "$9"].into_iter().enumerate() {
        browser.fill(&format!("#cost-per-hour-{nth}"), price);
    }
    browser.wait_for_text("#answer", "per $1.00 an hour");
    browser.wait_for_text("#serve-command", "--parallel 1 ");
    browser.fill(TTFT_LIMIT, "1");
    browser.wait_for_text("#answer", "No candidate meets the SLO");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn prices_and_objectives_rank_a_tune_anew_in_the_app_and_in_a_file() {
    let dir = saved_tune();
    dir.run("report results/tune").exits(0);
    let (ui, browser) = start(&dir);
    browser.go(&file_url(&dir, "results/tune/report.html"));
    rank_anew(&browser);
    browser.go(&ui.link.replace("/#", "/runs#"));
    browser.click(".runs a", "Tune of parallel");
    rank_anew(&browser);
    browser.press_button("Save page");
    downloaded(&dir, "tune.html");
    browser.go(&file_url(&dir, "downloads/tune.html"));
    browser.wait_for_text("#answer", "No candidate meets the SLO");
    browser.press_button("Reset the objectives");
    browser.wait_for_text("#answer", "per $1.00 an hour");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_tune_is_started_from_the_form_watched_and_stopped() {
    let dir = TestDir::new();
    let serve = format!("'{}' sim --port {{port}} --slots {{slots}}", env!("CARGO_BIN_EXE_loadline"));
    let ui = Ui::spawn(dir.command("ui --no-open --port 0").args(["--serve", &serve]));
    let browser = Browser::start(&dir.path("downloads"));
    browser.go(&ui.link);
    browser.click("nav a", "New tune");
    browser.wait_for_text("#serve-command", "{slots}");
    browser.fill("#vary", "slots=oops,8");
    browser.fill("#output-tokens", "4");
    browser.press_button("Start");
    browser.wait_for_text(".failures pre", "--slots");
    browser.wait_for_text("#activity a", "Watch this sweep");
    browser.press_button("Stop");
    browser.wait_for_text(".warnings", "The tune was interrupted");
}
