//! The conditions that end any run early.

use std::time::Duration;

use super::Counters;
use crate::event::Cause;
use crate::plan::{Limits, MOST_IN_FLIGHT};
use crate::record::{ErrorKind, Outcome, Record};
use crate::units::Time;

/// How long a server may refuse every connection, or the generator be behind its schedule.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Watch {
    deadline: Time,
    errors_allowed: u64,
    errors: u64,
    /// Requests that were written and got no reply at all.
    hung_up: u64,
    /// The requests that the server has taken, and when a connection first failed after the last of them.
    taken: u64,
    refused_since: Option<Time>,
}

impl Watch {
    pub fn new(limits: &Limits) -> Self {
        Self {
            deadline: limits.deadline(),
            errors_allowed: limits.max_errors.unwrap_or(u64::MAX),
            errors: 0,
            hung_up: 0,
            taken: 0,
            refused_since: None,
        }
    }

    pub fn time_left(&self, now: Time) -> Duration {
        self.deadline.saturating_sub(now)
    }

    pub fn check(
        &mut self,
        now: Time,
        counters: &Counters,
        in_flight: u64,
        ended: &[Record],
    ) -> Option<Cause> {
        self.errors += ended.iter().filter(|record| record.outcome == Outcome::Error).count() as u64;
        let is_behind =
            counters.next_due.is_some_and(|due| due + PATIENCE < now) || in_flight > MOST_IN_FLIGHT;
        if self.is_unreachable(now, counters.sent, ended) {
            Some(Cause::Unreachable)
        } else if self.errors > self.errors_allowed {
            Some(Cause::MaxErrors)
        } else if is_behind {
            Some(Cause::Generator)
        } else {
            (now >= self.deadline).then_some(Cause::MaxTime)
        }
    }

    /// A server that has taken requests before may be restarting; one that never did is not there.
    fn is_unreachable(&mut self, now: Time, sent: u64, ended: &[Record]) -> bool {
        let is_refusal = |record: &&Record| {
            record.failed_with(ErrorKind::Connect)
                || (record.failed_with(ErrorKind::Timeout) && record.sent.is_none())
        };
        let refusals = || ended.iter().filter(is_refusal);
        // A tunnel or a proxy in front of a dead server takes the request, and then hangs up.
        self.hung_up += refusals().filter(|record| record.sent.is_some()).count() as u64;
        let taken = sent.saturating_sub(self.hung_up);
        if taken > self.taken {
            (self.taken, self.refused_since) = (taken, None);
        }
        refusals().next().is_some() && (sent == 0 || now >= *self.refused_since.get_or_insert(now) + PATIENCE)
    }
}
