//! The health of one task of a job.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::stats::Distribution;
use crate::log::job::{Loss, Task};
use crate::summary::TaskSummary;

/// The generator's lag is worth a mention from this many milliseconds.
pub(super) const NOTABLE_LAG_MS: f64 = 10.0;

/// How well one task of a job kept up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskReport {
    /// The task's rank, host and clock.
    #[serde(flatten)]
    pub task: Task,
    /// Whether the task kept up, fell behind or was lost.
    pub health: Health,
    /// The number of the task's requests that ended, measured or not.
    pub requests: u64,
    /// The number of those requests that failed.
    pub errors: u64,
    /// The number of failures that were the task's own fault.
    pub client_errors: u64,
    /// The number of replies that the task read too late to time every chunk.
    pub read_late: u64,
    /// The lag of the task's measured requests.
    pub lag_ms: Option<Distribution>,
    /// How the task was lost, if it was.
    pub lost: Option<Loss>,
}

keywords! {
    /// How well a task did its work. Later variants are worse.
    pub enum Health: "a task's health" {
        /// The task sent and read its requests in time.
        KeptUp = "kept_up",
        /// The task's lag was notable at p99, or the task failed requests itself.
        Behind = "behind",
        /// The task died, or was cut off.
        Lost = "lost",
    }
}

impl TaskReport {
    pub(crate) fn new(summary: &TaskSummary) -> Self {
        let TaskSummary { ref task, ref loss, requests, errors, client_errors, read_late, ref lags, .. } =
            *summary;
        let lag_ms = lags.distribution();
        let health = if loss.is_some() {
            Health::Lost
        } else if client_errors > 0 || lag_ms.and_then(|lag| lag.p99) > Some(NOTABLE_LAG_MS) {
            Health::Behind
        } else {
            Health::KeptUp
        };
        let (task, lost) = (task.clone(), loss.clone());
        Self { task, health, requests, errors, client_errors, read_late, lag_ms, lost }
    }

    /// The p99 of the task's lag, in milliseconds.
    pub fn lag_p99(&self) -> Option<f64> {
        self.lag_ms?.p99
    }
}
