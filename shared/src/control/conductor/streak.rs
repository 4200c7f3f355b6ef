//! The failures with which a run ends. A server may die too late for its pulse to be missed.

use crate::base::stats::is_no_chance;
use crate::base::units::Time;
use crate::log::record::{ErrorKind, Record};
use crate::summary::ServerFailure;

const SHORTEST: usize = 5;

/// It leaves out the failures that load causes, and the generator's own.
#[derive(Debug, Default)]
pub struct FailureStreak {
    /// When the latest success fell due.
    last_served: Time,
    successes: u64,
    failures: u64,
    /// When each failure after that fell due, and whether it found no server at all.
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

    /// Whether the server has failed all that fell due from some time before `at`.
    pub fn began_before(&self, at: Time) -> bool {
        self.last_served < at && self.is_informative(self.since.len())
    }

    /// Whether a server that was there has gone.
    pub fn is_gone(&self) -> bool {
        self.successes > 0 && self.is_informative(self.since.iter().filter(|&&(_, is_gone)| is_gone).count())
    }

    fn is_informative(&self, length: usize) -> bool {
        let earlier = self.failures - self.since.len() as u64;
        length >= SHORTEST && is_no_chance(length, earlier, self.successes)
    }
}
