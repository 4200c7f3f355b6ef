//! What can go wrong only where several tasks make the load.

use super::steps::at_steps;
use crate::analysis::{StepReport, TaskReport};
use crate::base::format::{count, number, percent};
use crate::base::stats::ratio;
use crate::log::event::Cause;
use crate::log::warning::Warning;
use crate::report::Report;
use crate::summary::{StepSummary, Summary};

/// A task stands out if it fails twice as often as the others, and by so many deviations.
const DEVIATIONS: f64 = 5.0;
/// Of a window.
const LEAST_IDLE_SHARE: f64 = 0.01;

pub(super) fn all(summary: &Summary, report: &Report) -> impl Iterator<Item = Warning> {
    let found = || [lost(report), failing(report), idle(summary, report), spent_share(summary)];
    summary.is_job().then(found).into_iter().flatten().flatten()
}

/// Of several, it tells of the first to go.
fn lost(report: &Report) -> Option<Warning> {
    let all = || report.tasks.iter().filter_map(|own| Some((&own.task, own.lost.as_ref()?)));
    let (task, loss) = all().min_by_key(|(_, loss)| loss.since)?;
    let others = match all().count() as u64 - 1 {
        0 => String::new(),
        more => format!(" So went {} more.", number(more as f64)),
    };
    let seen = format!("Task {} on {} was lost: {}.{others}", task.rank, task.host, loss.why);
    let remedy = format!(
        "The records lack {} or more that were in flight. Each step that may have had one is invalid, and the others stand.",
        count(all().map(|(_, loss)| loss.unrecorded).fold(0, u64::saturating_add), "request")
    );
    Some(Warning::new("task_lost", &seen, &remedy))
}

fn failing(report: &Report) -> Option<Warning> {
    let sum = |of: fn(&TaskReport) -> u64| report.tasks.iter().map(|own| of(own) as f64).sum::<f64>();
    let share = |own: &TaskReport| ratio(own.errors as f64, own.requests as f64).unwrap_or(0.0);
    let worst = report.tasks.iter().max_by(|a, b| share(a).total_cmp(&share(b)))?;
    let (errors, requests) = (worst.errors as f64, worst.requests as f64);
    let usual = ratio(sum(|own| own.errors) - errors, sum(|own| own.requests) - requests)?;
    let expected = usual * requests;
    (errors >= 2.0 * expected && errors > expected + DEVIATIONS * (expected + 1.0).sqrt()).then(|| {
        let seen = format!(
            "Task {} on {} saw {} of its requests fail, and the other tasks {}.",
            worst.task.rank,
            worst.task.host,
            percent(share(worst)),
            percent(usual)
        );
        let remedy = "They count against the server, but the cause may be that machine’s network or API key.";
        Warning::new("task_errors", &seen, remedy)
    })
}

/// In one process, any free user sends the next request of a count. In a job, each task has its own part of it.
fn idle(summary: &Summary, report: &Report) -> Option<Warning> {
    let share = |index: usize, step: &StepSummary| {
        let last_due = step.samples().map(|sample| sample.due).max()?;
        let ends: Vec<_> =
            summary.tasks.values().filter_map(|own| own.last_ends.get(&(index as u32))).collect();
        let in_all = ends.len() as f64 * summary.window(step).as_secs_f64();
        // Users who think, or wait for `max_rate`, leave a gap between any two of a task's requests.
        let gap = in_all / step.samples().count() as f64;
        let idle = ends.iter().map(|&&end| (last_due.saturating_sub(end).as_secs_f64() - gap).max(0.0));
        ratio(idle.sum(), in_all)
    };
    let each = report.steps.iter().zip(&summary.steps).enumerate();
    let uneven: Vec<(&StepReport, f64)> = each
        .filter(|(_, (step, _))| summary.setup.counts_requests && !step.kind.is_open() && step.whole)
        .filter_map(|(index, (step, measured))| Some((step, share(index, measured)?)))
        .filter(|&(_, share)| share >= LEAST_IDLE_SHARE)
        .collect();
    let worst = uneven.iter().map(|&(_, share)| share).reduce(f64::max)?;
    at_steps(
        uneven.iter().map(|&(step, _)| step),
        "idle_tasks",
        &format!(
            "tasks that had sent their part of --requests were idle for up to {} of the time",
            percent(worst)
        ),
        "Fewer users were at work than planned, so throughput reads low. Size the step with --duration.",
    )
}

fn spent_share(summary: &Summary) -> Option<Warning> {
    matches!(summary.ended, Some(Cause::MaxRequests | Cause::MaxTotalTokens)).then(|| {
        let remedy = "The first to use up its own ends the run, so the others may have had some left.";
        Warning::new("shared_limit", "Each task had a part of the limit.", remedy)
    })
}
