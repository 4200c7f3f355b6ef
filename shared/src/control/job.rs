//! A run that the tasks of a Slurm or Kubernetes job make together. Each is a [`Shard`](crate::load::shard::Shard),
//! and rank 0 also conducts.

mod offset;
mod task_sync;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::offset::Offset;
pub use self::task_sync::TaskSync;
use super::conductor::Counters;
use crate::base::units::Time;
use crate::load::limiter::Allowance;

/// How a task stands, by its own clock. It is read after its ended records were collected.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct TaskStatus {
    pub at: Time,
    pub counters: Counters,
    pub left: Allowance,
}
