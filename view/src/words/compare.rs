//! The wording of a comparison of runs.

mod findings;
mod headline;
mod missing;

use loadline_shared::base::format::{DASH, attainment, column_number, count, minute, number};
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::{Objective, Slo};
use loadline_shared::report::compare::{
    Agreement, Change, Comparison, Figure, Member, Reading, Row, Subject,
};

pub use self::findings::{doubts, obstacle, profile, warnings};
pub use self::headline::headline;
pub(crate) use self::missing::{missing_figures, missing_sizing};
use super::Fact;

const METHOD: &str = "The likely range of a change allows for the noise within the runs. The chance of a false alarm from that noise is at most 5%.";
/// A title names at most this many runs, and otherwise counts them.
const MAX_RUNS_IN_TITLE: usize = 4;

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
    let runs =
        if names.len() > MAX_RUNS_IN_TITLE { count(names.len() as u64, "run") } else { names.join(", ") };
    format!("{runs} against {}", base_name(comparison))
}

/// The comparison in brief, which a page that was saved from another page shows if its script cannot run.
pub fn plain(comparison: &Comparison) -> String {
    let warnings =
        warnings(comparison).into_iter().map(|warning| ("Warning", warning.message.replace('\n', " ")));
    let facts = members(comparison).into_iter().chain(conditions(comparison)).chain(warnings);
    let lines: String = facts.map(|(label, text)| format!("{label}: {text}\n")).collect();
    format!("{}\n\n{}\n\n{lines}", title(comparison), headline(comparison))
}

/// Names a row: `TPOT p50 at 16 users`.
pub(crate) fn row_name(row: &Row) -> String {
    if row.at.is_empty() {
        figure_name(row.figure)
    } else {
        format!("{} at {}", figure_name(row.figure), row.at)
    }
}

/// The factor from a row's stored values to its displayed ones. A share is displayed in percent.
pub(crate) fn scale(row: &Row) -> f64 {
    if row.figure.subject.is_share() { 100.0 } else { 1.0 }
}

/// The unit of a row's values, with the currency of a cost.
pub(crate) fn unit(row: &Row) -> String {
    match (row.figure.subject, row.currency) {
        (Subject::Cost, Some(currency)) => format!("{currency} per million output tokens"),
        (Subject::Cost, None) => "per million output tokens".into(),
        _ => row.unit.clone(),
    }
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
    reading.difference.map_or(DASH.into(), |share| signed(share) + unit_of_change(row))
}

/// The confidence interval of a change, which may be open at one end.
pub(crate) fn interval(row: &Row, reading: Reading) -> String {
    let unit = unit_of_change(row);
    match (reading.low.map(signed), reading.high.map(signed)) {
        (Some(low), Some(high)) => format!("{low} to {high}{unit}"),
        (Some(low), None) => format!("from {low}{unit}, with no upper end"),
        (None, Some(high)) => format!("up to {high}{unit}, with no lower end"),
        (None, None) => DASH.into(),
    }
}

fn unit_of_change(row: &Row) -> &'static str {
    if row.figure.subject.is_share() { " points" } else { "%" }
}

/// The word for a change. Empty if the change is within the threshold or unknown.
pub(crate) fn change(row: &Row, reading: Reading) -> &'static str {
    match reading.change {
        Change::Worse if row.gated => "Regression",
        Change::Worse => "Worse",
        Change::Better => "Better",
        Change::Unsettled => "May be worse",
        Change::UnsettledGain => "May be better",
        Change::Within | Change::Unknown => "",
    }
}

/// A line for each run: its role, name, title and start time.
pub fn members(comparison: &Comparison) -> Vec<Fact> {
    let line = |(index, member): (usize, &Member)| {
        let run = format!("{}: {}, {}", member.name, member.title, minute(&member.started_at));
        match (index, comparison.base.len()) {
            (0, 1) => ("Base", run),
            (0, _) => ("Base", format!("{}; the latest is {run}", base_name(comparison))),
            _ => ("Run", run),
        }
    };
    comparison.members().enumerate().map(line).collect()
}

