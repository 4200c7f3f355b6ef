//! The app in Chromium, against the committed bundle.

use std::fs;
use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::thread;

use fantoccini::key::Key;
use loadline_shared::snapshot::Snapshot;
use loadline_shared::words::number;
use serde_json::json;

use crate::app::SHORT_RUN;
use crate::budgets::{BUDGET, timed_run};
use crate::comparisons::nights;
use crate::exports::{LABEL, hostile_run};
use crate::support::browser::Browser;
use crate::support::mock::{Mock, stream, whole};
use crate::support::ui::{Ui, token};
use crate::support::{Desk, Running, wait_for};

const TPOT_LIMIT: &str = "[aria-label='TPOT limit in milliseconds']";
const RESULT_ROWS: &str = "[aria-labelledby=steps] tbody tr";

fn start(desk: &Desk) -> (Ui, Browser) {
    (Ui::start(desk), Browser::start(&desk.path("downloads")))
}

fn file_url(desk: &Desk, name: &str) -> String {
    url::Url::from_file_path(desk.path(name)).unwrap().into()
}

fn downloaded(desk: &Desk, name: &str) -> String {
    wait_for(60, || fs::metadata(desk.path("downloads").join(name)).is_ok_and(|file| file.len() > 0));
    desk.read(&format!("downloads/{name}"))
}

/// How many seconds the live chart of requests in flight has.
fn live_points(browser: &Browser) -> u64 {
    let path = "[...document.querySelectorAll('.live path.series')].pop().getAttribute('d')";
    browser.eval(&format!("{path}.split('L').length")).as_u64().unwrap_or(0)
}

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
fn a_run_is_stopped_repeated_and_deleted() {
    let desk = Desk::new();
    let (ui, browser) = start(&desk);
    browser.go(&ui.link);
    browser.click("label", "Concurrency");
    browser.fill("#concurrency", "3");
    browser.fill("#duration", "5m");
    browser.click("button", "Start");
    wait_for(60, || live_points(&browser) >= 3);
    browser.click("button", "Stop");
    browser.sees(".notice", "The run was interrupted");
    browser.sees(RESULT_ROWS, "3 users");

    browser.click("a", "Run again");
    browser.sees(".launch .command", "--concurrency 3");
    browser.click("nav a", "Runs");
    browser.sees(".runs li", "Interrupted");
    for is_confirmed in [false, true] {
        assert_eq!(fs::read_dir(desk.path("results")).unwrap().count(), 1);
        browser.click("button", "Delete");
        browser.answer_dialog(is_confirmed);
    }
    browser.sees(".empty", "no runs");
    assert_eq!(fs::read_dir(desk.path("results")).unwrap().count(), 0);
}

