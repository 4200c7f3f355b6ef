//! A step's requests by the value of a reply header.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Requests, cache_hit_rate};
use crate::slo::Metric;
use crate::stats::Distribution;
use crate::summary::{Fate, NamedClass, Row, samples};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Split {
    /// `None` for the replies without the header, and the requests without a reply.
    pub value: Option<String>,
    pub requests: Requests,
    pub ttft_ms: Option<Distribution>,
    pub tpot_ms: Option<Distribution>,
    pub e2el_ms: Option<Distribution>,
    pub cache_hit_rate: Option<f64>,
}

pub(super) fn by_header(classes: &[NamedClass<'_>], header: &str) -> Vec<Split> {
    let mut groups: BTreeMap<Option<&str>, Vec<Row<'_>>> = BTreeMap::new();
    for (_, class) in classes {
        for (value, row) in class.requests.header(header).zip(class.requests.rows()) {
            groups.entry(value).or_default().push(row);
        }
    }
    let split = |(value, rows): (Option<&str>, Vec<Row<'_>>)| {
        let successes = || samples(&rows).filter(|sample| sample.fate == Fate::Ok);
        let of = |metric: Metric| Distribution::of(successes().filter_map(|sample| sample.get(metric)));
        Split {
            value: value.map(Into::into),
            requests: Requests::of(rows.iter().copied()),
            ttft_ms: of(Metric::Ttft),
            tpot_ms: of(Metric::Tpot),
            e2el_ms: of(Metric::E2el),
            cache_hit_rate: cache_hit_rate(successes()),
        }
    };
    groups.into_iter().map(split).collect()
}