/// The best of several sweeps, the agreement with the base, and lines on the workload and the objectives, each only if all runs share it.
pub fn conditions(comparison: &Comparison) -> Vec<Fact> {
    let shared = |field: fn(&Member) -> &Vec<String>| {
        let first = comparison.members().next().map(field).filter(|first| !first.is_empty())?;
        comparison.members().all(|member| field(member) == first).then_some(first)
    };
    let workload = shared(|member| &member.workload).map(|classes| ("Workload", classes.join("; ")));
    let slos = shared(|member| &member.slo)
        .map(|slos| ("Objectives", slos.iter().map(|slo| slo_in_words(slo)).collect::<Vec<_>>().join("; ")));
    let best = comparison.ranking.as_ref().and_then(|ranking| super::ranking::recommendation(ranking, true));
    best.map(|best| ("Best", best.to_string()))
        .into_iter()
        .chain(agreements(comparison))
        .chain(workload)
        .chain(slos)
        .collect()
}

/// A line for each run that shares prompts at temperature 0 with the base.
fn agreements(comparison: &Comparison) -> impl Iterator<Item = Fact> {
    comparison.runs.iter().filter_map(|run| {
        let Agreement { compared, same } = run.agreement?;
        let text = format!(
            "at temperature 0, {} gives the base’s exact reply to {} of {} ({})",
            run.name,
            number(same as f64),
            count(compared, "prompt"),
            attainment(same as f64 / compared as f64)
        );
        Some(("Agreement", text))
    })
}

/// Puts one class's SLO, as `--slo` takes it, into words.
fn slo_in_words(text: &str) -> String {
    let (class, slo) = text.split_once(':').map_or((None, text), |(class, slo)| (Some(class), slo));
    let Ok(slo) = slo.parse::<Slo>() else { return text.into() };
    class.map_or(limits(&slo), |class| format!("{class}: {}", limits(&slo)))
}

/// The stated objectives of `slo` in words.
pub(super) fn limits(slo: &Slo) -> String {
    slo.stated().map(objective).collect::<Vec<_>>().join(", ")
}

/// An objective in words, such as `TTFT p99 within 450 ms`.
pub fn objective(objective: Objective) -> String {
    match objective {
        Objective::Latency { limit, .. } => super::within(objective, limit),
        Objective::Errors(share) => format!("errors within {share}"),
        Objective::Correct(share) => super::at_least_correct(share),
    }
}

/// A note on what the confidence intervals allow for.
pub fn method(comparison: &Comparison) -> String {
    let between = match comparison.base.len() {
        1 => "A server also varies from run to run. To allow for that, use several earlier runs as the base.",
        _ => {
            "The range also allows for the variation between the earlier runs. The base is their geometric mean, without outliers."
        }
    };
    format!("{METHOD} {between}")
}

/// The name of a figure, such as `TPOT p50`.
pub(crate) fn figure_name(figure: Figure) -> String {
    let subject = match figure.subject {
        Subject::Capacity => "Capacity",
        Subject::SloLoad => "Load within the objectives",
        Subject::Cost => "Cost",
        Subject::PerGpu => "Output per GPU",
        Subject::Throughput => "Throughput",
        Subject::Errors => "Errors",
        Subject::Degenerate => "Degenerate replies",
        Subject::Correct => "Correct replies",
        Subject::Underruns => "Replies with gaps in playback",
        Subject::WordErrors => "Word error rate",
        Subject::OutOfTokens => "Replies out of tokens",
        Subject::Leaked => "Leaked replies",
        Subject::Agreement => "Agreement with the base",
        latency => latency.metric().map_or("", Metric::short_name),
    };
    figure.statistic.map_or(subject.into(), |statistic| format!("{subject} {statistic}"))
}
