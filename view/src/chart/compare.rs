//! The charts of a comparison: several runs' curves overlaid, and trends over a history of runs.

use loadline_shared::analysis::Throughput;
use loadline_shared::base::format::{minute, number};
use loadline_shared::base::units::to_ms;
use loadline_shared::plan::By;
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::Objective;
use loadline_shared::report::compare::{Change, ClassObjective, Comparison, CurvePoint, Member, Row};
use loadline_shared::verdict::Verdict;

use super::axis::Y_HEADROOM;
use super::{Anchor, Axis, Chart, FRAME, Frame, Mark, Plot, SERIES, Shape, X_HEADROOM, max_or_zero, short};
use crate::words::{capitalised, compare as words, in_class, subject};

/// The most objectives that get a chart each.
const MAX_OBJECTIVES: usize = 8;
/// With more lines than this, colours and dashes are not enough to tell them apart, so each line is numbered.
const MAX_UNNUMBERED_LINES: usize = 3;
/// A chart with numbered lines is taller, and marks each capacity only with a line of this height in pixels.
const CAPACITY_MARK_HEIGHT: f64 = 12.0;
const TALL_FRAME: Frame = Frame { top: 16.0, bottom: 320.0 };

type Pick<'a> = Box<dyn Fn(&Member, &CurvePoint) -> Option<f64> + 'a>;

/// One figure to plot against load.
struct Panel<'a> {
    title: &'static str,
    unit: String,
    limit_ms: Option<f64>,
    pick: Pick<'a>,
}

impl<'a> Panel<'a> {
    fn plain(title: &'static str, unit: String, pick: fn(&CurvePoint) -> Option<f64>) -> Self {
        Self { title, unit, limit_ms: None, pick: Box::new(move |_, point| pick(point)) }
    }

    fn of_objective(wanted: &'a ClassObjective, is_mixed: bool) -> Option<Self> {
        let Objective::Latency { metric, limit, .. } = wanted.objective else { return None };
        let pick = move |member: &Member, point: &CurvePoint| {
            *point.objectives_ms.get(member.objectives.iter().position(|objective| objective == wanted)?)?
        };
        let unit = format!("{}, ms", in_class(subject(wanted.objective), &wanted.class, is_mixed));
        Some(Self { title: metric.long_name(), unit, limit_ms: Some(to_ms(limit)), pick: Box::new(pick) })
    }

    fn values(&self, member: &'a Member) -> impl Iterator<Item = (f64, Option<f64>)> {
        member.curve.iter().map(move |point| (point.load, (self.pick)(member, point)))
    }
}

/// A chart for each objective with its limit, then the p99 of the other latencies, and then the throughput. A run is
/// left out if its loads have another unit than the base's.
pub fn overlays(comparison: &Comparison) -> Vec<Chart> {
    let Some(base) = comparison.members().next() else { return Vec::new() };
    let members: Vec<(usize, &Member)> =
        comparison.members().enumerate().filter(|(_, member)| member.by == base.by).collect();
    let objectives = base.objectives.iter().take(MAX_OBJECTIVES);
    let mut panels: Vec<Panel<'_>> = objectives
        .clone()
        .filter_map(|wanted| Panel::of_objective(wanted, base.workload.len() > 1))
        .collect();
    let mut add_tail = |metric: Metric, pick| {
        if objectives.clone().all(|wanted| wanted.objective.metric() != Some(metric)) {
            panels.push(Panel::plain(metric.long_name(), format!("{} p99, ms", metric.short_name()), pick));
        }
    };
    add_tail(Metric::Ttft, |point| point.ttft_p99_ms);
    add_tail(Metric::Tpot, |point| point.tpot_p99_ms);
    add_tail(Metric::Ttfa, |point| point.ttfa_p99_ms);
    add_tail(Metric::E2el, |point| point.e2el_p99_ms);
    let unit =
        if base.api.generates() { "Output tokens/s".into() } else { capitalised(Throughput::unit(base.api)) };
    let has_same_unit = move |member: &Member| Throughput::unit(member.api) == Throughput::unit(base.api);
    let pick = move |member: &Member, point: &CurvePoint| {
        point.throughput.or_tokens(point.output_tps).filter(|_| has_same_unit(member))
    };
    panels.push(Panel { title: "Throughput", unit, limit_ms: None, pick: Box::new(pick) });
    // A single load makes no line, and the tables already show its figures.
    let has_line = |panel: &&Panel<'_>| {
        members.iter().any(|(_, member)| {
            member.curve.iter().filter_map(|point| (panel.pick)(member, point)).count() > 1
        })
    };
    panels.iter().filter(has_line).map(|panel| overlay(comparison, &members, base.by, panel)).collect()
}

