//! What a run folder says of the tasks of a distributed run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::units::{Time, millis};

/// Who a task is, and how its clock lies to rank 0's.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    pub rank: u32,
    pub host: String,
    pub threads: u64,
    /// How far its time of day is ahead. No figure depends on that.
    pub clock_offset_ms: f64,
    /// The most by which its requests may be misplaced in the run's time.
    pub clock_uncertainty_ms: f64,
}

/// A task has died, or was cut off.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Loss {
    pub rank: u32,
    pub why: String,
    /// Whatever it sent and left no record of fell due from then on.
    #[serde(rename = "since_ms", with = "millis")]
    #[schemars(with = "f64")]
    pub since: Time,
    /// The requests that it had in flight at its last word.
    pub unrecorded: u64,
}
