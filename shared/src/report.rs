//! The report: a pure function of a summary and objectives, and the shape of `report.json`.

mod outcome;
pub mod sizing;
pub mod snapshot;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::outcome::{Conclusion, NoVerdict, Outcome};
use self::sizing::{Sizing, Supply};
use crate::FORMAT;
use crate::analysis::diagnosis::{Diagnosis, diagnose};
use crate::analysis::overload::{self, Burst, Outage};
use crate::analysis::slo_load::{Disturbance, Review, SloLoad};
use crate::analysis::{BatchRow, StageStanding, StepReport, TaskReport, batch, warning};
use crate::base::format::date;
use crate::base::units::{Count, to_ms};
use crate::log::batch::EngineState;
use crate::log::briefing::Lengths;
use crate::log::event::{Cause, Status};
use crate::log::import::Source;
use crate::log::record::Clock;
use crate::log::step::StepKind;
use crate::log::warning::Warning;
use crate::plan::arrival::Arrival;
use crate::plan::budget::Budgets;
use crate::plan::endpoint::Address;
use crate::plan::slo::{self, Objectives};
use crate::plan::{By, Cost, Text, Variant};
use crate::summary::{Attempts, Summary};
use crate::verdict::judgement::Judgement;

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
    /// Pauses of loadline, and in a sweep the events that made a step fail whatever its load.
    pub disturbances: Vec<Disturbance>,
    /// Where each stage of the latency budget runs out.
    pub stages: Vec<StageStanding>,
    pub steps: Vec<StepReport>,
    /// At the SLO load.
    pub sizing: Option<Sizing>,
    /// Of a batch.
    pub batch: Vec<BatchRow>,
    /// Of a distributed run.
    pub tasks: Vec<TaskReport>,
    /// How many of the loads that the plan lists were never begun, and so have no verdict.
    pub steps_not_run: usize,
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
            disturbances: Vec::new(),
            stages: Vec::new(),
            steps: (0..summary.steps.len()).map(|index| StepReport::new(summary, index)).collect(),
            sizing: None,
            batch: batch::rows(summary),
            tasks: summary.tasks.values().map(TaskReport::new).collect(),
            steps_not_run: summary.steps_not_run(),
        }
    }

    /// The report of a run that goes on. Its last step has no verdict, since requests are still to end.
    pub fn so_far(summary: &Summary, objectives: &Objectives) -> Self {
        let mut report = Self::unjudged(summary);
        report.judge_steps(summary, summary.steps.len().saturating_sub(1), objectives);
        report
    }

    /// Works out anew all that depends on the objectives, and nothing else. `summary` is the report's own.
    pub fn judge(&mut self, summary: &Summary, objectives: &Objectives) {
        self.judge_steps(summary, summary.steps.len(), objectives);
        let in_effect = self.objectives_in_effect();
        self.burst = overload::after_burst(summary, &in_effect, &self.outages);
        if let Some((last, burst)) = self.steps.last_mut().zip(self.burst) {
            last.recovery_s = burst.recovery.recovery_s;
        }
        overload::time_recoveries(&mut self.outages, summary, &in_effect);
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

    /// Judges the first `count` steps.
    fn judge_steps(&mut self, summary: &Summary, count: usize, objectives: &Objectives) {
        self.meta.slo.clone_from(objectives);
        let steps = self.steps.iter_mut().take(count).enumerate();
        let judgements: Vec<Judgement> =
            steps.map(|(index, step)| step.judge(summary, index, objectives)).collect();
        let review = Review::new(summary, &judgements);
        for (index, step) in self.steps.iter_mut().enumerate() {
            step.replaced = review.replaced.contains(&index);
        }
        let estimate = || review.slo_load(&judgements, objectives, summary);
        self.slo_load = self.meta.sweep.then(estimate).flatten();
        self.disturbances = review.disturbances;
    }

    /// The objectives that each class is held to.
    pub(crate) fn objectives_in_effect(&self) -> Objectives {
        slo::in_effect(&self.meta.slo, self.class_names())
    }

    /// The classes that have no objectives, in a run in which another class has some.
    pub fn classes_without_slo(&self) -> impl Iterator<Item = &str> {
        self.class_names().filter(|name| !self.meta.slo.is_empty() && !self.meta.slo.contains_key(*name))
    }

    /// Whether its steps are the segments of a pattern.
    pub fn is_pattern(&self) -> bool {
        self.steps.iter().any(|step| step.kind == StepKind::Pattern)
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

    pub fn class_names(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().take(1).flat_map(|step| step.classes.keys().map(String::as_str))
    }

    pub fn is_batch(&self) -> bool {
        !self.meta.engines.is_empty()
    }

    /// Whether it has several classes.
    pub fn is_mixed(&self) -> bool {
        self.class_names().count() > 1
    }

    /// The report with one class's figures, objectives and verdicts in place of the whole's.
    pub fn of_class(&self, name: &str) -> Self {
        let mut meta = self.meta.clone();
        meta.slo.retain(|own, _| own == name);
        let steps = self.steps.iter().map(|step| step.of_class(name)).collect();
        let (warnings, batch, slo_load) = (Vec::new(), Vec::new(), self.slo_load.clone());
        let (diagnosis, outages, stages, tasks) = (None, Vec::new(), Vec::new(), Vec::new());
        let disturbances = self.disturbances.clone();
        Self {
            meta,
            steps,
            warnings,
            batch,
            slo_load,
            diagnosis,
            outages,
            disturbances,
            stages,
            tasks,
            ..*self
        }
    }

    /// The steps at a load that the user or the sweep chose to judge.
    pub fn judged_steps(&self) -> impl Iterator<Item = &StepReport> + Clone {
        self.steps.iter().filter(|step| step.is_judged())
    }

    pub fn sound_steps(&self) -> impl Iterator<Item = &StepReport> + Clone {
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
        let overloaded = self.sound_steps().filter(|step| step.pressure.policy.is_some());
        overloaded.max_by(|a, b| a.level().total_cmp(&b.level()))
    }

    /// The SLO load, in the unit of the steps' own loads.
    pub fn slo_level(&self) -> Option<f64> {
        self.slo_load.as_ref().map(|found| found.load.value)
    }

    /// What the server does at the SLO load, with replies as long as those at capacity.
    pub fn supply(&self) -> Option<Supply> {
        let (SloLoad { by, load, .. }, capacity) = (self.slo_load.as_ref()?, self.capacity?);
        let rps_at = |level: f64| match by {
            By::Rate => Some(level),
            By::Concurrency => {
                let steps = self.sound_steps().filter(|step| step.level() == level);
                let longest = steps.max_by(|a, b| a.seconds.total_cmp(&b.seconds));
                longest?.figures.achieved_rps
            }
        };
        let rps = rps_at(load.value).filter(|_| capacity.rps > 0.0)?;
        let output_tps = capacity.output_tps.map(|tps| tps * rps / capacity.rps);
        Some(Supply { rps, least_rps: rps_at(load.low).unwrap_or(0.0), output_tps })
    }
}
