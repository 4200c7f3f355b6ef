//! Why a gate can neither pass nor fail some runs. A figure that it cannot see must never count as unchanged.

use serde::{Deserialize, Serialize};

use super::{Fault, Figure, Profile, Row, Rules, Subject};
use crate::base::units::Currency;

/// Why a comparison cannot be judged. Runs are given by name, and rows by their indexes among its figures.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum Obstacle {
    /// A run did not end well.
    Fault { run: String, fault: Fault },
    /// No row has a figure that `--gate` names.
    NoSuchFigure(Figure),
    /// The cost is gated, and the runs are priced in these different currencies.
    Currencies(Vec<Currency>),
    /// The sweeps have an SLO, and no step of theirs has a verdict.
    NoSloLoad,
    /// A run lacks a gated figure. A `run` of `None` stands for the base.
    Missing { run: Option<String>, row: usize },
    /// No figure at the load of `row` has an interval. `is_too_short` says that longer runs would give one.
    NoInterval { run: String, row: usize, is_too_short: bool },
    /// A run has no figure but its errors.
    NothingToJudge { run: String },
}

pub(super) fn find(
    base: &[Profile],
    runs: &[Profile],
    rows: &[Row],
    rules: &Rules,
    currencies: &[Currency],
) -> Option<Obstacle> {
    let all = || base.iter().chain(runs);
    if let Some((profile, fault)) = all().find_map(|profile| Some((profile, profile.fault?))) {
        return Some(Obstacle::Fault { run: profile.member.name.clone(), fault });
    }
    if currencies.len() > 1 && rules.gates.contains(&Subject::Cost.into()) {
        return Some(Obstacle::Currencies(currencies.to_vec()));
    }
    let has_default_gates = rules.gates.is_empty();
    // A sweep may have too few light steps for a curve or for a share of errors, and is then judged by its capacity and
    // its SLO load. Only a gate insists on the errors.
    let needs_light_steps = |row: &Row| {
        !row.at.is_empty() || (row.figure.subject == Subject::Errors && rules.max_regression.is_none())
    };
    // A run of an earlier version has no figures on its replies' text.
    let is_optional = |row: &Row| match row.figure.subject.is_quality() {
        true => !rules.gates.contains(&row.figure),
        false => runs[0].is_sweep && has_default_gates && needs_light_steps(row),
    };
    let needed = || rows.iter().enumerate().filter(|(_, row)| row.gated && !is_optional(row));
    if let Some(&gate) = rules.gates.iter().find(|gate| !needed().any(|(_, row)| gate.covers(row.figure))) {
        return Some(Obstacle::NoSuchFigure(gate));
    }
    // Capacity must not stand in for an SLO load that could not be found.
    let has_slo_load = rows.iter().any(|row| row.figure.subject == Subject::SloLoad);
    if has_default_gates && runs[0].is_sweep && !runs[0].member.slo.is_empty() && !has_slo_load {
        return Some(Obstacle::NoSloLoad);
    }
    if let Some((row, _)) = needed().find(|(_, row)| row.base.is_none()) {
        return Some(Obstacle::Missing { run: None, row });
    }
    runs.iter().enumerate().find_map(|(index, profile)| {
        let run = profile.member.name.clone();
        if let Some((row, _)) = needed().find(|(_, row)| row.runs[index].is_none()) {
            return Some(Obstacle::Missing { run: Some(run), row });
        }
        let levels = || needed().filter(|(_, row)| !row.figure.subject.is_share());
        // Nothing can be worse than a base at which no load passed, so that needs no interval.
        let can_judge = |row: &Row| {
            row.base == Some(0.0)
                || row.runs[index].is_some_and(|reading| reading.can_show_a_regression(row.figure.subject))
        };
        match levels().find(|(_, row)| !levels().any(|(_, other)| other.at == row.at && can_judge(other))) {
            Some((row, _)) => {
                Some(Obstacle::NoInterval { run, row, is_too_short: !all().any(Profile::is_imported) })
            }
            None => {
                (has_default_gates && levels().next().is_none()).then_some(Obstacle::NothingToJudge { run })
            }
        }
    })
}
