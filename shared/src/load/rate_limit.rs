//! The rate limits that a server states in its reply headers.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use super::workload::Mix;
use crate::base::format::{count, number};
use crate::log::workload_info::{StatedLimit, WorkloadInfo};

const MINUTE_S: u64 = 60;
const HOUR_S: u64 = 3600;
const DAY_S: u64 = 86_400;
const PERIODS: [(&str, u64); 5] =
    [("second", 1), ("minute", MINUTE_S), ("hour", HOUR_S), ("day", DAY_S), ("month", 30 * DAY_S)];
/// A limit is taken to be for a day if its refill time is within this share of a day.
const REFILL_TOLERANCE: f64 = 0.05;

/// The headers in which LiteLLM's proxy states the limits of a key, for a minute.
const LITELLM_KEY_LIMITS: [(&str, Unit); 2] =
    [("x-litellm-key-rpm-limit", Unit::Requests), ("x-litellm-key-tpm-limit", Unit::Tokens)];

/// What a rate limit counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    /// Requests.
    Requests,
    /// Input and output tokens together.
    Tokens,
    /// Prompt tokens.
    InputTokens,
    /// Generated tokens.
    OutputTokens,
}

/// One limit that a server states.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RateLimit {
    /// What the limit counts.
    pub unit: Unit,
    /// The number of requests or tokens that one period allows.
    pub amount: u64,
    /// The length of the period, in seconds.
    pub period_s: u64,
}

/// All the limits that a server states.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct RateLimits(pub Vec<RateLimit>);

/// The mean size of one request.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RequestSize {
    /// The mean prompt tokens, with the chat template if the probe has shown its size.
    pub input_tokens: f64,
    /// The mean output tokens.
    pub output_tokens: f64,
}

impl RequestSize {
    /// The mean size of the requests of a workload.
    pub fn mean(mix: &Mix, workload_info: &WorkloadInfo) -> Self {
        let template = f64::from(workload_info.lengths.template_tokens.unwrap_or(0));
        Self { input_tokens: mix.input_tokens() + template, output_tokens: mix.output_tokens() }
    }

    /// The input and output tokens together.
    pub fn tokens(self) -> f64 {
        self.input_tokens + self.output_tokens
    }
}

/// Whether a header of this lower-case name is about a rate limit.
pub fn is_rate_limit_header(name: &str) -> bool {
    after_rate_limit(name).is_some()
}

/// The part of a header's name that follows `ratelimit`.
fn after_rate_limit(name: &str) -> Option<&str> {
    ["ratelimit", "rate-limit"].iter().find_map(|word| Some(name.split_once(word)?.1))
}

impl RateLimits {
    /// Reads the limits from headers whose names are in lower case. Groq uses OpenAI's names, but counts requests by
    /// the day.
    pub fn from_headers(headers: &BTreeMap<&str, &str>, is_groq: bool) -> Self {
        let mut limits: Vec<RateLimit> =
            headers.keys().filter_map(|name| limit_in(name, headers, is_groq)).collect();
        limits.extend(headers.get("ratelimit-policy").into_iter().flat_map(|value| policies(value)));
        limits.extend(LITELLM_KEY_LIMITS.iter().filter_map(|&(name, unit)| {
            Some(RateLimit { unit, amount: headers.get(name)?.trim().parse().ok()?, period_s: MINUTE_S })
        }));
        limits.retain(|limit| limit.amount > 0 && limit.period_s > 0);
        limits.sort();
        limits.dedup();
        Self(limits)
    }

    /// Converts each limit to a number of requests of this `size`.
    pub fn in_requests(&self, size: RequestSize) -> Vec<StatedLimit> {
        self.0.iter().filter_map(|limit| limit.in_requests(size)).collect()
    }
}

