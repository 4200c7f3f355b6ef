//! A batch's throughput as bars: a group for each size, and in it a bar for each engine.

use loadline_shared::analysis::BatchRow;
use loadline_shared::base::format::{figure, number};
use loadline_shared::base::text::excerpt;
use loadline_shared::report::Report;

use super::{Anchor, Axis, Chart, Frame, Mark, Plot, SERIES, Shape, Spot, max_or_zero};
use crate::words;

/// The heights in pixels of a group's heading, of a row with its label, and of the bar in a row.
const HEADING_HEIGHT: f64 = 30.0;
const ROW_HEIGHT: f64 = 34.0;
const BAR_HEIGHT: f64 = 12.0;

/// The throughput of a batch, in one chart for each class that was measured.
pub fn bars(report: &Report) -> Vec<Chart> {
    let classes = report.batch.chunk_by(|a, b| a.class == b.class);
    classes.filter(|rows| rows.iter().any(|row| row.tps.is_some())).map(|rows| chart(report, rows)).collect()
}

fn chart(report: &Report, rows: &[BatchRow]) -> Chart {
    let engines = report.meta.engines.len();
    let x = Axis::up_to(max_or_zero(rows.iter().filter_map(|row| Some(row.range()?.1))), 5);
    let bottom = (rows.len() / engines) as f64 * HEADING_HEIGHT + rows.len() as f64 * ROW_HEIGHT + 8.0;
    let title = words::with_class(report, "TPS".into(), &rows[0].class);
    let subtitle = "Output tokens/s. A line runs from the slowest repeat to the fastest";
    let mut plot = Plot::new(title, subtitle, x, Axis::up_to(1.0, 1), Frame { top: 8.0, bottom });
    for tick in x.ticks() {
        plot.guide(tick, None, "grid", "");
    }
    plot.base("", super::short);
    let mut y = 0.0;
    for (index, row) in rows.iter().enumerate() {
        if index % engines == 0 {
            y += HEADING_HEIGHT;
            plot.text(
                (0.0, y - 4.0),
                Anchor::Right,
                format!("Batch of {}", number(row.batch_size as f64)),
                "label halo heading",
            );
        }
        y += ROW_HEIGHT;
        let ratio = row
            .ratio
            .filter(|_| index % engines > 0)
            .map(|ratio| format!(" · {}", words::batch::times(ratio)));
        let label = format!("{}: {}{}", excerpt(&row.engine, 60), figure(row.tps), ratio.unwrap_or_default());
        plot.text((0.0, y - BAR_HEIGHT - 7.0), Anchor::Right, label, "halo");
        let Some((tps, (low, high))) = row.tps.zip(row.range()) else { continue };
        let (end, middle) = (plot.to_percent(tps), y - BAR_HEIGHT / 2.0 - 2.0);
        let class = SERIES[index % engines % SERIES.len()].bar;
        plot.add(Shape::Rect { x: 0.0, y: middle - BAR_HEIGHT / 2.0, width: end, height: BAR_HEIGHT, class });
        plot.add(Shape::Line {
            x: (plot.to_percent(low), plot.to_percent(high)),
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
            mark: Mark::Hidden,
            lines,
            step: None,
        });
    }
    plot.chart
}
