//! A report in other tools' formats, with one module for each format. The runner makes the HTML page and Parquet.

mod csv;
mod junit;
mod markdown;
pub mod vllm;

use loadline_shared::keywords;
use loadline_shared::plan::slo::Slo;
use loadline_shared::report::Report;
use loadline_shared::report::snapshot::Snapshot;

pub use self::markdown::comparison as comparison_markdown;
use crate::words::{self, LABEL_WIDTH};

keywords! {
    /// A format in which a report can be exported.
    pub enum Format: "a format to export" {
        /// A self-contained page.
        Html = "html",
        /// A row for each step, for a spreadsheet.
        Csv = "csv",
        /// A summary for a pull request or a CI job.
        Markdown = "markdown",
        /// JUnit XML, for a CI system's test report.
        Junit = "junit",
        /// One step, as `vllm bench serve --save-result` writes it.
        Vllm = "vllm",
        /// A row for each request, for DuckDB or pandas.
        Parquet = "parquet",
    }
}

impl Format {
    /// The extension of a file in this format, without the dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Html => "html",
            Self::Csv => "csv",
            Self::Markdown => "md",
            Self::Junit => "xml",
            Self::Vllm => "json",
            Self::Parquet => "parquet",
        }
    }
}

/// The result as plain text, which a saved page shows if its script cannot run.
pub fn plain(run: &Snapshot, report: &Report) -> String {
    let slos = words::slos(report, Slo::brief).map(|slo| ("SLO", slo));
    let warnings =
        words::warnings(report).into_iter().map(|warning| ("Warning", warning.message.replace('\n', " ")));
    let lines = words::answer(report)
        .into_iter()
        .chain(words::details(report))
        .chain(slos)
        .chain(warnings)
        .map(|(label, text)| format!("{label:<LABEL_WIDTH$}{text}\n"));
    let title = words::title(&run.summary.setup);
    format!("{title}\n\n{}\n\n{}", words::headline(report), lines.collect::<String>())
}

/// Writes `report`, which is `run` judged against any objectives. `None` for HTML, which needs the app's bundle,
/// and for Parquet, which needs the run's records.
///
/// The vLLM format holds a single step: `step` if that is given, or else [`vllm::chosen_step`].
pub fn text(format: Format, run: &Snapshot, report: &Report, step: Option<usize>) -> Option<String> {
    match format {
        Format::Html | Format::Parquet => None,
        Format::Csv => Some(csv::write(report)),
        Format::Markdown => Some(markdown::write(run, report)),
        Format::Junit => Some(junit::write(run, report)),
        Format::Vllm => Some(vllm::write(run, report, step)),
    }
}
