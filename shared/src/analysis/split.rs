//! A step's requests by the value of a reply header.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Latencies;
use crate::log::outcomes::Requests;
use crate::summary::{NamedClass, Row, SampleOutcome, samples};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Split {
    /// `None` for the replies without the header, and the requests without a reply.
    pub value: Option<String>,
    pub requests: Requests,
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
