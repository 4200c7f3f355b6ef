//! `loadline import` and `report --export vllm`, on small files in each tool's shape.

use serde_json::{Value, json};

use crate::support::{Desk, Outcome, number, warning_codes};

/// Two replies of three tokens, each with a closing chunk, and a refusal. Its clock began long before.
pub fn vllm() -> Value {
    json!({
        "date": "20260301-141210", "backend": "openai-chat", "model_id": "m", "num_prompts": 3, "request_rate": 2.0,
        "burstiness": 1.0, "max_concurrency": 2, "duration": 10.0, "completed": 2, "failed": 1, "request_throughput": 0.2,
        "total_output_tokens": 6, "output_throughput": 0.6, "mean_ttft_ms": 200.0, "median_ttft_ms": 200.0, "p99_ttft_ms": 298.0, "mean_tpot_ms": 0.0,
        "median_tpot_ms": 0.0, "start_times": [5000.0, 5001.5, 0.0], "ttfts": [0.1, 0.3, 0.0], "queue_times": [0.0, 0.25, 0.0],
        "itls": [[0.02, 0.04, 0.001], [0.1, 0.099, 0.001], []], "input_lens": [8, 8, 8], "output_lens": [3, 3, 0],
        "errors": ["", "", "Too Many Requests"],
    })
}

fn guidellm(kept: usize) -> Value {
    let request = |start: f64| {
        let timings = json!({"targeted_start": start - 0.05, "request_start": start, "first_token_iteration": start + 0.25,
            "last_token_iteration": start + 1.25, "request_end": start + 1.5});
        json!({"info": {"timings": timings}, "prompt_tokens": 8, "output_tokens": 5})
    };
    let of = |mean: f64| json!({"successful": {"mean": mean, "median": mean, "max": mean, "percentiles": {"p99": mean}}});
    let requests = [1000.0, 1002.0, 1003.0].map(|start| request(1.8e9 + start));
    json!({"metadata": {"guidellm_version": "0.8.1"}, "benchmarks": [{
        "config": {"strategy": {"type_": "constant", "rate": 1.0},
            "backend": {"target": "http://me:hunter22@h:1", "model": "m", "request_format": "/v1/completions"}},
        "start_time": 1.8e9 + 1001.0, "end_time": 1.8e9 + 1005.0,
        "requests": {"successful": requests[..kept], "errored": [], "incomplete": []},
        "metrics": {"request_totals": {"successful": 3, "errored": 0, "incomplete": 0}, "requests_per_second": of(0.75),
            "output_tokens_per_second": of(3.0), "time_to_first_token_ms": of(250.0), "inter_token_latency_ms": of(250.0),
            "request_latency": of(1.5), "prompt_token_count": of(8.0), "output_token_count": of(5.0)},
    }]})
}

fn aiperf_lines() -> String {
    let line = |phase: &str, second: u64, metrics: Value, error: Value| {
        let start = 1_800_000_000_000_000_000 + second * 1_000_000_000;
        let metadata = json!({"benchmark_phase": phase, "credit_issued_ns": start - 2_000_000, "request_start_ns": start, "request_end_ns": start + 500_000_000});
        format!("{}\n", json!({"metadata": metadata, "metrics": metrics, "error": error}))
    };
    let served = |ttft: f64| {
        json!({"time_to_first_token": {"value": ttft, "unit": "ms"}, "request_latency": {"value": 0.5, "unit": "sec"},
            "inter_chunk_latency": {"value": [100.0, 300.0], "unit": "ms"}, "output_sequence_length": {"value": 5, "unit": "tokens"}})
    };
    line("warmup", 0, served(9.0), Value::Null)
        + &line("profiling", 2, json!({}), json!({"code": 503, "message": "full"}))
        + &line("profiling", 1, served(100.0), Value::Null)
}

