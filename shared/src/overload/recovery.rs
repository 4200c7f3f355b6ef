//! How long after a burst or an outage the requests that fall due conform again, for good.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::slo::{Metric, Objective, Objectives};
use crate::step::StepKind;
use crate::summary::{Sample, StepSummary, Summary, by_due};
use crate::units::Time;
use crate::verdict::{Conformance, Judge};

/// A recovery must last for this long and for so many requests, and for enough of them that the
/// share of misses among the latest before it would leave them this unlikely.
const SHORTEST: Duration = Duration::from_secs(1);
const FEWEST_AFTER: usize = 3;
const LATEST: usize = 100;
const BY_CHANCE: f64 = 0.01;

#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct Recovery {
    /// `None` if there is no SLO to go by, or no request followed.
    pub recovered: Option<bool>,
    pub recovery_s: Option<f64>,
}

/// A pattern's highest segment, or the last of several.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Burst {
    /// Its index among the steps.
    pub step: usize,
    /// When it ended, in seconds of the run, and for how long the pattern went on.
    pub ended_s: f64,
    pub watched_s: f64,
    #[serde(flatten)]
    pub recovery: Recovery,
}

pub fn after_burst(summary: &Summary, objectives: &Objectives) -> Option<Burst> {
    let segments = summary.steps.iter().enumerate().filter(|(_, step)| step.kind == StepKind::Pattern);
    let (step, highest) =
        segments.max_by(|a, b| a.1.rate.unwrap_or(0.0).total_cmp(&b.1.rate.unwrap_or(0.0)))?;
    let ((began, ended), (_, last)) = (summary.bounds(highest), summary.bounds(summary.steps.last()?));
    Some(Burst {
        step,
        ended_s: ended.as_secs_f64(),
        watched_s: last.saturating_sub(ended).as_secs_f64(),
        recovery: Recovery::new(&summary.steps[step..], objectives, [began, ended, Time::MAX]),
    })
}

impl Recovery {
    /// From a trouble that `began` and `ended`, by the requests of `steps` that fell due before `until`.
    pub(super) fn new(
        steps: &[StepSummary],
        objectives: &Objectives,
        [began, ended, until]: [Time; 3],
    ) -> Self {
        let (mut each, judge) = (Vec::new(), Judge::new(steps[0].kind));
        for (class, slo) in objectives {
            let all =
                steps.iter().filter_map(|step| step.classes.get(class)).flat_map(|own| own.requests.iter());
            let samples = by_due(all.filter(|sample| (began..until).contains(&sample.due)));
            if samples.last().is_some_and(|last| last.due >= ended) {
                let of_requests =
                    slo.objectives().iter().filter(|objective| objective.metric() != Some(Metric::Itl));
                each.extend(of_requests.map(|&objective| met_from(judge, &samples, objective)));
            }
        }
        if each.contains(&Met::Never) {
            return Self { recovered: Some(false), recovery_s: None };
        }
        let times = each.into_iter().map(|met| if let Met::From(time) = met { Some(time) } else { None });
        let latest = times.collect::<Option<Vec<Time>>>().and_then(|times| times.into_iter().max());
        Self {
            recovered: latest.map(|_| true),
            recovery_s: latest.map(|at| at.saturating_sub(ended).as_secs_f64()),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Met {
    From(Time),
    Never,
    Unknown,
}

/// The earliest request from which `objective` is met over every stretch that starts there. So the
/// stray misses that it allows do not put a recovery off, and a relapse does.
fn met_from(judge: Judge, samples: &[Sample], objective: Objective) -> Met {
    let mark = |sample: &Sample| match judge.against(sample, objective) {
        Conformance::Undetermined => None,
        found => Some((sample.due, found == Conformance::Violates)),
    };
    let marks: Vec<(Time, bool)> = samples.iter().filter_map(mark).collect();
    let (mut from, mut missed) = (0, 0);
    for (nth, &(_, is_miss)) in marks.iter().enumerate() {
        missed += u64::from(is_miss);
        if !objective.allowed().covers(missed, (nth + 1 - from) as u64) {
            (from, missed) = (nth + 1, 0);
        }
    }
    let (before, after) = (&marks[from.saturating_sub(LATEST)..from], marks.len() - from);
    let share = before.iter().filter(|mark| mark.1).count() as f64 / before.len() as f64;
    let has_lasted = after >= FEWEST_AFTER && marks[marks.len() - 1].0 >= marks[from].0 + SHORTEST;
    match from {
        _ if marks.is_empty() => Met::Unknown,
        0 => Met::From(Duration::ZERO),
        _ if has_lasted && (1.0 - share).powf(after as f64) < BY_CHANCE => Met::From(marks[from].0),
        _ => Met::Never,
    }
}
