//! Charts over the loads of a run: the load line, goodput, and each user's speed.

use std::borrow::Cow;

use loadline_shared::analysis::{Standing, StepReport};
use loadline_shared::base::format::{self, figure, milliseconds, number, percent};
use loadline_shared::base::units::to_ms;
use loadline_shared::log::step::StepKind;
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::{DEFAULT_PERCENTILE, Objective};
use loadline_shared::report::Report;
use loadline_shared::verdict::Verdict;

use super::{Anchor, Axis, Chart, Mark, Plot, greatest, short};
use crate::words::{self, in_class, load_noting_cut, subject};

/// Many classes have more objectives than a page has room for.
const MOST_PANELS: usize = 6;

type Indexed<'a> = (usize, &'a StepReport);

/// The judged steps that have a place on an axis of load, in rising order.
fn placed(report: &Report) -> Vec<Indexed<'_>> {
    let has_place = |(_, step): &Indexed<'_>| {
        // A segment inherits the backlog of those before it, so it is no point of a curve.
        step.kind.is_judged()
            && step.kind != StepKind::Pattern
            && step.level().is_finite()
            && step.figures.requests.total() > 0
    };
    report.steps.by_load().into_iter().filter(has_place).collect()
}

/// A figure of each step. One that is invalid or was run again says nothing of its load, and stays off the line.
fn curve(steps: &[Indexed<'_>], y: impl Fn(&StepReport) -> Option<f64>) -> Vec<(f64, Option<f64>)> {
    valid(steps).map(|step| (step.level(), y(step))).collect()
}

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

/// The inner point that is farthest from its neighbours. Among refining steps, a name would cover marks.
fn roomiest(curve: &[(f64, Option<f64>)]) -> Option<(f64, f64)> {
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
    let axis = Axis::between(0.0, greatest(levels) * 1.06, strides);
    match steps.iter().any(|(_, step)| step.rate_of_mix.is_some()) {
        _ if by_users(steps) => (axis.whole(), "Concurrent users"),
        true => (axis, "Offered load of all classes, req/s"),
        false => (axis, "Offered load, req/s"),
    }
}

fn heading(step: &StepReport) -> String {
    let verdict = step.figures.verdict.map(|verdict| format!(": {}", words::verdict(Some(verdict))));
    let doubt = if step.figures.confident == Some(false) { ", not confident" } else { "" };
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

    /// In milliseconds, or for errors in percent.
    fn value(self, step: &StepReport) -> Option<f64> {
        match self {
            Self::Judged(objective @ Objective::Errors(_)) => {
                Some(step.figures.against(objective)?.missed_share()? * 100.0)
            }
            Self::Judged(objective) => step.figures.against(objective)?.observed_ms,
            Self::Unjudged(metric) => step.figures.latency[metric]?.p99,
        }
    }

    fn median(self, step: &StepReport) -> Option<f64> {
        Some(step.figures.latency[self.metric()?]?.p50).filter(|_| self.percentile() != "p50")
    }

    fn percentile(self) -> String {
        match self {
            Self::Judged(Objective::Latency { percentile, .. }) => format!("p{}", percentile.as_percent()),
            Self::Judged(Objective::Errors(_)) => String::new(),
            Self::Unjudged(_) => "p99".into(),
        }
    }

    fn limit(self) -> Option<f64> {
        match self {
            Self::Judged(Objective::Latency { limit, .. }) => Some(to_ms(limit)),
            Self::Judged(Objective::Errors(share)) => Some(share.as_percent()),
            Self::Unjudged(_) => None,
        }
    }

    fn with_unit(self, value: f64) -> String {
        if self.metric().is_some() { milliseconds(Some(value)) } else { percent(value / 100.0) }
    }

    /// Against its own objective, which may hold in a step that fails another.
    fn mark(self, step: &StepReport) -> Mark {
        let Self::Judged(objective) = self else { return Mark::Plain };
        match (
            step.figures.against(objective).and_then(|found| Some((found.met?, found.confident))),
            step.figures.verdict,
        ) {
            (_, verdict) if verdict == Some(Verdict::Invalid) || step.replaced => Mark::Of(Verdict::Invalid),
            (Some((met, confident)), _) => {
                Mark::of(if met { Verdict::Pass } else { Verdict::Fail }, confident)
            }
            (None, _) => Mark::Plain,
        }
    }

    fn lines(self, step: &StepReport, value: f64) -> Vec<String> {
        let name = self
            .metric()
            .map_or("Failed".into(), |metric| format!("{} {}", metric.short_name(), self.percentile()));
        let median = self.median(step).map(|median| format!(", p50 {}", milliseconds(Some(median))));
        let mut lines =
            vec![heading(step), format!("{name} {}{}", self.with_unit(value), median.unwrap_or_default())];
        if let Self::Judged(objective) = self
            && let Some(found) = step.figures.against(objective)
        {
            let requests = format::count(found.determined, objective.counts());
            lines.push(format!(
                "{} of {requests} missed it; {} may",
                number(found.missed as f64),
                objective.allowed()
            ));
        }
        if let failed @ 1.. = step.figures.requests.error
            && self.metric().is_some()
        {
            lines.push(format!("{} failed, and a failure misses every limit", number(failed as f64)));
        }
        lines
    }
}

/// A panel for each objective of each class, with the one that gives way first on top.
pub fn load_line(report: &Report) -> Vec<Chart> {
    let is_telling = |(own, panel, _): &(Cow<'_, Report>, Panel, Option<&str>)| {
        let has_errors = |step: &StepReport| panel.metric().is_some() || step.figures.requests.error > 0;
        placed(own).iter().any(|(_, step)| panel.value(step).is_some() && has_errors(step))
    };
    let judged = report.analysis().standings().into_iter().map(|Standing { class, objective, .. }| {
        match report.steps.has_several_classes() {
            true => (Cow::Owned(report.of_class(class)), Panel::Judged(objective), Some(class)),
            false => (Cow::Borrowed(report), Panel::Judged(objective), None),
        }
    });
    let mut panels: Vec<_> = judged
        .filter(is_telling)
        .take(if report.steps.has_several_classes() { MOST_PANELS } else { usize::MAX })
        .collect();
    if panels.iter().all(|(_, panel, _)| panel.metric().is_none()) {
        let unjudged = [Metric::Ttft, Metric::Tpot, Metric::E2el]
            .map(|metric| (Cow::Borrowed(report), Panel::Unjudged(metric), None));
        panels.extend(unjudged.into_iter().filter(is_telling).take(2));
    }
    let last = panels.len().saturating_sub(1);
    let charts = panels.into_iter().enumerate().map(|(nth, (own, each, class))| {
        let chart = panel(&own, &placed(&own), each, (nth == 0, nth == last));
        Chart { title: in_class(chart.title, class.unwrap_or_default(), class.is_some()), ..chart }
    });
    charts.collect()
}

fn panel(report: &Report, steps: &[Indexed<'_>], panel: Panel, (is_first, is_last): (bool, bool)) -> Chart {
    let (values, medians) = (curve(steps, |step| panel.value(step)), curve(steps, |step| panel.median(step)));
    let shown = steps
        .iter()
        .flat_map(|(_, step)| [panel.value(step), panel.median(step)])
        .flatten()
        .chain(panel.limit());
    let (title, y, unit) = match panel.metric() {
        Some(metric) => (metric.long_name(), Axis::holding(shown, 4), format!("{}, ms", metric.short_name())),
        None => ("Failed requests", Axis::up_to(greatest(shown), 4), "% of requests".into()),
    };
    let unit = if y.is_logarithmic() { unit + ", log scale" } else { unit };
    let (x, x_name) = load_axis(report, steps, 11);
    let mut plot = Plot::new(title, unit, x, y, if is_first { (34.0, 244.0) } else { (8.0, 148.0) });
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
    plot.series(medians.iter().copied(), "series quiet");
    plot.series(values.iter().copied(), "series");
    plot.name(roomiest(&values), -12.0, panel.percentile(), "label halo");
    plot.name(roomiest(&medians), 18.0, "p50", "tick halo");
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
            (is_judged, ("hollow", "Not confident")),
            (valid(steps).count() < steps.len(), ("invalid", "Invalid or left out")),
            (report.meta.sweep, ("interval", "95% interval")),
        ];
        plot.chart.legend = keys.into_iter().filter_map(|(is_shown, key)| is_shown.then_some(key)).collect();
    }
    plot.chart
}

