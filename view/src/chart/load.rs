//! Charts over the loads of a run: the load line, goodput, and each user's speed.

mod text;

use std::borrow::Cow;

use loadline_shared::analysis::model_report::PredictedLatency;
use loadline_shared::analysis::slo_load::SloLoad;
use loadline_shared::analysis::{Standing, StepReport, tokens_per_second};
use loadline_shared::base::format::{self, figure, milliseconds, number, percent};
use loadline_shared::base::units::{Share, to_ms};
use loadline_shared::log::step::StepKind;
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::{DEFAULT_PERCENTILE, Objective};
use loadline_shared::report::Report;
use loadline_shared::verdict::Verdict;

pub use self::text::load_line_text;
use super::axis::Y_HEADROOM;
use super::predicted::{self, predicted};
use super::{Anchor, Axis, Chart, FRAME, Frame, Mark, Plot, X_HEADROOM, max_or_zero, short};
use crate::words::{self, in_class, load_noting_cut, subject};

/// The most panels in a run of several classes, whose objectives might otherwise fill the page.
const MAX_PANELS: usize = 6;
/// Goodput is said to fall if it ends below this share of its peak.
const FALLEN_SHARE: f64 = 0.8;

/// A step with its index in the report.
type Indexed<'a> = (usize, &'a StepReport);

/// The judged steps that can be plotted against load, in rising order.
fn plotted_steps(report: &Report) -> Vec<Indexed<'_>> {
    let has_place = |(_, step): &Indexed<'_>| {
        // A pattern's segment inherits the backlog of earlier segments, so it does not show its own load.
        step.kind.is_judged()
            && step.kind != StepKind::Pattern
            && step.level().is_finite()
            && step.figures.requests.total() > 0
    };
    report.steps.by_load().into_iter().filter(has_place).collect()
}

/// One figure of each valid step, against the step's load.
fn curve(steps: &[Indexed<'_>], y: impl Fn(&StepReport) -> Option<f64>) -> Vec<(f64, Option<f64>)> {
    valid(steps).map(|step| (step.level(), y(step))).collect()
}

/// The steps that a line passes through. A step that is invalid or was run again says nothing about its load.
fn valid<'a>(steps: &[Indexed<'a>]) -> impl Iterator<Item = &'a StepReport> {
    steps.iter().map(|step| step.1).filter(|step| !step.has(Verdict::Invalid) && !step.replaced)
}

fn measured(curve: &[(f64, Option<f64>)]) -> Vec<(f64, f64)> {
    curve.iter().filter_map(|&(x, y)| Some((x, y?))).collect()
}

/// The measured point that lies `share` of the way along a curve.
fn along(curve: &[(f64, Option<f64>)], share: f64) -> Option<(f64, f64)> {
    let points = measured(curve);
    points.get((points.len().checked_sub(1)? as f64 * share) as usize).copied()
}

/// The inner point that is farthest from its neighbours, where a label covers no other point.
fn least_crowded(curve: &[(f64, Option<f64>)]) -> Option<(f64, f64)> {
    let points = measured(curve);
    let room = |three: &[(f64, f64)]| (three[1].0 - three[0].0).min(three[2].0 - three[1].0);
    let inner = points.windows(3).max_by(|a, b| room(a).total_cmp(&room(b)));
    inner.map(|three| three[1]).or(points.last().copied())
}

