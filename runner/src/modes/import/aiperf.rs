//! AIPerf's two files. One has a line for each request. The other is the summary, which alone states the load.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use loadline_shared::analysis::warning::import::{ImportWarning, Tool};
use loadline_shared::base::stats::{Distribution, ratio};
use loadline_shared::base::text::Invalid;
use loadline_shared::log::import::Given;
use loadline_shared::log::outcomes::Requests;
use loadline_shared::log::record::{Outcome, Record};
use serde::Deserialize;
use serde_json::Value;

use super::imported::{ImportedStep, Measured, civil_date, date, failed, gamma, request, seconds};
use super::json;

/// A summary matches a file of requests if their mean E2ELs differ by less than this.
const MEAN_TOLERANCE_MS: f64 = 0.01;

/// The phase of a request. A line with any other phase is an error, so that it is not skipped unnoticed.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Phase {
    Warmup,
    Profiling,
}

/// One line of `profile_export.jsonl`.
#[derive(Deserialize)]
struct Line {
    metadata: Metadata,
    metrics: BTreeMap<String, Metric>,
    error: Option<Fault>,
}

#[derive(Deserialize)]
struct Metadata {
    benchmark_phase: Phase,
    phase_index: Option<u32>,
    credit_issued_ns: Option<u64>,
    request_start_ns: u64,
    request_end_ns: u64,
    turn_index: Option<u32>,
    x_request_id: Option<String>,
    #[serde(default)]
    was_cancelled: bool,
}

#[derive(Deserialize)]
struct Metric {
    value: Value,
    unit: String,
}

#[derive(Deserialize)]
struct Fault {
    code: Option<u16>,
    message: String,
}

/// How many of `unit` there are in a second.
fn per_second(unit: &str) -> Result<f64, Invalid> {
    match unit {
        "ns" => Ok(1e9),
        "us" => Ok(1e6),
        "ms" => Ok(1e3),
        "s" | "sec" => Ok(1.0),
        _ => Err(Invalid::value(unit, "a unit of time", "Use the file as it was written")),
    }
}

impl Line {
    /// The values of a time metric, which may be a single number or a list.
    fn times(&self, name: &str) -> Result<Vec<Duration>, Invalid> {
        let Some(Metric { value, unit }) = self.metrics.get(name) else { return Ok(Vec::new()) };
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        values.iter().filter_map(Value::as_f64).map(|value| seconds(value / per_second(unit)?)).collect()
    }

    fn count(&self, name: &str) -> Option<u32> {
        Some(self.metrics.get(name)?.value.as_f64()? as u32)
    }

    /// When the request was due: the time that its credit was issued, if that is known.
    fn due_ns(&self) -> u64 {
        self.metadata.credit_issued_ns.unwrap_or(u64::MAX).min(self.metadata.request_start_ns)
    }

    /// The record of this request, with times counted from `origin_ns`.
    fn record(&self, origin_ns: u64) -> Result<Record, Invalid> {
        let metadata = &self.metadata;
        let at = |ns: u64| seconds(ns.saturating_sub(origin_ns) as f64 / 1e9);
        let time = |name: &str| Ok::<_, Invalid>(self.times(name)?.pop());
        let sent = at(metadata.request_start_ns)?;
        let e2el = time("request_latency")?.unwrap_or(at(metadata.request_end_ns)?.saturating_sub(sent));
        let tokens = self.count("usage_completion_tokens").or(self.count("output_sequence_length"));
        let mut record = Record {
            turn: metadata.turn_index.unwrap_or(0),
            request_id: metadata.x_request_id.clone(),
            planned_input_tokens: self.count("input_sequence_length").unwrap_or(0),
            input_tokens: self.count("usage_prompt_tokens"),
            cached_tokens: self.count("usage_prompt_cache_read_tokens"),
            ..request(at(self.due_ns())?, sent, e2el)
        };
        if let Some(ttft) = time("time_to_first_token")? {
            let (gaps, tokens) = (self.times("inter_chunk_latency")?, tokens.unwrap_or(0));
            record = match gaps.is_empty() {
                true => record.with_tokens_between(sent + ttft, sent + e2el, tokens),
                false => record.with_chunks(ttft, gaps, tokens),
            };
            record.answer = time("time_to_first_output_token")?;
        }
        record.output_tokens = tokens;
        Ok(match &self.error {
            _ if metadata.was_cancelled => {
                Record { outcome: Outcome::Cancelled, e2el: None, tpot: None, ..record }
            }
            Some(Fault { code, message }) => failed(record, message, *code),
            None => record,
        })
    }
}

