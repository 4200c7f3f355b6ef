//! The result page, served and saved.

mod edits;

use fantoccini::key::Key;
use loadline_shared::base::format::number;
use loadline_shared::report::snapshot::Snapshot;

use super::{RESULT_ROWS, TPOT_LIMIT, downloaded, file_url, live_points, start};
use crate::budgets::{BUDGET, timed_run};
use crate::exports::{LABEL, bidi_run, hostile_run};
use crate::support::browser::Browser;
use crate::support::{TestDir, wait_for};
use crate::wording;

/// Checks that the page has the SLO load and the verdicts that the terminal gives for `slo`, and returns the SLO load.
#[track_caller]
fn assert_judged_as(browser: &Browser, dir: &TestDir, run: &str, slo: &str) -> f64 {
    let report = dir.run(&format!("report {run} --slo {slo} --json")).exits(0).json();
    let load = report["slo_load"]["value"].as_f64().unwrap();
    browser.wait_for_text("#answer span", &format!("{} requests a second", number(load)));
    let names = browser.texts(&format!("{RESULT_ROWS} th"));
    let verdicts = browser.texts(&format!("{RESULT_ROWS} td.text"));
    let judged: Vec<_> =
        report["steps"].as_array().unwrap().iter().filter(|step| step["kind"] == "rate").collect();
    assert!(judged.len() >= 4);
    for step in judged {
        let row = names.iter().position(|name| step["name"] == *name).unwrap();
        assert_eq!(
            verdicts[row].to_lowercase(),
            step["verdict"].as_str().unwrap_or("not judged"),
            "{}",
            step["name"]
        );
    }
    load
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_sweep_is_set_up_watched_and_shared_and_its_page_judges_as_the_terminal_does() {
    let dir = TestDir::new();
    let (ui, browser) = start(&dir);
    browser.go(&ui.link);
    browser.wait_for_text("#connection", "Connected");
    browser.wait_for_text("#estimate", "about");
    assert!(!browser.url().contains("token"));
    browser.fill("#steps", "many");
    browser.wait_for_text("#steps-error", "not a whole number");
    browser.fill("#steps", "4");
    browser.wait_for_text(".command", "--steps 4");
    browser.click("#start", "");

    browser.wait_for_text(".phases [aria-current]", "Hold");
    browser.wait_for_text(".live text", " done");
    let (address, before) = (browser.url(), live_points(&browser));
    browser.reload();
    browser.wait_for_text(".phases .done", "when idle");
    assert!(before >= 3 && live_points(&browser) >= before);
    browser.wait_for_text("#so-far .verdict", "Pass");
    browser.wait_for_text("#answer", "the objectives up to");
    assert_eq!(browser.url(), address);
    let run = format!("results/{}", address.rsplit('/').next().unwrap());
    let slo_load = assert_judged_as(&browser, &dir, &run, "ttft=450ms,tpot=40ms");
    browser.fill(TPOT_LIMIT, "33");
    browser.fill("#gpus", "2");
    browser.wait_for_text(".sizing dd", "output tokens/s");
    browser.click("button", "Save page");
    let saved = format!("{}.html", &run["results/".len()..]);
    downloaded(&dir, &saved);
    wait_for(60, || dir.path(&run).join("report.html").exists());
    drop(ui);

    browser.go(&file_url(&dir, &format!("downloads/{saved}")));
    assert_judged_as(&browser, &dir, &run, "ttft=450ms,tpot=33ms");
    browser.wait_for_text(".sizing dd", "output tokens/s");

    browser.go(&file_url(&dir, &format!("{run}/report.html")));
    assert_judged_as(&browser, &dir, &run, "ttft=450ms,tpot=40ms");
    browser.fill(TPOT_LIMIT, "29\t");
    assert!(assert_judged_as(&browser, &dir, &run, "ttft=450ms,tpot=29ms") < slo_load);
    browser.send(TPOT_LIMIT, "x");
    browser.wait_for_text(".error", "is not a limit");
    assert_judged_as(&browser, &dir, &run, "ttft=450ms,tpot=29ms");
    assert_eq!(browser.eval("performance.getEntriesByType('resource').length"), 0);
    assert!(browser.url().ends_with("#slo=ttft=450ms,tpot=29ms") && browser.texts("nav").is_empty());
    browser.reload();
    assert_judged_as(&browser, &dir, &run, "ttft=450ms,tpot=29ms");

    browser.fill("#cost-per-hour", "twelve");
    browser.wait_for_text(".sizing .error", "is not a price");
    browser.fill("#cost-per-hour", "12");
    browser.reload();
    browser.wait_for_text(".sizing dd", "per million output tokens");
    let edits = "--slo ttft=450ms,tpot=29ms --cost-per-hour 12";
    for (button, file, format) in
        [("CSV", "csv", "csv"), ("Markdown", "md", "markdown"), ("JUnit", "xml", "junit")]
    {
        browser.click("button", button);
        // A CSV file has only steps, so a price has no effect on it and is refused.
        let edits = if format == "csv" { edits.trim_end_matches(" --cost-per-hour 12") } else { edits };
        let exported = dir.run(&format!("report {run} {edits} --export {format}")).stdout;
        assert_eq!(downloaded(&dir, &format!("report.{file}")), exported);
    }
    browser.click("button", "Save page");
    downloaded(&dir, "report.html");
    browser.go(&file_url(&dir, "downloads/report.html"));
    assert_judged_as(&browser, &dir, &run, "ttft=450ms,tpot=29ms");
    browser.wait_for_text(".sizing dd", "per million output tokens");
    browser.wait_for_text(".answers .figure", "95% interval");

    browser.hover(".mark path");
    browser.wait_for_text(".tip", "TPOT p99");
    browser.eval("document.querySelector('.plot').focus()");
    browser.press(Key::End);
    browser.press(Key::Enter);
    browser.wait_for_text("#step", browser.texts(&format!("{RESULT_ROWS} th")).last().unwrap());
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn markup_stays_text_on_every_page() {
    let dir = TestDir::new();
    hostile_run(&dir);
    dir.run("run sim --rate 40 --requests 8 --output-tokens 4 --out results/<u>#?%").exits(0);
    let (ui, browser) = start(&dir);
    let assert_inert = || {
        assert!(browser.texts("img, u, #hit, main script").is_empty());
        assert_ne!(browser.eval("document.title"), "hit");
    };
    browser.go(&ui.link.replace("/#", "/runs#"));
    browser.wait_for_text(".runs", LABEL);
    browser.wait_for_text(".runs", "<img src=x");
    assert_inert();
    browser.click(".runs a", "The simulated server");
    browser.wait_for_text("#answer", "This server completed");
    for url in [ui.url("/runs/run"), file_url(&dir, "results/run/report.html")] {
        browser.go(&url);
        browser.wait_for_text("h1", "</title><img src=x onerror=");
        browser.wait_for_text(".facts", LABEL);
        browser.wait_for_text(".warnings h3", "</pre><b id=hit>bold</b> &");
        assert_inert();
    }
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn bidirectional_controls_are_spelled_out_on_every_page() {
    let dir = TestDir::new();
    bidi_run(&dir);
    let (ui, browser) = start(&dir);
    let pages = [
        (ui.link.replace("/#", "/runs#"), ".runs"),
        (ui.url("/runs/bidi"), "h1"),
        (file_url(&dir, "results/bidi/report.html"), "h1"),
    ];
    for (url, place) in pages {
        browser.go(&url);
        browser.wait_for_text(place, "model\\u202e");
        assert_eq!(browser.eval("(document.title + document.body.innerText).includes('\\u202e')"), false);
    }
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn ceilings_are_edited_on_a_saved_page_and_go_with_its_address_and_its_exports() {
    const ROUTE: &str = "[aria-label='route ceiling in milliseconds']";
    const SHEET: &str = "[aria-labelledby=budget] tbody tr";
    let dir = TestDir::new();
    timed_run(&dir, &format!("{BUDGET} --record-header x-replica"));
    let browser = Browser::start(&dir.path("downloads"));
    browser.go(&file_url(&dir, "run/report.html"));
    browser.wait_for_text(&format!("{SHEET} .fail"), "Over");
    browser.wait_for_text(SHEET, "<b>Platform");
    browser.wait_for_text(".sheet th", "<i>a");

    browser.fill(ROUTE, "4000\t");
    browser.wait_for_text(SHEET, "15,900");
    assert!(browser.url().ends_with("budget=auth=100ms,route=4s"), "{}", browser.url());
    browser.send(ROUTE, "0");
    browser.wait_for_text("#budget-error", wording::BUDGET_SPENT);
    browser.wait_for_text(SHEET, "15,900");
    browser.reload();
    browser.wait_for_text(SHEET, "15,900");

    browser.fill("[aria-label='Stage to add']", "Network");
    browser.click(".tools button", "Add stage");
    browser.fill("[aria-label='network ceiling in milliseconds']", "900");
    browser.wait_for_text(SHEET, "15,000");
    browser.click(".tools button", "Set ceilings");
    browser.wait_for_text(".command", "--budget 'auth=24ms,route=36ms'");
    browser.click("button", "Save page");
    downloaded(&dir, "report.html");
    browser.click(".tools button", "Reset");
    browser.wait_for_text(SHEET, "19,875");
    browser.go(&file_url(&dir, "downloads/report.html"));
    browser.wait_for_text(SHEET, "19,940");
}

#[test]
#[ignore = "needs Chromium"]
fn an_imported_page_says_what_it_lacks() {
    let dir = TestDir::new();
    dir.write("vllm.json", &crate::imports::vllm().to_string());
    dir.run("import vllm.json --out run").exits(0);
    let browser = Browser::start(&dir.path("downloads"));
    browser.go(&file_url(&dir, "run/report.html"));
    browser.wait_for_text(".notice", wording::MISSING_FIGURES_ARE_NULL);
    browser.click("button", "vLLM JSON");
    assert_eq!(downloaded(&dir, "report.json"), dir.run("report run --export vllm").stdout);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_page_with_a_sample_says_so_shows_the_figures_of_all_requests_and_judges_nothing_anew() {
    let dir = TestDir::new();
    let run = "run sim --concurrency 8 --requests 80 --output-tokens 4 --slo ttft=1m,tpot=1m --out run";
    dir.run(run).exits(0);
    let page = dir.read("run/report.html");
    let packed = page.split_once("id=\"snapshot\">").unwrap().1.split_once('<').unwrap().0;
    let full = Snapshot::unpack(packed).unwrap();
    dir.write("sample.html", &page.replace(packed, &full.sample(10, full.report()).pack().unwrap()));

    let browser = Browser::start(&dir.path("downloads"));
    browser.go(&format!("{}#slo=ttft%3D1ms", file_url(&dir, "sample.html")));
    browser.wait_for_text("body", "holds a random sample");
    browser.wait_for_text("body", "objectives in the address are ignored");
    browser.wait_for_text("body", "In a sample of 10 requests");
    browser.wait_for_text(&format!("{RESULT_ROWS} td"), "80");
    browser.wait_for_text(&format!("{RESULT_ROWS} td.text"), "Pass");
    assert_eq!(browser.eval(&format!("document.querySelector(\"{TPOT_LIMIT}\").matches(':disabled')")), true);
}
