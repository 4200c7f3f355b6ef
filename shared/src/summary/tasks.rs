//! What a summary keeps of each task of a job, over the whole run.

use serde::{Deserialize, Serialize};

use crate::job::{Loss, Task};
use crate::record::{ErrorKind, Outcome, Record};
use crate::stats::Gaps;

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
}

impl TaskSummary {
    pub(super) fn add(&mut self, record: &Record) {
        self.requests += 1;
        self.errors += u64::from(record.outcome == Outcome::Error);
        self.client_errors += u64::from(record.failed_with(ErrorKind::Client));
        self.read_late += u64::from(!record.read_lag.is_zero());
        if record.measured {
            self.lags.add(record.lag);
        }
    }
}