fn guides(plot: &mut Plot, report: &Report, by_users: bool, are_named: bool) {
    if let Some(found) = report.slo_load.as_ref().map(|found| found.load) {
        plot.band(found.low, found.high.unwrap_or(f64::MAX), "interval pass");
        let anchor = if plot.across(found.value) < 45.0 { Anchor::Right } else { Anchor::Left };
        let name = are_named.then(|| (format!("Meets SLO up to {}", number(found.value)), anchor, 1));
        plot.guide(found.value, name, "guide pass", "label halo pass");
    }
    if let Some(capacity) = report.capacity.filter(|_| !by_users) {
        plot.band(capacity.low.unwrap_or(capacity.rps), capacity.high.unwrap_or(f64::MAX), "interval");
        let name = format!("Capacity {}{}", if capacity.saturated { "" } else { "≥ " }, number(capacity.rps));
        plot.guide(capacity.rps, are_named.then_some((name, Anchor::Left, 2)), "guide", "label halo");
    }
}

/// Goodput against the load, and each user's speed against the total.
pub fn throughput(report: &Report) -> Vec<Chart> {
    let mut steps = placed(report);
    // The requests that a step lost when it was cut short would read as a fall in throughput.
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
            let falls = last.is_some_and(|(_, last)| last < 0.8 * peak);
            let title = match falls {
                true => format!("Goodput peaks at {} req/s, then falls", number(peak)),
                false => format!("Goodput reaches {} req/s", number(peak)),
            };
            (title, "Requests a second that meet every limit")
        }
        (None, _) => {
            (format!("Throughput reaches {} req/s", figure(peak(&achieved))), "Requests completed a second")
        }
    };
    let highest = greatest(
        steps.iter().flat_map(|(_, step)| [step.figures.achieved_rps, step.figures.goodput_rps]).flatten(),
    );
    let (x, x_name) = load_axis(report, steps, 6);
    let mut plot = Plot::new(title, subtitle, x, Axis::up_to(highest, 4), (16.0, 212.0));
    plot.grid();
    plot.base(x_name, short);
    let has_goodput = peak(&good).is_some();
    plot.series(achieved.iter().copied(), if has_goodput { "series quiet" } else { "series" });
    plot.series(good.iter().copied(), "series");
    plot.name(along(&achieved, 1.0), -10.0, "Achieved", "tick halo");
    plot.name(along(&good, 0.3), 22.0, "Goodput", "label halo");
    for &(index, step) in steps {
        let figures = &step.figures;
        let mut lines = vec![heading(step), format!("Achieved {} req/s", figure(figures.achieved_rps))];
        lines.extend(figures.goodput_rps.map(|rps| format!("Goodput {} req/s", number(rps))));
        if let Some(rps) = figures.goodput_rps.or(figures.achieved_rps) {
            plot.spot((step.level(), rps), mark(step), lines, Some(index));
        }
    }
    plot.chart
}

