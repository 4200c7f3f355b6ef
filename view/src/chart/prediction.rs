//! Charts of a prediction: latency against the load of one replica, with the measured steps left in place.

use loadline_shared::analysis::StepReport;
use loadline_shared::analysis::model_report::{Curve, PredictedLatency};
use loadline_shared::base::format::{milliseconds, number, per_second};
use loadline_shared::base::units::to_ms;
use loadline_shared::plan::Plan;
use loadline_shared::plan::slo::Objective;
use loadline_shared::report::Report;
use loadline_shared::report::prediction::Prediction;

use super::{Anchor, Axis, Chart, Frame, Mark, Plot, X_HEADROOM, max_or_zero, predicted, short};
use crate::words::in_class;

/// The most charts, so that many classes with many objectives do not fill the page.
const MAX_CHARTS: usize = 4;

/// The limit of `objective` in milliseconds, if it is on the metric and the percentile of `curve`.
fn limit_for(curve: &Curve, objective: Objective) -> Option<f64> {
    let Objective::Latency { metric, percentile, limit } = objective else { return None };
    ((metric, percentile.as_percent()) == (curve.metric, curve.percentile)).then(|| to_ms(limit))
}

/// The latency that `step` measured for `curve`.
fn measured_ms(curve: &Curve, step: &StepReport) -> Option<f64> {
    let figures = step.classes.get(&curve.class)?;
    match figures.objectives.iter().find(|result| limit_for(curve, result.objective).is_some()) {
        Some(result) => result.observed_ms,
        None => figures.latency[curve.metric]?.p99.filter(|_| curve.percentile == 99.0),
    }
}

/// A chart for each curve of `prediction`. `plan` is that of the question, and `report` that of the measured run.
pub fn what_if(prediction: &Prediction, plan: &Plan, report: &Report) -> Vec<Chart> {
    let curves = &prediction.curves[..prediction.curves.len().min(MAX_CHARTS)];
    let each = curves.iter().enumerate();
    each.map(|(nth, curve)| panel(prediction, curve, plan, report, (nth == 0, nth + 1 == curves.len())))
        .collect()
}

fn panel(
    prediction: &Prediction,
    curve: &Curve,
    plan: &Plan,
    report: &Report,
    (is_first, is_last): (bool, bool),
) -> Chart {
    let steps = report.steps.sound().filter_map(|step| Some((step, measured_ms(curve, step)?)));
    let steps: Vec<(&StepReport, f64)> = steps.collect();
    let slo = plan.objectives().remove(&curve.class);
    let limit =
        slo.and_then(|slo| slo.objectives().iter().find_map(|&objective| limit_for(curve, objective)));
    let [lowest, middle] = [0, curve.points.len() / 2].map(|nth| curve.points.get(nth).map(|point| point.ms));
    let y = Axis::fitting(steps.iter().map(|&(_, ms)| ms).chain(limit).chain(lowest).chain(middle), 4);
    let replicas = f64::from(prediction.replicas);
    let capacity = prediction.answer.capacity.rps / replicas;
    let x = Axis::between(0.0, capacity.max(prediction.measured.capacity.rps) * X_HEADROOM, 11);

    let name = format!("{} p{}", curve.metric.short_name(), curve.percentile);
    let title = in_class(format!("Predicted {name}"), &curve.class, plan.classes.len() > 1);
    let scale = if y.is_logarithmic() { ", log scale" } else { "" };
    let frame = if is_first { Frame { top: 34.0, bottom: 214.0 } } else { Frame { top: 8.0, bottom: 148.0 } };
    let mut plot = Plot::new(title, format!("ms{scale}"), x, y, frame);
    plot.band(0.0, max_or_zero(steps.iter().map(|(step, _)| step.level())), "measured");
    plot.grid();
    if is_last {
        plot.base("Load of each replica, req/s", short);
    }
    let label = |text: String, at: f64, row: u8| {
        is_first.then(|| (text, if x.share(at) < 0.45 { Anchor::Right } else { Anchor::Left }, row))
    };
    if let Some(load) = prediction.answer.slo_load.as_ref().map(|slo_load| slo_load.load) {
        let each = load.value / replicas;
        plot.band(load.low / replicas, load.high.map_or(f64::MAX, |high| high / replicas), "interval pass");
        plot.guide(
            each,
            label(format!("Predicted to pass up to {}", number(each)), each, 1),
            "guide pass",
            "label halo pass",
        );
    }
    plot.guide(
        capacity,
        label(format!("Predicted capacity {}", number(capacity)), capacity, 2),
        "guide",
        "label halo",
    );
    limit.into_iter().for_each(|limit| plot.limit(limit, format!("Limit {limit} ms")));
    plot.prediction_band(&curve.points);
    plot.series(predicted::line(&curve.points, y.top()), "series tint2");
    for &PredictedLatency { rps, ms, low_ms, high_ms } in
        curve.points.iter().filter(|point| point.ms <= y.top())
    {
        let range = format!("{name} {} ({} to {})", milliseconds(Some(ms)), number(low_ms), number(high_ms));
        plot.spot((rps, ms), Mark::Hidden, vec![format!("Predicted at {}", per_second(rps)), range], None);
    }
    for (step, ms) in steps {
        let heading = format!("Measured at {}, with the run’s own workload", per_second(step.level()));
        plot.spot(
            (step.level(), ms),
            Mark::Plain,
            vec![heading, format!("{name} {}", milliseconds(Some(ms)))],
            None,
        );
    }
    if is_first {
        plot.chart.legend = vec![
            ("series tint2", "Predicted"),
            ("interval", "95% interval"),
            ("plain", "Measured"),
            ("measured", "Measured range"),
        ];
    }
    plot.chart
}
