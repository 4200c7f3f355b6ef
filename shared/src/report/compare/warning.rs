//! Reasons to doubt a comparison.

use serde::{Deserialize, Serialize};

use super::{Change, Fault, Profile, Row, Setting, Subject};
use crate::base::units::Currency;
use crate::log::warning::WarningText;

/// A reason to doubt a comparison. Rows are given by their indexes among its figures.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum ComparisonWarning {
    /// The gated figure in `row`, and `others` more, read worse by more than the threshold, which may be noise.
    /// `lacks_interval` says that some of them have no interval at all.
    Unsettled { row: usize, others: usize, lacks_interval: bool },
    /// The runs had different objectives.
    OtherSlo,
    /// The runs are priced in these different currencies, so their costs are not compared.
    Currencies(Vec<Currency>),
    /// The figure in `row` of the history's run at index `run` is far from the others, and is left out of the base.
    OddRun { run: usize, row: usize },
    /// A warning from the report of the run with this name.
    OfRun { name: String, warning: WarningText },
    /// The runs with these names are left out of the history.
    LeftOut(Vec<(String, Exclusion)>),
}

/// Why a run is left out of a history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Exclusion {
    /// The run's folder cannot be read.
    Unreadable,
    /// The run did not end well.
    Fault(Fault),
    /// The run's workload differs in the setting with this key.
    OtherWorkload(String),
}

pub(super) fn find(
    base: &[Profile],
    runs: &[Profile],
    settings: &[Setting],
    rows: &[Row],
    currencies: Vec<Currency>,
) -> Vec<ComparisonWarning> {
    let slo_differs = settings.iter().any(|setting| setting.key.ends_with("slo"));
    let compares_slo_load = rows.iter().any(|row| row.figure.subject == Subject::SloLoad);
    let mut warnings = Vec::from_iter(unsettled(rows));
    warnings.extend((slo_differs && compares_slo_load).then_some(ComparisonWarning::OtherSlo));
    warnings.extend((currencies.len() > 1).then_some(ComparisonWarning::Currencies(currencies)));
    warnings.extend((0..base.len()).filter_map(|run| odd_run(run, rows)));
    for profile in base.last().into_iter().chain(runs) {
        let of_run = |warning| ComparisonWarning::OfRun { name: profile.member.name.clone(), warning };
        warnings.extend(profile.warnings.iter().cloned().map(of_run));
    }
    warnings
}

fn unsettled(rows: &[Row]) -> Option<ComparisonWarning> {
    let is_unsettled = |row: &Row| row.gated && row.has(Change::Unsettled);
    let unsettled = || rows.iter().filter(|row| is_unsettled(row));
    let mut readings = unsettled().flat_map(|row| row.runs.iter().flatten());
    Some(ComparisonWarning::Unsettled {
        row: rows.iter().position(is_unsettled)?,
        others: unsettled().count() - 1,
        lacks_interval: readings.any(|reading| reading.low.or(reading.high).is_none()),
    })
}

fn odd_run(run: usize, rows: &[Row]) -> Option<ComparisonWarning> {
    // A tail is often far from the others by chance, and says little about the run.
    let is_odd = |row: &Row| {
        (row.figure.statistic.is_none() || row.figure.is_central()) && row.outliers.contains(&run)
    };
    let row =
        (0..rows.len()).filter(|&row| is_odd(&rows[row])).min_by_key(|&row| !rows[row].figure.is_usual())?;
    Some(ComparisonWarning::OddRun { run, row })
}
