//! The Prometheus pages of engines and of DCGM.

use loadline_wire::metrics::read;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn values(text: &str) -> Value {
    json!(read(text))
}

#[test]
fn the_metrics_of_vllm_are_read() {
    let vllm = values(include_str!("../captures/vllm/metrics.http"));
    let keys = [
        "running",
        "waiting",
        "kv_use",
        "cache_hits",
        "cache_queries",
        "preemptions",
        "queued",
        "prefill_seconds",
    ];
    assert_eq!(
        keys.map(|key| vllm[key].as_f64().unwrap().round()),
        [0.0, 0.0, 0.0, 256.0, 3729.0, 0.0, 29.0, 16.0]
    );
}

#[test]
fn the_metrics_of_llama_server_are_read() {
    assert_eq!(
        values(include_str!("../captures/llama-server/metrics.http")),
        json!({"running": 0.0, "waiting": 0.0})
    );
}

#[test]
fn engines_add_up_but_old_and_new_names_do_not() {
    let vllm = r#"
        vllm:num_requests_running{engine="0",model_name="a} 9,\"b"} 3.0 1700000000
        vllm_num_requests_running {engine="1",model_name="m"} 4e0
        vllm:kv_cache_usage_perc{engine="0"} 0.25
        vllm:kv_cache_usage_perc{engine="1"} 0.5
        vllm:prefix_cache_hits_total 10
        vllm:gpu_prefix_cache_hits_total 10
        vllm:num_requests_waiting NaN
        vllm:num_preemptions_total{engine="0 5"#;
    assert_eq!(values(vllm), json!({"running": 7.0, "kv_use": 0.5, "cache_hits": 10.0}));
}

#[test]
fn the_ranks_and_priorities_of_sglang_are_not_counted_twice() {
    let sglang = r#"
        sglang:num_running_reqs{dp_rank="0",tp_rank="0",priority=""} 5
        sglang:num_running_reqs{dp_rank="0",tp_rank="1",priority=""} 5
        sglang:num_running_reqs{dp_rank="0",tp_rank="0",priority="1"} 2
        sglang:num_running_reqs{dp_rank="1",tp_rank="2",priority=""} 1
        sglang:prompt_tokens_total{is_streaming="true"} 80"#;
    assert_eq!(values(sglang), json!({"running": 6.0, "cache_hits": 0.0, "cache_queries": 80.0}));
}

#[test]
fn the_metrics_of_tgi_are_read() {
    let tgi = "tgi_queue_size 2\r\ntgi_batch_current_size 8\r\ntgi_request_queue_duration_sum 1.5\r\ntgi_request_queue_duration_count 3";
    assert_eq!(values(tgi), json!({"running": 8.0, "waiting": 2.0, "queue_seconds": 1.5, "queued": 3.0}));
}

#[test]
fn tensorrt_llms_metrics_are_read() {
    let text = r#"
        trtllm_num_requests_running{engine_type="pytorch",model_name="m"} 8.0
        trtllm_num_requests_waiting{engine_type="pytorch",model_name="m"} 2.0
        trtllm_kv_cache_utilization{dp_rank="0"} 0.25
        trtllm_kv_cache_utilization{dp_rank="1"} 0.5
        trtllm_prompt_tokens_total 900.0
        trtllm_prompt_cached_tokens_per_request_sum 0.0
        trtllm_request_queue_time_seconds_sum 1.5
        trtllm_request_queue_time_seconds_count 3.0
        trtllm_request_prefill_time_seconds_sum 0.5
        trtllm_request_prefill_time_seconds_count 3.0"#;
    let read = json!({
        "running": 8.0, "waiting": 2.0, "kv_use": 0.5, "cache_hits": 0.0, "cache_queries": 900.0,
        "queue_seconds": 1.5, "queued": 3.0, "prefill_seconds": 0.5, "prefilled": 3.0,
    });
    assert_eq!(values(text), read);
}

#[test]
fn dynamos_waiting_requests_are_not_also_running() {
    let text = r#"
        dynamo_frontend_active_requests{model="m"} 5
        dynamo_frontend_inflight_requests{model="m"} 5
        dynamo_frontend_queued_requests{model="m"} 3"#;
    assert_eq!(values(text), json!({"frontend_running": 2.0, "frontend_waiting": 3.0}));
}

#[test]
fn dynamo_has_cache_hits_only_once_an_engine_has_counted_them() {
    let hits = |replies: u32| {
        let name = "dynamo_frontend_cached_tokens";
        values(&format!("{name}_sum 0\n{name}_count {replies}"))["frontend_cache_hits"].as_f64()
    };
    assert_eq!([hits(0), hits(6)], [None, Some(0.0)]);
}

#[test]
fn a_gpu_counts_once_however_many_instances_it_has() {
    let dcgm = r#"
        DCGM_FI_DEV_GPU_UTIL{gpu="0",UUID="GPU-a"} 100
        DCGM_FI_DEV_GPU_UTIL{gpu="1",UUID="GPU-b"} 50
        DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="GPU-a",GPU_I_ID="1"} 300.5
        DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="GPU-a",GPU_I_ID="2"} 300.5
        DCGM_FI_DEV_POWER_USAGE{gpu="1",UUID="GPU-b"} 100"#;
    assert_eq!(values(dcgm), json!({"gpu_use": 1.5, "gpus": 2.0, "gpu_watts": 400.5}));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_line_gives_only_finite_figures(rest in r#"[{}", =\\a-cé0-9e.+-]{0,30}"#) {
        let reading = read(&format!("tgi_queue_size{rest}"));
        prop_assert!(reading.values().all(|value| value.is_finite() && *value >= 0.0));
    }
}

#[test]
fn the_figures_of_speculative_decoding_are_read() {
    let vllm = "vllm:spec_decode_num_drafts_total 10\nvllm:spec_decode_num_accepted_tokens_total 15";
    assert_eq!(values(vllm), json!({"drafts": 10.0, "accepted_draft_tokens": 15.0}));
    let passes = "vllm:inter_token_latency_seconds_count 40";
    assert_eq!(values(&format!("{vllm}\n{passes}"))["decode_passes"], 40.0);
    assert_eq!(values(passes), json!({}));
    let sglang = "sglang:spec_accept_length{dp=\"0\"} 2.5\nsglang:spec_accept_length{dp=\"1\"} 0";
    assert_eq!(values(sglang), json!({"tokens_per_pass": 2.5}));
}
