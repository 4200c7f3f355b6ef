//! The logic of a run that several tasks of a Slurm or Kubernetes job make together. Each task sends one
//! [`Shard`](crate::load::shard::Shard) of the load, and the task of rank 0 also runs the conductor.

mod offset;
mod task_sync;

use serde::{Deserialize, Serialize};

pub use self::offset::Offset;
pub use self::task_sync::TaskSync;
use super::conductor::Counters;
use crate::base::units::Time;
use crate::load::limiter::Allowance;

/// The state that a task reports to rank 0, with times on the task's own clock. The task reads it after it has
/// collected its ended records.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct TaskStatus {
    /// When the task read this state.
    pub at: Time,
    /// The task's totals.
    pub counters: Counters,
    /// What the task has left of its share of the limits.
    pub left: Allowance,
}
