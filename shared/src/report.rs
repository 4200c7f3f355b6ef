//! The report: a pure function of a summary and objectives, and the shape of `report.json`.

mod batch;
mod imported;
mod slice;
mod split;
mod standing;
mod step;
mod task;
mod worksheet;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::batch::BatchRow;
pub(crate) use self::batch::steps_like;
pub(crate) use self::slice::cache_hit_rate;
pub use self::slice::{Cut, Latencies, Slice};
pub use self::split::Split;
pub use self::standing::Standing;
pub use self::step::{Figures, StepReport};
pub use self::task::{Health, TaskReport};
pub use self::worksheet::{BudgetRow, StageStanding, percentile_of};
use crate::FORMAT;
use crate::arrival::Arrival;
use crate::batch::EngineState;
use crate::budget::Budgets;
use crate::diagnosis::{Diagnosis, diagnose};
use crate::endpoint::Address;
use crate::event::{Cause, Status};
use crate::format::date;
use crate::import::Source;
use crate::judgement::Judgement;
use crate::overload::{self, Burst, Outage};
use crate::plan::{By, Cost, Text, Variant};
use crate::record::Clock;
use crate::sizing::{Sizing, Supply};
use crate::slo::Objectives;
use crate::slo_load::{self, SloLoad};
use crate::step::StepKind;
use crate::summary::{Attempts, StepSummary, Summary};
use crate::units::{Count, to_ms};
use crate::verdict::Verdict;
use crate::warning::{self, Warning};
use crate::workload::Lengths;

/// What a run measured, and what that means. What was not measured is `None`, never zero.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub format: u32,
    pub meta: Meta,
    pub status: Status,
    /// `done`, or the limit or the fault that ended it. `None` if it was killed, or is still going.
    pub ended_by: Option<Cause>,
    pub warnings: Vec<Warning>,
    /// The most that the server completes, from a sweep.
    pub capacity: Option<CapacityReport>,
    /// The highest load that meets the objectives, from a sweep.
    pub slo_load: Option<SloLoad>,
    /// What gives way first.
    pub diagnosis: Option<Diagnosis>,
    pub cold_start: Option<ColdStart>,
    /// Of the whole run, measured or not.
    pub attempts: Attempts,
    /// Of all its prompts and replies, the probe's too: the server's count, or else all that was asked. Refusals are
    /// left out. `None` for an import.
    pub total_tokens: Option<u64>,
    pub burst: Option<Burst>,
    pub outages: Vec<Outage>,
    /// Where each stage of the latency budget runs out.
    pub stages: Vec<StageStanding>,
    pub steps: Vec<StepReport>,
    /// At the SLO load.
    pub sizing: Option<Sizing>,
    /// Of a batch.
    pub batch: Vec<BatchRow>,
    /// Of a distributed run.
    pub tasks: Vec<TaskReport>,
    /// A load that the plan lists was never begun, so it has no verdict.
    #[serde(skip)]
    lacks_steps: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Meta {
    /// Of the loadline that made the run.
    pub version: String,
    pub started_at: String,
    pub target: Option<Address>,
    pub model: Option<String>,
    /// What the server says it is.
    pub server: Option<String>,
    pub labels: BTreeMap<String, Text>,
    /// The clock that timed most replies.
    pub clock: Option<Clock>,
    pub sweep: bool,
    pub streamed: bool,
    pub arrival: Arrival,
    /// The objectives of each class that has any.
    pub slo: Objectives,
    pub budget: Budgets,
    pub cost: Cost,
    pub max_total_tokens: Option<Count>,
    pub lengths: Lengths,
    /// Whether prompts began alike on purpose, so that a cache had something to find.
    pub shares_prompts: bool,
    /// Of a batch.
    pub engines: Vec<EngineReport>,
    pub imported: Option<Source>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EngineReport {
    #[serde(flatten)]
    pub variant: Variant,
    #[serde(flatten)]
    pub state: EngineState,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CapacityReport {
    /// Requests a second.
    pub rps: f64,
    /// Its 95% interval. A lower bound has no `high`.
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// Output tokens a second.
    pub output_tps: Option<f64>,
    /// If not, `rps` is a lower bound.
    pub saturated: bool,
}

/// The first request that the server answered.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ColdStart {
    pub ttft_ms: Option<f64>,
    pub e2el_ms: Option<f64>,
    /// Whether it also counts in a step's figures.
    pub measured: bool,
}

/// What a script should make of a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Conclusion {
    Done,
    CouldNotMeasure,
    MissedObjectives,
}

impl Report {
    pub fn new(summary: &Summary, objectives: &Objectives) -> Self {
        let mut report = Self::unjudged(summary);
        report.outages = overload::outages(summary);
        for stretch in summary.stretches() {
            let pressures = overload::pressures(summary, stretch.clone(), &report.outages);
            report.steps[stretch].iter_mut().zip(pressures).for_each(|(step, own)| step.pressure = own);
        }
        report.judge(summary, objectives);
        report
    }

