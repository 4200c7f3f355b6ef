//! Charts, fully laid out and labelled, so that a page only has to draw their shapes.
//!
//! An x is a percentage of the width, and a y is in pixels from the top. A chart therefore fits any width while its
//! text keeps its size. A `class` is a CSS class of the app's stylesheet.

mod axis;
mod batch;
mod compare;
mod frontier;
mod load;
mod predicted;
mod prediction;
mod step;
mod timeline;

use std::fmt::Write;

use loadline_shared::base::format::number;
use loadline_shared::base::units::to_ms;
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::Objective;
use loadline_shared::verdict::Verdict;

use self::axis::Axis;
pub use self::batch::bars;
pub use self::compare::{line_number, overlays, trends};
pub use self::frontier::frontier;
pub use self::load::{load_line, load_line_text, throughput};
pub use self::prediction::what_if;
pub use self::step::step_detail;
pub use self::timeline::{history, live};

/// The height of a row of labels above a plot, in pixels.
const LABEL_ROW_HEIGHT: f64 = 15.0;
/// The CSS class of a limit's label, and how far from the left the label may reach, in percent of a narrow chart.
const LIMIT_LABEL: &str = "label halo fail";
const LIMIT_LABEL_REACH: f64 = 75.0;
/// The room that the label of a point takes: its width in percent of a narrow chart, and its height in pixels.
const POINT_LABEL_SIZE: (f64, f64) = (6.0, 12.0);
/// An axis of load or throughput extends to this multiple of its highest value, so that no point lies on the edge.
const X_HEADROOM: f64 = 1.06;
/// The top and bottom of a plot of the usual height, in pixels.
const FRAME: Frame = Frame { top: 16.0, bottom: 212.0 };

/// The CSS classes of one engine or run among several. Lines differ in their dashes as well as their colour.
pub struct SeriesStyle {
    /// The class of a line, and of its key in a legend.
    pub line: &'static str,
    bar: &'static str,
    dot: &'static str,
    guide: &'static str,
    label: &'static str,
}

macro_rules! series_styles {
    ($($tint:literal),+) => {
        &[$(SeriesStyle { line: concat!("series ", $tint), bar: concat!("bar ", $tint), dot: concat!("knot ", $tint), guide: concat!("guide ", $tint), label: concat!("label halo ", $tint) }),+]
    };
}

/// The style of each series in turn, with one for each run of the largest comparison. Further series start again from the first style.
pub const SERIES: &[SeriesStyle] = series_styles!(
    "tint0", "tint1", "tint2", "tint3", "tint4", "tint5", "tint6", "tint7", "tint8", "tint9", "tint10",
    "tint11"
);

/// A chart that is ready to draw.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Chart {
    /// The title, which often states the finding.
    pub title: String,
    /// What is plotted, and its unit.
    pub subtitle: String,
    /// Each key's CSS class and meaning.
    pub legend: Vec<(&'static str, &'static str)>,
    /// The height in pixels.
    pub height: f64,
    /// What to draw, from back to front.
    pub shapes: Vec<Shape>,
    /// The points that have a tooltip.
    pub spots: Vec<Spot>,
    /// Whether the pointer chooses a spot by x alone.
    pub is_read_across: bool,
}

/// Something to draw.
#[derive(Debug, Clone, PartialEq)]
pub enum Shape {
    /// A rectangle.
    Rect {
        /// The left edge, in percent.
        x: f64,
        /// The top edge, in pixels.
        y: f64,
        /// The width, in percent.
        width: f64,
        /// The height, in pixels.
        height: f64,
        /// The CSS class.
        class: &'static str,
    },
    /// A straight line.
    Line {
        /// The x of both ends, in percent.
        x: (f64, f64),
        /// The y of both ends, in pixels.
        y: (f64, f64),
        /// The CSS class.
        class: &'static str,
    },
    /// A line through the points of a series.
    Path {
        /// SVG path data, with x in percent and y in pixels.
        data: String,
        /// The CSS class.
        class: &'static str,
    },
    /// A small circle.
    Dot {
        /// The centre, in percent.
        x: f64,
        /// The centre, in pixels.
        y: f64,
        /// The CSS class.
        class: &'static str,
    },
    /// A label.
    Text {
        /// The position, in percent.
        x: f64,
        /// The baseline, in pixels.
        y: f64,
        /// The side of `x` on which the label lies.
        anchor: Anchor,
        /// The words of the label.
        text: String,
        /// The CSS class.
        class: &'static str,
    },
}

/// The side of its x on which a label lies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Anchor {
    /// The label ends at x.
    Left,
    /// The label is centred on x.
    Over,
    /// The label begins at x.
    Right,
}

