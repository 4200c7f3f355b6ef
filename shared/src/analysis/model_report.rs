//! What a report says of the model that its sweep fitted, and the choice between the model's SLO load and the steps'.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::slo_load::modelled::{self, CheckedModel, ModelledLoad};
use super::slo_load::{Review, SloLoad};
use crate::base::units::Share;
use crate::log::model::{Fallback, Findings, ModelState};
use crate::model::{METRICS, correction};
use crate::plan::metric::Metric;
use crate::plan::slo::{DEFAULT_PERCENTILE, Objective, Objectives};
use crate::summary::Summary;
use crate::verdict::judgement::Judgement;

/// Every metric has a curve at these percentiles, besides those of its objectives.
const USUAL_PERCENTILES: [Share; 2] = [Share::percent(50), DEFAULT_PERCENTILE];
/// The relative error of a modelled latency that remains at any load.
const LATENCY_ERROR: f64 = 0.03;

/// The model that a sweep fitted to the server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelReport {
    /// Why the answer does not rest on the model. It is null if the answer does.
    pub fallback: Option<Fallback>,
    /// What the model shows of the server. It is null unless the measured steps agree with the model.
    pub findings: Option<Findings>,
    /// The model's replay of each step against the measurement, for each objective on latency.
    pub checks: Vec<Check>,
    /// The latencies that the model predicts for a long run at each rate. These are not measured.
    pub curves: Vec<Curve>,
}

/// One objective in one step, as the model replays the step's requests and as they were measured.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    /// The index of the step.
    pub step: usize,
    /// The name of the class.
    pub class: String,
    /// The objective, which gives the metric and the percentile.
    pub objective: Objective,
    /// The model's value, before its correction.
    pub predicted_ms: f64,
    /// The measured value.
    pub measured_ms: f64,
}

/// One percentile of one metric, against the rate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Curve {
    /// The name of the class.
    pub class: String,
    /// The metric.
    pub metric: Metric,
    /// The percentile, from 0 to 100.
    pub percentile: f64,
    /// The points, by rising rate.
    pub points: Vec<PredictedLatency>,
}

/// A predicted latency, with its 95% interval.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PredictedLatency {
    /// The requests a second, of all classes together.
    pub rps: f64,
    /// The most likely latency.
    pub ms: f64,
    /// The lower end of the interval.
    pub low_ms: f64,
    /// The upper end of the interval.
    pub high_ms: f64,
}

/// A sweep's SLO load, and the report of its model if it tried to fit one. `judgements` are those of the first steps.
pub(crate) fn answer(
    summary: &Summary,
    review: &Review,
    judgements: &[Judgement],
    objectives: &Objectives,
) -> (Option<SloLoad>, Option<ModelReport>) {
    let by_steps = review.slo_load(judgements, objectives, summary);
    let checked = match &summary.model {
        None => return (by_steps, None),
        Some(ModelState::Collecting) => Err(Fallback::Unchecked),
        Some(ModelState::Unsuitable(fallback)) => Err(*fallback),
        Some(ModelState::Fitted(fit)) => modelled::steps_to_explain(summary, review, judgements.len())
            .and_then(|steps| CheckedModel::new(fit, summary, &steps)),
    };
    let with_loads = checked.and_then(|model| match model.loads(objectives) {
        Err(Fallback::Disagrees) => Err(Fallback::Disagrees),
        loads => Ok((model, loads)),
    });
    let (model, loads) = match with_loads {
        Ok(both) => both,
        Err(fallback) => {
            let report = ModelReport {
                fallback: Some(fallback),
                findings: None,
                checks: Vec::new(),
                curves: Vec::new(),
            };
            return (by_steps, Some(report));
        }
    };
    let known_loads = loads.as_deref().unwrap_or_default();
    let (slo_load, fallback) = match (modelled::slo_load(known_loads), by_steps) {
        (Some(by_model), Some(by_steps))
            if !by_model.confident && by_steps.load.width() < by_model.load.width() =>
        {
            (Some(by_steps), Some(Fallback::Uncertain))
        }
        (by_model, by_steps) => (by_model.or(by_steps), loads.as_ref().err().copied()),
    };
    let (checks, curves) = (checks(&model, known_loads, judgements), curves(&model, summary, known_loads));
    (slo_load, Some(ModelReport { fallback, findings: Some(model.fit.findings), checks, curves }))
}