    fn unjudged(summary: &Summary) -> Self {
        let setup = summary.setup.clone();
        let engine = |(nth, variant): (usize, Variant)| EngineReport {
            variant,
            state: summary.engines.get(&nth).cloned().unwrap_or_default(),
        };
        Self {
            format: FORMAT,
            meta: Meta {
                version: setup.version,
                started_at: date(setup.since_epoch),
                target: setup.target,
                model: setup.model,
                server: setup.server,
                labels: setup.labels,
                clock: summary.clocks.iter().max_by_key(|&(_, count)| count).map(|(&clock, _)| clock),
                sweep: setup.is_sweep,
                streamed: setup.streams,
                arrival: setup.arrival,
                slo: Objectives::new(),
                budget: setup.budgets,
                cost: setup.cost,
                max_total_tokens: setup.max_total_tokens,
                lengths: setup.briefing.lengths,
                shares_prompts: summary.replies.shares_prompts,
                engines: setup.engines.into_iter().enumerate().map(engine).collect(),
                imported: setup.imported,
            },
            status: match summary.is_damaged() {
                true => Status::Failed,
                false => summary.ended.map_or(Status::Interrupted, Cause::status),
            },
            ended_by: summary.ended,
            warnings: Vec::new(),
            capacity: summary.capacity.map(|capacity| CapacityReport {
                rps: capacity.rps,
                low: capacity.low,
                high: capacity.high,
                output_tps: capacity.output_tps,
                saturated: capacity.bound.is_none(),
            }),
            slo_load: None,
            diagnosis: None,
            cold_start: summary
                .course
                .firsts
                .values()
                .min_by_key(|first| first.id)
                .filter(|_| !summary.setup.is_batch() && summary.setup.imported.is_none())
                .map(|first| ColdStart {
                    ttft_ms: first.ttft.map(to_ms),
                    e2el_ms: first.e2el.map(to_ms),
                    measured: first.is_measured,
                }),
            attempts: summary.course.attempts,
            total_tokens: summary
                .setup
                .imported
                .is_none()
                .then(|| summary.course.used_tokens.saturating_add(summary.setup.briefing.probe_tokens)),
            burst: None,
            outages: Vec::new(),
            stages: Vec::new(),
            steps: (0..summary.steps.len()).map(|index| StepReport::new(summary, index)).collect(),
            sizing: None,
            batch: batch::rows(summary),
            tasks: summary.tasks.values().map(TaskReport::new).collect(),
            lacks_steps: summary.lacks_steps(),
        }
    }

    /// The report of a run that goes on. Its last step has no verdict, since requests are still to end.
    pub(crate) fn so_far(summary: &Summary, objectives: &Objectives) -> Self {
        let mut report = Self::unjudged(summary);
        report.judge_steps(summary, summary.steps.split_last().map_or(&[], |(_, over)| over), objectives);
        report
    }

    /// Works out anew all that depends on the objectives, and nothing else. `summary` is the report's own.
    pub fn judge(&mut self, summary: &Summary, objectives: &Objectives) {
        self.judge_steps(summary, &summary.steps, objectives);
        self.burst = overload::after_burst(summary, objectives);
        if let Some((last, burst)) = self.steps.last_mut().zip(self.burst) {
            last.recovery_s = burst.recovery.recovery_s;
        }
        overload::time_recoveries(&mut self.outages, summary, objectives);
        self.diagnosis = diagnose(summary, self);
        self.fill_worksheets(summary);
        self.sizing = self.sized();
        self.warnings = warning::all(summary, self);
    }

    /// Works out anew all that depends on the budgets. `summary` is the report's own.
    pub fn allot(&mut self, summary: &Summary, budgets: Budgets) {
        self.meta.budget = budgets;
        self.fill_worksheets(summary);
        self.warnings = warning::all(summary, self);
    }

    fn judge_steps(&mut self, summary: &Summary, steps: &[StepSummary], objectives: &Objectives) {
        self.meta.slo.clone_from(objectives);
        let judged = self.steps.iter_mut().zip(steps).map(|(report, step)| report.judge(step, objectives));
        let judgements: Vec<Judgement> = judged.collect();
        let estimate = || slo_load::estimate(&judgements, objectives, summary);
        self.slo_load = self.meta.sweep.then(estimate).flatten();
    }

    /// Works out anew all that depends on the cost.
    pub fn size(&mut self, cost: Cost) {
        self.meta.cost = cost;
        self.sizing = self.sized();
        self.warnings.retain(|warning| warning.code != warning::NO_SIZING);
        self.warnings.extend(warning::no_sizing(self));
    }

    fn sized(&self) -> Option<Sizing> {
        let cost = Some(self.meta.cost).filter(|cost| !cost.is_empty())?;
        Some(Sizing::new(cost, self.supply()?))
    }

