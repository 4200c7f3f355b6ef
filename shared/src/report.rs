//! What a run comes to: its report, its sizing, predictions from it, and its comparison with other runs.

pub mod compare;
pub mod label;
mod measurements;
mod meta;
mod outcome;
mod per_user;
pub mod prediction;
pub mod ranking;
pub mod sizing;
pub mod snapshot;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::measurements::Measurements;
pub use self::meta::{EngineReport, Meta};
pub use self::outcome::{Conclusion, NoVerdict, Outcome};
pub use self::per_user::PerUser;
use self::sizing::{RequestTokens, Sizing, Supply};
use crate::FORMAT;
use crate::analysis::StepReport;
use crate::analysis::diagnosis::{Diagnosis, diagnose};
use crate::analysis::model_report::{self, ModelReport};
use crate::analysis::overload::{self, Burst, Outage};
use crate::analysis::slo_load::{Disturbance, Estimate, Review, SloLoad};
use crate::analysis::warning::{self, Warning};
use crate::analysis::{
    Analysis, BatchRow, RunQuality, StageStanding, Steps, TaskReport, Throughput, batch, token_cost,
    worksheet,
};
use crate::base::units::to_ms;
use crate::log::event::{Cause, Status};
use crate::log::tokens::Tokens;
use crate::plan::budget::Budgets;
use crate::plan::slo::{self, Objectives};
use crate::plan::{ApiPrices, By, Cost};
use crate::summary::{Attempts, Summary};
use crate::verdict::judgement::Judgement;

/// What a run measured, and what that means. What was not measured is `None`, never zero.
// The warnings and the diagnosis are values here. In `report.json`, `W` and `D` are the same in words.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Report")]
pub struct Report<W = Warning, D = Diagnosis> {
    /// The version of this file's format.
    pub format: u32,
    /// What was measured, and with which settings.
    pub meta: Meta,
    /// Whether the run was complete, failed or was interrupted.
    pub status: Status,
    /// `done`, or the limit or the fault that ended the run. `None` if the run was killed, or is still going.
    pub ended_by: Option<Cause>,
    /// Reasons to doubt the figures.
    pub warnings: Vec<W>,
    /// The most that the server completes, from a sweep.
    pub capacity: Option<CapacityReport>,
    /// The highest load that meets the objectives, from a sweep.
    pub slo_load: Option<SloLoad>,
    /// The model that a sweep fitted to the server, or why it has none. It is null if no model was tried.
    pub model: Option<ModelReport>,
    /// The output tokens a second that one user gets, at the highest load that meets the objectives.
    pub per_user: Option<PerUser>,
    /// What limits the server first.
    pub diagnosis: Option<D>,
    /// The latency of the first request that the server answered.
    pub cold_start: Option<ColdStart>,
    /// The attempts of the whole run, measured or not.
    pub attempts: Attempts,
    /// The tokens of all prompts and replies, including the probe's: the server's count, or else all that was asked
    /// for. Refused requests are left out. `None` for an import.
    pub total_tokens: Option<u64>,
    /// The same tokens by their kinds.
    pub billed_tokens: Option<Tokens>,
    /// What those tokens cost at the prices of `--price`.
    pub total_cost: Option<f64>,
    /// What the checks found in the text of all the replies, measured or not. It is null if none was checked.
    pub quality: Option<RunQuality>,
    /// The highest segment of a pattern, and the recovery from it.
    pub burst: Option<Burst>,
    /// The times at which the server served nothing.
    pub outages: Vec<Outage>,
    /// Pauses of loadline, and in a sweep the events that made a step fail whatever its load.
    pub disturbances: Vec<Disturbance>,
    /// The load at which each stage of the latency budget exceeds its ceiling.
    pub stages: Vec<StageStanding>,
    /// The steps, in the order in which they ran.
    pub steps: Steps,
    /// The replicas and the cost at the SLO load, if they were asked for.
    pub sizing: Option<Sizing>,
    /// The table of a batch. It is empty for other runs.
    pub batch: Vec<BatchRow>,
    /// The tasks of a distributed run. It is empty for other runs.
    pub tasks: Vec<TaskReport>,
    /// The number of loads that the plan lists and the run never began. They have no verdict.
    pub steps_not_run: usize,
}

