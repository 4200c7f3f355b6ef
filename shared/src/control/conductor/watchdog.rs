//! The conditions that end any run early.

use std::time::Duration;

use super::Counters;
use super::liveness::{InFlight, Liveness};
use crate::base::units::Time;
use crate::log::event::Cause;
use crate::log::record::{Outcome, Record};
use crate::plan::{MAX_IN_FLIGHT, Plan};

/// A run ends when the generator is this far behind its schedule.
const MAX_SCHEDULE_LAG: Duration = Duration::from_secs(10);

pub struct Watchdog {
    pub deadline: Time,
    errors_allowed: u64,
    errors: u64,
    pub liveness: Liveness,
    /// It is false for a batch, which goes on to its other engines when one has died.
    checks_liveness: bool,
}

impl Watchdog {
    pub fn new(plan: &Plan, trial: Option<Duration>) -> Self {
        let limits = &plan.limits;
        Self {
            deadline: limits.deadline(),
            errors_allowed: limits.max_errors.unwrap_or(u64::MAX),
            errors: 0,
            liveness: Liveness::new(trial),
            checks_liveness: !plan.is_batch(),
        }
    }

    pub fn time_left(&self, now: Time) -> Duration {
        self.deadline.saturating_sub(now)
    }

    /// Takes in a tick, and returns why the run must end, if it must.
    pub fn check(
        &mut self,
        now: Time,
        counters: &Counters,
        in_flight: InFlight,
        ended: &[Record],
    ) -> Option<Cause> {
        self.errors +=
            ended.iter().filter(|record| record.outcome == Outcome::Error && record.is_last()).count() as u64;
        let is_behind =
            counters.next_due.is_some_and(|due| due + MAX_SCHEDULE_LAG < counters.read_by(now).first)
                || in_flight.count > MAX_IN_FLIGHT;
        if self.checks_liveness
            && let Some(cause) = self.liveness.check(now, counters, in_flight, ended)
        {
            Some(cause)
        } else if self.errors > self.errors_allowed {
            Some(Cause::MaxErrors)
        } else if is_behind {
            Some(Cause::Generator)
        } else {
            (now >= self.deadline).then_some(Cause::MaxTime)
        }
    }
}
