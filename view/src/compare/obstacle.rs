//! Why a gate can neither pass nor fail some runs. What it cannot see must never pass for unchanged.

use loadline_shared::base::text::Invalid;

use super::{Profile, Row, Rules, Subject};
use crate::words::compare::row_name;

pub(super) struct Obstacle {
    pub problem: Invalid,
    /// The runs have all the figures, but are too short to give them intervals.
    pub lacks_intervals: bool,
}

impl From<Invalid> for Obstacle {
    fn from(problem: Invalid) -> Self {
        Self { problem, lacks_intervals: false }
    }
}

pub(super) fn find(base: &[Profile], runs: &[Profile], rows: &[Row], rules: &Rules) -> Option<Obstacle> {
    if let Some((name, fault)) = base.iter().chain(runs).find_map(|own| Some((&own.member.name, own.fault?)))
    {
        return Some(Invalid::new(format!("{name} {fault}"), "Its own report says why; run it again").into());
    }
    // A sweep may have too few steps for a curve, and is judged by its answers then.
    let is_optional = |row: &Row| runs[0].is_sweep && rules.gates.is_empty() && !row.at.is_empty();
    let needed: Vec<&Row> = rows.iter().filter(|row| row.gated && !is_optional(row)).collect();
    if let Some(gate) = rules.gates.iter().find(|gate| !needed.iter().any(|row| gate.covers(row.figure))) {
        return Some(lacks("the base", &gate.name()));
    }
    // Capacity must not stand in for an SLO load that could not be found.
    let lacks_slo_load = runs[0].is_sweep
        && !runs[0].member.slo.is_empty()
        && !rows.iter().any(|row| row.figure.subject == Subject::SloLoad);
    if lacks_slo_load && rules.gates.is_empty() {
        let remedy = "Their own reports say why; or choose another figure with --gate";
        return Some(
            Invalid::new("no step of the sweeps has a verdict, so they have no SLO load", remedy).into(),
        );
    }
    if let Some(row) = needed.iter().find(|row| row.base.is_none()) {
        return Some(lacks_row("the base", row));
    }
    runs.iter().enumerate().find_map(|(nth, run)| {
        let name = &run.member.name;
        if let Some(row) = needed.iter().find(|row| row.runs[nth].is_none()) {
            return Some(lacks_row(name, row));
        }
        let levels = || needed.iter().filter(|row| row.figure.subject != Subject::Errors);
        // Nothing can be worse than a base at which no load passed.
        let can_tell = |row: &&Row| {
            row.base == Some(0.0)
                || row.runs[nth].is_some_and(|own| own.can_show_a_regression(row.figure.subject))
        };
        let blind = levels().find(|row| !levels().any(|other| other.at == row.at && can_tell(other)));
        let wants_more = rules.gates.is_empty() && levels().next().is_none();
        match blind {
            Some(row) => Some(Obstacle { lacks_intervals: !base.iter().chain(runs).any(Profile::is_imported), problem: Invalid::new(
                format!("{} has no interval, in the base or in {name}", row_name(row)),
                "Both need ten successes at each load, two repeats of a batch, a sweep that saturates, or an import with its requests",
            )}),
            None => wants_more.then(|| lacks(name, "figure to judge")),
        }
    })
}

fn lacks_row(run: &str, row: &Row) -> Obstacle {
    if row.figure.subject == Subject::Errors && row.at.is_empty() {
        let cause = format!("{run} has no step light enough to judge its errors by");
        return Invalid::new(cause, "Sweep it again with more --steps, or more time").into();
    }
    lacks(run, &row_name(row))
}

fn lacks(run: &str, figure: &str) -> Obstacle {
    let remedy = "Choose with --gate a figure that all have. Capacity needs sweeps, cost a price and an SLO, and engines are matched by name";
    Invalid::new(format!("{run} has no {figure}"), remedy).into()
}
