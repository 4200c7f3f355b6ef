//! Several runs' load lines on one chart, and a figure's course through a history.

use loadline_shared::base::format::{minute, number};
use loadline_shared::base::units::to_ms;
use loadline_shared::plan::By;
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::Objective;
use loadline_shared::report::compare::{Change, ClassObjective, Comparison, CurvePoint, Member, Row};
use loadline_shared::verdict::Verdict;

use super::{Anchor, Axis, Chart, Mark, Plot, SERIES, Shape, greatest, short};
use crate::words::{compare as words, in_class, subject};

/// The objectives that get a chart of their own.
const MOST_OBJECTIVES: usize = 8;

type Pick<'a> = Box<dyn Fn(&Member, &CurvePoint) -> Option<f64> + 'a>;

/// One figure of the curves.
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
            *point.objectives_ms.get(member.objectives.iter().position(|own| own == wanted)?)?
        };
        let unit = format!("{}, ms", in_class(subject(wanted.objective), &wanted.class, is_mixed));
        Some(Self { title: metric.long_name(), unit, limit_ms: Some(to_ms(limit)), pick: Box::new(pick) })
    }

    fn values(&self, member: &'a Member) -> impl Iterator<Item = (f64, Option<f64>)> {
        member.curve.iter().map(move |point| (point.load, (self.pick)(member, point)))
    }
}

/// A chart for each objective, with its limit; then the p99 of the other latencies, and the throughput.
/// Runs whose loads are in another unit than the base's are left out.
pub fn overlays(comparison: &Comparison) -> Vec<Chart> {
    let Some(base) = comparison.members().next() else { return Vec::new() };
    let members: Vec<(usize, &Member)> =
        comparison.members().enumerate().filter(|own| own.1.by == base.by).collect();
    let objectives = base.objectives.iter().take(MOST_OBJECTIVES);
    let mut panels: Vec<Panel<'_>> =
        objectives.clone().filter_map(|own| Panel::of_objective(own, base.workload.len() > 1)).collect();
    let mut add_tail = |metric: Metric, pick| {
        if objectives.clone().all(|own| own.objective.metric() != Some(metric)) {
            panels.push(Panel::plain(metric.long_name(), format!("{} p99, ms", metric.short_name()), pick));
        }
    };
    add_tail(Metric::Ttft, |point| point.ttft_p99_ms);
    add_tail(Metric::Tpot, |point| point.tpot_p99_ms);
    add_tail(Metric::E2el, |point| point.e2el_p99_ms);
    panels.push(Panel::plain("Throughput", "Output tokens/s".into(), |point| point.output_tps));
    // A single load makes no line, and its table says it all.
    let has_line = |panel: &&Panel<'_>| {
        members.iter().any(|(_, member)| {
            member.curve.iter().filter_map(|point| (panel.pick)(member, point)).count() > 1
        })
    };
    panels.iter().filter(has_line).map(|panel| overlay(&members, base.by, panel)).collect()
}

fn overlay<'a>(members: &[(usize, &'a Member)], by: By, panel: &Panel<'a>) -> Chart {
    let Panel { title, unit, limit_ms, .. } = panel;
    let points = || members.iter().flat_map(|(_, member)| panel.values(member));
    let capacity = |member: &Member| member.capacity_rps.filter(|_| by == By::Rate);
    let loads = points().map(|(load, _)| load).chain(members.iter().filter_map(|own| capacity(own.1)));
    let (x, y) = (
        Axis::between(0.0, greatest(loads) * 1.06, 6),
        Axis::holding(points().filter_map(|(_, value)| value).chain(*limit_ms), 4),
    );
    let subtitle = if y.is_logarithmic() { format!("{unit}, log scale") } else { unit.clone() };
    let mut plot = Plot::new(*title, subtitle, if by == By::Rate { x } else { x.whole() }, y, (16.0, 212.0));
    plot.grid();
    plot.base(if by == By::Rate { "Offered load, req/s" } else { "Concurrent users" }, short);
    if let Some(limit) = *limit_ms {
        plot.limit(limit, format!("Limit {limit} ms"));
    }
    for &(nth, member) in members {
        let look = &SERIES[nth % SERIES.len()];
        capacity(member).into_iter().for_each(|rps| plot.guide(rps, None, look.guide, ""));
        plot.series(panel.values(member), look.line);
        for (load, value) in panel.values(member).filter_map(|(load, value)| Some((load, value?))) {
            plot.add(Shape::Dot { x: plot.across(load), y: plot.down(value), class: look.dot });
            let lines = vec![
                format!("{} at {}", member.name, crate::words::load_by(by, load)),
                format!("{unit}: {}", number(value)),
            ];
            plot.spot((load, value), Mark::Unseen, lines, None);
        }
    }
    plot.chart
}

pub fn trends(comparison: &Comparison) -> Vec<Chart> {
    comparison.trends().into_iter().map(|row| trend(comparison, row)).collect()
}

fn trend(comparison: &Comparison, row: &Row) -> Chart {
    let members: Vec<&Member> = comparison.base.iter().chain(&comparison.runs).collect();
    let scaled = |value: f64| value * words::scale(row);
    let x = Axis::between(0.5, members.len() as f64 + 0.5, 8).whole();
    let y = Axis::up_to(greatest(row.course().flatten().map(scaled)) * 1.04, 4);
    let mut plot = Plot::new(words::row_name(row), &row.unit, x, y, (16.0, 152.0));
    plot.band(comparison.base.len() as f64 + 0.5, f64::MAX, "phase");
    plot.grid();
    plot.base("Runs, the oldest first", short);
    if let Some(base) = row.base.map(scaled) {
        plot.series([0.0, f64::MAX].map(|x| (x, Some(base))), "series quiet");
        plot.text((0.0, plot.down(base) + 18.0), Anchor::Right, "Base", "tick halo");
    }
    plot.series(
        row.history.iter().zip(1..).map(|(value, nth)| (f64::from(nth), value.map(scaled))),
        "series",
    );
    for (nth, (member, value)) in members.iter().zip(row.course()).enumerate() {
        let reading = nth.checked_sub(comparison.base.len()).and_then(|nth| row.runs[nth]);
        let mark = match reading.map(|own| own.change) {
            Some(Change::Worse) => Mark::Of(Verdict::Fail),
            Some(Change::Unsettled) => Mark::Hollow(Verdict::Fail),
            Some(Change::Better | Change::UnsettledGain | Change::Within) => Mark::Of(Verdict::Pass),
            Some(Change::Unknown) | None => Mark::Plain,
        };
        let lines = vec![
            member.name.clone(),
            format!("{} {}, {}", words::value(row, value), row.unit, minute(&member.started_at)),
        ];
        value
            .into_iter()
            .for_each(|value| plot.spot((nth as f64 + 1.0, scaled(value)), mark, lines.clone(), None));
    }
    plot.chart
}
