//! Draws the latencies that a sweep's model predicts, in place of a line from one noisy step to the next.

use std::fmt::Write;

use loadline_shared::analysis::model_report::PredictedLatency;
use loadline_shared::base::units::Share;
use loadline_shared::plan::metric::Metric;
use loadline_shared::report::Report;

use crate::chart::{Plot, Shape};

/// The model's curve of one percentile of `metric`. A report of several classes has none, since each class has its own.
pub(super) fn predicted(report: &Report, metric: Metric, percentile: Share) -> Option<&[PredictedLatency]> {
    let class = report.steps.class_names().next().filter(|_| !report.steps.has_several_classes())?;
    let mut curves = report.model.as_ref()?.curves.iter();
    let curve = curves.find(|curve| {
        (&*curve.class, curve.metric, curve.percentile) == (class, metric, percentile.as_percent())
    })?;
    Some(&curve.points)
}

/// The predicted latency at `rps`, if the curve reaches that rate.
pub(super) fn predicted_at(points: &[PredictedLatency], rps: f64) -> Option<f64> {
    let [left, right] =
        *points.array_windows().find(|[left, right]| (left.rps..=right.rps).contains(&rps))?;
    Some(left.ms + (right.ms - left.ms) * (rps - left.rps) / (right.rps - left.rps))
}

/// The line through the points' latencies, up to where it leaves a plot that ends at `top_ms`.
pub(super) fn line(points: &[PredictedLatency], top_ms: f64) -> Vec<(f64, Option<f64>)> {
    let inside = points.iter().take_while(|point| point.ms <= top_ms).count();
    let exit = inside.checked_sub(1).and_then(|last| {
        let (left, right) = (points[last], points.get(inside)?);
        Some((left.rps + (right.rps - left.rps) * (top_ms - left.ms) / (right.ms - left.ms), top_ms))
    });
    points[..inside]
        .iter()
        .map(|point| (point.rps, point.ms))
        .chain(exit)
        .map(|(rps, ms)| (rps, Some(ms)))
        .collect()
}

impl Plot {
    /// Shades the area between the low and the high ends of the points' intervals.
    pub(super) fn prediction_band(&mut self, points: &[PredictedLatency]) {
        let upper = points.iter().map(|point| (point.rps, point.high_ms));
        let lower = points.iter().rev().map(|point| (point.rps, point.low_ms));
        let mut data = String::new();
        for (rps, ms) in upper.chain(lower) {
            let command = if data.is_empty() { 'M' } else { 'L' };
            let _ = write!(data, "{command}{} {}", self.to_percent(rps), self.to_pixels(ms));
        }
        self.add(Shape::Path { data: data + "z", class: "interval" });
    }
}
