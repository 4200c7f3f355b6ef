//! How long after a burst or an outage the requests that fall due meet their objectives again, and keep meeting them.

use std::ops::Range;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::units::Time;
use crate::log::event::Pause;
use crate::plan::metric::Metric;
use crate::plan::slo::{Objective, Objectives, Slo};
use crate::summary::{Row, Sample, SampleOutcome, ServerFailure, StepSummary, Summary, by_due, samples};
use crate::verdict::{Conformance, Judge, Tally};

/// A recovery must last for this long.
const MIN_LENGTH: Duration = Duration::from_secs(1);
/// A recovery must last for this many requests.
const MIN_REQUESTS: usize = 3;
/// The share of misses before a recovery is taken over this many requests.
const REQUESTS_BEFORE: usize = 100;
/// A recovery that is shorter than the bad stretch before it must be less likely than this to be chance.
const MAX_PROBABILITY: f64 = 0.01;
/// This many of the last requests decide whether a run ends badly.
const LAST_REQUESTS: usize = 20;
/// If a run opens with its burst, this many of the first requests decide whether an objective was met before.
const FIRST_REQUESTS: usize = 20;

/// Whether the server recovered from a burst or an outage, and how soon.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Recovery {
    /// Whether the objectives were met again. `None` if there is no SLO, the SLO was not met before, no request
    /// followed, or the run was cut short too soon to tell.
    pub recovered: Option<bool>,
    /// The seconds from the end of the burst or outage until the objectives were met again.
    pub recovery_s: Option<f64>,
}

/// The requests of some steps that had no drain between them, by class and in the order of falling due.
pub(super) struct Aftermath<'a> {
    last: &'a StepSummary,
    /// Whether the last step ran to its end, on a server that was alive.
    is_complete: bool,
    /// From this time on, every request that fell due found the server broken.
    broken_from: Time,
    generator_pauses: Vec<Pause>,
    classes: Vec<(&'a String, &'a Slo, Vec<Row<'a>>)>,
}

impl<'a> Aftermath<'a> {
    pub fn new(summary: &'a Summary, stretch: Range<usize>, objectives: &'a Objectives) -> Self {
        let (coverage, steps) = (summary.coverage(stretch.end - 1), &summary.steps[stretch]);
        let all = || steps.iter().flat_map(StepSummary::samples);
        let successes = || all().filter(|sample| sample.outcome == SampleOutcome::Ok);
        let (last_due, last_end) =
            (successes().map(|sample| sample.due).max(), successes().map(|sample| sample.ended()).max());
        let is_final = |sample: &Sample| {
            sample.server_failure == Some(ServerFailure::Broken)
                && (Some(sample.due) > last_due || Some(sample.ended()) > last_end)
        };
        let of = |class: &String| {
            by_due(
                steps
                    .iter()
                    .filter_map(|step| step.classes.get(class))
                    .flat_map(|class| class.requests.rows()),
            )
        };
        Self {
            last: &steps[steps.len() - 1],
            is_complete: coverage.is_whole && !coverage.server_died,
            generator_pauses: steps
                .iter()
                .flat_map(|step| summary.pauses_in(step, &summary.generator_pauses))
                .collect(),
            broken_from: all().filter(is_final).map(|attempt| attempt.due).min().unwrap_or(Time::MAX),
            classes: objectives.iter().map(|(class, slo)| (class, slo, of(class))).collect(),
        }
    }

