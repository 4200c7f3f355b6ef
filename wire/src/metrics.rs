//! Reads the few series that loadline uses from the Prometheus text of an engine or of DCGM. Other lines are ignored.

use std::collections::BTreeMap;

use loadline_shared::base::stats::average;
use loadline_shared::log::metrics::{Reading, Series};

use crate::prometheus::{Line, is_named};

/// The names of each series. Only the first name that is present counts, since vLLM has exported old and new at once.
#[rustfmt::skip]
const NAMES: [(Series, &[&str]); 20] = [
    (Series::Running, &["vllm:num_requests_running", "sglang:num_running_reqs", "llamacpp:requests_processing", "tgi_batch_current_size", "trtllm_num_requests_running"]),
    (Series::Waiting, &["vllm:num_requests_waiting", "sglang:num_queue_reqs", "llamacpp:requests_deferred", "tgi_queue_size", "trtllm_num_requests_waiting"]),
    (Series::KvUse, &["vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc", "sglang:token_usage", "llamacpp:kv_cache_usage_ratio",
        "trtllm_kv_cache_utilization", "dynamo_component_gpu_cache_usage_percent", "dynamo_component_kvstats_gpu_cache_usage_percent"]),
    (Series::CacheHits, &["vllm:prefix_cache_hits_total", "vllm:gpu_prefix_cache_hits_total", "sglang:cached_tokens_total",
        "trtllm_prompt_cached_tokens_total", "trtllm_prompt_cached_tokens_per_request_sum"]),
    (Series::CacheQueries, &["vllm:prefix_cache_queries_total", "vllm:gpu_prefix_cache_queries_total", SGLANG_PROMPTS, "trtllm_prompt_tokens_total"]),
    (Series::Preemptions, &["vllm:num_preemptions_total", "sglang:num_retracted_requests_total"]),
    (Series::QueueSeconds, &["vllm:request_queue_time_seconds_sum", "sglang:queue_time_seconds_sum", "tgi_request_queue_duration_sum",
        "trtllm_request_queue_time_seconds_sum"]),
    (Series::Queued, &["vllm:request_queue_time_seconds_count", "sglang:queue_time_seconds_count", "tgi_request_queue_duration_count",
        "trtllm_request_queue_time_seconds_count"]),
    (Series::PrefillSeconds, &["vllm:request_prefill_time_seconds_sum", "trtllm_request_prefill_time_seconds_sum"]),
    (Series::Prefilled, &["vllm:request_prefill_time_seconds_count", "trtllm_request_prefill_time_seconds_count"]),
    (Series::Drafts, &["vllm:spec_decode_num_drafts_total", "llamacpp:spec_decode_num_drafts_total"]),
    (Series::AcceptedDraftTokens, &["vllm:spec_decode_num_accepted_tokens_total", "llamacpp:spec_decode_num_accepted_tokens_total"]),
    (Series::DecodePasses, &["vllm:inter_token_latency_seconds_count", "vllm:time_per_output_token_seconds_count"]),
    (Series::TokensPerPass, &["sglang:spec_accept_length", "trtllm_spec_decode_acceptance_length"]),
    (Series::GpuUse, &["DCGM_FI_DEV_GPU_UTIL"]),
    (Series::GpuWatts, &["DCGM_FI_DEV_POWER_USAGE"]),
    (Series::FrontendRunning, &["dynamo_frontend_inflight_requests", "dynamo_frontend_active_requests"]),
    (Series::FrontendWaiting, &["dynamo_frontend_queued_requests"]),
    (Series::FrontendCacheHits, &["dynamo_frontend_cached_tokens_sum"]),
    (Series::FrontendCacheQueries, &["dynamo_frontend_input_sequence_tokens_sum"]),
];
const SGLANG_PROMPTS: &str = "sglang:prompt_tokens_total";
/// The number of replies for which Dynamo was told the cached tokens.
const DYNAMO_CACHE_REPORTS: &str = "dynamo_frontend_cached_tokens_count";

/// The labels that say what a row measures. Rows that repeat one figure get equal labels: each MIG instance of a GPU
/// gives the GPU's whole power, and each rank of a scheduler gives the whole batch. Returns `None` for a row that is
/// part of another row, such as SGLang's gauges for one priority.
fn subject(series: Series, labels: Vec<&str>) -> Option<Vec<&str>> {
    let is_part = |label: &&str| label.starts_with("priority=") && *label != "priority=\"\"";
    let is_repeat = |label: &str| {
        label.split('=').next().is_some_and(|name| name.ends_with("_rank") && name != "dp_rank")
    };
    match labels.iter().find(|label| label.starts_with("UUID=")) {
        _ if matches!(series, Series::Running | Series::Waiting) && labels.iter().any(is_part) => None,
        Some(gpu) => Some(vec![gpu]),
        None => Some(labels.into_iter().filter(|label| !is_repeat(label)).collect()),
    }
}

/// One line of a metrics page.
struct Row<'a> {
    /// The name as this file spells it.
    name: &'static str,
    subject: Vec<&'a str>,
    value: f64,
}

/// Returns `None` for a line that is of no interest.
fn row_of(line: Line<'_>) -> Option<Row<'_>> {
    let (series, name) = match line.name {
        DYNAMO_CACHE_REPORTS => (Series::FrontendCacheHits, DYNAMO_CACHE_REPORTS),
        written => NAMES.iter().find_map(|(series, names)| {
            Some((*series, *names.iter().find(|name| is_named(written, name))?))
        })?,
    };
    Some(Row { name, subject: subject(series, line.labels().collect())?, value: line.value })
}

/// Reads a metrics page. The reading is empty if the page has no known series.
pub fn read(text: &str) -> Reading {
    let mut rows: BTreeMap<&str, BTreeMap<Vec<&str>, f64>> = BTreeMap::new();
    for row in text.lines().filter_map(Line::parse).filter_map(row_of) {
        let largest = rows.entry(row.name).or_default().entry(row.subject).or_default();
        *largest = largest.max(row.value);
    }
    let mut reading = Reading::new();
    for (series, names) in NAMES {
        let Some(values) = names.iter().find_map(|name| rows.get(name)).filter(|values| !values.is_empty())
        else {
            continue;
        };
        let (sum, largest) = (values.values().sum(), values.values().copied().fold(0.0, f64::max));
        match series {
            Series::KvUse => reading.extend([(series, largest)]),
            // An engine that is idle or does not speculate reports zero.
            Series::TokensPerPass => reading.extend(
                average(values.values().copied().filter(|&tokens| tokens >= 1.0)).map(|mean| (series, mean)),
            ),
            Series::GpuUse => reading.extend([(series, sum / 100.0), (Series::Gpus, values.len() as f64)]),
            _ => reading.extend([(series, sum)]),
        }
    }
    if !reading.contains_key(&Series::AcceptedDraftTokens) {
        reading.remove(&Series::DecodePasses);
    }
    // SGLang has no row for cache hits until there has been one.
    if rows.contains_key(SGLANG_PROMPTS) {
        reading.entry(Series::CacheHits).or_default();
    }
    // Dynamo's requests in flight include the waiting requests.
    if let Some(waiting) = reading.get(&Series::FrontendWaiting).copied() {
        reading.entry(Series::FrontendRunning).and_modify(|running| *running = (*running - waiting).max(0.0));
    }
    // Dynamo's sum of cached tokens is also zero when the engines do not count them.
    if rows.get(DYNAMO_CACHE_REPORTS).is_some_and(|reports| reports.values().all(|&count| count == 0.0)) {
        reading.remove(&Series::FrontendCacheHits);
    }
    reading
}