/// Reads `profile_export.jsonl`.
pub fn read_records(text: &str) -> Result<Vec<ImportedStep>, Invalid> {
    // The file is parsed twice, first for the earliest time and then for the records. The lines are not in time order,
    // and may be too many to keep.
    let lines = || {
        json::values::<Line>(text, Tool::Aiperf.name()).filter(|line| {
            line.as_ref().ok().is_none_or(|line| line.metadata.benchmark_phase == Phase::Profiling)
        })
    };
    let (mut origin_ns, mut phases) = (u64::MAX, BTreeSet::new());
    for line in lines() {
        let line = line?;
        origin_ns = origin_ns.min(line.due_ns());
        phases.insert(line.metadata.phase_index);
    }
    if phases.len() > 1 {
        return Err(Invalid::new(
            "it has several profiling phases, whose loads may differ",
            "Split its lines by phase_index, into a file for each",
        ));
    }
    let records = lines().map(|line| line?.record(origin_ns)).collect::<Result<Vec<Record>, Invalid>>()?;
    if records.is_empty() {
        return Err(Invalid::new(
            "it has no request of the profiling phase",
            "Import a run that got past its warm-up",
        ));
    }
    let mut benchmark =
        ImportedStep::new(Tool::Aiperf, date(origin_ns as f64 / 1e9)?, Measured::Requests(records));
    benchmark.has_delays = true;
    benchmark.warnings = vec![
        ImportWarning::Converted(Tool::Aiperf),
        ImportWarning::CancelledRequestsMissing,
        ImportWarning::NoLoad,
    ];
    Ok(vec![benchmark])
}

/// Reads `profile_export_aiperf.json`.
pub fn read_summary(text: &str) -> Result<Vec<ImportedStep>, Invalid> {
    json::values::<Value>(text, Tool::Aiperf.name()).map(|summary| from_summary(&summary?)).collect()
}