/// Reads names such as `x-ratelimit-limit-tokens-minute` and `anthropic-ratelimit-output-tokens-limit`.
fn limit_in(name: &str, headers: &BTreeMap<&str, &str>, is_groq: bool) -> Option<RateLimit> {
    let words: Vec<&str> = after_rate_limit(name)?.split(['-', '_']).collect();
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
    if !has(&["limit"]) || has(&["parallel", "concurrent"]) {
        return None;
    }
    let named_period = named_period_s(&words);
    let unit = match has(&["tokens"]) {
        true if has(&["input", "prompt"]) => Unit::InputTokens,
        true if has(&["output", "generated"]) => Unit::OutputTokens,
        true => Unit::Tokens,
        false if has(&["requests", "req"]) || named_period.is_some() => Unit::Requests,
        // A name with neither a unit nor a period, such as `x-ratelimit-limit`, means different things on different
        // servers.
        false => return None,
    };
    let amount = headers[name].trim().parse().ok()?;
    let is_daily = (is_groq && unit == Unit::Requests) || refills_in_a_day(name, amount, headers).is_some();
    let usual_period = if is_daily { DAY_S } else { MINUTE_S };
    Some(RateLimit { unit, amount, period_s: named_period.unwrap_or(usual_period) })
}

/// The period that the words of a header's name give, such as `day` or `10-second`.
fn named_period_s(words: &[&str]) -> Option<u64> {
    words.array_windows().find_map(|[before, word]| {
        let (_, seconds) = PERIODS.iter().find(|(name, _)| *name == word.trim_end_matches('s'))?;
        seconds.checked_mul(before.parse().unwrap_or(1))
    })
}

/// Recognises a daily limit when a gateway hides the provider. The `reset` header gives the time in which the used
/// part refills, so the whole refills in reset × amount / used.
fn refills_in_a_day(name: &str, amount: u64, headers: &BTreeMap<&str, &str>) -> Option<()> {
    let (before, after) = name.rsplit_once("-limit")?;
    let sibling = |word: &str| headers.get(format!("{before}-{word}{after}").as_str());
    let used = amount.checked_sub(sibling("remaining")?.trim().parse().ok()?)?;
    let reset_s = humantime::parse_duration(sibling("reset")?).ok()?.as_secs_f64();
    let whole_refill_s = reset_s * amount as f64 / used as f64;
    ((whole_refill_s / DAY_S as f64 - 1.0).abs() < REFILL_TOLERANCE).then_some(())
}

/// Reads the `RateLimit-Policy` header of the IETF drafts, in both spellings: `100;w=60` and `"name";q=100;w=60`.
fn policies(value: &str) -> impl Iterator<Item = RateLimit> {
    value.split(',').filter_map(|policy| {
        let parts = || policy.split(';').map(str::trim);
        let parameter = |key: &str| parts().find_map(|part| part.strip_prefix(key));
        let counts_requests = parameter("qu=").is_none_or(|unit| unit.trim_matches('"') == "requests");
        let amount = parameter("q=").or(parts().next()).filter(|_| counts_requests)?.parse().ok()?;
        Some(RateLimit { unit: Unit::Requests, amount, period_s: parameter("w=")?.parse().ok()? })
    })
}

impl RateLimit {
    /// Converts the limit to a number of requests of this `size`. Returns `None` if a request uses nothing that the
    /// limit counts.
    pub fn in_requests(self, size: RequestSize) -> Option<StatedLimit> {
        let per_request = match self.unit {
            Unit::Requests => 1.0,
            Unit::Tokens => size.tokens(),
            Unit::InputTokens => size.input_tokens,
            Unit::OutputTokens => size.output_tokens,
        };
        let requests = self.amount as f64 / per_request;
        requests.is_finite().then_some(StatedLimit { requests, period_s: self.period_s as f64 })
    }
}

