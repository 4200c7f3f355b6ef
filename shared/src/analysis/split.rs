//! The requests of a step, grouped by their replica, by the value of a reply header or by the model that answered.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Latencies;
use crate::log::outcomes::Requests;
use crate::log::tokens::Tokens;
use crate::summary::{Columns, NamedClass, Quality, Row, Sample, SampleOutcome, samples};

/// The requests that went to one replica, or whose replies had one value of a recorded header, or named one model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Split {
    /// The replica, the header's value, or the model. `None` stands for the replies without one, and for the requests without a
    /// reply.
    pub value: Option<String>,
    /// The number of requests, by outcome.
    pub requests: Requests,
    /// The latencies of the successes.
    #[serde(flatten)]
    pub latencies: Latencies,
    /// What the checks found in the replies. It is null if none was checked.
    pub quality: Option<Quality>,
    /// The tokens of the successes.
    pub tokens: Tokens,
    /// What those tokens cost at the prices of `--price`, which are the same for every model.
    pub cost: Option<f64>,
}

pub(crate) fn by_header(classes: &[NamedClass<'_>], header: &str) -> Vec<Split> {
    by_value(classes, |table| table.header(header))
}

pub(crate) fn by_replica(classes: &[NamedClass<'_>]) -> Vec<Split> {
    by_value(classes, Columns::replicas)
}

/// The splits by the model that answered. There are none unless the replies of one class named several.
pub(crate) fn by_model(classes: &[NamedClass<'_>]) -> Vec<Split> {
    let has_several = classes.iter().any(|(_, class)| class.requests.model_names().len() > 1);
    if has_several { by_value(classes, Columns::models) } else { Vec::new() }
}

fn by_value<'a, I: Iterator<Item = Option<&'a str>>>(
    classes: &[NamedClass<'a>],
    values_of: impl Fn(&'a Columns) -> I,
) -> Vec<Split> {
    let mut groups: BTreeMap<Option<&str>, Vec<Row<'_>>> = BTreeMap::new();
    for (_, class) in classes {
        for (value, row) in values_of(&class.requests).zip(class.requests.rows()) {
            groups.entry(value).or_default().push(row);
        }
    }
    let split = |(value, rows): (Option<&str>, Vec<Row<'_>>)| {
        let successes = samples(&rows).filter(|sample| sample.outcome == SampleOutcome::Ok);
        Split {
            value: value.map(Into::into),
            requests: Requests::of(rows.iter().copied()),
            quality: Quality::of(successes.clone().filter_map(|sample| sample.check)),
            tokens: successes.clone().map(tokens).sum(),
            cost: None,
            latencies: Latencies::of(successes),
        }
    };
    groups.into_iter().map(split).collect()
}

fn tokens(sample: Sample) -> Tokens {
    let [input, cached, output] = [sample.input_tokens, sample.cached_tokens, sample.output_tokens]
        .map(|count| count.unwrap_or(0).into());
    Tokens { input, cached, output }
}
