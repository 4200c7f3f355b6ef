//! How long after a burst or an outage the requests that fall due conform again, for good.

use std::ops::Range;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Outage;
use crate::base::units::Time;
use crate::log::event::Pause;
use crate::log::step::StepKind;
use crate::plan::metric::Metric;
use crate::plan::slo::{Objective, Objectives, Slo};
use crate::summary::{Row, Sample, SampleOutcome, ServerFailure, StepSummary, Summary, by_due, samples};
use crate::verdict::{Conformance, Judge, Tally};

/// A recovery must last for this long and for so many requests. Unless it is the longer part of what
/// followed the trouble, the share of misses among the latest before it must leave it this unlikely.
const SHORTEST: Duration = Duration::from_secs(1);
const FEWEST_AFTER: usize = 3;
const LATEST: usize = 100;
const BY_CHANCE: f64 = 0.01;
/// The requests by which a run ends well or badly.
const LAST: usize = 20;
/// The requests by which a run that opens with its burst begins well or badly.
const FIRST: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Recovery {
    /// `None` if there is no SLO to go by, it was not met before, nothing followed, or the run was cut short too
    /// soon to tell.
    pub recovered: Option<bool>,
    pub recovery_s: Option<f64>,
}

/// A pattern's highest segment, or the last of several that ran.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Burst {
    /// Its index among the steps.
    pub step: usize,
    /// When it ended, in seconds of the run, and for how long the pattern went on.
    pub ended_s: f64,
    pub watched_s: f64,
    #[serde(flatten)]
    pub recovery: Recovery,
}

/// `None` if the pattern has no burst, or the run ended before it.
pub fn after_burst(summary: &Summary, objectives: &Objectives, outages: &[Outage]) -> Option<Burst> {
    let is_burst = |step: &StepSummary| {
        step.kind == StepKind::Pattern && step.rate == summary.setup.burst_rate && step.requests() > 0
    };
    let step = summary.steps.iter().rposition(is_burst)?;
    let ((began, ended), (_, last)) =
        (summary.bounds(&summary.steps[step]), summary.bounds(summary.steps.last()?));
    let aftermath = Aftermath::new(summary, 0..summary.steps.len(), objectives);
    let mut recovery = aftermath.recovery([began, ended, Time::MAX]);
    // What a later outage did is not the burst's doing.
    let later_outage = outages.iter().find(|outage| outage.bounds().1 > ended);
    if let Some(outage) = later_outage.filter(|_| recovery == Recovery::NEVER) {
        recovery = aftermath.recovery([began, ended, outage.first_due]).or_unknown();
    }
    Some(Burst {
        step,
        ended_s: ended.as_secs_f64(),
        watched_s: last.saturating_sub(ended).as_secs_f64(),
        recovery,
    })
}

/// The requests of some steps that had no drain between them, by class and in the order of falling due.
pub(super) struct Aftermath<'a> {
    last: &'a StepSummary,
    /// Whether the last step ran to its end, on a server that was alive.
    is_complete: bool,
    /// From then on, every request that fell due found the server broken.
    broken_from: Time,
    generator_pauses: Vec<Pause>,
    classes: Vec<(&'a String, &'a Slo, Vec<Row<'a>>)>,
}

impl<'a> Aftermath<'a> {
    pub fn new(summary: &'a Summary, stretch: Range<usize>, objectives: &'a Objectives) -> Self {
        let (coverage, steps) = (summary.coverage(stretch.end - 1), &summary.steps[stretch]);
        let all = || steps.iter().flat_map(StepSummary::samples);
        let successes = || all().filter(|own| own.outcome == SampleOutcome::Ok);
        let (last_due, last_end) =
            (successes().map(|own| own.due).max(), successes().map(|own| own.ended()).max());
        let is_final = |own: &Sample| {
            own.server_failure == Some(ServerFailure::Broken)
                && (Some(own.due) > last_due || Some(own.ended()) > last_end)
        };
        let of = |class: &String| {
            by_due(
                steps.iter().filter_map(|step| step.classes.get(class)).flat_map(|own| own.requests.rows()),
            )
        };
        Self {
            last: &steps[steps.len() - 1],
            is_complete: coverage.is_whole && !coverage.server_died,
            generator_pauses: steps
                .iter()
                .flat_map(|step| summary.pauses_in(step, &summary.generator_pauses))
                .collect(),
            broken_from: all().filter(is_final).map(|own| own.due).min().unwrap_or(Time::MAX),
            classes: objectives.iter().map(|(class, slo)| (class, slo, of(class))).collect(),
        }
    }

