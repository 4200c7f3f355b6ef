//! Sets a prediction beside the run that was made to check it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Prediction;
use super::predictor::Predictor;
use super::question::Question;
use super::traffic::PredictedLoad;
use crate::analysis::StepReport;
use crate::analysis::slo_load::Estimate;
use crate::load::workload::Workload;
use crate::plan::metric::Metric;
use crate::plan::slo::Objective;
use crate::plan::{By, Plan, WhatIf};
use crate::report::{CapacityReport, Report, label};
use crate::verdict::Verdict;

/// A figure as it was predicted, and as it was then measured.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "figure", rename_all = "snake_case")]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum CheckedFigure {
    /// The capacity, in requests a second.
    Capacity { predicted: Estimate, measured: Estimate },
    /// The SLO load, in requests a second. It is `None` if no load meets the objectives.
    SloLoad { predicted: Option<Estimate>, measured: Option<Estimate> },
    /// The verdict `at` one load. It is `confident` if both the prediction and the measurement are.
    Verdict { at: String, predicted: Verdict, measured: Verdict, confident: bool },
    /// One `percentile` of a `metric` of one `class`, `at` one load.
    Latency {
        at: String,
        class: String,
        metric: Metric,
        percentile: f64,
        predicted_ms: Estimate,
        measured_ms: f64,
    },
    /// The seconds until the server recovered from a burst. They are `None` if it did not.
    Recovery { predicted_s: Option<f64>, measured_s: Option<f64> },
}

impl CheckedFigure {
    /// Whether the measurement agrees with the prediction. It is `None` for a figure that one short run cannot decide.
    pub fn agrees(&self) -> Option<bool> {
        let reaches = |a: Estimate, b: Estimate| a.high.is_none_or(|high| high >= b.low);
        let overlap = |a: Estimate, b: Estimate| reaches(a, b) && reaches(b, a);
        match *self {
            Self::Capacity { predicted, measured } => Some(overlap(predicted, measured)),
            Self::SloLoad { predicted: Some(predicted), measured: Some(measured) } => {
                Some(overlap(predicted, measured))
            }
            Self::SloLoad { predicted, measured } => {
                Some(predicted.or(measured).is_none_or(|only| only.low == 0.0))
            }
            Self::Verdict { predicted, measured, confident, .. } => {
                (predicted == measured || confident).then_some(predicted == measured)
            }
            Self::Latency { .. } | Self::Recovery { .. } => None,
        }
    }
}

impl Predictor {
    /// What the model predicts for `plan`, beside the `report` of a run of that plan. `workload` is as in a [`Question`].
    /// There are no figures if the model does not cover the plan.
    pub fn check(&self, plan: Plan, workload: Option<Arc<Workload>>, report: &Report) -> Vec<CheckedFigure> {
        let is_by_users = report.slo_load.as_ref().is_some_and(|slo_load| slo_load.by == By::Concurrency);
        let question =
            self.question(plan, &WhatIf::default()).map(|question| Question { workload, ..question });
        match question.and_then(|question| self.predict(&question)) {
            Ok(prediction) if report.meta.sweep && !is_by_users => of_sweep(&prediction, report),
            Ok(prediction) => of_loads(&prediction, report),
            Err(_) => Vec::new(),
        }
    }
}

fn of_sweep(Prediction { answer, .. }: &Prediction, report: &Report) -> Vec<CheckedFigure> {
    let capacity = report.capacity.map(CapacityReport::estimate);
    let capacity =
        capacity.map(|measured| CheckedFigure::Capacity { predicted: answer.capacity.estimate(), measured });
    let [predicted, measured] =
        [&answer.slo_load, &report.slo_load].map(|slo_load| Some(slo_load.as_ref()?.load));
    let slo_load = (!report.meta.slo.is_empty()).then_some(CheckedFigure::SloLoad { predicted, measured });
    slo_load.into_iter().chain(capacity).collect()
}

fn of_loads(prediction: &Prediction, report: &Report) -> Vec<CheckedFigure> {
    let pairs = prediction.loads.iter().zip(report.steps.iter().filter(|step| step.kind.is_judged()));
    let mut figures: Vec<CheckedFigure> = pairs.flat_map(|(load, step)| of_load(load, step)).collect();
    let recoveries = prediction.recovery.zip(report.burst.filter(|burst| burst.recovery.recovered.is_some()));
    figures.extend(recoveries.map(|(predicted, burst)| CheckedFigure::Recovery {
        predicted_s: predicted.recovery_s,
        measured_s: burst.recovery.recovery_s,
    }));
    figures
}

/// The verdict of one step, the latencies that its objectives limit, and its median TTFT and TPOT.
fn of_load(load: &PredictedLoad, step: &StepReport) -> Vec<CheckedFigure> {
    let at = label::load(step);
    let verdicts = load.verdict.zip(step.figures.verdict.filter(|&verdict| verdict != Verdict::Invalid));
    let confident = [load.confident, step.figures.confident] == [Some(true); 2];
    let verdict = verdicts.map(|(predicted, measured)| CheckedFigure::Verdict {
        at: at.clone(),
        predicted,
        measured,
        confident,
    });
    let latencies = load.latencies.iter().filter_map(|latency| {
        let figures = step.classes.get(&latency.class)?;
        let of_objective = figures.objectives.iter().find(|result| {
            matches!(result.objective, Objective::Latency { metric, percentile, .. }
                if (metric, percentile.as_percent()) == (latency.metric, latency.percentile))
        });
        let is_median = latency.percentile == 50.0 && matches!(latency.metric, Metric::Ttft | Metric::Tpot);
        let median = figures.latency[latency.metric].filter(|_| is_median).map(|all| all.p50);
        Some(CheckedFigure::Latency {
            at: at.clone(),
            class: latency.class.clone(),
            metric: latency.metric,
            percentile: latency.percentile,
            predicted_ms: Estimate { value: latency.ms, low: latency.low_ms, high: latency.high_ms },
            measured_ms: of_objective.and_then(|result| result.observed_ms).or(median)?,
        })
    });
    verdict.into_iter().chain(latencies).collect()
}
