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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    pub name: String,
    pub note: String,
    pub state: PhaseState,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum PhaseState {
    Done,
    /// With the share that is done, if that can be known.
    Now(Option<f64>),
    Later,
}

/// A phase, with the steps that it has had so far.
struct Stretch<'a> {
    name: &'static str,
    purpose: &'static str,
    steps: Vec<&'a StepReport>,
    planned: Option<usize>,
}

pub(super) fn all(plan: &Plan, summary: &Summary, report: &Report, left: Option<Duration>) -> Vec<Phase> {
    if plan.is_batch() {
        return engines(plan, summary);
    }
    let stretches = stretches(plan, report);
    let now = stretches.iter().rposition(|stretch| !stretch.steps.is_empty()).unwrap_or(0);
    // The steps of a `run` are its only phase, so they are as far along as its time is.
    let share = |begun: usize, planned: usize| match plan.is_sweep() {
        true => Some(share_of_steps(begun, planned)),
        false => left
            .map(|left| summary.latest.div_duration_f64(summary.latest + left))
            .filter(|share| share.is_finite()),
    };
    let phase = |(nth, stretch): (usize, &Stretch<'_>)| {
        let Stretch { name, purpose, ref steps, planned } = *stretch;
        let (name, note, state) = match (steps.last(), planned) {
            (Some(step), Some(planned)) if nth == now => (
                format!("{name}: {} of {planned}", steps.len()),
                activity(summary, step),
                PhaseState::Now(share(steps.len(), planned)),
            ),
            (Some(step), None) if nth == now => (name.into(), activity(summary, step), PhaseState::Now(None)),
            (Some(step), _) => (name.into(), outcome(report, step, steps.len()), PhaseState::Done),
            (None, _) if nth < now => (name.into(), "Not needed".into(), PhaseState::Done),
            (None, _) => (name.into(), purpose.into(), PhaseState::Later),
        };
        Phase { name, note, state }
    };
    stretches.iter().enumerate().map(phase).collect()
}

/// The latest step counts as half done.
fn share_of_steps(begun: usize, planned: usize) -> f64 {
    (begun as f64 - 0.5) / planned as f64
}

/// A phase for each engine of a batch.
fn engines(plan: &Plan, summary: &Summary) -> Vec<Phase> {
    let planned = batch_rounds(plan).filter(|round| round.engine == 0).count();
    let now = summary.engines.keys().last().copied().unwrap_or(0);
    let phase = |(nth, variant): (usize, &Variant)| {
        let own: Vec<Round> =
            summary.steps.iter().filter_map(|step| step.round).filter(|round| round.engine == nth).collect();
        let (note, state) = match own.last() {
            _ if summary.engines.get(&nth).is_some_and(|state| state.problem.is_some()) => {
                ("Failed".into(), PhaseState::Done)
            }
            _ if nth < now => ("Measured".into(), PhaseState::Done),
            _ if nth > now => ("Waits its turn".into(), PhaseState::Later),
            None => ("Loading".into(), PhaseState::Now(None)),
            Some(round) => (
                format!("Batch of {}", round.size),
                PhaseState::Now(Some(share_of_steps(own.len(), planned))),
            ),
        };
        Phase { name: variant.label.clone(), note, state }
    };
    summary.setup.engines.iter().enumerate().map(phase).collect()
}

fn stretches<'a>(plan: &Plan, report: &'a Report) -> Vec<Stretch<'a>> {
    let judged: Vec<&StepReport> = report.steps.iter().filter(|step| step.kind.is_judged()).collect();
    let counted = |name: &'static str, purpose: &'static str, steps: Vec<&'a StepReport>, planned: usize| {
        (planned > 0).then_some(Stretch { name, purpose, steps, planned: Some(planned) })
    };
    let RunKind::Sweep(sweep) = &plan.kind else {
        return counted("Steps", "Measures each load", judged, plan.kind.listed_steps())
            .into_iter()
            .collect();
    };
    let of = |name: &'static str, purpose: &'static str, kind: StepKind| Stretch {
        name,
        purpose,
        steps: report.steps.iter().filter(|step| step.kind == kind).collect(),
        planned: None,
    };
    let mut stretches = vec![of("Sync", "One request at a time", StepKind::Sync)];
    let ramp = of("Ramp", "Doubles the rate", StepKind::Ramp);
    stretches.extend(match sweep.peak {
        Peak::Hold => vec![ramp, of("Hold", "Finds the capacity", StepKind::Hold)],
        Peak::Ramp => vec![ramp],
        Peak::Fixed => vec![of("Throughput", "Finds the capacity", StepKind::Throughput)],
    });
    let (refining, even) = judged.into_iter().partition(|step| step.refines);
    stretches.extend(counted("Steps", "Even loads up to capacity", even, sweep.steps as usize));
    let refine = Stretch { name: "Refine", purpose: "Narrows the SLO load", steps: refining, planned: None };
    stretches.extend((!report.meta.slo.is_empty()).then_some(refine));
    stretches
}

/// What the run's last step is doing.
fn activity(summary: &Summary, step: &StepReport) -> String {
    let doing = match summary.steps.last() {
        Some(last) if last.end.is_some() => "finishing".into(),
        Some(last) if last.from.is_some_and(|from| from <= summary.latest) => {
            format!("{:.0} s measured", step.seconds)
        }
        _ => "warming up".into(),
    };
    if step.kind == StepKind::Ramp {
        format!("Doubling the rate, {doing}")
    } else {
        format!("At {}, {doing}", load(step))
    }
}

fn outcome(report: &Report, last: &StepReport, steps: usize) -> String {
    let has_hold = report.steps.iter().any(|step| step.kind == StepKind::Hold);
    match (last.kind, report.capacity) {
        (StepKind::Sync, _) => {
            format!("Unloaded latency {}", milliseconds(last.figures.latency.e2el.map(|e2el| e2el.mean)))
        }
        (StepKind::Rate | StepKind::Concurrency | StepKind::Pattern, _) => count(steps as u64, "step"),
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
