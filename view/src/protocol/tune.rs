//! The messages of the pages of a tune.

use std::collections::BTreeMap;

use loadline_shared::tune::Tune;
use serde::{Deserialize, Serialize};

use super::compare::ServerCost;

/// The id of the element of a saved page that holds its packed [`Tune`].
pub const TUNE_ID: &str = "tune";
/// The id of the element of a saved page that holds its packed [`TuneChoices`].
pub const TUNE_CHOICES_ID: &str = "tune-choices";

/// The command that the app may tune with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TuneCommand {
    /// The command that starts a server, without any credential.
    pub serve: String,
    /// The names of the settings that need values.
    pub settings: Vec<String>,
}

/// What the form adds to a plan to make it a tune. The values are as the user typed them.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TuneForm {
    /// The values of `--vary`, one on each line.
    pub vary: String,
    /// The values of `--candidate`, one on each line.
    pub candidates: String,
    /// The value of `--gpus`, which may have placeholders.
    pub gpus: String,
    /// The value of `--cost-per-hour`, which may have placeholders.
    pub cost_per_hour: String,
}

/// A tune in the results folder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TuneStatus {
    /// What has been measured so far.
    pub tune: Tune,
    /// Whether some process is still running the tune.
    pub is_running: bool,
}

/// What the reader has changed on the page of a tune. The values are as typed, and blank if not set.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TuneChoices {
    /// The value of `--slo`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub slo: String,
    /// The price of one GPU for an hour, for each candidate without a typed price of its own.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub gpu_price: String,
    /// The size and the price of a candidate's server, by the candidate's index.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub servers: BTreeMap<usize, ServerCost>,
}
