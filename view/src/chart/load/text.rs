//! The load line as text, for a terminal.

use loadline_shared::base::format::{number, per_second};
use loadline_shared::report::Report;
use loadline_shared::verdict::Verdict;

use super::predicted::predicted_at;
use super::{Panel, by_users, load_axis, panels, plotted_steps};
use crate::chart::{Axis, Mark, short};
use crate::words::{in_class, load_by};

/// The size of the plot, in characters. With its labels it fits 80 columns.
const COLUMNS: usize = 47;
const MIN_ROWS: usize = 9;
/// The room for the labels of the y axis.
const MARGIN: usize = 6;
/// Fewer steps than this do not make a curve.
const MIN_STEPS: usize = 3;

const MEETS: char = 'o';
const MISSES: char = 'x';
const UNJUDGED: char = '*';
const MODEL: char = '·';
const LIMIT: char = '┄';

/// Draws the first panel of the load line: the objective that fails first, against load. `None` if too few loads
/// were measured.
pub fn load_line_text(report: &Report) -> Option<String> {
    let (report, panel, class) = panels(report).into_iter().next()?;
    let steps = plotted_steps(&report);
    let points: Vec<(f64, f64, char)> = steps
        .iter()
        .filter_map(|(_, step)| Some((step.level(), panel.value(step)?, symbol(panel.mark(step))?)))
        .collect();
    let model = panel.predicted(&report);
    if points.len() < MIN_STEPS && model.is_none() {
        return None;
    }
    let (x, x_name) = load_axis(&report, &steps, 6);
    let unloaded = model.and_then(|curve| Some(curve.first()?.ms));
    let y = panel.axis(points.iter().map(|point| point.1).chain(panel.limit()).chain(unloaded));
    let predicted = (0..COLUMNS).filter_map(|column| {
        let rps = x.top() * column as f64 / (COLUMNS - 1) as f64;
        Some((rps, predicted_at(model?, rps).filter(|&ms| ms <= y.top())?, MODEL))
    });
    let points: Vec<(f64, f64, char)> = predicted.chain(points).collect();

    let unit = if panel.metric().is_some() { "ms" } else { "%" };
    let scale = if y.is_logarithmic() { ", log scale" } else { "" };
    let title = in_class(
        format!("{} ({unit}{scale}) at each load", panel.name()),
        class.unwrap_or_default(),
        class.is_some(),
    );
    let legend = panel.limit().map(|_| format!("   {MEETS} meets the limit   {MISSES} misses it"));
    let model_key = model.map(|_| format!("   {MODEL} model"));
    let mut lines = vec![title + &legend.unwrap_or_default() + &model_key.unwrap_or_default()];
    lines.extend(plot(&points, panel, x, y));
    lines.push(format!("{:MARGIN$} └{}", "", "─".repeat(COLUMNS)));
    lines.push(format!("{:MARGIN$}  {}  {x_name}", "", tick_labels(x)));

    let slo_load = report
        .slo_load
        .as_ref()
        .map(|slo| (slo.load.value, format!("Within SLO: {}", load_by(slo.by, slo.load.value))));
    let capacity = report.capacity.filter(|capacity| capacity.saturated && !by_users(&steps));
    let capacity = capacity.map(|capacity| (capacity.rps, format!("Capacity: {}", per_second(capacity.rps))));
    for (load, label) in slo_load.into_iter().chain(capacity) {
        lines.push(format!("{:MARGIN$}  {}┫ {label}", "", "━".repeat(cell(x, load, COLUMNS))));
    }
    Some(lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n"))
}

/// The character of a step. A step that says nothing about its load has none.
fn symbol(mark: Mark) -> Option<char> {
    match mark {
        Mark::Hidden => None,
        Mark::Plain => Some(UNJUDGED),
        Mark::Of(verdict) | Mark::Hollow(verdict) => match verdict {
            Verdict::Pass => Some(MEETS),
            Verdict::Fail => Some(MISSES),
            Verdict::Invalid => None,
        },
    }
}

/// The index of the cell, out of `cells`, that is nearest to `value`.
fn cell(axis: Axis, value: f64, cells: usize) -> usize {
    (axis.share(value) * (cells - 1) as f64).round() as usize
}

/// The rows of the plot from top to bottom, each with its label.
fn plot(points: &[(f64, f64, char)], panel: Panel, x: Axis, y: Axis) -> Vec<String> {
    // On a linear axis, the ticks are then a whole number of rows apart.
    let strides = y.ticks().len().saturating_sub(1).max(1);
    let rows = (MIN_ROWS - 1).next_multiple_of(strides) + 1;
    let mut grid = vec![[' '; COLUMNS]; rows];
    let (mut labels, mut notes) = (vec![String::new(); rows], vec![""; rows]);
    for tick in y.ticks() {
        labels[cell(y, tick, rows)] = short(tick);
    }
    if let Some(limit) = panel.limit() {
        let row = cell(y, limit, rows);
        (grid[row], labels[row], notes[row]) = ([LIMIT; COLUMNS], number(limit), " limit");
    }
    for &(load, value, symbol) in points {
        // Where steps share a cell, a miss is never hidden.
        let place = &mut grid[cell(y, value, rows)][cell(x, load, COLUMNS)];
        if *place != MISSES {
            *place = symbol;
        }
    }
    let line =
        |row: usize| format!("{:>MARGIN$} │{}{}", labels[row], String::from_iter(grid[row]), notes[row]);
    (0..rows).rev().map(line).collect()
}

/// The labels of the x axis, each beginning at its tick.
fn tick_labels(x: Axis) -> String {
    let mut line = String::new();
    for tick in x.ticks() {
        let column = cell(x, tick, COLUMNS);
        if line.is_empty() || line.chars().count() < column {
            line = format!("{line:column$}{}", short(tick));
        }
    }
    format!("{line:COLUMNS$}")
}
