//! Stretches of a step in which the server served nothing: it failed every request, or fell silent.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Recovery;
use super::recovery::Aftermath;
use super::silence::silences;
use crate::base::stats::is_no_chance;
use crate::base::units::{Time, to_nanos};
use crate::plan::slo::{Objectives, Slo};
use crate::summary::{Row, Sample, SampleOutcome, ServerFailure, StepSummary, Summary, samples, samples_of};

const SHORTEST: Duration = Duration::from_secs(1);
const FEWEST_FAILURES: usize = 4;
/// A server that fails newcomers more often than this while it serves others is only full.
const MOST_WHILE_BUSY: usize = 2;

keywords! {
    pub enum OutageKind: "a kind of outage" {
        Failing = "failing",
        Silent = "silent",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outage {
    /// The index of the step in which it began.
    pub step: usize,
    pub kind: OutageKind,
    /// In seconds of the run.
    pub at_s: f64,
    pub seconds: f64,
    /// Whether the server was seen to serve again.
    pub ended: bool,
    /// Attempts, at measured requests.
    pub failed: u64,
    #[serde(flatten)]
    pub recovery: Recovery,
    /// When the first request that it caught fell due.
    #[serde(skip)]
    pub(super) first_due: Time,
}

impl Outage {
    pub fn bounds(&self) -> (Time, Time) {
        (Time::from_secs_f64(self.at_s), Time::from_secs_f64(self.at_s + self.seconds))
    }
}

/// The index of the first of `outages`, which are in order, in which a request was in flight.
pub fn touching(outages: &[Outage], sample: &Sample) -> Option<usize> {
    let (due, ended) = (sample.due.as_secs_f64(), sample.ended().as_secs_f64());
    // Seconds are not exact to the nanosecond.
    let nth = outages.partition_point(|outage| outage.at_s + outage.seconds + 1e-6 < due);
    outages.get(nth).filter(|outage| outage.at_s <= ended + 1e-6).map(|_| nth)
}

/// In order of time, and with no recovery yet.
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
            |&(from, until, _): &Span| failing.iter().all(|other| other.1 < from || other.0 > until);
        let silent =
            silences(summary, steps).into_iter().filter(is_apart).map(|span| (OutageKind::Silent, span));
        let outage = |(kind, (from, until, ended)): (OutageKind, Span)| Outage {
            step: stretch.start + steps.iter().rposition(|step| step.began <= from).unwrap_or(0),
            kind,
            at_s: from.as_secs_f64(),
            seconds: until.saturating_sub(from).as_secs_f64(),
            ended,
            failed: 0,
            recovery: Recovery::default(),
            first_due: from,
        };
        let mut own: Vec<Outage> =
            silent.chain(failing.iter().map(|&span| (OutageKind::Failing, span))).map(outage).collect();
        own.sort_by(|a, b| a.at_s.total_cmp(&b.at_s));
        for sample in samples_of(attempts()).take(if own.is_empty() { 0 } else { usize::MAX }) {
            if let Some(nth) = touching(&own, &sample) {
                own[nth].failed += u64::from(sample.server_failure.is_some());
                own[nth].first_due = own[nth].first_due.min(sample.due);
            }
        }
        all.append(&mut own);
    }
    all
}

/// Without an SLO, the server has recovered from failing when requests succeed.
pub fn time_recoveries(outages: &mut [Outage], summary: &Summary, objectives: &Objectives) {
    let successes: Objectives =
        summary.setup.classes.iter().map(|class| (class.name.clone(), Slo::lenient())).collect();
    for stretch in summary.stretches() {
        let own: Vec<&mut Outage> =
            outages.iter_mut().filter(|outage| stretch.contains(&outage.step)).collect();
        if own.is_empty() {
            continue;
        }
        let aftermath =
            Aftermath::new(summary, stretch, if objectives.is_empty() { &successes } else { objectives });
        let mut next = Time::MAX;
        for outage in own.into_iter().rev() {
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

/// From when to when, and whether service followed.
pub(super) type Span = (Time, Time, bool);

fn is_down(row: &Row<'_>) -> bool {
    matches!(row.sample().server_failure, Some(ServerFailure::Broken | ServerFailure::Unavailable))
}

fn failing(mut attempts: Vec<Row<'_>>) -> Vec<Span> {
    attempts.retain(|row| row.outcome() == SampleOutcome::Ok || is_down(row));
    let tried = |row: &Row<'_>| row.sample().tried();
    attempts.sort_by_cached_key(|row| to_nanos(tried(row)));
    let runs: Vec<&[Row<'_>]> = attempts.chunk_by(|a, b| is_down(a) == is_down(b)).collect();
    let is_long = |run: &[Row<'_>]| {
        run.len() >= FEWEST_FAILURES && tried(&run[run.len() - 1]) >= tried(&run[0]) + SHORTEST
    };
    let successes = attempts.iter().filter(|row| !is_down(row)).count();
    let strays: usize =
        runs.iter().filter(|run| is_down(&run[0]) && !is_long(run)).map(|run| run.len()).sum();
    // What the server was at work on as the window opened is not among the measured.
    let (mut idle, mut busy, mut busy_until) = (Vec::new(), Vec::new(), None::<Time>);
    for (nth, run) in runs.iter().enumerate() {
        let (last, ends) = (run[run.len() - 1].sample(), samples(run).map(|sample| sample.ended()));
        if !is_down(&run[0]) {
            busy_until = busy_until.max(ends.max());
        } else if is_long(run) && successes > 0 && is_no_chance(run.len(), strays as u64, successes as u64) {
            let (from, next) = (ends.fold(Time::MAX, Time::min), runs.get(nth + 1));
            let span = (from, next.map_or(last.ended(), |next| tried(&next[0])).max(from), next.is_some());
            if busy_until.is_some_and(|until| until + SHORTEST <= last.tried()) {
                idle.push(span);
            } else if !samples(run).all(|sample| sample.is_shed()) {
                busy.push(span);
            }
        }
    }
    idle.extend(busy.iter().filter(|_| busy.len() <= MOST_WHILE_BUSY));
    idle
}