/// A point whose figures appear on hover and on focus.
#[derive(Debug, Clone, PartialEq)]
pub struct Spot {
    /// The position, in percent of the width.
    pub x: f64,
    /// The position, in pixels from the top.
    pub y: f64,
    /// The y of the axis below the point, in pixels.
    pub floor: f64,
    /// The symbol that is drawn at the point.
    pub mark: Mark,
    /// The lines of the tooltip.
    pub lines: Vec<String>,
    /// The index of the step that a click on the point shows in detail.
    pub step: Option<usize>,
}

/// The symbol of a spot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    /// No symbol.
    Hidden,
    /// A neutral symbol.
    Plain,
    /// The symbol of a verdict.
    Of(Verdict),
    /// The hollow symbol of a verdict that is not confident.
    Hollow(Verdict),
}

impl Mark {
    fn of(verdict: Verdict, confident: Option<bool>) -> Self {
        if confident == Some(false) { Self::Hollow(verdict) } else { Self::Of(verdict) }
    }
}

impl Chart {
    /// The index of the spot nearest to the pointer and within `reach`, on a chart `width` wide. All lengths are in
    /// pixels.
    pub fn nearest(&self, (x, y): (f64, f64), width: f64, reach: f64) -> Option<usize> {
        let dy = |spot: &Spot| if self.is_read_across { 0.0 } else { spot.y - y };
        let distances = self.spots.iter().map(|spot| (spot.x / 100.0 * width - x).hypot(dy(spot)));
        let within = distances.enumerate().filter(|&(_, distance)| distance <= reach);
        within.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
    }
}

/// The top and bottom of a plot within its chart, in pixels.
#[derive(Debug, Clone, Copy)]
struct Frame {
    top: f64,
    bottom: f64,
}

/// A chart that is being built. Most methods take positions in the units of the axes.
struct Plot {
    chart: Chart,
    x: Axis,
    y: Axis,
    top: f64,
    bottom: f64,
}

impl Plot {
    /// Starts an empty plot.
    fn new(
        title: impl Into<String>,
        subtitle: impl Into<String>,
        x: Axis,
        y: Axis,
        Frame { top, bottom }: Frame,
    ) -> Self {
        let chart = Chart {
            title: title.into(),
            subtitle: subtitle.into(),
            height: bottom + 10.0,
            ..Chart::default()
        };
        Self { chart, x, y, top, bottom }
    }

    /// Converts a value on the x axis to a percentage of the width, to two decimals.
    fn to_percent(&self, x: f64) -> f64 {
        (self.x.share(x) * 1e4).round() / 100.0
    }

    /// Converts a value on the y axis to pixels from the top, to one decimal.
    fn to_pixels(&self, y: f64) -> f64 {
        ((self.bottom - self.y.share(y) * (self.bottom - self.top)) * 10.0).round() / 10.0
    }

    fn add(&mut self, shape: Shape) {
        self.chart.shapes.push(shape);
    }

    /// Adds a label at a position in percent and pixels.
    fn text(&mut self, (x, y): (f64, f64), anchor: Anchor, text: impl Into<String>, class: &'static str) {
        self.add(Shape::Text { x, y, anchor, text: text.into(), class });
    }

    /// Draws the horizontal grid lines with their values, and the x axis.
    fn grid(&mut self) {
        for tick in self.y.ticks() {
            let y = self.to_pixels(tick);
            self.add(Shape::Line { x: (0.0, 100.0), y: (y, y), class: "grid" });
            self.text((0.0, y + 4.0), Anchor::Left, short(tick), "tick");
        }
        self.add(Shape::Line { x: (0.0, 100.0), y: (self.bottom, self.bottom), class: "axis" });
    }

    /// Labels the x axis with its ticks, each written by `write`, and with its name.
    fn base(&mut self, name: &str, write: impl Fn(f64) -> String) {
        let ticks = self.x.ticks();
        for (index, &tick) in ticks.iter().enumerate() {
            let class = if ticks.len() > 6 && index % 2 == 1 { "tick wide" } else { "tick" };
            self.text((self.to_percent(tick), self.bottom + 17.0), Anchor::Over, write(tick), class);
        }
        self.chart.height = self.bottom + 22.0;
        if !name.is_empty() {
            self.text((100.0, self.bottom + 35.0), Anchor::Left, name, "tick");
            self.chart.height += 16.0;
        }
    }

    /// Shades the whole height between two values of x.
    fn band(&mut self, from: f64, until: f64, class: &'static str) {
        let (x, height) = (self.to_percent(from), self.bottom - self.top);
        self.add(Shape::Rect { x, y: self.top, width: self.to_percent(until) - x, height, class });
    }

