//! The JSON documents of a report, a comparison, a tune and a prediction, in which warnings and the diagnosis are in words.

use loadline_shared::FORMAT;
use loadline_shared::log::warning::WarningText;
use loadline_shared::report::Report;
use loadline_shared::report::compare::Comparison;
use loadline_shared::report::prediction::Prediction;
use loadline_shared::report::ranking::{Place, Standing};
use loadline_shared::tune::Tune;
use serde::Serialize;
use serde_json::json;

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

/// Writes a tune as `tune --json` prints it. `path_of` gives the path of a file in the tune's folder.
pub fn tune(tune: &Tune, is_running: bool, path_of: impl Fn(&str) -> String) -> String {
    let ranking = tune.ranking();
    let candidate = |standing: &Standing| {
        let (candidate, has_failed) = (&tune.candidates[standing.index], standing.status == Place::Failed);
        let (failure, load) = (candidate.failure.as_ref(), standing.load);
        json!({
            "settings": standing.settings,
            "status": standing.status,
            "run": candidate.runs().last().map(&path_of),
            "slo_load": load.filter(|_| ranking.has_slo),
            "capacity": load.filter(|_| !ranking.has_slo),
            "score": standing.score,
            "gpus": standing.cost.gpus,
            "cost_per_hour": standing.cost.cost_per_hour,
            "command": candidate.command,
            "runs": candidate.runs().map(&path_of).collect::<Vec<_>>(),
            "error": has_failed.then(|| words::tune::problem(candidate)),
            "log": failure.map(|failure| failure.log.join("\n")),
        })
    };
    let mut standings: Vec<&Standing> = ranking.standings.iter().collect();
    standings.sort_by_key(|standing| standing.index);
    let document = json!({
        "format": FORMAT,
        "best": ranking.best().map(|best| &best.settings),
        "command": words::tune::command(tune, &ranking),
        "ended_by": tune.ending,
        "by": ranking.by,
        "basis": ranking.basis,
        "candidates": standings.into_iter().map(candidate).collect::<Vec<_>>(),
        "warnings": words::tune::warnings(tune, &ranking, is_running),
    });
    format!("{document:#}")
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
