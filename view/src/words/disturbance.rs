//! The wording of disturbances: short periods in which the server or the generator misbehaved.

use loadline_shared::analysis::slo_load::{Disturbance, DisturbanceKind};
use loadline_shared::base::format::clock;
use loadline_shared::report::Report;

use super::{Fact, seconds, step_with_load};

/// The most disturbances that are listed. A server that keeps pausing could fill the screen.
const MAX_LINES: usize = 3;
const LABEL: &str = "Disturbance";

/// A line for each of the first disturbances, and a count of the rest.
pub(super) fn disturbances(report: &Report) -> Vec<Fact> {
    let listed = report.disturbances.iter().take(MAX_LINES);
    let mut lines: Vec<Fact> = listed.map(|disturbance| (LABEL, line(report, disturbance))).collect();
    if let more @ 1.. = report.disturbances.len().saturating_sub(MAX_LINES) {
        lines.push((LABEL, format!("{more} more, listed in report.json")));
    }
    lines
}

/// Says what happened and when, and whether the disturbance counts against the server.
fn line(report: &Report, disturbance: &Disturbance) -> String {
    let what = match disturbance.kind {
        DisturbanceKind::ServerPause => "the server did not respond",
        DisturbanceKind::Unrepeated => "requests missed the objectives",
        DisturbanceKind::GeneratorPause => "loadline itself paused",
    };
    let step = report.steps.get(disturbance.step);
    let place = step.map(|step| format!(", in {}", step_with_load(step))).unwrap_or_default();
    let consequence = match disturbance.kind {
        _ if step.is_some_and(|step| step.replaced) => "That step is left out, and a later one replaces it",
        DisturbanceKind::GeneratorPause => "That time does not count against the server",
        _ if disturbance.excused => "That did not change the result",
        _ if report.disturbances.iter().filter(|other| !other.excused).count() > 1 => {
            "It counts against the server, because a sweep ignores at most one disturbance"
        }
        _ => "It counts against the server, because that load could not be measured again",
    };
    let (length, from) = (seconds(disturbance.seconds), clock(disturbance.at_s));
    format!("{what} for {length}, starting {from} into the run{place}. {consequence}.")
}
