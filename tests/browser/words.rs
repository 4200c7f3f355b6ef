//! The words of the app: plain ones at the top of a result, and fields in place of flags.

use serde_json::json;

use super::{file_url, start};
use crate::formats::saved_sweep;
use crate::support::TestDir;
use crate::support::browser::Browser;
use crate::support::mock::{Mock, json_reply};

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_result_gives_each_users_speed_and_a_next_step_without_the_term_slo_or_a_flag() {
    let dir = saved_sweep();
    dir.run("report run").exits(0);
    let speed = dir.report()["per_user"]["output_tps"].as_f64().unwrap();
    let browser = Browser::start(&dir.path("downloads"));
    browser.go(&file_url(&dir, "run/report.html"));
    browser.wait_for_text(
        ".answers .figure",
        &format!("{} tokens/s", loadline_shared::base::format::number(speed)),
    );
    browser.wait_for_text(".conclusions dt", "Next step");
    let top = browser.texts("[aria-labelledby=answer]").concat();
    assert!(!top.contains("SLO") && !top.contains("--"), "{top}");
    let warnings = browser.texts("[aria-labelledby=warnings]").concat();
    assert!(warnings.contains('“') && !warnings.contains("--"), "{warnings}");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_remedy_in_the_form_names_the_field_and_a_servers_own_words_stay() {
    let server = Mock::start(|_| json_reply(404, &json!({"error": "start me with --model"})));
    let dir = TestDir::new();
    let (ui, browser) = start(&dir);
    browser.go(&ui.link);
    browser.fill("#target", &format!("{}\n", server.url()));
    browser.wait_for_text("#connection", "start me with --model");
    browser.wait_for_text("#connection", "“Model”");
}
