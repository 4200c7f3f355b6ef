//! Outages: stretches in which the server served nothing, because it failed every request or fell silent.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Recovery;
use super::recovery::Aftermath;
use super::silence::{Downtime, silences};
use crate::base::stats::is_no_chance;
use crate::base::units::{Time, to_nanos};
use crate::plan::slo::{Objectives, Slo};
use crate::summary::{Row, Sample, SampleOutcome, ServerFailure, StepSummary, Summary, samples, samples_of};

/// A run of failures is an outage only if it lasts this long.
const MIN_LENGTH: Duration = Duration::from_secs(1);
/// A run of failures is an outage only if it has this many attempts.
const MIN_FAILURES: usize = 4;
/// A server that has more runs of failures than this while it goes on serving other requests is only full.
const MAX_WHILE_BUSY: usize = 2;

keywords! {
    /// How an outage showed itself.
    pub enum OutageKind: "a kind of outage" {
        /// Every request failed.
        Failing = "failing",
        /// Requests waited, and no token came.
        Silent = "silent",
    }
}

/// A stretch in which the server served nothing.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outage {
    /// The index of the step in which the outage began.
    pub step: usize,
    /// How the outage showed itself.
    pub kind: OutageKind,
    /// When the outage began, in seconds from the start of the run.
    pub at_s: f64,
    /// How long the outage lasted.
    pub seconds: f64,
    /// Whether the server was seen to serve again.
    pub ended: bool,
    /// The number of attempts at measured requests that failed in the outage.
    pub failed: u64,
    /// Whether the server recovered afterwards, and how soon.
    #[serde(flatten)]
    pub recovery: Recovery,
    /// When the first request that was in flight during the outage fell due.
    #[serde(skip)]
    pub(super) first_due: Time,
}

impl Outage {
    /// The start and the end of the outage.
    pub fn bounds(&self) -> (Time, Time) {
        (Time::from_secs_f64(self.at_s), Time::from_secs_f64(self.at_s + self.seconds))
    }
}

/// The index of the first outage during which the request was in flight. `outages` must be in order of time.
pub fn touching(outages: &[Outage], sample: &Sample) -> Option<usize> {
    let (due, ended) = (sample.due.as_secs_f64(), sample.ended().as_secs_f64());
    // The margin of a microsecond allows for the rounding of times to seconds.
    let nth = outages.partition_point(|outage| outage.at_s + outage.seconds + 1e-6 < due);
    outages.get(nth).filter(|outage| outage.at_s <= ended + 1e-6).map(|_| nth)
}

/// Finds all the outages of a run, in order of time. Their recoveries are not yet filled in.
pub fn outages(summary: &Summary) -> Vec<Outage> {
    let mut all = Vec::new();
    for stretch in summary.stretches() {
        let steps = &summary.steps[stretch.clone()];
        let attempts = || steps.iter().flat_map(StepSummary::attempts);
        let failing = if steps.iter().any(StepSummary::has_failed_attempt) {
            failing(attempts().collect())
        } else {
            Vec::new()
        };
        let is_apart =
            |&(from, until, _): &Downtime| failing.iter().all(|other| other.1 < from || other.0 > until);
        let silent =
            silences(summary, steps).into_iter().filter(is_apart).map(|span| (OutageKind::Silent, span));
        let outage = |(kind, (from, until, ended)): (OutageKind, Downtime)| Outage {
            step: stretch.start + steps.iter().rposition(|step| step.began <= from).unwrap_or(0),
            kind,
            at_s: from.as_secs_f64(),
            seconds: until.saturating_sub(from).as_secs_f64(),
            ended,
            failed: 0,
            recovery: Recovery::default(),
            first_due: from,
        };
        let mut in_stretch: Vec<Outage> =
            silent.chain(failing.iter().map(|&span| (OutageKind::Failing, span))).map(outage).collect();
        in_stretch.sort_by(|a, b| a.at_s.total_cmp(&b.at_s));
        for sample in samples_of(attempts()).take(if in_stretch.is_empty() { 0 } else { usize::MAX }) {
            if let Some(nth) = touching(&in_stretch, &sample) {
                in_stretch[nth].failed += u64::from(sample.server_failure.is_some());
                in_stretch[nth].first_due = in_stretch[nth].first_due.min(sample.due);
            }
        }
        all.append(&mut in_stretch);
    }
    all
}

/// Fills in the recovery from each outage. Without an SLO, the server has recovered from failing once requests
/// succeed.
pub fn time_recoveries(outages: &mut [Outage], summary: &Summary, objectives: &Objectives) {
    let successes: Objectives =
        summary.setup.classes.iter().map(|class| (class.name.clone(), Slo::lenient())).collect();
    for stretch in summary.stretches() {
        let in_stretch: Vec<&mut Outage> =
            outages.iter_mut().filter(|outage| stretch.contains(&outage.step)).collect();
        if in_stretch.is_empty() {
            continue;
        }
        let aftermath =
            Aftermath::new(summary, stretch, if objectives.is_empty() { &successes } else { objectives });
        let mut next = Time::MAX;
        for outage in in_stretch.into_iter().rev() {
            let (from, until) = outage.bounds();
            outage.recovery = match outage.kind {
                _ if !outage.ended => Recovery::NEVER,
                OutageKind::Silent if objectives.is_empty() => Recovery::default(),
                _ => aftermath.recovery([from, until, next]),
            };
            next = outage.first_due;
        }
    }
}

fn is_down(row: &Row<'_>) -> bool {
    matches!(row.sample().server_failure, Some(ServerFailure::Broken | ServerFailure::Unavailable))
}

/// The stretches in which every attempt failed, for longer than chance or a full server explains.
fn failing(mut attempts: Vec<Row<'_>>) -> Vec<Downtime> {
    attempts.retain(|row| row.outcome() == SampleOutcome::Ok || is_down(row));
    let tried = |row: &Row<'_>| row.sample().tried();
    attempts.sort_by_cached_key(|row| to_nanos(tried(row)));
    let runs: Vec<&[Row<'_>]> = attempts.chunk_by(|a, b| is_down(a) == is_down(b)).collect();
    let is_long = |run: &[Row<'_>]| {
        run.len() >= MIN_FAILURES && tried(&run[run.len() - 1]) >= tried(&run[0]) + MIN_LENGTH
    };
    let successes = attempts.iter().filter(|row| !is_down(row)).count();
    let strays: usize =
        runs.iter().filter(|run| is_down(&run[0]) && !is_long(run)).map(|run| run.len()).sum();
    // The requests that the server was serving when the window opened are not measured, so `busy_until` starts
    // unknown.
    let (mut idle, mut busy, mut busy_until) = (Vec::new(), Vec::new(), None::<Time>);
    for (nth, run) in runs.iter().enumerate() {
        let (last, ends) = (run[run.len() - 1].sample(), samples(run).map(|sample| sample.ended()));
        if !is_down(&run[0]) {
            busy_until = busy_until.max(ends.max());
        } else if is_long(run) && successes > 0 && is_no_chance(run.len(), strays as u64, successes as u64) {
            let (from, next) = (ends.fold(Time::MAX, Time::min), runs.get(nth + 1));
            let span = (from, next.map_or(last.ended(), |next| tried(&next[0])).max(from), next.is_some());
            if busy_until.is_some_and(|until| until + MIN_LENGTH <= last.tried()) {
                idle.push(span);
            } else if !samples(run).all(|sample| sample.is_shed()) {
                busy.push(span);
            }
        }
    }
    idle.extend(busy.iter().filter(|_| busy.len() <= MAX_WHILE_BUSY));
    idle
}