    /// With what was not stored. `summary` is the report's own.
    pub(crate) fn restored(self, summary: &Summary) -> Self {
        Self { lacks_steps: summary.lacks_steps(), ..self }
    }

    pub fn class_names(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().take(1).flat_map(|step| step.classes.keys().map(String::as_str))
    }

    pub fn is_batch(&self) -> bool {
        !self.meta.engines.is_empty()
    }

    /// Whether it has several classes.
    pub(crate) fn is_mixed(&self) -> bool {
        self.class_names().count() > 1
    }

    /// The report with one class's figures, objectives and verdicts in place of the whole's.
    pub(crate) fn of_class(&self, name: &str) -> Self {
        let mut meta = self.meta.clone();
        meta.slo.retain(|own, _| own == name);
        let steps = self.steps.iter().map(|step| step.of_class(name)).collect();
        let (warnings, batch, slo_load) = (Vec::new(), Vec::new(), self.slo_load.clone());
        let (diagnosis, outages, stages, tasks) = (None, Vec::new(), Vec::new(), Vec::new());
        Self { meta, steps, warnings, batch, slo_load, diagnosis, outages, stages, tasks, ..*self }
    }

    /// The steps at a load that the user or the sweep chose to judge.
    pub fn judged_steps(&self) -> impl Iterator<Item = &StepReport> + Clone {
        self.steps.iter().filter(|step| step.is_judged())
    }

    pub(crate) fn sound_steps(&self) -> impl Iterator<Item = &StepReport> + Clone {
        self.steps.iter().filter(|step| step.is_sound())
    }

    /// The steps with their indexes: those that are not judged and a pattern's as they ran, and then the
    /// others by rising load. Refining jumps about; in this order the steps read as a curve.
    pub fn steps_by_load(&self) -> Vec<(usize, &StepReport)> {
        let mut steps: Vec<(usize, &StepReport)> = self.steps.iter().enumerate().collect();
        let place = |step: &StepReport| {
            if step.kind.is_judged() && step.kind != StepKind::Pattern { step.level() } else { 0.0 }
        };
        steps.sort_by(|a, b| place(a.1).total_cmp(&place(b.1)));
        steps
    }

    /// The highest load under which the server showed a policy.
    pub fn overloaded_step(&self) -> Option<&StepReport> {
        let overloaded = self.judged_steps().filter(|step| step.pressure.policy.is_some());
        overloaded.max_by(|a, b| a.level().total_cmp(&b.level()))
    }

    /// The SLO load, in the unit of the steps' own loads.
    pub fn slo_level(&self) -> Option<f64> {
        self.slo_load.as_ref().map(|found| found.load.value)
    }

    /// What the server does at the SLO load, with replies as long as those at capacity.
    pub(crate) fn supply(&self) -> Option<Supply> {
        let (SloLoad { by, load, .. }, capacity) = (self.slo_load.as_ref()?, self.capacity?);
        let rps_at = |level: f64| match by {
            By::Rate => Some(level),
            By::Concurrency => {
                let steps = self.judged_steps().filter(|step| step.level() == level && step.whole);
                let longest = steps.max_by(|a, b| a.seconds.total_cmp(&b.seconds));
                longest?.figures.achieved_rps
            }
        };
        let rps = rps_at(load.value).filter(|_| capacity.rps > 0.0)?;
        let output_tps = capacity.output_tps.map(|tps| tps * rps / capacity.rps);
        Some(Supply { rps, least_rps: rps_at(load.low).unwrap_or(0.0), output_tps })
    }

    pub fn conclusion(&self) -> Conclusion {
        // A sweep may try a rate so low that nothing falls due; that was not a load to pass.
        let counts = |step: &&StepReport| !self.meta.sweep || step.figures.requests.total() > 0;
        let verdicts = || self.judged_steps().filter(counts).map(|step| step.figures.verdict);
        let any = |verdict: Option<Verdict>| verdicts().any(|found| found == verdict);
        let lacks_a_batch = self.batch.iter().any(|row| row.tps.is_none())
            || self.meta.engines.iter().any(|engine| engine.state.problem.is_some());
        if self.status == Status::Failed
            || lacks_a_batch
            || self.steps.iter().all(|step| step.figures.requests.ok == 0)
        {
            Conclusion::CouldNotMeasure
        } else if self.meta.slo.is_empty() || self.slo_load.is_some() {
            Conclusion::Done
        } else if any(Some(Verdict::Invalid)) || any(None) || self.lacks_steps {
            Conclusion::CouldNotMeasure
        } else if any(Some(Verdict::Fail)) {
            Conclusion::MissedObjectives
        } else if self.meta.sweep {
            // It ended before any step could show a load that passes.
            Conclusion::CouldNotMeasure
        } else {
            Conclusion::Done
        }
    }
}
