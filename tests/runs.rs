//! Whole runs and sweeps, with their reports and exit statuses.

use serde_json::{Value, json};

use crate::support::mock::{Act, Mock, stream, then, tokens, whole, with_header};
use crate::support::{Desk, number, sim, warning_codes};

fn keys(value: &Value) -> Vec<&str> {
    value.as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn embeddings_have_a_latency_and_a_rate_but_no_output_tokens() {
    let report = Desk::new()
        .run("run sim --api embeddings --concurrency 8 --requests 100 --slo e2el.p50=1m --json")
        .exits(0)
        .json();
    let step = &report["steps"][0];
    assert!(step["e2el_ms"]["n"] == 100 && number(&step["achieved_rps"]) > 0.0, "{step}");
    assert!(step["ttft_ms"].is_null() && step["output_tps"].is_null());
    assert!(!warning_codes(&report).iter().any(|code| ["estimated_tokens", "not_streamed"].contains(code)));
}

#[test]
fn each_api_that_generates_works_streamed_or_not() {
    let apis = ["chat", "completions", "responses", "messages"];
    for flags in apis.into_iter().flat_map(|api| ["", "--no-stream"].map(|how| format!("--api {api} {how}")))
    {
        let desk = Desk::new();
        desk.run(&format!(
            "run sim --concurrency 2 --requests 6 --input-tokens 48 --output-tokens 8 --out run {flags}"
        ))
        .exits(0);
        let records = desk.records();
        assert_eq!(records.len(), 6);
        for record in records {
            assert_eq!(
                (&record["outcome"], &record["input_tokens"], &record["output_tokens"]),
                (&json!("ok"), &json!(48), &json!(8))
            );
            assert_eq!(record["ttft_ms"].is_null(), flags.contains("no-stream"), "{flags}");
        }
    }
}

#[test]
fn records_and_reports_have_the_keys_that_scripts_rely_on() {
    let desk = Desk::new();
    let report = desk.run("run sim --rate inf --requests 3 --label tp=4 --out run --json").exits(0).json();
    let step = &report["steps"][0];
    let expected = [
        (
            &desk.records()[0],
            "id step class conversation turn attempt measured outcome error due_ms sent_ms lag_ms ttft_ms answer_ms \
             tpot_ms e2el_ms gaps_ms chunks input_tokens output_tokens reasoning_tokens cached_tokens token_source \
             finish_reason server_ms",
        ),
        (&report, "format meta status warnings capacity slo_load steps sizing batch"),
        (&report["meta"], "version started_at target model server labels clock"),
        (
            step,
            "kind offered_rps achieved_rps output_tps requests started_at ttft_ms answer_ms tpot_ms itl_ms stall_ms \
             e2el_ms delay_ms cache_hit_rate goodput_rps attainment verdict confident classes recovery_s budget",
        ),
        (&step["classes"]["default"]["ttft_ms"], "n mean p50 p90 p95 p99 max"),
    ];
    for (value, names) in expected {
        names.split_whitespace().for_each(|name| assert!(keys(value).contains(&name), "no {name}"));
    }
    assert_eq!((&report["meta"]["labels"], &report["meta"]["model"]), (&json!({"tp": "4"}), &json!("sim")));
    assert_eq!((&step["goodput_rps"], &step["verdict"]), (&Value::Null, &Value::Null));
    assert_eq!(report, desk.report());
}

#[test]
fn the_figures_follow_the_replys_own_timing() {
    let (desk, mock) = (Desk::new(), Mock::start(|_| stream(&[600, 200, 200])));
    desk.run(&format!("run {} --model m --no-probe --concurrency 1 --requests 1 --out run", mock.url()))
        .exits(0);
    let record = &desk.records()[0];
    for (key, least, most) in
        [("ttft_ms", 600.0, 990.0), ("tpot_ms", 100.0, 500.0), ("e2el_ms", 1000.0, 2000.0)]
    {
        assert!((least..most).contains(&number(&record[key])), "{record}");
    }
}

#[test]
fn a_sweep_finds_capacity_and_judges_its_steps() {
    let (desk, (_sim, url)) = (Desk::new(), sim("--slots 2 --ttft-ms 100 --itl-ms 20"));
    let flags = "--output-tokens 6 --effort quick --steps 2 --duration 1s --slo e2el=20s --max-time 100s --gpus 2 --out run";
    desk.run(&format!("sweep {url} {flags}"))
        .exits(0)
        .says("Capacity")
        .says("Meets SLO")
        .says("95% interval")
        .says("Each GPU")
        .says("Expected time")
        .says("in flight")
        .says("left");
    let report = desk.report();
    assert!((7.0..12.0).contains(&number(&report["capacity"]["rps"])), "{}", report["capacity"]);
    let steps = report["steps"].as_array().unwrap();
    let mut kinds: Vec<&str> = steps.iter().map(|step| step["kind"].as_str().unwrap()).collect();
    kinds.dedup();
    assert_eq!(kinds, ["sync", "ramp", "hold", "rate"]);
    assert!(number(&report["slo_load"]["value"]) > 5.0);

    let sized = desk.run("report run --cost-per-hour 3.6 --json").exits(0).json();
    let tps = 2.0 * number(&sized["sizing"]["output_tps_per_gpu"]);
    assert!((number(&sized["sizing"]["cost_per_million_output_tokens"]) * tps - 1000.0).abs() < 1e-6);
    assert_eq!(desk.report(), report);
}

#[test]
fn the_exit_status_says_how_the_objectives_fared() {
    for (flags, status) in [("--slo ttft=1m", 0), ("--slo ttft=1s", 3), ("--slo ttft=1m --no-stream", 1)] {
        let (_sim, url) = sim("--ttft-ms 2500");
        Desk::new()
            .run(&format!("run {url} --no-probe --concurrency 2 --requests 2 --output-tokens 2 {flags}"))
            .exits(status);
    }
}

#[test]
fn broken_replies_are_failures_and_a_run_of_nothing_else_could_not_measure() {
    type Script = fn() -> Vec<Act>;
    let scripts: [(Script, &str); 5] = [
        (|| with_header("content-encoding: gzip", stream(&[0])), "malformed"),
        (|| then(tokens(&[0, 0]), [Act::Close]), "truncated"),
        (|| then(tokens(&[0]), [Act::Wait(5000)]), "timeout"),
        (|| whole(429, &json!({"error": {"message": "slow down"}})), "overload"),
        (|| vec![Act::Close], "connect"),
    ];
    for (script, kind) in scripts {
        let (desk, mock) = (Desk::new(), Mock::start(move |_| script()));
        let flags = "--model m --no-probe --concurrency 2 --requests 2 --timeout 2s --out run";
        desk.run(&format!("run {} {flags}", mock.url()))
            .exits(1)
            .says(&format!("2 requests failed ({kind})"));
        assert!(
            desk.records()
                .iter()
                .all(|record| record["error"]["kind"] == kind && record["e2el_ms"].is_null())
        );
    }
}

#[test]
fn a_reply_that_breaks_off_ends_when_it_does_and_not_at_its_last_token() {
    let (desk, mock) = (Desk::new(), Mock::start(|_| then(tokens(&[0]), [Act::Wait(1500), Act::Close])));
    desk.run(&format!("run {} --model m --no-probe --concurrency 1 --requests 2 --out run", mock.url()))
        .exits(1);
    for record in desk.records() {
        assert!(number(&record["ended_ms"]) - number(&record["sent_ms"]) >= 1500.0, "{record}");
        assert!(number(&record["lag_ms"]) < 1000.0, "{record}");
    }
}

#[test]
fn a_shedding_server_shows_as_overload() {
    let (desk, (_sim, url)) = (Desk::new(), sim("--slots 1 --max-queue 1 --ttft-ms 1000"));
    let report = desk
        .run(&format!("run {url} --no-probe --rate inf --requests 5 --output-tokens 1 --json"))
        .exits(0)
        .json();
    assert_eq!(report["steps"][0]["requests"], json!({"ok": 2, "error": 3, "cancelled": 0}));
}

#[test]
fn max_concurrency_holds_requests_back_and_their_wait_is_delay() {
    let (desk, (_sim, url)) = (Desk::new(), sim("--ttft-ms 200"));
    desk.run(&format!(
        "run {url} --rate inf --requests 6 --max-concurrency 2 --output-tokens 1 --threads 3 --out run"
    ))
    .exits(0);
    let spans: Vec<(f64, f64)> =
        desk.records().iter().map(|r| (number(&r["sent_ms"]), number(&r["ended_ms"]))).collect();
    assert!(
        spans
            .iter()
            .all(|&(at, _)| spans.iter().filter(|&&(sent, ended)| sent <= at && at < ended).count() <= 2)
    );
    assert!(number(&desk.report()["steps"][0]["delay_ms"]["max"]) >= 400.0);
}

#[test]
fn max_requests_counts_all_that_the_server_gets() {
    let (desk, mock) = (Desk::new(), Mock::start(|_| stream(&[5])));
    desk.run(&format!("run {} --model m --rate 200 --max-requests 25", mock.url()))
        .exits(0)
        .says("--max-requests ended");
    assert_eq!(mock.posts().len(), 25);
}

#[test]
fn max_time_cancels_what_is_in_flight_and_accounts_for_it() {
    let (desk, mock) = (Desk::new(), Mock::start(|_| then(tokens(&[0]), [Act::Wait(30_000)])));
    desk.run(&format!("run {} --model m --no-probe --concurrency 3 --max-time 2s --out run", mock.url()))
        .exits(1);
    assert_eq!(desk.report()["steps"][0]["requests"], json!({"ok": 0, "error": 0, "cancelled": 3}));
    assert!(desk.records().iter().all(|record| record["ttft_ms"].is_number()));
}

/// A run that has saved a few records, under the `outer` command.
#[cfg(target_os = "linux")]
fn under_way(
    desk: &Desk,
    outer: &[&str],
    load: &str,
    stdout: std::process::Stdio,
) -> crate::support::Running {
    use crate::support::{Running, wait_for, wrapped};
    let mut command = wrapped(outer, &desk.command(&format!("run sim {load} --output-tokens 1 --out run")));
    let run = Running(command.stdout(stdout).stderr(std::process::Stdio::null()).spawn().unwrap());
    wait_for(60, || std::fs::metadata(desk.path("run/requests.jsonl")).is_ok_and(|file| file.len() > 0));
    run
}

#[test]
#[cfg(target_os = "linux")]
fn a_hangup_is_an_interrupt_even_if_nothing_can_be_printed() {
    // Writes to this device fail, as they do to a terminal that is gone.
    let (desk, stdout) = (Desk::new(), std::fs::File::create("/dev/full").unwrap());
    let mut run =
        under_way(&desk, &["env", "--default-signal=HUP"], "--rate 20 --duration 10m", stdout.into());
    run.signal("-HUP");
    assert_eq!(run.status_within(60), Some(130));
    assert_eq!(desk.report()["status"], "interrupted");
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_under_nohup_outlives_a_hangup() {
    let desk = Desk::new();
    let mut run = under_way(&desk, &["nohup"], "--rate 20 --requests 60", std::process::Stdio::null());
    run.signal("-HUP");
    run.status_within(60);
    assert_eq!(desk.report()["steps"][0]["requests"]["ok"], 60);
}
