//! The detailed tables of a step, a batch, a comparison, a ranking or a prediction, which the terminal, the pages and Markdown share.

mod batch;
mod cache;
mod checks;
pub mod compare;
pub mod examples;
mod first_token;
pub mod prediction;
pub mod ranking;
mod requests;
mod streaming;
mod tasks;

use loadline_shared::analysis::StepReport;
use loadline_shared::base::format::{DASH, column_number};
use loadline_shared::base::stats::Distribution;
use loadline_shared::report::Report;

pub use self::batch::batch;
pub use self::cache::cache;
pub use self::checks::checks;
pub use self::first_token::first_token;
use self::requests::slowest;
pub use self::requests::splits;
pub use self::streaming::streaming;
pub use self::tasks::tasks;
use crate::words;

/// Who timed a figure that a page measured while it replayed a request.
const THIS_BROWSER: &str = "This browser";

/// A table with a title and a note.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Sheet {
    /// The title above the table.
    pub title: String,
    /// An explanation of the table, which may be empty.
    pub note: String,
    /// The column headings. The first stands over the rows' names.
    pub columns: Vec<Head>,
    /// The rows, in display order.
    pub rows: Vec<Line>,
}

/// A column heading.
#[derive(Debug, Clone, PartialEq)]
pub struct Head {
    /// The name of the column.
    pub name: String,
    /// The unit, or another short qualifier, which may be empty.
    pub unit: String,
    /// Whether the column holds words rather than figures.
    pub is_text: bool,
}

/// A row of a sheet.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Line {
    /// The first cell. Within one of a step's sheets, each row's name is unique.
    pub name: String,
    /// Whether the row is emphasised, as a total is among its parts.
    pub is_total: bool,
    /// The cells after the name.
    pub cells: Vec<Entry>,
}

/// A cell of a sheet.
#[derive(Debug, Clone, PartialEq)]
pub enum Entry {
    /// Ordinary text.
    Words(String),
    /// Text that matters less than the figures.
    Aside(String),
    /// A formatted number.
    Figure(String),
    /// A formatted number that is bad news, such as negative headroom.
    Miss(String),
    /// A stage's ceiling, which the user can edit on a page.
    Ceiling(String),
    /// The share of a limit that is used, and its status.
    Use(f64, Standing),
    /// A word in the colour, and with the icon, of a status.
    Mark(String, Standing),
}

/// The status of a figure against its limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// The figure is within its limit.
    Within,
    /// The figure needs attention: its tail is widening, or its change is unsettled.
    Widening,
    /// The figure exceeds its limit.
    Over,
}

impl Standing {
    /// The word that a table shows for the status.
    pub fn word(self) -> &'static str {
        match self {
            Self::Within => "Within",
            Self::Widening => "Tail growing",
            Self::Over => "Over",
        }
    }
}

impl Head {
    /// The name and the unit on one line.
    pub fn label(&self) -> String {
        if self.unit.is_empty() { self.name.clone() } else { format!("{} ({})", self.name, self.unit) }
    }

    fn words(name: &str) -> Self {
        Self { name: name.into(), unit: String::new(), is_text: true }
    }

    fn figures(name: &str, unit: impl Into<String>) -> Self {
        Self { name: name.into(), unit: unit.into(), is_text: false }
    }
}

impl Entry {
    fn figure(value: Option<f64>) -> Self {
        Self::Figure(value.map_or(DASH.into(), column_number))
    }

    /// Two cells: the headroom under `limit`, and the share of `limit` that is used.
    fn against(observed: Option<f64>, limit: Option<f64>, within: Standing) -> [Self; 2] {
        match observed.zip(limit) {
            None => [Self::figure(None), Self::Words(String::new())],
            Some((observed, limit)) if observed > limit => {
                [Self::Miss(column_number(limit - observed)), Self::Use(observed / limit, Standing::Over)]
            }
            Some((observed, limit)) => {
                [Self::figure(Some(limit - observed)), Self::Use(observed / limit, within)]
            }
        }
    }

    pub(crate) fn text(&self) -> String {
        match self {
            Self::Words(text)
            | Self::Aside(text)
            | Self::Figure(text)
            | Self::Miss(text)
            | Self::Mark(text, _)
            | Self::Ceiling(text) => text.clone(),
            Self::Use(share, standing) => format!("{} ({:.0}% used)", standing.word(), share * 100.0),
        }
    }

    /// Whether the cell has nothing to show.
    pub fn is_blank(&self) -> bool {
        !matches!(self, Self::Ceiling(_)) && ["", DASH].contains(&self.text().as_str())
    }
}

impl Sheet {
    /// Makes a sheet, and drops the columns in which every cell is blank.
    fn new(title: String, note: impl Into<String>, mut columns: Vec<Head>, mut rows: Vec<Line>) -> Self {
        for index in (1..columns.len()).rev() {
            if rows.iter().all(|row| row.cells[index - 1].is_blank()) {
                columns.remove(index);
                rows.iter_mut().for_each(|row| drop(row.cells.remove(index - 1)));
            }
        }
        Self { title, note: note.into(), columns, rows }
    }

    /// The sheet as plain text: each column's name and unit, and the rows.
    pub fn text(&self) -> (Vec<(String, String)>, Vec<Vec<String>>) {
        let heads = self.columns.iter().map(|head| (head.name.clone(), head.unit.clone()));
        let row =
            |row: &Line| [row.name.clone()].into_iter().chain(row.cells.iter().map(Entry::text)).collect();
        (heads.collect(), self.rows.iter().map(row).collect())
    }
}

fn title(what: &str, report: &Report, step: &StepReport, class: &str) -> String {
    let load = if report.steps.has_several_classes() {
        words::load_of_class(step, class)
    } else {
        words::load(step)
    };
    format!("{what} at {load}")
}

/// The sheets of one class in the step at `index`, without the empty ones.
pub fn all(report: &Report, index: usize, class: &str) -> Vec<Sheet> {
    let step = &report.steps[index];
    let budget =
        Some(first_token(report, step, class, &[], None)).filter(|_| !step.classes[class].budget.is_empty());
    budget.into_iter().chain(after_budget(report, index, class, None)).collect()
}

/// The sheets of [`all`] that follow the latency budget. `rendering` is what a page has measured of its browser.
pub fn after_budget(
    report: &Report,
    index: usize,
    class: &str,
    rendering: Option<Distribution>,
) -> Vec<Sheet> {
    let step = &report.steps[index];
    let all = [streaming(report, step, class, rendering)]
        .into_iter()
        .chain(cache(report, step, class))
        .chain(splits(report, step, class))
        .chain([slowest(report, step, class)]);
    all.filter(|sheet| !sheet.rows.is_empty()).collect()
}
