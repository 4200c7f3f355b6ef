//! What the app and the runner say to each other, as JSON. A refusal is an [`Invalid`].

use std::time::Duration;

use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::Mix;
use loadline_shared::log::event::Status;
use serde::{Deserialize, Serialize};

use crate::live::{Live, Second};
use crate::trial::Trial;
use crate::words::Headline;

pub const KEY_VARIABLE: &str = "LOADLINE_API_KEY";

/// The ids of a saved page's elements that hold the snapshot or the comparison, and the answer as plain text, and the
/// attribute of its root that holds an SLO other than the run's own.
pub const SNAPSHOT_ID: &str = "snapshot";
pub const COMPARISON_ID: &str = "comparison";
pub const PLAIN_ID: &str = "plain";
pub const SLO_ATTRIBUTE: &str = "data-slo";

/// What a token allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub can_control: bool,
    /// Whether the runner has a key in its environment.
    pub has_key: bool,
}

#[derive(Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApiKey {
    #[default]
    None,
    Typed(String),
    Environment,
}

/// Asks for a run, or for a check of its server.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    /// As TOML.
    pub plan: String,
    #[serde(default)]
    pub key: ApiKey,
}

/// Asks for a comparison of runs, by their names.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pairing {
    pub base: Vec<String>,
    pub runs: Vec<String>,
    /// As they are typed, or blank.
    pub max_regression: String,
    pub gate: String,
    pub slo: String,
    pub demand: String,
    /// Several are set apart by spaces, since a comma may be a decimal one.
    pub gpus: String,
    pub cost_per_hour: String,
}

/// What a check of the server found.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Connection {
    pub models: Vec<String>,
    /// The model that was tried.
    pub model: Option<String>,
    pub trial: Option<Trial>,
    /// What it seems to be, such as `vLLM 0.32.0`.
    pub server: Option<String>,
    /// What a user should know before starting.
    pub notes: Vec<String>,
    pub problem: Option<Invalid>,
    /// The server wants a key, or another one.
    pub wants_key: bool,
    /// The server may bill, so a sweep of it needs a limit.
    pub is_metered: bool,
    /// Why it may bill, as a sentence.
    pub billing: Option<String>,
}

/// What the runner read in a plan's files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    /// What each holds, and what was made of it.
    pub lines: Vec<String>,
    pub mix: Mix,
}

/// A run, in the list of them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Its folder's path under the results folder.
    pub name: String,
    pub title: String,
    pub when: String,
    pub since_epoch: Duration,
    pub labels: Vec<String>,
    pub state: State,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Over(Status, Headline),
    Unreadable(Invalid),
}

/// A message on a run's WebSocket.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// With the seconds that this socket has not had yet.
    Live(Box<Live>, Vec<Second>),
    /// Its snapshot can now be had.
    Over,
    Unreadable(Invalid),
}
