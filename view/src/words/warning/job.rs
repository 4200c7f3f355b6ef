//! The words for warnings about a distributed run.

use loadline_shared::analysis::warning::job::JobWarning;
use loadline_shared::base::format::{count, percent};
use loadline_shared::log::warning::WarningText;
use loadline_shared::report::Report;

use super::at_steps;

pub(super) fn text(warning: &JobWarning, report: &Report) -> WarningText {
    match warning {
        JobWarning::TaskLost { task, loss, others, unrecorded } => {
            let others = if *others > 0 {
                format!(" In total, {} were lost.", count(*others as u64 + 1, "task"))
            } else {
                String::new()
            };
            let observation = format!("Task {} on {} was lost: {}.{others}", task.rank, task.host, loss.why);
            let remedy = format!(
                "The records lack at least {} in flight at that time. Steps that may have included one are invalid. The other steps are valid.",
                count(*unrecorded, "request")
            );
            WarningText::new("task_lost", &observation, &remedy)
        }
        JobWarning::TaskErrors { task, share, others_share } => {
            let observation = format!(
                "Task {} on {} saw {} of its requests fail, compared with {} in the other tasks.",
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
                "tasks that had sent their share of the requests were idle for up to {} of the time",
                percent(*share)
            );
            let remedy = "Fewer users were active than planned, so the throughput is too low. Use --duration instead of --requests.";
            WarningText::new("idle_tasks", &at_steps(report, steps, &idle), remedy)
        }
        JobWarning::SharedLimit => WarningText::new(
            "shared_limit",
            "The run’s limit was divided among the tasks.",
            "The run ends when the first task has used up its share, so it may have used less than the whole limit.",
        ),
    }
}