fn aiperf_summary(requests: f64) -> Value {
    json!({"aiperf_version": "0.13.0", "request_count": {"avg": requests}, "error_request_count": {"avg": 1.0}, "request_throughput": {"avg": 0.5},
        "time_to_first_token": {"unit": "ms", "avg": 100.0, "p50": 100.0, "p99": 100.0, "count": 1}, "start_time": "2026-03-01T14:12:00.5",
        "input_config": {"models": {"items": [{"name": "m"}]}, "phases": [{"kind": "profiling", "type": "concurrency", "concurrency": 4}]}})
}

fn import(files: &[&str]) -> (Desk, Outcome) {
    let desk = Desk::new();
    files.iter().enumerate().for_each(|(nth, text)| desk.write(&format!("{nth}.json"), text));
    let names: String = (0..files.len()).map(|nth| format!("{nth}.json ")).collect();
    let outcome = desk.run(&format!("import {names} --out run --json"));
    (desk, outcome)
}

#[track_caller]
fn has(step: &Value, figures: &[(&str, Option<f64>)]) {
    for &(path, truth) in figures {
        let found = step.pointer(path).and_then(Value::as_f64);
        assert!(
            found.zip(truth).map_or(found == truth, |(found, truth)| (found - truth).abs() < 2e-3),
            "{path} is {found:?}, not {truth:?}"
        );
    }
}

#[test]
fn vllms_requests_take_our_definitions_and_can_be_judged() {
    let (desk, outcome) = import(&[&vllm().to_string()]);
    let report = outcome.exits(0).json();
    has(
        &report["steps"][0],
        &[
            ("/ttft_ms/p99", Some(298.0)),
            ("/tpot_ms/mean", Some(64.75)),
            ("/e2el_ms/max", Some(500.0)),
            ("/itl_ms/n", Some(4.0)),
            ("/achieved_rps", Some(1.0)),
            ("/output_tps", Some(3.0)),
            ("/delay_ms/max", Some(250.0)),
            ("/lag_ms", None),
            ("/shed_ms", None),
            ("/attempts/shed", Some(1.0)),
        ],
    );
    assert!(report["meta"]["started_at"] == "2026-03-01T14:12:00.000Z" && report["capacity"].is_null());
    assert_eq!(desk.run("report run --json").exits(0).json(), report);
    assert!(!desk.run("report run").says("1 request failed (overload)").stdout.contains("half of them"));
    assert!(desk.read("run/report.html").contains("What its file lacks is null"));
    desk.run("report run --slo ttft=1s,errors=50%").exits(3);
    desk.run("report run --slo ttft.p50=1s,errors=50%").exits(0);
    let unknown = vllm().to_string().replace("\"request_rate\":2.0", "\"request_rate\":null");
    assert_eq!(import(&[&unknown]).1.exits(0).json()["steps"][0]["kind"], "trace");
}

#[test]
fn a_file_without_requests_gives_its_own_figures_and_no_verdict() {
    let mut flat = vllm();
    flat.as_object_mut().unwrap().retain(|_, value| !value.is_array());
    let appended = format!(
        "{flat}\n{}",
        flat.to_string().replace("\"request_rate\":2.0", "\"request_rate\":4.0, \"std_itl_ms\": NaN")
    );
    let (desk, outcome) = import(&[&appended]);
    let report = outcome.exits(0).json();
    has(
        &report["steps"][1],
        &[
            ("/offered_rps", Some(4.0)),
            ("/ttft_ms/p99", Some(298.0)),
            ("/ttft_ms/p95", None),
            ("/tpot_ms", None),
            ("/achieved_rps", Some(0.2)),
            ("/requests/error", Some(1.0)),
        ],
    );
    assert!(warning_codes(&report).contains(&"no_requests"));
    assert!(!desk.run("report run --slo ttft=1s").exits(1).stdout.contains("need a streamed reply"));
    desk.run("compare 0.json run").exits(2).says("loadline import");
    assert_eq!(desk.run("report run --export vllm").exits(0).json()["total_output_tokens"], 6);
    desk.write("long.json", &appended.replace("\"total_output_tokens\":6", "\"total_output_tokens\":60"));
    desk.run("import long.json --out long").exits(0);
    desk.run("compare run long").exits(0).says("The workloads differ (mean reply");
    desk.run("compare run run --max-regression 5%").exits(1).says("has no interval");
}

