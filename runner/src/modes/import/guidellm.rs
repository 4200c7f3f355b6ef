//! GuideLLM's JSON report, which has one benchmark for each load.

use std::collections::BTreeMap;

use loadline_shared::analysis::warning::import::{ImportWarning, Tool};
use loadline_shared::base::stats::Distribution;
use loadline_shared::base::text::Invalid;
use loadline_shared::log::import::Given;
use loadline_shared::log::outcomes::Requests;
use loadline_shared::log::record::{Outcome, Record};
use loadline_shared::log::step::StepKind;
use loadline_shared::plan::arrival::Arrival;
use loadline_shared::plan::endpoint::Endpoint;
use serde::Deserialize;

use super::imported::{ImportedStep, Measured, date, failed, request, seconds};
use super::json;

#[derive(Deserialize)]
struct Saved {
    metadata: Option<Metadata>,
    benchmarks: Vec<Benchmark>,
}

#[derive(Deserialize)]
struct Metadata {
    guidellm_version: Option<String>,
}

/// One load. Its times are seconds since the Unix epoch.
#[derive(Deserialize)]
struct Benchmark {
    config: Config,
    /// The start of the measured window, which excludes the warm-up and the cool-down.
    start_time: f64,
    end_time: f64,
    metrics: Metrics,
    requests: ByStatus<Vec<Request>>,
}

#[derive(Deserialize)]
struct Config {
    strategy: Strategy,
    backend: Backend,
    /// The limit on how many requests each list keeps.
    sample_size: Option<usize>,
}

#[derive(Deserialize)]
struct Strategy {
    type_: String,
    rate: Option<f64>,
    streams: Option<u64>,
    max_concurrency: Option<u64>,
}

#[derive(Deserialize)]
struct Backend {
    target: Option<String>,
    model: Option<String>,
    request_format: Option<String>,
}

#[derive(Deserialize)]
struct ByStatus<T> {
    successful: T,
    errored: T,
    incomplete: T,
}

#[derive(Deserialize)]
struct Metrics {
    request_totals: ByStatus<u32>,
    requests_per_second: OfSuccesses,
    output_tokens_per_second: OfSuccesses,
    time_to_first_token_ms: OfSuccesses,
    inter_token_latency_ms: OfSuccesses,
    request_latency: OfSuccesses,
    prompt_token_count: OfSuccesses,
    output_token_count: OfSuccesses,
}

#[derive(Deserialize)]
struct OfSuccesses {
    successful: Spread,
}

#[derive(Deserialize)]
struct Spread {
    mean: f64,
    median: f64,
    max: f64,
    percentiles: BTreeMap<String, f64>,
}

#[derive(Deserialize)]
struct Request {
    info: Info,
    prompt_tokens: Option<u32>,
    output_tokens: Option<u32>,
    cached_tokens: Option<u32>,
}