fn from_summary(summary: &Value) -> Result<ImportedStep, Invalid> {
    let mean = |name: &str| summary[name]["avg"].as_f64();
    let text = |value: &Value| value.as_str().map(String::from);
    let distribution = |name: &str, scale: f64| {
        let metric = &summary[name];
        let [mean, p50, p90, p95, p99, max] =
            ["avg", "p50", "p90", "p95", "p99", "max"].map(|key| Some(metric[key].as_f64()? * scale));
        Some(Distribution { n: metric["count"].as_u64(), mean: mean?, p50: p50?, p90, p95, p99, max })
    };
    let latency = |name: &str| distribution(name, 1e3 / per_second(summary[name]["unit"].as_str()?).ok()?);
    let (ok, error) = (mean("request_count"), mean("error_request_count"));
    if ok.or(error).is_none() {
        return Err(Invalid::new(
            "it has no count of requests",
            "Use AIPerf’s profile_export_aiperf.json as it was written",
        ));
    }
    let given = Given {
        requests: Requests {
            abandoned: 0,
            ok: ok.unwrap_or(0.0) as u64,
            error: error.unwrap_or(0.0) as u64,
            cancelled: 0,
        },
        achieved_rps: mean("request_throughput"),
        output_tps: mean("output_token_throughput"),
        ttft_ms: latency("time_to_first_token"),
        answer_ms: latency("time_to_first_output_token"),
        tpot_ms: latency("inter_token_latency"),
        itl_ms: latency("inter_chunk_latency"),
        e2el_ms: latency("request_latency"),
        input_tokens: distribution("usage_prompt_tokens", 1.0).or(distribution("input_sequence_length", 1.0)),
        output_tokens: distribution("usage_completion_tokens", 1.0)
            .or(distribution("output_sequence_length", 1.0)),
        ..Given::default()
    };
    let length =
        ok.zip(given.achieved_rps).and_then(|(ok, rps)| ratio(ok, rps)).or(mean("benchmark_duration"));
    let began = summary["start_time"].as_str().and_then(|date| civil_date(date.parse()));
    let measured = Measured::Figures(Box::new(given), seconds(length.unwrap_or(0.0))?);
    let mut benchmark = ImportedStep::new(Tool::Aiperf, began.unwrap_or_default(), measured);
    let config = &summary["input_config"];
    (benchmark.version, benchmark.model) =
        (text(&summary["aiperf_version"]), text(&config["models"]["items"][0]["name"]));
    benchmark.target = config["endpoint"]["urls"][0].as_str().and_then(|url| url.parse().ok());
    benchmark.api = config["endpoint"]["type"].as_str().and_then(|api| api.parse().ok());
    benchmark.was_cancelled = summary["was_cancelled"] == true;
    let phases = config["phases"].as_array().into_iter().flatten();
    if let [phase] = phases.filter(|phase| phase["kind"] == "profiling").collect::<Vec<_>>()[..]
        && phase["type"] != "user_centric"
        && let (rate, concurrency) = (phase["rate"].as_f64(), phase["concurrency"].as_u64())
        && (rate.is_some() || concurrency.is_some())
    {
        benchmark.set_load(rate, concurrency);
        benchmark.arrival = match phase["type"].as_str() {
            Some("gamma") => phase["smoothness"].as_f64().and_then(gamma),
            kind => kind.and_then(|kind| kind.parse().ok()),
        };
    }
    benchmark.warnings.push(ImportWarning::NoRequests(Tool::Aiperf));
    Ok(benchmark)
}

/// Joins each file of requests with the summary that has the same count and the same mean E2EL.
pub fn join_with_summaries(all: Vec<ImportedStep>) -> Result<Vec<ImportedStep>, Invalid> {
    let is_summary = |benchmark: &ImportedStep| {
        benchmark.tool == Tool::Aiperf && matches!(benchmark.measured, Measured::Figures(..))
    };
    let (mut summaries, others): (Vec<ImportedStep>, Vec<ImportedStep>) =
        all.into_iter().partition(is_summary);
    let (has_summaries, mut joined) = (!summaries.is_empty(), Vec::new());
    for mut benchmark in others {
        if benchmark.tool == Tool::Aiperf && has_summaries {
            let index = summaries.iter().position(|summary| describes(&summary.measured, &benchmark.measured)).ok_or_else(|| {
                Invalid::new("AIPerf’s requests and its summary do not agree, so one is cut short or of another run", "Give the two files of each run, whole")
            })?;
            benchmark.warnings.retain(|&warning| warning != ImportWarning::NoLoad);
            let ImportedStep { began, measured, has_delays, warnings, .. } = benchmark;
            benchmark = ImportedStep { began, measured, has_delays, warnings, ..summaries.remove(index) };
        }
        joined.push(benchmark);
    }
    joined.extend(summaries);
    Ok(joined)
}

/// Whether a summary describes these requests.
fn describes(summary: &Measured, requests: &Measured) -> bool {
    let (Measured::Figures(given, _), Measured::Requests(records)) = (summary, requests) else {
        return false;
    };
    let e2el = Distribution::of(records.iter().filter_map(|record| record.e2el));
    let is_near = given
        .e2el_ms
        .zip(e2el)
        .is_none_or(|(stated, e2el)| (stated.mean - e2el.mean).abs() < MEAN_TOLERANCE_MS);
    is_near && e2el.and_then(|e2el| e2el.n).unwrap_or(0) == given.requests.ok
}
