//! The tables of a step, a batch or a comparison, for the terminal, pages and Markdown alike.

mod batch;
pub mod compare;
mod first_token;
mod requests;
mod streaming;
mod tasks;

use loadline_shared::analysis::StepReport;
use loadline_shared::base::format::{DASH, column_number};
use loadline_shared::report::Report;

pub use self::batch::batch;
pub use self::first_token::first_token;
pub use self::requests::{slowest, splits};
pub use self::streaming::streaming;
pub use self::tasks::tasks;
use crate::words;

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Sheet {
    pub title: String,
    pub note: String,
    /// The first is that of the rows' names.
    pub columns: Vec<Head>,
    pub rows: Vec<Line>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Head {
    pub name: String,
    pub unit: String,
    /// It holds words, and not figures.
    pub is_text: bool,
}

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Line {
    /// In a step's sheets, no two rows have the same.
    pub name: String,
    /// It stands for a whole, and not for one of its parts.
    pub is_total: bool,
    pub cells: Vec<Entry>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Entry {
    Words(String),
    /// Words that matter less than the figures.
    Aside(String),
    Figure(String),
    Miss(String),
    /// A stage's own, which a page lets be edited.
    Ceiling(String),
    /// The share of a limit that is used, and how that stands.
    Use(f64, Standing),
    /// A word, in the colour and with the sign of a standing.
    Mark(String, Standing),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Within,
    Widening,
    Over,
}

impl Standing {
    pub fn word(self) -> &'static str {
        match self {
            Self::Within => "Within",
            Self::Widening => "Widening",
            Self::Over => "Over",
        }
    }
}

impl Head {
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

    /// The headroom under a limit, and the share of it that is used.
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
            Self::Use(share, standing) => format!("{}, {:.0}%", standing.word(), share * 100.0),
        }
    }

    fn is_blank(&self) -> bool {
        !matches!(self, Self::Ceiling(_)) && ["", DASH].contains(&self.text().as_str())
    }
}

impl Sheet {
    /// Without the columns that have nothing to show.
    fn new(title: String, note: impl Into<String>, mut columns: Vec<Head>, mut rows: Vec<Line>) -> Self {
        for nth in (1..columns.len()).rev() {
            if rows.iter().all(|row| row.cells[nth - 1].is_blank()) {
                columns.remove(nth);
                rows.iter_mut().for_each(|row| drop(row.cells.remove(nth - 1)));
            }
        }
        Self { title, note: note.into(), columns, rows }
    }

    /// As plain text: the name and unit of each column, and the rows.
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

/// Those that have something to show of one class in the step at `index`.
pub fn all(report: &Report, index: usize, class: &str) -> Vec<Sheet> {
    let step = &report.steps[index];
    let budget =
        Some(first_token(report, step, class, &[])).filter(|_| !step.classes[class].budget.is_empty());
    budget.into_iter().chain(later(report, index, class)).collect()
}

/// The same without the first-token worksheet.
pub fn later(report: &Report, index: usize, class: &str) -> Vec<Sheet> {
    let step = &report.steps[index];
    let all = [streaming(report, step, class)]
        .into_iter()
        .chain(splits(report, step, class))
        .chain([slowest(report, step, class)]);
    all.filter(|sheet| !sheet.rows.is_empty()).collect()
}
