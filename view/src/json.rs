//! The JSON documents of a report, a comparison and a prediction, in which warnings and the diagnosis are in words.

use loadline_shared::FORMAT;
use loadline_shared::log::warning::WarningText;
use loadline_shared::report::Report;
use loadline_shared::report::compare::Comparison;
use loadline_shared::report::prediction::Prediction;
use serde::Serialize;

use crate::edit::Check;
use crate::words::prediction::ExtrapolationText;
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

/// Writes a prediction as `predict --json` prints it.
pub fn prediction(prediction: &Prediction, check: &Check) -> String {
    #[derive(Serialize)]
    struct Document<'a> {
        format: u32,
        predicted: bool,
        #[serde(flatten)]
        prediction: &'a Prediction,
        extrapolates: Vec<ExtrapolationText>,
        check: &'a Check,
    }
    let extrapolates = words::prediction::extrapolations(prediction);
    let document = Document { format: FORMAT, predicted: true, prediction, extrapolates, check };
    serde_json::to_string_pretty(&document).expect("a prediction has only text keys")
}
