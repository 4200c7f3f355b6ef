//! The tables of the figures that are compared.

use loadline_shared::base::format::DASH;
use loadline_shared::report::compare::{Change, Comparison, Reading, Row};

use crate::sheet::{Entry, Head, Line, Sheet, Standing};
use crate::words::compare::{self as words, base_name};

/// With more runs than this beside the base, their columns would not fit on a screen, so each run gets a row.
const MAX_RUNS_IN_COLUMNS: usize = 2;
/// The cell of a figure that a run lacks. The table's note says why.
pub(super) const MISSING: &str = "missing";

/// The compared figures, with the most important sheets apart from the others.
#[derive(Debug, Clone, PartialEq)]
pub struct Figures {
    /// The sheets of the sweeps' main results, or else the first sheet.
    pub main: Vec<Sheet>,
    /// The other sheets.
    pub rest: Vec<Sheet>,
    /// Whether each sheet is of one figure, with a row for each run. Otherwise it is of one load.
    pub is_by_figure: bool,
}

/// The compared figures: a sheet for the sweeps' main results and one for each load, or with many runs a sheet for
/// each figure.
pub fn figures(comparison: &Comparison) -> Figures {
    let shown: Vec<&Row> = comparison.figures.iter().filter(|row| is_shown(row, comparison)).collect();
    let is_by_figure = has_many_runs(comparison);
    let mut groups: Vec<Vec<&Row>> = Vec::new();
    for row in shown {
        match groups.iter_mut().find(|group| !is_by_figure && group[0].at == row.at) {
            Some(group) => group.push(row),
            None => groups.push(vec![row]),
        }
    }
    groups.sort_by_key(|group| !group[0].at.is_empty());
    let of_whole_runs = groups.iter().filter(|group| group[0].at.is_empty()).count();
    let has_sweep = groups.iter().flatten().any(|row| row.at.is_empty() && !row.figure.subject.is_quality());
    let sheet = |rows: &Vec<&Row>| {
        let mut notes = words::missing_figures(comparison, rows);
        if has_sweep && !rows[0].at.is_empty() {
            notes.push("A sweep’s figures here are interpolated between its two nearest steps.".into());
        }
        let layout = if is_by_figure { with_a_row_for_each_run } else { with_columns_for_each_run };
        layout(comparison, rows, notes.join(" "))
    };
    let mut main: Vec<Sheet> = groups.iter().map(sheet).collect();
    let rest = main.split_off((of_whole_runs + usize::from(!has_sweep)).min(main.len()));
    Figures { main, rest, is_by_figure }
}

/// Whether each run gets a row in the tables, in place of a column.
pub(super) fn has_many_runs(comparison: &Comparison) -> bool {
    comparison.runs.len() > MAX_RUNS_IN_COLUMNS
}

/// Whether a figure gets a row. Medians, p99s and the objectives' percentiles always do. Another percentile does only
/// if it alone shows a regression, and a share of failures only if there are any.
fn is_shown(row: &Row, comparison: &Comparison) -> bool {
    let shows_regression = |other: &Row| {
        (&other.at, other.figure.subject) == (&row.at, row.figure.subject)
            && other.figure.is_usual()
            && other.is_regression()
    };
    let has_failures = || {
        row.base
            .into_iter()
            .chain(row.runs.iter().flatten().map(|reading| reading.value))
            .any(|share| share > 0.0)
    };
    match row.figure.subject {
        subject if subject.is_share_of_failures() => has_failures(),
        _ if row.figure.is_usual() || comparison.has_objective_on(row.figure) => true,
        _ => row.is_regression() && !comparison.figures.iter().any(shows_regression),
    }
}

fn with_columns_for_each_run(comparison: &Comparison, rows: &[&Row], note: String) -> Sheet {
    let mut columns = vec![Head::words("Figure"), Head::figures(&base_name(comparison), "base")];
    for run in &comparison.runs {
        columns.extend(heads(Head::figures(&run.name, "")));
    }
    let line = |row: &&Row| Line {
        name: format!("{}, {}", words::figure_name(row.figure), words::unit(row)),
        is_total: false,
        cells: [value(row, row.base)]
            .into_iter()
            .chain(row.runs.iter().flat_map(|&run| cells(row, run)))
            .collect(),
    };
    let title = if rows[0].at.is_empty() { "Main results".into() } else { format!("At {}", rows[0].at) };
    Sheet::new(title, note, columns, rows.iter().map(line).collect())
}

fn with_a_row_for_each_run(comparison: &Comparison, rows: &[&Row], note: String) -> Sheet {
    let row = rows[0];
    let columns = [Head::words("Run")].into_iter().chain(heads(Head::figures("Value", words::unit(row))));
    let base = Line {
        name: format!("{} (base)", base_name(comparison)),
        is_total: true,
        cells: unchanged(value(row, row.base)).into(),
    };
    let runs = comparison.runs.iter().zip(&row.runs).map(|(run, &reading)| Line {
        name: run.name.clone(),
        is_total: false,
        cells: cells(row, reading).into(),
    });
    Sheet::new(words::row_name(row), note, columns.collect(), [base].into_iter().chain(runs).collect())
}

/// The headings of the four columns of [`cells`].
fn heads(value: Head) -> [Head; 4] {
    [value, Head::figures("Change", ""), Head::figures("Likely range", "of the change"), Head::words("")]
}

fn value(row: &Row, value: Option<f64>) -> Entry {
    Entry::Figure(if value.is_some() { words::value(row, value) } else { MISSING.into() })
}

/// The cells of a value that has no change to show.
fn unchanged(value: Entry) -> [Entry; 4] {
    [value, Entry::Figure(DASH.into()), Entry::Figure(DASH.into()), Entry::Words(String::new())]
}

/// A run's value, its change from the base, the interval of the change, and the word for the change.
fn cells(row: &Row, reading: Option<Reading>) -> [Entry; 4] {
    let Some(reading) = reading else { return unchanged(value(row, None)) };
    let (difference, word) = (words::difference(row, reading), words::change(row, reading).to_owned());
    let (difference, mark) = match reading.change {
        Change::Worse => (Entry::Miss(difference), Entry::Mark(word, Standing::Over)),
        Change::Unsettled | Change::UnsettledGain => {
            (Entry::Figure(difference), Entry::Mark(word, Standing::Widening))
        }
        Change::Better => (Entry::Figure(difference), Entry::Mark(word, Standing::Within)),
        Change::Within | Change::Unknown => (Entry::Figure(difference), Entry::Words(word)),
    };
    [value(row, Some(reading.value)), difference, Entry::Figure(words::interval(row, reading)), mark]
}
