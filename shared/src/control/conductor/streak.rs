//! The unbroken series of failures at the end of a run. It reveals a server that died too shortly before the end for
//! the other checks to notice.

use crate::base::stats::is_no_chance;
use crate::base::units::Time;
use crate::log::record::{ErrorKind, Record};
use crate::summary::ServerFailure;

/// A shorter series of failures proves nothing.
const MIN_LENGTH: usize = 5;

/// The failures since the last success, except those that load or the generator causes.
#[derive(Debug, Default)]
pub struct FailureStreak {
    /// When the latest successful request fell due.
    last_served: Time,
    successes: u64,
    failures: u64,
    /// For each failed request that fell due after `last_served`: its due time, and whether it found no server at all.
    since: Vec<(Time, bool)>,
}

impl FailureStreak {
    pub fn add(&mut self, ended: &[Record]) {
        for record in ended.iter().filter(|record| record.is_last()) {
            if record.is_ok() {
                self.successes += 1;
                self.last_served = self.last_served.max(record.due);
            } else if let (Some(ServerFailure::Broken), Some(failure)) =
                (ServerFailure::of(record), &record.error)
            {
                self.failures += 1;
                self.since
                    .push((record.due, failure.kind == ErrorKind::Connect || failure.status == Some(502)));
            }
        }
        self.since.retain(|&(due, _)| due > self.last_served);
    }

    pub fn successes(&self) -> u64 {
        self.successes
    }

    /// Whether every request has failed from some time before `at` onward.
    pub fn began_before(&self, at: Time) -> bool {
        self.last_served < at && self.is_informative(self.since.len())
    }

    /// Whether a server that served requests earlier can no longer be reached.
    pub fn is_gone(&self) -> bool {
        self.successes > 0 && self.is_informative(self.since.iter().filter(|&&(_, is_gone)| is_gone).count())
    }

    /// Whether a series of `length` failures is too long to be chance, given the earlier share of failures.
    fn is_informative(&self, length: usize) -> bool {
        let earlier = self.failures - self.since.len() as u64;
        length >= MIN_LENGTH && is_no_chance(length, earlier, self.successes)
    }
}
