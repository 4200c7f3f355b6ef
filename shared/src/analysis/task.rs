//! The health of one task of a job.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::analysis::warning::LEAST_LAG_MS;
use crate::base::stats::Distribution;
use crate::log::job::{Loss, Task};
use crate::summary::TaskSummary;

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
        } else if client_errors > 0 || lag_ms.and_then(|lag| lag.p99) > Some(LEAST_LAG_MS) {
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

impl crate::report::Report {
    /// At most so many of its tasks, the least healthy ones, in order of rank.
    pub fn notable_tasks(&self, most: usize) -> Vec<&TaskReport> {
        let mut tasks: Vec<&TaskReport> = self.tasks.iter().collect();
        let lag = |task: &TaskReport| task.lag_p99().unwrap_or(0.0);
        tasks.sort_by(|a, b| b.health.cmp(&a.health).then(lag(b).total_cmp(&lag(a))));
        tasks.truncate(most);
        tasks.sort_by_key(|own| own.task.rank);
        tasks
    }
}