fn overlay<'a>(comparison: &Comparison, members: &[(usize, &'a Member)], by: By, panel: &Panel<'a>) -> Chart {
    let Panel { title, unit, limit_ms, .. } = panel;
    let points = || members.iter().flat_map(|(_, member)| panel.values(member));
    let capacity = |member: &Member| member.capacity_rps.filter(|_| by == By::Rate);
    let loads =
        points().map(|(load, _)| load).chain(members.iter().filter_map(|(_, member)| capacity(member)));
    let (x, y) = (
        Axis::between(0.0, max_or_zero(loads) * X_HEADROOM, 6),
        Axis::fitting(points().filter_map(|(_, value)| value).chain(*limit_ms), 4),
    );
    let subtitle = if y.is_logarithmic() { format!("{unit}, log scale") } else { unit.clone() };
    let is_crowded = line_number(comparison, 0).is_some();
    let frame = if is_crowded { TALL_FRAME } else { FRAME };
    let mut plot = Plot::new(*title, subtitle, if by == By::Rate { x } else { x.whole() }, y, frame);
    plot.grid();
    plot.base(if by == By::Rate { "Load, req/s" } else { "Concurrent users" }, short);
    if let Some(limit) = *limit_ms {
        plot.limit(limit, format!("Limit {limit} ms"));
    }
    for &(index, member) in members {
        let style = &SERIES[index % SERIES.len()];
        if let Some(rps) = capacity(member) {
            let (x, top) = (
                plot.to_percent(rps),
                if is_crowded { plot.bottom - CAPACITY_MARK_HEIGHT } else { plot.top },
            );
            plot.add(Shape::Line { x: (x, x), y: (top, plot.bottom), class: style.guide });
        }
        plot.series(panel.values(member), style.line);
        for (load, value) in panel.values(member).filter_map(|(load, value)| Some((load, value?))) {
            plot.add(Shape::Dot { x: plot.to_percent(load), y: plot.to_pixels(value), class: style.dot });
            let lines = vec![
                format!("{} at {}", member.name, crate::words::load_by(by, load)),
                format!("{unit}: {}", number(value)),
            ];
            plot.spot((load, value), Mark::Hidden, lines, None);
        }
    }
    plot.label_points(members.iter().filter_map(|&(index, member)| {
        let end = panel.values(member).filter_map(|(load, value)| Some((load, value?))).last()?;
        Some((end, line_number(comparison, index)?.to_string(), SERIES[index % SERIES.len()].label))
    }));
    plot.chart
}

/// The number that marks the line of the member at `index`, if the comparison has so many lines that they need numbers.
pub fn line_number(comparison: &Comparison, index: usize) -> Option<usize> {
    (comparison.members().count() > MAX_UNNUMBERED_LINES).then_some(index + 1)
}

/// A chart for each key figure, over the earlier runs and the new ones.
pub fn trends(comparison: &Comparison) -> Vec<Chart> {
    comparison.trends().into_iter().map(|row| trend(comparison, row)).collect()
}

fn trend(comparison: &Comparison, row: &Row) -> Chart {
    let members: Vec<&Member> = comparison.base.iter().chain(&comparison.runs).collect();
    let scaled = |value: f64| value * words::scale(row);
    let x = Axis::between(0.5, members.len() as f64 + 0.5, 8).whole();
    let y = Axis::up_to(max_or_zero(row.course().flatten().map(scaled)) * Y_HEADROOM, 4);
    let mut plot =
        Plot::new(words::row_name(row), words::unit(row), x, y, Frame { top: 16.0, bottom: 152.0 });
    plot.band(comparison.base.len() as f64 + 0.5, f64::MAX, "phase");
    plot.grid();
    plot.base("Runs, oldest first", short);
    if let Some(base) = row.base.map(scaled) {
        plot.series([0.0, f64::MAX].map(|x| (x, Some(base))), "series quiet");
        plot.text((0.0, plot.to_pixels(base) + 18.0), Anchor::Right, "Base", "tick halo");
    }
    plot.series(
        row.history.iter().zip(1..).map(|(value, index)| (f64::from(index), value.map(scaled))),
        "series",
    );
    for (index, (member, value)) in members.iter().zip(row.course()).enumerate() {
        let reading = index.checked_sub(comparison.base.len()).and_then(|index| row.runs[index]);
        let mark = match reading.map(|reading| reading.change) {
            Some(Change::Worse) => Mark::Of(Verdict::Fail),
            Some(Change::Unsettled) => Mark::Hollow(Verdict::Fail),
            Some(Change::Better | Change::UnsettledGain | Change::Within) => Mark::Of(Verdict::Pass),
            Some(Change::Unknown) | None => Mark::Plain,
        };
        let lines = vec![
            member.name.clone(),
            format!("{} {}, {}", words::value(row, value), words::unit(row), minute(&member.started_at)),
        ];
        if let Some(value) = value {
            plot.spot((index as f64 + 1.0, scaled(value)), mark, lines, None);
        }
    }
    plot.chart
}
