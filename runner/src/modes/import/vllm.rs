//! The file of `vllm bench serve --save-result`, from the Python or the Rust version. With `--append-result` it has
//! one result on each line.

use std::collections::BTreeMap;
use std::time::Duration;

use loadline_shared::analysis::warning::import::{ImportWarning, Tool};
use loadline_shared::base::stats::{Distribution, ratio};
use loadline_shared::base::text::Invalid;
use loadline_shared::log::import::Given;
use loadline_shared::log::outcomes::Requests;
use loadline_shared::log::record::Record;
use loadline_shared::plan::endpoint::Api;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::imported::{ImportedStep, Measured, altered, civil_date, failed, gamma, request, seconds};
use super::json;

#[derive(Deserialize)]
struct Saved {
    /// When the benchmark ended.
    date: Option<String>,
    backend: Option<String>,
    model_id: Option<String>,
    num_prompts: Option<u32>,
    #[serde(default)]
    request_rate: Value,
    #[serde(default)]
    burstiness: Value,
    max_concurrency: Option<u64>,
    ramp_up_strategy: Option<String>,
    duration: f64,
    completed: u32,
    failed: Option<u32>,
    total_input_tokens: Option<f64>,
    total_output_tokens: Option<f64>,
    request_throughput: f64,
    output_throughput: Option<f64>,
    // With `--save-detailed`, these lists have a value for each request. Times are in seconds.
    start_times: Option<Vec<f64>>,
    ttfts: Option<Vec<f64>>,
    itls: Option<Vec<Vec<f64>>>,
    input_lens: Option<Vec<u32>>,
    output_lens: Option<Vec<u32>>,
    errors: Option<Vec<Option<String>>>,
    latencies: Option<Vec<f64>>,
    queue_times: Option<Vec<f64>>,
}

pub fn read(text: &str) -> Result<Vec<ImportedStep>, Invalid> {
    let tool = Tool::Vllm.name();
    // The keys of the percentiles depend on a flag, so they are looked up in a second, untyped reading.
    let keys = json::values::<BTreeMap<String, Box<RawValue>>>(text, tool);
    json::values::<Saved>(text, tool).zip(keys).map(|(saved, keys)| convert(&saved?, &keys?)).collect()
}

fn convert(saved: &Saved, keys: &BTreeMap<String, Box<RawValue>>) -> Result<ImportedStep, Invalid> {
    let length = seconds(saved.duration)?;
    let ended = saved
        .date
        .as_ref()
        .and_then(|date| civil_date(jiff::civil::DateTime::strptime("%Y%m%d-%H%M%S", date)));
    let requested_rate = number(&saved.request_rate);
    let rate = requested_rate.filter(|&rate| rate < 1e9);
    let records = requests(saved, rate.is_some())?;
    let has_requests = records.is_some();
    let measured =
        records.map_or_else(|| Measured::Figures(Box::new(given(saved, keys)), length), Measured::Requests);
    let mut benchmark =
        ImportedStep::new(Tool::Vllm, ended.unwrap_or_default().saturating_sub(length), measured);
    benchmark.model.clone_from(&saved.model_id);
    benchmark.api = saved.backend.as_deref().map(api_of);
    benchmark.arrival = number(&saved.burstiness).and_then(gamma);
    if requested_rate.is_some() && saved.ramp_up_strategy.is_none() {
        benchmark.set_load(rate, saved.max_concurrency);
    }
    if has_requests {
        benchmark.has_delays = benchmark.max_concurrency.is_some() && saved.queue_times.is_some();
        benchmark.warnings.push(ImportWarning::Converted(Tool::Vllm));
    } else {
        benchmark.warnings.push(ImportWarning::NoRequests(Tool::Vllm));
    }
    Ok(benchmark)
}

/// The API of a backend, whose name is such as `vllm`, `openai-chat`, `openai-responses` or `openai-embeddings-chat`.
fn api_of(backend: &str) -> Api {
    let named = [Api::Embeddings, Api::Responses, Api::Messages, Api::Chat];
    named.into_iter().find(|api| backend.contains(&api.to_string())).unwrap_or(Api::Completions)
}

/// Reads a number. vLLM writes infinity as the string `"inf"`.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

