//! Several runs' load lines on one chart, and a figure's course through a history.

use super::{Anchor, Axis, Chart, Mark, Plot, SERIES, Shape, greatest, short};
use crate::compare::{Change, Comparison, CurvePoint, Member, Row};
use crate::format::{minute, number};
use crate::plan::By;
use crate::slo::Metric;
use crate::verdict::Verdict;
use crate::words::compare as words;

type Pick = fn(&CurvePoint) -> Option<f64>;

/// A chart for each figure of the curves. Runs whose loads are in another unit than the base's are left out.
pub fn overlays(comparison: &Comparison) -> Vec<Chart> {
    let by = comparison.members().next().map(|base| base.by).unwrap_or_default();
    let members: Vec<(usize, &Member)> =
        comparison.members().enumerate().filter(|own| own.1.by == by).collect();
    let panels: [(&str, &str, Pick); 4] = [
        (Metric::Ttft.long_name(), "TTFT p99, ms", |point| point.ttft_p99_ms),
        (Metric::Tpot.long_name(), "TPOT p99, ms", |point| point.tpot_p99_ms),
        (Metric::E2el.long_name(), "E2EL p99, ms", |point| point.e2el_p99_ms),
        ("Throughput", "Output tokens/s", |point| point.output_tps),
    ];
    // A single load makes no line, and its table says it all.
    let has_line =
        |pick: Pick| members.iter().any(|(_, member)| member.curve.iter().filter_map(pick).count() > 1);
    panels.into_iter().filter(|panel| has_line(panel.2)).map(|panel| overlay(&members, by, panel)).collect()
}

fn overlay(members: &[(usize, &Member)], by: By, (title, unit, pick): (&str, &str, Pick)) -> Chart {
    let points = || members.iter().flat_map(|(_, member)| &member.curve);
    let capacity = |member: &Member| member.capacity_rps.filter(|_| by == By::Rate);
    let loads = points().map(|point| point.load).chain(members.iter().filter_map(|own| capacity(own.1)));
    let (x, y) = (Axis::between(0.0, greatest(loads) * 1.06, 6), Axis::holding(points().filter_map(pick), 4));
    let subtitle = if y.is_logarithmic() { format!("{unit}, log scale") } else { unit.into() };
    let mut plot = Plot::new(title, subtitle, if by == By::Rate { x } else { x.whole() }, y, (16.0, 212.0));
    plot.grid();
    plot.base(if by == By::Rate { "Offered load, req/s" } else { "Concurrent users" }, short);
    for &(nth, member) in members {
        let look = &SERIES[nth % SERIES.len()];
        capacity(member).into_iter().for_each(|rps| plot.guide(rps, None, look.guide, ""));
        plot.series(member.curve.iter().map(|point| (point.load, pick(point))), look.line);
        for (load, value) in member.curve.iter().filter_map(|point| Some((point.load, pick(point)?))) {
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
        let mark = reading.map_or(Mark::Plain, |own| {
            Mark::Of(if own.change == Change::Worse { Verdict::Fail } else { Verdict::Pass })
        });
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
