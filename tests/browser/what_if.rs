//! The "What if" section of a result, and lengths from a metrics page in the form.

use crate::browser::{downloaded, file_url, start, wait_for_address};
use crate::predictions::{SWEEPS, metrics_page};
use crate::support::browser::Browser;
use crate::support::{TestDir, wait_for};

const ARROW_RIGHT: &str = "\u{e014}";

/// The headline of the prediction, once it has settled and its command has these `flags`.
fn settled_answer(browser: &Browser, flags: &str) -> String {
    browser.wait_for_text("#predict-command", flags);
    wait_for(60, || !browser.texts("#prediction[aria-busy=false]").is_empty());
    browser.texts("#predicted-answer").concat()
}

fn ask_about_replies_and_replicas(browser: &Browser) -> String {
    settled_answer(browser, "loadline predict RUN");
    browser.send("#if-output-scale", &ARROW_RIGHT.repeat(5));
    browser.send("#if-replicas", &ARROW_RIGHT.repeat(2));
    browser.fill("#if-demand", "40");
    settled_answer(browser, "--output-scale 2 --replicas 3 --demand 40")
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_page_gives_the_figures_of_the_command_that_it_shows() {
    let dir = SWEEPS.dir();
    dir.run("report run").exits(0);
    let browser = Browser::start(&dir.path("downloads"));
    browser.go(&file_url(&dir, "run/report.html"));
    let answer = ask_about_replies_and_replicas(&browser);
    wait_for_address(&browser, "#if-output-scale=2&if-replicas=3&if-demand=40");
    let printed = dir.run("predict run --output-scale 2 --replicas 3 --demand 40").exits(0).prints(&answer);
    printed.prints(browser.texts("#predicted-facts dd").last().unwrap());
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_page_is_saved_with_its_question_from_the_app_and_from_a_file() {
    let dir = SWEEPS.dir();
    std::fs::create_dir(dir.path("results")).unwrap();
    std::fs::rename(dir.path("run"), dir.path("results/run")).unwrap();
    let (ui, browser) = start(&dir);
    browser.go(&ui.link.replace("/#", "/runs/run#"));
    let answer = ask_about_replies_and_replicas(&browser);
    for name in ["run.html", "report.html"] {
        browser.press_button("Save page");
        downloaded(&dir, name);
        browser.go(&file_url(&dir, &format!("downloads/{name}")));
        assert_eq!(settled_answer(&browser, "--demand 40"), answer);
    }
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_form_takes_its_lengths_from_a_metrics_page() {
    let dir = TestDir::new();
    dir.write("metrics.txt", &metrics_page());
    let (ui, browser) = start(&dir);
    browser.go(&ui.link);
    browser.fill("#target", "sim");
    browser.send("#workload-from", dir.path("metrics.txt").to_str().unwrap());
    browser.wait_for_text(".command", "3..5:7");
}
