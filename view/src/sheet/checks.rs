//! The steps that checked a sweep's model: what the model predicts for their requests, and what was measured.

use loadline_shared::analysis::model_report::Check;
use loadline_shared::report::Report;

use super::{Entry, Head, Line, Sheet};
use crate::words::{load, subject, with_class};

/// The sheet with a row for each objective in each check. If the sweep had no checks, the rows are of its other steps.
/// `None` unless the steps agree with a model that covers the objectives.
pub fn checks(report: &Report) -> Option<Sheet> {
    let all = &report.model.as_ref()?.checks;
    let has_checks = all.iter().any(|check| report.steps[check.step].refines);
    let line = |check: &Check| {
        let step = &report.steps[check.step];
        let difference = (check.measured_ms / check.predicted_ms - 1.0) * 100.0;
        let cells = vec![
            Entry::Words(load(step)),
            Entry::Words(with_class(report, subject(check.objective), &check.class)),
            Entry::figure(Some(check.predicted_ms)),
            Entry::figure(Some(check.measured_ms)),
            Entry::Figure(if difference.is_finite() { format!("{difference:+.1}") } else { String::new() }),
        ];
        Line { name: step.name.clone(), is_total: false, cells }
    };
    let rows: Vec<Line> =
        all.iter().filter(|check| report.steps[check.step].refines == has_checks).map(line).collect();
    let columns = vec![
        Head::words("Step"),
        Head::words("Load"),
        Head::words("Objective"),
        Head::figures("Predicted", "ms"),
        Head::figures("Measured", "ms"),
        Head::figures("Difference", "%"),
    ];
    let note = "The model replays the same requests at the same times. Most checks are chosen so that a few requests \
                miss a limit, so they may fail at a load that passes in the long run.";
    (!rows.is_empty()).then(|| Sheet::new("Checks of the model".into(), note, columns, rows))
}
