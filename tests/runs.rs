//! Whole runs and sweeps, with their reports and exit statuses.

use serde_json::{Value, json};

use crate::formats::saved_sweep;
use crate::support::mock::{Action, Mock, followed_by, json_reply, stream, tokens, with_header};
use crate::support::{TestDir, number, retry_after_a_stall, sim, warning_codes};
use crate::wording;

fn keys(value: &Value) -> Vec<&str> {
    value.as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn embeddings_have_a_latency_and_a_rate_but_no_output_tokens() {
    let report = TestDir::new()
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
        let dir = TestDir::new();
        dir.run(&format!(
            "run sim --concurrency 2 --requests 6 --input-tokens 48 --output-tokens 8 --out run {flags}"
        ))
        .exits(0);
        let records = dir.records();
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
    let dir = TestDir::new();
    let report = dir.run("run sim --rate inf --requests 3 --label tp=4 --out run --json").exits(0).json();
    let step = &report["steps"][0];
    let expected = [
        (
            &dir.records()[0],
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
    assert_eq!(report, dir.report());
}

#[test]
fn the_figures_follow_the_replys_own_timing() {
    retry_after_a_stall(|| {
        let (dir, mock) = (TestDir::new(), Mock::start(|_| stream(&[600, 200, 200])));
        dir.run(&format!("run {} --model m --no-probe --concurrency 1 --requests 1 --out run", mock.url()))
            .exits(0);
        let record = &dir.records()[0];
        for (key, min, max) in
            [("ttft_ms", 600.0, 990.0), ("tpot_ms", 100.0, 500.0), ("e2el_ms", 1000.0, 2000.0)]
        {
            assert!((min..max).contains(&number(&record[key])), "{record}");
        }
    });
}

#[test]
fn a_sweep_finds_capacity_and_judges_its_steps() {
    let (dir, (_sim, url)) = (TestDir::new(), sim("--slots 2 --ttft-ms 100 --itl-ms 20"));
    let flags = "--output-tokens 6 --effort quick --steps 2 --duration 1s --slo e2el=20s --max-time 100s --gpus 2 --out run";
    let outcome = dir.run(&format!("sweep {url} {flags}")).exits(0);
    for phrase in wording::SWEEP_OUTPUT {
        outcome.clone().prints(phrase);
    }
    let report = dir.report();
    // `shared/tests/logic/end_to_end.rs` checks the figures of this sweep in virtual time.
    assert!(number(&report["capacity"]["rps"]) > 0.0, "{}", report["capacity"]);
    let steps = report["steps"].as_array().unwrap();
    for kind in ["sync", "ramp", "hold", "rate"] {
        assert!(steps.iter().any(|step| step["kind"] == kind), "no {kind} step");
    }
    assert!(number(&report["slo_load"]["value"]) > 0.0);
    assert!(number(&report["sizing"]["output_tps_per_gpu"]) > 0.0);
}

#[test]
fn a_price_gives_the_cost_of_a_million_tokens_and_leaves_the_saved_report() {
    let dir = saved_sweep();
    dir.run("report run").exits(0);
    let saved = dir.report();
    let sizing = &dir.run("report run --gpus 2 --cost-per-hour 3.6 --json").exits(0).json()["sizing"];
    let tps = 2.0 * number(&sizing["output_tps_per_gpu"]);
    assert!((number(&sizing["cost_per_million_output_tokens"]) * tps - 1000.0).abs() < 1e-6);
    assert_eq!(dir.report(), saved);
}

#[test]
fn the_exit_status_says_whether_the_objectives_were_met() {
    for (flags, status) in [("--slo ttft=1m", 0), ("--slo ttft=1s", 3), ("--slo ttft=1m --no-stream", 1)] {
        let (_sim, url) = sim("--ttft-ms 2500");
        TestDir::new()
            .run(&format!("run {url} --no-probe --concurrency 2 --requests 2 --output-tokens 2 {flags}"))
            .exits(status);
    }
}

#[test]
fn a_run_of_only_broken_replies_records_their_kind_and_exits_1() {
    type Script = fn() -> Vec<Action>;
    let scripts: [(Script, &str); 5] = [
        (|| with_header("content-encoding: gzip", stream(&[0])), "malformed"),
        (|| followed_by(tokens(&[0, 0]), [Action::Close]), "truncated"),
        (|| followed_by(tokens(&[0]), [Action::Wait(5000)]), "timeout"),
        (|| json_reply(429, &json!({"error": {"message": "slow down"}})), "overload"),
        (|| vec![Action::Close], "connect"),
    ];
    for (script, kind) in scripts {
        let (dir, mock) = (TestDir::new(), Mock::start(move |_| script()));
        let flags = "--model m --no-probe --concurrency 2 --requests 2 --timeout 2s --out run";
        dir.run(&format!("run {} {flags}", mock.url())).exits(1).prints(&wording::failed(2, kind));
        assert!(
            dir.records().iter().all(|record| record["error"]["kind"] == kind && record["e2el_ms"].is_null())
        );
    }
}

#[test]
fn a_reply_that_breaks_off_ends_when_it_does_and_not_at_its_last_token() {
    let (dir, mock) =
        (TestDir::new(), Mock::start(|_| followed_by(tokens(&[0]), [Action::Wait(1500), Action::Close])));
    dir.run(&format!("run {} --model m --no-probe --concurrency 1 --requests 2 --out run", mock.url()))
        .exits(1);
    for record in dir.records() {
        assert!(number(&record["ended_ms"]) - number(&record["sent_ms"]) >= 1500.0, "{record}");
        assert!(number(&record["lag_ms"]) < 1000.0, "{record}");
    }
}

#[test]
fn a_shedding_server_shows_as_overload() {
    let (dir, (_sim, url)) = (TestDir::new(), sim("--slots 1 --max-queue 1 --ttft-ms 1000"));
    let report = dir
        .run(&format!("run {url} --no-probe --rate inf --requests 5 --output-tokens 1 --json"))
        .exits(0)
        .json();
    assert_eq!(report["steps"][0]["requests"], json!({"ok": 2, "error": 3, "cancelled": 0, "abandoned": 0}));
}

#[test]
fn max_concurrency_holds_requests_back_and_their_wait_is_delay() {
    let (dir, (_sim, url)) = (TestDir::new(), sim("--ttft-ms 200"));
    dir.run(&format!(
        "run {url} --rate inf --requests 6 --max-concurrency 2 --output-tokens 1 --threads 3 --out run"
    ))
    .exits(0);
    let spans: Vec<(f64, f64)> = dir
        .records()
        .iter()
        .map(|record| (number(&record["sent_ms"]), number(&record["ended_ms"])))
        .collect();
    assert!(
        spans
            .iter()
            .all(|&(at, _)| spans.iter().filter(|&&(sent, ended)| sent <= at && at < ended).count() <= 2)
    );
    assert!(number(&dir.report()["steps"][0]["delay_ms"]["max"]) >= 400.0);
}

#[test]
fn max_requests_counts_all_that_the_server_gets() {
    let (dir, mock) = (TestDir::new(), Mock::start(|_| stream(&[5])));
    dir.run(&format!("run {} --model m --rate 200 --max-requests 25", mock.url()))
        .exits(0)
        .prints(wording::MAX_REQUESTS_REACHED);
    assert_eq!(mock.posts().len(), 25);
}

#[test]
fn max_time_cancels_what_is_in_flight_and_accounts_for_it() {
    let (dir, mock) = (TestDir::new(), Mock::start(|_| followed_by(tokens(&[0]), [Action::Wait(30_000)])));
    dir.run(&format!("run {} --model m --no-probe --concurrency 3 --max-time 2s --out run", mock.url()))
        .exits(1);
    assert_eq!(
        dir.report()["steps"][0]["requests"],
        json!({"ok": 0, "error": 0, "cancelled": 3, "abandoned": 0})
    );
    assert!(dir.records().iter().all(|record| record["ttft_ms"].is_number()));
}

/// Starts a run through the command `outer`, and waits until the run has saved a record.
#[cfg(target_os = "linux")]
fn start_run(
    dir: &TestDir,
    outer: &[&str],
    load: &str,
    stdout: std::process::Stdio,
) -> crate::support::Process {
    use crate::support::{Process, wait_for, wrapped};
    let mut command = wrapped(outer, &dir.command(&format!("run sim {load} --output-tokens 1 --out run")));
    let run = Process(command.stdout(stdout).stderr(std::process::Stdio::null()).spawn().unwrap());
    wait_for(60, || std::fs::metadata(dir.path("run/requests.jsonl")).is_ok_and(|file| file.len() > 0));
    run
}

#[test]
#[cfg(target_os = "linux")]
fn a_hangup_is_an_interrupt_even_if_nothing_can_be_printed() {
    // Writes to this device fail, as they do to a terminal that is gone.
    let (dir, stdout) = (TestDir::new(), std::fs::File::create("/dev/full").unwrap());
    let mut run =
        start_run(&dir, &["env", "--default-signal=HUP"], "--rate 20 --duration 10m", stdout.into());
    run.signal("-HUP");
    assert_eq!(run.status_within(60), Some(130));
    assert_eq!(dir.report()["status"], "interrupted");
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_under_nohup_outlives_a_hangup() {
    let dir = TestDir::new();
    let mut run = start_run(&dir, &["nohup"], "--rate 20 --requests 60", std::process::Stdio::null());
    run.signal("-HUP");
    run.status_within(60);
    assert_eq!(dir.report()["steps"][0]["requests"]["ok"], 60);
}

#[test]
fn a_simulated_gpu_that_is_short_of_kv_memory_still_sends_whole_replies() {
    // Each replica's cache holds four prompts, but only two requests with their replies.
    let flags = "--gpu --itl-ms 1 --batch-tokens 64 --kv-tokens 200 --replicas 2";
    let (dir, (_server, url)) = (TestDir::new(), sim(flags));
    dir.run(&format!(
        "run {url} --concurrency 8 --requests 16 --input-tokens 40 --output-tokens 50 --out run"
    ))
    .exits(0);
    let lengths: Vec<f64> = dir.records().iter().map(|record| number(&record["output_tokens"])).collect();
    assert_eq!(lengths, [50.0; 16]);
}
