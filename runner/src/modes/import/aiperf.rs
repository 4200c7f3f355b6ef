//! AIPerf's two files: a line for each request, and the summary, which alone says what the load was.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use loadline_shared::base::stats::{Distribution, ratio};
use loadline_shared::base::text::Invalid;
use loadline_shared::log::import::Given;
use loadline_shared::log::outcomes::Requests;
use loadline_shared::log::record::{Outcome, Record};
use loadline_shared::log::warning::Warning;
use serde::Deserialize;
use serde_json::Value;

use super::imported::{Foreign, Measured, Tool, civil_date, date, failed, gamma, request, seconds};
use super::json;

/// A line of any other is refused, and not passed over.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Phase {
    Warmup,
    Profiling,
}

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
    /// The one or several values of a metric.
    fn times(&self, name: &str) -> Result<Vec<Duration>, Invalid> {
        let Some(Metric { value, unit }) = self.metrics.get(name) else { return Ok(Vec::new()) };
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        values.iter().filter_map(Value::as_f64).map(|value| seconds(value / per_second(unit)?)).collect()
    }

    fn count(&self, name: &str) -> Option<u32> {
        Some(self.metrics.get(name)?.value.as_f64()? as u32)
    }

    fn due_ns(&self) -> u64 {
        self.metadata.credit_issued_ns.unwrap_or(u64::MAX).min(self.metadata.request_start_ns)
    }

    fn record(&self, origin_ns: u64) -> Result<Record, Invalid> {
        let (own, at) = (&self.metadata, |ns: u64| seconds(ns.saturating_sub(origin_ns) as f64 / 1e9));
        let (sent, time) =
            (at(own.request_start_ns)?, |name: &str| Ok::<_, Invalid>(self.times(name)?.pop()));
        let e2el = time("request_latency")?.unwrap_or(at(own.request_end_ns)?.saturating_sub(sent));
        let tokens = self.count("usage_completion_tokens").or(self.count("output_sequence_length"));
        let mut record = Record {
            turn: own.turn_index.unwrap_or(0),
            request_id: own.x_request_id.clone(),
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
            _ if own.was_cancelled => {
                Record { outcome: Outcome::Cancelled, e2el: None, tpot: None, ..record }
            }
            Some(Fault { code, message }) => failed(record, message, *code),
            None => record,
        })
    }
}

pub fn read_records(text: &str) -> Result<Vec<Foreign>, Invalid> {
    // The lines are not in order of time, and there may be millions, so each is made a record as it is read.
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
    let mut own = Foreign::new(Tool::Aiperf, date(origin_ns as f64 / 1e9)?, Measured::Requests(records));
    own.has_delays = true;
    own.warnings = vec![
        Warning::new(
            "converted",
            "Throughput runs from the first send to the last end, and tokens are the server’s count, so both may differ from AIPerf’s own.",
            "It takes the whole phase, and counts with its own tokenizer. Its E2EL, kept here, ends at the last token.",
        ),
        Warning::new(
            "cut_short",
            "AIPerf keeps no record of a request that it cancels when its grace period ends.",
            "If the server was overloaded, the slowest requests may be missing.",
        ),
        Warning::new(
            "no_load",
            "The file does not say what the load or the model was.",
            "Import profile_export_aiperf.json together with it.",
        ),
    ];
    Ok(vec![own])
}

pub fn read_summary(text: &str) -> Result<Vec<Foreign>, Invalid> {
    json::values::<Value>(text, Tool::Aiperf.name()).map(|summary| from_summary(&summary?)).collect()
}

