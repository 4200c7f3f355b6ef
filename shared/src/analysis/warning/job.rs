//! Warnings about a distributed run, in which several tasks make the load.

use serde::{Deserialize, Serialize};

use crate::analysis::{Analysis, Steps, TaskReport};
use crate::base::stats::ratio;
use crate::log::event::Cause;
use crate::log::job::{Loss, Task};
use crate::summary::Summary;

/// A task stands out if it has this many times the errors that the other tasks' share would give it.
const ERROR_FACTOR: f64 = 2.0;
/// The excess of errors must also be this many standard deviations, so that it is not chance.
const ERROR_DEVIATIONS: f64 = 5.0;
/// Idle tasks matter from this share of a step's window.
const MIN_IDLE_SHARE: f64 = 0.01;

/// A warning about the tasks of a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum JobWarning {
    /// `task` was the first to be lost, and `others` more followed. Together they left `unrecorded` requests.
    TaskLost { task: Task, loss: Loss, others: usize, unrecorded: u64 },
    /// `share` of the requests of `task` failed, against `others_share` of the other tasks' requests.
    TaskErrors { task: Task, share: f64, others_share: f64 },
    /// In the steps with these indexes, tasks that had sent their part were idle for up to `share` of the time.
    IdleTasks { steps: Vec<usize>, share: f64 },
    /// One task used up its part of a limit, and so ended the run.
    SharedLimit,
}

pub(super) fn find(summary: &Summary, analysis: Analysis<'_>) -> impl Iterator<Item = JobWarning> {
    let ended_by_limit =
        matches!(summary.ended, Some(Cause::MaxRequests | Cause::MaxTotalTokens | Cause::MaxCost));
    let warnings = summary.is_job().then(|| {
        [
            lost_task(analysis.tasks),
            failing_task(analysis.tasks),
            idle_tasks(summary, analysis.steps),
            ended_by_limit.then_some(JobWarning::SharedLimit),
        ]
    });
    warnings.into_iter().flatten().flatten()
}

fn lost_task(tasks: &[TaskReport]) -> Option<JobWarning> {
    let losses = || tasks.iter().filter_map(|report| Some((&report.task, report.lost.as_ref()?)));
    let (task, loss) = losses().min_by_key(|(_, loss)| loss.since)?;
    Some(JobWarning::TaskLost {
        task: task.clone(),
        loss: loss.clone(),
        others: losses().count() - 1,
        unrecorded: losses().map(|(_, loss)| loss.unrecorded).fold(0, u64::saturating_add),
    })
}

fn failing_task(tasks: &[TaskReport]) -> Option<JobWarning> {
    let total = |count: fn(&TaskReport) -> u64| tasks.iter().map(|task| count(task) as f64).sum::<f64>();
    let error_share = |task: &TaskReport| ratio(task.errors as f64, task.requests as f64).unwrap_or(0.0);
    let worst = tasks.iter().max_by(|a, b| error_share(a).total_cmp(&error_share(b)))?;
    let (errors, requests) = (worst.errors as f64, worst.requests as f64);
    let others_share = ratio(total(|task| task.errors) - errors, total(|task| task.requests) - requests)?;
    let expected = others_share * requests;
    let stands_out =
        errors >= ERROR_FACTOR * expected && errors > expected + ERROR_DEVIATIONS * (expected + 1.0).sqrt();
    stands_out.then(|| JobWarning::TaskErrors {
        task: worst.task.clone(),
        share: error_share(worst),
        others_share,
    })
}

/// In one process, any free user sends the next of a step's `--requests`. In a job each task has its own part of
/// them, so a fast task can be idle while a slow one goes on.
fn idle_tasks(summary: &Summary, steps: &Steps) -> Option<JobWarning> {
    let counted = steps
        .iter()
        .enumerate()
        .filter(|(_, step)| summary.setup.counts_requests && !step.kind.is_open() && step.whole);
    let shares = counted.filter_map(|(index, _)| Some((index, idle_share(summary, index)?)));
    let (steps, shares): (Vec<usize>, Vec<f64>) =
        shares.filter(|&(_, share)| share >= MIN_IDLE_SHARE).unzip();
    Some(JobWarning::IdleTasks { steps, share: shares.into_iter().reduce(f64::max)? })
}

/// The share of all tasks' time in a step that lies between a task's last reply and the step's last request.
fn idle_share(summary: &Summary, index: usize) -> Option<f64> {
    let step = &summary.steps[index];
    let last_due = step.samples().map(|sample| sample.due).max()?;
    let ends: Vec<_> =
        summary.tasks.values().filter_map(|task| task.last_ends.get(&(index as u32))).collect();
    let task_seconds = ends.len() as f64 * summary.window(step).as_secs_f64();
    // Users who think, or wait for `max_rate`, leave a gap between any two of a task's requests.
    let usual_gap = task_seconds / step.samples().count() as f64;
    let idle_seconds =
        ends.iter().map(|&&end| (last_due.saturating_sub(end).as_secs_f64() - usual_gap).max(0.0));
    ratio(idle_seconds.sum(), task_seconds)
}
