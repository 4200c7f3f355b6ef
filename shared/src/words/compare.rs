//! A comparison in words.

use super::{Headline, Tone};
use crate::compare::{Change, Comparison, Finding, Member, Reading, Row, Subject};
use crate::format::{DASH, column_number, count, minute, number, percent};

const METHOD: &str = "Each interval allows for the noise within the runs, and is made wide enough for all the figures together to hold false alarms to 5%.";

pub(crate) fn base_name(comparison: &Comparison) -> String {
    match &comparison.base[..] {
        [only] => only.name.clone(),
        history => count(history.len() as u64, "earlier run"),
    }
}

pub fn title(comparison: &Comparison) -> String {
    let names: Vec<&str> = comparison.runs.iter().map(|run| run.name.as_str()).collect();
    format!("{} against {}", names.join(", "), base_name(comparison))
}

/// `TPOT p50 at 16 users`.
pub(crate) fn row_name(row: &Row) -> String {
    if row.at.is_empty() { row.figure.name() } else { format!("{} at {}", row.figure.name(), row.at) }
}

/// A share of errors is shown in percent.
pub(crate) fn scale(row: &Row) -> f64 {
    if row.figure.subject == Subject::Errors { 100.0 } else { 1.0 }
}

/// A figure in its row's unit.
pub(crate) fn value(row: &Row, value: Option<f64>) -> String {
    value.map_or(DASH.into(), |value| column_number(value * scale(row)))
}

fn signed(share: f64) -> String {
    match (share * 1e3).round() / 10.0 {
        0.0 => "0.0".into(),
        percent @ (..-999.0 | 999.0..) => {
            format!("{}{}", if percent > 0.0 { "+" } else { "" }, number(percent))
        }
        percent => format!("{percent:+.1}").replace('-', "−"),
    }
}

/// `+19.8%`, or for errors `+2.0 points`.
pub(crate) fn difference(row: &Row, reading: Reading) -> String {
    let unit = if row.figure.subject == Subject::Errors { " points" } else { "%" };
    reading.difference.map_or(DASH.into(), |share| signed(share) + unit)
}

pub(crate) fn interval(reading: Reading) -> String {
    match (reading.low.map(signed), reading.high.map(signed)) {
        (Some(low), Some(high)) => format!("{low} to {high}"),
        (Some(low), None) => format!("{low} or more"),
        (None, Some(high)) => format!("{high} or less"),
        (None, None) => DASH.into(),
    }
}

pub(crate) fn change(row: &Row, reading: Reading) -> &'static str {
    match reading.change {
        Change::Worse if row.gated => "Regression",
        Change::Worse => "Worse",
        Change::Better => "Better",
        Change::Unsettled => "Unsettled",
        Change::Within | Change::Unknown => "",
    }
}

/// The reading that shows a change most surely, with its run's place, and how many others show it. Those
/// that are gated go first, and then stand alone.
fn surest(comparison: &Comparison, change: Change) -> Option<(&Row, usize, Reading, usize)> {
    let is_in_gate = comparison.figures.iter().any(|row| row.gated && row.has(change));
    let gated = comparison.figures.iter().filter(|row| row.gated == is_in_gate);
    let all = gated
        .flat_map(|row| row.runs.iter().enumerate().filter_map(move |(nth, own)| Some((row, nth, (*own)?))));
    let all: Vec<_> = all.filter(|own| own.2.change == change).collect();
    let rank = |&&(row, _, own): &&(&Row, usize, Reading)| {
        let nearest = [own.low, own.high].into_iter().flatten().map(f64::abs).fold(f64::INFINITY, f64::min);
        (row.figure.subject == Subject::Errors, row.figure.is_usual(), (nearest * 1e6) as u64)
    };
    all.iter().max_by_key(rank).map(|&(row, nth, own)| (row, nth, own, all.len() - 1))
}

fn evidence(comparison: &Comparison, change: Change) -> Option<String> {
    let (row, nth, reading, others) = surest(comparison, change)?;
    let run = Some(format!("in {}, ", comparison.runs[nth].name))
        .filter(|_| comparison.runs.len() > 1)
        .unwrap_or_default();
    let others = (others > 0).then(|| {
        format!(
            ", and {} {} {change} too",
            count(others as u64, "other figure"),
            if others == 1 { "is" } else { "are" }
        )
    });
    Some(format!(
        "{run}{} changed by {} ({}){}",
        row_name(row),
        difference(row, reading),
        interval(reading),
        others.unwrap_or_default()
    ))
}

pub fn headline(comparison: &Comparison) -> Headline {
    let threshold = percent(comparison.threshold);
    let (stress, tone, after) = match comparison.finding {
        Finding::DifferentWorkloads => {
            let keys = comparison.settings.iter().filter(|own| own.is_workload).map(|own| own.key.as_str());
            let keys = keys.take(4).collect::<Vec<_>>().join("; ");
            (
                "The workloads differ",
                Tone::Fail,
                format!(" ({keys}), so the figures say little about the servers"),
            )
        }
        Finding::CouldNotJudge => (
            "There is no verdict",
            Tone::Plain,
            format!(": {}", comparison.obstacle.as_ref().map_or("", |obstacle| &obstacle.cause)),
        ),
        Finding::Regression => (
            "A regression",
            Tone::Fail,
            format!(": {}", evidence(comparison, Change::Worse).unwrap_or_default()),
        ),
        // Whoever chooses between settings wants to know which is better.
        Finding::NoRegression if !comparison.is_gate => {
            let worse = evidence(comparison, Change::Worse);
            match (evidence(comparison, Change::Better), worse) {
                (Some(better), Some(worse)) => ("A trade", Tone::Plain, format!(": {better}; but {worse}")),
                (Some(better), None) => ("Better", Tone::Pass, format!(": {better}")),
                (None, Some(worse)) => ("Worse", Tone::Fail, format!(": {worse}")),
                (None, None) => {
                    ("No clear difference", Tone::Plain, format!(" beyond {threshold} and the noise"))
                }
            }
        }
        Finding::NoRegression => {
            let others = [(Change::Worse, "Outside the gate"), (Change::Better, "Better")];
            let others =
                others.map(|(change, lead)| Some(format!(". {lead}: {}", evidence(comparison, change)?)));
            let other = others.into_iter().flatten().next().unwrap_or_default();
            ("No regression", Tone::Pass, format!(" beyond {threshold} and the noise{other}"))
        }
    };
    Headline { before: String::new(), stress: stress.into(), tone, after: after + "." }
}

/// What each run is.
pub fn members(comparison: &Comparison) -> Vec<(&'static str, String)> {
    let role = |nth: usize| match (nth, comparison.base.len()) {
        (0, 1) => "Base",
        (0, _) => "Last base",
        _ => "Run",
    };
    let each = comparison.members().enumerate();
    each.map(|(nth, own)| (role(nth), format!("{}: {}, {}", own.name, own.title, minute(&own.started_at))))
        .collect()
}

/// The workload and the objectives, where they are the same for all. A reader may have nothing but the page.
pub fn conditions(comparison: &Comparison) -> Vec<(&'static str, String)> {
    let shared = |label: &'static str, of: fn(&Member) -> &Vec<String>| {
        let first = comparison.members().next().map(of).filter(|first| !first.is_empty())?;
        comparison.members().all(|own| of(own) == first).then(|| (label, first.join("; ")))
    };
    [shared("Workload", |own| &own.workload), shared("SLO", |own| &own.slo)].into_iter().flatten().collect()
}

/// How far the intervals can be trusted.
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
