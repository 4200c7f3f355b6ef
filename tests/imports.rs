//! `loadline import` and `report --export vllm`, on small files in each tool's shape.

use serde_json::{Value, json};

use crate::support::fixture::{Fixture, Shared};
use crate::support::{Outcome, TestDir, number, warning_codes};
use crate::wording;

/// A result of vLLM with a refusal, and two replies of three tokens that each have a closing chunk. The start times
/// are from a clock that began long before the run.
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

/// A result of GuideLLM with three requests, of which the file has kept the first `kept`.
pub fn guidellm(kept: usize) -> Value {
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

pub fn aiperf_lines() -> String {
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

/// Imports files with these texts into `run`.
pub fn import(files: &[&str]) -> (TestDir, Outcome) {
    let dir = TestDir::new();
    files.iter().enumerate().for_each(|(nth, text)| dir.write(&format!("{nth}.json"), text));
    let names: String = (0..files.len()).map(|nth| format!("{nth}.json ")).collect();
    let outcome = dir.run(&format!("import {names} --out run --json"));
    (dir, outcome)
}

/// Checks figures by their JSON pointers. `None` stands for a figure that must be null.
#[track_caller]
fn assert_figures(step: &Value, figures: &[(&str, Option<f64>)]) {
    for &(path, truth) in figures {
        let actual = step.pointer(path).and_then(Value::as_f64);
        assert!(
            actual.zip(truth).map_or(actual == truth, |(actual, truth)| (actual - truth).abs() < 2e-3),
            "{path} is {actual:?}, not {truth:?}"
        );
    }
}

/// Imports a file with this text, and keeps the report.
fn imported(file: String) -> Fixture<Value> {
    Fixture::new(|dir| {
        dir.write("0.json", &file);
        dir.run("import 0.json --out run --json").exits(0).json()
    })
}

static VLLM: Shared<Value> = Shared::new(|| imported(vllm().to_string()));
static GUIDELLM: Shared<Value> = Shared::new(|| imported(guidellm(3).to_string()));
static WITHOUT_REQUESTS: Shared<Value> = Shared::new(|| imported(two_summaries()));

/// Two results of vLLM in one file, with their figures and without their requests.
fn two_summaries() -> String {
    let mut flat = vllm();
    flat.as_object_mut().unwrap().retain(|_, value| !value.is_array());
    let faster =
        flat.to_string().replace("\"request_rate\":2.0", "\"request_rate\":4.0, \"std_itl_ms\": NaN");
    format!("{flat}\n{faster}")
}

#[test]
fn vllms_requests_are_measured_by_loadlines_definitions() {
    let report = &VLLM.value;
    assert_figures(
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
}

#[test]
fn the_report_of_an_import_is_rebuilt_the_same() {
    let dir = VLLM.dir();
    assert_eq!(dir.run("report run --json").exits(0).json(), VLLM.value);
}

#[test]
fn an_import_says_what_failed_and_what_its_file_lacks() {
    let dir = VLLM.dir();
    assert!(
        !dir.run("report run")
            .prints(&wording::failed(1, "overload"))
            .stdout
            .contains(wording::HALF_OF_THE_FAILURES)
    );
    assert!(dir.read("run/report.html").contains(wording::MISSING_FIGURES_ARE_NULL));
}

#[test]
fn an_import_can_be_judged() {
    let dir = VLLM.dir();
    dir.run("report run --slo ttft=1s,errors=50%").exits(3);
    dir.run("report run --slo ttft.p50=1s,errors=50%").exits(0);
}

#[test]
fn an_import_without_a_rate_is_a_trace() {
    let unknown = vllm().to_string().replace("\"request_rate\":2.0", "\"request_rate\":null");
    assert_eq!(import(&[&unknown]).1.exits(0).json()["steps"][0]["kind"], "trace");
}

#[test]
fn a_file_without_requests_gives_its_own_figures() {
    let report = &WITHOUT_REQUESTS.value;
    assert_figures(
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
    assert!(warning_codes(report).contains(&"no_requests"));
}

#[test]
fn a_file_without_requests_has_no_verdict() {
    let dir = WITHOUT_REQUESTS.dir();
    assert!(!dir.run("report run --slo ttft=1s").exits(1).stdout.contains(wording::NEEDS_STREAMING));
}

#[test]
fn compare_points_to_import_for_another_tools_file() {
    let dir = WITHOUT_REQUESTS.dir();
    dir.run("compare 0.json run").exits(2).prints("loadline import");
}

#[test]
fn a_file_without_requests_is_exported_again() {
    let dir = WITHOUT_REQUESTS.dir();
    assert_eq!(dir.run("report run --export vllm").exits(0).json()["total_output_tokens"], 6);
}

#[test]
fn imports_with_other_reply_lengths_are_different_workloads() {
    let dir = WITHOUT_REQUESTS.dir();
    dir.write(
        "long.json",
        &two_summaries().replace("\"total_output_tokens\":6", "\"total_output_tokens\":60"),
    );
    dir.run("import long.json --out long").exits(0);
    dir.run("compare run long").exits(0).prints(wording::REPLY_LENGTHS_DIFFER);
}

#[test]
fn a_file_without_requests_cannot_be_gated() {
    let dir = WITHOUT_REQUESTS.dir();
    dir.run("compare run run --max-regression 5%").exits(1).prints(wording::NO_INTERVAL);
}

#[test]
fn guidellms_window_leaves_out_its_warm_up() {
    // The first request's last token is the only one of its five in the window.
    assert_figures(
        &GUIDELLM.value["steps"][0],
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
}

#[test]
fn the_password_in_an_imported_url_is_not_saved() {
    let dir = GUIDELLM.dir();
    assert!(
        ["plan.toml", "events.jsonl", "report.json"]
            .iter()
            .all(|file| !dir.read(&format!("run/{file}")).contains("hunter22"))
    );
}

#[test]
fn an_import_replays_as_a_trace() {
    let dir = GUIDELLM.dir();
    assert_eq!(dir.bodies("--trace run/requests.jsonl").len(), 3);
}

#[test]
fn a_stated_sample_is_not_taken_for_all_requests() {
    let mut long_sample = guidellm(3);
    long_sample["benchmarks"][0]["config"]["sample_size"] = json!(3);
    assert!(warning_codes(&import(&[&long_sample.to_string()]).1.exits(0).json()).contains(&"no_requests"));
}

#[test]
fn a_window_that_ends_before_it_starts_is_refused() {
    let mut backwards = guidellm(1);
    backwards["benchmarks"][0]["end_time"] = json!(1.0);
    let (dir, outcome) = import(&[&backwards.to_string()]);
    assert!(outcome.status == 2 && !dir.path("run").exists(), "{}", outcome.stderr);
}

#[test]
fn a_file_with_fewer_requests_than_its_total_gives_its_own_figures() {
    let sampled = import(&[&guidellm(1).to_string()]).1.exits(0).json();
    assert_figures(
        &sampled["steps"][0],
        &[("/requests/ok", Some(3.0)), ("/e2el_ms/p99", Some(1500.0)), ("/e2el_ms/p90", None)],
    );
}

#[test]
fn aiperfs_two_files_make_one_step() {
    let (lines, summary) = (aiperf_lines(), aiperf_summary(1.0).to_string());
    let both = import(&[&summary, &lines]).1.exits(0).json();
    assert_figures(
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
}

#[test]
fn aiperfs_requests_alone_have_no_load() {
    let lines = aiperf_lines();
    let alone = import(&[&lines]).1.exits(0).json();
    assert!(alone["steps"][0]["offered_rps"].is_null() && warning_codes(&alone).contains(&"no_load"));
}

#[test]
fn aiperfs_summary_alone_gives_its_own_figures() {
    let summary = aiperf_summary(1.0).to_string();
    assert_figures(
        &import(&[&summary]).1.exits(0).json()["steps"][0],
        &[("/ttft_ms/p99", Some(100.0)), ("/requests/error", Some(1.0))],
    );
}

#[test]
fn aiperf_files_that_disagree_are_refused() {
    let lines = aiperf_lines();
    import(&[&aiperf_summary(2.0).to_string(), &lines]).1.exits(2).prints(wording::FILES_DISAGREE);
}

/// A run of two steps, and the export of the second in vLLM's format.
static EXPORTED: Shared<Value> = Shared::new(|| {
    Fixture::new(|dir| {
        let labels = "--label tp=4 --label tpot=x";
        dir.run(&format!("run sim --concurrency 1,4 --requests 8 --output-tokens 1 {labels} --out run"))
            .exits(0);
        dir.run("report run --export vllm --step 2").exits(0).json()
    })
});

#[test]
fn the_vllm_export_has_the_settings_of_one_step() {
    let flat = &EXPORTED.value;
    let keys = ["backend", "max_concurrency", "request_rate", "completed", "tp"];
    assert_eq!(json!(keys.map(|key| &flat[key])), json!(["openai-chat", 4, "inf", 8, "4"]));
}

#[test]
fn the_vllm_export_has_the_reports_figures() {
    let (flat, step) = (&EXPORTED.value, &EXPORTED.dir().report()["steps"][1]);
    assert_eq!(flat["median_ttft_ms"], step["ttft_ms"]["p50"]);
    assert_eq!(flat["output_throughput"], step["output_tps"]);
    assert!(number(&flat["std_ttft_ms"]) > 0.0);
}

#[test]
fn the_vllm_export_is_flat_and_leaves_out_what_was_not_measured() {
    let flat = EXPORTED.value.as_object().unwrap();
    assert!(flat.iter().all(|(key, value)| !key.contains("tpot") && !value.is_object()));
}

#[test]
fn the_vllm_export_says_when_it_has_chosen_the_step() {
    EXPORTED.dir().run("report run --export vllm").exits(0).prints(wording::STEP_WAS_CHOSEN);
}

#[test]
fn the_vllm_export_names_the_backend_of_embeddings() {
    let dir = TestDir::new();
    dir.run("run sim --api embeddings --concurrency 1 --requests 2 --out run").exits(0);
    assert_eq!(dir.run("report run --export vllm").exits(0).json()["backend"], "openai-embeddings");
}

#[test]
fn the_vllm_export_is_imported_again() {
    let imported = import(&[&EXPORTED.value.to_string()]).1.exits(0).json();
    assert_eq!(imported["steps"][0]["ttft_ms"]["p99"], EXPORTED.dir().report()["steps"][1]["ttft_ms"]["p99"]);
}

#[test]
fn vllms_backend_names_the_api_and_its_input_lens_count_the_prompts() {
    for (backend, api) in
        [("vllm", "completions"), ("openai-responses", "responses"), ("openai-embeddings-chat", "embeddings")]
    {
        let mut saved = vllm();
        saved["backend"] = backend.into();
        let (dir, outcome) = import(&[&saved.to_string()]);
        outcome.exits(0);
        assert!(dir.read("run/plan.toml").contains(&format!("api = \"{api}\"")), "{backend}");
        assert_eq!(dir.records()[0]["input_tokens"], 8);
    }
}

#[test]
fn an_imported_count_that_cannot_be_true_gives_no_figure() {
    for count in [u32::MAX, 1_000_000] {
        let mut saved = vllm();
        (saved["output_lens"], saved["input_lens"]) = (json!([count, 3, 0]), json!([u32::MAX, 8, 8]));
        let report = import(&[&saved.to_string()]).1.exits(0).json();
        let figures = [("/tpot_ms/n", 1.0), ("/output_tokens/max", 3.0), ("/input_tokens/max", 8.0)];
        assert_figures(&report["steps"][0], &figures.map(|(path, figure)| (path, Some(figure))));
    }
}

#[test]
fn an_imported_total_that_cannot_be_true_gives_no_throughput() {
    let mut saved = vllm();
    (saved["start_times"], saved["total_output_tokens"]) = (Value::Null, u32::MAX.into());
    assert_figures(&import(&[&saved.to_string()]).1.exits(0).json()["steps"][0], &[("/output_tps", None)]);
}
