//! The health of one task of a job.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::stats::Distribution;
use crate::log::job::{Loss, Task};
use crate::summary::TaskSummary;

/// The generator's lag is worth telling of from this length.
pub(super) const NOTABLE_LAG_MS: f64 = 10.0;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskReport {
    #[serde(flatten)]
    pub task: Task,
    pub health: Health,
    pub requests: u64,
    pub errors: u64,
    pub client_errors: u64,
    pub read_late: u64,
    pub lag_ms: Option<Distribution>,
    pub lost: Option<Loss>,
}

keywords! {
    /// Later variants are worse.
    pub enum Health: "a task's health" {
        KeptUp = "kept_up",
        /// Its lag was notable at p99, or it failed requests itself.
        Behind = "behind",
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

    pub fn lag_p99(&self) -> Option<f64> {
        self.lag_ms?.p99
    }
}
