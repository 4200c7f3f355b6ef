//! The wording of disturbances: short periods in which the server or the generator misbehaved.

use loadline_shared::analysis::slo_load::{Disturbance, DisturbanceKind};
use loadline_shared::base::format::clock;
use loadline_shared::report::Report;

use super::{Fact, seconds, step_with_load};

/// The most disturbances that are listed. A server that keeps pausing could fill the screen.
const MAX_LINES: usize = 3;
const LABEL: &str = "Disturbed";

/// A line for each of the first disturbances, and a count of the rest.
pub(super) fn disturbances(report: &Report) -> Vec<Fact> {
    let listed = report.disturbances.iter().take(MAX_LINES);
    let mut lines: Vec<Fact> = listed.map(|disturbance| (LABEL, line(report, disturbance))).collect();
    if let more @ 1.. = report.disturbances.len().saturating_sub(MAX_LINES) {
        lines.push((LABEL, format!("{more} more times, which the report lists")));
    }
    lines
}

/// Says what happened and when, and whether the disturbance counts against the server.
fn line(report: &Report, disturbance: &Disturbance) -> String {
    let what = match disturbance.kind {
        DisturbanceKind::ServerPause => "the server served nothing",
        DisturbanceKind::Unrepeated => "requests missed the SLO",
        DisturbanceKind::GeneratorPause => "loadline itself paused",
    };
    let step = report.steps.get(disturbance.step);
    let place = step.map(|step| format!(", in {}", step_with_load(step))).unwrap_or_default();
    let consequence = match disturbance.kind {
        _ if step.is_some_and(|step| step.replaced) => {
            "that step is left out, and a later one stands in for it"
        }
        DisturbanceKind::GeneratorPause => "that time is not held against the server",
        _ if disturbance.excused => "that did not change the answer",
        _ if report.disturbances.iter().filter(|other| !other.excused).count() > 1 => {
            "it counts, since a sweep excuses only a single disturbance"
        }
        _ => "it counts, since that load could not be measured again",
    };
    let (length, from) = (seconds(disturbance.seconds), clock(disturbance.at_s));
    format!("{what} for {length} from {from} of the run{place}; {consequence}")
}
