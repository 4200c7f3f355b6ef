//! The words for warnings about one of several replicas.

use loadline_shared::analysis::replicas::{Fault, ReplicaWarning};
use loadline_shared::analysis::warning::Warning;
use loadline_shared::base::format::{ms, number, percent};
use loadline_shared::log::warning::WarningText;
use loadline_shared::report::Report;

use crate::words::at_load;

/// The findings about a run's replicas, each in a few words: `gpu-2:8000 takes 2.01 times as long as the others`.
pub(in crate::words) fn findings(report: &Report) -> Vec<String> {
    let about_replicas = report.warnings.iter().filter_map(|warning| match warning {
        Warning::Replica(warning) => Some(finding(warning)),
        _ => None,
    });
    about_replicas.collect()
}

fn finding(warning: &ReplicaWarning) -> String {
    match warning {
        ReplicaWarning::Slow { name, median_ms, others_ms, .. } => {
            format!("{name} takes {} times as long as the others", number(median_ms / others_ms))
        }
        ReplicaWarning::Faulty { name, fault, share, .. } => {
            let share = percent(*share);
            match fault {
                Fault::Failed => format!("{name} fails {share} of its requests"),
                Fault::Degenerate => {
                    format!("{name} sends degenerate text in {share} of its checked replies")
                }
                Fault::Wrong => format!("{name} is wrong in {share} of its graded replies"),
            }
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
        ReplicaWarning::Faulty { fault: Fault::Failed, others_share, .. } => (
            "failing_replica",
            format!("the others fail {} of theirs", percent(others_share)),
            "Look at its log. Its failures count in the figures of the whole run.",
        ),
        ReplicaWarning::Faulty { fault: Fault::Degenerate | Fault::Wrong, others_share, .. } => (
            "wrong_replica",
            format!("among the others, that share is {}", percent(others_share)),
            "Compare its weights, its chat template and its settings with another’s. Its replies count in the figures of the whole run.",
        ),
    };
    WarningText::new(code, &format!("The replica {}: {evidence}.", finding(warning)), remedy)
}
