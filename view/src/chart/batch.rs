//! A batch's throughput as bars: a group for each size, and in it a bar for each engine.

use loadline_shared::analysis::BatchRow;
use loadline_shared::base::format::{figure, number};
use loadline_shared::base::text::excerpt;
use loadline_shared::report::Report;

use super::{Anchor, Axis, Chart, Mark, Plot, SERIES, Shape, Spot, greatest};
use crate::words::{self, in_class};

/// In pixels: a group's heading, and a bar with the name above it.
const HEADING: f64 = 30.0;
const ROW: f64 = 34.0;
const BAR: f64 = 12.0;

/// One for each class.
pub fn bars(report: &Report) -> Vec<Chart> {
    let classes = report.batch.chunk_by(|a, b| a.class == b.class);
    classes.filter(|rows| rows.iter().any(|row| row.tps.is_some())).map(|rows| chart(report, rows)).collect()
}

fn chart(report: &Report, rows: &[BatchRow]) -> Chart {
    let engines = report.meta.engines.len();
    let x = Axis::up_to(greatest(rows.iter().filter_map(|row| Some(row.range()?.1))), 5);
    let bottom = (rows.len() / engines) as f64 * HEADING + rows.len() as f64 * ROW + 8.0;
    let title = in_class("TPS".into(), &rows[0].class, report.steps.has_several_classes());
    let subtitle = "Output tokens/s; a line spans the slowest and the fastest repeat";
    let mut plot = Plot::new(title, subtitle, x, Axis::up_to(1.0, 1), (8.0, bottom));
    for tick in x.ticks() {
        plot.guide(tick, None, "grid", "");
    }
    plot.base("", super::short);
    let mut y = 0.0;
    for (nth, row) in rows.iter().enumerate() {
        if nth % engines == 0 {
            y += HEADING;
            plot.text(
                (0.0, y - 4.0),
                Anchor::Right,
                format!("Batch of {}", number(row.batch_size as f64)),
                "label halo heading",
            );
        }
        y += ROW;
        let ratio =
            row.ratio.filter(|_| nth % engines > 0).map(|ratio| format!(" · {}", words::batch::times(ratio)));
        let label = format!("{}: {}{}", excerpt(&row.engine, 60), figure(row.tps), ratio.unwrap_or_default());
        plot.text((0.0, y - BAR - 7.0), Anchor::Right, label, "halo");
        let Some((tps, (low, high))) = row.tps.zip(row.range()) else { continue };
        let (end, middle) = (plot.across(tps), y - BAR / 2.0 - 2.0);
        let class = SERIES[nth % engines % SERIES.len()].bar;
        plot.add(Shape::Rect { x: 0.0, y: middle - BAR / 2.0, width: end, height: BAR, class });
        plot.add(Shape::Line {
            x: (plot.across(low), plot.across(high)),
            y: (middle, middle),
            class: "whisker",
        });
        let lines = vec![
            words::batch::row_name(report, row),
            format!("{} tokens/s, from {} to {}", number(tps), number(low), number(high)),
            format!("Prefill {}, decode {} tokens/s", figure(row.prefill_tps), figure(row.decode_tps)),
        ];
        plot.chart.spots.push(Spot {
            x: end,
            y: middle,
            floor: bottom,
            mark: Mark::Unseen,
            lines,
            step: None,
        });
    }
    plot.chart
}