#[test]
fn guidellms_window_leaves_out_its_warm_up_and_a_sample_is_not_taken_for_the_whole() {
    let (desk, outcome) = import(&[&guidellm(3).to_string()]);
    // The first request's last token is the only one of its five in the window.
    has(
        &outcome.exits(0).json()["steps"][0],
        &[
            ("/requests/ok", Some(2.0)),
            ("/tpot_ms/p50", Some(250.0)),
            ("/e2el_ms/p50", Some(1500.0)),
            ("/delay_ms/p50", Some(50.0)),
            ("/achieved_rps", Some(0.75)),
            ("/output_tps", Some(3.0)),
            ("/itl_ms", None),
            ("/stall_ms", None),
        ],
    );
    assert!(
        ["plan.toml", "events.jsonl", "report.json"]
            .iter()
            .all(|file| !desk.read(&format!("run/{file}")).contains("hunter22"))
    );
    assert_eq!(desk.bodies("--trace run/requests.jsonl").len(), 3);
    let mut long_sample = guidellm(3);
    long_sample["benchmarks"][0]["config"]["sample_size"] = json!(3);
    assert!(warning_codes(&import(&[&long_sample.to_string()]).1.exits(0).json()).contains(&"no_requests"));
    let mut backwards = guidellm(1);
    backwards["benchmarks"][0]["end_time"] = json!(1.0);
    let (desk, outcome) = import(&[&backwards.to_string()]);
    assert!(outcome.status == 2 && !desk.path("run").exists(), "{}", outcome.stderr);
    let sampled = import(&[&guidellm(1).to_string()]).1.exits(0).json();
    has(
        &sampled["steps"][0],
        &[("/requests/ok", Some(3.0)), ("/e2el_ms/p99", Some(1500.0)), ("/e2el_ms/p90", None)],
    );
}

#[test]
fn aiperfs_two_files_make_one_step_if_they_agree() {
    let (lines, summary) = (aiperf_lines(), aiperf_summary(1.0).to_string());
    let both = import(&[&summary, &lines]).1.exits(0).json();
    has(
        &both["steps"][0],
        &[
            ("/concurrency", Some(4.0)),
            ("/ttft_ms/mean", Some(100.0)),
            ("/tpot_ms/mean", Some(100.0)),
            ("/stall_ms/max", Some(300.0)),
            ("/attempts/shed", Some(1.0)),
        ],
    );
    assert!(both["steps"][1].is_null() && both["meta"]["model"] == "m");
    let alone = import(&[&lines]).1.exits(0).json();
    assert!(alone["steps"][0]["offered_rps"].is_null() && warning_codes(&alone).contains(&"no_load"));
    has(
        &import(&[&summary]).1.exits(0).json()["steps"][0],
        &[("/ttft_ms/p99", Some(100.0)), ("/requests/error", Some(1.0))],
    );
    import(&[&aiperf_summary(2.0).to_string(), &lines]).1.exits(2).says("do not agree");
}