/// The most requests a second that the server completes, as a sweep found it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CapacityReport {
    /// The capacity, in requests a second.
    pub rps: f64,
    /// The lower end of the 95% interval.
    pub low: Option<f64>,
    /// The upper end of the 95% interval. It is null if `rps` is only a lower bound.
    pub high: Option<f64>,
    /// The output tokens a second at capacity.
    pub output_tps: Option<f64>,
    /// The throughput at capacity in other units.
    #[serde(flatten)]
    pub throughput: Throughput,
    /// Whether the server was seen to saturate. If not, `rps` is a lower bound.
    pub saturated: bool,
}

impl CapacityReport {
    /// The capacity with its interval, whose low end is zero if it has none.
    pub fn estimate(self) -> Estimate {
        Estimate { value: self.rps, low: self.low.unwrap_or(0.0), high: self.high }
    }
}

/// The first request that the server answered.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ColdStart {
    /// The request's time to first token.
    pub ttft_ms: Option<f64>,
    /// The request's end-to-end latency.
    pub e2el_ms: Option<f64>,
    /// Whether the request also counts in a step's figures.
    pub measured: bool,
}

impl<W, D> Report<W, D> {
    /// The same report with other warnings and another diagnosis, which may be of other types.
    pub fn with_findings<V, E>(self, warnings: Vec<V>, diagnosis: Option<E>) -> Report<V, E> {
        Report {
            warnings,
            diagnosis,
            format: self.format,
            meta: self.meta,
            status: self.status,
            ended_by: self.ended_by,
            capacity: self.capacity,
            slo_load: self.slo_load,
            model: self.model,
            per_user: self.per_user,
            cold_start: self.cold_start,
            attempts: self.attempts,
            total_tokens: self.total_tokens,
            billed_tokens: self.billed_tokens,
            total_cost: self.total_cost,
            quality: self.quality,
            burst: self.burst,
            outages: self.outages,
            disturbances: self.disturbances,
            stages: self.stages,
            steps: self.steps,
            sizing: self.sizing,
            batch: self.batch,
            tasks: self.tasks,
            steps_not_run: self.steps_not_run,
        }
    }
}

impl Report {
    /// Judges a run that is over by `objectives`.
    pub fn new(summary: &Summary, objectives: &Objectives) -> Self {
        Self::from_measurements(summary, Measurements::new(summary), objectives, &summary.setup.budgets)
    }

    /// Judges a run that is over by `objectives` and `budgets`. `measurements` must be those of `summary`.
    pub fn from_measurements(
        summary: &Summary,
        measurements: Measurements,
        objectives: &Objectives,
        budgets: &Budgets,
    ) -> Self {
        let Measurements { steps, mut outages } = measurements;
        let in_effect = slo::in_effect(objectives, steps.class_names());
        let burst = overload::after_burst(summary, &in_effect, &outages);
        overload::time_recoveries(&mut outages, summary, &in_effect);
        let mut report =
            Self { burst, outages, ..Self::with_verdicts(summary, steps, summary.steps.len(), objectives) };
        if let Some((last, burst)) = report.steps.last_mut().zip(burst) {
            last.recovery_s = burst.recovery.recovery_s;
        }
        report.meta.budget.clone_from(budgets);
        report.stages = worksheet::fill(&mut report.steps, summary, objectives, budgets);
        let warnings = warning::find(summary, report.analysis());
        let diagnosis = diagnose(summary, report.analysis(), &warnings);
        report.with_findings(warnings, diagnosis).with_cost(summary.setup.cost)
    }

