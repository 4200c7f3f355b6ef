//! What a run folder says of the tasks of a distributed run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::units::{Time, millis};

/// One task of a job, and how its clock compares with that of rank 0.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    /// The number of the task, from zero.
    pub rank: u32,
    /// The name of the task's machine.
    pub host: String,
    /// The number of its load threads.
    pub threads: u64,
    /// How far the task's time of day is ahead of rank 0's. No figure depends on this.
    pub clock_offset_ms: f64,
    /// The most by which the task's requests may be misplaced in the run's time.
    pub clock_uncertainty_ms: f64,
}

/// The loss of a task that died or was cut off.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Loss {
    /// The number of the task.
    pub rank: u32,
    /// How the loss showed itself.
    pub why: String,
    /// Any request of the task that has no record fell due at this time or later.
    #[serde(rename = "since_ms", with = "millis")]
    #[schemars(with = "f64")]
    pub since: Time,
    /// The number of requests that the task had in flight at its last message.
    pub unrecorded: u64,
}
