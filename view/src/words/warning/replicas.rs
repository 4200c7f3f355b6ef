//! The words for warnings about one of several replicas.

use loadline_shared::analysis::replicas::ReplicaWarning;
use loadline_shared::base::format::{ms, number, percent};
use loadline_shared::log::warning::WarningText;
use loadline_shared::report::Report;

use crate::words::at_load;

/// The warning in a few words: `gpu-2:8000 takes 2.01 times as long as the others`.
pub(in crate::words) fn finding(warning: &ReplicaWarning) -> String {
    match warning {
        ReplicaWarning::Slow { name, median_ms, others_ms, .. } => {
            format!("{name} takes {} times as long as the others", number(median_ms / others_ms))
        }
        ReplicaWarning::Failing { name, share, .. } => {
            format!("{name} fails {} of its requests", percent(*share))
        }
    }
}

pub(super) fn text(warning: &ReplicaWarning, report: &Report) -> WarningText {
    let (code, evidence, remedy) = match *warning {
        ReplicaWarning::Slow { step, median_ms, others_ms, .. } => (
            "slow_replica",
            format!(
                "its median E2EL is {} against {} {}",
                ms(median_ms),
                ms(others_ms),
                at_load(&report.steps[step])
            ),
            "Every replica gets the same load, so the slowest limits them all. Measure it alone, and compare its settings and its GPU with another’s. Near capacity, chance alone can give one replica a longer queue.",
        ),
        ReplicaWarning::Failing { others_share, .. } => (
            "failing_replica",
            format!("the others fail {} of theirs", percent(others_share)),
            "Look at its log. Its failures count in the figures of the whole run.",
        ),
    };
    WarningText::new(code, &format!("The replica {}: {evidence}.", finding(warning)), remedy)
}