    /// The verdicts and the SLO load of a run in progress. Its last step has no verdict, since requests are still to end.
    pub fn so_far(summary: &Summary, objectives: &Objectives) -> Self {
        let finished_steps = summary.steps.len().saturating_sub(1);
        let mut report =
            Self::with_verdicts(summary, measurements::step_figures(summary), finished_steps, objectives);
        report.set_prices(summary.setup.cost.price);
        report
    }

    /// A report with the verdicts of the first `judged` steps and the SLO load, and no other analysis.
    fn with_verdicts(summary: &Summary, mut steps: Steps, judged: usize, objectives: &Objectives) -> Self {
        let to_judge = steps.iter_mut().take(judged).enumerate();
        let judgements: Vec<Judgement> =
            to_judge.map(|(index, step)| step.judge(summary, index, objectives)).collect();
        let review = Review::new(summary, &judgements);
        for (index, step) in steps.iter_mut().enumerate() {
            step.replaced = review.replaced.contains(&index);
        }
        let setup = &summary.setup;
        let (slo_load, model) = match setup.is_sweep {
            true => model_report::answer(summary, &review, &judgements, objectives),
            false => (None, None),
        };
        // No load is safe on a server that leaks.
        let slo_load = slo_load
            .filter(|_| summary.checks.first_leak.is_none())
            .map(|load| load.allowing_for_canaries(summary));
        let billed = [summary.history.used_tokens, setup.workload_info.billed_for_probe()];
        let billed_tokens: Option<Tokens> = setup.imported.is_none().then(|| billed.into_iter().sum());
        Self {
            format: FORMAT,
            meta: Meta { slo: objectives.clone(), ..Meta::new(summary) },
            status: match summary.is_damaged() {
                true => Status::Failed,
                false => summary.ended.map_or(Status::Interrupted, Cause::status),
            },
            ended_by: summary.ended,
            warnings: Vec::new(),
            capacity: summary.capacity.filter(|_| !summary.ended_in_refusals()).map(|capacity| {
                CapacityReport {
                    rps: capacity.rps,
                    low: capacity.low,
                    high: capacity.high,
                    output_tps: capacity.output_tps.filter(|_| setup.api.generates()),
                    throughput: steps.throughput_at(capacity.rps),
                    saturated: capacity.bound.is_none(),
                }
            }),
            per_user: PerUser::new(&steps, slo_load.as_ref().map(|slo_load| slo_load.load.value)),
            slo_load,
            model,
            diagnosis: None,
            cold_start: cold_start(summary),
            attempts: summary.history.attempts,
            total_tokens: billed_tokens.map(Tokens::total).filter(|_| !setup.api.takes_audio()),
            billed_tokens,
            total_cost: None,
            quality: RunQuality::new(&summary.checks),
            burst: None,
            outages: Vec::new(),
            disturbances: review.disturbances,
            stages: Vec::new(),
            steps,
            sizing: None,
            batch: batch::rows(summary),
            tasks: summary.tasks.values().map(TaskReport::new).collect(),
            steps_not_run: summary.steps_not_run(),
        }
    }

    /// The same report, sized and priced for another cost. That needs no summary, so it works on a sample's report too.
    pub fn with_cost(mut self, cost: Cost) -> Self {
        self.set_prices(cost.price);
        let supply = self.supply();
        let mut warnings = self.warnings;
        warnings.retain(|warning| !matches!(warning, Warning::NoSizing(_)));
        warnings.extend(sizing::missing(cost, supply, self.meta.api).map(Warning::NoSizing));
        let sizing = supply.filter(|_| !cost.is_empty()).map(|supply| Sizing::new(cost, supply));
        Self { meta: Meta { cost, ..self.meta }, sizing, warnings, ..self }
    }

    fn set_prices(&mut self, prices: Option<ApiPrices>) {
        token_cost::set_costs(&mut self.steps, self.billed_tokens, prices);
        self.total_cost = self.billed_tokens.zip(prices).map(|(tokens, prices)| tokens.cost(prices));
    }

