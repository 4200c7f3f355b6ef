//! `vllm bench serve --save-result`, in Python or in Rust. With `--append-result` there is one a line.

use std::collections::BTreeMap;
use std::time::Duration;

use loadline_shared::base::stats::{Distribution, ratio};
use loadline_shared::base::text::Invalid;
use loadline_shared::log::import::Given;
use loadline_shared::log::outcomes::Requests;
use loadline_shared::log::record::Record;
use loadline_shared::log::warning::Warning;
use loadline_shared::plan::endpoint::Api;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::imported::{Foreign, Measured, Tool, civil_date, failed, gamma, request, seconds};
use super::json;

#[derive(Deserialize)]
struct Saved {
    /// When it ended.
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
    // A value for each request, with `--save-detailed`. Times are in seconds.
    start_times: Option<Vec<f64>>,
    ttfts: Option<Vec<f64>>,
    itls: Option<Vec<Vec<f64>>>,
    input_lens: Option<Vec<u32>>,
    output_lens: Option<Vec<u32>>,
    errors: Option<Vec<Option<String>>>,
    latencies: Option<Vec<f64>>,
    queue_times: Option<Vec<f64>>,
}

pub fn read(text: &str) -> Result<Vec<Foreign>, Invalid> {
    let tool = Tool::Vllm.name();
    // The percentiles' keys depend on a flag, so they are looked up by name.
    let keys = json::values::<BTreeMap<String, Box<RawValue>>>(text, tool);
    json::values::<Saved>(text, tool).zip(keys).map(|(saved, keys)| convert(&saved?, &keys?)).collect()
}

fn convert(saved: &Saved, keys: &BTreeMap<String, Box<RawValue>>) -> Result<Foreign, Invalid> {
    let length = seconds(saved.duration)?;
    let ended = saved
        .date
        .as_ref()
        .and_then(|date| civil_date(jiff::civil::DateTime::strptime("%Y%m%d-%H%M%S", date)));
    let asked = number(&saved.request_rate);
    let rate = asked.filter(|&rate| rate < 1e9);
    let records = requests(saved, rate.is_some())?;
    let has_requests = records.is_some();
    let measured =
        records.map_or_else(|| Measured::Figures(Box::new(given(saved, keys)), length), Measured::Requests);
    let mut own = Foreign::new(Tool::Vllm, ended.unwrap_or_default().saturating_sub(length), measured);
    own.model.clone_from(&saved.model_id);
    own.api = saved.backend.as_deref().map(api_of);
    own.arrival = number(&saved.burstiness).and_then(gamma);
    if asked.is_some() && saved.ramp_up_strategy.is_none() {
        own.set_load(rate, saved.max_concurrency);
    }
    if has_requests {
        own.has_delays = own.cap.is_some() && saved.queue_times.is_some();
        own.warnings.push(Warning::new(
            "converted",
            "TPOT ends at the last token and throughput starts at the first send, so both may differ from vLLM’s own.",
            "It may count a closing chunk as a token’s gap, and it counts the wait for the first arrival.",
        ));
    } else {
        own.lacks_requests("Run it with --save-detailed. Its TPOT may end at the last chunk, and its throughput is over the whole run.");
    }
    Ok(own)
}

/// Backends have names such as `vllm`, `openai-chat`, `openai-responses` and `openai-embeddings-chat`.
fn api_of(backend: &str) -> Api {
    let named = [Api::Embeddings, Api::Responses, Api::Messages, Api::Chat];
    named.into_iter().find(|api| backend.contains(&api.to_string())).unwrap_or(Api::Completions)
}

/// An infinite one is written as `"inf"`.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

/// `None` without `--save-detailed`, and from versions that did not save when each request began.
fn requests(saved: &Saved, is_open: bool) -> Result<Option<Vec<Record>>, Invalid> {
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
        return Err(Invalid::new("its lists of requests differ in length", "Use the file as it was written"));
    }
    let at = |list: &Option<Vec<f64>>, nth: usize| list.as_ref().map(|list| list[nth]);
    // At a fixed concurrency, the wait for a turn is no delay: the request was not yet due.
    let wait = |nth: usize| at(queue_times, nth).filter(|_| is_open).unwrap_or(0.0);
    let is_served = |nth: usize| {
        errors[nth].as_deref().is_none_or(str::is_empty) && (outputs[nth] > 0 || ttfts[nth] > 0.0)
    };
    // One that failed before it was sent has a start of zero, on a clock that began long before.
    let dues = (0..starts.len())
        .filter(|&nth| starts[nth] > 0.0 || is_served(nth))
        .map(|nth| starts[nth] - wait(nth));
    let origin = dues.reduce(f64::min).unwrap_or(0.0);
    let record = |nth: usize| {
        let sent = seconds((starts[nth] - origin).max(0.0))?;
        let e2el = seconds(at(latencies, nth).unwrap_or(ttfts[nth] + itls[nth].iter().sum::<f64>()))?;
        let record = request(sent.saturating_sub(seconds(wait(nth))?), sent, e2el);
        let record = Record { planned_input_tokens: inputs[nth], ..record };
        if !is_served(nth) {
            return Ok(failed(
                record,
                errors[nth].as_deref().filter(|error| !error.is_empty()).unwrap_or("no reason was saved"),
                None,
            ));
        }
        let gaps = itls[nth].iter().map(|&gap| seconds(gap)).collect::<Result<Vec<Duration>, Invalid>>()?;
        // vLLM replaces its own count of a prompt with the server's, where the reply has one.
        let record = Record { input_tokens: Some(inputs[nth]).filter(|&tokens| tokens > 0), ..record };
        Ok(record.with_chunks(seconds(ttfts[nth])?, of_tokens(&gaps, outputs[nth]).into(), outputs[nth]))
    };
    let records = (0..starts.len()).map(record).collect::<Result<Vec<Record>, Invalid>>()?;
    if records.iter().filter(|record| record.is_ok()).count() != saved.completed as usize {
        return Err(Invalid::new(
            "its requests do not add up to its count of completed ones",
            "Use the file as it was written",
        ));
    }
    Ok(Some(records))
}

/// So many tokens have one gap fewer. The others are those of a role or a closing chunk, which come
/// together with a token, and so are the shorter of the two ends.
fn of_tokens(mut gaps: &[Duration], tokens: u32) -> &[Duration] {
    while gaps.len() >= tokens.max(1) as usize {
        gaps = if gaps.first() < gaps.last() { &gaps[1..] } else { &gaps[..gaps.len() - 1] };
    }
    gaps
}

fn given(saved: &Saved, keys: &BTreeMap<String, Box<RawValue>>) -> Given {
    let spread = |metric: &str, n: Option<u32>| {
        // It writes zero for what it did not measure.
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
        requests: Requests { ok: saved.completed.into(), error: failed.unwrap_or(0).into(), cancelled: 0 },
        achieved_rps: Some(saved.request_throughput),
        output_tps: saved.output_throughput,
        ttft_ms: spread("ttft", Some(saved.completed)),
        tpot_ms: spread("tpot", None),
        itl_ms: spread("itl", None),
        e2el_ms: spread("e2el", Some(saved.completed)),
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
            of_tokens(&gaps, tokens).iter().map(Duration::as_millis).collect::<Vec<_>>()
        };
        assert_eq!(kept(&[40, 30, 1], 3), [40, 30]);
        assert_eq!(kept(&[0, 40, 30, 1], 3), [40, 30]);
        assert_eq!(kept(&[40], 9), [40]);
        assert!(kept(&[1], 1).is_empty() && kept(&[1], 0).is_empty());
    }
}