    /// From a trouble that `began` and `ended`, by the requests that fell due before `until`.
    pub fn recovery(&self, [began, ended, until]: [Time; 3]) -> Recovery {
        let has_paused =
            self.generator_pauses.iter().any(|pause| pause.with_backlog().overlaps(began, until));
        if has_paused || (self.last.lost_task && self.last.end.is_none_or(|(end, _)| end <= until)) {
            return Recovery::default();
        }
        let saw_it_out = self.is_complete && until <= self.broken_from;
        let until = until.min(self.broken_from);
        let (mut each, judge) = (Vec::new(), Judge::new(self.last.kind));
        for (class, slo, rows) in &self.classes {
            let [first, next, end] =
                [began, ended, until.max(ended)].map(|at| rows.partition_point(|row| row.due() < at));
            let has_others = slo.request_limits().iter().any(|limit| limit.metric().is_some());
            let met = |&objective: &Objective| match objective {
                // Pooled gaps have no times, so they can only cast doubt on what the other limits show.
                Objective::Latency { metric: Metric::Itl, limit, .. } => {
                    let is_met =
                        Tally::of_gaps(&self.last.classes[*class].gaps, limit).meets(objective) == Some(true);
                    if is_met && has_others { Met::From(Time::ZERO) } else { Met::Unknown }
                }
                _ => match met_from(judge, &rows[first.min(next)..next], &rows[next..end], objective) {
                    // There is no recovering to an objective that was not met before.
                    Met::Never if !was_met(judge, &rows[..next], began, objective) => Met::Unknown,
                    met => met,
                },
            };
            each.extend(slo.objectives().iter().filter(|_| next < end).map(met));
        }
        if each.contains(&Met::Never) {
            // What was cut short might have recovered in the time that it was to have.
            return if saw_it_out { Recovery::NEVER } else { Recovery::default() };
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

    /// The recovery, for a time of watching that was too short to show that there is none.
    fn or_unknown(self) -> Self {
        if self == Self::NEVER { Self::default() } else { self }
    }
}

/// Whether those of `rows` that had ended by `at` met `objective`. If there are none, the first few stand in for them.
fn was_met(judge: Judge, rows: &[Row<'_>], at: Time, objective: Objective) -> bool {
    let before = judge.tally(samples(rows).filter(|sample| sample.ended() <= at), objective).meets(objective);
    before.or_else(|| judge.tally(samples(rows).take(FIRST), objective).meets(objective)) == Some(true)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Met {
    From(Time),
    Never,
    Unknown,
}

/// The earliest request `after` a trouble from which `objective` is met over every stretch that starts
/// there. So the stray misses that it allows do not put a recovery off, and a relapse does.
fn met_from(judge: Judge, during: &[Row<'_>], after: &[Row<'_>], objective: Objective) -> Met {
    let mark = |row: &Row<'_>| match judge.against(&row.sample(), objective) {
        Conformance::Undetermined => None,
        found => Some((row.due(), found == Conformance::Violates)),
    };
    let marks: Vec<(Time, bool)> = after.iter().filter_map(mark).collect();
    let Some(&(last, _)) = marks.last() else { return Met::Unknown };
    let (mut from, mut missed) = (0, 0);
    for (nth, &(_, is_miss)) in marks.iter().enumerate() {
        missed += u64::from(is_miss);
        if !objective.allowed().covers(missed, (nth + 1 - from) as u64) {
            (from, missed) = (nth + 1, 0);
        }
    }
    let share = |some: &[(Time, bool)]| some.iter().filter(|mark| mark.1).count() as f64 / some.len() as f64;
    let (before, since) = (&marks[from.saturating_sub(LATEST)..from], &marks[from..]);
    // A long good stretch leaves room for many misses at its end.
    let ends_badly =
        share(&since[since.len().saturating_sub(LAST)..]) > objective.allowed().fraction().midpoint(1.0);
    let has_lasted = since.len() >= FEWEST_AFTER && last >= since[0].0 + SHORTEST;
    let is_no_chance = since.len() >= from || (1.0 - share(before)).powf(since.len() as f64) < BY_CHANCE;
    match from {
        _ if ends_badly => Met::Never,
        0 if during.iter().rev().find_map(mark).is_none_or(|last| !last.1) => Met::From(Time::ZERO),
        0 => Met::From(since[0].0),
        _ if has_lasted && is_no_chance => Met::From(since[0].0),
        _ => Met::Never,
    }
}