fn by_users(steps: &[Indexed<'_>]) -> bool {
    steps.iter().any(|(_, step)| step.kind == StepKind::Concurrency)
}

fn load_axis(report: &Report, steps: &[Indexed<'_>], strides: u8) -> (Axis, &'static str) {
    let capacity = report.capacity.filter(|_| !by_users(steps)).map(|capacity| capacity.rps);
    let levels = steps.iter().map(|(_, step)| step.level()).chain(capacity);
    let axis = Axis::between(0.0, max_or_zero(levels) * X_HEADROOM, strides);
    match steps.iter().any(|(_, step)| step.rate_of_mix.is_some()) {
        _ if by_users(steps) => (axis.whole(), "Concurrent users"),
        true => (axis, "Load of all classes, req/s"),
        false => (axis, "Load, req/s"),
    }
}

fn heading(step: &StepReport) -> String {
    let verdict = step.figures.verdict.map(|verdict| format!(": {}", words::verdict(Some(verdict))));
    let doubt = if step.figures.confident == Some(false) { ", low confidence" } else { "" };
    format!("{} at {}{}{doubt}", step.name, load_noting_cut(step), verdict.unwrap_or_default())
}

fn mark(step: &StepReport) -> Mark {
    step.figures.verdict.map_or(Mark::Plain, |verdict| Mark::of(verdict, step.figures.confident))
}

/// What one panel of the load line shows.
#[derive(Debug, Clone, Copy)]
enum Panel {
    Judged(Objective),
    /// The p99 of a metric, in a run without objectives.
    Unjudged(Metric),
}

impl Panel {
    fn metric(self) -> Option<Metric> {
        match self {
            Self::Judged(objective) => objective.metric(),
            Self::Unjudged(metric) => Some(metric),
        }
    }

    /// The plotted value, in milliseconds, or in percent for errors and wrong replies.
    fn value(self, step: &StepReport) -> Option<f64> {
        match self {
            Self::Judged(objective @ (Objective::Errors(_) | Objective::Correct(_))) => {
                Some(step.figures.result_for(objective)?.missed_share()? * 100.0)
            }
            Self::Judged(objective) => step.figures.result_for(objective)?.observed_ms,
            Self::Unjudged(metric) => step.figures.latency[metric]?.p99,
        }
    }

    fn median(self, step: &StepReport) -> Option<f64> {
        Some(step.figures.latency[self.metric()?]?.p50).filter(|_| self.percentile() != "p50")
    }

    /// The model's curve of the plotted value, if the sweep has one.
    fn predicted(self, report: &Report) -> Option<&[PredictedLatency]> {
        match self {
            Self::Judged(Objective::Latency { metric, percentile, .. }) => {
                predicted(report, metric, percentile)
            }
            Self::Judged(Objective::Errors(_) | Objective::Correct(_)) => None,
            Self::Unjudged(metric) => predicted(report, metric, DEFAULT_PERCENTILE),
        }
    }

    fn predicted_median(self, report: &Report) -> Option<&[PredictedLatency]> {
        predicted(report, self.metric()?, Share::percent(50)).filter(|_| self.percentile() != "p50")
    }

    fn percentile(self) -> String {
        match self {
            Self::Judged(Objective::Latency { percentile, .. }) => format!("p{}", percentile.as_percent()),
            Self::Judged(Objective::Errors(_) | Objective::Correct(_)) => String::new(),
            Self::Unjudged(_) => "p99".into(),
        }
    }

    /// The name of the plotted figure, such as `TTFT p99`.
    fn name(self) -> String {
        match self.metric() {
            Some(metric) => format!("{} {}", metric.short_name(), self.percentile()),
            None if self.is_of_errors() => "Failed requests".into(),
            None => "Wrong replies".into(),
        }
    }

    fn is_of_errors(self) -> bool {
        matches!(self, Self::Judged(Objective::Errors(_)))
    }

    /// A y axis that holds `values`.
    fn axis(self, values: impl IntoIterator<Item = f64>) -> Axis {
        match self.metric() {
            Some(_) => Axis::fitting(values, 4),
            None => Axis::up_to(max_or_zero(values), 4),
        }
    }

    fn limit(self) -> Option<f64> {
        match self {
            Self::Judged(Objective::Latency { limit, .. }) => Some(to_ms(limit)),
            Self::Judged(objective) => Some(objective.allowed().as_percent()),
            Self::Unjudged(_) => None,
        }
    }

    fn with_unit(self, value: f64) -> String {
        if self.metric().is_some() { milliseconds(Some(value)) } else { percent(value / 100.0) }
    }

    /// The step's symbol, by this panel's objective alone. One objective may be met in a step that fails another.
    fn mark(self, step: &StepReport) -> Mark {
        let Self::Judged(objective) = self else { return Mark::Plain };
        match (
            step.figures.result_for(objective).and_then(|judged| Some((judged.met?, judged.confident))),
            step.figures.verdict,
        ) {
            (_, verdict) if verdict == Some(Verdict::Invalid) || step.replaced => Mark::Of(Verdict::Invalid),
            (Some((met, confident)), _) => {
                Mark::of(if met { Verdict::Pass } else { Verdict::Fail }, confident)
            }
            (None, _) => Mark::Plain,
        }
    }

    /// The tooltip of a step.
    fn lines(self, step: &StepReport, value: f64) -> Vec<String> {
        let name = self.name();
        let median = self.median(step).map(|median| format!(", p50 {}", milliseconds(Some(median))));
        let mut lines =
            vec![heading(step), format!("{name} {}{}", self.with_unit(value), median.unwrap_or_default())];
        if let Self::Judged(objective) = self
            && let Some(judged) = step.figures.result_for(objective)
        {
            let requests = format::count(judged.determined, objective.counts());
            lines.push(format!(
                "{} of {requests} missed the limit; {} may miss it",
                number(judged.missed as f64),
                objective.allowed()
            ));
        }
        if let failed @ 1.. = step.figures.requests.error
            && !self.is_of_errors()
        {
            lines.push(format!("{} failed, and each failure counts as a miss", number(failed as f64)));
        }
        lines
    }
}

/// A panel with the report that it is drawn from, and its class if the run has several.
type ClassPanel<'a> = (Cow<'a, Report>, Panel, Option<&'a str>);

/// A panel for each objective of each class, with the first to fail on top. Without a latency objective, two panels
/// show p99 latencies.
fn panels(report: &Report) -> Vec<ClassPanel<'_>> {
    let has_data = |(class_report, panel, _): &ClassPanel<'_>| {
        let has_errors = |step: &StepReport| !panel.is_of_errors() || step.figures.requests.error > 0;
        plotted_steps(class_report).iter().any(|(_, step)| panel.value(step).is_some() && has_errors(step))
    };
    let judged = report.analysis().standings().into_iter().map(|Standing { class, objective, .. }| {
        match report.steps.has_several_classes() {
            true => (Cow::Owned(report.of_class(class)), Panel::Judged(objective), Some(class)),
            false => (Cow::Borrowed(report), Panel::Judged(objective), None),
        }
    });
    let mut panels: Vec<_> = judged
        .filter(has_data)
        .take(if report.steps.has_several_classes() { MAX_PANELS } else { usize::MAX })
        .collect();
    if panels.iter().all(|(_, panel, _)| panel.metric().is_none()) {
        let unjudged = [Metric::Ttft, Metric::Tpot, Metric::Ttfa, Metric::E2el]
            .map(|metric| (Cow::Borrowed(report), Panel::Unjudged(metric), None));
        panels.extend(unjudged.into_iter().filter(has_data).take(2));
    }
    panels
}

