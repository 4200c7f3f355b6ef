//! Charts, laid out and worded, so that a page has only to draw them.
//!
//! Across, a place is a percentage of the width; down, it is in pixels. So a chart takes any width,
//! and its text keeps its size. A `class` is one of the stylesheet's.

mod axis;
mod batch;
mod compare;
mod load;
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
pub use self::compare::{overlays, trends};
pub use self::load::{load_line, throughput};
pub use self::step::step_detail;
pub use self::timeline::{history, live};

/// The classes of one engine or run among several. Lines differ in their dashes as well as their colour.
pub struct Look {
    pub line: &'static str,
    bar: &'static str,
    dot: &'static str,
    guide: &'static str,
}

macro_rules! looks {
    ($($tint:literal),+) => {
        &[$(Look { line: concat!("series ", $tint), bar: concat!("bar ", $tint), dot: concat!("knot ", $tint), guide: concat!("guide ", $tint) }),+]
    };
}

pub const SERIES: &[Look] = looks!("tint0", "tint1", "tint2", "tint3", "tint4", "tint5");

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Chart {
    pub title: String,
    pub subtitle: String,
    /// A class and its meaning.
    pub legend: Vec<(&'static str, &'static str)>,
    pub height: f64,
    /// From back to front.
    pub shapes: Vec<Shape>,
    pub spots: Vec<Spot>,
    /// A pointer chooses among the spots by how far across it is, wherever it is up or down.
    pub is_read_across: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Shape {
    Rect { x: f64, y: f64, width: f64, height: f64, class: &'static str },
    Line { x: (f64, f64), y: (f64, f64), class: &'static str },
    Path { data: String, class: &'static str },
    Dot { x: f64, y: f64, class: &'static str },
    Text { x: f64, y: f64, anchor: Anchor, text: String, class: &'static str },
}

/// Which side of its place a text lies on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Anchor {
    Left,
    Over,
    Right,
}

/// A place whose figures show on hover and focus.
#[derive(Debug, Clone, PartialEq)]
pub struct Spot {
    pub x: f64,
    pub y: f64,
    /// The base line below it.
    pub floor: f64,
    pub mark: Mark,
    pub lines: Vec<String>,
    /// The step that choosing it shows in detail.
    pub step: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Unseen,
    Plain,
    Of(Verdict),
    /// A pass or a fail that is not confident.
    Hollow(Verdict),
}

impl Mark {
    fn of(verdict: Verdict, confident: Option<bool>) -> Self {
        if confident == Some(false) { Self::Hollow(verdict) } else { Self::Of(verdict) }
    }
}

impl Chart {
    /// The spot nearest to a pointer and within `reach`, on a chart that is `width` wide. All are in pixels.
    pub fn nearest(&self, (x, y): (f64, f64), width: f64, reach: f64) -> Option<usize> {
        let down = |spot: &Spot| if self.is_read_across { 0.0 } else { spot.y - y };
        let distances = self.spots.iter().map(|spot| (spot.x / 100.0 * width - x).hypot(down(spot)));
        let within = distances.enumerate().filter(|&(_, distance)| distance <= reach);
        within.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(nth, _)| nth)
    }
}

/// A chart in the making, which takes places in the units of its axes.
struct Plot {
    chart: Chart,
    x: Axis,
    y: Axis,
    top: f64,
    bottom: f64,
}

impl Plot {
    /// The plot lies from `top` to `bottom`.
    fn new(
        title: impl Into<String>,
        subtitle: impl Into<String>,
        x: Axis,
        y: Axis,
        (top, bottom): (f64, f64),
    ) -> Self {
        let chart = Chart {
            title: title.into(),
            subtitle: subtitle.into(),
            height: bottom + 10.0,
            ..Chart::default()
        };
        Self { chart, x, y, top, bottom }
    }

    fn across(&self, x: f64) -> f64 {
        (self.x.share(x) * 1e4).round() / 100.0
    }

    fn down(&self, y: f64) -> f64 {
        ((self.bottom - self.y.share(y) * (self.bottom - self.top)) * 10.0).round() / 10.0
    }

    fn add(&mut self, shape: Shape) {
        self.chart.shapes.push(shape);
    }

    fn text(&mut self, (x, y): (f64, f64), anchor: Anchor, text: impl Into<String>, class: &'static str) {
        self.add(Shape::Text { x, y, anchor, text: text.into(), class });
    }

    /// The horizontal rules with their values, and the base line.
    fn grid(&mut self) {
        for tick in self.y.ticks() {
            let y = self.down(tick);
            self.add(Shape::Line { x: (0.0, 100.0), y: (y, y), class: "grid" });
            self.text((0.0, y + 4.0), Anchor::Left, short(tick), "tick");
        }
        self.add(Shape::Line { x: (0.0, 100.0), y: (self.bottom, self.bottom), class: "axis" });
    }

    /// The values along the base line, and what they are.
    fn base(&mut self, name: &str, write: impl Fn(f64) -> String) {
        let ticks = self.x.ticks();
        for (nth, &tick) in ticks.iter().enumerate() {
            let class = if ticks.len() > 6 && nth % 2 == 1 { "tick wide" } else { "tick" };
            self.text((self.across(tick), self.bottom + 17.0), Anchor::Over, write(tick), class);
        }
        self.chart.height = self.bottom + 22.0;
        if !name.is_empty() {
            self.text((100.0, self.bottom + 35.0), Anchor::Left, name, "tick");
            self.chart.height += 16.0;
        }
    }

    /// Shades the whole height from one place across to another.
    fn band(&mut self, from: f64, until: f64, class: &'static str) {
        let (x, height) = (self.across(from), self.bottom - self.top);
        self.add(Shape::Rect { x, y: self.top, width: self.across(until) - x, height, class });
    }

    /// A vertical line. Its name lies above the plot, in the first or second `row` from it.
    fn guide(
        &mut self,
        at: f64,
        name: Option<(String, Anchor, u8)>,
        line: &'static str,
        label: &'static str,
    ) {
        let x = self.across(at);
        let rise = name.as_ref().map_or(0.0, |name| f64::from(name.2) * 15.0);
        self.add(Shape::Line { x: (x, x), y: (self.top - rise, self.bottom), class: line });
        if let Some((name, anchor, _)) = name {
            self.text((x, self.top - rise + 10.0), anchor, name, label);
        }
    }

    fn limit(&mut self, at: f64, name: String) {
        let y = self.down(at);
        self.add(Shape::Line { x: (0.0, 100.0), y: (y, y), class: "limit" });
        let above = if y - self.top < 14.0 { y + 15.0 } else { y - 6.0 };
        self.text((0.0, above), Anchor::Right, name, "label halo fail");
    }

    /// A line through the points, with a gap for each that was not measured.
    fn series(&mut self, points: impl IntoIterator<Item = (f64, Option<f64>)>, class: &'static str) {
        let (mut data, mut is_down) = (String::new(), false);
        for (x, y) in points {
            if let Some(y) = y {
                let (x, y) = (self.across(x), self.down(y));
                // A point between two gaps is a line of no length, which its round caps make a dot.
                let _ = if is_down { write!(data, "L{x} {y}") } else { write!(data, "M{x} {y}h0") };
            }
            is_down = y.is_some();
        }
        self.add(Shape::Path { data, class });
    }

    /// Names a series at one of its points, `shift` pixels below it.
    fn name(&mut self, point: Option<(f64, f64)>, shift: f64, name: impl Into<String>, class: &'static str) {
        if let Some((x, y)) = point {
            let (x, y) = (self.across(x), self.down(y));
            let anchor = match x {
                ..10.0 => Anchor::Right,
                90.0.. => Anchor::Left,
                _ => Anchor::Over,
            };
            self.text((x, (y + shift).clamp(12.0, self.bottom - 3.0)), anchor, name, class);
        }
    }

    fn spot(&mut self, (x, y): (f64, f64), mark: Mark, lines: Vec<String>, step: Option<usize>) {
        self.chart.spots.push(Spot {
            x: self.across(x),
            y: self.down(y),
            floor: self.bottom,
            mark,
            lines,
            step,
        });
    }
}

/// A value on an axis, which has room for five characters.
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

/// The greatest of some values, or zero.
fn greatest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, f64::max)
}
