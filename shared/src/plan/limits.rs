//! The safety limits of a run.

use std::fmt::{self, Display};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bounds::MAX_IN_FLIGHT;
use crate::base::text::{Invalid, some_number};
use crate::base::units::{Count, Price, Rate, Span, Time};

/// Safety limits on the whole run.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(from = "WrittenLimits", into = "WrittenLimits")]
pub struct Limits {
    /// The time by which the run ends.
    pub max_time: Option<Span>,
    /// The highest rate that any step offers.
    pub max_rate: Option<Rate>,
    /// The most requests in flight.
    pub max_concurrency: Option<Count>,
    /// The most requests that are sent in all.
    pub max_requests: Option<Count>,
    /// The most prompt and reply tokens that are used in all.
    pub max_total_tokens: Option<Count>,
    /// Whether the user gave `max_total_tokens = "none"`.
    pub allows_unlimited_tokens: bool,
    /// The most that the tokens may cost in all, at the plan's prices.
    pub max_cost: Option<Price>,
    /// The most requests that may fail before the run fails.
    pub max_errors: Option<u64>,
}

/// Safety limits on the whole run.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename = "Limits")]
pub(super) struct WrittenLimits {
    /// The time by which the run ends. A sweep shortens its phases to fit.
    pub max_time: Option<Span>,
    /// The highest rate that any step offers, in requests a second.
    pub max_rate: Option<Rate>,
    /// The most requests in flight. Further requests wait, and the wait is their `delay`.
    pub max_concurrency: Option<Count>,
    /// The most requests that are sent in all.
    pub max_requests: Option<Count>,
    /// The most prompt and reply tokens that are used in all, as the server counts them. `none` allows a sweep without
    /// limits on a server that may charge for it.
    pub max_total_tokens: Option<TokenLimit>,
    /// The most that the tokens may cost in all, at the prices of `cost.price`.
    pub max_cost: Option<Price>,
    /// The run fails once more requests than this have failed.
    #[serde(deserialize_with = "some_number")]
    pub max_errors: Option<u64>,
}

impl From<WrittenLimits> for Limits {
    fn from(written: WrittenLimits) -> Self {
        let WrittenLimits { max_time, max_rate, max_concurrency, max_requests, max_cost, max_errors, .. } =
            written;
        let mut limits = Self {
            max_time,
            max_rate,
            max_concurrency,
            max_requests,
            max_cost,
            max_errors,
            ..Self::default()
        };
        limits.set_token_limit(written.max_total_tokens);
        limits
    }
}

impl From<Limits> for WrittenLimits {
    fn from(limits: Limits) -> Self {
        let Limits { max_time, max_rate, max_concurrency, max_requests, max_cost, max_errors, .. } = limits;
        let max_total_tokens = limits.token_limit();
        Self { max_time, max_rate, max_concurrency, max_requests, max_total_tokens, max_cost, max_errors }
    }
}

/// The value of `max_total_tokens`: a count, or `none`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenLimit {
    /// A limit of this many tokens.
    AtMost(Count),
    /// No limit, by the user's explicit choice.
    Unlimited,
}

impl FromStr for TokenLimit {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(Self::Unlimited);
        }
        let with_none = |invalid: Invalid| Invalid::new(invalid.cause, invalid.remedy + ", or none");
        text.parse().map(Self::AtMost).map_err(with_none)
    }
}

impl Display for TokenLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtMost(tokens) => tokens.fmt(f),
            Self::Unlimited => f.write_str("none"),
        }
    }
}

read_as_text!(TokenLimit, {"anyOf": [{"type": "integer", "minimum": 1, "maximum": Count::MAX}, {"const": "none"}]});

impl Serialize for TokenLimit {
    fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::AtMost(tokens) => tokens.serialize(output),
            Self::Unlimited => output.collect_str(self),
        }
    }
}

impl Limits {
    /// The value of `max_total_tokens` as it is written.
    pub fn token_limit(&self) -> Option<TokenLimit> {
        let unlimited = self.allows_unlimited_tokens.then_some(TokenLimit::Unlimited);
        self.max_total_tokens.map(TokenLimit::AtMost).or(unlimited)
    }

    /// Sets `max_total_tokens` from its written value.
    pub fn set_token_limit(&mut self, limit: Option<TokenLimit>) {
        self.allows_unlimited_tokens = limit == Some(TokenLimit::Unlimited);
        self.max_total_tokens = match limit {
            Some(TokenLimit::AtMost(tokens)) => Some(tokens),
            Some(TokenLimit::Unlimited) | None => None,
        };
    }

    /// The time by which the run must end, or `Time::MAX`.
    pub fn deadline(&self) -> Time {
        self.max_time.map_or(Time::MAX, |time| time.0)
    }

    /// `max_rate`, or infinity.
    pub(crate) fn rate_cap(&self) -> f64 {
        self.max_rate.map_or(f64::INFINITY, Rate::get)
    }

    /// The most users in a search's closed load. Half of [`MAX_IN_FLIGHT`] is kept for the requests that an earlier
    /// load still has in flight.
    pub(crate) fn user_cap(&self) -> u64 {
        self.concurrency_cap().min(MAX_IN_FLIGHT / 2)
    }

    /// `max_concurrency`, or `u64::MAX`.
    pub(crate) fn concurrency_cap(&self) -> u64 {
        self.max_concurrency.map_or(u64::MAX, Count::get)
    }
}
