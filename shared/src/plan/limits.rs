//! The safety limits of a run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::MOST_IN_FLIGHT;
use crate::text::some_number;
use crate::units::{Count, Rate, Span, Time};

/// Safety limits on the whole run.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The run ends by then. A sweep shortens its phases to fit.
    pub max_time: Option<Span>,
    /// No step offers more requests a second.
    pub max_rate: Option<Rate>,
    /// Requests beyond this many wait, and the wait is their `delay`.
    pub max_concurrency: Option<Count>,
    /// No more are sent in all.
    pub max_requests: Option<Count>,
    /// No more prompt and reply tokens are used in all, as the server counts them.
    pub max_total_tokens: Option<Count>,
    /// The run fails once more requests than this have failed.
    #[serde(deserialize_with = "some_number")]
    pub max_errors: Option<u64>,
}

impl Limits {
    pub(crate) fn deadline(&self) -> Time {
        self.max_time.map_or(Time::MAX, |time| time.0)
    }

    pub(crate) fn most_rate(&self) -> f64 {
        self.max_rate.map_or(f64::INFINITY, Rate::get)
    }

    /// For a search's closed load. It leaves room for what an earlier load still has in flight.
    pub(crate) fn most_users(&self) -> u64 {
        self.most_concurrency().min(MOST_IN_FLIGHT / 2)
    }

    pub(crate) fn most_concurrency(&self) -> u64 {
        self.max_concurrency.map_or(u64::MAX, Count::get)
    }
}
