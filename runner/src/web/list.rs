//! The app's list of runs.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use loadline_shared::report::Report;
use loadline_shared::report::snapshot::Snapshot;
use loadline_view::protocol::{Entry, State};
use loadline_view::words;

use super::lock;
use crate::error::Result;
use crate::os::clock::since_epoch;
use crate::store::{Results, RunFolder, RunReader};

/// A run whose files have not changed for this long is not running, even if clocks disagree.
const STALE_AFTER: Duration = Duration::from_secs(600);

/// Caches the entries of finished runs until their files change.
#[derive(Default)]
pub(super) struct Listing(Mutex<HashMap<(String, Option<SystemTime>), Entry>>);

impl Listing {
    /// An entry for each run, newest first.
    pub fn entries(&self, results: &Results) -> Vec<Entry> {
        let mut cache = lock(&self.0);
        let mut previous = std::mem::take(&mut *cache);
        let mut entries = Vec::new();
        for folder in results.runs() {
            let key = (folder.name.clone(), folder.changed());
            let entry = previous.remove(&key).unwrap_or_else(|| entry(&folder));
            if matches!(entry.state, State::Over(..)) {
                cache.insert(key, entry.clone());
            }
            entries.push(entry);
        }
        entries.sort_by(|a, b| (b.since_epoch, &b.name).cmp(&(a.since_epoch, &a.name)));
        entries
    }
}

/// Whether any process is still writing this run.
pub(super) fn is_running(folder: &RunFolder) -> bool {
    let is_stale =
        folder.changed().and_then(|changed| changed.elapsed().ok()).is_some_and(|age| age > STALE_AFTER);
    !is_stale
        && RunReader::with_events(&folder.path).is_ok_and(|reader| reader.summary.is_running(since_epoch()))
}

fn entry(folder: &RunFolder) -> Entry {
    read_entry(folder).unwrap_or_else(|error| Entry::unreadable(folder.name.clone(), error.problem))
}

fn read_entry(folder: &RunFolder) -> Result<Entry> {
    let mut reader = RunReader::with_events(&folder.path)?;
    let setup = reader.summary.setup.clone();
    let workload = words::kind_and_workload(&reader.plan, &setup);
    let over = |report: Report| State::Over(report.status, words::headline(&report));
    let state = if reader.summary.is_running(since_epoch()) {
        State::Running
    } else if let Some(report) = folder.saved_report() {
        over(report)
    } else {
        reader.read_on(None)?;
        over(Snapshot::new(reader.plan, reader.summary).report())
    };
    Ok(Entry {
        name: folder.name.clone(),
        title: words::title(&setup),
        workload,
        when: words::when(&setup),
        since_epoch: setup.since_epoch,
        labels: words::labels(&setup.labels),
        state,
    })
}
