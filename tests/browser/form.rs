//! Setting up a run.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use super::{TPOT_LIMIT, downloaded, start};
use crate::support::mock::{Mock, listing, stream, whole, with_header};
use crate::support::{Desk, Running, wait_for};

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
#[ignore = "needs Chromium and chromedriver"]
fn the_form_leads_to_a_paid_apis_limit_and_to_a_run_that_is_going() {
    let paid = Mock::start(listing(|_| with_header("x-ratelimit-remaining-tokens: 9", stream(&[0]))));
    let desk = Desk::new();
    let (ui, browser) = start(&desk);
    browser.go(&ui.link);
    browser.fill("#target", &format!("{}\t", paid.url()));
    browser.click("#metered button", "Limit its tokens");
    assert_eq!(browser.eval("document.activeElement.id"), "max-total-tokens");
    browser.fill("#max-total-tokens", "20k");
    browser.sees(".command", "--max-total-tokens 20000");
    assert!(browser.texts("#metered").is_empty());

    let mut command = desk.command("run sim --rate 2 --duration 5m --out results/one");
    let _run = Running(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    wait_for(60, || ui.ask("GET /api/runs").body.contains("running"));
    browser.reload();
    browser.sees("#running a", "The simulated server");
}
