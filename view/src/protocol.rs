//! The JSON messages between the web app and the runner. The body of an error response is an [`Invalid`].

mod compare;
mod tune;

use std::time::Duration;

use loadline_shared::base::format::DASH;
use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::Mix;
use loadline_shared::log::event::Status;
use serde::{Deserialize, Serialize};

pub use self::compare::*;
pub use self::tune::*;
use crate::live::{Live, Second};
use crate::trial::Trial;
use crate::words::Headline;
pub use crate::words::KEY_VARIABLE;

/// The id of the element that holds the run's snapshot in a saved page.
pub const SNAPSHOT_ID: &str = "snapshot";
/// The id of the element that holds the runs to compare in a saved page.
pub const COMPARISON_ID: &str = "comparison";
/// The id of the element that holds the result as plain text in a saved page.
pub const PLAIN_ID: &str = "plain";
/// The attribute of a saved page's root that holds an SLO to use in place of the run's.
pub const SLO_ATTRIBUTE: &str = "data-slo";
/// The attribute of a saved page's root that holds the question that its "What if" section opens with.
pub const WHAT_IF_ATTRIBUTE: &str = "data-what-if";

/// What the app's access token allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    /// Whether the token may start and stop runs, and not only read them.
    pub can_control: bool,
    /// Whether the runner has an API key in its environment.
    pub has_key: bool,
    /// Whether the token may start a tune, which needs an app that was started with `--serve`.
    #[serde(default)]
    pub can_tune: bool,
}

/// The API key to send to the server under test.
#[derive(Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApiKey {
    /// No key is sent.
    #[default]
    None,
    /// The key that the user typed.
    Typed(String),
    /// The key in the runner's [`KEY_VARIABLE`].
    Environment,
}

impl ApiKey {
    /// The key that the user typed, unless it is blank.
    pub fn typed(&self) -> Option<&str> {
        match self {
            Self::Typed(key) => Some(key.trim()).filter(|key| !key.is_empty()),
            Self::None | Self::Environment => None,
        }
    }
}

/// A request to start a run, or to check its server or its files.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    /// The plan, as TOML.
    pub plan: String,
    /// The API key to use.
    #[serde(default)]
    pub key: ApiKey,
}

/// A request to start a tune, with the command that the app was started with.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TuneLaunch {
    /// The sweep that each candidate gets. Its server's URL is not used.
    #[serde(flatten)]
    pub sweep: Launch,
    /// The candidates, and what they cost.
    pub tune: TuneForm,
}

/// The result of checking a server.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Connection {
    /// The models that the server lists.
    pub models: Vec<String>,
    /// The model that the trial request used.
    pub model: Option<String>,
    /// The timing of the trial request, if it succeeded.
    pub trial: Option<Trial>,
    /// The server's software, such as `vLLM 0.32.0`, if that was recognised.
    pub server: Option<String>,
    /// What the user should know before starting a run.
    pub notes: Vec<String>,
    /// Why the check failed, if it did.
    pub problem: Option<Invalid>,
    /// Whether the server refused the request for a missing or wrong key.
    pub wants_key: bool,
    /// Whether the server may bill for tokens, so that a sweep needs a limit.
    pub is_metered: bool,
    /// Why the server may bill, as a sentence.
    pub billing: Option<String>,
}

/// What the runner read in a plan's datasets and trace.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    /// A description of each file's contents.
    pub lines: Vec<String>,
    /// The mix of requests that the plan makes from the files.
    pub mix: Mix,
}

/// A run in the list of runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The path of the run's folder under the results folder.
    pub name: String,
    /// The model and the server.
    pub title: String,
    /// The kind of run and its workload, as text.
    pub workload: String,
    /// The start time, as text.
    pub when: String,
    /// The start time, for sorting.
    pub since_epoch: Duration,
    /// The labels, each as `key=value`.
    pub labels: Vec<String>,
    /// Whether the run is going on, and otherwise its result.
    pub state: State,
}

impl Entry {
    /// The entry of a folder that cannot be read.
    pub fn unreadable(name: String, problem: Invalid) -> Self {
        Self {
            title: name.clone(),
            name,
            workload: String::new(),
            when: DASH.into(),
            since_epoch: Duration::ZERO,
            labels: Vec::new(),
            state: State::Unreadable(problem),
        }
    }
}

/// A run that is waiting for its server. It has sent no load, and has no folder yet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WaitingStart {
    /// The name by which the start is cancelled.
    pub id: String,
    /// The model and the server.
    pub title: String,
    /// When the wait began, as text.
    pub when: String,
    /// When the wait began, for sorting.
    pub since_epoch: Duration,
    /// The labels, each as `key=value`.
    pub labels: Vec<String>,
    /// The longest wait that the plan allows, such as `15m`, if the plan gives one.
    pub wait: Option<String>,
}

/// The state of a run in the list of runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// The run is in progress.
    Running,
    /// The run has ended, with this status and headline.
    Over(Status, Headline),
    /// The run's folder cannot be read.
    Unreadable(Invalid),
}

/// A message on a run's WebSocket.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// The run's current state, and the seconds that this socket has not yet received.
    Live(Box<Live>, Vec<Second>),
    /// The run has ended, and its snapshot can be fetched.
    Over,
    /// The run's folder cannot be read.
    Unreadable(Invalid),
}