#[derive(Deserialize)]
struct Info {
    timings: Timings,
    turn_index: Option<u32>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Timings {
    targeted_start: Option<f64>,
    request_start: Option<f64>,
    first_token_iteration: Option<f64>,
    first_output_token_iteration: Option<f64>,
    last_token_iteration: Option<f64>,
    request_end: Option<f64>,
    resolve_end: Option<f64>,
}

pub fn read(text: &str) -> Result<Vec<ImportedStep>, Invalid> {
    let mut all = Vec::new();
    for saved in json::values::<Saved>(text, Tool::Guidellm.name()) {
        let Saved { metadata, benchmarks } = saved?;
        let version = metadata.and_then(|metadata| metadata.guidellm_version);
        let is_sweep = benchmarks.iter().any(|benchmark| benchmark.config.strategy.rate.is_some());
        for benchmark in &benchmarks {
            all.push(ImportedStep { version: version.clone(), ..convert(benchmark, is_sweep)? });
        }
    }
    Ok(all)
}

/// Converts one benchmark. `is_sweep` means that the file also has steps at a rate.
fn convert(benchmark: &Benchmark, is_sweep: bool) -> Result<ImportedStep, Invalid> {
    let Benchmark {
        config: Config { strategy, backend, sample_size },
        metrics,
        requests,
        start_time,
        end_time,
    } = benchmark;
    let lists = [
        (Outcome::Ok, &requests.successful),
        (Outcome::Error, &requests.errored),
        (Outcome::Cancelled, &requests.incomplete),
    ];
    let all_requests =
        || lists.iter().flat_map(|&(outcome, list)| list.iter().map(move |request| (outcome, request)));
    // The targeted start is the due time only in a benchmark at a rate.
    let due = |timings: &Timings| {
        timings.targeted_start.filter(|_| strategy.rate.is_some()).or(timings.request_start)
    };
    let origin =
        all_requests().filter_map(|(_, request)| due(&request.info.timings)).fold(*start_time, f64::min);
    let window = (seconds(start_time - origin)?, seconds(end_time - origin)?);
    let totals = &metrics.request_totals;
    // The totals cover only the window, so with a warm-up a sampled list may be as long as its total. A list that is
    // within the sample size therefore counts as sampled too.
    let is_sampled = |list: &[Request], total: u32| {
        list.len() < total as usize || sample_size.is_some_and(|size| (1..=list.len()).contains(&size))
    };
    let has_all_requests = !is_sampled(&requests.successful, totals.successful)
        && !is_sampled(&requests.errored, totals.errored);
    let measured = match has_all_requests {
        true => {
            let sent = all_requests()
                .filter_map(|(outcome, request)| Some((outcome, request, due(&request.info.timings)?)));
            Measured::Requests(
                sent.map(|(outcome, request, due)| {
                    // Requests of the warm-up and the cool-down are kept, but are not measured.
                    let measured =
                        (start_time..end_time).contains(&&request.info.timings.request_start.unwrap_or(due));
                    Ok::<_, Invalid>(Record { measured, ..record(request, outcome, due, origin)? })
                })
                .collect::<Result<_, _>>()?,
            )
        }
        false => Measured::Figures(Box::new(given(metrics)), seconds(end_time - start_time)?),
    };
    let mut imported = ImportedStep::new(Tool::Guidellm, date(origin)?, measured);
    (imported.window, imported.has_delays) = (Some(window), has_all_requests && strategy.rate.is_some());
    imported.model = backend.model.clone().filter(|model| !model.is_empty());
    imported.target = backend.target.as_ref().and_then(|target| target.parse().ok());
    imported.api = backend
        .request_format
        .as_ref()
        .and_then(|route| format!("host{route}").parse::<Endpoint>().ok()?.api());
    match strategy.type_.as_str() {
        "synchronous" if is_sweep => (imported.kind, imported.concurrency) = (StepKind::Sync, Some(1)),
        "throughput" if is_sweep => {
            (imported.kind, imported.concurrency) = (StepKind::Throughput, strategy.max_concurrency)
        }
        "synchronous" => imported.set_load(None, Some(1)),
        "concurrent" | "throughput" => imported.set_load(None, strategy.streams.or(strategy.max_concurrency)),
        "constant" | "poisson" => {
            imported.set_load(strategy.rate, strategy.max_concurrency);
            imported.arrival = strategy.type_.parse::<Arrival>().ok();
        }
        _ => {}
    }
    imported.warnings.push(ImportWarning::Converted(Tool::Guidellm));
    if !has_all_requests {
        imported.warnings.push(ImportWarning::NoRequests(Tool::Guidellm));
    } else if !requests.incomplete.is_empty() {
        imported.warnings.push(ImportWarning::RequestsCancelled);
    }
    Ok(imported)
}

fn record(saved: &Request, outcome: Outcome, due: f64, origin: f64) -> Result<Record, Invalid> {
    let (timings, at) = (&saved.info.timings, |time: f64| seconds((time - origin).max(0.0)));
    let sent = at(timings.request_start.unwrap_or(due))?;
    let ended = timings.request_end.or(timings.resolve_end).map_or(Ok(sent), at)?;
    let mut record = Record {
        turn: saved.info.turn_index.unwrap_or(0),
        planned_input_tokens: saved.prompt_tokens.unwrap_or(0),
        input_tokens: saved.prompt_tokens,
        output_tokens: saved.output_tokens,
        cached_tokens: saved.cached_tokens,
        ..request(at(due)?, sent, ended.saturating_sub(sent))
    };
    if let Some((first, last)) = timings.first_token_iteration.zip(timings.last_token_iteration) {
        record = record.with_tokens_between(at(first)?, at(last)?, saved.output_tokens.unwrap_or(0));
        record.output_tokens = saved.output_tokens;
        record.answer = timings
            .first_output_token_iteration
            .map(at)
            .transpose()?
            .map(|answer| answer.saturating_sub(sent));
    }
    Ok(match outcome {
        Outcome::Ok => record,
        Outcome::Error => failed(record, saved.info.error.as_deref().unwrap_or("no reason was saved"), None),
        // A cancelled request keeps its TPOT, which tells how many of its tokens fell in the window.
        Outcome::Cancelled | Outcome::Abandoned => Record { outcome, e2el: None, ..record },
    })
}

/// GuideLLM's own figures, for a file that lacks some of its requests.
fn given(metrics: &Metrics) -> Given {
    let totals = &metrics.request_totals;
    let distribution = |OfSuccesses { successful: stats }: &OfSuccesses, scale: f64| {
        let [p90, p95, p99] = ["p90", "p95", "p99"].map(|name| Some(stats.percentiles.get(name)? * scale));
        // GuideLLM writes zero for what it did not measure.
        (stats.mean > 0.0).then_some(Distribution {
            n: None,
            mean: stats.mean * scale,
            p50: stats.median * scale,
            p90,
            p95,
            p99,
            max: Some(stats.max * scale),
        })
    };
    Given {
        requests: Requests {
            abandoned: 0,
            ok: totals.successful.into(),
            error: totals.errored.into(),
            cancelled: totals.incomplete.into(),
        },
        achieved_rps: Some(metrics.requests_per_second.successful.mean),
        output_tps: Some(metrics.output_tokens_per_second.successful.mean),
        ttft_ms: distribution(&metrics.time_to_first_token_ms, 1.0),
        tpot_ms: distribution(&metrics.inter_token_latency_ms, 1.0),
        e2el_ms: distribution(&metrics.request_latency, 1e3),
        input_tokens: distribution(&metrics.prompt_token_count, 1.0),
        output_tokens: distribution(&metrics.output_token_count, 1.0),
        ..Given::default()
    }
}
