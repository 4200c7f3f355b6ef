//! Why a gate can neither pass nor fail some runs. What it cannot see must never pass for unchanged.

use super::{Profile, Row, Rules, Subject};
use crate::words::compare::row_name;

pub(super) fn find(base: &[Profile], runs: &[Profile], rows: &[Row], rules: &Rules) -> Option<String> {
    if let Some((name, fault)) = base.iter().chain(runs).find_map(|own| Some((&own.member.name, own.fault?)))
    {
        return Some(format!("{name} {fault}"));
    }
    // A sweep may have too few steps for a curve, and is judged by its answers then.
    let is_optional = |row: &Row| runs[0].is_sweep && rules.gates.is_empty() && !row.at.is_empty();
    let needed: Vec<&Row> = rows.iter().filter(|row| row.gated && !is_optional(row)).collect();
    if let Some(gate) = rules.gates.iter().find(|gate| !needed.iter().any(|row| gate.covers(row.figure))) {
        return Some(format!("the base has no {}", gate.name()));
    }
    // A base at which no load passed has the figure, and nothing can be worse.
    if let Some(row) = needed.iter().find(|row| row.history.iter().all(Option::is_none)) {
        return Some(format!("the base has no {}", row_name(row)));
    }
    runs.iter().enumerate().find_map(|(nth, run)| {
        let name = &run.member.name;
        if let Some(row) = needed.iter().find(|row| row.runs[nth].is_none()) {
            return Some(format!("{name} has no {}", row_name(row)));
        }
        let levels = || needed.iter().filter(|row| row.figure.subject != Subject::Errors);
        let can_tell = |row: &&Row| {
            row.base.is_none()
                || row.runs[nth].is_some_and(|own| own.can_show_a_regression(row.figure.subject))
        };
        let blind = levels().find(|row| !levels().any(|other| other.at == row.at && can_tell(other)));
        let wants_more = rules.gates.is_empty() && levels().next().is_none();
        match blind {
            Some(row) => Some(format!("{} has no interval to judge {name} by", row_name(row))),
            None => wants_more.then(|| format!("{name} has no figure to judge")),
        }
    })
}