    /// The recovery from a burst or an outage that `began` and `ended`, judged by the requests that fell due before
    /// `until`.
    pub fn recovery(&self, [began, ended, until]: [Time; 3]) -> Recovery {
        let has_paused =
            self.generator_pauses.iter().any(|pause| pause.with_backlog().overlaps(began, until));
        if has_paused || (self.last.lost_task && self.last.end.is_none_or(|(end, _)| end <= until)) {
            return Recovery::default();
        }
        let ran_to_the_end = self.is_complete && until <= self.broken_from;
        let until = until.min(self.broken_from);
        let (mut each, judge) = (Vec::new(), Judge::new(self.last.kind));
        for (class, slo, rows) in &self.classes {
            let [first, next, end] =
                [began, ended, until.max(ended)].map(|at| rows.partition_point(|row| row.due() < at));
            let has_others = slo.request_limits().iter().any(|limit| limit.metric().is_some());
            let met = |&objective: &Objective| match objective {
                // Pooled gaps have no times, so they cannot show a recovery. They can only cast doubt on what the
                // other limits show.
                Objective::Latency { metric: Metric::Itl, limit, .. } => {
                    let is_met =
                        Tally::of_gaps(&self.last.classes[*class].gaps, limit).meets(objective) == Some(true);
                    if is_met && has_others { Met::From(Time::ZERO) } else { Met::Unknown }
                }
                _ => match met_from(judge, &rows[first.min(next)..next], &rows[next..end], objective) {
                    // An objective that was not met before the burst or outage has no recovery.
                    Met::Never if !was_met(judge, &rows[..next], began, objective) => Met::Unknown,
                    met => met,
                },
            };
            each.extend(slo.objectives().iter().filter(|_| next < end).map(met));
        }
        if each.contains(&Met::Never) {
            // A run that was cut short might have recovered in the time that it was planned to have.
            return if ran_to_the_end { Recovery::NEVER } else { Recovery::default() };
        }
        let times = each.into_iter().map(|met| if let Met::From(time) = met { Some(time) } else { None });
        let latest = times.collect::<Option<Vec<Time>>>().and_then(|times| times.into_iter().max());
        Recovery {
            recovered: latest.map(|_| true),
            recovery_s: latest.map(|at| at.saturating_sub(ended).as_secs_f64()),
        }
    }
}

impl Recovery {
    pub(super) const NEVER: Self = Self { recovered: Some(false), recovery_s: None };

    /// Turns "not recovered" into "unknown", for a time that was too short to show that there is no recovery.
    pub(super) fn or_unknown(self) -> Self {
        if self == Self::NEVER { Self::default() } else { self }
    }
}

/// Whether the `rows` that had ended by `at` met `objective`. If none had ended, the first few rows are used.
fn was_met(judge: Judge, rows: &[Row<'_>], at: Time, objective: Objective) -> bool {
    let before = judge.tally(samples(rows).filter(|sample| sample.ended() <= at), objective).meets(objective);
    before.or_else(|| judge.tally(samples(rows).take(FIRST_REQUESTS), objective).meets(objective))
        == Some(true)
}

/// From when an objective is met again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Met {
    From(Time),
    Never,
    Unknown,
}

/// From when the requests `after` a burst or an outage meet `objective` again.
fn met_from(judge: Judge, during: &[Row<'_>], after: &[Row<'_>], objective: Objective) -> Met {
    let mark = |row: &Row<'_>| match judge.against(&row.sample(), objective) {
        Conformance::Undetermined => None,
        conformance => Some((row.due(), conformance == Conformance::Violates)),
    };
    let marks: Vec<(Time, bool)> = after.iter().filter_map(mark).collect();
    met_again(&marks, during.iter().rev().find_map(mark).is_some_and(|(_, is_miss)| is_miss), objective)
}

/// Finds the earliest request after a burst or an outage such that `objective` is met over every stretch that starts
/// with it. So the stray misses that the objective allows do not delay a recovery, but a relapse does. `marks` has the time
/// of each such request, and whether it missed.
pub(crate) fn met_again(marks: &[(Time, bool)], burst_ended_in_a_miss: bool, objective: Objective) -> Met {
    let Some(&(last, _)) = marks.last() else { return Met::Unknown };
    let (mut from, mut missed) = (0, 0);
    for (nth, &(_, is_miss)) in marks.iter().enumerate() {
        missed += u64::from(is_miss);
        if !objective.allowed().covers(missed, (nth + 1 - from) as u64) {
            (from, missed) = (nth + 1, 0);
        }
    }
    let share = |some: &[(Time, bool)]| some.iter().filter(|mark| mark.1).count() as f64 / some.len() as f64;
    let (before, since) = (&marks[from.saturating_sub(REQUESTS_BEFORE)..from], &marks[from..]);
    // A long good stretch allows many misses at its end, so the end is checked by itself.
    let ends_badly = share(&since[since.len().saturating_sub(LAST_REQUESTS)..])
        > objective.allowed().fraction().midpoint(1.0);
    let has_lasted = since.len() >= MIN_REQUESTS && last >= since[0].0 + MIN_LENGTH;
    let is_no_chance =
        since.len() >= from || (1.0 - share(before)).powf(since.len() as f64) < MAX_PROBABILITY;
    match from {
        _ if ends_badly => Met::Never,
        0 if !burst_ended_in_a_miss => Met::From(Time::ZERO),
        0 => Met::From(since[0].0),
        _ if has_lasted && is_no_chance => Met::From(since[0].0),
        _ => Met::Never,
    }
}
