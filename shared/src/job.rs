//! A run that the tasks of a Slurm or Kubernetes job make together. Each is a [`Shard`](crate::shard::Shard),
//! and rank 0 also conducts.

mod offset;
mod roll;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::offset::Offset;
pub use self::roll::Roll;
use crate::conductor::Counters;
use crate::gate::Allowance;
use crate::units::{Time, millis};

pub const MOST_TASKS: u64 = 1024;

/// How a task stands, by its own clock. It is read after its ended records were collected.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Account {
    pub at: Time,
    pub counters: Counters,
    pub left: Allowance,
}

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
