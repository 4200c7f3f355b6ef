//! What a summary keeps about each task of a job, over the whole run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::stats::Gaps;
use crate::base::units::Time;
use crate::log::job::{Loss, Task};
use crate::log::record::{ErrorKind, Outcome, Record};

/// The counts of one task of a job.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct TaskSummary {
    /// The task's rank, host and clock.
    pub task: Task,
    /// How the task was lost, if it was.
    pub loss: Option<Loss>,
    /// The number of the task's requests that have ended, measured or not.
    pub requests: u64,
    /// The number of those requests that failed.
    pub errors: u64,
    /// The number of failures that were the task's own fault.
    pub client_errors: u64,
    /// The number of replies that the task read too late to time every chunk.
    pub read_late: u64,
    /// The lag of the task's measured requests.
    pub lags: Gaps,
    /// When the task's last measured request ended, by the number of the step.
    pub last_ends: BTreeMap<u32, Time>,
}

impl TaskSummary {
    pub(super) fn add(&mut self, record: &Record) {
        self.requests += 1;
        self.errors += u64::from(record.outcome == Outcome::Error);
        self.client_errors += u64::from(record.failed_with(ErrorKind::Client));
        self.read_late += u64::from(!record.read_lag.is_zero());
        if record.measured {
            self.lags.add(record.lag);
            let last = self.last_ends.entry(record.step).or_default();
            *last = record.ended.max(*last);
        }
    }
}

impl super::Summary {
    /// Whether more than one task made the load.
    pub(crate) fn is_job(&self) -> bool {
        self.tasks.len() > 1
    }
}
