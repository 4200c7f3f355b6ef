//! Disturbances that keep coming, whatever the load. Short steps often fall between two of them and pass, so the
//! verdicts alone would show some low load to meet objectives that no load meets for long.

use super::contradiction::Tried;
use crate::base::stats::ratio;
use crate::log::event::Pause;
use crate::summary::{Sample, Summary};
use crate::verdict::judgement::ObjectiveReport;
use crate::verdict::{Judge, Tally};

/// Low loads are free of disturbances if they ran without one for this many of the intervals seen at higher loads.
const CLEAR_INTERVALS: f64 = 3.0;
const FEWEST: usize = 2;

/// Whether `disturbances` come at every load, and make too many requests miss some objective.
pub(super) fn miss_at_any_load(summary: &Summary, tried: &[Tried<'_>], disturbances: &[Pause]) -> bool {
    let objectives = tried.iter().map(|own| &own.judgement.objectives).find(|found| !found.is_empty());
    come_at_any_load(summary, tried, disturbances)
        && objectives.into_iter().flatten().any(|found| {
            share_made_to_miss(summary, tried, disturbances, found) > found.objective.allowed().fraction()
        })
}

fn come_at_any_load(summary: &Summary, tried: &[Tried<'_>], disturbances: &[Pause]) -> bool {
    let hits = |own: &Tried<'_>| summary.pauses_in(own.step, disturbances).len();
    let lowest = tried.iter().filter(|own| hits(own) > 0).map(|own| own.level).fold(f64::INFINITY, f64::min);
    let seconds = |own: &Tried<'_>| summary.bounds(own.step).1.saturating_sub(own.step.began).as_secs_f64();
    let clear: f64 = tried.iter().filter(|own| own.level < lowest).map(seconds).sum();
    let exposed: f64 = tried.iter().filter(|own| own.level >= lowest).map(seconds).sum();
    let count: usize = tried.iter().map(hits).sum();
    count >= FEWEST && clear < CLEAR_INTERVALS * exposed / count as f64
}

/// The share of the run's time in which a request is caught by a disturbance, times the share of those that miss.
fn share_made_to_miss(
    summary: &Summary,
    tried: &[Tried<'_>],
    disturbances: &[Pause],
    found: &ObjectiveReport,
) -> f64 {
    let is_caught =
        |sample: &Sample| disturbances.iter().any(|pause| pause.overlaps(sample.due, sample.ended()));
    let of_step = |own: &Tried<'_>| {
        let caught = own.step.classes[&found.class].requests.iter().filter(is_caught);
        Judge::new(own.step.kind).tally(caught, found.objective)
    };
    let caught = tried.iter().map(of_step).fold(Tally::default(), Tally::plus);
    // A request that falls due within one latency before a disturbance is caught too.
    let latency = summary.unloaded_latency().unwrap_or_default();
    let exposed: f64 = disturbances.iter().map(|pause| (pause.length() + latency).as_secs_f64()).sum();
    let missed_share = ratio(caught.missed as f64, caught.determined() as f64).unwrap_or(0.0);
    ratio(exposed, summary.latest.as_secs_f64()).unwrap_or(0.0) * missed_share
}