    /// The step that best shows the server at the load that it would be run at.
    pub fn typical_step(&self) -> Option<&StepReport> {
        let slo_level = self.analysis().slo_level();
        let sound = self.steps.iter().filter(|step| step.is_sound());
        sound.max_by(|a, b| per_user::by_fit_to_slo_load(a, b, slo_level))
    }

    /// The steps and the results that span them, for questions such as which objective fails first.
    pub fn analysis(&self) -> Analysis<'_> {
        Analysis {
            is_sweep: self.meta.sweep,
            objectives: &self.meta.slo,
            budgets: &self.meta.budget,
            steps: &self.steps,
            slo_load: self.slo_load.as_ref(),
            model: self.model.as_ref(),
            outages: &self.outages,
            burst: self.burst,
            stages: &self.stages,
            batch: &self.batch,
            tasks: &self.tasks,
        }
    }

    /// The number of replies that held another request's code. Any such reply fails the run.
    pub fn leaks(&self) -> u64 {
        self.quality.as_ref().map_or(0, |quality| quality.counts.leaked)
    }

    /// Whether the run compared engines in batches.
    pub fn is_batch(&self) -> bool {
        !self.meta.engines.is_empty()
    }

    /// The report with the figures, objectives and verdicts of one class in place of the whole run's.
    pub fn of_class(&self, name: &str) -> Self {
        let mut meta = self.meta.clone();
        meta.slo.retain(|class, _| class == name);
        Self {
            meta,
            steps: Steps(self.steps.iter().map(|step| step.of_class(name)).collect()),
            slo_load: self.slo_load.clone(),
            model: self.model.clone(),
            disturbances: self.disturbances.clone(),
            quality: self.quality.clone(),
            warnings: Vec::new(),
            diagnosis: None,
            outages: Vec::new(),
            stages: Vec::new(),
            batch: Vec::new(),
            tasks: Vec::new(),
            ..*self
        }
    }

    /// Up to `most` tasks of a distributed run, the least healthy ones, in order of rank.
    pub fn notable_tasks(&self, most: usize) -> Vec<&TaskReport> {
        let mut tasks: Vec<&TaskReport> = self.tasks.iter().collect();
        let lag = |task: &TaskReport| task.lag_p99().unwrap_or(0.0);
        tasks.sort_by(|a, b| b.health.cmp(&a.health).then(lag(b).total_cmp(&lag(a))));
        tasks.truncate(most);
        tasks.sort_by_key(|report| report.task.rank);
        tasks
    }

    /// What the server delivers at the SLO load, with replies as long as those at capacity.
    pub fn supply(&self) -> Option<Supply> {
        let (SloLoad { by, load, .. }, capacity) = (self.slo_load.as_ref()?, self.capacity?);
        let rps_at = |level: f64| match by {
            By::Rate => Some(level),
            By::Concurrency => {
                let steps = self.steps.sound().filter(|step| step.level() == level);
                steps.max_by(|a, b| a.seconds.total_cmp(&b.seconds))?.figures.achieved_rps
            }
        };
        let rps = rps_at(load.value).filter(|_| capacity.rps > 0.0)?;
        let output_tps = capacity.output_tps.map(|tps| tps * rps / capacity.rps);
        let tokens = RequestTokens::of(&self.steps, self.meta.api)
            .filter(|_| output_tps.is_some() || self.meta.api.has_items());
        let measured_replicas = self.meta.replicas.len().max(1) as u64;
        Some(Supply {
            rps,
            least_rps: rps_at(load.low).unwrap_or(0.0),
            output_tps,
            tokens,
            measured_replicas,
        })
    }
}

fn cold_start(summary: &Summary) -> Option<ColdStart> {
    let first = summary.history.first_requests.values().min_by_key(|first| first.id)?;
    let is_known = !summary.setup.is_batch() && summary.setup.imported.is_none();
    is_known.then(|| ColdStart {
        ttft_ms: first.ttft.map(to_ms),
        e2el_ms: first.e2el.map(to_ms),
        measured: first.is_measured,
    })
}
