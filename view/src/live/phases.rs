//! The phases of a run: which are done, which is under way, and which are to come.

use std::time::Duration;

use loadline_shared::analysis::StepReport;
use loadline_shared::base::format::{count, milliseconds, number};
use loadline_shared::load::rounds::batch_rounds;
use loadline_shared::log::batch::Round;
use loadline_shared::log::step::StepKind;
use loadline_shared::plan::{Peak, Plan, RunKind, Variant};
use loadline_shared::report::Report;
use loadline_shared::summary::Summary;
use serde::{Deserialize, Serialize};

use crate::words::load;

/// One phase of a run, such as the ramp of a sweep or one engine of a batch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    /// The name, with the progress if the steps can be counted: `Steps: 2 of 6`.
    pub name: String,
    /// What the phase will do, is doing or has found.
    pub note: String,
    /// How far the phase has got.
    pub state: PhaseState,
}

/// The progress of a phase.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum PhaseState {
    /// The phase is over, or was not needed.
    Done,
    /// The phase is running, with the share that is done if that is known.
    Now(Option<f64>),
    /// The phase has not begun.
    Later,
}

/// A phase, with its steps so far.
struct PhaseSteps<'a> {
    name: &'static str,
    purpose: &'static str,
    steps: Vec<&'a StepReport>,
    planned: Option<usize>,
}

/// The phases of a run, in order. `left` is the expected time until the run ends.
pub(super) fn all(plan: &Plan, summary: &Summary, report: &Report, left: Option<Duration>) -> Vec<Phase> {
    if plan.is_batch() {
        return engines(plan, summary);
    }
    let groups = groups(plan, report);
    let current = groups.iter().rposition(|group| !group.steps.is_empty()).unwrap_or(0);
    // Outside a sweep there is only one phase, so its progress is that of the run's time.
    let share = |begun: usize, planned: usize| match plan.is_sweep() {
        true => Some(share_of_steps(begun, planned)),
        false => left
            .map(|left| summary.latest.div_duration_f64(summary.latest + left))
            .filter(|share| share.is_finite()),
    };
    let phase = |(index, group): (usize, &PhaseSteps<'_>)| {
        let PhaseSteps { name, purpose, ref steps, planned } = *group;
        let (name, note, state) = match (steps.last(), planned) {
            (Some(step), Some(planned)) if index == current => (
                format!("{name}: {} of {planned}", steps.len()),
                activity(summary, step),
                PhaseState::Now(share(steps.len(), planned)),
            ),
            (Some(step), None) if index == current => {
                (name.into(), activity(summary, step), PhaseState::Now(None))
            }
            (Some(step), _) => (name.into(), outcome(report, step, steps.len()), PhaseState::Done),
            (None, _) if index < current => (name.into(), "Not needed".into(), PhaseState::Done),
            (None, _) => (name.into(), purpose.into(), PhaseState::Later),
        };
        Phase { name, note, state }
    };
    groups.iter().enumerate().map(phase).collect()
}

/// The share of the planned steps that is done, counting the running step as half.
fn share_of_steps(begun: usize, planned: usize) -> f64 {
    (begun as f64 - 0.5) / planned as f64
}

/// A phase for each engine of a batch.
fn engines(plan: &Plan, summary: &Summary) -> Vec<Phase> {
    let planned = batch_rounds(plan).filter(|round| round.engine == 0).count();
    let current = summary.engines.keys().last().copied().unwrap_or(0);
    let phase = |(index, variant): (usize, &Variant)| {
        let rounds: Vec<Round> = summary
            .steps
            .iter()
            .filter_map(|step| step.round)
            .filter(|round| round.engine == index)
            .collect();
        let (note, state) = match rounds.last() {
            _ if summary.engines.get(&index).is_some_and(|state| state.problem.is_some()) => {
                ("Failed".into(), PhaseState::Done)
            }
            _ if index < current => ("Measured".into(), PhaseState::Done),
            _ if index > current => ("Not started".into(), PhaseState::Later),
            None => ("Loading".into(), PhaseState::Now(None)),
            Some(round) => (
                format!("Batch of {}", round.size),
                PhaseState::Now(Some(share_of_steps(rounds.len(), planned))),
            ),
        };
        Phase { name: variant.label.clone(), note, state }
    };
    summary.setup.engines.iter().enumerate().map(phase).collect()
}

