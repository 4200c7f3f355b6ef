//! The messages of the Compare page.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The id of the element of a saved comparison that holds the snapshot of each run, one on each line.
pub const RUNS_ID: &str = "runs";
/// The id of the element of a saved comparison that holds its packed [`Pairing`].
pub const PAIRING_ID: &str = "pairing";

/// A request to compare runs. The options are as the user typed them, and blank if not set.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(default)]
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
