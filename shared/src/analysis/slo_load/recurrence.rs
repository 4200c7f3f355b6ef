//! Disturbances that keep recurring, whatever the load. Short steps often fall between two of them and pass. So the
//! verdicts alone would show a low load as meeting objectives that no load meets for long.

use super::contradiction::JudgedStep;
use crate::base::stats::ratio;
use crate::log::event::Pause;
use crate::summary::{Sample, Summary};
use crate::verdict::judgement::ObjectiveReport;
use crate::verdict::{Judge, Tally};

/// Low loads count as free of disturbances if they ran without one for this many of the intervals seen at higher
/// loads.
const CLEAR_INTERVALS: f64 = 3.0;
/// It takes this many disturbances to show that they recur.
const MIN_DISTURBANCES: usize = 2;

/// Whether `disturbances` come at every load, and make too many requests miss some objective.
pub(super) fn miss_at_any_load(summary: &Summary, tried: &[JudgedStep<'_>], disturbances: &[Pause]) -> bool {
    let objectives = tried.iter().map(|trial| &trial.judgement.objectives).find(|result| !result.is_empty());
    come_at_any_load(summary, tried, disturbances)
        && objectives.into_iter().flatten().any(|result| {
            share_made_to_miss(summary, tried, disturbances, result) > result.objective.allowed().fraction()
        })
}

fn come_at_any_load(summary: &Summary, tried: &[JudgedStep<'_>], disturbances: &[Pause]) -> bool {
    let hits = |trial: &JudgedStep<'_>| summary.pauses_in(trial.step, disturbances).len();
    let lowest =
        tried.iter().filter(|trial| hits(trial) > 0).map(|trial| trial.level).fold(f64::INFINITY, f64::min);
    let seconds =
        |trial: &JudgedStep<'_>| summary.bounds(trial.step).1.saturating_sub(trial.step.began).as_secs_f64();
    let clear: f64 = tried.iter().filter(|trial| trial.level < lowest).map(seconds).sum();
    let exposed: f64 = tried.iter().filter(|trial| trial.level >= lowest).map(seconds).sum();
    let count: usize = tried.iter().map(hits).sum();
    count >= MIN_DISTURBANCES && clear < CLEAR_INTERVALS * exposed / count as f64
}

/// The share of requests that disturbances make miss: the share of the run's time in which a request would be
/// affected, times the share of affected requests that miss.
fn share_made_to_miss(
    summary: &Summary,
    tried: &[JudgedStep<'_>],
    disturbances: &[Pause],
    result: &ObjectiveReport,
) -> f64 {
    let is_caught =
        |sample: &Sample| disturbances.iter().any(|pause| pause.overlaps(sample.due, sample.ended()));
    let of_step = |trial: &JudgedStep<'_>| {
        let caught = trial.step.classes[&result.class].requests.iter().filter(is_caught);
        Judge::new(trial.step.kind).tally(caught, result.objective)
    };
    let caught = tried.iter().map(of_step).fold(Tally::default(), Tally::plus);
    // A request that falls due up to one latency before a disturbance is affected too.
    let latency = summary.unloaded_latency().unwrap_or_default();
    let exposed: f64 = disturbances.iter().map(|pause| (pause.length() + latency).as_secs_f64()).sum();
    let missed_share = ratio(caught.missed as f64, caught.determined() as f64).unwrap_or(0.0);
    ratio(exposed, summary.latest.as_secs_f64()).unwrap_or(0.0) * missed_share
}
