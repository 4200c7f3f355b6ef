//! What a summary keeps of each task of a job, over the whole run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::stats::Gaps;
use crate::base::units::Time;
use crate::log::job::{Loss, Task};
use crate::log::record::{ErrorKind, Outcome, Record};

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct TaskSummary {
    pub task: Task,
    pub loss: Option<Loss>,
    /// The requests that have ended, measured or not; those that failed; and those that it failed itself.
    pub requests: u64,
    pub errors: u64,
    pub client_errors: u64,
    /// Those that it read too late to time every chunk.
    pub read_late: u64,
    /// Of the measured ones.
    pub lags: Gaps,
    /// By step, when the last of those ended.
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
