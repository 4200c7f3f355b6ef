//! The messages of the Compare page.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The id of the element of a saved comparison that holds the snapshot of each run, one on each line.
pub const RUNS_ID: &str = "runs";
/// The id of the element of a saved comparison that holds its packed [`Pairing`].
pub const PAIRING_ID: &str = "pairing";

/// A request to compare runs. The options are as the user typed them, and blank if not set.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(default, from = "WrittenPairing")]
pub struct Pairing {
    /// The names of the base runs.
    pub base: Vec<String>,
    /// The names of the runs to compare with the base.
    pub runs: Vec<String>,
    /// The value of `--max-regression`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub max_regression: String,
    /// The value of `--gate`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub gate: String,
    /// The value of `--slo`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub slo: String,
    /// The value of `--demand`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub demand: String,
    /// The size and the price of each run's server, by the run's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub servers: BTreeMap<String, ServerCost>,
}

/// The size and the price of one run's server, as the user typed them. A blank value is the one that the run saved.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerCost {
    /// The value of `--gpus`.
    pub gpus: String,
    /// The value of `--cost-per-hour`.
    pub cost_per_hour: String,
}

/// A pairing as an address or a request holds it. In place of `servers` it may list the GPUs and the prices as the
/// flags do, separated by spaces: one value for all runs, or one for the base and one for each other run.
#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenPairing {
    base: Vec<String>,
    runs: Vec<String>,
    max_regression: String,
    gate: String,
    slo: String,
    demand: String,
    servers: BTreeMap<String, ServerCost>,
    gpus: String,
    cost_per_hour: String,
}

impl From<WrittenPairing> for Pairing {
    fn from(written: WrittenPairing) -> Self {
        let WrittenPairing {
            base,
            runs,
            max_regression,
            gate,
            slo,
            demand,
            mut servers,
            gpus,
            cost_per_hour,
        } = written;
        let item = |list: &str, nth: usize| match list.split_whitespace().collect::<Vec<_>>()[..] {
            [for_all] => for_all.to_owned(),
            ref each => each.get(nth).copied().unwrap_or_default().to_owned(),
        };
        for (name, nth) in base.iter().map(|name| (name, 0)).chain(runs.iter().zip(1..)) {
            let listed = ServerCost { gpus: item(&gpus, nth), cost_per_hour: item(&cost_per_hour, nth) };
            if listed != ServerCost::default() {
                servers.entry(name.clone()).or_insert(listed);
            }
        }
        Self { base, runs, max_regression, gate, slo, demand, servers }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listed_gpus_and_prices_go_to_their_runs() {
        let json = r#"{"base": ["a", "b"], "runs": ["c"], "gpus": "2", "cost_per_hour": "6 $9"}"#;
        let Pairing { servers, .. } = serde_json::from_str(json).unwrap();
        let each: Vec<_> = servers.values().map(|server| [&*server.gpus, &*server.cost_per_hour]).collect();
        assert_eq!(each, [["2", "6"], ["2", "6"], ["2", "$9"]]);
    }
}