fn user_speed(report: &Report, steps: &[Indexed<'_>]) -> Option<Chart> {
    let speed = |tpot_ms: f64| (tpot_ms > 0.0).then(|| 1e3 / tpot_ms);
    let mut objectives = report
        .meta
        .slo
        .values()
        .filter(|_| !report.steps.has_several_classes())
        .flat_map(|slo| slo.request_limits());
    let limit = objectives.find_map(|objective| match objective {
        Objective::Latency { metric: Metric::Tpot, limit, .. } => {
            Some((speed(to_ms(limit))?, objective, limit))
        }
        _ => None,
    });
    // The heavy line is at the limit's own percentile, or a step that passes could lie below it.
    let tail = limit.map_or(Panel::Unjudged(Metric::Tpot), |(_, objective, _)| Panel::Judged(objective));
    let slowest_share = limit.map_or(DEFAULT_PERCENTILE.rest(), |(_, objective, _)| objective.allowed());
    // The total, the median user's speed, and the slowest.
    let speeds = |step: &StepReport| {
        Some((step.figures.output_tps?, speed(step.figures.latency.tpot?.p50)?, speed(tail.value(step)?)?))
    };
    let mut points: Vec<(f64, f64, f64)> = valid(steps).filter_map(speeds).collect();
    let (lightest, heaviest) = (*points.first()?, *points.last()?);
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let title = match report.supply().and_then(|supply| supply.output_tps) {
        Some(tps) => format!("Within the SLO, the server gives about {} tokens/s", number(tps)),
        None => format!(
            "A user gets {} tokens/s at the lowest load, {} at the highest",
            number(lightest.1),
            number(heaviest.1)
        ),
    };
    let all = || steps.iter().filter_map(|&(index, step)| Some((index, step, speeds(step)?)));
    let x = Axis::between(0.0, greatest(all().map(|point| point.2.0)) * 1.06, 6);
    let y = Axis::up_to(
        greatest(all().map(|point| point.2.1.max(point.2.2)).chain(limit.map(|limit| limit.0))) * 1.04,
        4,
    );
    let mut plot = Plot::new(title, "Tokens/s for each user, against the total", x, y, (16.0, 212.0));
    plot.grid();
    plot.base("Total output, tokens/s", short);
    if let Some((speed, objective, limit)) = limit {
        plot.limit(
            speed,
            format!("{} tokens/s = {} of {} ms", number(speed), subject(objective), to_ms(limit)),
        );
    }
    let medians: Vec<_> = points.iter().map(|point| (point.0, Some(point.1))).collect();
    let slowest: Vec<_> = points.iter().map(|point| (point.0, Some(point.2))).collect();
    plot.series(medians.iter().copied(), "series quiet");
    plot.series(slowest.iter().copied(), "series");
    plot.name(along(&medians, 0.4), -14.0, "Median user", "tick halo");
    plot.name(along(&slowest, 0.15), 26.0, format!("Slowest {slowest_share}"), "label halo");
    for (index, step, (total, median, slow)) in all() {
        let each =
            format!("Median user {}, slowest {slowest_share} {} tokens/s", number(median), number(slow));
        let lines = vec![heading(step), format!("{} tokens/s in all", number(total)), each];
        plot.spot((total, slow), mark(step), lines, Some(index));
    }
    Some(plot.chart)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_curve_is_named_away_from_its_crowded_steps() {
        let curve = |loads: &[f64]| loads.iter().map(|&load| (load, Some(1.0))).collect::<Vec<_>>();
        assert_eq!(roomiest(&curve(&[3.0, 9.9, 10.0, 10.1, 14.0, 17.0, 18.0])), Some((14.0, 1.0)));
        assert_eq!([roomiest(&curve(&[2.0])), roomiest(&[])], [Some((2.0, 1.0)), None]);
    }
}