fn from_summary(summary: &Value) -> Result<Foreign, Invalid> {
    let (mean, text) =
        (|name: &str| summary[name]["avg"].as_f64(), |value: &Value| value.as_str().map(String::from));
    let spread = |name: &str, scale: f64| {
        let own = &summary[name];
        let [mean, p50, p90, p95, p99, max] =
            ["avg", "p50", "p90", "p95", "p99", "max"].map(|key| Some(own[key].as_f64()? * scale));
        Some(Distribution { n: own["count"].as_u64(), mean: mean?, p50: p50?, p90, p95, p99, max })
    };
    let latency = |name: &str| spread(name, 1e3 / per_second(summary[name]["unit"].as_str()?).ok()?);
    let (ok, error) = (mean("request_count"), mean("error_request_count"));
    if ok.or(error).is_none() {
        return Err(Invalid::new(
            "it has no count of requests",
            "Use AIPerf’s profile_export_aiperf.json as it was written",
        ));
    }
    let given = Given {
        requests: Requests { ok: ok.unwrap_or(0.0) as u64, error: error.unwrap_or(0.0) as u64, cancelled: 0 },
        achieved_rps: mean("request_throughput"),
        output_tps: mean("output_token_throughput"),
        ttft_ms: latency("time_to_first_token"),
        answer_ms: latency("time_to_first_output_token"),
        tpot_ms: latency("inter_token_latency"),
        itl_ms: latency("inter_chunk_latency"),
        e2el_ms: latency("request_latency"),
        input_tokens: spread("usage_prompt_tokens", 1.0).or(spread("input_sequence_length", 1.0)),
        output_tokens: spread("usage_completion_tokens", 1.0).or(spread("output_sequence_length", 1.0)),
        ..Given::default()
    };
    let length =
        ok.zip(given.achieved_rps).and_then(|(ok, rps)| ratio(ok, rps)).or(mean("benchmark_duration"));
    let began = summary["start_time"].as_str().and_then(|date| civil_date(date.parse()));
    let measured = Measured::Figures(Box::new(given), seconds(length.unwrap_or(0.0))?);
    let mut own = Foreign::new(Tool::Aiperf, began.unwrap_or_default(), measured);
    let config = &summary["input_config"];
    (own.version, own.model) =
        (text(&summary["aiperf_version"]), text(&config["models"]["items"][0]["name"]));
    own.target = config["endpoint"]["urls"][0].as_str().and_then(|url| url.parse().ok());
    own.api = config["endpoint"]["type"].as_str().and_then(|api| api.parse().ok());
    own.was_cancelled = summary["was_cancelled"] == true;
    let phases = config["phases"].as_array().into_iter().flatten();
    if let [phase] = phases.filter(|phase| phase["kind"] == "profiling").collect::<Vec<_>>()[..]
        && phase["type"] != "user_centric"
        && let load @ ((Some(_), _) | (_, Some(_))) = (phase["rate"].as_f64(), phase["concurrency"].as_u64())
    {
        own.set_load(load.0, load.1);
        own.arrival = match phase["type"].as_str() {
            Some("gamma") => phase["smoothness"].as_f64().and_then(gamma),
            kind => kind.and_then(|kind| kind.parse().ok()),
        };
    }
    own.lacks_requests(
        "Import profile_export.jsonl together with it. Its throughput is over the whole phase.",
    );
    Ok(own)
}

/// Joins each file of requests with the summary that has the same counts and mean E2EL.
pub fn paired(all: Vec<Foreign>) -> Result<Vec<Foreign>, Invalid> {
    let is_summary =
        |own: &Foreign| own.tool == Tool::Aiperf && matches!(own.measured, Measured::Figures(..));
    let (mut summaries, others): (Vec<Foreign>, Vec<Foreign>) = all.into_iter().partition(is_summary);
    let (has_summaries, mut joined) = (!summaries.is_empty(), Vec::new());
    for mut own in others {
        if own.tool == Tool::Aiperf && has_summaries {
            let nth = summaries.iter().position(|summary| is_of(&summary.measured, &own.measured)).ok_or_else(|| {
                Invalid::new("AIPerf’s requests and its summary do not agree, so one is cut short or of another run", "Give the two files of each run, whole")
            })?;
            own.warnings.retain(|warning| warning.code != "no_load");
            let Foreign { began, measured, has_delays, warnings, .. } = own;
            own = Foreign { began, measured, has_delays, warnings, ..summaries.remove(nth) };
        }
        joined.push(own);
    }
    joined.extend(summaries);
    Ok(joined)
}

fn is_of(summary: &Measured, requests: &Measured) -> bool {
    let (Measured::Figures(given, _), Measured::Requests(records)) = (summary, requests) else {
        return false;
    };
    let own = Distribution::of(records.iter().filter_map(|record| record.e2el));
    let is_near = given.e2el_ms.zip(own).is_none_or(|(given, own)| (given.mean - own.mean).abs() < 0.01);
    is_near && own.and_then(|own| own.n).unwrap_or(0) == given.requests.ok
}
