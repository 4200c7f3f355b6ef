//! The JSON documents of a report and of a comparison, in which warnings and the diagnosis are in words.

use loadline_shared::log::warning::WarningText;
use loadline_shared::report::Report;
use loadline_shared::report::compare::Comparison;

use crate::words::{self, DiagnosisText};

/// The contents of `report.json`.
pub type ReportJson = Report<WarningText, DiagnosisText>;

/// Writes `report.json`.
pub fn report(report: &Report) -> String {
    let document: ReportJson =
        report.clone().with_findings(words::warnings(report), words::diagnosis(report));
    serde_json::to_string_pretty(&document).expect("a report has only text keys")
}

/// Reads the figures in `report.json`. The result lacks the warnings and the diagnosis, which the file has only in words.
pub fn read_figures(json: &[u8]) -> Option<Report> {
    let document: ReportJson = serde_json::from_slice(json).ok()?;
    Some(document.with_findings(Vec::new(), None))
}

/// Writes a comparison as `compare --json` prints it.
pub fn comparison(comparison: &Comparison) -> String {
    let (warnings, obstacle) = (words::compare::warnings(comparison), words::compare::obstacle(comparison));
    let document = comparison.clone().with_findings(warnings, obstacle);
    serde_json::to_string_pretty(&document).expect("a comparison has only text keys")
}