#[test]
fn a_cut_foreign_or_absurd_file_is_refused_and_leaves_no_folder() {
    let (vllm, guidellm, lines) = (vllm().to_string(), guidellm(3).to_string(), aiperf_lines());
    for (files, why) in [
        (vec![&vllm[..vllm.len() - 9]], "cut short"),
        (vec![&guidellm[..200]], "cut short"),
        (vec![&lines[..lines.len() - 20]], "cut short, at line 3"),
        (vec![""], "it is empty"),
        (vec!["ttft,tpot\n1,2\n"], "not a JSON object"),
        (vec![r#"{"results": []}"#], "not a result of vLLM, GuideLLM or AIPerf"),
        (vec![r#"{"benchmarks": []}"#], "holds no benchmark"),
        (vec![r#"{"benchmarks": [{"name": "sort"}]}"#], "not as GuideLLM writes it"),
        (vec![&vllm.replace("[0.1,0.3,0.0]", "[0.1]")], "differ in length"),
        (vec![&vllm.replace("[0.1,0.3,0.0]", "[1e300,-1,0.0]")], "a time of"),
        (
            vec![&format!("{{\"completed\":1,\"duration\":1,\"request_rate\":{}", "[".repeat(100_000))],
            "0.json",
        ),
        (vec![&lines.replacen("profiling", "Profiling", 1)], "unknown variant"),
        (vec![&vllm, &vllm.replace("openai-chat", "openai")], "different APIs"),
        (vec![&vllm, &guidellm], "different tools"),
    ] {
        let (desk, outcome) = import(&files);
        outcome.exits(2).says(why);
        assert!(!desk.path("run").exists());
    }
}

#[test]
fn the_flat_export_is_one_step_reads_back_and_leaves_out_what_was_not_measured() {
    let desk = Desk::new();
    desk.run(
        "run sim --concurrency 1,4 --requests 8 --output-tokens 1 --label tp=4 --label tpot=x --out run",
    )
    .exits(0);
    let flat = desk.run("report run --export vllm --step 2").exits(0).json();
    let step = &desk.report()["steps"][1];
    assert!(
        flat["max_concurrency"] == 4
            && flat["request_rate"] == "inf"
            && flat["completed"] == 8
            && flat["tp"] == "4"
    );
    assert!(
        flat["median_ttft_ms"] == step["ttft_ms"]["p50"]
            && flat["output_throughput"] == step["output_tps"]
            && number(&flat["std_ttft_ms"]) > 0.0
    );
    assert!(flat.as_object().unwrap().iter().all(|(key, value)| !key.contains("tpot") && !value.is_object()));
    desk.run("report run --export vllm").exits(0).says("--step names another");
    desk.run("run sim --api embeddings --concurrency 1 --requests 2 --out vectors").exits(0);
    let backend = desk.run("report vectors --export vllm").exits(0).json()["backend"].clone();
    assert!(flat["backend"] == "openai-chat" && backend == "openai-embeddings");
    assert_eq!(
        import(&[&flat.to_string()]).1.exits(0).json()["steps"][0]["ttft_ms"]["p99"],
        step["ttft_ms"]["p99"]
    );
}

#[test]
fn vllms_backend_names_the_api_and_its_input_lens_count_the_prompts() {
    for (backend, api) in
        [("vllm", "completions"), ("openai-responses", "responses"), ("openai-embeddings-chat", "embeddings")]
    {
        let mut saved = vllm();
        saved["backend"] = backend.into();
        let (desk, outcome) = import(&[&saved.to_string()]);
        outcome.exits(0);
        assert!(desk.read("run/plan.toml").contains(&format!("api = \"{api}\"")), "{backend}");
        assert_eq!(desk.records()[0]["input_tokens"], 8);
    }
}

#[test]
fn an_imported_count_that_cannot_be_true_gives_no_figure() {
    for count in [u32::MAX, 1_000_000] {
        let mut saved = vllm();
        (saved["output_lens"], saved["input_lens"]) = (json!([count, 3, 0]), json!([u32::MAX, 8, 8]));
        let report = import(&[&saved.to_string()]).1.exits(0).json();
        let figures = [("/tpot_ms/n", 1.0), ("/output_tokens/max", 3.0), ("/input_tokens/max", 8.0)];
        has(&report["steps"][0], &figures.map(|(path, figure)| (path, Some(figure))));
    }
}

#[test]
fn an_imported_total_that_cannot_be_true_gives_no_throughput() {
    let mut saved = vllm();
    (saved["start_times"], saved["total_output_tokens"]) = (Value::Null, u32::MAX.into());
    has(&import(&[&saved.to_string()]).1.exits(0).json()["steps"][0], &[("/output_tps", None)]);
}