/// A record for each request. Returns `None` for a file without `--save-detailed`, and for versions that did not save
/// start times.
fn requests(saved: &Saved, is_open_loop: bool) -> Result<Option<Vec<Record>>, Invalid> {
    let Saved {
        start_times: Some(starts),
        ttfts: Some(ttfts),
        itls: Some(itls),
        input_lens: Some(inputs),
        output_lens: Some(outputs),
        errors: Some(errors),
        latencies,
        queue_times,
        ..
    } = saved
    else {
        return Ok(None);
    };
    let optional = latencies.iter().chain(queue_times).map(Vec::len);
    if [ttfts.len(), itls.len(), inputs.len(), outputs.len(), errors.len()]
        .into_iter()
        .chain(optional)
        .any(|length| length != starts.len())
    {
        return Err(altered("its lists of requests differ in length"));
    }
    let at = |list: &Option<Vec<f64>>, index: usize| list.as_ref().map(|list| list[index]);
    // At a fixed concurrency, the wait for a free slot is not a delay, because the request was not yet due.
    let wait = |index: usize| at(queue_times, index).filter(|_| is_open_loop).unwrap_or(0.0);
    let is_served = |index: usize| {
        errors[index].as_deref().is_none_or(str::is_empty) && (outputs[index] > 0 || ttfts[index] > 0.0)
    };
    // A request that failed before it was sent has a start time of zero, which must not become the origin.
    let dues = (0..starts.len())
        .filter(|&index| starts[index] > 0.0 || is_served(index))
        .map(|index| starts[index] - wait(index));
    let origin = dues.reduce(f64::min).unwrap_or(0.0);
    let record = |index: usize| {
        let sent = seconds((starts[index] - origin).max(0.0))?;
        let e2el = seconds(at(latencies, index).unwrap_or(ttfts[index] + itls[index].iter().sum::<f64>()))?;
        let record = request(sent.saturating_sub(seconds(wait(index))?), sent, e2el);
        let record = Record { planned_input_tokens: inputs[index], ..record };
        if !is_served(index) {
            return Ok(failed(
                record,
                errors[index].as_deref().filter(|error| !error.is_empty()).unwrap_or("no reason was saved"),
                None,
            ));
        }
        let gaps = itls[index].iter().map(|&gap| seconds(gap)).collect::<Result<Vec<Duration>, Invalid>>()?;
        // vLLM replaces its own count of a prompt with the server's count, if the reply has one.
        let record = Record { input_tokens: Some(inputs[index]).filter(|&tokens| tokens > 0), ..record };
        Ok(record.with_chunks(
            seconds(ttfts[index])?,
            token_gaps(&gaps, outputs[index]).into(),
            outputs[index],
        ))
    };
    let records = (0..starts.len()).map(record).collect::<Result<Vec<Record>, Invalid>>()?;
    if records.iter().filter(|record| record.is_ok()).count() != saved.completed as usize {
        return Err(altered("its requests do not add up to its count of completed ones"));
    }
    Ok(Some(records))
}

/// Keeps only the gaps between tokens, of which there are `tokens - 1`. An extra gap comes from a role chunk or a
/// closing chunk. Such a chunk arrives together with a token, so the shorter of the first and the last gap is dropped.
fn token_gaps(mut gaps: &[Duration], tokens: u32) -> &[Duration] {
    while gaps.len() >= tokens.max(1) as usize {
        gaps = if gaps.first() < gaps.last() { &gaps[1..] } else { &gaps[..gaps.len() - 1] };
    }
    gaps
}

/// vLLM's own figures, for a file without single requests.
fn given(saved: &Saved, keys: &BTreeMap<String, Box<RawValue>>) -> Given {
    let distribution = |metric: &str, n: Option<u32>| {
        // vLLM writes zero for what it did not measure.
        let figure = |name: &str| {
            keys.get(&format!("{name}_{metric}_ms"))?
                .get()
                .parse()
                .ok()
                .filter(|&ms: &f64| ms > 0.0 && ms.is_finite())
        };
        let (p90, p95, p99, max) = (figure("p90"), figure("p95"), figure("p99"), figure("p100"));
        Some(Distribution {
            n: n.map(u64::from),
            mean: figure("mean")?,
            p50: figure("median")?,
            p90,
            p95,
            p99,
            max,
        })
    };
    let failed = saved.failed.or(saved.num_prompts.map(|all| all.saturating_sub(saved.completed)));
    Given {
        requests: Requests {
            abandoned: 0,
            ok: saved.completed.into(),
            error: failed.unwrap_or(0).into(),
            cancelled: 0,
        },
        achieved_rps: Some(saved.request_throughput),
        output_tps: saved.output_throughput,
        ttft_ms: distribution("ttft", Some(saved.completed)),
        tpot_ms: distribution("tpot", None),
        itl_ms: distribution("itl", None),
        e2el_ms: distribution("e2el", Some(saved.completed)),
        mean_tokens: [saved.total_input_tokens, saved.total_output_tokens]
            .map(|total| ratio(total?, saved.completed.into())),
        ..Given::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_gaps_between_tokens_are_kept() {
        let kept = |gaps: &[u64], tokens| {
            let gaps: Vec<_> = gaps.iter().copied().map(Duration::from_millis).collect();
            token_gaps(&gaps, tokens).iter().map(Duration::as_millis).collect::<Vec<_>>()
        };
        assert_eq!(kept(&[40, 30, 1], 3), [40, 30]);
        assert_eq!(kept(&[0, 40, 30, 1], 3), [40, 30]);
        assert_eq!(kept(&[40], 9), [40]);
        assert!(kept(&[1], 1).is_empty() && kept(&[1], 0).is_empty());
    }
}
