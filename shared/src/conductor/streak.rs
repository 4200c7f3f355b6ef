//! The failures with which a run ends. A server may die too late for its pulse to be missed.

use crate::record::{ErrorKind, Record};
use crate::units::Time;

const SHORTEST: usize = 5;
/// A streak that the earlier failures make less likely than this is no chance.
const BY_CHANCE: f64 = 1e-4;

/// It leaves out the failures that load causes, and the generator's own.
#[derive(Debug, Default)]
pub struct Streak {
    /// When the latest success fell due.
    last_served: Time,
    successes: u64,
    failures: u64,
    /// When each failure after that fell due, and whether it found no server at all.
    since: Vec<(Time, bool)>,
}

impl Streak {
    pub fn add(&mut self, ended: &[Record]) {
        for record in ended.iter().filter(|record| record.is_last()) {
            match record.error.as_ref().map(|failure| (failure.kind, failure.status)) {
                None if record.is_ok() => {
                    self.successes += 1;
                    self.last_served = self.last_served.max(record.due);
                }
                None | Some((ErrorKind::Timeout | ErrorKind::Overload | ErrorKind::Client, _)) => {}
                Some((kind, status)) => {
                    self.failures += 1;
                    self.since.push((record.due, kind == ErrorKind::Connect || status == Some(502)));
                }
            }
        }
        self.since.retain(|&(due, _)| due > self.last_served);
    }

    pub fn successes(&self) -> u64 {
        self.successes
    }

    /// Whether the server has failed all that fell due from some time before `at`.
    pub fn began_before(&self, at: Time) -> bool {
        self.last_served < at && self.is_telling(self.since.len())
    }

    /// Whether a server that was there has gone.
    pub fn is_gone(&self) -> bool {
        self.successes > 0 && self.is_telling(self.since.iter().filter(|&&(_, is_gone)| is_gone).count())
    }

    fn is_telling(&self, length: usize) -> bool {
        let earlier = self.failures - self.since.len() as u64;
        let share = (earlier + 1) as f64 / (earlier + self.successes + 2) as f64;
        length >= SHORTEST && share.powf(length as f64) < BY_CHANCE
    }
}