/// Writes the limit as, for example, `80,000 output tokens a minute`.
impl Display for RateLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = match self.unit {
            Unit::Requests => "request",
            Unit::Tokens => "token",
            Unit::InputTokens => "input token",
            Unit::OutputTokens => "output token",
        };
        let amount = count(self.amount, noun);
        match PERIODS.iter().find(|(_, seconds)| *seconds == self.period_s) {
            Some((_, HOUR_S)) => write!(f, "{amount} an hour"),
            Some((period, _)) => write!(f, "{amount} a {period}"),
            None => write!(f, "{amount} in {} s", number(self.period_s as f64)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(headers: &[(&str, &str)], is_groq: bool) -> Vec<(Unit, u64, u64)> {
        let RateLimits(limits) = RateLimits::from_headers(&headers.iter().copied().collect(), is_groq);
        limits.iter().map(|limit| (limit.unit, limit.amount, limit.period_s)).collect()
    }

    const PLAIN: [(&str, &str); 2] =
        [("x-ratelimit-limit-requests", "14400"), ("x-ratelimit-limit-tokens", "18000")];

    #[test]
    fn openais_limits_are_for_a_minute() {
        assert_eq!(read(&PLAIN, false), [(Unit::Requests, 14_400, 60), (Unit::Tokens, 18_000, 60)]);
    }

    #[test]
    fn groqs_requests_are_for_a_day_and_its_tokens_for_a_minute() {
        assert_eq!(read(&PLAIN, true), [(Unit::Requests, 14_400, 86_400), (Unit::Tokens, 18_000, 60)]);
    }

    #[test]
    fn a_limit_that_refills_in_a_day_is_for_a_day() {
        let period = |reset: &str| {
            let used = [("x-ratelimit-remaining-requests", "14370"), ("x-ratelimit-reset-requests", reset)];
            read(&[&PLAIN[..1], &used].concat(), false)[0].2
        };
        assert_eq!(["2m59.56s", "125ms", "soon"].map(period), [86_400, 60, 60]);
    }

    #[test]
    fn litellm_states_the_limits_of_a_key() {
        let headers = [("x-litellm-key-rpm-limit", "30"), ("x-litellm-key-tpm-limit", "None")];
        assert_eq!(read(&headers, false), [(Unit::Requests, 30, 60)]);
    }

    #[test]
    fn cerebras_names_the_period_of_each_limit() {
        let headers = [
            ("x-ratelimit-limit-requests-day", "1000"),
            ("x-ratelimit-limit-tokens-minute", "60000"),
            ("x-ratelimit-remaining-tokens-minute", "7"),
        ];
        assert_eq!(read(&headers, false), [(Unit::Requests, 1000, 86_400), (Unit::Tokens, 60_000, 60)]);
    }

    #[test]
    fn anthropic_limits_input_and_output_apart() {
        let headers = BTreeMap::from([
            ("anthropic-ratelimit-input-tokens-limit", "400000"),
            ("anthropic-ratelimit-output-tokens-limit", "80000"),
        ]);
        let size = RequestSize { input_tokens: 100.0, output_tokens: 1000.0 };
        assert_eq!(
            RateLimits::from_headers(&headers, false).in_requests(size),
            [4000.0, 80.0].map(|requests| StatedLimit { requests, period_s: 60.0 })
        );
    }

    #[test]
    fn a_policy_header_gives_its_own_window() {
        let headers = [("ratelimit-policy", "100;w=10, \"daily\";q=900;w=86400, \"b\";q=5;qu=\"bytes\";w=1")];
        assert_eq!(read(&headers, false), [(Unit::Requests, 100, 10), (Unit::Requests, 900, 86_400)]);
    }

    #[test]
    fn a_header_that_states_no_usable_limit_is_skipped() {
        let headers = [
            ("x-ratelimit-limit", "100"),
            ("x-ratelimit-limit-tokens", "-1"),
            ("x-ratelimit-limit-requests", "0"),
            ("x-ratelimit-api_key-limit-max_parallel_requests", "4"),
        ];
        assert_eq!(read(&headers, false), []);
    }
}
