//! The messages of the Compare page.

use serde::{Deserialize, Serialize};

/// A request to compare runs. The options are as the user typed them, and blank if not set.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pairing {
    /// The names of the base runs.
    pub base: Vec<String>,
    /// The names of the runs to compare with the base.
    pub runs: Vec<String>,
    /// The value of `--max-regression`.
    pub max_regression: String,
    /// The value of `--gate`.
    pub gate: String,
    /// The value of `--slo`.
    pub slo: String,
    /// The value of `--demand`.
    pub demand: String,
    /// The values of `--gpus`, separated by spaces.
    pub gpus: String,
    /// The values of `--cost-per-hour`, separated by spaces, since a comma may be a decimal comma.
    pub cost_per_hour: String,
}
