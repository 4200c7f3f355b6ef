//! The requests of a step, grouped by the value of a reply header.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Latencies;
use crate::log::outcomes::Requests;
use crate::summary::{NamedClass, Row, SampleOutcome, samples};

/// The requests whose replies had one value of a recorded header.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Split {
    /// The header's value. `None` stands for the replies without the header, and for the requests without a reply.
    pub value: Option<String>,
    /// The number of requests, by outcome.
    pub requests: Requests,
    /// The latencies of the successes.
    #[serde(flatten)]
    pub latencies: Latencies,
}

pub(crate) fn by_header(classes: &[NamedClass<'_>], header: &str) -> Vec<Split> {
    let mut groups: BTreeMap<Option<&str>, Vec<Row<'_>>> = BTreeMap::new();
    for (_, class) in classes {
        for (value, row) in class.requests.header(header).zip(class.requests.rows()) {
            groups.entry(value).or_default().push(row);
        }
    }
    let split = |(value, rows): (Option<&str>, Vec<Row<'_>>)| Split {
        value: value.map(Into::into),
        requests: Requests::of(rows.iter().copied()),
        latencies: Latencies::of(samples(&rows).filter(|sample| sample.outcome == SampleOutcome::Ok)),
    };
    groups.into_iter().map(split).collect()
}
