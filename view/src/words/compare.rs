//! The wording of a comparison of runs.

mod findings;
mod headline;

use loadline_shared::base::format::{DASH, column_number, count, minute, number};
use loadline_shared::plan::metric::Metric;
use loadline_shared::report::compare::{Change, Comparison, Figure, Member, Reading, Row, Subject};

pub use self::findings::{obstacle, profile, warnings};
pub use self::headline::headline;
use super::Fact;

const METHOD: &str = "Each interval allows for the noise within the runs, and is made wide enough for all the figures together to hold false alarms to 5%.";

/// The name of the base run, or the number of base runs if there are several.
pub(crate) fn base_name(comparison: &Comparison) -> String {
    match &comparison.base[..] {
        [only] => only.name.clone(),
        history => count(history.len() as u64, "earlier run"),
    }
}

/// The title of a comparison: `new against old`.
pub fn title(comparison: &Comparison) -> String {
    let names: Vec<&str> = comparison.runs.iter().map(|run| run.name.as_str()).collect();
    format!("{} against {}", names.join(", "), base_name(comparison))
}

/// Names a row: `TPOT p50 at 16 users`.
pub(crate) fn row_name(row: &Row) -> String {
    if row.at.is_empty() {
        figure_name(row.figure)
    } else {
        format!("{} at {}", figure_name(row.figure), row.at)
    }
}

/// The factor from a row's stored values to its displayed ones. An error rate is displayed in percent.
pub(crate) fn scale(row: &Row) -> f64 {
    if row.figure.subject == Subject::Errors { 100.0 } else { 1.0 }
}

/// A figure in its row's unit.
pub(crate) fn value(row: &Row, value: Option<f64>) -> String {
    value.map_or(DASH.into(), |value| column_number(value * scale(row)))
}

/// Writes a share in percent, with a sign and no unit: `+19.8`.
fn signed(share: f64) -> String {
    match (share * 1e3).round() / 10.0 {
        0.0 => "0.0".into(),
        percent @ (..-999.0 | 999.0..) => {
            format!("{}{}", if percent > 0.0 { "+" } else { "" }, number(percent))
        }
        percent => format!("{percent:+.1}").replace('-', "−"),
    }
}

/// The change from the base: `+19.8%`, or for errors `+2.0 points`.
pub(crate) fn difference(row: &Row, reading: Reading) -> String {
    let unit = if row.figure.subject == Subject::Errors { " points" } else { "%" };
    reading.difference.map_or(DASH.into(), |share| signed(share) + unit)
}

/// The confidence interval of a change, which may be open at one end.
pub(crate) fn interval(reading: Reading) -> String {
    match (reading.low.map(signed), reading.high.map(signed)) {
        (Some(low), Some(high)) => format!("{low} to {high}"),
        (Some(low), None) => format!("{low} or more"),
        (None, Some(high)) => format!("{high} or less"),
        (None, None) => DASH.into(),
    }
}

/// The word for a change. Empty if the change is within the threshold or unknown.
pub(crate) fn change(row: &Row, reading: Reading) -> &'static str {
    match reading.change {
        Change::Worse if row.gated => "Regression",
        Change::Worse => "Worse",
        Change::Better => "Better",
        Change::Unsettled | Change::UnsettledGain => "Unsettled",
        Change::Within | Change::Unknown => "",
    }
}

/// A line for each run: its role, name, title and start time.
pub fn members(comparison: &Comparison) -> Vec<Fact> {
    let role = |index: usize| match (index, comparison.base.len()) {
        (0, 1) => "Base",
        (0, _) => "Last base",
        _ => "Run",
    };
    let describe =
        |member: &Member| format!("{}: {}, {}", member.name, member.title, minute(&member.started_at));
    comparison.members().enumerate().map(|(index, member)| (role(index), describe(member))).collect()
}

/// Lines on the workload and the SLO, each only if all runs share it, so that a page can be read on its own.
pub fn conditions(comparison: &Comparison) -> Vec<Fact> {
    let shared = |label: &'static str, field: fn(&Member) -> &Vec<String>| {
        let first = comparison.members().next().map(field).filter(|first| !first.is_empty())?;
        comparison.members().all(|member| field(member) == first).then(|| (label, first.join("; ")))
    };
    [shared("Workload", |member| &member.workload), shared("SLO", |member| &member.slo)]
        .into_iter()
        .flatten()
        .collect()
}

/// A note on what the confidence intervals allow for.
pub fn method(comparison: &Comparison) -> String {
    let between = match comparison.base.len() {
        1 => {
            "One base run cannot show how much a server varies from run to run; a folder of earlier runs can."
        }
        _ => {
            "It also allows for the spread of the earlier runs, whose geometric mean is the base; a figure far from all the others is left out of both."
        }
    };
    format!("{METHOD} {between}")
}

/// The name of a figure, such as `TPOT p50`.
pub(crate) fn figure_name(figure: Figure) -> String {
    let subject = match figure.subject {
        Subject::Capacity => "Capacity",
        Subject::SloLoad => "SLO load",
        Subject::Cost => "Cost",
        Subject::PerGpu => "Output for each GPU",
        Subject::Throughput => "Throughput",
        Subject::Errors => "Errors",
        latency => latency.metric().map_or("", Metric::short_name),
    };
    figure.statistic.map_or(subject.into(), |statistic| format!("{subject} {statistic}"))
}