/// Groups the run's steps into its phases, including the phases that have no steps yet.
fn groups<'a>(plan: &Plan, report: &'a Report) -> Vec<PhaseSteps<'a>> {
    let judged: Vec<&StepReport> = report.steps.iter().filter(|step| step.kind.is_judged()).collect();
    let counted = |name: &'static str, purpose: &'static str, steps: Vec<&'a StepReport>, planned: usize| {
        (planned > 0).then_some(PhaseSteps { name, purpose, steps, planned: Some(planned) })
    };
    let RunKind::Sweep(sweep) = &plan.kind else {
        return counted("Steps", "Measures each load", judged, plan.kind.listed_steps())
            .into_iter()
            .collect();
    };
    let of_kind = |name: &'static str, purpose: &'static str, kind: StepKind| PhaseSteps {
        name,
        purpose,
        steps: report.steps.iter().filter(|step| step.kind == kind).collect(),
        planned: None,
    };
    let mut groups = vec![of_kind("Sync", "One request at a time", StepKind::Sync)];
    let ramp = of_kind("Ramp", "Raises the load until the server falls behind", StepKind::Ramp);
    groups.extend(match sweep.peak {
        Peak::Hold => vec![ramp, of_kind("Hold", "Measures the capacity", StepKind::Hold)],
        Peak::Ramp => vec![ramp],
        Peak::Fixed => vec![of_kind("Throughput", "Measures the capacity", StepKind::Throughput)],
    });
    let (refining, even) = judged.into_iter().partition(|step| step.refines);
    groups.extend(counted(
        "Steps",
        "Measures latency at loads up to the capacity",
        even,
        sweep.steps as usize,
    ));
    let refine = PhaseSteps {
        name: "Refine",
        purpose: "Finds the highest load within the objectives",
        steps: refining,
        planned: None,
    };
    groups.extend((!report.meta.slo.is_empty()).then_some(refine));
    // Only a sweep whose model holds has these steps, so they are not announced.
    let other_lengths: Vec<&StepReport> =
        report.steps.iter().filter(|step| step.kind.has_other_lengths()).collect();
    let purpose = "Tries shorter and longer prompts";
    let has_begun = !other_lengths.is_empty();
    groups.extend(has_begun.then_some(PhaseSteps {
        name: "Lengths",
        purpose,
        steps: other_lengths,
        planned: None,
    }));
    groups
}

/// What the run's last step is doing.
fn activity(summary: &Summary, step: &StepReport) -> String {
    let doing = match summary.steps.last() {
        Some(last) if last.end.is_some() => "waiting for the last replies".into(),
        Some(last) if last.from.is_some_and(|from| from <= summary.latest) => {
            format!("measured for {:.0} s", step.seconds)
        }
        _ => "warming up".into(),
    };
    if step.kind.has_other_lengths() {
        format!("{}, {doing}", step.name)
    } else if step.kind == StepKind::Ramp {
        format!("Raising the load, {doing}")
    } else {
        format!("At {}, {doing}", load(step))
    }
}

/// What a finished phase found. `last` is the last of its `steps`.
fn outcome(report: &Report, last: &StepReport, steps: usize) -> String {
    let has_hold = report.steps.iter().any(|step| step.kind == StepKind::Hold);
    match (last.kind, report.capacity) {
        (StepKind::Sync, _) => {
            format!(
                "A reply takes {} when idle",
                milliseconds(last.figures.latency.e2el.map(|e2el| e2el.mean))
            )
        }
        (StepKind::Rate | StepKind::Concurrency | StepKind::Pattern, _) => count(steps as u64, "step"),
        (StepKind::ShortPrompts | StepKind::LongPrompts, _) => "Measured for predictions".into(),
        (StepKind::Ramp, _) if has_hold => format!("Took {:.0} s", last.seconds),
        (_, Some(capacity)) => {
            format!(
                "Capacity {}{} req/s",
                if capacity.saturated { "" } else { "at least " },
                number(capacity.rps)
            )
        }
        (_, None) => "No capacity was found".into(),
    }
}
