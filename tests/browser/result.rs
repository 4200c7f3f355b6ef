//! The result page, served and saved.

use fantoccini::key::Key;
use loadline_shared::base::format::number;
use loadline_shared::report::snapshot::Snapshot;

use super::{RESULT_ROWS, TPOT_LIMIT, downloaded, file_url, live_points, start};
use crate::app::SHORT_RUN;
use crate::budgets::{BUDGET, timed_run};
use crate::exports::{LABEL, bidi_run, hostile_run};
use crate::support::browser::Browser;
use crate::support::{Desk, wait_for};

/// The page's SLO load and verdicts are those that the terminal gives for `slo`.
#[track_caller]
fn assert_judged_as(browser: &Browser, desk: &Desk, run: &str, slo: &str) -> f64 {
    let report = desk.run(&format!("report {run} --slo {slo} --json")).exits(0).json();
    let load = report["slo_load"]["value"].as_f64().unwrap();
    browser.sees("#answer .pass", &format!("{} req/s", number(load)));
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
    let desk = Desk::new();
    let (ui, browser) = start(&desk);
    browser.go(&ui.link);
    browser.sees("#connection", "Connected");
    browser.sees("#estimate", "about");
    assert!(!browser.url().contains("token"));
    browser.fill("#steps", "many");
    browser.sees("#steps-error", "not a whole number");
    browser.fill("#steps", "4");
    browser.sees(".command", "--steps 4");
    browser.press(Key::Enter);

    browser.sees(".phases [aria-current]", "Hold");
    browser.sees(".live text", " done");
    let (address, before) = (browser.url(), live_points(&browser));
    browser.reload();
    browser.sees(".phases .done", "Unloaded latency");
    assert!(before >= 3 && live_points(&browser) >= before);
    browser.sees("#so-far .verdict", "Pass");
    browser.sees("#answer", "meets the SLO up to");
    assert_eq!(browser.url(), address);
    let run = format!("results/{}", address.rsplit('/').next().unwrap());
    let own = assert_judged_as(&browser, &desk, &run, "ttft=450ms,tpot=40ms");
    browser.fill(TPOT_LIMIT, "33");
    browser.fill("#gpus", "2");
    browser.sees(".sizing dd", "output tokens/s");
    browser.click("button", "Save page");
    let saved = format!("{}.html", &run["results/".len()..]);
    downloaded(&desk, &saved);
    wait_for(60, || desk.path(&run).join("report.html").exists());
    drop(ui);

    browser.go(&file_url(&desk, &format!("downloads/{saved}")));
    assert_judged_as(&browser, &desk, &run, "ttft=450ms,tpot=33ms");
    browser.sees(".sizing dd", "output tokens/s");

    browser.go(&file_url(&desk, &format!("{run}/report.html")));
    assert_judged_as(&browser, &desk, &run, "ttft=450ms,tpot=40ms");
    browser.fill(TPOT_LIMIT, "29");
    assert!(assert_judged_as(&browser, &desk, &run, "ttft=450ms,tpot=29ms") < own);
    browser.send(TPOT_LIMIT, "x");
    browser.sees(".error", "is not a limit");
    assert_judged_as(&browser, &desk, &run, "ttft=450ms,tpot=29ms");
    assert_eq!(browser.eval("performance.getEntriesByType('resource').length"), 0);
    assert!(browser.url().ends_with("#slo=ttft=450ms,tpot=29ms") && browser.texts("nav").is_empty());
    browser.reload();
    assert_judged_as(&browser, &desk, &run, "ttft=450ms,tpot=29ms");

    browser.fill("#cost-per-hour", "twelve");
    browser.sees(".sizing .error", "is not a price");
    browser.fill("#cost-per-hour", "12");
    browser.reload();
    browser.sees(".sizing dd", "for a million output tokens");
    let edits = "--slo ttft=450ms,tpot=29ms --cost-per-hour 12";
    for (button, file, format) in
        [("CSV", "csv", "csv"), ("Markdown", "md", "markdown"), ("JUnit", "xml", "junit")]
    {
        browser.click("button", button);
        // A CSV file has only steps, so a price has no effect on it and is refused.
        let edits = if format == "csv" { edits.trim_end_matches(" --cost-per-hour 12") } else { edits };
        let exported = desk.run(&format!("report {run} {edits} --export {format}")).stdout;
        assert_eq!(downloaded(&desk, &format!("report.{file}")), exported);
    }
    browser.click("button", "Save page");
    downloaded(&desk, "report.html");
    browser.go(&file_url(&desk, "downloads/report.html"));
    assert_judged_as(&browser, &desk, &run, "ttft=450ms,tpot=29ms");
    browser.sees(".sizing dd", "for a million output tokens");
    browser.sees(".answers .figure", "95% interval");

    browser.hover(".mark path");
    browser.sees(".tip", "TPOT p99");
    browser.eval("document.querySelector('.plot').focus()");
    browser.press(Key::End);
    browser.press(Key::Enter);
    browser.sees("#step", browser.texts(&format!("{RESULT_ROWS} th")).last().unwrap());
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn markup_stays_text_on_every_page() {
    let desk = Desk::new();
    hostile_run(&desk);
    desk.run(&format!("{SHORT_RUN} --out results/<u>#?%")).exits(0);
    let (ui, browser) = start(&desk);
    let assert_inert = || {
        assert!(browser.texts("img, u, #hit, main script").is_empty());
        assert_ne!(browser.eval("document.title"), "hit");
    };
    browser.go(&ui.link.replace("/#", "/runs#"));
    browser.sees(".runs", LABEL);
    browser.sees(".runs", "<img src=x");
    assert_inert();
    browser.click(".runs a", "The simulated server");
    browser.sees("#answer", "This server completed");
    for url in [ui.url("/runs/run"), file_url(&desk, "results/run/report.html")] {
        browser.go(&url);
        browser.sees("h1", "</title><img src=x onerror=");
        browser.sees(".facts", LABEL);
        browser.sees(".warnings h3", "</pre><b id=hit>bold</b> &");
        assert_inert();
    }
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn bidirectional_controls_are_spelled_out_on_every_page() {
    let desk = Desk::new();
    bidi_run(&desk);
    let (ui, browser) = start(&desk);
    let pages = [
        (ui.link.replace("/#", "/runs#"), ".runs"),
        (ui.url("/runs/bidi"), "h1"),
        (file_url(&desk, "results/bidi/report.html"), "h1"),
    ];
    for (url, place) in pages {
        browser.go(&url);
        browser.sees(place, "model\\u202e");
        assert_eq!(browser.eval("(document.title + document.body.innerText).includes('\\u202e')"), false);
    }
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn ceilings_are_edited_on_a_saved_page_and_go_with_its_address_and_its_exports() {
    const ROUTE: &str = "[aria-label='route ceiling in milliseconds']";
    const SHEET: &str = "[aria-labelledby=budget] tbody tr";
    let desk = Desk::new();
    timed_run(&desk, &format!("{BUDGET} --record-header x-replica"));
    let browser = Browser::start(&desk.path("downloads"));
    browser.go(&file_url(&desk, "run/report.html"));
    browser.sees(&format!("{SHEET} .fail"), "Over");
    browser.sees(SHEET, "<b>Platform");
    browser.sees(".sheet th", "<i>a");

    browser.fill(ROUTE, "400");
    browser.sees(SHEET, "19,500");
    assert!(browser.url().ends_with("budget=auth=100ms,route=400ms"), "{}", browser.url());
    browser.send(ROUTE, "00");
    browser.sees("#budget-error", "leaves nothing");
    browser.sees(SHEET, "15,900");
    browser.reload();
    browser.sees(SHEET, "15,900");

    browser.fill("[aria-label='Stage to add']", "Network");
    browser.click(".tools button", "Add stage");
    browser.fill("[aria-label='network ceiling in milliseconds']", "900");
    browser.sees(SHEET, "15,000");
    browser.click(".tools button", "Take ceilings");
    browser.sees(".command", "--budget 'auth=24ms,route=36ms'");
    browser.click("button", "Save page");
    downloaded(&desk, "report.html");
    browser.click(".tools button", "Reset");
    browser.sees(SHEET, "19,875");
    browser.go(&file_url(&desk, "downloads/report.html"));
    browser.sees(SHEET, "19,940");
}

#[test]
#[ignore = "needs Chromium"]
fn an_imported_page_says_what_it_lacks() {
    let desk = Desk::new();
    desk.write("vllm.json", &crate::imports::vllm().to_string());
    desk.run("import vllm.json --out run").exits(0);
    let browser = Browser::start(&desk.path("downloads"));
    browser.go(&file_url(&desk, "run/report.html"));
    browser.sees(".notice", "What its file lacks is null");
    browser.click("button", "vLLM JSON");
    assert_eq!(downloaded(&desk, "report.json"), desk.run("report run --export vllm").stdout);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_page_with_a_sample_says_so_shows_the_figures_of_all_requests_and_judges_nothing_anew() {
    let desk = Desk::new();
    let run = "run sim --concurrency 8 --requests 80 --output-tokens 4 --slo ttft=1m,tpot=1m --out run";
    desk.run(run).exits(0);
    let page = desk.read("run/report.html");
    let packed = page.split_once("id=\"snapshot\">").unwrap().1.split_once('<').unwrap().0;
    let whole = Snapshot::unpack(packed).unwrap();
    desk.write("sample.html", &page.replace(packed, &whole.sample(10, whole.report()).pack().unwrap()));

    let browser = Browser::start(&desk.path("downloads"));
    browser.go(&format!("{}#slo=ttft%3D1ms", file_url(&desk, "sample.html")));
    browser.sees("body", "carries a random sample");
    browser.sees("body", "SLO is not used");
    browser.sees("body", "In a sample of 10 requests");
    browser.sees(&format!("{RESULT_ROWS} td"), "80");
    browser.sees(&format!("{RESULT_ROWS} td.text"), "Pass");
    assert_eq!(browser.eval(&format!("document.querySelector(\"{TPOT_LIMIT}\").matches(':disabled')")), true);
}
