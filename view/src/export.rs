//! A report in other tools' formats: a file a format. The page itself is made by the runner.

mod csv;
mod junit;
mod markdown;
pub mod vllm;

use loadline_shared::keywords;
use loadline_shared::plan::slo::Slo;
use loadline_shared::report::Report;
use loadline_shared::report::snapshot::Snapshot;

pub use self::markdown::comparison as comparison_markdown;
use crate::words;

keywords! {
    pub enum Format: "a format to export" {
        Html = "html",
        Csv = "csv",
        Markdown = "markdown",
        Junit = "junit",
        Vllm = "vllm",
    }
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Html => "html",
            Self::Csv => "csv",
            Self::Markdown => "md",
            Self::Junit => "xml",
            Self::Vllm => "json",
        }
    }
}

/// The answer as plain text, which a page shows where its script cannot run.
pub fn plain(run: &Snapshot, report: &Report) -> String {
    let slos = words::slos(report, Slo::brief).map(|slo| ("SLO", slo));
    let warnings =
        words::warnings(report).into_iter().map(|warning| ("Warning", warning.message.replace('\n', " ")));
    let lines = words::answer(report)
        .into_iter()
        .chain(slos)
        .chain(warnings)
        .map(|(label, text)| format!("{label:<11}{text}\n"));
    format!(
        "{}\n\n{}\n\n{}",
        words::title(&run.summary.setup),
        words::headline(report),
        lines.collect::<String>()
    )
}

/// `report` is of `run`, under any objectives. `None` for HTML, which needs the app's bundle.
/// A format that holds one step alone has `step`, if one is named.
pub fn text(format: Format, run: &Snapshot, report: &Report, step: Option<usize>) -> Option<String> {
    match format {
        Format::Html => None,
        Format::Csv => Some(csv::write(report)),
        Format::Markdown => Some(markdown::write(run, report)),
        Format::Junit => Some(junit::write(run, report)),
        Format::Vllm => Some(vllm::write(run, report, step)),
    }
}