fn checks(model: &CheckedModel<'_>, loads: &[ModelledLoad], judgements: &[Judgement]) -> Vec<Check> {
    let pairs = model.steps.iter().flat_map(|step| loads.iter().map(move |load| (step, load)));
    let each = pairs.filter_map(|(step, ModelledLoad { class, load, .. })| {
        let Objective::Latency { metric, percentile, .. } = load.objective else { return None };
        let mut results = judgements[step.index].objectives.iter();
        let result =
            results.find(|result| result.class == load.class && result.objective == load.objective)?;
        Some(Check {
            step: step.index,
            class: load.class.clone(),
            objective: load.objective,
            predicted_ms: correction::predicted_ms(
                &model.fit.engine,
                &step.segment,
                *class,
                metric,
                percentile.fraction(),
            )?,
            measured_ms: result.observed_ms?,
        })
    });
    each.collect()
}

fn curves(model: &CheckedModel<'_>, summary: &Summary, loads: &[ModelledLoad]) -> Vec<Curve> {
    let mut curves: Vec<Curve> = Vec::new();
    // The curve of an objective is corrected as its load is, so that it meets the limit at that load.
    let of_objectives = loads.iter().filter_map(|ModelledLoad { class, load, slowdown }| {
        let Objective::Latency { metric, percentile, .. } = load.objective else { return None };
        Some((*class, metric, percentile, *slowdown, (load.load.width() / 2.0).min(1.0)))
    });
    let subjects =
        METRICS.into_iter().flat_map(|metric| USUAL_PERCENTILES.map(|percentile| (metric, percentile)));
    let usual = (0..summary.setup.classes.len()).flat_map(|class| {
        subjects.clone().map(move |(metric, percentile)| (class, metric, percentile, 1.0, 0.0))
    });
    for (class, metric, percentile, slowdown, error) in of_objectives.chain(usual) {
        let at_rates = model.fit.curve.iter().filter_map(|point| {
            Some((
                point.rps / slowdown,
                point.classes[class].exceeded_by(metric, percentile.rest().fraction())? * slowdown,
            ))
        });
        let points = with_intervals(&at_rates.collect::<Vec<_>>(), model.common_error().max(error));
        let curve = Curve {
            class: summary.setup.classes[class].name.clone(),
            metric,
            percentile: percentile.as_percent(),
            points,
        };
        let is_same = |other: &Curve| {
            (&other.class, other.metric, other.percentile) == (&curve.class, metric, curve.percentile)
        };
        if !curve.points.is_empty() && !curves.iter().any(is_same) {
            curves.push(curve);
        }
    }
    curves
}

/// The latency at `rps` on a `line` of (rate, latency), which must have a point. Beyond either end, it is that of the end.
pub(crate) fn latency_on(line: &[(f64, f64)], rps: f64) -> f64 {
    let above = line.partition_point(|point| point.0 < rps);
    let (left, right) = (line[above.saturating_sub(1)], line[above.min(line.len() - 1)]);
    if left.0 == right.0 { left.1 } else { left.1 + (right.1 - left.1) * (rps - left.0) / (right.0 - left.0) }
}

/// Adds an interval to each (rate, latency) of a `line` whose rates have the relative `error`.
fn with_intervals(line: &[(f64, f64)], error: f64) -> Vec<PredictedLatency> {
    let at = |rps: f64| latency_on(line, rps);
    let prediction = |&(rps, ms): &(f64, f64)| PredictedLatency {
        rps,
        ms,
        low_ms: at(rps / error.exp()).min(ms / LATENCY_ERROR.exp()),
        high_ms: at(rps * error.exp()).max(ms * LATENCY_ERROR.exp()),
    };
    line.iter().map(prediction).collect()
}
