//! The few series that we take from an engine's or DCGM's Prometheus text. Any other line, good or bad, is passed over.

use std::collections::BTreeMap;

use loadline_shared::log::metrics::{Reading, Series};

use crate::stages::split_unquoted;

/// Of several names for one series, the first that is there counts: vLLM has had old and new at once.
#[rustfmt::skip]
const NAMES: [(Series, &[&str]); 16] = [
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
/// No count or time is larger, and sums of these stay finite.
const LARGEST: f64 = 1e18;

/// An exporter in between may write a name's colon as an underscore.
fn is_named(found: &str, name: &str) -> bool {
    found.len() == name.len()
        && found.bytes().zip(name.bytes()).all(|(a, b)| a == b || (a, b) == (b'_', b':'))
}

/// What a row is about, such that rows which repeat one figure come out the same: a GPU's MIG
/// instances each give its whole power, and the ranks of one scheduler its whole batch. `None` for
/// a row that is only a part of another, as those of each priority are in SGLang's gauges.
fn subject(series: Series, labels: &str) -> Option<Vec<&str>> {
    let labels: Vec<&str> = split_unquoted(labels, ',').map(str::trim).collect();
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

/// It is empty if the text has none of them.
pub fn read(text: &str) -> Reading {
    let mut rows: BTreeMap<&str, BTreeMap<Vec<&str>, f64>> = BTreeMap::new();
    let mut add = |line| {
        let line: &str = str::trim_start(line);
        let (found, rest) = line.split_at(line.find(['{', ' ', '\t'])?);
        let (series, name) = NAMES
            .iter()
            .find_map(|(series, names)| Some((*series, *names.iter().find(|name| is_named(found, name))?)))
            .or(
                (found == DYNAMO_CACHE_REPORTS).then_some((Series::FrontendCacheHits, DYNAMO_CACHE_REPORTS))
            )?;
        let (labels, rest) = match rest.trim_start().strip_prefix('{') {
            Some(rest) => rest.split_at(split_unquoted(rest, '}').next()?.len()),
            None => ("", rest),
        };
        let value = rest
            .trim_start_matches('}')
            .split_whitespace()
            .next()?
            .parse()
            .ok()
            .filter(|value| (0.0..=LARGEST).contains(value))?;
        let most = rows.entry(name).or_default().entry(subject(series, labels)?).or_default();
        *most = most.max(value);
        Some(())
    };
    for line in text.lines() {
        add(line);
    }

    let mut reading = Reading::new();
    for (series, names) in NAMES {
        let Some(own) = names.iter().find_map(|name| rows.get(name)).filter(|own| !own.is_empty()) else {
            continue;
        };
        let (sum, most) = (own.values().sum(), own.values().copied().fold(0.0, f64::max));
        match series {
            Series::KvUse => reading.extend([(series, most)]),
            Series::GpuUse => reading.extend([(series, sum / 100.0), (Series::Gpus, own.len() as f64)]),
            _ => reading.extend([(series, sum)]),
        }
    }
    // SGLang has no row for cache hits until there has been one.
    if rows.contains_key(SGLANG_PROMPTS) {
        reading.entry(Series::CacheHits).or_default();
    }
    // Dynamo's requests in flight include those that wait.
    if let Some(waiting) = reading.get(&Series::FrontendWaiting).copied() {
        reading.entry(Series::FrontendRunning).and_modify(|running| *running = (*running - waiting).max(0.0));
    }
    // Its sum of cached tokens is also zero where the engines do not count them.
    if rows.get(DYNAMO_CACHE_REPORTS).is_some_and(|reports| reports.values().all(|&count| count == 0.0)) {
        reading.remove(&Series::FrontendCacheHits);
    }
    reading
}