    /// Draws a vertical line. `name` is a label, its anchor, and its row above the plot, counted from 1.
    fn guide(
        &mut self,
        at: f64,
        name: Option<(String, Anchor, u8)>,
        line: &'static str,
        label: &'static str,
    ) {
        let x = self.to_percent(at);
        let rise = name.as_ref().map_or(0.0, |&(.., row)| f64::from(row) * LABEL_ROW_HEIGHT);
        self.add(Shape::Line { x: (x, x), y: (self.top - rise, self.bottom), class: line });
        if let Some((name, anchor, _)) = name {
            self.text((x, self.top - rise + 10.0), anchor, name, label);
        }
    }

    /// Draws a limit as a labelled horizontal line.
    fn limit(&mut self, at: f64, name: String) {
        let y = self.to_pixels(at);
        self.add(Shape::Line { x: (0.0, 100.0), y: (y, y), class: "limit" });
        let above = if y - self.top < 14.0 { y + 15.0 } else { y - 6.0 };
        self.text((0.0, above), Anchor::Right, name, LIMIT_LABEL);
    }

    /// Draws a line through the points, with a gap at each point that has no value.
    fn series(&mut self, points: impl IntoIterator<Item = (f64, Option<f64>)>, class: &'static str) {
        let (mut data, mut is_drawing) = (String::new(), false);
        for (x, y) in points {
            if let Some(y) = y {
                let (x, y) = (self.to_percent(x), self.to_pixels(y));
                // `h0` is a line of no length, so that a point between two gaps shows as a round dot.
                let _ = if is_drawing { write!(data, "L{x} {y}") } else { write!(data, "M{x} {y}h0") };
            }
            is_drawing = y.is_some();
        }
        self.add(Shape::Path { data, class });
    }

    /// Labels a series at one of its points, `shift` pixels below the point.
    fn name(&mut self, point: Option<(f64, f64)>, shift: f64, name: impl Into<String>, class: &'static str) {
        if let Some((x, y)) = point {
            let (x, y) = (self.to_percent(x), self.to_pixels(y));
            let anchor = match x {
                ..10.0 => Anchor::Right,
                90.0.. => Anchor::Left,
                _ => Anchor::Over,
            };
            let y = y + shift;
            // A name that would cover the label of a limit moves on, away from its series.
            let covered = self.chart.shapes.iter().find_map(|shape| match *shape {
                Shape::Text { y: other, class: LIMIT_LABEL, .. } => Some(other),
                _ => None,
            });
            let covered =
                covered.filter(|other| (other - y).abs() < LABEL_ROW_HEIGHT && x < LIMIT_LABEL_REACH);
            let y = covered.map_or(y, |other| other + (LABEL_ROW_HEIGHT + 4.0).copysign(shift));
            self.text((x, y.clamp(12.0, self.bottom - 3.0)), anchor, name, class);
        }
    }

    /// Writes each short label, which comes with its point and its CSS class, to the right of that point, or at the
    /// nearest height where it covers no other.
    fn label_points(&mut self, labels: impl IntoIterator<Item = ((f64, f64), String, &'static str)>) {
        let (width, height) = POINT_LABEL_SIZE;
        let mut taken: Vec<(f64, f64)> = Vec::new();
        for ((x, y), text, class) in labels {
            let (x, y) = (self.to_percent(x), self.to_pixels(y));
            let is_free = |&y: &f64| {
                (self.top..self.bottom - height / 2.0).contains(&y)
                    && taken.iter().all(|other| (other.0 - x).abs() >= width || (other.1 - y).abs() >= height)
            };
            let mut by_distance =
                (0..self.bottom as u32).map(f64::from).flat_map(|shift| [y - shift, y + shift]);
            let y = by_distance.find(is_free).unwrap_or(y);
            taken.push((x, y));
            self.text((x, y + 4.0), Anchor::Right, text, class);
        }
    }

    fn spot(&mut self, (x, y): (f64, f64), mark: Mark, lines: Vec<String>, step: Option<usize>) {
        self.chart.spots.push(Spot {
            x: self.to_percent(x),
            y: self.to_pixels(y),
            floor: self.bottom,
            mark,
            lines,
            step,
        });
    }
}

/// Writes a tick's value in about five characters: `12k`.
fn short(value: f64) -> String {
    match value {
        1e6.. => number(value / 1e6) + "M",
        1e4.. => number(value / 1e3) + "k",
        _ => number(value),
    }
}

/// The limit on `metric` among `limits`, in milliseconds.
fn limit_on(metric: Metric, limits: &[Objective]) -> Option<f64> {
    limits.iter().find_map(|&objective| match objective {
        Objective::Latency { metric: limited, limit, .. } if limited == metric => Some(to_ms(limit)),
        _ => None,
    })
}

/// The greatest of `values`, or zero if none is positive.
fn max_or_zero(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, f64::max)
}