/// The charts of latency against load.
pub fn load_line(report: &Report) -> Vec<Chart> {
    let panels = panels(report);
    let last = panels.len().saturating_sub(1);
    let charts = panels.into_iter().enumerate().map(|(index, (class_report, each, class))| {
        let chart = panel(&class_report, &plotted_steps(&class_report), each, (index == 0, index == last));
        Chart { title: in_class(chart.title, class.unwrap_or_default(), class.is_some()), ..chart }
    });
    charts.collect()
}

/// Draws one panel. The first is taller and has the legend, and the last has the labels of the x axis.
fn panel(report: &Report, steps: &[Indexed<'_>], panel: Panel, (is_first, is_last): (bool, bool)) -> Chart {
    let (model, model_of_median) = (panel.predicted(report), panel.predicted_median(report));
    let unloaded = [model, model_of_median].into_iter().filter_map(|points| Some(points?.first()?.ms));
    let shown = steps
        .iter()
        .flat_map(|(_, step)| [panel.value(step), panel.median(step)])
        .flatten()
        .chain(panel.limit())
        .chain(unloaded);
    let y = panel.axis(shown);
    let line = |points: Option<&[PredictedLatency]>, measured: &dyn Fn(&StepReport) -> Option<f64>| {
        points.map_or_else(|| curve(steps, measured), |points| predicted::line(points, y.top()))
    };
    let (values, medians) =
        (line(model, &|step| panel.value(step)), line(model_of_median, &|step| panel.median(step)));
    let (title, unit) = match panel.metric() {
        Some(metric) => (metric.long_name().into(), format!("{}, ms", metric.short_name())),
        None if panel.is_of_errors() => (panel.name(), "% of requests".into()),
        None => (panel.name(), "% of graded requests".into()),
    };
    let unit = if y.is_logarithmic() { unit + ", log scale" } else { unit };
    let unit =
        if model.is_some() { unit + ". Lines are the fitted model, and points are measured." } else { unit };
    let (x, x_name) = load_axis(report, steps, 11);
    let frame = if is_first { Frame { top: 34.0, bottom: 244.0 } } else { Frame { top: 8.0, bottom: 148.0 } };
    let mut plot = Plot::new(title, unit, x, y, frame);
    if let Some(level) = report.analysis().slo_level() {
        plot.band(0.0, level, "zone");
    }
    plot.grid();
    if is_last {
        plot.base(x_name, short);
    }
    guides(&mut plot, report, by_users(steps), is_first);
    if let Some(limit) = panel.limit() {
        plot.limit(limit, format!("Limit {limit}{}", if panel.metric().is_some() { " ms" } else { "%" }));
    }
    model.into_iter().for_each(|points| plot.prediction_band(points));
    plot.series(medians.iter().copied(), "series quiet");
    plot.series(values.iter().copied(), "series");
    plot.name(least_crowded(&values), -12.0, panel.percentile(), "label halo");
    plot.name(least_crowded(&medians), 18.0, "p50", "tick halo");
    for &(index, step) in steps {
        if let Some(value) = panel.value(step) {
            plot.spot((step.level(), value), panel.mark(step), panel.lines(step, value), Some(index));
        }
    }
    if is_first {
        let is_judged = !report.meta.slo.is_empty();
        let keys = [
            (is_judged, ("pass", "Meets this limit")),
            (is_judged, ("fail", "Misses it")),
            (is_judged, ("hollow", "Low confidence")),
            (valid(steps).count() < steps.len(), ("invalid", "Invalid or left out")),
            (report.meta.sweep, ("interval", "95% interval")),
        ];
        plot.chart.legend = keys.into_iter().filter_map(|(is_shown, key)| is_shown.then_some(key)).collect();
    }
    plot.chart
}

/// Marks the SLO load and the capacity, each with its confidence interval.
fn guides(plot: &mut Plot, report: &Report, by_users: bool, are_named: bool) {
    if let Some(&SloLoad { load: estimate, confident, .. }) = report.slo_load.as_ref() {
        let about = if confident { "" } else { "about " };
        plot.band(estimate.low, estimate.high.unwrap_or(f64::MAX), "interval pass");
        let anchor = if plot.to_percent(estimate.value) < 45.0 { Anchor::Right } else { Anchor::Left };
        let name =
            are_named.then(|| (format!("Objectives met up to {about}{}", number(estimate.value)), anchor, 1));
        plot.guide(estimate.value, name, "guide pass", "label halo pass");
    }
    if let Some(capacity) = report.capacity.filter(|_| !by_users) {
        plot.band(capacity.low.unwrap_or(capacity.rps), capacity.high.unwrap_or(f64::MAX), "interval");
        let name = format!("Capacity {}{}", if capacity.saturated { "" } else { "≥ " }, number(capacity.rps));
        plot.guide(capacity.rps, are_named.then_some((name, Anchor::Left, 2)), "guide", "label halo");
    }
}

/// The chart of goodput against load, and the chart of each user's speed against the total.
pub fn throughput(report: &Report) -> Vec<Chart> {
    let mut steps = plotted_steps(report);
    // A step that was cut short loses requests, which would look like a fall in throughput.
    steps.retain(|(_, step)| step.whole && !step.replaced);
    if steps.len() < 2 {
        return Vec::new();
    }
    [goodput(report, &steps)].into_iter().chain(user_speed(report, &steps)).collect()
}

fn goodput(report: &Report, steps: &[Indexed<'_>]) -> Chart {
    let (achieved, good) =
        (curve(steps, |step| step.figures.achieved_rps), curve(steps, |step| step.figures.goodput_rps));
    let peak = |curve: &[(f64, Option<f64>)]| curve.iter().filter_map(|point| point.1).reduce(f64::max);
    let (title, subtitle) = match (peak(&good), along(&good, 1.0)) {
        (Some(0.0), _) => ("No request met every limit".into(), "Requests a second"),
        (Some(peak), last) => {
            let falls = last.is_some_and(|(_, last)| last < FALLEN_SHARE * peak);
            let title = match falls {
                true => format!("Goodput peaks at {} req/s, then falls", number(peak)),
                false => format!("Goodput reaches {} req/s", number(peak)),
            };
            (title, "Goodput is the requests a second that meet every limit")
        }
        (None, _) => {
            (format!("Throughput reaches {} req/s", figure(peak(&achieved))), "Requests completed a second")
        }
    };
    let highest = max_or_zero(
        steps.iter().flat_map(|(_, step)| [step.figures.achieved_rps, step.figures.goodput_rps]).flatten(),
    );
    let (x, x_name) = load_axis(report, steps, 6);
    let mut plot = Plot::new(title, subtitle, x, Axis::up_to(highest, 4), FRAME);
    plot.grid();
    plot.base(x_name, short);
    let has_goodput = peak(&good).is_some();
    plot.series(achieved.iter().copied(), if has_goodput { "series quiet" } else { "series" });
    plot.series(good.iter().copied(), "series");
    plot.name(along(&achieved, 1.0), -10.0, "Completed", "tick halo");
    plot.name(least_crowded(&good), 22.0, "Goodput", "label halo");
    for &(index, step) in steps {
        let figures = &step.figures;
        let mut lines = vec![heading(step), format!("Completed {} req/s", figure(figures.achieved_rps))];
        lines.extend(figures.goodput_rps.map(|rps| format!("Goodput {} req/s", number(rps))));
        if let Some(rps) = figures.goodput_rps.or(figures.achieved_rps) {
            plot.spot((step.level(), rps), mark(step), lines, Some(index));
        }
    }
    plot.chart
}

/// The output speeds in one step, in tokens a second.
#[derive(Debug, Clone, Copy)]
struct Speeds {
    total: f64,
    median_user: f64,
    slowest_user: f64,
}

/// The chart of each user's speed, which is 1 / TPOT, against the total throughput.
fn user_speed(report: &Report, steps: &[Indexed<'_>]) -> Option<Chart> {
    let mut objectives = report
        .meta
        .slo
        .values()
        .filter(|_| !report.steps.has_several_classes())
        .flat_map(|slo| slo.request_limits());
    let limit = objectives.find_map(|objective| match objective {
        Objective::Latency { metric: Metric::Tpot, limit, .. } => {
            Some((tokens_per_second(to_ms(limit))?, objective, limit))
        }
        _ => None,
    });
    // The heavy line uses the objective's percentile. Otherwise a step that passes could lie below the limit.
    let tail = limit.map_or(Panel::Unjudged(Metric::Tpot), |(_, objective, _)| Panel::Judged(objective));
    let slowest_share = limit.map_or(DEFAULT_PERCENTILE.rest(), |(_, objective, _)| objective.allowed());
    let speeds = |step: &StepReport| {
        Some(Speeds {
            total: step.figures.output_tps?,
            median_user: step.figures.output_tps_per_user?,
            slowest_user: tokens_per_second(tail.value(step)?)?,
        })
    };
    let mut points: Vec<Speeds> = valid(steps).filter_map(speeds).collect();
    let (lightest, heaviest) = (*points.first()?, *points.last()?);
    points.sort_by(|a, b| a.total.total_cmp(&b.total));
    let title = match report.supply().and_then(|supply| supply.output_tps) {
        Some(tps) => {
            format!("Within the objectives, the server writes about {} tokens/s in total", number(tps))
        }
        None => format!(
            "A user gets {} tokens/s at the lowest load, {} at the highest",
            number(lightest.median_user),
            number(heaviest.median_user)
        ),
    };
    let all = || steps.iter().filter_map(|&(index, step)| Some((index, step, speeds(step)?)));
    let x = Axis::between(0.0, max_or_zero(all().map(|(.., speeds)| speeds.total)) * X_HEADROOM, 6);
    let user_speeds = all().map(|(.., speeds)| speeds.median_user.max(speeds.slowest_user));
    let fastest = max_or_zero(user_speeds.chain(limit.map(|(speed, ..)| speed)));
    let y = Axis::up_to(fastest * Y_HEADROOM, 4);
    let mut plot = Plot::new(title, "Output tokens/s for each user, against the total", x, y, FRAME);
    plot.grid();
    plot.base("Total output, tokens/s", short);
    if let Some((speed, objective, limit)) = limit {
        plot.limit(
            speed,
            format!("{} tokens/s = {} of {} ms", number(speed), subject(objective), to_ms(limit)),
        );
    }
    let medians: Vec<_> = points.iter().map(|point| (point.total, Some(point.median_user))).collect();
    let slowest: Vec<_> = points.iter().map(|point| (point.total, Some(point.slowest_user))).collect();
    plot.series(medians.iter().copied(), "series quiet");
    plot.series(slowest.iter().copied(), "series");
    plot.name(along(&medians, 0.4), -14.0, "Median user", "tick halo");
    plot.name(along(&slowest, 0.15), 26.0, format!("Slowest {slowest_share}"), "label halo");
    for (index, step, Speeds { total, median_user, slowest_user }) in all() {
        let each = format!(
            "Median user {}, slowest {slowest_share} {} tokens/s",
            number(median_user),
            number(slowest_user)
        );
        let lines = vec![heading(step), format!("{} tokens/s in total", number(total)), each];
        plot.spot((total, slowest_user), mark(step), lines, Some(index));
    }
    Some(plot.chart)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_curve_is_named_away_from_its_crowded_steps() {
        let curve = |loads: &[f64]| loads.iter().map(|&load| (load, Some(1.0))).collect::<Vec<_>>();
        assert_eq!(least_crowded(&curve(&[3.0, 9.9, 10.0, 10.1, 14.0, 17.0, 18.0])), Some((14.0, 1.0)));
    }

    #[test]
    fn a_curve_without_inner_points_is_named_at_its_end() {
        assert_eq!(least_crowded(&[(2.0, Some(1.0))]), Some((2.0, 1.0)));
        assert_eq!(least_crowded(&[]), None);
    }
}
