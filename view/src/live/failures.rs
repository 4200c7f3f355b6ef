//! The notices about requests that are failing while a run goes on.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use loadline_shared::base::format::{count, number};
use loadline_shared::log::record::{ErrorKind, Outcome, Record};
use loadline_shared::plan::Plan;
use loadline_shared::report::snapshot::shareable_message;
use loadline_shared::summary::{Failures, Summary};
use serde::{Deserialize, Serialize};

use crate::words::{sentence, warning};

/// The notices cover this many seconds. A second in which no request ended does not count, so that a failure at a low
/// rate is not forgotten before the next request ends.
const RECENT_SECONDS: usize = 10;

/// A notice that requests have recently failed with one kind of error.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailureNotice {
    /// Whether at least half of the recent requests failed, with any kind of error.
    pub is_severe: bool,
    /// The latest error, as a sentence.
    pub cause: String,
    /// What to do about the error.
    pub remedy: String,
    /// How many of the recent requests failed with this kind of error, as a sentence.
    pub extent: String,
}

/// The attempts that ended in the latest seconds of a run.
#[derive(Debug, Clone, Default)]
pub(super) struct RecentEndings(VecDeque<Endings>);

/// The attempts that succeeded or failed in one second.
#[derive(Debug, Clone, Default)]
struct Endings {
    second: u64,
    total: u64,
    failures: BTreeMap<ErrorKind, Failures>,
}

impl RecentEndings {
    pub fn add(&mut self, record: &Record) {
        if record.outcome == Outcome::Cancelled {
            return;
        }
        let second = record.ended.as_secs();
        if self.0.back().is_none_or(|latest| latest.second < second) {
            self.0.push_back(Endings { second, ..Endings::default() });
            self.0.drain(..self.0.len().saturating_sub(RECENT_SECONDS));
        }
        let Some(latest) = self.0.back_mut() else { return };
        latest.total += 1;
        if let Some(error) = &record.error {
            let first = || Failures { count: 0, first: error.clone() };
            latest.failures.entry(error.kind).or_insert_with(first).count += 1;
        }
    }

    /// A notice for each kind of recent error, the most frequent first. Anyone who may view the run sees them.
    pub fn notices(&self, plan: &Plan, summary: &Summary) -> Vec<FailureNotice> {
        let mut by_kind: BTreeMap<ErrorKind, Failures> = BTreeMap::new();
        for (&kind, failures) in self.0.iter().rev().flat_map(|endings| &endings.failures) {
            by_kind.entry(kind).or_insert_with(|| Failures { count: 0, ..failures.clone() }).count +=
                failures.count;
        }
        let mut all: Vec<Failures> = by_kind.into_values().collect();
        all.sort_by_key(|failures| Reverse(failures.count));
        let total: u64 = self.0.iter().map(|endings| endings.total).sum();
        let failed: u64 = all.iter().map(|failures| failures.count).sum();
        let noun = if plan.target.retries > Some(0) { "attempt" } else { "request" };
        let notice = |failures: &Failures| FailureNotice {
            is_severe: 2 * failed >= total,
            cause: sentence(&format!(
                "Requests are failing: {}",
                shareable_message(&failures.first, plan, summary)
            )),
            remedy: warning::remedy(&failures.first).into(),
            extent: format!(
                "{} of the last {} failed in this way.",
                number(failures.count as f64),
                count(total, noun)
            ),
        };
        all.iter().map(notice).collect()
    }
}
