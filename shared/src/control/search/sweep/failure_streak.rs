//! Notices that every request of a sweep fails.

use std::time::Duration;

use crate::base::units::Time;
use crate::control::search::Tick;
use crate::log::record::Outcome;

/// This many failures in a row end a sweep, once they have gone on for max(`MIN_FAILING_TIME`, `FAILING_LATENCIES` × the
/// unloaded latency).
const FAILURES_IN_A_ROW: u64 = 5;
const MIN_FAILING_TIME: Duration = Duration::from_secs(10);
const FAILING_LATENCIES: u32 = 16;

/// The failures since the last success.
#[derive(Debug, Default)]
pub struct FailureStreak {
    last_success: Time,
    failures: u64,
}

impl FailureStreak {
    /// Takes in a tick, and returns whether the sweep should end. A stated rate limit may refuse every request for
    /// `longest_refusal`, so that time is allowed on top.
    pub fn is_too_long(&mut self, tick: &Tick<'_>, latency: Duration, longest_refusal: Duration) -> bool {
        for record in tick.ended {
            if record.is_ok() {
                (self.last_success, self.failures) = (record.ended, 0);
            } else if record.outcome == Outcome::Error {
                self.failures += 1;
            }
        }
        let patience = (latency * FAILING_LATENCIES).max(MIN_FAILING_TIME) + longest_refusal;
        self.failures >= FAILURES_IN_A_ROW && tick.now >= self.last_success + patience
    }
}
