//! The words for warnings about a distributed run.

use loadline_shared::analysis::warning::job::JobWarning;
use loadline_shared::base::format::{count, number, percent};
use loadline_shared::log::warning::WarningText;
use loadline_shared::report::Report;

use super::at_steps;

pub(super) fn text(warning: &JobWarning, report: &Report) -> WarningText {
    match warning {
        JobWarning::TaskLost { task, loss, others, unrecorded } => {
            let others = if *others > 0 {
                format!(" So went {} more.", number(*others as f64))
            } else {
                String::new()
            };
            let observation = format!("Task {} on {} was lost: {}.{others}", task.rank, task.host, loss.why);
            let remedy = format!(
                "The records lack {} or more that were in flight. Each step that may have had one is invalid, and the others stand.",
                count(*unrecorded, "request")
            );
            WarningText::new("task_lost", &observation, &remedy)
        }
        JobWarning::TaskErrors { task, share, others_share } => {
            let observation = format!(
                "Task {} on {} saw {} of its requests fail, and the other tasks {}.",
                task.rank,
                task.host,
                percent(*share),
                percent(*others_share)
            );
            let remedy =
                "They count against the server, but the cause may be that machine’s network or API key.";
            WarningText::new("task_errors", &observation, remedy)
        }
        JobWarning::IdleTasks { steps, share } => {
            let idle = format!(
                "tasks that had sent their part of --requests were idle for up to {} of the time",
                percent(*share)
            );
            let remedy = "Fewer users were at work than planned, so throughput reads low. Size the step with --duration.";
            WarningText::new("idle_tasks", &at_steps(report, steps, &idle), remedy)
        }
        JobWarning::SharedLimit => WarningText::new(
            "shared_limit",
            "Each task had a part of the limit.",
            "The first to use up its own ends the run, so the others may have had some left.",
        ),
    }
}