/// Forwards a port of its own to `port`, and keeps the connections so that they can be cut.
fn tunnel(port: u16) -> (u16, Arc<Mutex<Vec<TcpStream>>>) {
    let (listener, open) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<TcpStream>>>::default());
    let (own, kept) = (listener.local_addr().unwrap().port(), open.clone());
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(("127.0.0.1", port)) else { return };
            for (from, to) in [(&near, &far), (&far, &near)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || {
                    io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write))
                });
            }
            kept.lock().unwrap().push(near);
        }
    });
    (own, open)
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_colleague_watches_a_headless_run_through_a_tunnel_that_drops() {
    let desk = Desk::new();
    let (ui, browser) = start(&desk);
    let (port, connections) = tunnel(ui.port);
    browser.go(&format!("http://127.0.0.1:{port}/runs"));
    browser.sees(".notice", "no valid token");
    browser.go(&format!("http://127.0.0.1:{port}/runs#token={}", token(&ui.view_link)));
    browser.sees("nav", "View only");
    let mut command = desk.command("run sim --rate 10 --duration 5m --out results/night/one");
    let _run = Running(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    browser.sees(".runs li", "Running");
    browser.click(".runs a", "The simulated server");
    wait_for(60, || live_points(&browser) >= 3);
    assert!(browser.texts("button").is_empty());

    let before = live_points(&browser);
    connections.lock().unwrap().drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    wait_for(60, || live_points(&browser) >= before + 4 && browser.texts(".notice.is-fail").is_empty());
    ui.ask("POST /api/runs/night%2Fone/stop").json();
    browser.sees(".notice", "The run was interrupted");
    assert!(!browser.texts("a").contains(&"Run again".into()));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_key_is_asked_for_and_goes_to_no_other_server() {
    let guarded = Mock::start(|request| {
        match (request.head.contains("Bearer right"), request.head.starts_with("GET")) {
            (false, _) => whole(401, &json!({"error": "<b id=hit>no key</b>"})),
            (true, true) => whole(200, &json!({"data": [{"id": "a"}, {"id": "<i id=hit>b"}]})),
            (true, false) => stream(&[1, 1]),
        }
    });
    let (desk, other) = (Desk::new(), Mock::start(|_| whole(404, &json!({}))));
    let (ui, browser) = start(&desk);
    browser.go(&ui.link);
    browser.fill("#target", &format!("{}\t", guarded.url()));
    browser.sees("#connection", "<b id=hit>no key</b>");
    browser.fill(".check [type=password]", "right\n");
    browser.click(".check option", "<i id=hit>b");
    browser.sees(".check", "Trial TTFT");
    browser.sees(".command", "--model '<i id=hit>b'");
    assert!(browser.texts("#hit").is_empty() && !desk.path("results").exists());

    browser.click("summary", "Advanced");
    browser.fill("#header", "X-Api-Key: secret\nX-Team: a");
    browser.fill("#target", &format!("{}\t", other.url()));
    browser.sees("#connection", "HTTP 404");
    browser.sees(".note", "have been cleared");
    let heads: String = other.requests().into_iter().map(|request| request.head).collect();
    assert!(heads.contains("x-team") && !heads.contains("authorization") && !heads.contains("x-api-key"));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_plan_file_opens_however_an_editor_saved_it() {
    let desk = Desk::new();
    let (ui, browser) = start(&desk);
    browser.go(&ui.link);
    let plan = |seed: u8| {
        format!(
            "\u{feff}seed = {seed}\r\nsalt = 'é'\r\n[target]\r\nurl = 'SIM'\r\n[load]\r\nrate = '1, 2'\r\n"
        )
    };
    for (bytes, place, text) in [
        (plan(1).into_bytes(), ".command", "--seed 1"),
        (
            plan(2).encode_utf16().flat_map(u16::to_le_bytes).collect(),
            ".command",
            "--seed 2 \\\n  --salt 'é'",
        ),
        (b"salt = '\xe9'".to_vec(), ".notice", "not Unicode"),
        (b"\n\nsede = 1".to_vec(), ".notice", "line 3"),
        (vec![b' '; (1 << 20) + 1], ".notice", "over 1 MiB"),
    ] {
        fs::write(desk.path("plan.toml"), bytes).unwrap();
        browser.send("[type=file]", desk.path("plan.toml").to_str().unwrap());
        browser.sees(place, text);
    }
    browser.click("button", "Save plan.toml");
    downloaded(&desk, "plan.toml");
    desk.run("run --plan downloads/plan.toml --dry-run").exits(0);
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

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_link_that_is_opened_works_once_and_is_not_the_token() {
    use std::os::unix::fs::PermissionsExt;

    let desk = Desk::new();
    fs::write(desk.path("xdg-open"), "#!/bin/sh\nprintf '%s\\n' \"$1\" >opened").unwrap();
    fs::set_permissions(desk.path("xdg-open"), fs::Permissions::from_mode(0o755)).unwrap();
    let ui = Ui::of(desk.command("--port 0").env("PATH", desk.path("")).env("DISPLAY", ":0"));
    wait_for(60, || fs::read_to_string(desk.path("opened")).is_ok_and(|link| link.ends_with('\n')));
    let link = desk.read("opened").trim().to_owned();
    let bearer = format!("Authorization: Bearer {}", link.split_once("#ticket=").unwrap().1);
    assert!(!link.contains(token(&ui.link)) && ui.send("GET /api/runs", &[&bearer], "").status == 401);

    let browser = Browser::start(&desk.path("downloads"));
    browser.go(&link);
    browser.sees("#connection", "Connected");
    browser.reload();
    browser.sees("#connection", "Connected");
    assert_eq!(ui.send("POST /api/redeem", &[&bearer], "").status, 401);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_file_is_uploaded_for_a_second_class_which_the_result_names_and_judges_apart() {
    let desk = Desk::new();
    desk.write("bad.csv", "id,question\n1,a\n");
    desk.write("rows.csv", "prompt;output_tokens\n<b>one</b>;9\ntwo;9\n");
    let (ui, browser) = start(&desk);
    browser.go(&ui.link);
    browser.click(".choices label", "Concurrency");
    browser.fill("#concurrency", "4");
    browser.fill("#duration", "3s");
    browser.click("#add-class", "");
    browser.fill("#class-name", "docs");
    browser.click(".choices label", "From a file");
    browser.send("#data-upload", desk.path("bad.csv").to_str().unwrap());
    browser.sees("#findings .error", "--prompt-field question");
    browser.send("#data-upload", desk.path("rows.csv").to_str().unwrap());
    browser.sees("#findings", "rows.csv: 2 prompts");
    browser.click("#add-objective", "");
    browser.fill("[aria-label='TTFT limit in milliseconds']", "1");
    browser.click("button[type=submit]", "Start");

    browser.sees("#answer", "docs");
    browser.sees("[aria-label='Class docs'] td.text", "Fail");
    browser.sees("[aria-label='Class default'] td.text", "Pass");
    browser.fill("[aria-label='TTFT limit in milliseconds']", "9000");
    browser.sees("[aria-label='Class docs'] td.text", "Pass");
    browser.click("[aria-label='Class default'] th button", "");
    browser.fill(TPOT_LIMIT, "1");
    browser.reload();
    browser.sees("[aria-label='Class default'] td.text", "Fail");
    browser.sees("[aria-label='Class docs'] td.text", "Pass");
    browser.click("a", "Run again");
    browser.sees("#findings", "rows.csv: 2 prompts");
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
#[ignore = "needs Chromium and chromedriver"]
fn a_pattern_with_a_budget_and_retries_is_set_up_in_the_form_and_shows_its_recovery() {
    let desk = Desk::new();
    let (ui, browser) = start(&desk);
    browser.go(&ui.link);
    browser.sees("#connection", "Connected");
    browser.click("[aria-label='Kind of load'] label", "Pattern");
    browser.fill("#pattern", "10:1s,120:2s,10:8s");
    browser.fill(TPOT_LIMIT, "500");
    browser.click("summary", "Advanced");
    browser.fill("#retries", "2");
    browser.fill("#budget", "queue=450ms");
    browser.sees("#budget-error", "leaves nothing");
    browser.fill("[aria-label='TTFT limit in milliseconds']", "600");
    browser.sees(".command", "--budget 'queue=450ms'");
    browser.click("button", "Start");
    browser.sees(".live h3", "Requests in the server");
    browser.sees("#overload", "after the burst of 120 req/s");
    browser.sees("[aria-labelledby=budget]", "queue first breaks its ceiling at");
    browser.sees(".live h3", "Requests in the server");
    assert!(ui.ask("GET /api/runs").body.contains("burst of 120"));
}

#[test]
#[ignore = "needs Chromium"]
fn a_batch_is_set_up_in_the_form_and_its_page_has_the_table_and_the_bars() {
    let desk = Desk::new();
    let (ui, browser) = start(&desk);
    browser.go(&ui.link);
    browser.click(".cards label", "Batch");
    browser.fill("#engine", "one=sim\none=sim");
    browser.sees("#engine-error", "one name");
    browser.fill("#engine", "one=sim\n<i>two=sim");
    browser.fill("#batch-size", "1,3");
    browser.fill("#output-tokens", "4");
    browser.sees(".command", "loadline batch 'one=sim'");
    browser.click("button", "Start");
    browser.sees("#answer", "At a batch of 3");
    browser.sees("main", "TPS is throughput, not latency");
    assert_eq!(browser.texts("tbody th"), ["one", "<i>two"].repeat(2));
    assert!(browser.texts("rect.bar").len() == 4 && browser.texts("main i").is_empty());
}

#[test]
#[ignore = "needs Chromium"]
fn runs_are_compared_on_a_screen_that_saves_as_one_page() {
    let desk = Desk::new();
    nights(&desk, &[("results/a", 10.0), ("results/b", 10.0), ("results/c", 12.0)]);
    let (ui, browser) = start(&desk);
    browser.go(&ui.view_link);
    browser.click("nav a", "Compare");
    for choice in ["a as base", "b as base", "c as run"] {
        browser.click(&format!("[aria-label='{choice}']"), "");
    }
    browser.sees("h1", "c against 2 earlier runs");
    browser.fill("#max-regression", "30%\t");
    browser.sees("#answer", "No regression beyond 30%");
    browser.fill("#max-regression", "5%\t");
    browser.sees("#answer", "A regression: TPOT");
    browser.reload();
    browser.sees("#answer", "A regression: TPOT");
    browser.click("button", "Save page");
    downloaded(&desk, "comparison.html");
    drop(ui);

    browser.go(&file_url(&desk, "downloads/comparison.html"));
    browser.sees("#answer", "+20.0%");
    ["Load lines", "History", "What differs"].into_iter().for_each(|title| browser.sees("h2", title));
    assert!(browser.texts(".chart .series.tint1").len() == 4 && browser.texts("#hit").is_empty());
    assert_eq!(browser.eval("performance.getEntriesByType('resource').length"), 0);
    browser.click("button", "Markdown");
    assert!(downloaded(&desk, "comparison.md").contains("| TPOT p50, ms | 10.0 | 12.0 | +20.0% |"));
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
