//! The times that a server gives for its own stages, in a reply's headers or beside its usage.

use std::collections::BTreeMap;

use http::HeaderMap;
use loadline_shared::base::units::{Span, to_ms};
use loadline_shared::plan::stage::{self, DECODE, GATEWAY, INFERENCE, PREFILL, QUEUE, VALIDATION};
use serde::Deserialize;

use crate::json::Any;

/// The headers of TGI and LiteLLM that give a stage's time, in milliseconds. TGI sends its own on whole replies only.
const STAGE_HEADERS: [(&str, &str); 4] = [
    ("x-validation-time", VALIDATION),
    ("x-queue-time", QUEUE),
    ("x-inference-time", INFERENCE),
    ("x-litellm-overhead-duration-ms", GATEWAY),
];

/// Milliseconds, by the stage's name.
pub type Stages = BTreeMap<String, f64>;

/// llama.cpp's `timings`, or vLLM's `metrics`.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct ServerTimes<'a> {
    prompt_ms: Any<'a>,
    predicted_ms: Any<'a>,
    queue_time_ms: Any<'a>,
    /// vLLM counts this time from when the request leaves the queue.
    time_to_first_token_ms: Any<'a>,
    generation_time_ms: Any<'a>,
    draft_n_accepted: Any<'a>,
}

fn millis(text: &str) -> Option<f64> {
    text.trim().trim_matches('"').parse().ok().filter(|ms| (0.0..=to_ms(Span::MAX)).contains(ms))
}

/// The parts of `text` between the separators that are not in quotes.
pub(crate) fn split_unquoted(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    text.split(move |c: char| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = is_quoted && c == '\\' && !is_escaped;
        c == separator && !is_quoted
    })
}

/// Reads the stage times in a reply's headers. A name that `Server-Timing` has twice is a stage that was passed twice.
pub(crate) fn from_headers(headers: &HeaderMap) -> Stages {
    let mut stages = Stages::new();
    for line in headers.get_all("server-timing") {
        for entry in split_unquoted(&String::from_utf8_lossy(line.as_bytes()), ',') {
            let mut parts = split_unquoted(entry, ';');
            let name = parts.next().and_then(stage::name);
            let duration = parts
                .filter_map(|part| part.split_once('='))
                .find(|part| part.0.trim().eq_ignore_ascii_case("dur"));
            if let Some((name, ms)) = name.zip(duration.and_then(|part| millis(part.1)))
                && (stages.len() < stage::MAX_STAGES || stages.contains_key(&name))
            {
                *stages.entry(name).or_default() += ms;
            }
        }
    }
    for (header, name) in STAGE_HEADERS {
        if let Some(ms) = headers.get(header).and_then(|value| millis(value.to_str().ok()?)) {
            stages.entry(name.into()).or_insert(ms);
        }
    }
    stages
}

/// The tokens that llama.cpp accepted from a draft, which it gives among its times.
pub(crate) fn accepted_draft_tokens(times: Any<'_>) -> Option<u32> {
    times.read::<ServerTimes<'_>>()?.draft_n_accepted.count()
}

/// Adds the stage times in a reply's body. They are running totals from the engine, so each replaces any earlier time,
/// including a header's.
pub(crate) fn add_from_body(stages: &mut Stages, times: Any<'_>) {
    let Some(times) = times.read::<ServerTimes<'_>>() else { return };
    let times = [
        (QUEUE, times.queue_time_ms),
        (PREFILL, times.prompt_ms),
        (PREFILL, times.time_to_first_token_ms),
        (DECODE, times.predicted_ms),
        (DECODE, times.generation_time_ms),
    ];
    stages.extend(times.into_iter().filter_map(|(name, ms)| Some((name.into(), millis(ms.json())?))));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(headers: &[(&'static str, &str)]) -> String {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        from_headers(&headers).iter().map(|(name, ms)| format!("{name}={ms} ")).collect()
    }

    #[test]
    fn server_timing_is_read_as_servers_and_proxies_write_it() {
        let first = r#"Auth;dur=20, cache;desc="a, b;dur=9 \" c";DUR = "1.5";dur=7, miss, db;dur=2"#;
        let second = "db;dur=3,bad;dur=-1,worse;dur=NaN,huge;dur=1e99,a b;dur=1,;dur=4,cfL4;desc=\"?rtt=5\"";
        assert_eq!(read(&[("server-timing", first), ("server-timing", second)]), "auth=20 cache=1.5 db=5 ");
    }

    #[test]
    fn tgi_and_litellm_have_headers_of_their_own() {
        let tgi = [
            ("x-validation-time", "1"),
            ("x-queue-time", "12"),
            ("x-inference-time", "840"),
            ("x-total-time", "853"),
        ];
        assert_eq!(read(&tgi), "inference=840 queue=12 validation=1 ");
        let litellm = [("x-litellm-overhead-duration-ms", "7.25"), ("x-litellm-response-duration-ms", "900")];
        assert_eq!(read(&litellm), "gateway=7.25 ");
    }

    #[test]
    fn no_more_stages_are_kept_than_the_limit() {
        let many: Vec<String> = (0..1000).map(|nth| format!("s{nth};dur=1")).collect();
        assert_eq!(read(&[("server-timing", &many.join(","))]).matches('=').count(), stage::MAX_STAGES);
    }
}
